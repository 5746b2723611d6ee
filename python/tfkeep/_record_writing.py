"""Writing datasets. Every output is whole or absent."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack

import numpy as np

from tfkeep import _core
from tfkeep._paths import PathLike, Paths, Place, path_list, place_of
from tfkeep._process import finish_in_worker
from tfkeep.errors import UnsupportedError, warn

Compression: TypeAlias = Literal["none", "gzip", "zlib"]


class ConvertOptions(TypedDict, total=False):
    """The options of `tfkeep records convert`."""

    types: Mapping[str, Literal["int64", "float", "float64", "bytes"]]
    skip_bad_rows: bool
    select: Sequence[str]
    drop: Sequence[str]
    rename: Mapping[str, str]
    skip: int
    take: int
    format: Literal["tfrecord", "jsonl", "json", "csv", "parquet"]
    compression: Compression
    level: int
    replace: bool
    shards: int
    shard_size: int
    splits: dict[str, float]
    from_split: str
    keep_splits: bool
    shuffle: bool
    seed: int
    raw_csv: bool
    delimiter: str
    header_line: int
    header_rows: int
    quotes: bool
    backslash_escapes: bool
    decimal_mark: str
    encoding: str
    image_column: str
    image_root: PathLike


class Conversion(NamedTuple):
    """What was written. Each note has also been issued as a warning."""

    records: int
    files: list[Place]
    notices: list[str]


def _reported(result: tuple[Any, ...]) -> Conversion:
    conversion = Conversion(*result)
    for note in conversion.notices:
        warn(note)
    return conversion


def _column_of(values: Any) -> Any:
    """What Arrow would refuse or cut short: rows of several values, and text with zeros in it."""
    import pyarrow

    if not isinstance(values, np.ndarray) or not values.ndim:
        return values
    flat = values.reshape(-1)
    items = pyarrow.array(flat.tolist() if flat.dtype.kind in "SU" else flat)
    if values.ndim == 1:
        return items
    offsets = np.arange(len(values) + 1) * math.prod(values.shape[1:])
    return pyarrow.LargeListArray.from_arrays(offsets, items)


def write_examples(path: PathLike, table: Any, **options: Unpack[ConvertOptions]) -> Conversion:
    """Write a record for each row of a table with `__arrow_c_stream__`: pyarrow, polars, pandas.

    Integers, booleans and times become int64, floats float32, and the rest bytes. Doubles that are
    all whole become int64 if float32 would change one. A null is a missing feature. A column of
    lists of lists makes the records SequenceExamples. A dict of columns works too, if pyarrow is
    installed; each row of a NumPy array is stored flat.
    """
    if isinstance(table, Mapping):
        import pyarrow

        table = pyarrow.table({name: _column_of(values) for name, values in table.items()})
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"a {type(table).__name__} has no __arrow_c_stream__, so it is not a table")
    try:
        return _reported(_core.convert_stream(table.__arrow_c_stream__(), path, dict(options)))
    except UnsupportedError as error:
        if "cannot be read again" not in str(error) or not hasattr(table, "combine_chunks"):
            raise
    # The last rows changed a column. Of a single batch, the converter sees them in time.
    stream = table.combine_chunks().__arrow_c_stream__()
    return _reported(_core.convert_stream(stream, path, dict(options)))


def convert_records(
    inputs: Paths, output: PathLike, **options: Unpack[ConvertOptions]
) -> Conversion:
    """`tfkeep records convert`: between TFRecord, CSV, JSON and Parquet, or from images."""
    return _reported(_core.convert_files(path_list(inputs), output, dict(options)))


def repair_records(path: PathLike, output: PathLike, *, replace: bool = False) -> int:
    """Copy every intact record, and return their number. A Notice counts the bytes left out."""
    records, skipped = _core.repair_records(path, output, replace)
    if skipped:
        warn(f"{place_of(path)}: left out {skipped:,} damaged bytes")
    return records


class RecordWriter:
    """Writes payloads to a file that gets its name in close(), or at the end of a `with` block.

    If the block raises, nothing is left. Without `compression`, a name ending in ".gz" means gzip.
    Threads may share it; a forked child cannot.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        compression: Compression | None = None,
        level: int | None = None,
        replace: bool = False,
    ) -> None:
        options = dict(compression=compression, level=level, replace=replace)
        self._path = path
        self._native = _core.RecordWriter.create(path, options)
        finish_in_worker()

    def write(self, record: bytes | bytearray | memoryview) -> None:
        """Add one record."""
        self._native.write(record if isinstance(record, bytes) else bytes(memoryview(record)))

    def close(self) -> None:
        """Return once the file has its name and would survive a power loss."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.close()
        else:
            self._native.abandon()

    def __del__(self) -> None:
        if hasattr(self, "_native") and self._native.abandon():
            warn(f"{self._path} was not written, because its RecordWriter was never closed")
