"""safetensors and NumPy's files, judged by their own libraries."""

import json
import struct
import zipfile

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from tests.support import error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, damage, load, one_of_each_dtype, save

NATIVE = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NATIVE += ["float16", "float32", "float64", "complex64"]


def convert(source, output, *options):
    tfkeep("ckpt", "convert", source, "-o", output, *options)
    return output


def check_only_odd_is_unreadable(tf, path, cause, output):
    assert [tensor["name"] for tensor in tfkeep_json("ckpt", "ls", path)["tensors"]] == ["odd", "w"]
    assert tfkeep_json("ckpt", "show", path, "w")["values"] == [1, 2]
    assert [tensor["mean"] for tensor in tfkeep_json("ckpt", "stats", path)["tensors"]] == [1.5]
    assert "sound" in tfkeep("ckpt", "verify", path).stdout
    needing = [["show", path, "odd"], ["stats", path, "odd"], ["diff", path, path]]
    needing += [["convert", path, "-o", f"{output}{suffix}"] for suffix in ["", ".npz"]]
    for arguments in needing:
        error = error_of("ckpt", *arguments)
        assert '"odd' in error and cause in error
    assert load(tf, convert(path, output, "--exclude", "odd"))["w"].tolist() == [1, 2]


def edit_first_block(table, old, new):
    """Replace bytes in an uncompressed table's first block, and renew the checksum after it."""
    content = table.read_bytes()
    ends = range(1, len(content) - 4)
    end = next(
        at for at in ends if content[at : at + 4] == struct.pack("<I", masked_crc32c(content[:at]))
    )
    assert content[end - 1] == 0 and old in content[:end]
    block = content[:end].replace(old, new, 1)
    table.write_bytes(block + struct.pack("<I", masked_crc32c(block)) + content[end + 4 :])


def test_safetensors_holds_every_dtype_and_gives_it_back(tf, tmp_path):
    original = save(tf, tmp_path / "in", one_of_each_dtype(tf))
    expected = load(tf, original)
    output = tmp_path / "model.safetensors"
    assert 'tensor "complex128"' in error_of("ckpt", "convert", original, "-o", output)
    del expected["complex128"]
    convert(original, output, "--exclude", "complex128")

    stored = dict(safetensors.deserialize(output.read_bytes()))
    assert set(stored) == set(expected) - {"string"}
    for name, code in {
        "bfloat16": "BF16",
        "float8_e4m3fn": "F8_E4M3",
        "float8_e5m2": "F8_E5M2",
        "qint8": "I8",
    }.items():
        assert (stored[name]["dtype"], stored[name]["data"]) == (code, expected[name].tobytes())
    with safetensors.safe_open(output, "numpy") as file:
        assert bits({name: file.get_tensor(name) for name in NATIVE}) == bits(
            {name: expected[name] for name in NATIVE}
        )
        assert file.get_tensor("int4").tolist() == expected["int4"].tolist()
    assert bits(load(tf, convert(output, tmp_path / "back"))) == bits(expected)


