"""Examples and SequenceExamples as batches of columns."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

from tfkeep import _core
from tfkeep._arrays import Array
from tfkeep._features import (
    Feature,
    Features,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    spec_of,
)
from tfkeep._records import Records, dataset_of
from tfkeep.errors import InvalidArgumentError, NotFoundError


class Ragged(NamedTuple):
    """Row i is values[row_splits[i] : row_splits[i + 1]]. A sequence's values are Ragged again."""

    values: "Array | Ragged"
    row_splits: Array


class Batch:
    """Records as columns. Arrow libraries take it without a copy: `pyarrow.record_batch(batch)`."""

    def __init__(self, native: _core.Batch) -> None:
        self._native = native

    def __len__(self) -> int:
        return self._native.rows()

    def __contains__(self, name: str) -> bool:
        return name in self.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Array:
        """A feature as an array with a row for each record; rows of any length are padded.

        A record that lacks the feature is an error, unless `features` says what it gets.
        """
        array: Array = self._native.dense(name)
        return array

    def __repr__(self) -> str:
        return f"<tfkeep.Batch: {len(self)} records of {', '.join(self.keys())}>"

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[Any, ...]:
        return tuple(self._native.to_arrow())

    @property
    def num_rows(self) -> int:
        """The number of records."""
        return len(self)

    def keys(self) -> list[str]:
        """The features' names."""
        return self._native.names()

    def ragged(self, name: str) -> Ragged:
        """A feature without padding. Its numbers are read-only views; a missing row is empty."""
        values, rows, *steps = self._native.ragged(name)
        return Ragged(Ragged(values, steps[0]) if steps else values, rows)


def _infer(
    dataset: _core.Dataset, limit: int | None, columns: list[str] | None
) -> tuple[dict[str, Feature], dict[str, Feature]]:
    features: dict[str, Feature] = {}
    sequences: dict[str, Feature] = {}
    rows = dataset.infer(limit, columns)
    if absent := set(columns or ()) - {row[0] for row in rows}:
        raise NotFoundError(f"no record has values for a feature {min(absent)!r}")
    if columns:
        places = {name: place for place, name in enumerate(columns)}
        rows.sort(key=lambda row: places[row[0]])
    for name, kind, is_fixed, shape, in_sequence, allow_missing, is_text in rows:
        dtype = "text" if is_text else "float32" if kind == "float" else kind
        feature: Feature = VarLenFeature(dtype)
        if is_fixed and in_sequence:
            feature = FixedLenSequenceFeature(shape, dtype, allow_missing)
        elif is_fixed:
            feature = FixedLenFeature(shape, dtype, allow_missing=allow_missing)
        (sequences if in_sequence else features)[name] = feature
    return features, sequences


def infer_features(
    paths: Records,
    *,
    columns: Iterable[str] | None = None,
    limit: int | None = None,
    split: str | None = None,
) -> tuple[dict[str, Feature], dict[str, Feature]]:
    """The `features` and `sequence_features` that fit every record, or the first `limit`."""
    if isinstance(columns, str):
        raise TypeError("columns is a list of names")
    return _infer(dataset_of(paths, split=split), limit, None if columns is None else list(columns))


class ExampleReader:
    """An iterator of batches, and an Arrow stream: `pyarrow.table(reader)`.

    With features, the stream holds the batches that are left. Without, it first reads the dataset
    to find its columns, and then holds all of it.
    """

    def __init__(self, dataset: _core.Dataset, batch_size: int, spec: list[dict[str, Any]]) -> None:
        if batch_size < 1:
            raise InvalidArgumentError(f"the batch size is {batch_size}")
        self._dataset = dataset
        self._batch_size = batch_size
        self._has_spec = bool(spec)
        self._native = _core.BatchReader(dataset, batch_size, spec)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        batch = self._native.next()
        if batch is None:
            raise StopIteration
        return Batch(batch)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        if self._has_spec:
            return self._native.to_arrow()[0]
        dataset = self._dataset.spooled()
        spec = spec_of(*_infer(dataset, None, None))
        return _core.BatchReader(dataset, self._batch_size, spec).to_arrow()[0]


def read_examples(
    paths: Records,
    batch_size: int = 1024,
    *,
    features: Features | None = None,
    sequence_features: Features | None = None,
    shard: tuple[int, int] | None = None,
    split: str | None = None,
) -> ExampleReader:
    """Parse a dataset in order, on all cores. Only the last batch is short.

    `paths`, `shard` and `split` are as for read_records(). Without features, a batch has a column
    of lists for each feature found in it.
    """
    return ExampleReader(
        dataset_of(paths, shard, split), batch_size, spec_of(features, sequence_features)
    )


def parse_examples(
    records: Iterable[bytes],
    features: Features | None = None,
    sequence_features: Features | None = None,
) -> Batch:
    """Parse payloads that you hold, as `tf.io.parse_example` does."""
    if isinstance(records, bytes):
        raise TypeError("records is a list of payloads; put a single one in [ ]")
    payloads = [each if type(each) is bytes else bytes(memoryview(each)) for each in records]
    return Batch(_core.parse_examples(payloads, spec_of(features, sequence_features)))
