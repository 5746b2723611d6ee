"""Keras's files, in both directions. Keras and h5py judge."""

import shutil
import subprocess
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
import tfkeep as library

from tests.checkpoints.frameworks.helpers import assert_holds, convert, read, roles
from tests.support import BIN, TESTDATA, error_of, peak_megabytes, tfkeep, tfkeep_json

X = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def keras(tf):
    import keras

    return keras


def new_model(keras):
    layers = keras.layers
    inner = keras.Sequential([layers.Dense(3), layers.BatchNormalization()], name="neck")
    model = keras.Sequential(
        [keras.Input((5, 3)), layers.GRU(4, name="reader"), inner, layers.Dense(2, name="head")]
    )
    model.compile("adam", "mse", run_eagerly=True)
    model.optimizer.build(model.trainable_variables)
    return model


@pytest.fixture(scope="module")
def run(keras, tmp_path_factory):
    """A folder that Keras's callbacks filled, and the weights after each epoch."""
    folder = tmp_path_factory.mktemp("run")
    model, weights = new_model(keras), []
    callbacks = [
        keras.callbacks.ModelCheckpoint(folder / "all/{epoch}-{loss:.2f}.keras"),
        keras.callbacks.ModelCheckpoint(
            folder / "weights/e{epoch}.weights.h5", save_weights_only=True
        ),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: weights.append(model.get_weights())),
    ]
    model.fit(X, X[:, 0, :2], epochs=3, batch_size=2, callbacks=callbacks, verbose=0)
    model.save(folder / "model.keras")
    model.save(folder / "unpacked", zipped=False)
    model.save_weights(folder / "set.weights.json", max_shard_size=2.5e-7)
    return folder, weights


def datasets(file):
    found = {}
    with h5py.File(file) as stored:
        stored.visititems(
            lambda name, each: found.update({name: each[()]} if hasattr(each, "dtype") else {})
        )
    return found


def assert_weights(model, expected):
    assert_holds(dict(enumerate(model.get_weights())), dict(enumerate(expected)))


def test_each_form_has_the_same_tensors(run):
    folder, _ = run
    expected = datasets(folder / "weights/e3.weights.h5")
    shards = sorted(folder.glob("set_*"))
    assert len(shards) > 3
    for name in ["weights/e3.weights.h5", "model.keras", "unpacked", "set.weights.json", shards[2]]:
        assert_holds(read(folder / name), expected)
        assert roles(folder / name) == {
            key: "optimizer" if key.startswith("optimizer/") else "weight" for key in expected
        }


def test_layers_go_by_the_names_that_they_were_given(run, tmp_path):
    folder, weights = run
    convert(folder / "model.keras", tmp_path / "copy.weights.h5")
    for path in [folder / "model.keras", tmp_path / "copy.weights.h5"]:
        convert(path, tmp_path / "x.npz", "--include", "head", "--readable-names", "--force")
        expected = dict(zip(["head/vars/0", "head/vars/1"], weights[-1][-2:], strict=True))
        assert_holds(dict(np.load(tmp_path / "x.npz")), expected)


@pytest.mark.parametrize(
    ("source", "output", "options", "loaded"),
    [
        ("model.keras", "x.keras", [], "x.keras"),
        ("unpacked", "x.keras", [], "x.keras"),
        ("unpacked", "x/", [], "x"),
        ("set.weights.json", "x.weights.h5", [], "x.weights.h5"),
        ("model.keras", "x.weights.h5", ["--shard-size", "1GB"], "x.weights.json"),
        ("unpacked", "x/", ["--shards", 2], "x/model.weights.json"),
        ("model.keras", "x.weights.h5", ["--shards", 7], "x.weights.json"),
    ],
)
def test_keras_loads_a_cast(keras, run, tmp_path, source, output, options, loaded):
    folder, weights = run
    convert(folder / source, f"{tmp_path}/{output}", "--cast", "bf16", *options)
    if ".weights" in loaded:
        (model := new_model(keras)).load_weights(tmp_path / loaded)
    else:
        model = keras.saving.load_model(tmp_path / loaded)
    rounded = [each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in weights[-1]]
    assert_weights(model, rounded)
    assert (model.optimizer.iterations, model.optimizer.learning_rate) == (6, np.float32(0.001))


