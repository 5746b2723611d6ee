"""Datasets of records of any content."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias, cast

from tfkeep import _core
from tfkeep._paths import PathLike, Paths, Place, absolute, path_list


class Share(NamedTuple):
    """One worker's part of a dataset, as files with ranges of bytes. It can be pickled.

    Reading it raises if one of its files has been replaced since the split.
    """

    ranges: list[tuple[Place, tuple[int, int]]]
    versions: Sequence[str] = ()


Records: TypeAlias = Paths | Share
_IndexedFile: TypeAlias = tuple[PathLike, PathLike | None, str]


def dataset_of(
    records: Records, shard: tuple[int, int] | None = None, split: str | None = None
) -> _core.Dataset:
    if isinstance(records, Share):
        if split is not None:
            raise ValueError("a Share has no splits; give the split to split_records()")
        dataset = _core.Dataset.of_ranges(*records)
    else:
        dataset = _core.Dataset.named(path_list(records), split or "")
    if shard is None:
        return dataset
    index, count = shard
    if not 0 <= index < count:
        raise ValueError(f"there is no shard {index} among {count}")
    return _core.Dataset.of_ranges(*dataset.split(count)[index])


def dataset_splits(paths: Paths) -> list[str]:
    """The names that a reader's `split` can take for this dataset; often there are none."""
    return _core.Dataset.splits_of(path_list(paths))


def split_records(paths: Paths, count: int, *, split: str | None = None) -> list[Share]:
    """Cut a dataset into shares of about equal size, which together hold each record once.

    A plain file may be cut anywhere; a compressed one stays whole. Every reader takes a share.
    """
    return [Share(*share) for share in dataset_of(paths, split=split).split(count)]


def read_records(
    paths: Records, *, shard: tuple[int, int] | None = None, split: str | None = None
) -> Iterator[bytes]:
    """Each record's verified payload, in order. Threads may share the iterator.

    A path is a file, a folder, a pattern or "name@4", and the content shows any compression.
    `shard=(i, n)` reads only share i of n. A folder with splits needs `split`: one's name, or "*"
    for all.
    """
    return cast(Iterator[bytes], _core.Payloads.of(dataset_of(paths, shard, split)))


def count_records(paths: Records, *, split: str | None = None) -> int:
    """How many records there are, once every checksum has been verified."""
    return dataset_of(paths, split=split).count()


class IndexedRecords:
    """The records of a plain file by number: a map-style dataset for PyTorch.

    Without `index`, the file of `tfkeep records index`, it reads the records once to make one.
    """

    def __init__(self, path: PathLike, index: PathLike | None = None) -> None:
        self._arguments: tuple[PathLike, PathLike | None]
        self._arguments = absolute(path), absolute(index) if index else None
        self._native = _core.IndexedRecords.open(path, index, "")

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, number: int) -> bytes:
        return self._native.read(range(len(self))[operator.index(number)])

    def __getstate__(self) -> _IndexedFile:
        return *self._arguments, self._native.version()

    def __setstate__(self, state: _IndexedFile) -> None:
        self._arguments = state[:2]
        self._native = _core.IndexedRecords.open(*state)
