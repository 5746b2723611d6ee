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

from tests.support import error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, damage, load, one_of_each_dtype, save

NATIVE = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NATIVE += ["float16", "float32", "float64", "complex64"]


def convert(source, output, *options):
    tfkeep("ckpt", "convert", source, "-o", output, *options)
    return output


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
def test_an_array_without_a_dtype_of_tensorflows_is_named(array, message, tmp_path):
    np.savez(tmp_path / "in.npz", odd=array)
    error = error_of("ckpt", "ls", tmp_path / "in.npz")
    assert '"odd.npy"' in error and message in error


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
        ({"data_offsets": [0, 8], "dtype": "F6_E2M3"}, 8, "does not have"),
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
