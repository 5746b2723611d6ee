"""A value means the same from every source, and none is invented."""

import sqlite3
import subprocess
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import tfkeep

from tests.records.helpers import f32, payloads, rows, same
from tests.support import BIN

pytestmark = pytest.mark.filterwarnings("ignore::tfkeep.errors.Notice")

SOURCES = ["csv", "parquet", "npy", "arrow"]
SECONDS = [1700000000.123, 1700000003.5]


def write(source, folder, values, **types):
    """Converts a column "x" of doubles to folder/out. Returns why that was refused, if it was."""
    array = np.array(values)
    if source == "arrow":
        try:
            tfkeep.write_examples(folder / "out", {"x": array}, types=types)
        except tfkeep.Error as error:
            return str(error)
        return None
    path = folder / f"x.{source}"
    if source == "csv":
        pd.DataFrame({"x": array}).to_csv(path, index=False, na_rep="nan")
    elif source == "parquet":
        pa.parquet.write_table(pa.table({"x": array}), path)
    else:
        np.save(path, array)
    options = [f"--type={name}={kind}" for name, kind in types.items()]
    command = [BIN / "tfkeep", "records", "convert", path, "-o", folder / "out", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stderr if done.returncode else None


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([123456789.0, 123456790.0], [123456789, 123456790]),
        ([123456789.0, np.nan, 123456790.0], [123456789, None, 123456790]),
        ([1.0, np.nan], [1.0, np.nan]),
        ([123456789.0, np.inf], [f32(123456789), np.inf]),
        ([1e18, 3.0], [10**18, 3]),
        ([123456789.25, 987654321.5], [f32(123456789.25), f32(987654321.5)]),
        ([1.0] * 70_000 + [16777217.0], [1] * 70_000 + [16777217]),
    ],
    ids=["ids", "gap", "small", "inf", "huge", "apart", "late"],
)
def test_doubles_follow_one_rule(tf, tmp_path, source, values, expected):
    assert write(source, tmp_path, values) is None
    found = rows(tf, tmp_path / "out")
    assert len(found) == len(expected)
    ends = expected[:3] + expected[-3:]
    same(found[:3] + found[-3:], [{} if each is None else {"x": [each]} for each in ends])


@pytest.mark.parametrize("source", SOURCES)
def test_seconds_that_float32_would_merge_stop_until_a_type_is_given(tf, tmp_path, source):
    assert "x=float64" in write(source, tmp_path, SECONDS)
    assert write(source, tmp_path, [*SECONDS, 1e300], x="float64") is None
    spec = {"x": tf.io.FixedLenFeature([], tf.string)}
    raw = tf.io.parse_example(payloads(tf, tmp_path / "out"), spec)["x"]
    assert tf.io.decode_raw(raw, tf.float64).numpy().ravel().tolist() == [*SECONDS, 1e300]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scale", [1, -(2.0**40)])
def test_the_first_and_last_numbers_of_a_long_column_are_compared(tmp_path, source, scale):
    apart = [(1.6e9 + 128 * row + 0.5) * scale for row in range(20_000)]
    first, last = (seconds * scale for seconds in SECONDS)
    assert np.float32(first) == np.float32(last)
    assert f" {20_002 + (source == 'csv')}: " in write(source, tmp_path, [first, *apart, last])
    assert write(source, tmp_path, [first, *apart, first]) is None


def test_a_column_with_too_many_large_floats_to_compare_needs_a_type(tmp_path):
    assert "too many" in write("npy", tmp_path, 1.1e9 + 128 * np.arange(4_000_000) + 0.5)


def test_the_last_batch_of_a_large_table_can_decide_a_type(tmp_path):
    filler = pa.table({"id": [1.0] * 1000, "text": ["x" * 8000] * 1000})
    last = pa.table({"id": [123456789.0], "text": ["x"]})
    tfkeep.write_examples(tmp_path / "out", pa.concat_tables([filler] * 8 + [last]))
    *_, batch = tfkeep.read_examples(tmp_path / "out")
    assert batch["id"].ravel().tolist()[-1] == 123456789


@pytest.mark.parametrize("source", ["parquet", "npy"])
@pytest.mark.parametrize("values", [[1.0, 1e300], np.array([1, 2**64 - 1], np.uint64)])
def test_typed_numbers_become_text_only_on_request(tf, tmp_path, source, values):
    assert "--type x=bytes" in write(source, tmp_path, values)
    assert write(source, tmp_path, values, x="bytes") is None
    assert rows(tf, tmp_path / "out")[1] == {"x": [str(values[1]).encode()]}


