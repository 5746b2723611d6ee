import gzip
import struct

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import tfkeep
from tfkeep import errors

from tests.python.helpers import assert_same
from tests.support import TESTDATA, run

EXAMPLES = TESTDATA / "records/examples.tfrecord"
TABLE = pa.table(
    {
        "id": [1, None, 3],
        "image": [b"\xff", b"", None],
        "name": ["é", None, "c"],
        "score": pa.array([0.5, 1e9, None], pa.float32()),
        "steps": [[[1], [2, 3]], [], None],
        "tokens": [[1, 2], [], None],
    }
)


def payloads(tf, *paths):
    return list(tf.data.TFRecordDataset(list(map(str, paths))).as_numpy_iterator())


def write(tf, path, records):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    return path


def test_batches_are_those_of_parse_example(tf):
    spec = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "pair": tf.io.FixedLenFeature([2], tf.float32),
        "name": tf.io.FixedLenFeature([], tf.string, "none"),
        "words": tf.io.VarLenFeature(tf.string),
    }
    expected = tf.io.parse_example(payloads(tf, EXAMPLES), spec)
    (read,) = tfkeep.read_examples(f"{EXAMPLES}.gz", features=spec)
    for batch in read, tfkeep.parse_examples(tfkeep.read_records(EXAMPLES), spec):
        for name in "id", "pair", "name":
            assert_same(batch[name], expected[name].numpy())
        assert_same(batch["words"], tf.sparse.to_dense(expected["words"]).numpy())
        ragged = tf.RaggedTensor.from_row_splits(*batch.ragged("words"))
        assert ragged.to_list() == tf.RaggedTensor.from_sparse(expected["words"]).to_list()
    with pytest.raises(errors.WrongKindError, match=r'record 1.*"name" is missing'):
        next(tfkeep.read_examples(EXAMPLES, features={"name": tfkeep.FixedLenFeature([], bytes)}))
    with pytest.raises(errors.WrongKindError, match=r"record 2.*not UTF-8"):
        next(tfkeep.read_examples(EXAMPLES, features={"words": tfkeep.VarLenFeature("text")}))


def test_arrow_shares_a_batchs_memory_and_keeps_it_alive():
    batch = next(tfkeep.read_examples(EXAMPLES, batch_size=2))
    arrow, address = pa.record_batch(batch), batch.ragged("id").values.ctypes.data
    del batch
    assert arrow["id"].values.buffers()[1].address == address
    assert arrow["id"].to_pylist() == [[-1], [0]] and arrow["name"].to_pylist() == [
        [b"row 0"],
        None,
    ]


