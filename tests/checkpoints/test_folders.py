"""Run folders as people really keep them: copied, with exports, and with killed saves."""

import shutil
import subprocess

import numpy as np

from tests.support import BIN, error_of, tfkeep
from tests.support.checkpoints import load, save


def test_a_copy_is_judged_by_its_own_files(tf, tmp_path):
    run, copy = tmp_path / "run", tmp_path / "copy"
    prefixes = [str(save(tf, run / f"ckpt-{step}", {"w": [float(step)]})) for step in [1, 2]]
    tf.compat.v1.train.update_checkpoint_state(str(run), prefixes[1], prefixes)
    assert str(run) in (run / "checkpoint").read_text()
    shutil.copytree(run, copy)
    tfkeep("ckpt", "average", copy, "--last", 2, "-o", tmp_path / "mean")
    assert load(tf, tmp_path / "mean")["w"] == [1.5]
    next(copy.glob("ckpt-2.data*")).write_bytes(b"")
    verdicts = [
        subprocess.run([BIN / "tfkeep", "ckpt", "verify", folder], check=False).returncode
        for folder in [run, copy]
    ]
    assert verdicts == [0, 1]


def test_the_last_checkpoints_are_not_exports(tf, tmp_path):
    for name, value in {"model.ckpt-1": 1.0, "model.ckpt-2": 2.0, "export_v10": 9.0}.items():
        save(tf, tmp_path / name, {"w": [value]})
    tfkeep("ckpt", "convert", tmp_path / "export_v10", "-o", tmp_path / "best-fp16.safetensors")
    tfkeep("ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "mean")
    assert load(tf, tmp_path / "mean")["w"] == [1.5]


def test_outputs_are_checked_in_a_dry_run_too(tf, tmp_path):
    prefix = save(tf, tmp_path / "model", {"w": [1.0]})
    awkward = tmp_path / "train.data-v2.safetensors"
    tfkeep("ckpt", "convert", prefix, "-o", awkward)
    outputs = {prefix: "exists", awkward: "exists", f"{tmp_path}/new/.": "prefix"}
    for output, cause in outputs.items():
        assert cause in error_of("ckpt", "convert", awkward, "-o", output, "--dry-run")


def test_a_partitioned_variable_keeps_its_parts(tf, tmp_path):
    rows = np.arange(10, dtype=np.float32).reshape(5, 2)
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "parts"),
        tensor_names=["table", "table"],
        shape_and_slices=["5 2 0,3:-", "5 2 3,2:-"],
        tensors=[rows[:3], rows[3:]],
    )
    np.savez(tmp_path / "g.npz", table=np.ones_like(rows))
    step = ["--gradients", tmp_path / "g.npz", "--optimizer", "sgd", "--learning-rate", 1]
    for verb, options, expected in [("convert", [], rows), ("apply", step, rows - 1)]:
        tfkeep("ckpt", verb, tmp_path / "parts", "-o", tmp_path / verb, *options)
        np.testing.assert_array_equal(load(tf, tmp_path / verb)["table"], expected)
        # Each part has a checksum of its own, so damage to the last leaves the first readable.
        data = next(tmp_path.glob(f"{verb}.data*"))
        data.write_bytes(data.read_bytes().replace(expected[4].tobytes(), bytes(8)))
        (first,) = tf.raw_ops.RestoreV2(
            prefix=str(tmp_path / verb),
            tensor_names=["table"],
            shape_and_slices=["5 2 0,3:-"],
            dtypes=[tf.float32],
        )
        np.testing.assert_array_equal(first, expected[:3])