def test_npz_holds_every_dtype_and_gives_it_back(tf, tmp_path):
    every_bfloat16 = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16)
    original = save(
        tf, tmp_path / "in", one_of_each_dtype(tf) | {"a/é": 1.0, "every": every_bfloat16}
    )
    expected = load(tf, original)
    output = convert(original, tmp_path / "model.npz")
    assert zipfile.ZipFile(output).testzip() is None
    arrays = dict(np.load(output))
    names = [*NATIVE, "complex128", "a/é"]
    assert bits({name: arrays[name] for name in names}) == bits(
        {name: expected[name] for name in names}
    )
    assert arrays["bfloat16"].tolist() == expected["bfloat16"].tolist()
    assert bits(load(tf, convert(output, tmp_path / "back"))) == bits(expected)

    arrays["bfloat16"] += np.float32(1e-4)
    np.savez(output, **arrays)
    assert "no longer holds values of bfloat16" in error_of("ckpt", "show", output, "bfloat16")


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_arrays_are_read_however_numpy_stores_them(write, tf, tmp_path):
    cube = np.random.default_rng(0).normal(size=(50, 60, 70))
    numbers = {
        "plain": cube,
        "transposed": cube.T,
        "big_endian": cube.astype(">f4"),
        "big_endian_complex": (cube[0] * 1j).T.astype(">c8"),
        "scalar": np.int8(3),
        "empty": np.zeros((3, 0)),
    }
    text = {
        "bytes": np.array([[b"a", b"b\0c"], [b"", b"d"]]).T,
        "unicode": np.array(["é長😀", "x"]),
    }
    write(tmp_path / "in.npz", **numbers, **text)
    found = load(tf, convert(tmp_path / "in.npz", tmp_path / "out"))
    for name, array in numbers.items():
        assert found[name].dtype == array.dtype.newbyteorder("=") and np.array_equal(
            found[name], array
        )
    assert found["bytes"].tolist() == text["bytes"].tolist()
    assert found["unicode"].tolist() == ["é長😀".encode(), b"x"]

    damage(tmp_path / "in.npz", 100_000)
    assert 'member "plain.npy"' in tfkeep("ckpt", "verify", tmp_path / "in.npz", status=1).stderr


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "pickled"),
        (np.zeros(1, ml_dtypes.bfloat16), "save it as float32"),
        (np.zeros(1, [("x", "f4")]), "array of records"),
    ],
)
def test_an_array_without_a_dtype_of_tensorflows_blocks_no_other(array, message, tf, tmp_path):
    np.savez(tmp_path / "in.npz", odd=array, w=np.float32([1, 2]))
    check_only_odd_is_unreadable(tf, tmp_path / "in.npz", message, tmp_path / "out")
    damage(tmp_path / "in.npz", (tmp_path / "in.npz").read_bytes().index(b"PK\3\4", 1) - 1)
    assert '"odd.npy"' in tfkeep("ckpt", "verify", tmp_path / "in.npz", status=1).stderr


def test_a_member_that_is_no_array_blocks_no_other(tf, tmp_path):
    np.savez(tmp_path / "in.npz", w=np.float32([1, 2]))
    with zipfile.ZipFile(tmp_path / "in.npz", "a") as archive:
        archive.writestr("odd", "Some notes on this model")
    assert np.load(tmp_path / "in.npz")["w"].tolist() == [1, 2]
    check_only_odd_is_unreadable(tf, tmp_path / "in.npz", "not a NumPy array", tmp_path / "out")


@pytest.mark.parametrize(("dtype", "size"), [("F8_E8M0", 4), ("F6_E2M3", 3), ("F4", 2)])
def test_a_safetensors_dtype_that_tensorflow_lacks_blocks_no_other(dtype, size, tf, tmp_path):
    entries = {
        "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "odd": {"dtype": dtype, "shape": [4], "data_offsets": [8, 8 + size]},
    }
    header = json.dumps(entries).encode()
    path = tmp_path / "m.safetensors"
    path.write_bytes(
        struct.pack("<Q", len(header)) + header + struct.pack("<2f", 1, 2) + bytes(size)
    )
    assert safetensors.safe_open(path, "numpy").get_tensor("w").tolist() == [1, 2]
    check_only_odd_is_unreadable(tf, path, dtype, tmp_path / "out")
    assert dtype in tfkeep("ckpt", "ls", path).stdout


@pytest.mark.parametrize("main_file", ["c.index", "c"])
def test_a_dtype_of_a_later_tensorflow_blocks_no_other(main_file, tf, tmp_path):
    tensors = {"odd": np.complex128([1, 2, 3]), "w": np.float32([1, 2])}
    if main_file == "c":
        tf.raw_ops.Save(
            filename=str(tmp_path / "c"), tensor_names=list(tensors), data=[*tensors.values()]
        )
    else:
        save(tf, tmp_path / "c", tensors)
    # The dtype is field 1 of a bundle's entry, and field 3 of a V1 listing.
    tag = b"\x18" if main_file == "c" else b"\x08"
    edit_first_block(
        tmp_path / main_file, tag + bytes([tf.complex128.as_datatype_enum]), tag + b"\x63"
    )
    check_only_odd_is_unreadable(tf, tmp_path / "c", "number 99", tmp_path / "out")


