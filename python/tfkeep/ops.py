"""Tensor ops on the CPU, with TensorFlow's names and parameters. Each returns new arrays."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from tfkeep import _core
from tfkeep._arrays import Array, ArrayLike, dtype_name
from tfkeep.optimizers import IndexedSlices

_Value = TypeVar("_Value")


class Unique(NamedTuple):
    """The distinct elements in order of first appearance, and where each of the input's is."""

    y: Array
    idx: Array


class UniqueWithCounts(NamedTuple):
    """The same, and how often each appears."""

    y: Array
    idx: Array
    count: Array  # type: ignore[assignment]


def _optional(value: _Value | None) -> list[_Value]:
    return [] if value is None else [value]


def _sizes(sizes: ArrayLike) -> list[int]:
    return [operator.index(size) for size in sizes]


_PYTHON_VALUES = int, float, list, tuple


def _alike(*operands: ArrayLike) -> Sequence[ArrayLike]:
    """Python's numbers and lists take the first array's dtype, as in TensorFlow."""
    arrays = [each for each in operands if type(each) not in _PYTHON_VALUES]
    if len(arrays) == len(operands):
        return operands
    typed = arrays[:1] or [each for each in operands if np.size(each)] or operands
    dtype = np.result_type(*(_core.as_array(each).dtype for each in typed))

    def converted(value: ArrayLike) -> Array:
        given = np.asarray(value).dtype
        # Floats for an integer or boolean array, or integers for a boolean one.
        if (dtype.kind + given.kind) in ("if", "uf", "bf", "bi") and np.size(value):
            raise TypeError(f"{given} cannot be combined with {dtype}")
        return np.asarray(value, dtype)

    return [converted(each) if type(each) in _PYTHON_VALUES else each for each in operands]


def _table(params: ArrayLike) -> ArrayLike:
    """TensorFlow takes a list of arrays for a table's parts, which NumPy would stack."""
    if not isinstance(params, list | tuple) or not any(hasattr(each, "shape") for each in params):
        return params
    if len(params) > 1:
        raise TypeError("a table is one array: join its parts, in the order of their ids")
    return params[0]


def cast(x: ArrayLike, dtype: Any) -> Any:
    """Convert between numeric dtypes. Floats round to nearest, ties to even."""
    return _core.cast(x, dtype_name(dtype))


def transpose(a: ArrayLike, perm: ArrayLike = None, conjugate: bool = False) -> Any:
    """Axis i of the result is axis perm[i]; by default the axes are reversed."""
    return _core.transpose(a, [] if perm is None else [_sizes(perm)], conjugate)


def tile(input: ArrayLike, multiples: ArrayLike) -> Any:
    """Repeat multiples[i] times along each axis i."""
    return _core.tile(input, _sizes(multiples))


def slice(input_: ArrayLike, begin: ArrayLike, size: ArrayLike) -> Any:
    """size[i] indices from begin[i] on, along each axis i. A size of -1 takes the rest."""
    return _core.slice(input_, _sizes(begin), _sizes(size))


def concat(values: Iterable[ArrayLike], axis: int) -> Any:
    """Join along an axis."""
    return _core.concat(list(_alike(*values)), axis)


def stack(values: Iterable[ArrayLike], axis: int = 0) -> Any:
    """Join along a new axis."""
    return _core.stack(list(_alike(*values)), axis)


def unstack(value: ArrayLike, num: int | None = None, axis: int = 0) -> list[Array]:
    """The reverse of stack()."""
    return _core.unstack(value, axis, _optional(num))


def gather(params: ArrayLike, indices: ArrayLike, *, axis: int = 0) -> Any:
    """The slices at `indices` along an axis."""
    is_empty_list = type(indices) is list and not indices  # Which NumPy takes for floats.
    return _core.gather(params, np.zeros(0, int) if is_empty_list else indices, axis)


def unique(x: ArrayLike, out_idx: Any = "int32") -> Unique:
    """The distinct elements of a vector. Each NaN is distinct, and -0 equals 0."""
    return Unique(*_core.unique(x, dtype_name(out_idx), False)[:2])


def unique_with_counts(x: ArrayLike, out_idx: Any = "int32") -> UniqueWithCounts:
    """unique(), and how often each appears."""
    return UniqueWithCounts(*_core.unique(x, dtype_name(out_idx), True))


