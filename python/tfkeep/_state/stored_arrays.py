"""The arrays in a document: which variables store each, and how it is made of them again."""

import math
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfkeep import _core
from tfkeep._torch_tensors import as_tensor, torch_dtype

# The keys that lead from a document's top to a value, as text.
Place: TypeAlias = tuple[str, ...]
# What stands for an array in a document: its tag under "$", and what a variable does not keep.
Marker: TypeAlias = dict[str, Any]

ARRAY_TAGS = {"ndarray", "tensor", "sparse"}
_HUGE_PAGE = 2 << 20


class Variable(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


def places_of(marker: Marker, place: Place) -> list[Place]:
    """Those of an array's variables."""
    return [(*place, "indices"), (*place, "values")] if marker["$"] == "sparse" else [place]


def parts_of(array: Any, place: Place) -> tuple[Marker, dict[Place, Any]]:
    """Its marker, and its variables by their places. A TypeError completes the array's path."""
    if isinstance(array, np.ndarray):
        if array.dtype.kind in "OT" or array.dtype.names:
            raise TypeError(f"is an array of {array.dtype}, which cannot be stored; use a list")
        return {"$": "ndarray"}, {place: array}
    torch = sys.modules["torch"]
    marker: Marker = {"$": "tensor"}
    if type(array) is not torch.Tensor:
        if torch.nn.parameter.is_lazy(array):
            raise TypeError("has no values yet; run its lazy module once")
        if isinstance(array, torch.nn.Parameter):
            marker["parameter"] = True
    if array.requires_grad:
        marker["requires_grad"] = True
    if not array.is_cpu:
        if array.is_meta:
            raise TypeError("is on the meta device, and so has no values")
        marker["device"] = array.device.type
    if array.is_sparse:
        marker |= {"$": "sparse", "shape": list(array.shape), "coalesced": array.is_coalesced()}
        parts = array._indices(), array._values()
        return marker, dict(zip(places_of(marker, place), parts, strict=True))
    if array.layout != torch.strided or array.is_quantized or array.is_nested:
        raise TypeError("is not a dense or sparse COO tensor of plain numbers")
    if not array.is_contiguous():
        # A fused optimizer takes for granted that its state is laid out as the weight is.
        order = sorted(range(array.ndim), key=array.stride, reverse=True)
        if array.permute(order).is_contiguous():
            marker["order"] = order
    return marker, {place: array}


def memory_for(variable: Variable, marker: Marker, path: str) -> Any:
    """Something new to read a variable into."""
    if marker["$"] == "ndarray":
        return _core.uninitialized(*variable)
    import torch

    dtype = torch_dtype(variable.dtype, path)
    if math.prod(variable.shape) * dtype.itemsize >= _HUGE_PAGE:
        # The library's memory has huge pages, which fill several times as fast.
        return as_tensor(_core.uninitialized(*variable), path)
    return torch.empty(variable.shape, dtype=dtype, device="cpu")


def assembled(marker: Marker, parts: list[Any], to_device: bool) -> Any:
    """The array as it was saved, from its variables."""
    array = parts[0]
    if marker["$"] == "ndarray" or marker == {"$": "tensor"}:
        return array
    import torch

    if marker["$"] == "sparse":
        array = torch.sparse_coo_tensor(
            *parts, marker["shape"], is_coalesced=marker["coalesced"], check_invariants=True
        )
    if order := marker.get("order"):
        array = torch.empty_permuted(array.shape, order, dtype=array.dtype, device="cpu")
        array.copy_(parts[0])
    device = marker.get("device")
    if to_device and device and torch.get_device_module(device).is_available():
        array = array.to(device)  # The current one of its kind: another rank may have saved it.
    requires_grad = marker.get("requires_grad", False)
    if marker.get("parameter"):
        return torch.nn.Parameter(array, requires_grad)
    return array.detach().requires_grad_(requires_grad)
