from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tfkeep

from bench.growth.sweep import Call, Growth, sweep
from bench.harness import TFKEEP, run

FORMATS = ["csv", "jsonl", "parquet", "tfrecord.gz"]
READING: list[str | Call] = [
    "info a",
    "records count a",
    "records verify a",
    "records show a",
    "records schema a",
    "records stats a",
    "records convert a -o out/b --shuffle --shards 8",
    *(f"records convert a -o out/b.{suffix}" for suffix in FORMATS),
    Call("for payload in read_records('a'): pass"),
    Call("for batch in read_examples('a'): pass"),
]
JOBS: list[str | Call] = [
    *READING,
    *(f"records convert a.{suffix} -o out/b" for suffix in FORMATS),
    "records index a -o out/b",
    "records repair a -o out/b",
    Call(
        "write_examples('out/b', table)",
        "import pyarrow; table = pyarrow.table(read_examples('a'))",
    ),
    Call(
        "with RecordWriter('out/b') as writer: list(map(writer.write, payloads))",
        "payloads = list(read_records('a'))",
    ),
]


def mixed_columns(rows: int, columns: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    kinds: list[Callable[[], Any]] = [
        lambda: random.integers(-50, 10**6, rows),
        lambda: random.standard_normal(rows, np.float32),
        lambda: random.choice(["ash", "birch", "cedar of Lebanon"], rows),
    ]
    return {f"column_{index}": kinds[index % 3]() for index in range(columns)}


def write_in_each_format(folder: Path, columns: dict[str, Any]) -> None:
    tfkeep.write_examples(folder / "a", columns)
    for suffix in FORMATS:
        run(TFKEEP, "records", "convert", folder / "a", "-o", folder / f"a.{suffix}")


def narrow_table(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        write_in_each_format(folder, mixed_columns(300_000 * scale, 3))

    yield from sweep(scratch, "3 million rows of 3 columns", make, JOBS)


def wide_table(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        write_in_each_format(folder, mixed_columns(2000, 300 * scale))

    yield from sweep(scratch, "2,000 rows of 3,000 columns", make, JOBS)


def large_records(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        random = np.random.default_rng(1)
        texts = [f"x{random.bytes(500_000).hex()}" for _ in range(30 * scale)]
        write_in_each_format(folder, {"id": range(len(texts)), "text": texts})

    jobs = [*JOBS, "records extract a --feature text -o out/b"]
    yield from sweep(scratch, "300 records of 1 MB", make, jobs)


def many_shards(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        (folder / "a").mkdir()
        columns = mixed_columns(20_000 * scale, 9)
        tfkeep.write_examples(folder / "a" / "train.tfrecord", columns, shards=200 * scale)

    yield from sweep(scratch, "2,000 shards", make, READING)


BENCHMARKS = [narrow_table, wide_table, large_records, many_shards]
