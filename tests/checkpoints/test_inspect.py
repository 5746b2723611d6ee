import json
import os
import signal
import subprocess

import numpy as np
import pytest

from tests.support import BIN, error_of, terminal_lines, tfkeep, tfkeep_json
from tests.support.checkpoints import VALUE, damage, one_of_each_dtype, save

CUBE = np.arange(60, dtype=np.int32).reshape(3, 4, 5)


@pytest.fixture
def small(tf, tmp_path):
    tensors = {
        "block/cube": CUBE,
        "block/dense/kernel": np.ones((512, 2), np.float32),
        "block/dense/kernel/Adam": np.zeros((512, 2), np.float32),
        "global_step": np.int64(12),
    }
    return save(tf, tmp_path / "model", tensors)


def test_ls_is_an_aligned_table_with_totals_by_role(small):
    assert tfkeep("ckpt", "ls", small).stdout.splitlines() == [
        "NAME                     DTYPE    SHAPE         SIZE",
        "block/cube               int32    [3, 4, 5]    240 B",
        "block/dense/kernel       float32  [512, 2]   4.0 KiB",
        "block/dense/kernel/Adam  float32  [512, 2]   4.0 KiB",
        "global_step              int64    []             8 B",
        "",
        "4 tensors, 2,109 elements, 8.2 KiB",
        "  weights:         2 tensors, 1,084 elements, 4.2 KiB",
        "  optimizer state: 1 tensor, 1,024 elements, 4.0 KiB",
        "  bookkeeping:     1 tensor, 1 element, 8 B",
    ]


def test_ls_filters_sorts_and_sums_by_scope(small):
    def names(*options):
        return [tensor["name"] for tensor in tfkeep_json("ckpt", "ls", small, *options)["tensors"]]

    assert names("kernel", "--exclude", "Adam") == ["block/dense/kernel"]
    assert names("*_step", "cu?e") == ["block/cube", "global_step"]
    assert names("--role", "weight", "--sort", "size") == ["block/dense/kernel", "block/cube"]
    assert 'did you mean "block/dense/kernel"' in error_of("ckpt", "ls", small, "kernal")
    rows = [row.split() for row in tfkeep("ckpt", "ls", small, "--depth", 2).stdout.splitlines()]
    assert ["block/", "3", "tensors", "2,108", "8.2", "KiB"] in rows
    assert ["└─", "dense/", "2", "tensors", "2,048", "8.0", "KiB"] in rows


def test_ls_fits_a_terminal_and_escapes_names(tf, tmp_path):
    save(tf, tmp_path / "c", {"start_" + "長" * 60 + "_end": 1.0, "red\x1b[31m": 1.0})
    lines = terminal_lines("ckpt", "ls", tmp_path / "c", columns=50)
    assert lines[1].startswith(r"red\x1b[31m")
    assert lines[2].startswith("start_") and "…" in lines[2] and "_end " in lines[2]
    assert len(lines[2]) + lines[2].count("長") == len(lines[1]) == 50


def test_a_variable_is_found_by_its_key_path_or_own_name(tf, tmp_path):
    model = tf.Module()
    model.w = model.alias = tf.Variable([4], name="encoder/kernel")
    model.twins = [tf.Variable(1, name="twin"), tf.Variable(2, name="twin")]
    prefix = tf.train.Checkpoint(model=model).write(str(tmp_path / "c"))
    assert "encoder/kernel" in tfkeep("ckpt", "ls", prefix).stdout
    for name in ["model/w" + VALUE, "model/alias", "model/w", "encoder/kernel:0"]:
        assert tfkeep_json("ckpt", "show", prefix, name)["values"] == [4]
    assert '"model/twins/0" or "model/twins/1"' in error_of("ckpt", "show", prefix, "twin")
    assert 'did you mean "encoder/kernel"' in error_of("ckpt", "show", prefix, "encodr/kernel")


@pytest.mark.parametrize(
    "subscript",
    [
        "[:]",
        "[1]",
        "[0:2, :]",
        "[-1, ::-2, 3]",
        "[..., 1:9]",
        "[2,3,4]",
        "[1:1]",
        "[:, -9:-1:3]",
        "[5::-1, ..., :1:-1]",
    ],
)
def test_show_slices_and_prints_as_numpy_does(small, subscript):
    expected = eval("CUBE" + subscript)
    shown = tfkeep_json("ckpt", "show", small, "block/cube", subscript)
    assert (shown["shape"], shown["values"]) == (list(expected.shape), expected.tolist())
    text = tfkeep("ckpt", "show", small, "block/cube" + subscript).stdout
    assert text.split("\n", 1)[1] == f"{expected}\n"


@pytest.mark.parametrize("subscript", ["[3]", "[0,0,0,0]", "[::0]", "[a]", "[1:2:3:4]", "[,1]"])
def test_show_refuses_a_bad_subscript(small, subscript):
    assert error_of("ckpt", "show", small, "block/cube", subscript).startswith("tfkeep: ")


@pytest.mark.parametrize(
    "array",
    [
        np.arange(8000).reshape(8, 10, 100),
        np.arange(100),
        np.float32([[0.1, -12.5], [3, 0.25]]),
        np.float16([0.1, 99.0]),
        np.array([True, False]),
    ],
)
def test_show_summarises_wraps_and_aligns_as_numpy_does(array, tmp_path):
    np.save(tmp_path / "a.npy", array)
    text = tfkeep("ckpt", "show", tmp_path / "a.npy", "a").stdout.split("\n", 1)[1]
    assert text == np.array2string(array, max_line_width=100, suppress_small=True) + "\n"