@pytest.mark.filterwarnings("ignore:Skipping variable loading")
@pytest.mark.parametrize(("kind", "output"), [("all", "x.keras"), ("weights", "x.weights.h5")])
def test_keras_loads_the_average_of_a_folder(keras, run, tmp_path, kind, output):
    folder, weights = run
    history = tfkeep_json("ckpt", "history", folder / kind)["checkpoints"]
    assert [each["step"] for each in history] == [2, 4, 6]
    tfkeep("ckpt", "average", folder / kind, "--last", 2, "-o", tmp_path / output)
    convert(tmp_path / output, tmp_path / f"lean-{output}", "--strip-optimizer")
    (model := new_model(keras)).load_weights(tmp_path / f"lean-{output}")
    assert_weights(
        model, [np.float32((np.float64(a) + b) / 2) for a, b in zip(*weights[1:], strict=True)]
    )
    assert set(roles(tmp_path / f"lean-{output}").values()) == {"weight"}


def test_keras_2_loads_an_archive_that_it_wrote(tmp_path):
    import tf_keras

    model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=(3,))])
    model.save(tmp_path / "a.keras")
    convert(tmp_path / "a.keras", tmp_path / "b.keras", "--cast", "f16")
    rounded = [each.astype(np.float16).astype(np.float32) for each in model.get_weights()]
    assert_weights(tf_keras.models.load_model(tmp_path / "b.keras"), rounded)
    words = ["ckpt", "convert", tmp_path / "a.keras", "-o", tmp_path / "c.keras", "--cast", "bf16"]
    assert "Keras 2" in error_of(*words)


def test_a_file_is_paired_with_its_export(keras, run, tmp_path):
    folder, weights = run
    keras.saving.load_model(folder / "model.keras").export(tmp_path / "export", verbose=False)
    found = tfkeep_json("ckpt", "diff", folder / "model.keras", tmp_path / "export")
    assert found["equal_tensors"] == len(weights[-1])
    words = ["ckpt", "diff", tmp_path / "export", folder / "weights/e2.weights.h5"]
    moved = [each["max_absolute"] for each in tfkeep_json(*words, status=1)["differences"]]
    expected = [np.abs(np.float64(a) - b).max() for a, b in zip(*weights[1:], strict=True)]
    assert sorted(moved) == sorted(each for each in expected if each)


def test_an_older_file_has_its_variables_names(tmp_path):
    import tf_keras

    model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=(3,), name="head")])
    model.save(tmp_path / "model.h5")
    model.save_weights(tmp_path / "weights.h5")
    for name in ["model.h5", "weights.h5"]:
        convert(tmp_path / name, tmp_path / "x.npz", "--readable-names", "--force")
        expected = {each.name.removesuffix(":0"): each.numpy() for each in model.weights}
        assert_holds(dict(np.load(tmp_path / "x.npz")), expected)


def dense_layers(keras, path, *names):
    model = keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(4, name=n) for n in names)])
    model.save(path)
    return model


def test_layers_are_never_paired_against_their_names(keras, tmp_path):
    old = dense_layers(keras, a := tmp_path / "a.keras", "body", "head")
    new = dense_layers(keras, b := tmp_path / "b.keras", "body", "adapter", "head")
    convert(b, tmp_path / "x.keras", "--set-from", a)
    expected = [*old.get_weights()[:2], *new.get_weights()[2:4], *old.get_weights()[2:]]
    assert_weights(keras.saving.load_model(tmp_path / "x.keras"), expected)
    dense_layers(keras, b, "head", "body")
    for words in [["diff", a, b], ["average", a, b, "-o", tmp_path / "y.keras"]]:
        assert "--readable-names" in error_of("ckpt", *words)


