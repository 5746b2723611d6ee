"""TensorFlow's view of record files, as plain Python values."""

import numpy as np

from tests.support import tfkeep, tfkeep_json


def f32(value):
    return float(np.float32(value))


def payloads(tf, *paths, compression=""):
    dataset = tf.data.TFRecordDataset([str(path) for path in paths], compression)
    return [payload for batch in dataset.batch(4096) for payload in batch.numpy()]


def write(tf, path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else record.SerializeToString())
    return path


def example(tf, **features):
    record = tf.train.Example()
    for name, values in features.items():
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
        getattr(record.features.feature[name], kind).value.extend(values)
    return record


def values_of(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else None


def rows(tf, *paths, **options):
    """Each record as {name: values}; a feature list's values are a list of steps."""
    result = []
    for payload in payloads(tf, *paths, **options):
        record = tf.train.SequenceExample.FromString(payload)
        row = {name: values_of(feature) for name, feature in record.context.feature.items()}
        for name, steps in record.feature_lists.feature_list.items():
            row[name] = [values_of(step) for step in steps.feature]
        result.append(row)
    return result


def same(left, right):
    """Equality that tells 1 from 1.0 and 0.0 from -0.0, and takes NaN as equal to itself."""
    assert len(left) == len(right)
    for first, second in zip(left, right, strict=True):
        assert repr(sorted(first.items())) == repr(sorted(second.items()))


def convert(tf, folder, source, *options):
    """Converts a file, or text or bytes put in one. Returns the rows and the report."""
    if isinstance(source, str | bytes):
        (folder / "input").write_bytes(source.encode() if isinstance(source, str) else source)
        source = folder / "input"
    report = tfkeep_json("records", "convert", source, *options, "-o", folder / "out", "--force")
    return rows(tf, folder / "out"), report


def refusal(folder, source, *options):
    """The message for an input that must be refused, and must leave nothing behind."""
    if isinstance(source, str | bytes):
        (folder / "input").write_bytes(source.encode() if isinstance(source, str) else source)
        source = folder / "input"
    before = sorted(folder.iterdir())
    result = tfkeep("records", "convert", source, *options, "-o", folder / "refused", status=2)
    assert sorted(folder.iterdir()) == before
    (message,) = result.stderr.splitlines()
    return message