def test_show_gives_the_values_of_every_dtype(tf, tmp_path):
    tensors = one_of_each_dtype(tf)
    save(tf, tmp_path / "c", tensors)
    assert tfkeep_json("ckpt", "show", tmp_path / "c", "string[0]")["values"] == [
        "",
        "a\0",
        {"base64": "//4="},
    ]
    del tensors["string"]
    for name, tensor in tensors.items():
        values = np.array(tfkeep_json("ckpt", "show", tmp_path / "c", name)["values"])
        values = values @ [1, 1j] if tensor.dtype.is_complex else values
        assert np.array_equal(values, tensor.numpy().astype(values.dtype)), name


def test_show_streams_a_tensor_of_several_windows(tmp_path):
    array = np.random.default_rng(0).normal(size=(1100, 1000)).astype(np.float32)
    np.save(tmp_path / "a.npy", array)
    assert np.array_equal(
        np.float32(tfkeep_json("ckpt", "show", tmp_path / "a.npy", "a")["values"]), array
    )

    command = [BIN / "tfkeep", "ckpt", "show", tmp_path / "a.npy", "a", "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as show:
        show.stdout.close()
        assert (show.stderr.read(), show.wait()) == (b"", -signal.SIGPIPE)


def test_damage_is_a_finding_for_verify_and_an_error_elsewhere(small, tmp_path):
    data = tmp_path / "model.data-00000-of-00001"
    damage(data, 300)
    result = tfkeep("ckpt", "verify", small, "--json", status=1)
    (found,) = json.loads(result.stdout)["damage"]
    assert (found["tensor"], found["file"], found["offset"]) == (
        "block/dense/kernel",
        str(data),
        240,
    )
    assert tfkeep_json("ckpt", "show", small, "block/cube")["values"] == CUBE.tolist()

    before = sorted(tmp_path.iterdir())
    for verb, *rest in [
        ["show", "block/dense/kernel[500]"],
        ["stats"],
        ["diff", small],
        *(["convert", "-o", tmp_path / name] for name in ["out", "out.npz", "out.safetensors"]),
        ["average", small, "-o", tmp_path / "out"],
    ]:
        result = tfkeep("ckpt", verb, small, *rest, status=2)
        assert "block/dense/kernel" not in result.stdout.split()
        assert (result.stdout != "") == (verb in ["stats", "diff"])
        assert result.stderr.startswith(
            f'tfkeep: {data}: byte 240: tensor "block/dense/kernel" fails'
        )
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("suffix", "size", "message", "ls_status"),
    [
        (".data-00000-of-00001", None, "data file is missing", 1),
        (".data-00000-of-00001", 100, "byte 100: the file ends here", 1),
        (".index", None, "the index is missing", 2),
        (".index", 0, "the file is empty", 2),
        (".index", 100, "cut short", 2),
    ],
)
def test_a_missing_or_cut_file_gets_one_message(small, suffix, size, message, ls_status):
    path = small.with_name(small.name + suffix)
    path.unlink() if size is None else os.truncate(path, size)
    for verb, status in [("verify", 1), ("ls", ls_status), ("stats", 2)]:
        (line,) = tfkeep("ckpt", verb, small, status=status).stderr.splitlines()
        assert str(path) in line and message in line


def test_what_is_not_a_checkpoint_gets_one_message(tmp_path):
    assert "holds no checkpoint" in error_of("ckpt", "verify", tmp_path)
    assert "no such checkpoint" in error_of("ckpt", "ls", tmp_path / "absent")
    for content, message in [
        (b"a,b\n1,2\n" * 20, "not a checkpoint"),
        (b"version https://git-lfs", "git lfs pull"),
    ]:
        (tmp_path / "model.safetensors").write_bytes(content)
        assert message in error_of("ckpt", "verify", tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert "empty" in tfkeep("ckpt", "verify", tmp_path / "model.safetensors", status=1).stderr


def test_a_path_in_brackets_is_taken_literally(tf, tmp_path):
    save(tf, tmp_path / "[1,2]" / "c", {"a": 1.0})
    assert "sound" in tfkeep("ckpt", "verify", "[1,2]", cwd=tmp_path).stdout


def test_a_tensor_with_missing_slices_does_not_block_the_others(tf, tmp_path):
    for name, value in [("a", 1.0), ("b", 3.0)]:
        tf.raw_ops.SaveV2(
            prefix=str(tmp_path / name),
            tensor_names=["half", "same", "w"],
            shape_and_slices=["4 0,2", "", ""],
            tensors=[[1.0, 2.0], [5.0], [value, 2.0]],
        )
    first, second = tmp_path / "a", tmp_path / "b"
    results = []
    for arguments in [["stats", first], ["diff", first, second], ["diff", first, first]]:
        assert '"half" cannot be put together' in error_of("ckpt", *arguments)
        results.append(json.loads(tfkeep("ckpt", *arguments, "--json", status=2).stdout))
        assert [tensor["name"] for tensor in results[-1]["unreadable"]] == ["half"]
    stats, changed, unchanged = results
    assert {row["name"]: row["mean"] for row in stats["tensors"]} == {"same": 5, "w": 1.5}
    assert [(row["name"], row["max_absolute"]) for row in changed["differences"]] == [("w", 2)]
    assert (unchanged["equal"], unchanged["equal_tensors"]) == (False, 2)
