"""What the bindings ask NumPy, when an array or a dtype is not one that they know."""

import sys
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tfkeep import _core

Array: TypeAlias = npt.NDArray[Any]
# A NumPy array, a tensor with `__dlpack__`, or whatever `numpy.asarray` takes.
ArrayLike: TypeAlias = Any

_DLPACK_CUDA = 2
_QUANTIZED = {"qint8", "quint8", "qint16", "quint16", "qint32"}


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's dtype for one of TensorFlow's names."""
    if name in ("string", "variant"):
        return np.dtype(object)
    if name in _QUANTIZED:
        return np.dtype(name[1:])
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def dtype_name(dtype: Any) -> str:
    """TensorFlow's name for a dtype of NumPy, TensorFlow or PyTorch, or for a name."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "name", None)
    if isinstance(name, str) and not isinstance(dtype, np.dtype):
        return name
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    known: np.dtype[Any] = np.dtype(dtype)
    if known.names and len(known.names) == 1 and known.names[0] in _QUANTIZED:
        return known.names[0]
    return "string" if known.kind in "OSUT" else known.name


def plain(value: Any, in_place: bool) -> Any:
    """`value` as a NumPy array or a DLPack exporter; None if that would not share its memory."""
    torch = sys.modules.get("torch")
    if (
        torch
        and type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.is_cpu
        and not (value.is_neg() or value.is_conj())
    ):
        return torch.to_dlpack(value)  # Ten times as fast as the protocol.
    if isinstance(value, np.ndarray):
        if getattr(value, "mask", np.False_).any():
            raise TypeError("a tensor has no mask; choose the hidden values with filled()")
        return np.asarray(value)
    library = type(value).__module__.partition(".")[0]
    if library in ("jax", "jaxlib", "tensorflow", "pyarrow"):
        # Their tensors are values, and equal ones may share their memory.
        return None if in_place else np.asarray(value)
    if torch and isinstance(value, torch.Tensor):
        if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(
                f"a {type(value).__name__} keeps its elements elsewhere; "
                "pass a plain tensor, such as its full_tensor() or to_local()"
            )
        # PyTorch exports no parameter, and keeps some signs beside the elements.
        if in_place and (value.is_conj() or value.is_neg()):
            return None
        value = value.detach().resolve_conj().resolve_neg()
        if value.is_cuda:
            with torch.cuda.device(value.device):  # It exports only from the current GPU.
                return value.__dlpack__(stream=1)
    if hasattr(value, "__dlpack_device__"):
        # Naming CUDA's default stream makes it wait for the work that produces the tensor.
        return value.__dlpack__(stream=1) if value.__dlpack_device__()[0] == _DLPACK_CUDA else value
    if in_place:
        return None
    array = np.asarray(value)
    # NumPy's own string types drop trailing zeros, and turn numbers among strings into text.
    return np.asarray(value, dtype=object) if array.dtype.kind in "SU" else array


def pinned(value: Any) -> Any:
    """What keeps `value`'s present memory alive, which PyTorch frees when `.data` is assigned."""
    torch = sys.modules.get("torch")
    return value.detach() if torch and isinstance(value, torch.Tensor) else value


def laid_out(array: Array) -> Array:
    """A copy in the layout of a tensor."""
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return array.astype(native, order="C")


def restorable_copy(value: Any) -> Any:
    """A copy in a tensor's layout, if `value` can be assigned to but has another; or None."""
    if isinstance(value, np.ndarray):
        has_layout = value.flags.carray and value.dtype.isnative
        return laid_out(value) if value.flags.writeable and not has_layout else None
    if hasattr(value, "is_contiguous") and not value.is_contiguous():
        return value.detach().contiguous()
    return None


def on_host(value: ArrayLike) -> Array:
    """A NumPy view of `value`, or a copy from its GPU."""
    array: Array = _core.as_array(value.detach().cpu() if hasattr(value, "detach") else value)
    return array
