"""Checkpoints as named tensors."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from tfkeep import _core
from tfkeep._arrays import Array, ArrayLike, numpy_dtype, pinned
from tfkeep._autograd import mark_changed
from tfkeep._paths import PathLike
from tfkeep._torch_tensors import as_tensor


class CheckpointReader(Mapping[str, Array]):
    """A checkpoint's tensors by name, with the methods of TensorFlow's reader.

    Each access reads the tensor again and verifies it. Threads may share a reader.
    """

    def __init__(self, source: _core.Source) -> None:
        self._source = source

    @functools.cached_property
    def _listing(self) -> list[tuple[str, str, list[int]]]:
        return self._source.listing()

    def __getitem__(self, name: str) -> Array:
        array: Array = self._source.read(name)
        return array

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._source.has(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _, _ in self._listing)

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return f"<tfkeep.CheckpointReader: {self._source.format()}, {len(self)} tensors>"

    @property
    def metadata(self) -> dict[str, str]:
        """The text stored beside the tensors."""
        return self._source.metadata()

    def get_tensor(self, name: str | bytes) -> Any:
        """A new array, or a scalar for rank 0. Strings are bytes objects."""
        array = self[_text(name)]
        return array if array.ndim else array[()]

    def has_tensor(self, name: str | bytes) -> bool:
        """Whether there is a tensor of that name."""
        return _text(name) in self

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """Each tensor's shape."""
        return {name: list(shape) for name, _, shape in self._listing}

    def get_variable_to_dtype_map(self) -> dict[str, np.dtype[Any]]:
        """The dtype of the array that each tensor gives."""
        return {name: numpy_dtype(dtype) for name, dtype, _ in self._listing}

    def debug_string(self) -> bytes:
        """A line for each tensor, with its dtype and shape."""
        return "".join(f"{n} ({dtype}) {shape}\n" for n, dtype, shape in self._listing).encode()

    def get_slice(self, name: str, begin: Sequence[int], size: Sequence[int]) -> Array:
        """size[i] indices from begin[i] on, along each axis i, without holding the rest."""
        array: Array = self._source.read_slice(name, begin, size)
        return array

    @overload
    def read_all(self, *, framework: Literal["numpy"] = "numpy") -> dict[str, Array]: ...
    @overload
    def read_all(self, *, framework: Literal["torch"], device: Any = None) -> dict[str, Any]: ...
    def read_all(self, *, framework: str = "numpy", device: Any = None) -> dict[str, Any]:
        """Every tensor, read on all cores, for NumPy, or for PyTorch and on its `device`.

        PyTorch has no tensors of strings, so those stay NumPy's arrays.
        """
        if framework not in ("numpy", "torch"):
            raise ValueError(f'framework must be "numpy" or "torch", not {framework!r}')
        if framework == "numpy" and device is not None:
            raise ValueError('a device needs framework="torch"')
        arrays: dict[str, Array] = self._source.read_all()
        if framework == "numpy":
            return arrays
        return {
            name: array if array.dtype.hasobject else as_tensor(array, name).to(device)
            for name, array in arrays.items()
        }

    def read_into(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Fill your own arrays, such as a `state_dict()`, whose dtypes and shapes must fit."""
        try:
            self._source.read_into(dict(arrays))
        finally:
            mark_changed(arrays.values())

    def verify(self) -> dict[str, str]:
        """Read everything, and return what is wrong with each damaged tensor."""
        return self._source.verify()


Tensors: TypeAlias = PathLike | Mapping[str, ArrayLike]


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def source_of(tensors: Tensors) -> _core.Source:
    if isinstance(tensors, CheckpointReader):
        return tensors._source
    if isinstance(tensors, Mapping):
        return _core.Source.of({name: pinned(each) for name, each in tensors.items()})
    return _core.Source.open(tensors)


def load_checkpoint(path: PathLike) -> CheckpointReader:
    """Open a checkpoint by its prefix, any of its files or its folder, reading only the index.

    It also takes a SavedModel, a V1 checkpoint, a model folder, safetensors, .npz, .npy, and the
    files of Keras and PyTorch.
    """
    return CheckpointReader(_core.Source.open(path))


def list_variables(path: PathLike) -> list[tuple[str, list[int]]]:
    """Each tensor's name and shape, by name."""
    return list(load_checkpoint(path).get_variable_to_shape_map().items())


def load_variable(path: PathLike, name: str) -> Any:
    """One tensor of a TensorFlow checkpoint. The name may end in ":0"."""
    array = _core.load_variable(path, name)
    return array if array.ndim else array[()]


def save_checkpoint(
    prefix: PathLike,
    tensors: Mapping[str, ArrayLike],
    *,
    shards: int = 1,
    max_shard_size: int | None = None,
    metadata: Mapping[str, str] | None = None,
    replace: bool = True,
) -> None:
    """Write a TensorFlow checkpoint, which is durable when this returns.

    Whatever fails, `prefix` holds the old checkpoint or the new one. A reader is streamed.
    """
    options = dict(shards=shards, max_shard_size=max_shard_size, metadata=metadata, replace=replace)
    if isinstance(tensors, CheckpointReader):
        _core.save_source(prefix, tensors._source, options)
    else:
        _core.save_arrays(prefix, dict(tensors), options)


def save_tensors(
    path: PathLike,
    tensors: Tensors,
    *,
    shards: int = 1,
    max_shard_size: int | None = None,
    replace: bool = False,
) -> None:
    """Stream arrays, a reader or a checkpoint's path into the format that `path` is named as.

    That is .safetensors, .npz, .weights.h5, .keras, a model folder for a str that ends in a slash,
    or else a bundle.
    """
    _core.save_tensors(path, source_of(tensors), replace, shards, max_shard_size or 0)
