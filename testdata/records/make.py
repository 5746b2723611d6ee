"""Writes the files beside this script with TensorFlow.

Usage: .venv/test/bin/python testdata/records/make.py
"""

from pathlib import Path

import tensorflow as tf

HERE = Path(__file__).parent


def example(index: int) -> bytes:
    record = tf.train.Example()
    features = record.features.feature
    features["id"].int64_list.value.append(index - 1)
    features["pair"].float_list.value.extend([index + 0.5, -1.25])
    features["words"].bytes_list.value.extend([b"a", b"\xff\x00"][:index])
    if index != 1:
        features["name"].bytes_list.value.append(f"row {index}".encode())
    return bytes(record.SerializeToString(deterministic=True))


def sequence_example(steps: int) -> bytes:
    record = tf.train.SequenceExample()
    record.context.feature["steps"].int64_list.value.append(steps)
    for step in range(steps):
        record.feature_lists.feature_list["xy"].feature.add().float_list.value.extend([step, 0.5])
    return bytes(record.SerializeToString(deterministic=True))


def write(name: str, payloads: list[bytes], compression: str = "") -> None:
    with tf.io.TFRecordWriter(str(HERE / name), compression) as writer:
        for payload in payloads:
            writer.write(payload)


for suffix, kind in (("", ""), (".gz", "GZIP"), (".zz", "ZLIB")):
    write(f"examples.tfrecord{suffix}", [example(index) for index in range(3)], kind)
write("sequences.tfrecord", [sequence_example(steps) for steps in (2, 0, 1)])
