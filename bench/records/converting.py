"""Tables and images to TFRecord."""

import csv
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import zip_longest
from pathlib import Path

import tensorflow as tf

from bench.harness import BIN, ROOT, TFKEEP, Row, best_time, check_equal, python_of, run, sync
from bench.records.inputs import image_folder, table_file

FORMATS = {"csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}


def time_convert(source: Path, output: Path, *options: object, repeats: int = 7) -> float:
    return best_time(
        lambda: run(TFKEEP, "records", "convert", source, "-o", output, *options),
        repeats,
        before=lambda: output.unlink(missing_ok=True),
    )


def payloads_of(path: Path, compression: str = "") -> Iterator[bytes]:
    for batch in tf.data.TFRecordDataset(str(path), compression).batch(1000):
        yield from batch.numpy()


def check_examples(ours: Path, theirs: Iterable[bytes]) -> None:
    for pair in zip_longest(payloads_of(ours), theirs):
        first, second = map(tf.train.Example.FromString, pair)
        if first != second:
            # tfx-bsl writes a missing value as a Feature without a kind.
            features = second.features.feature
            for name in [name for name in features if not features[name].ByteSize()]:
                del features[name]
        check_equal(first, second, "an Example")


def example_as_taught(names: list[str], row: list[str]) -> tf.train.Example:
    """As in TensorFlow's tutorial, told the columns' types."""
    features = {}
    for index, cell in enumerate(row):
        if not cell:
            continue
        if index % 8 < 3:
            feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[int(cell)]))
        elif index % 8 < 6:
            feature = tf.train.Feature(float_list=tf.train.FloatList(value=[float(cell)]))
        else:
            feature = tf.train.Feature(bytes_list=tf.train.BytesList(value=[cell.encode()]))
        features[names[index]] = feature
    return tf.train.Example(features=tf.train.Features(feature=features))


def example_in_place(names: list[str], row: list[str]) -> tf.train.Example:
    """The fastest way with the same classes."""
    example = tf.train.Example()
    features = example.features.feature
    for index, cell in enumerate(row):
        if not cell:
            continue
        if index % 8 < 3:
            features[names[index]].int64_list.value.append(int(cell))
        elif index % 8 < 6:
            features[names[index]].float_list.value.append(float(cell))
        else:
            features[names[index]].bytes_list.value.append(cell.encode())
    return example


def csv_recipe(source: Path, output: Path, make: Callable[..., tf.train.Example]) -> None:
    with source.open(newline="") as file, tf.io.TFRecordWriter(str(output)) as writer:
        rows = csv.reader(file)
        names = next(rows)
        for row in rows:
            writer.write(make(names, row).SerializeToString())
    sync(output)


def csv_beside_tensorflow(scratch: Path) -> Iterator[Row]:
    source, ours, theirs = table_file(scratch, "40 columns", "csv"), scratch / "a", scratch / "b"
    seconds = time_convert(source, ours, repeats=15)
    for way, make in (("as its tutorial does", example_as_taught), ("in place", example_in_place)):
        peer_seconds = best_time(partial(csv_recipe, source, theirs, make), 1)
        check_examples(ours, payloads_of(theirs))
        peer = f"`csv` and `TFRecordWriter`, filling `tf.train.Example` {way}"
        yield Row("CSV to TFRecord, 200,000 rows of 40 columns", peer, peer_seconds, seconds, 100)
    copy = partial(run, BIN / "bare_copy", source, ours.stat().st_size, theirs)
    floor = best_time(copy, 15, theirs.unlink)
    yield Row("The same", "a bare loop that reads and writes as many bytes", floor, seconds)


def ten_times_the_table(scratch: Path) -> Iterator[Row]:
    source, large = table_file(scratch, "40 columns", "csv"), scratch / "large.csv"
    header, rows = source.read_bytes().split(b"\n", 1)
    large.write_bytes(header + b"\n" + rows * 10)
    sync(large)
    once, ours = scratch / "a", scratch / "b"
    usual_seconds = time_convert(source, once)
    seconds = time_convert(large, ours, repeats=3)
    records = once.read_bytes()
    with ours.open("rb") as file:
        copies = [piece == records for piece in iter(partial(file.read, len(records)), b"")]
    check_equal(copies, [True] * 10, "the records")
    large.unlink()
    ours.unlink()
    peer = "ten times tfkeep's time for 200,000"
    yield Row("CSV to TFRecord, 2 million rows of 40 columns", peer, 10 * usual_seconds, seconds)


def beside_tfx(scratch: Path, name: str, suffix: str) -> Row:
    source, ours, theirs = table_file(scratch, name, suffix), scratch / "a", scratch / "b"
    peer = ["env", f"PYTHONPATH={ROOT}", python_of("tfx"), Path(__file__).with_name("tfx_peer.py")]
    peer_seconds = float(run(*peer, source, theirs))
    seconds = time_convert(source, ours)
    check_examples(ours, pickle.loads(theirs.read_bytes()))
    work = f"{FORMATS[suffix]} to TFRecord, {name}"
    return Row(work, "pyarrow with tfx-bsl's encoder", peer_seconds, seconds, 2)


def formats_beside_tfx(scratch: Path) -> Iterator[Row]:
    for suffix in FORMATS:
        yield beside_tfx(scratch, "40 columns", suffix)


def long_rows_beside_tfx(scratch: Path) -> Iterator[Row]:
    for suffix in FORMATS:
        yield beside_tfx(scratch, "100 KB rows", suffix)


def other_shapes_beside_tfx(scratch: Path) -> Iterator[Row]:
    for name in ("3 columns", "3,000 columns", "quoted text", "1 MB rows"):
        yield beside_tfx(scratch, name, "csv")


def image_example(path: Path, label: int) -> bytes:
    data = path.read_bytes()
    height, width, channels = tf.io.decode_jpeg(data).shape
    example = tf.train.Example()
    texts = {"format": "JPEG", "colorspace": "RGB", "class/text": path.parent.name}
    texts["filename"] = f"{path.parent.name}/{path.name}"
    numbers = {"height": height, "width": width, "channels": channels, "class/label": label}
    example.features.feature["image/encoded"].bytes_list.value.append(data)
    for name, text in texts.items():
        example.features.feature[f"image/{name}"].bytes_list.value.append(text.encode())
    for name, number in numbers.items():
        example.features.feature[f"image/{name}"].int64_list.value.append(number)
    return bytes(example.SerializeToString())


def image_recipe(folder: Path, output: Path) -> None:
    labels = {path: label for label, path in enumerate(sorted(folder.iterdir()))}
    paths = sorted(folder.glob("*/*"))
    with ThreadPoolExecutor() as pool, tf.io.TFRecordWriter(str(output)) as writer:
        for payload in pool.map(lambda path: image_example(path, labels[path.parent]), paths):
            writer.write(payload)
    sync(output)


def images(scratch: Path) -> Iterator[Row]:
    folder, ours, theirs = image_folder(scratch), scratch / "a", scratch / "b"
    peer_seconds = best_time(lambda: image_recipe(folder, theirs), 3)
    seconds = time_convert(folder, ours, "--force", repeats=3)
    check_examples(ours, payloads_of(theirs))
    peer = "`decode_jpeg` on all cores, and `TFRecordWriter`"
    yield Row("1,000 JPEG files to TFRecord", peer, peer_seconds, seconds, 3)
