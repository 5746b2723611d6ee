"""Buckets. TensorFlow's S3 plugin no longer loads, so each peer is boto3 beside the usual one."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from bench import checkpoints
from bench.buckets.far_bucket import NAME, URL, BucketRow, far_bucket
from bench.harness import TFKEEP, Row, check_equal, run

MIB = 1 << 20
LIST_WITH_TENSORFLOW = f"""
import boto3, tensorflow as tf, sys
index = boto3.client("s3").get_object(Bucket="{NAME}", Key="many/model.index")["Body"].read()
open(sys.argv[1] + ".index", "wb").write(index)
print(len(tf.train.list_variables(sys.argv[1])))
"""


def in_memory() -> tempfile.TemporaryDirectory[str]:
    """Where the peers keep their local copies, so that no disk slows them."""
    return tempfile.TemporaryDirectory(dir="/dev/shm")


def listing(scratch: Path) -> Iterator[Row]:
    import tfkeep

    with far_bucket(scratch) as bucket:
        arrays = {f"layer{index}/kernel": np.zeros(1000, np.float32) for index in range(1000)}
        tfkeep.save_checkpoint(f"{URL}/many/model", arrays)
        command = TFKEEP, "ckpt", "ls", f"{URL}/many/model"
        peer = sys.executable, "-c", LIST_WITH_TENSORFLOW, scratch / "model"
        check_equal(run(*command).count("/kernel"), int(run(*peer)), "the tensors")
        theirs, ours = bucket.best(lambda: run(*peer), 2), bucket.best(lambda: run(*command), 10)
        peer_name = "boto3, then `list_variables`, whole process"
        yield BucketRow.of("`ckpt ls`, 1,000 tensors, whole process", peer_name, theirs, ours, None)


def loading_and_saving(scratch: Path) -> Iterator[Row]:
    import tensorflow as tf
    import tfkeep

    count = 64
    random = np.random.default_rng(0)
    names = checkpoints.names_of(count)
    arrays = {name: random.random(8 * MIB // 4, np.float32) for name in names}
    tensors = {name: tf.constant(array) for name, array in arrays.items()}
    with far_bucket(scratch) as bucket, in_memory() as name:
        local = Path(name) / "copy"

        def start_afresh() -> None:
            shutil.rmtree(local, ignore_errors=True)
            local.mkdir()

        def save_with_peer() -> None:
            checkpoints.save(local / "model", tensors)
            bucket.upload(local, "saved", bucket.far)

        def load_with_peer() -> list[object]:
            return list(
                checkpoints.restore(bucket.download("saved", local) / "model", count).values()
            )

        def before_saving() -> None:
            start_afresh()
            bucket.clear("saved/")

        prefix = f"{URL}/saved/model"
        theirs = bucket.best(save_with_peer, 3, before_saving)
        ours = bucket.best(lambda: tfkeep.save_checkpoint(prefix, arrays), 5, before_saving)
        yield BucketRow.of("Save 512 MiB", "`SaveV2`, then boto3", theirs, ours, 2)

        theirs = bucket.best(load_with_peer, 3, start_afresh)
        ours = bucket.best(lambda: tfkeep.load_checkpoint(prefix).read_all())
        loaded = tfkeep.load_checkpoint(prefix).read_all()
        for key, value in zip(names, load_with_peer(), strict=True):
            check_equal(loaded[key].tobytes(), np.asarray(value).tobytes(), key)
        yield BucketRow.of("Load 512 MiB", "boto3, then `RestoreV2`", theirs, ours, 2)


def scanning(scratch: Path) -> Iterator[Row]:
    import tensorflow as tf
    import tfkeep

    with far_bucket(scratch) as bucket, in_memory() as name:
        local = Path(name) / "copy"
        payload = np.random.default_rng(0).bytes(4096 - 16)
        for shard in range(16):
            with tfkeep.RecordWriter(local / f"data-{shard:05}-of-00016.tfrecord") as writer:
                for _ in range(4096):
                    writer.write(payload)
        bucket.upload(local, "data", bucket.near)

        def with_peer() -> int:
            files = sorted(map(str, bucket.download("data", local).iterdir()))
            records = tf.data.TFRecordDataset(files, num_parallel_reads=tf.data.AUTOTUNE)
            return int(records.batch(4096).reduce(0, lambda total, batch: total + tf.size(batch)))

        def with_tfkeep() -> int:
            return int(tfkeep.count_records(f"{URL}/data"))

        check_equal(with_tfkeep(), with_peer(), "the records")
        theirs = bucket.best(with_peer, 3, lambda: shutil.rmtree(local))
        ours = bucket.best(with_tfkeep)
        peer = "boto3, then `TFRecordDataset`"
        yield BucketRow.of("Scan 16 shards of 16 MiB", peer, theirs, ours, 2)


def reading_logs(scratch: Path) -> Iterator[Row]:
    import tfkeep
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

    with far_bucket(scratch) as bucket, in_memory() as name:
        local = Path(name) / "copy"
        for number in range(50):
            with tfkeep.SummaryWriter(local / f"run{number}") as writer:
                for step in range(1000):
                    for tag in ("loss", "accuracy"):
                        writer.add_scalar(tag, step / 1000, step)
        bucket.upload(local, "logs", bucket.near)

        def with_peer() -> int:
            runs = EventMultiplexer(max_reload_threads=2)
            runs.AddRunsFromDirectory(str(bucket.download("logs", local))).Reload()
            return sum(len(run["tensors"]) for run in runs.Runs().values())

        command = TFKEEP, "events", "ls", f"{URL}/logs"
        printed = run(*command)
        check_equal(printed.count("loss") + printed.count("accuracy"), with_peer(), "the series")
        theirs = bucket.best(with_peer, 2, lambda: shutil.rmtree(local))
        ours = bucket.best(lambda: run(*command), 10)
        peer = "boto3, then TensorBoard's Python loader"
        yield BucketRow.of("`events ls`, 50 runs of 2,000 points", peer, theirs, ours, 15)


@dataclass(frozen=True)
class UploadRow:
    HEADER: ClassVar[str] = "| Work | Uploaded | For each flush | Requests |\n" + "| --- " * 4 + "|"
    text: str

    def __str__(self) -> str:
        return self.text


def logging(scratch: Path) -> Iterator[UploadRow]:
    import tfkeep

    points = 230  # 10 kB

    def log(flushes: int) -> None:
        with tfkeep.SummaryWriter(f"{URL}/live{flushes}") as writer:
            for step in range(flushes * points):
                writer.add_scalar("loss", 0.5, step)
                if step % points == points - 1:
                    writer.flush()

    with far_bucket(scratch) as bucket:
        for flushes in (100, 400):
            cost = bucket.best(lambda count=flushes: log(count), 1)  # type: ignore[misc]
            sent = f"{cost.bytes_up / MIB:.1f} MiB | {cost.bytes_up / MIB / flushes:.2f} MiB"
            work = f"Log {flushes // 100} MB in {flushes} flushes"
            yield UploadRow(f"| {work} | {sent} | {cost.requests} |")


BENCHMARKS = [listing, loading_and_saving, scanning, reading_logs, logging]