def test_a_quantized_layer_is_neither_rounded_nor_averaged(keras, tmp_path):
    model = dense_layers(keras, path := tmp_path / "a.keras", "body")
    model.quantize("int8")
    model.save(path)
    convert(path, tmp_path / "x.keras", "--cast", "bf16")
    assert_weights(keras.saving.load_model(tmp_path / "x.keras"), model.get_weights())
    assert "quantized" in error_of("ckpt", "average", path, path, "-o", tmp_path / "y.keras")


@pytest.mark.parametrize("edit", ["--readable-names", "--exclude head", "--transpose head"])
def test_an_archive_that_keras_could_not_load_is_refused(run, tmp_path, edit):
    words = ["ckpt", "convert", run[0] / "model.keras", "-o", tmp_path / "x.keras", *edit.split()]
    assert "could not load" in error_of(*words)


def test_an_archive_needs_an_architecture(run, tmp_path):
    source = run[0] / "weights/e1.weights.h5"
    for options in [[], ["--dry-run"]]:
        assert "--set-from" in error_of(
            "ckpt", "convert", source, "-o", tmp_path / "x.keras", *options
        )
    assert "the name says" in error_of("ckpt", "convert", source, "-o", tmp_path / "x.h5")
    assert not list(tmp_path.iterdir())


def test_a_set_replaces_only_its_own_files(run, tmp_path):
    source, index = run[0] / "model.keras", tmp_path / "x.weights.json"
    convert(source, index, "--shards", 3)
    convert(index, index, "--shards", 2, "--force")
    assert len(list(tmp_path.iterdir())) == 3
    assert_holds(read(index), read(source))
    assert "would be lost" in error_of(
        "ckpt", "convert", index, "-o", index, "--cast", "f16", "--force"
    )
    (tmp_path / "x_00002.weights.h5").write_text("an epoch")
    assert "x_00002" in error_of("ckpt", "convert", source, "-o", index, "--shards", 3, "--force")
    (tmp_path / "x_00001.weights.h5").unlink()
    assert "shard is missing" in error_of("ckpt", "convert", index, "--dry-run")


def every_dtype():
    names = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"
    arrays = {
        f"a/{np.dtype(each)}": np.arange(6).reshape(2, 3).astype(each) for each in names.split()
    }
    return arrays | {
        "scalar": np.float32(3),
        "empty": np.zeros((0, 2), np.float32),
        "é": np.ones(1),
    }


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "shuffle": True, "chunks": (1, 2)}, {"order": ">"}]
)
@pytest.mark.parametrize("version", ["earliest", ("v110", "v110")])
def test_any_dataset_of_h5py_is_read(tmp_path, options, version):
    arrays = every_dtype()
    with h5py.File(tmp_path / "x.hdf5", "w", libver=version) as file:
        for name, value in arrays.items():
            chosen = dict(options) if name.startswith("a/") else {}
            dtype = value.dtype.newbyteorder(chosen.pop("order", "="))
            file.create_dataset(name, data=value.astype(dtype), **chosen)
        file.create_dataset("unwritten", (2,), "f4", fillvalue=7)
        file["words"], file["padded"] = ["a", "bé"], np.array([b"a", b"bc"])
        file["link"], file["outside"] = h5py.SoftLink("/a"), h5py.ExternalLink("y.h5", "/")
    tensors = read(tmp_path / "x.hdf5")
    assert [tensors.pop(name).tolist() for name in ["words", "padded"]] == [
        [b"a", "bé".encode()],
        [b"a", b"bc"],
    ]
    assert_holds(tensors, arrays | {"unwritten": np.float32([7, 7])})


