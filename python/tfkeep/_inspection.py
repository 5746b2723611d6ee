"""A run's history, and a SavedModel's signatures."""

import os
from typing import Any, Literal, NamedTuple

from tfkeep import _core
from tfkeep._paths import PathLike, Paths, Place, path_list


class Growth(NamedTuple):
    """A weight that runs away, at the first checkpoint that shows it. `name` is its own name."""

    key: str
    name: str
    norm_before: float
    norm: float
    largest_norm: float


class HistoryEntry(NamedTuple):
    """One checkpoint of a run. `norm` is of the finite values of all its float weights."""

    path: Place
    step: int | None
    norm: float | None
    growing: list[Growth]
    with_nan: list[str]
    with_infinity: list[str]
    damage: str | None


class SignatureTensor(NamedTuple):
    """An input or output. An unknown size is -1, and a shape of unknown rank is None."""

    dtype: str | None
    shape: list[int] | None
    layout: Literal["dense", "sparse", "composite"]
    tensor: str | None


class Signature(NamedTuple):
    """One way to call a SavedModel, in the graph that has these tags."""

    name: str
    tags: list[str]
    method: str
    inputs: dict[str, SignatureTensor]
    outputs: dict[str, SignatureTensor]


def checkpoint_history(run: Paths) -> list[HistoryEntry]:
    """The checkpoints in a folder, or those in a list, oldest first. Reads each of them once.

    Each entry's `growing` has the weights that begin to run away there, the likeliest cause first.
    """
    rows = _core.history(path_list(run), isinstance(run, str | bytes | os.PathLike))
    return [
        HistoryEntry(path, step, norm, [Growth(*each) for each in growing], *findings)
        for path, step, norm, growing, *findings in rows
    ]


def _tensors_by_name(rows: list[Any]) -> dict[str, SignatureTensor]:
    return {
        name: SignatureTensor(dtype or None, shape, layout, tensor or None)
        for name, dtype, shape, layout, tensor in rows
    }


def read_signatures(saved_model: PathLike) -> list[Signature]:
    """The signatures of a SavedModel, named by its folder or by its file saved_model.pb."""
    return [
        Signature(name, tags, method, _tensors_by_name(inputs), _tensors_by_name(outputs))
        for name, tags, method, inputs, outputs in _core.signatures(saved_model)
    ]