@pytest.mark.parametrize("options", [[], ["--readable-names"], ["--shards", 2]])
def test_safetensors_has_the_format_that_transformers_asks_for(options, tf, tmp_path):
    prefix = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable(2.0)).write(tmp_path / "c")
    convert(prefix, tmp_path / "m.safetensors", *options)
    files = tmp_path.glob("*.safetensors")
    assert {safetensors.safe_open(file, "numpy").metadata()["format"] for file in files} == {"pt"}


def test_shards_are_written_as_a_set_and_replaced_as_one(tmp_path):
    tensors = {f"layer.{index}.weight": np.full(100, index, np.float32) for index in range(6)}
    save_file(tensors, tmp_path / "in.safetensors", {"format": "pt"})
    folder = tmp_path / "out"
    output = convert(tmp_path / "in.safetensors", folder / "model.safetensors", "--shard-size", 800)
    assert "--force" in error_of("ckpt", "convert", folder, "-o", output)

    for count in [3, 2]:
        convert(folder, output, "--shards", count, "--force")
        index = json.loads((folder / "model.safetensors.index.json").read_text())
        shards = [f"model-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)]
        assert sorted(path.name for path in folder.iterdir()) == [
            *shards,
            "model.safetensors.index.json",
        ]
        assert index["metadata"] == {"total_size": 2400}
        assert bits(
            {name: load_file(folder / file)[name] for name, file in index["weight_map"].items()}
        ) == bits(tensors)
        assert safetensors.safe_open(folder / shards[-1], "numpy").metadata() == {"format": "pt"}
        for path in [folder, output, *folder.iterdir()]:
            assert len(tfkeep_json("ckpt", "ls", path)["tensors"]) == 6

    assert not tfkeep_json("ckpt", "verify", folder)["checksums"]
    (folder / shards[0]).unlink()
    assert shards[0] in tfkeep("ckpt", "verify", folder, status=1).stderr
    convert(tmp_path / "in.safetensors", output, "--force")
    assert list(folder.iterdir()) == [output]


@pytest.mark.parametrize(
    ("entry", "size", "message"),
    [
        ({"data_offsets": [0, 8]}, 7, "the file ends here"),
        ({"data_offsets": [0, 8]}, 9, "bytes follow the last tensor"),
        ({"data_offsets": [4, 12]}, 12, "follows a gap"),
        ({"data_offsets": [0, 4]}, 4, "do not fit"),
        ({"data_offsets": [0, 8], "shape": [2**40, 2**40]}, 8, "too large"),
        ({"data_offsets": [0, 8], "shape": [-2]}, 8, "malformed"),
        ({"data_offsets": [8, 0], "dtype": "F6_E2M3"}, 8, "do not fit"),
    ],
)
def test_a_malformed_safetensors_file_is_refused(entry, size, message, tmp_path):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2]} | entry}).encode()
    (tmp_path / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    assert message in error_of("ckpt", "ls", tmp_path / "m.safetensors")


def test_the_same_input_gives_the_same_bytes_on_any_number_of_threads(tmp_path):
    np.savez(tmp_path / "in.npz", a=np.random.default_rng(0).normal(size=1_000_000), b=np.ones(3))
    outputs = []
    for threads in ["1", "5"]:
        for name in ["out", "out.npz", "out.safetensors"]:
            arguments = [tmp_path / "in.npz", "-o", tmp_path / threads / name, "--cast", "half"]
            tfkeep("ckpt", "convert", *arguments, env={"TFKEEP_THREADS": threads})
        outputs.append({path.name: path.read_bytes() for path in (tmp_path / threads).iterdir()})
    assert outputs[0] == outputs[1]


def test_a_real_model_goes_to_a_bundle_and_back_unchanged(tf, tmp_path):
    try:
        model = huggingface_hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    expected = bits(load_file(model))
    bundle = convert(model, tmp_path / "bundle", "--shards", 3)
    assert bits(load(tf, bundle)) == expected
    back = convert(bundle, tmp_path / "back.safetensors")
    assert bits(load_file(back)) == expected
    assert safetensors.safe_open(back, "numpy").metadata() == {"format": "pt"}
    for path in tmp_path.iterdir():
        path.unlink()