def test_a_file_of_a_newer_hdf5_is_not_called_damaged(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w", libver="latest") as file:
        file["a"] = [True]
    words = [BIN / "tfkeep", "ckpt", "show", tmp_path / "x.h5", "a"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert (
        "True" in result.stdout or "newer" in result.stderr
    )  # It depends on the system's library.


def test_h5py_reads_every_dtype_and_the_rest_comes_back(tmp_path):
    arrays = every_dtype()
    rest = {"f8": np.ones(2, ml_dtypes.float8_e5m2), "a/vars/0": np.ones(2, ml_dtypes.bfloat16)}
    texts = {"bytes": np.array([b"\0\xff"], object), "a/vars/1": np.array([b"word"], object)}
    for name in ["x", "again"]:
        library.save_tensors(tmp_path / f"{name}.weights.h5", arrays | rest | texts)
    assert (tmp_path / "x.weights.h5").read_bytes() == (tmp_path / "again.weights.h5").read_bytes()
    stored = datasets(tmp_path / "x.weights.h5")
    assert_holds({name: stored[name] for name in arrays}, arrays)
    assert stored["a/vars/1"].tolist() == [b"word"]
    tensors = read(tmp_path / "x.weights.h5")
    assert all(tensors.pop(name).tolist() == value.tolist() for name, value in texts.items())
    assert_holds(tensors, arrays | rest)


@pytest.mark.parametrize("names", [["a", "a/b"], ["/a"], ["a//b"], ["a/./b"], ["a/"], ["vars"]])
def test_a_name_that_hdf5_would_change_is_refused(tmp_path, names):
    with pytest.raises(library.Error, match="cannot hold a tensor named"):
        library.save_tensors(tmp_path / "x.weights.h5", dict.fromkeys(names, np.ones(1)))


def test_a_dataset_never_leads_to_another_file(tmp_path):
    (tmp_path / "other").write_bytes(b"abcd")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("a", (4,), "u1", external=[(tmp_path / "other", 0, 4)])
        file.create_dataset("b", data=np.zeros(99), compression="lzf")
    listed = tfkeep_json("ckpt", "ls", tmp_path / "x.h5")["tensors"]
    assert [each["dtype"] for each in listed] == ["external", "filter 32000"]
    assert "external" in error_of("ckpt", "show", tmp_path / "x.h5", "a")


def test_damage_is_reported(run, tmp_path):
    for source in [run[0] / "model.keras", run[0] / "weights/e3.weights.h5"]:
        whole = source.read_bytes()
        damaged = [whole[:-1], whole[: len(whole) // 2], whole[:60], b""]
        if source.suffix == ".keras":
            for part in [run[1][-1][0].tobytes(), b'"class_name"']:
                damaged.append(whole.replace(part, bytes(len(part)), 1))
        for content in damaged:
            (path := tmp_path / source.name).write_bytes(content)
            assert "damaged" in tfkeep("ckpt", "verify", path, status=1).stdout


def test_a_flipped_bit_among_the_strings_is_reported_or_harmless(tmp_path):
    convert(TESTDATA / "weights/model.keras", path := tmp_path / "x.weights.h5", "--cast", "bf16")
    whole, expected = path.read_bytes(), read(path)
    heap = whole.index(b"GCOL")
    reference = whole.index(heap.to_bytes(8, "little"))
    reported = 0
    for at in [*range(heap, heap + 48), *range(reference - 4, reference + 12)]:
        for bit in range(8):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
            try:
                assert_holds(read(path), expected)
            except library.Error:
                reported += 1
    assert reported > 200


def test_an_unpacked_archive_that_was_zipped_again(keras, run, tmp_path):
    shutil.make_archive(tmp_path / "x", "zip", run[0], "unpacked")
    convert(tmp_path / "x.zip", tmp_path / "x.keras")
    assert "config.json" in zipfile.ZipFile(tmp_path / "x.keras").namelist()
    assert_weights(keras.saving.load_model(tmp_path / "x.keras"), run[1][-1])


def test_a_large_file_streams(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("layers/dense/vars/0", (300, 1 << 18), "f4")[-1] = 1
    assert (
        peak_megabytes("ckpt", "convert", tmp_path / "x.h5", "-o", tmp_path / "y.weights.h5") < 99
    )
    with h5py.File(tmp_path / "y.weights.h5") as file:
        assert file["layers/dense/vars/0"][-2:, -1].tolist() == [0, 1]


def test_without_the_module_the_error_names_it(monkeypatch):
    monkeypatch.setenv("TFKEEP_HDF5_MODULE", "/nonexistent")
    assert "HDF5 module" in error_of("ckpt", "ls", TESTDATA / "weights/model.keras")
