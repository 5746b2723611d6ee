"""A format that tfkeep does not read is named by every verb, and is never called damaged."""

import pickle
import tarfile
import zipfile

import onnx
import pyarrow as pa
import pytest

from tests.records.helpers import example, payloads, refusal, write
from tests.support import ROOT, TESTDATA, corpus_cases, error_of, tfkeep

TABLE = pa.table({"a": [1, 2]})


def arrow(new):
    def make(path):
        with new(path, TABLE.schema) as writer:
            writer.write_table(TABLE)

    return make


def tar(mode):
    def make(path):
        with tarfile.open(path, mode) as archive:
            archive.add(ROOT / "examples/rooms.csv", "rooms.csv")

    return make


def zipped(*members):
    def make(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
            for member in members:
                archive.writestr(member, "a,b\n")

    return make


def starting(start):
    return lambda path: path.write_bytes(start + bytes(64))


def model(path):
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [])), path)


FILES = [
    ("Arrow IPC", "x", arrow(pa.ipc.new_file)),
    ("Arrow IPC", "x", arrow(pa.ipc.new_stream)),
    ("tar archive", "x", tar("w")),
    ("tar archive", "x", tar("w:gz")),
    ("ZIP archive", "x.npz", zipped("a.csv")),
    ("workbook", "x", zipped("docProps/app.xml", "[Content_Types].xml")),
    ("torch.distributed", "__0_0.distcp", zipped("archive/data.pkl")),
    ("pickle", "x", lambda path: path.write_bytes(pickle.dumps({"a": [1, 2]}))),
    ("ONNX", "x.onnx", model),
    ("GGUF", "x", starting(b"GGUF\3\0\0\0")),
    ("ArrayRecord", "x", starting(bytes.fromhex("83af70d10d884a3f"))),
]


def assert_named(name, path, output):
    for verb in ["info", "ckpt verify", "records count"]:
        assert name in error_of(*verb.split(), path)
    assert name in error_of("records", "convert", path, "-o", output)


@pytest.mark.parametrize(("name", "file", "make"), FILES)
def test_a_file_is_named_alone_and_in_its_folder(tmp_path, name, file, make):
    (folder := tmp_path / "in").mkdir()
    make(folder / file)
    assert_named(name, folder / file, tmp_path / "out")
    assert_named(name, folder, tmp_path / "out")


@pytest.mark.parametrize("case", corpus_cases("weights"))
def test_a_checkpoint_is_named_where_a_dataset_is_wanted(tmp_path, case):
    (path,) = (path for path in case.iterdir() if path.name != "expected.json")
    name = {".keras": "Keras", ".h5": "HDF5", ".hdf5": "HDF5"}.get(path.suffix, "PyTorch")
    for verb, *options in [["count"], ["convert", "-o", tmp_path / "out"]]:
        for place in [path, case]:
            message = error_of("records", verb, place, *options)
            assert name in message and "read as a checkpoint" in message
    assert name in error_of("records", "repair", path, "-o", tmp_path / "out")


def test_an_orbax_checkpoint_is_named_also_from_its_managers_folder(tmp_path):
    (tmp_path / "100" / "state").mkdir(parents=True)
    (tmp_path / "100" / "_CHECKPOINT_METADATA").write_text("{}")
    for path in [tmp_path, tmp_path / "100"]:
        assert_named("Orbax", path, tmp_path / "out")


@pytest.mark.parametrize("size", [0, 5, 300_000])
def test_records_with_snappy_are_named(tf, tmp_path, size):
    path, records = tmp_path / "d.tfrecord", [bytes(size)] * 3
    dataset = tf.data.Dataset.from_tensor_slices(records)
    tf.data.experimental.TFRecordWriter(str(path), "SNAPPY").write(dataset)
    assert_named("Snappy", path, tmp_path / "out")
    assert "Snappy" in error_of("records", "verify", path)
    assert "Snappy" in error_of("records", "repair", path, "-o", tmp_path / "out")


@pytest.mark.parametrize("name", ["x.array_record", "x.tar", "x.tar.gz", "x.H5", "x.onnx", "x.png"])
def test_no_output_gets_the_suffix_of_another_format(tf, tmp_path, name):
    records = TESTDATA / "records" / "examples.tfrecord"
    for words in [
        ["records", "convert", records],
        ["records", "repair", records],
        ["ckpt", "convert", TESTDATA / "checkpoints/model"],
    ]:
        assert "the name says" in error_of(*words, "-o", tmp_path / name)
    assert not list(tmp_path.iterdir())
    options = ["--format", "tfrecord", "--compression", "none"]
    tfkeep("records", "convert", records, "-o", tmp_path / name, *options)
    assert tfkeep("records", "count", tmp_path / name).stdout == f"{len(payloads(tf, records))}\n"


def test_a_list_of_examples_is_a_tree_of_fields(tf, tmp_path):
    def field(number, **features):
        body = example(tf, **features).SerializeToString()
        return bytes([number << 3 | 2, len(body)]) + body

    path = write(tf, tmp_path / "lists", [field(1, clicks=[41]) * 2 + field(2, query=[9])])
    assert tfkeep("records", "show", path).stdout.count('1: "clicks"') == 2
    assert "not an Example" in refusal(tmp_path, path, "--format", "jsonl")