@pytest.mark.parametrize(
    "library",
    [pa.table, pl.DataFrame, lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_a_table_of_any_library_goes_there_and_back(tf, tmp_path, library):
    path = tmp_path / "t.tfrecord"
    assert tfkeep.write_examples(path, library(TABLE)) == (3, [path], [])
    first, second, _ = map(tf.train.SequenceExample.FromString, payloads(tf, path))
    assert first.context.feature["name"].bytes_list.value == ["é".encode()]
    steps = first.feature_lists.feature_list["steps"].feature
    assert [step.int64_list.value for step in steps] == [[1], [2, 3]]
    assert second.context.feature["score"].float_list.value == [1e9]
    assert "id" not in second.context.feature
    back = pa.table(library(tfkeep.read_examples(path, batch_size=2)))
    assert back.to_pydict() == TABLE.to_pydict()


def test_a_stream_is_read_once_even_for_shards(tf, tmp_path):
    ids = pa.record_batch({"id": np.arange(30_000), "text": ["x"] * 30_000}).slice(7)
    stream = pa.RecordBatchReader.from_batches(ids.schema, iter([ids[:0], ids[:5], ids[5:]]))
    files = tfkeep.write_examples(tmp_path / "t", stream, shards=3).files
    parsed = tf.io.parse_example(payloads(tf, *files), {"id": tf.io.FixedLenFeature([], tf.int64)})
    assert len(files) == 3 and parsed["id"].numpy().tolist() == list(range(7, 30_000))


def test_options_mean_what_the_commands_do(tmp_path):
    tfkeep.write_examples(tmp_path / "in", {"id": range(100)})
    options = dict(splits={"train": 0.8, "test": 0.2}, shuffle=True, seed=3, rename={"id": "key"})
    files = tfkeep.convert_records(tmp_path / "in", tmp_path / "ours/t", **options).files
    words = ["--split", "train=0.8,test=0.2", "--shuffle", "--seed", 3, "--rename", "id=key"]
    run("tfkeep", "records", "convert", tmp_path / "in", "-o", tmp_path / "t", *words)
    assert [each.name for each in files] == ["t-train", "t-test"]
    assert all(each.read_bytes() == (tmp_path / each.name).read_bytes() for each in files)


def test_a_question_about_a_header_names_the_keyword_that_answers_it(tmp_path):
    (tmp_path / "t.csv").write_text("name,weight\n,kg\nA,1.5\nB,2.5\n")
    with pytest.raises(tfkeep.Error, match="header_rows=2"):
        tfkeep.convert_records(tmp_path / "t.csv", tmp_path / "t")
    tfkeep.convert_records(tmp_path / "t.csv", tmp_path / "t", header_rows=2)
    assert pa.table(tfkeep.read_examples(tmp_path / "t"))["weight"].to_pylist() == [1.5, 2.5]


def test_nothing_is_lost_silently_and_a_failure_leaves_nothing(tmp_path):
    def failing():
        yield pa.record_batch({"x": [1]})
        raise RuntimeError("the database went away")

    stream = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), failing())
    for table, message in (
        (stream, "went away"),
        ({"x": np.uint64([1 << 63])}, "int64"),
        ({"x": [[None, 1]]}, "null"),
    ):
        with pytest.raises(tfkeep.Error, match=message):
            tfkeep.write_examples(tmp_path / "t", table)
    with pytest.raises(TypeError, match="shard"):
        tfkeep.write_examples(tmp_path / "t", TABLE, shard=2)
    with pytest.raises(ZeroDivisionError), tfkeep.RecordWriter(tmp_path / "t") as writer:
        writer.write(b"a" * (1 // 0))
    assert list(tmp_path.iterdir()) == []
    with pytest.warns(tfkeep.Notice, match="lost digits"):
        tfkeep.write_examples(tmp_path / "t", {"x": [0.1234567890123]})


def test_payloads_are_written_indexed_converted_and_repaired(tf, tmp_path):
    path, records = tmp_path / "raw", [b"", b"abc", bytes(70_000)]
    with tfkeep.RecordWriter(path) as writer:
        for record in records:
            writer.write(memoryview(record))
    assert payloads(tf, path) == list(tfkeep.IndexedRecords(path)) == records
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(EOFError):
        tfkeep.count_records(path)
    with pytest.warns(tfkeep.Notice, match="70,015"):
        assert tfkeep.repair_records(path, tmp_path / "mended") == 2
    tfkeep.convert_records(EXAMPLES, tmp_path / "t.parquet", select=["id"])
    assert pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pydict() == {"id": [-1, 0, 1]}


def shares_of(paths, count):
    return [list(tfkeep.read_records(paths, shard=(index, count))) for index in range(count)]


@pytest.mark.parametrize("count", [1, 2, 7, 50])
def test_shares_hold_each_record_once(tf, tmp_path, count):
    nested = write(tf, tmp_path / "inner", [b"inner"] * 300).read_bytes()
    records = [struct.pack("i", i) + [b"", nested, bytes(i * 7)][i % 3] for i in range(2000)]
    plain, packed = write(tf, tmp_path / "a", records), tmp_path / "b"
    packed.write_bytes(gzip.compress(plain.read_bytes(), 1))
    shares = shares_of([plain, write(tf, tmp_path / "empty", []), packed], count)
    assert [record for share in shares for record in share] == records * 2
    assert all(shares[: count * 9 // 10])


def test_a_cut_inside_a_record_of_records_is_an_error_and_so_is_damage(tf, tmp_path):
    inner = write(tf, tmp_path / "inner", [bytes(1000)] * 12_000)
    with pytest.raises(errors.UnsupportedError, match="cannot be cut"):
        shares_of(write(tf, tmp_path / "outer", [inner.read_bytes()]), 2)
    damaged = bytearray(inner.read_bytes())
    damaged[6001 * 1016] ^= 1
    inner.write_bytes(damaged)
    with pytest.raises(errors.DataLossError):
        shares_of(inner, 2)


def test_a_batch_never_shows_only_some_of_a_features_values(tf):
    records = [tf.train.Example() for _ in range(3)]
    records[0].features.feature["a"].SetInParent()  # As tfx-bsl writes a missing value.
    records[1].features.feature["a"].float_list.value.append(2.5)
    records[2].features.feature["a"].int64_list.value.append(1)
    serialized = [memoryview(record.SerializeToString()) for record in records]
    batch = tfkeep.parse_examples(serialized[:2])
    assert (list(batch), batch.ragged("a").values.tolist()) == (["a"], [2.5])
    assert pa.record_batch(batch).to_pydict() == {"a": [None, [2.5]]}
    with pytest.raises(tfkeep.Error, match="float in some records and int64 in others"):
        tfkeep.parse_examples(serialized)["a"]


def test_a_default_that_would_wrap_is_refused():
    with pytest.raises(TypeError, match="uint64"):
        tfkeep.parse_examples([b""], {"a": tfkeep.FixedLenFeature((), "int64", 2**63)})


def test_numpy_columns_keep_their_rows_and_their_zeros(tf, tmp_path):
    table = {"x": np.arange(8).reshape(2, 2, 2), "key": np.array([b"a\0b", b"c"])}
    tfkeep.write_examples(tmp_path / "out", table)
    spec = {
        "x": tf.io.FixedLenFeature([2, 2], tf.int64),
        "key": tf.io.FixedLenFeature([], tf.string),
    }
    parsed = tf.io.parse_example(payloads(tf, tmp_path / "out"), spec)
    assert {name: parsed[name].numpy().tolist() for name in spec} == {
        name: values.tolist() for name, values in table.items()
    }
    tfkeep.convert_records(tmp_path / "out", tmp_path / "text", format="jsonl", select=["x"])
    assert (tmp_path / "text").read_text() == '{"x":[0,1,2,3]}\n{"x":[4,5,6,7]}\n'


def test_every_reader_takes_a_split_and_none_merges_them_unasked(tf, tmp_path):
    folder = tmp_path / "data"
    tfkeep.write_examples(folder / "d-train.tfrecord", {"id": [1, 2]})
    tfkeep.write_examples(folder / "d-test.tfrecord", {"id": [3]})
    train = payloads(tf, folder / "d-train.tfrecord")
    assert tfkeep.dataset_splits(folder) == ["test", "train"]
    for read in [tfkeep.read_records, tfkeep.read_examples, tfkeep.count_records]:
        with pytest.raises(errors.InvalidArgumentError, match="test, train"):
            read(folder)
    assert list(tfkeep.read_records(folder, split="train")) == train
    assert list(tfkeep.read_records(tfkeep.split_records(folder, 1, split="train")[0])) == train
    assert tfkeep.count_records(folder, split="*") == 3
    features, _ = tfkeep.infer_features(folder, split="test")
    assert list(next(tfkeep.read_examples(folder, features=features, split="test"))["id"]) == [3]
    assert (
        payloads(tf, *tfkeep.convert_records(folder, tmp_path / "a", from_split="train").files)
        == train
    )
    kept = tfkeep.convert_records(folder, tmp_path / "b", keep_splits=True)
    assert kept.files == [tmp_path / "b-test", tmp_path / "b-train"]


def test_a_writer_that_replaces_shards_is_never_read_together_with_them(tmp_path):
    tfkeep.write_examples(tmp_path / "d.tfrecord", {"id": [1, 2]}, shards=2)
    with tfkeep.RecordWriter(tmp_path / "d.tfrecord", replace=True) as writer:
        writer.write(b"new")
    assert list(tfkeep.read_records(tmp_path / "d.tfrecord")) == [b"new"]
    with pytest.raises(tfkeep.Error, match="mixed with shards"):
        tfkeep.read_records(tmp_path)