def _scatter(
    op: Callable[..., Any], tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike
) -> Any:
    tensor, updates = _alike(tensor, updates)
    return op(tensor, indices, updates)


def tensor_scatter_nd_update(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Any:
    """A copy with some slices replaced, in order."""
    return _scatter(_core.scatter_update, tensor, indices, updates)


def tensor_scatter_nd_add(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Any:
    """A copy with `updates` added to some slices."""
    return _scatter(_core.scatter_add, tensor, indices, updates)


def tensor_scatter_nd_sub(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Any:
    """A copy with `updates` taken from some slices."""
    return _scatter(_core.scatter_sub, tensor, indices, updates)


def tensor_scatter_nd_min(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Any:
    """A copy with some slices lowered to `updates`."""
    return _scatter(_core.scatter_min, tensor, indices, updates)


def tensor_scatter_nd_max(tensor: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Any:
    """A copy with some slices raised to `updates`."""
    return _scatter(_core.scatter_max, tensor, indices, updates)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[int | Sequence[int]]) -> Any:
    """Sum products over the last `axes` of `a` and the first of `b`, or over two lists of axes."""
    a, b = _alike(a, b)
    if isinstance(axes, int | np.integer):
        return _core.tensordot(a, b, int(axes))
    a_axes, b_axes = (_sizes(np.atleast_1d(each)) for each in axes)
    return _core.tensordot(a, b, a_axes, b_axes)


def truncatediv(x: ArrayLike, y: ArrayLike) -> Any:
    """x / y rounded towards 0, with broadcasting."""
    return _core.truncatediv(*_alike(x, y))


def truncatemod(x: ArrayLike, y: ArrayLike) -> Any:
    """The remainder of truncatediv(), with the sign of x."""
    return _core.truncatemod(*_alike(x, y))


def unravel_index(indices: ArrayLike, dims: ArrayLike) -> Any:
    """The coordinates of row-major positions, with a row for each axis."""
    return _core.unravel_index(indices, _sizes(dims))


def clip_by_global_norm(
    t_list: Iterable[ArrayLike], clip_norm: float, use_norm: float | None = None
) -> tuple[list[Any], float]:
    """The tensors scaled down to a joint norm, and the norm that they had. None stays None."""
    given = list(t_list)
    present = [
        each.values if isinstance(each, IndexedSlices) else each
        for each in given
        if each is not None
    ]
    clipped, norm = _core.clip_by_global_norm(present, clip_norm, _optional(use_norm))
    results = iter(clipped)

    def result_for(each: Any) -> Any:
        values = None if each is None else next(results)
        return each._replace(values=values) if isinstance(each, IndexedSlices) else values

    return [result_for(each) for each in given], norm


def health_pill(input: ArrayLike, lower_bound: float = -np.inf, upper_bound: float = np.inf) -> Any:
    """The vector of counts and moments that `tf.raw_ops.DebugNumericSummary` gives."""
    return _core.health_pill(input, lower_bound, upper_bound)


def timestamp() -> float:
    """Seconds since the Unix epoch."""
    return _core.timestamp()


def embedding_lookup(params: ArrayLike, ids: ArrayLike, max_norm: float | None = None) -> Any:
    """The rows for `ids`, each scaled down to `max_norm` if it is longer."""
    return _core.embedding_lookup(_table(params), ids, _optional(max_norm))


def safe_embedding_lookup_sparse(
    embedding_weights: ArrayLike,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: Literal["mean", "sum", "sqrtn"] = "mean",
    default_id: int | None = None,
    max_norm: float | None = None,
) -> Any:
    """Combine each example's rows. The ids and weights are ragged, as Batch.ragged() gives them."""
    ids = [sparse_ids.row_splits, sparse_ids.values]
    if sparse_weights is not None:
        if not np.array_equal(sparse_weights.row_splits, sparse_ids.row_splits):
            raise ValueError("the weights do not have the rows of the ids")
        ids.append(sparse_weights.values)
    how = ["mean", "sum", "sqrtn"].index(combiner)
    return _core.combine_embeddings(
        _table(embedding_weights), ids, how, _optional(default_id), _optional(max_norm)
    )
