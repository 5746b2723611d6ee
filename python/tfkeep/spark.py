"""The Spark data source "tfkeep", for Example and SequenceExample files.

Call register(spark) first. Every executor needs this package, and must reach the files: in a
bucket, or at the same path, as on a network mount. The module is also a job that converts a Parquet
folder.
"""

import argparse
import itertools
import json
import re
import sys
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import SparkSession, datasource, types
from pyspark.sql.pandas.types import to_arrow_schema

import tfkeep
from tfkeep import _core
from tfkeep._features import Feature
from tfkeep._paths import Place, absolute, inside
from tfkeep._records import dataset_of

_SPARK_TYPES = {
    "int64": types.LongType(),
    "float32": types.FloatType(),
    "bytes": types.BinaryType(),
    "text": types.StringType(),
}
_SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.zz"}
_OUR_SET = re.compile(r"part(-[0-9a-f]{32})?\.tfrecord(\.gz|\.zz)?")


def _send_note(note: str) -> None:
    """Not a warning: Spark may reuse the process that commits, which would show it only once."""
    print(f"tfkeep: {note}", file=sys.stderr)


def _names_in(folder: Place) -> list[str]:
    return [str(name) for name in _core.names_in(folder)]


def _is_our_shard(file_name: str) -> bool:
    name = _core.set_of_shard(file_name)
    return name is not None and _OUR_SET.fullmatch(str(name)) is not None


def _place(path: str) -> Place:
    """As in Hadoop, a word and a colon before the first slash make a path a URL."""
    if file := re.fullmatch(r"(?is)file:(?://(?:localhost)?(?=/)|(?!//))(.*)", path):
        return Path(file[1]).absolute()
    place = absolute(re.sub(r"^s3[an]:", "s3:", path))
    if isinstance(place, Path) and re.match(r"[A-Za-z][\w+.-]*:", path):
        raise tfkeep.errors.UnsupportedError(
            f"{path}: tfkeep knows only the URLs s3://, gs://, http:// and https://; "
            "mount that storage, and give the path of the mount"
        )
    return place


def _signed(file: Place, given: list[str]) -> Place:
    """Puts a web address's login and query back, since its stand-in holds only in this process."""
    if isinstance(file, str) and (hidden := re.fullmatch(r"(https?://[^/]*#[^/]*)(/.*)", file)):
        for address in given:
            if str(_place(address)).startswith(hidden[1]):
                return urlsplit(address)._replace(path=hidden[2]).geturl()
    return file


def _holds_records(path: Place) -> bool:
    try:
        return _core.is_file(path) and next(tfkeep.read_records(path), None) is not None
    except tfkeep.Error:
        return False


def _keep_to_the_tasks_cores() -> None:
    """The executor's other cores belong to other tasks."""
    if task := TaskContext.get():
        tfkeep.set_thread_count(task.cpus())


def _spark_type(feature: Feature, in_sequence: bool) -> types.DataType:
    value = _SPARK_TYPES[feature.dtype]
    if in_sequence:
        return types.ArrayType(types.ArrayType(value))
    is_scalar = isinstance(feature, tfkeep.FixedLenFeature) and not feature.shape
    return value if is_scalar else types.ArrayType(value)


def _feature_for(field: types.StructField) -> tuple[Feature, bool]:
    """How to read a column, and whether it is a sequence."""
    value, depth = field.dataType, 0
    while isinstance(value, types.ArrayType):
        value, depth = value.elementType, depth + 1
    times = types.DateType | types.TimestampType | types.TimestampNTZType
    if isinstance(value, types.IntegralType | types.BooleanType | times):
        dtype = "int64"
    elif isinstance(value, types.FloatType | types.DoubleType):
        dtype = "float32"
    elif isinstance(value, types.StringType | types.DecimalType):
        dtype = "text"
    else:
        dtype = "bytes" if isinstance(value, types.BinaryType) else ""
    if not dtype or depth > 2:
        raise TypeError(f"no feature can be read as {field.simpleString()}")
    if depth:
        return tfkeep.VarLenFeature(dtype), depth == 2
    return tfkeep.FixedLenFeature((), dtype, allow_missing=field.nullable), False


def _cast(column: Any, field: Any) -> Any:
    """Arrow's cast refuses what does not fit, but makes no date of an int64, and True of any."""
    values, wanted, as_days = column, field.type, pa.int32()
    while pa.types.is_list(wanted) or pa.types.is_large_list(wanted):
        values, wanted, as_days = values.flatten(), wanted.value_type, pa.list_(as_days)
    if wanted == pa.bool_() and not set(values.unique().to_pylist()) <= {0, 1, None}:
        raise ValueError(f"feature {field.name!r} has values other than 0 and 1")
    return (column.cast(as_days) if wanted == pa.date32() else column).cast(field.type)


