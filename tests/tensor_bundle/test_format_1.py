"""Checkpoints that version 0.2.0 wrote; the script beside them says what they hold."""

import shutil

import ml_dtypes
import numpy as np
import pytest
import tfkeep

from tests.support import TESTDATA

FOLDER = TESTDATA / "format-1/checkpoints"


@pytest.mark.parametrize("name", ["bundle", "arrays.safetensors", "arrays.npz"])
def test_tensors_keep_their_dtypes_and_metadata(name):
    reader = tfkeep.load_checkpoint(FOLDER / name)
    assert reader.metadata == {"author": "é"}
    assert {name: (array.dtype, array.tolist()) for name, array in reader.items()} == {
        "half": (ml_dtypes.bfloat16, [1.5, -2]),
        "words": (object, [b"a\0", b"\xff"]),
        "count": (np.int64, 7),
    }


def test_a_run_resumes_with_its_ranking(tmp_path):
    folder = shutil.copytree(FOLDER / "run", tmp_path / "run")
    loss = np.zeros(())
    manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(loss=loss), folder, 2)

    def numbers(prefixes):
        return [int(prefix.stem[5:]) for prefix in prefixes]

    assert (manager.restore_or_initialize().name, loss) == ("ckpt-5", 0.2)
    assert (numbers(manager.checkpoints), numbers(manager.best_checkpoints)) == ([4, 5], [4, 1])
    manager.save(metric=0.5)
    assert numbers(sorted(folder.glob("*.index"))) == [1, 4, 5, 6]
    manager.save(metric=0.25)
    assert numbers(sorted(folder.glob("*.index"))) == [4, 6, 7]
