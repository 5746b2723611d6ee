"""Spark on two cores, beside the usual recipe with TensorFlow's classes."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import tfkeep.spark

from bench.harness import ROOT, Row, best_time, check_equal
from bench.local_spark import session
from bench.records.inputs import TABLES

PEER = "`mapPartitions` with TensorFlow's classes"


def spark(scratch: Path) -> Iterator[Row]:
    source, ours, theirs = (scratch / name for name in ("parquet", "spark ours", "spark theirs"))
    source.mkdir()
    table = pa.table(TABLES["40 columns"]())
    for half in range(2):
        pyarrow.parquet.write_table(
            table.slice(half * len(table) // 2, len(table) // 2), source / f"{half}.parquet"
        )
    names = table.column_names
    lists = [
        {"int64": "int64_list", "double": "float_list"}.get(str(each), "bytes_list")
        for each in table.schema.types
    ]

    def write_partition(index: int, rows: Iterable[Any]) -> list[int]:
        import tensorflow as tf

        with tf.io.TFRecordWriter(f"{theirs}/part-{index}.tfrecord") as writer:
            for row in rows:
                example = tf.train.Example()
                features = example.features.feature
                for name, kind, cell in zip(names, lists, row, strict=True):
                    if cell is not None:
                        getattr(features[name], kind).value.append(
                            cell.encode() if kind == "bytes_list" else cell
                        )
                writer.write(example.SerializeToString())
        return [index]

    def read_partition(files: Iterable[str]) -> Iterator[list[Any]]:
        import tensorflow as tf

        for file in files:
            for payload in tf.compat.v1.io.tf_record_iterator(file):
                features = tf.train.Example.FromString(payload).features.feature
                cells = [
                    getattr(features[name], kind).value[0] if name in features else None
                    for name, kind in zip(names, lists, strict=True)
                ]
                yield [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]

    def make_room() -> None:
        shutil.rmtree(theirs, ignore_errors=True)
        theirs.mkdir()

    with session("local[2]", ROOT / "build/python", scratch) as cluster:
        tfkeep.spark.register(cluster)
        rows = cluster.read.parquet(str(source))
        writer = rows.write.format("tfkeep").mode("overwrite")
        seconds = best_time(lambda: writer.save(str(ours)), 6)
        peer_seconds = best_time(
            rows.rdd.mapPartitionsWithIndex(write_partition).collect, 2, make_room
        )
        written = [
            pa.table(tfkeep.read_examples(folder)).sort_by([(name, "ascending") for name in names])
            for folder in (ours, theirs)
        ]
        check_equal(written[0], written[1], "the records")
        yield Row("Spark: Parquet to TFRecord", PEER, peer_seconds, seconds, 10)

        def drop(batches: Iterable[Any]) -> Iterator[Any]:
            return (batch[:0] for batch in batches)

        floor = best_time(rows.mapInArrow(drop, rows.schema).collect, 4)
        yield Row("The same", "Spark handing the batches to Python, and no more", floor, seconds)

        def digest(frame: Any) -> Any:
            return frame.selectExpr("sum(hash(*))").first()

        size = sum(file.stat().st_size for file in ours.iterdir())
        back = cluster.read.format("tfkeep").load(str(ours), splitSize=size // 2 + 1)
        files = cluster.sparkContext.parallelize(map(str, theirs.iterdir()), 2)
        peer = cluster.createDataFrame(
            files.mapPartitions(read_partition), back.schema, verifySchema=False
        )
        digests: list[Any] = []
        seconds = best_time(lambda: digests.append(digest(back)), 4)
        peer_seconds = best_time(lambda: digests.append(digest(peer)), 2)
        check_equal(len(set(digests)), 1, "the rows")
        yield Row("Spark: reading it back", PEER, peer_seconds, seconds, 10)

        parsed, ready = back.toArrow().combine_chunks(), scratch / "batches.arrow"
        with pa.ipc.new_file(ready, parsed.schema) as file:
            file.write_table(parsed, 8192)

        def replay(halves: Iterable[Any]) -> Iterator[Any]:
            file = pa.ipc.open_file(pa.memory_map(str(ready)))
            for half in next(iter(halves))["id"].to_pylist():
                yield from map(file.get_batch, range(half, file.num_record_batches, 2))

        replayed = cluster.range(2, numPartitions=2).mapInArrow(replay, back.schema)
        floor = best_time(lambda: digests.append(digest(replayed)), 4)
        check_equal(len(set(digests)), 1, "the rows")
        yield Row("The same", "Spark taking ready batches from Python, and no more", floor, seconds)
