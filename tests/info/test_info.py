import json
import shlex
import shutil

import pytest

from tests.support import ROOT, TESTDATA, corpus_cases, error_of, expected_of, tfkeep, tfkeep_json
from tests.support.checkpoints import damage


@pytest.mark.parametrize("case", corpus_cases("checkpoints"))
def test_a_checkpoint_is_known_from_its_folder(case):
    info = tfkeep_json("info", case)
    kind = "SavedModel" if (case / "saved_model.pb").exists() else "checkpoint"
    assert (info["kind"], info["tensors"]) == (kind, len(expected_of(case)["tensors"]))


@pytest.mark.parametrize("case", corpus_cases("records"))
def test_a_dataset_is_known_from_its_content(case):
    for name, expected in expected_of(case)["files"].items():
        info = tfkeep_json("info", case / name)
        assert (info["kind"], info["records"]) == ("dataset", expected["count"])


@pytest.mark.parametrize("case", corpus_cases("events", "[!x]*"))
def test_a_log_is_known_from_its_folder(case):
    info = tfkeep_json("info", case)
    assert (info["kind"], info["runs"]) == ("log", len(expected_of(case)["runs"]))


def test_the_suggested_commands_run(tmp_path):
    shutil.copytree(TESTDATA / "checkpoints/model", tmp_path / "it's here")
    for path in ["it's here", ROOT / "examples/rooms.csv", "data.tfrecord"]:
        commands = tfkeep_json("info", path, cwd=tmp_path)["next"]
        assert commands
        for command in commands:
            assert command in tfkeep("info", path, cwd=tmp_path).stdout
            tfkeep(*shlex.split(command)[1:], cwd=tmp_path)


def test_damage_is_a_finding_and_anything_unknown_an_error(tmp_path):
    shutil.copytree(TESTDATA / "checkpoints/model", tmp_path / "model")
    damage(tmp_path / "model/ckpt-1.data-00000-of-00001", 50)
    info = json.loads(tfkeep("info", tmp_path / "model", "--json", status=1).stdout)
    assert not info["sound"] and "fails its checksum" in info["fault"]
    assert "no dataset or log" in error_of("info", ROOT / "LICENSE")
    for name in "absent", "absent.index":
        assert "no such" in error_of("info", tmp_path / name)
    assert "holds no checkpoint, dataset or log" in error_of("info", ROOT / "cmake")
