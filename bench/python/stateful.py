"""The objects that a training loop calls again and again."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
import tfkeep

from bench.harness import Row, best_time, check_equal, sync


def manager_saves(scratch: Path) -> Iterator[Row]:
    arrays = {f"layer{index}": np.full(1000, index, np.float32) for index in range(300)}
    variables = {name: tf.Variable(array) for name, array in arrays.items()}
    ours = tfkeep.CheckpointManager(tfkeep.Checkpoint(model=arrays), scratch / "ours", 2)
    theirs = tf.train.CheckpointManager(tf.train.Checkpoint(model=variables), scratch / "theirs", 2)

    def save_durably() -> None:
        theirs.save()
        sync(*(scratch / "theirs").iterdir(), scratch / "theirs")

    peer_seconds, seconds = best_time(save_durably, 20), best_time(ours.save, 20)
    differing = {each.name for each in tfkeep.diff_checkpoints(ours.directory, theirs.directory)}
    check_equal(differing - {"_CHECKPOINTABLE_OBJECT_GRAPH"}, set(), "the checkpoint")
    work = "A manager saves 300 small tensors, and deletes the oldest"
    yield Row(work, "TensorFlow's manager and fsync", peer_seconds, seconds)
    for folder in ("ours", "theirs"):
        shutil.rmtree(scratch / folder)


def payloads(scratch: Path) -> Iterator[Row]:
    records = [b"%100d" % number for number in range(1_000_000)]
    ours, theirs = scratch / "ours.tfrecord", scratch / "theirs.tfrecord"

    def write_ours() -> None:
        with tfkeep.RecordWriter(ours, replace=True) as writer:
            for record in records:
                writer.write(record)

    def write_theirs() -> None:
        with tf.io.TFRecordWriter(str(theirs)) as writer:
            for record in records:
                writer.write(record)
        sync(theirs)

    def read_theirs() -> list[bytes]:
        batches = tf.data.TFRecordDataset(str(theirs)).batch(4096)
        return [record for batch in batches for record in batch.numpy()]

    work = "a million records of 100 bytes, one by one"
    peer_seconds, seconds = best_time(write_theirs, 3), best_time(write_ours)
    check_equal(ours.read_bytes(), theirs.read_bytes(), "the file")
    yield Row(f"Write {work}", "`TFRecordWriter` and fsync", peer_seconds, seconds)
    check_equal(list(tfkeep.read_records(ours)), records, "the records")
    seconds = best_time(lambda: list(tfkeep.read_records(ours)))
    yield Row(f"Read {work}", "`TFRecordDataset`, batched", best_time(read_theirs, 3), seconds)
