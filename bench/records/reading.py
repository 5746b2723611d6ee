"""Verifying, parsing, and gzip in both directions."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from bench.harness import BIN, TFKEEP, Row, best_time, check_equal, run, sync
from bench.records.converting import payloads_of, time_convert
from bench.records.inputs import table_file


def batches_of(path: Path, size: int = 1024, compression: str = "") -> tf.data.Dataset:
    return tf.data.TFRecordDataset(str(path), compression, buffer_size=1 << 20).batch(size)


def beside_dataset(work: str, path: Path, batches: tf.data.Dataset, target: float | None) -> Row:
    def count() -> int:
        return sum(len(batch) for batch in batches)

    check_equal(int(run(TFKEEP, "records", "count", path)), count(), "the count")
    seconds = best_time(lambda: run(TFKEEP, "records", "verify", path), 15)
    return Row(work, "`TFRecordDataset`, batched", best_time(count, 3), seconds, target)


def verify(scratch: Path) -> Iterator[Row]:
    for name, size, target in (
        ("40 columns", 1024, 10),
        ("100 KB rows", 16, 5),
        ("1 MB rows", 2, None),
    ):
        path = table_file(scratch, name, "tfrecord")
        yield beside_dataset(f"`records verify`, {name}", path, batches_of(path, size), target)


def verify_large(scratch: Path) -> Iterator[Row]:
    """Ten times the file, so that starting the process weighs less."""
    path = scratch / "large"
    run(
        TFKEEP,
        "records",
        "convert",
        *[table_file(scratch, "100 KB rows", "tfrecord")] * 10,
        "-o",
        path,
    )
    yield beside_dataset("`records verify`, 1 GB of 100 KB rows", path, batches_of(path, 16), 5)
    path.unlink()


def sum_of(values: tf.Tensor) -> int:
    """As parse_columns.cc sums a column."""
    if values.dtype == tf.string:
        values = tf.strings.length(values)
    elif values.dtype == tf.float32:
        values = tf.bitcast(values, tf.int32)
    return int(values.numpy().sum(dtype=np.int64))


def parse(scratch: Path) -> Iterator[Row]:
    path = table_file(scratch, "40 columns", "tfrecord")
    kinds = [(tf.int64, 0)] * 3 + [(tf.float32, 0.0)] * 3 + [(tf.string, "")] * 2
    spec = {f"field_{i:02}": tf.io.FixedLenFeature([], *kinds[i % 8]) for i in range(40)}
    parsed = batches_of(path).map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
    peer_seconds = best_time(lambda: sum(1 for _ in parsed), 3)
    seconds, *sums = run(BIN / "parse_columns", path).split()
    whole = parsed.rebatch(1 << 30).get_single_element()
    check_equal(list(map(int, sums)), [sum_of(whole[name]) for name in spec], "the columns")
    peer = "`parse_example`, batched and parallel"
    yield Row("Parse into columns from C++", peer, peer_seconds, float(seconds), 6)


def gzip(scratch: Path) -> Iterator[Row]:
    source = table_file(scratch, "40 columns", "tfrecord")
    ours, theirs = scratch / "a.gz", scratch / "b.gz"
    payloads = list(payloads_of(source))

    def write() -> None:
        with tf.io.TFRecordWriter(str(theirs), "GZIP") as writer:
            for payload in payloads:
                writer.write(payload)
        sync(theirs)

    peer_seconds = best_time(write, 2)
    for work, options, target in (("", [], 2.5), (" at level 1", ["--level", "1"], 15)):
        seconds = time_convert(source, ours, *options, repeats=3)
        check_equal(list(payloads_of(ours, "GZIP")), payloads, "the records")
        growth = ours.stat().st_size / theirs.stat().st_size - 1
        label = f"Write gzip{work}, size {growth:+.0%}"
        yield Row(label, "`TFRecordWriter`", peer_seconds, seconds, target)
    row = beside_dataset("Read one gzip file", theirs, batches_of(theirs, 1024, "GZIP"), 3.5)
    yield row
    inflate = partial(run, BIN / "bare_inflate", theirs)
    check_equal(int(inflate()), source.stat().st_size, "the inflated size")
    yield Row("The same", "a bare loop of ISA-L's inflate", best_time(inflate, 15), row.seconds)