class _Reader(datasource.DataSourceReader):
    def __init__(self, given: list[str], schema: types.StructType, options: Mapping[str, str]):
        self.given = given
        self.schema = to_arrow_schema(schema)
        self.split = options.get("split")
        self.split_size = int(options.get("splitSize", 128 << 20))
        self.batch_size = int(options.get("batchSize", 0))
        self.features: dict[str, Feature] = {}
        self.sequences: dict[str, Feature] = {}
        for field in schema:
            feature, in_sequence = _feature_for(field)
            (self.sequences if in_sequence else self.features)[field.name] = feature

    def partitions(self) -> list[datasource.InputPartition]:
        dataset = dataset_of([_place(path) for path in self.given], split=self.split)
        # A DataFrame keeps its partitions. Shares notice if the files are replaced meanwhile.
        if self.split_size:
            shares = dataset.split(max(1, -(-dataset.size() // self.split_size)))
        else:
            files = zip(*dataset.split(1)[0], strict=True)
            shares = [([whole], [version]) for whole, version in files] or [([], [])]
        return [
            datasource.InputPartition(
                tfkeep.Share([(_signed(file, self.given), span) for file, span in ranges], versions)
            )
            for ranges, versions in shares
        ]

    def read(self, partition: datasource.InputPartition) -> Iterator[Any]:
        _keep_to_the_tasks_cores()
        batches = tfkeep.read_examples(
            partition.value,
            self.batch_size or self._rows_that_fit(partition.value),
            features=self.features,
            sequence_features=self.sequences,
        )
        for batch in map(pa.record_batch, batches):
            columns = [_cast(batch[field.name], field) for field in self.schema]
            yield pa.record_batch(columns, schema=self.schema) if columns else batch

    @staticmethod
    def _rows_that_fit(share: tfkeep.Share) -> int:
        """Batches of a few megabytes, whether the records are rows or images."""
        first = next(tfkeep.read_records(share), b"")
        return max(1, min(8192, (8 << 20) // (len(first) + 1)))


@dataclass
class _Written(datasource.WriterCommitMessage):
    file: Place | None
    notes: list[str]


def _doubles_in(values: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The features that an Arrow array makes from doubles, each with its values."""
    kind = values.type
    if pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            yield from _doubles_in(child, f"{name}/{field.name}")
    elif pa.types.is_map(kind):
        yield from _doubles_in(values.cast(pa.list_(kind.field(0))), name)
    elif kind.num_fields:
        yield from _doubles_in(values.flatten(), name)
    elif pa.types.is_float64(kind):
        yield name, values


def _doubles_of(batch: Any) -> dict[str, Any]:
    columns = zip(batch.columns, batch.schema.names, strict=True)
    return dict(each for values, name in columns for each in _doubles_in(values, name))


def _require_float32(name: str, doubles: Any) -> None:
    """Refuses whole numbers, such as ids, that float32 changes, and whole parts that it merges."""
    if not pc.any(pc.greater(pc.abs(doubles), 2.0**24)).as_py():
        return
    finite = doubles.filter(pc.is_finite(doubles))
    wholes = pc.trunc(finite)
    rounded = wholes.cast(pa.float32(), safe=False)
    changes_ids = wholes.equals(finite) and not rounded.cast(pa.float64()).equals(finite)
    large = pc.greater_equal(pc.abs(wholes), 2.0**24)
    if changes_ids or len(rounded.filter(large).unique()) < len(wholes.filter(large).unique()):
        raise ValueError(
            f"column {name!r} has large doubles that float32 cannot keep apart; cast it to "
            "long or string to keep them, or to float to round them"
        )


class _Writer(datasource.DataSourceArrowWriter):
    """Each attempt writes a file of its own, and Spark picks those to commit."""

    def __init__(self, folder: Place, overwrite: bool, options: Mapping[str, str]):
        self.folder = folder
        self.overwrite = overwrite
        self.job = uuid.uuid4().hex
        self.compression = options.get("compression", "none").lower()
        if self.compression not in _SUFFIXES:
            raise ValueError(f"compression is one of {', '.join(_SUFFIXES)}")
        if overwrite and (other := next(filter(_holds_records, self._other_files()), None)):
            raise tfkeep.errors.AlreadyExistsError(
                f"{other}: these records are not from this data source, and would be read with the "
                "new ones; remove them, or choose another folder"
            )

    def _parts(self) -> _core.ShardJob:
        # Not an attribute, since Spark pickles this object.
        return _core.ShardJob(self.folder, self.job)

    def _other_files(self) -> list[Place]:
        names = [name for name in _names_in(self.folder) if not name.startswith((".", "_"))]
        return [inside(self.folder, name) for name in names if not _is_our_shard(name)]

    def write(self, iterator: Iterator[Any]) -> _Written:
        _keep_to_the_tasks_cores()
        first = next(iterator, None)
        if first is None:
            return _Written(None, [])
        failures: list[BaseException] = []

        def batches() -> Iterator[Any]:
            try:
                for batch in itertools.chain([first], iterator):
                    for name, doubles in _doubles_of(batch).items():
                        _require_float32(name, doubles)
                    yield batch
            except BaseException as failure:  # Arrow would pass on only its text.
                failures.append(failure)
                raise

        stream = pa.RecordBatchReader.from_batches(first.schema, batches()).__arrow_c_stream__()
        file = self._parts().new_part()
        # A task sees only its own rows, so their values must not choose a column's kind.
        kinds = dict.fromkeys(_doubles_of(first), "float")
        options = {"compression": self.compression, "types": kinds}
        try:
            _, _, notes = _core.convert_stream(stream, file, options)
        except tfkeep.Error as error:
            raise (failures or [error])[0] from None
        return _Written(file, notes)

    def commit(self, messages: list[datasource.WriterCommitMessage | None]) -> None:
        written = [message for message in messages if isinstance(message, _Written)]
        files = [message.file for message in written if message.file]
        if not files:
            files = [self._parts().new_part()]
            tfkeep.RecordWriter(files[0], compression=self.compression).close()  # type: ignore[arg-type]
        old = [inside(self.folder, name) for name in _names_in(self.folder) if _is_our_shard(name)]
        stem = "part" if self.overwrite else f"part-{self.job}"
        suffix = _SUFFIXES[self.compression]
        _core.publish_shards(files, self.folder, stem, suffix, old if self.overwrite else [])
        self._parts().clear()
        if self.overwrite and (others := self._other_files()):
            _send_note(f"kept what it did not write, such as {others[0]}")
        for note in dict.fromkeys(note for each in written for note in each.notes):
            _send_note(f"in one task, {note}")

    def abort(self, messages: list[datasource.WriterCommitMessage | None]) -> None:
        self._parts().clear()


class TFRecordDataSource(datasource.DataSource):
    """Its options are split, columns, sampleRecords, splitSize, batchSize and compression."""

    @classmethod
    def name(cls) -> str:
        return "tfkeep"

    def _given(self) -> list[str]:
        paths: list[str] = json.loads(self.options.get("paths", "[]")) or [
            self.options.get("path", "")
        ]
        if not all(paths):
            raise ValueError("give a path to load() or save()")
        return paths

    def _paths(self) -> list[Place]:
        return [_place(path) for path in self._given()]

    def schema(self) -> types.StructType:
        columns, limit = self.options.get("columns"), self.options.get("sampleRecords")
        found = tfkeep.infer_features(
            self._paths(),
            columns=[name.strip() for name in columns.split(",")] if columns else None,
            limit=int(limit) if limit else None,
            split=self.options.get("split"),
        )
        return types.StructType(
            [
                types.StructField(name, _spark_type(feature, in_sequence))
                for features, in_sequence in zip(found, (False, True), strict=True)
                for name, feature in features.items()
            ]
        )

    def reader(self, schema: types.StructType) -> datasource.DataSourceReader:
        return _Reader(self._given(), schema, self.options)

    def writer(self, schema: types.StructType, overwrite: bool) -> datasource.DataSourceWriter:
        return _Writer(self._paths()[0], overwrite, self.options)


def register(spark: SparkSession) -> None:
    """Make `format("tfkeep")` known to a session."""
    spark.dataSource.register(TFRecordDataSource)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tfkeep.spark",
        description="Convert a Parquet folder to TFRecord shards, on Spark.",
    )
    parser.add_argument("input")
    parser.add_argument("-o", "--output", required=True, help="a folder")
    parser.add_argument("--master", help="the cluster's URL; by default, Spark's own setting")
    parser.add_argument("--shards", type=int, help="by default, one for each of Spark's partitions")
    parser.add_argument("--compression", choices=_SUFFIXES, default="none")
    parser.add_argument("--force", action="store_true", help="replace the shards in the folder")
    arguments = parser.parse_args()
    try:
        arguments.output = _place(arguments.output)
    except tfkeep.Error as error:
        parser.exit(2, f"tfkeep: {error}\n")
    if not arguments.force and any(name[0] != "." for name in _names_in(arguments.output)):
        parser.exit(
            2, f"tfkeep: {arguments.output} is not empty; add --force to replace its shards\n"
        )
    builder = SparkSession.builder.appName("tfkeep")
    with (builder.master(arguments.master) if arguments.master else builder).getOrCreate() as spark:
        register(spark)
        table = spark.read.parquet(arguments.input)
        writer = (table.repartition(arguments.shards) if arguments.shards else table).write
        writer.format("tfkeep").save(
            str(arguments.output), mode="overwrite", compression=arguments.compression
        )


if __name__ == "__main__":
    # Executors must find the classes under the module's own name.
    import tfkeep.spark

    tfkeep.spark.main()
