import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.records.helpers import convert, example, f32, refusal, rows, same, write
from tests.support import TESTDATA, error_of, peak_megabytes, tfkeep


def parquet(folder, **columns):
    pq.write_table(pa.table(columns), folder / "table", row_group_size=3000)
    return folder / "table"


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (pa.array([True, None, False]), [[1], None, [0]]),
        (pa.array([-128, None, 127], pa.int8()), [[-128], None, [127]]),
        (pa.array([2**32 - 1], pa.uint32()), [[2**32 - 1]]),
        (pa.array([0.1, float("nan"), 3.0]), [[f32(0.1)], [float("nan")], [3.0]]),
        (pa.array([12345678901.0, None]), [[12345678901], None]),
        (pa.array([1.5, 2.0], pa.float16()), [[1.5], [2.0]]),
        (pa.array(["", "12", None], pa.large_string()), [[b""], [b"12"], None]),
        (pa.array(["a", "thirteen more"], pa.string_view()), [[b"a"], [b"thirteen more"]]),
        (pa.array([b"\xff\0"], pa.binary(2)), [[b"\xff\0"]]),
        (pa.array(["x", None, "y", "x"]).dictionary_encode(), [[b"x"], None, [b"y"], [b"x"]]),
        (pa.array([Decimal("-12345678901234567890.05"), Decimal("0.00")]),
         [[b"-12345678901234567890.05"], [b"0.00"]]),
        (pa.array([datetime.date(1970, 1, 3)]), [[2]]),
        (pa.array([datetime.datetime(1970, 1, 1, 0, 0, 2)], pa.timestamp("ms")), [[2000]]),
        (pa.array([[1, 2], [], None]), [[1, 2], [], None]),
        (pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2)), [[0.5, 1.0], [2.0, 3.0]]),
        (pa.array([[["a"], [], None], []]), [[[b"a"], [], None], []]),
        (pa.nulls(1), [None]),
    ],
)  # fmt: skip
def test_each_arrow_type_keeps_its_values(tf, tmp_path, column, values):
    found, _ = convert(tf, tmp_path, parquet(tmp_path, x=column))
    same(found, [{} if value is None else {"x": value} for value in values])


def test_structs_become_paths(tf, tmp_path):
    path = parquet(tmp_path, s=[{"a": 1, "b": {"c": "x"}}, None], box=[[{"w": 1}, {"w": 2}], []])
    same(
        convert(tf, tmp_path, path)[0],
        [{"s/a": [1], "s/b/c": [b"x"], "box/w": [1, 2]}, {"box/w": []}],
    )


def test_rows_stay_in_order_over_many_row_groups(tf, tmp_path):
    path = parquet(tmp_path, n=list(range(10_000)), v=[[n] * (n % 3) for n in range(10_000)])
    same(convert(tf, tmp_path, path)[0], [{"n": [n], "v": [n] * (n % 3)} for n in range(10_000)])


def test_int96_times_reach_the_year_9999(tf, tmp_path):
    times = pa.array([datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)])
    pq.write_table(pa.table({"t": times}), tmp_path / "t", flavor="spark", store_schema=False)
    found, report = convert(tf, tmp_path, tmp_path / "t")
    assert found == [{"t": [time.value]} for time in times]
    assert "microseconds" in report["notices"][0]


def test_times_in_two_units_are_not_joined(tf, tmp_path):
    for unit in "ms", "us":
        pq.write_table(
            pa.table({"t": pa.array([1], pa.timestamp(unit)), "n": [7]}), tmp_path / unit
        )
    assert 'us: column "t" counts microseconds' in refusal(
        tmp_path, tmp_path / "ms", tmp_path / "us"
    )
    found, report = convert(tf, tmp_path, tmp_path / "ms", tmp_path / "us", "--drop", "t")
    assert (found, report["notices"]) == ([{"n": [7]}] * 2, [])


def test_a_column_in_the_names_of_folders_is_not_lost_silently(tf, tmp_path):
    pq.write_to_dataset(pa.table({"year": [2024], "n": [7]}), tmp_path / "t", ["year"])
    (notice,) = convert(tf, tmp_path, tmp_path / "t" / "year=2024")[1]["notices"]
    assert '"year" is only in the folders' in notice


def test_a_table_without_rows_still_has_its_columns(tf, tmp_path):
    path = parquet(tmp_path, x=pa.array([], pa.int64()))
    assert convert(tf, tmp_path, path, "--select", "x", "--type", "x=float")[0] == []


def test_a_value_that_every_row_repeats_is_not_held_for_all(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 3000, ["x" * 100_000])
    pq.write_table(pa.table({"x": column}), tmp_path / "t", store_schema=False)
    assert peak_megabytes("records", "convert", tmp_path / "t", "-o", "/dev/null") < 128


def test_what_no_feature_can_hold_is_refused(tf, tmp_path):
    path = parquet(tmp_path, gaps=[[1], [2, None]], deep=[[[[1]]], []])
    assert 'column "deep"' in refusal(tmp_path, path)
    assert 'row 2: column "gaps"' in refusal(tmp_path, path, "--drop", "deep")
    same(convert(tf, tmp_path, path, "--drop", "deep", "--skip-bad-rows")[0], [{"gaps": [1]}])
    assert "Parquet file cannot be read" in refusal(tmp_path, path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "examples",
            {
                "id": [-1, 0, 1],
                "name": ["row 0", None, "row 2"],
                "pair": [[0.5, -1.25], [1.5, -1.25], [2.5, -1.25]],
                "words": [[], [b"a"], [b"a", b"\xff\x00"]],
            },
        ),
        ("sequences", {"steps": [2, 0, 1], "xy": [[[0, 0.5], [1, 0.5]], None, [[0, 0.5]]]}),
    ],
)
def test_pyarrow_reads_the_output_and_it_converts_back(tf, tmp_path, name, expected):
    source = TESTDATA / "records" / f"{name}.tfrecord"
    tfkeep("records", "convert", source, "-o", tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == expected
    same(convert(tf, tmp_path, tmp_path / "t.parquet")[0], rows(tf, source))


def test_a_feature_of_two_kinds_is_no_parquet_column(tf, tmp_path):
    source = write(tf, tmp_path / "mixed", [example(tf, a=[1]), example(tf, a=[1.0])])
    assert 'feature "a" is float' in error_of(
        "records", "convert", source, "-o", tmp_path / "t.parquet"
    )


@pytest.mark.parametrize("index", [range(1, 10001), range(30, -5, -7)])
def test_a_named_index_that_pandas_keeps_in_the_metadata_is_a_column(tf, tmp_path, index):
    path = tmp_path / "t.parquet"
    frame = pd.DataFrame({"v": 7}, index=pd.RangeIndex.from_range(index, name="id"))
    filtered = pa.Table.from_pandas(frame).slice(1)
    for table in [pa.Table.from_pandas(frame), pa.table(frame.rename_axis(None)), filtered]:
        pq.write_table(table, path)
        read = pd.read_parquet(path)
        expected = read.reset_index(drop=read.index.name is None).to_dict("records")
        found, _ = convert(tf, tmp_path, path)
        assert [{name: value for name, (value,) in row.items()} for row in found] == expected