def test_a_missing_label_is_no_class(tmp_path):
    tfkeep.write_examples(tmp_path / "out", {"label": [1, None], "tokens": [[5, 6], [7]]})
    batch = next(tfkeep.read_examples(tmp_path / "out"))
    with pytest.raises(tfkeep.Error, match='"label" is missing'):
        batch["label"]
    assert batch.ragged("label").row_splits.tolist() == [0, 1, 1]
    assert batch["tokens"].tolist() == [[5, 6], [7, 0]]


def test_uint8_as_bytes_is_raw(tf, tmp_path):
    images = np.arange(8, dtype=np.uint8).reshape(2, 2, 2)
    tfkeep.write_examples(tmp_path / "out", {"x": images}, types={"x": "bytes"})
    assert rows(tf, tmp_path / "out") == [{"x": [image.tobytes()]} for image in images]


def test_a_generator_runs_on_the_callers_thread(tmp_path):
    database = sqlite3.connect(":memory:")
    threads = set()

    def batches():
        for _ in range(200):
            threads.add(threading.get_ident())
            yield pa.record_batch({"n": np.full(10_000, database.execute("select 7").fetchone())})

    stream = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
    assert tfkeep.write_examples(tmp_path / "out", stream).records == 2_000_000
    assert threads == {threading.get_ident()}
    database.close()


@pytest.mark.parametrize(
    "column",
    [
        pa.ListViewArray.from_arrays([0, 3, 0, 1], [1, 2, 0, 3], [1, 2, 3, 4, 5]),
        pa.array([[0], [1, 2], None, [3]], pa.large_list_view(pa.int8())),
        pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 5], pa.int16()), [7, None, 9]),
        pa.RunEndEncodedArray.from_arrays([1, 4], [[1], [2, 3]]),
    ],
)
def test_views_and_runs_give_the_values_that_arrow_lists(tf, tmp_path, column):
    tfkeep.write_examples(tmp_path / "out", {"x": column[1:]})
    assert rows(tf, tmp_path / "out") == [
        {} if value is None else {"x": np.ravel(value).tolist()} for value in column[1:].to_pylist()
    ]


@pytest.mark.parametrize("shards", [None, 2])
def test_a_late_batch_can_decide_a_kind_unless_the_stream_is_long(tf, tmp_path, shards):
    def table(size):
        return pa.table({"x": pa.chunked_array([np.ones(size), [16777217.0]])})

    files = tfkeep.write_examples(tmp_path / "out", table(3), shards=shards).files
    same(rows(tf, *files), [{"x": [value]} for value in (1, 1, 1, 16777217)])
    with pytest.raises(tfkeep.Error, match="cannot be read again"):
        tfkeep.write_examples(tmp_path / "long", table(3_000_000).to_reader(), shards=shards)


@pytest.mark.parametrize("ids", [pd.RangeIndex(5, 8), [5, 6, 9]])
def test_a_named_index_is_a_column_however_pandas_keeps_it(tf, tmp_path, ids):
    frame = pd.DataFrame({"v": [1, 2, 3]}, index=ids).rename_axis("id")
    table = pa.Table.from_pandas(frame)
    for source in [frame, table, table.to_reader(1), frame[[]], table.slice(1)]:
        tfkeep.write_examples(tmp_path / "d", source, replace=True)
        read = source if isinstance(source, pd.DataFrame) else frame
        if isinstance(source, pa.Table):
            read = source.to_pandas()
        expected = read.reset_index(drop=read.index.name is None).to_dict("records")
        assert rows(tf, tmp_path / "d") == [{k: [v] for k, v in row.items()} for row in expected]


def test_the_index_of_a_long_table_counts_only_if_it_is_as_long(tmp_path):
    frame = pd.DataFrame({"text": "x" * 9000}, index=pd.RangeIndex(5, 4005, name="id"))
    whole = pa.Table.from_pandas(frame)
    table = pa.concat_tables(whole.take(np.arange(at, at + 100)) for at in range(0, 4000, 100))
    tfkeep.write_examples(tmp_path / "whole", table.to_reader(), select=["id"])
    ids = [batch["id"].ravel() for batch in tfkeep.read_examples(tmp_path / "whole")]
    assert np.concatenate(ids).tolist() == frame.index.tolist()
    with pytest.raises(tfkeep.Error, match="another length"):
        tfkeep.write_examples(tmp_path / "cut", table.slice(1).to_reader(), take=1)
    tfkeep.write_examples(tmp_path / "cut", table.slice(1), take=1)
    assert list(tfkeep.infer_features(tmp_path / "cut")[0]) == ["text"]
