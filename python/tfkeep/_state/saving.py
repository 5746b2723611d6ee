"""Adds plain values, and the state of objects, to a save."""

from typing import Any

import numpy as np

from tfkeep import _core
from tfkeep._arrays import restorable_copy
from tfkeep._state.documents import Encoder, fits_int64
from tfkeep._state.holders import Holder
from tfkeep._state.nodes import Branches, own_name, variable_place
from tfkeep.errors import Error


def is_scalar(value: Any) -> bool:
    """Whether `value` is stored as a variable, which TensorFlow and every verb understand."""
    return type(value) in (bool, float) or (type(value) is int and fits_int64(value))


def add_plain(parent: _core.Trackable, name: str, value: Any, path: str) -> None:
    if is_scalar(value):
        node = parent.add_to_save(name, np.array(value), "", True)
    else:
        encoder = Encoder(path)
        node = _add_document(parent, name, encoder, encoder.document(value, {}), "")
    node.set_purpose(_core.Purpose.BOOKKEEPING)


def add_holder(parent: _core.Trackable, name: str, holder: Holder, path: str) -> _core.Trackable:
    encoder = Encoder(path)
    text = encoder.document(holder.state(), holder.signature())
    node = _add_document(parent, name, encoder, text, own_name(path, "state_dict"))
    node.set_purpose(holder.purpose)
    branches = Branches({(): node})
    for place in encoder.optimizers:
        if "" not in place:
            branches[place].set_purpose(_core.Purpose.OPTIMIZER)
    for place, array in encoder.arrays.items():
        place = variable_place(place)
        try:
            on_host, is_copy = _on_host(array)
            branches[place[:-1]].add_to_save(place[-1], on_host, own_name(path, *place), is_copy)
        except (TypeError, BufferError, Error) as error:
            raise TypeError(f"{'/'.join((path, *place))} cannot be stored: {error}") from None
    return node


def _add_document(
    parent: _core.Trackable, name: str, encoder: Encoder, text: str, known_as: str
) -> _core.Trackable:
    if encoder.holds_values:
        return parent.add_document(name, text, known_as)
    # Then it stays out of the tensors, so that a model is stored as a dict of its weights is.
    node = parent.child(name)
    node.set_layout(text)
    return node


def _on_host(array: Any) -> tuple[Any, bool]:
    """The array in a variable's layout and the CPU's memory, and whether that took a copy."""
    if isinstance(array, np.ndarray):
        copy = restorable_copy(array)
        return (array, False) if copy is None else (copy, True)
    tensor = array.detach()  # Which keeps its memory even if `.data` is assigned.
    if tensor.is_cpu and tensor.is_contiguous():
        return tensor, False
    return tensor.contiguous().cpu(), True
