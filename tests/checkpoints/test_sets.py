"""Which safetensors or npz files make one checkpoint."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support import error_of, tfkeep, tfkeep_json

INDEX = "model.safetensors.index.json"
SETS = [
    ("model-0000{}-of-000002.safetensors", INDEX),
    ("model.safetensors-0000{}-of-00002.safetensors", INDEX),
    ("model.fp16-0000{}-of-00002.safetensors", "model.safetensors.index.fp16.json"),
    ("layers{}.safetensors", "weights.index.json"),
    ("part{}.bin", INDEX),
    ("model-0000{}-of-00002.safetensors", None),
    ("model-0000{}-of-00002.fp16.safetensors", None),
    ("model-0000{}-of-00002.npz", None),
    ("model_0{}_of_02.safetensors", None),
]


def save_set(folder, pattern, index):
    folder.mkdir()
    files = {f"w{number}": pattern.format(number) for number in (1, 2)}
    for name, file in files.items():
        tensors = {name: np.full(2, int(name[1]), np.float32)}
        if file.endswith(".npz"):
            np.savez(folder / file, **tensors)
        else:
            save_file(tensors, folder / file)
    if index:
        (folder / index).write_text(json.dumps({"weight_map": files}))
    return [folder / file for file in files.values()]


@pytest.mark.parametrize(("pattern", "index"), SETS)
def test_a_set_is_whole_by_any_of_its_names_and_incomplete_without_a_shard(
    tmp_path, pattern, index
):
    folder, output = tmp_path / "m", tmp_path / "all.safetensors"
    shards = save_set(folder, pattern, index)
    (folder / f"._{shards[0].name}").write_bytes(b"attributes")
    (folder / "pytorch_model.bin.index.json").write_text('{"weight_map": {"w1": "a.bin"}}')
    for path in [folder, *shards, *([folder / index] if index else [])]:
        tfkeep("ckpt", "convert", path, "-o", output, "--force")
        assert {name: list(w) for name, w in load_file(output).items()} == {
            "w1": [1, 1],
            "w2": [2, 2],
        }

    shards[0].unlink()
    for path in [folder, shards[1]]:
        assert shards[0].name in error_of("ckpt", "convert", path, "-o", output, "--force")
        assert "missing" in tfkeep("ckpt", "verify", path, status=1).stderr
        assert "missing" in tfkeep("info", path, status=1).stdout
        assert "w2" in tfkeep("ckpt", "ls", path, status=1).stdout
        assert tfkeep_json("ckpt", "show", path, "w2")["values"] == [2, 2]


def test_an_index_overrules_the_shards_of_an_earlier_save(tmp_path):
    save_set(tmp_path / "m", *SETS[0])
    save_file({"old": np.ones(1)}, tmp_path / "m" / "model-00003-of-00003.safetensors")
    listed = tfkeep_json("ckpt", "ls", tmp_path / "m")["tensors"]
    assert [tensor["name"] for tensor in listed] == ["w1", "w2"]


def test_one_of_two_is_whole_only_beside_another_with_the_same_tensors(tmp_path):
    first, second = save_set(tmp_path / "m", "model_{}_of_2.safetensors", None)
    assert len(tfkeep_json("ckpt", "ls", first)["tensors"]) == 2
    first.unlink()
    for path in [second, tmp_path / "m"]:
        error = error_of("ckpt", "convert", path, "--dry-run")
        assert first.name in error and "rename" in error
    first.write_bytes(second.read_bytes())
    tfkeep("ckpt", "verify", second)


def test_a_dry_run_needs_no_output(tmp_path):
    shards = save_set(tmp_path / "m", *SETS[0])
    assert "would write 2 tensors" in tfkeep("ckpt", "convert", shards[0], "--dry-run").stderr


@pytest.mark.parametrize("form", SETS[-2:])
def test_no_output_replaces_a_shard_of_its_input(form, tmp_path):
    shards = save_set(tmp_path / "m", *form)
    assert "shard" in error_of("ckpt", "convert", shards[0], "-o", shards[1], "--force")
