"""PyTorch's tensors over the library's memory."""

import functools
from typing import Any

from tfkeep._arrays import Array
from tfkeep.errors import UnsupportedError

_SHARED_DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
]
_USER_DEFINED = 2  # A value of `dtype.isbuiltin`.


@functools.cache
def _torch_dtypes() -> dict[str, Any]:
    import torch

    return {name: getattr(torch, name) for name in _SHARED_DTYPES if hasattr(torch, name)}


def torch_dtype(dtype: str, name: str) -> Any:
    """PyTorch's dtype for TensorFlow's name of it. `name` is the tensor's."""
    if found := _torch_dtypes().get(dtype):
        return found
    raise UnsupportedError(
        f"{name} is of {dtype}, which PyTorch has no tensors of; "
        "cast or exclude it with edit_checkpoint()"
    )


def as_tensor(array: Array, name: str) -> Any:
    """A tensor that shares the array's memory."""
    import torch

    if array.dtype.isbuiltin != _USER_DEFINED:
        return torch.from_numpy(array)
    # PyTorch does not know the dtypes of ml_dtypes, so their bits go over as integers.
    dtype = torch_dtype(array.dtype.name, name)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
