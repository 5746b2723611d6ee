"""Nested Python values as JSON, from which they come back with their types.

What JSON has no form for is an object whose "$" names its type. Only the types named here are ever
made, so a document runs no code. An array is a mere marker: its place says where it is stored.
"""

import json
import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfkeep._state.stored_arrays import ARRAY_TAGS, Marker, Place, parts_of
from tfkeep.errors import UnsupportedError

Json: TypeAlias = Any
ArrayAt: TypeAlias = Callable[[Place, Marker], Any]

_VERSION = 1
_START = b'{"tfkeep":'
_DEEPEST = 100

_SEQUENCES: dict[str, Any] = {each.__name__: each for each in (tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {each.__name__: each for each in (dict, OrderedDict, Counter)}
_FACTORIES: dict[str, Any] = {each.__name__: each for each in (dict, list, set, int, float)}
_MAPPING_TYPES = {*_MAPPINGS.values(), defaultdict}
_SEQUENCE_TYPES = {*_SEQUENCES.values(), list, deque}
_JSON_TYPES = {type(None), bool, str}


def _float_text(number: float) -> str:
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else repr(number)


# For each other type of single value: its tag, how it is written, and how it is read.
_SINGLES: dict[type, tuple[str, Callable[[Any], Json], Callable[[Json], Any]]] = {
    int: ("int", hex, lambda text: int(text, 16)),
    float: ("float", _float_text, float),
    complex: (
        "complex",
        lambda number: [_float_text(number.real), _float_text(number.imag)],
        lambda parts: complex(*map(float, parts)),
    ),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    bytearray: ("bytearray", bytearray.hex, bytearray.fromhex),
    range: ("range", lambda each: [each.start, each.stop, each.step], lambda ends: range(*ends)),
    type(Path()): ("Path", str, Path),
}
_SINGLE_READERS = {tag: read for tag, _, read in _SINGLES.values()}


def fits_int64(number: int) -> bool:
    return -(1 << 63) <= number < 1 << 63


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether `value` is made of built-in data only, without an array or an object."""
    kind = type(value)
    if kind in _MAPPING_TYPES or kind in _SEQUENCE_TYPES:
        items = list(value.values() if kind in _MAPPING_TYPES else value)
        return _are_json_numbers(items) or (
            depth < _DEEPEST and all(is_plain(each, depth + 1) for each in items)
        )
    return kind in _JSON_TYPES or kind in _SINGLES or _is_inline_numpy(value) or _is_torchs(value)


def _are_json_numbers(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    if kinds == {int}:
        return fits_int64(min(items)) and fits_int64(max(items))
    return kinds == {float} and all(map(math.isfinite, items))


def _is_inline_numpy(value: Any) -> bool:
    return isinstance(value, np.generic) and type(value).__module__ == "numpy"


def _is_torchs(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    return type(value) in (torch.Size, torch.dtype, torch.device, type(torch.__version__))


def is_optimizer_state(value: Any) -> bool:
    return isinstance(value, dict) and "param_groups" in value and "state" in value


class Encoder:
    """Writes one document, and collects the arrays that it refers to."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._tensor_class = getattr(sys.modules.get("torch"), "Tensor", ())
        self.arrays: dict[Place, Any] = {}
        self.optimizers: list[Place] = []
        self.holds_values = False  # Other than arrays, and the containers around them.

    def document(self, state: Any, signature: dict[str, Json]) -> str:
        whole = {"tfkeep": _VERSION, **signature, "state": self._encode(state, ())}
        return json.dumps(whole, separators=(",", ":"), check_circular=False)

    def _refusal(self, place: Place, fault: str) -> TypeError:
        return TypeError(f"{'/'.join((self._path, *place))} {fault}")

    def _encode(self, value: Any, place: Place) -> Json:
        kind = type(value)
        if (
            kind in _JSON_TYPES
            or (kind is int and fits_int64(value))
            or (kind is float and math.isfinite(value))
        ):
            self.holds_values = True
            return value
        if kind in _MAPPING_TYPES or kind in _SEQUENCE_TYPES:
            if len(place) > _DEEPEST:
                raise self._refusal(place[:1], "contains itself, or is nested too deeply")
            return (self._mapping if kind in _MAPPING_TYPES else self._sequence)(value, place)
        # Text and dates go in the document, since no variable has their dtypes.
        if isinstance(value, self._tensor_class) or (
            kind is np.ndarray and value.dtype.kind not in "SUMm"
        ):
            return self._array(value, place)
        self.holds_values = True
        return self._single(value, place)

    def _array(self, value: Any, place: Place) -> Marker:
        try:
            marker, parts = parts_of(value, place)
        except TypeError as error:
            raise self._refusal(place, str(error)) from None
        if "" in place or not self.arrays.keys().isdisjoint(parts):
            raise self._refusal(place, "needs keys whose texts differ, and are not empty")
        self.arrays.update(parts)
        return marker

    def _single(self, value: Any, place: Place) -> Json:
        kind = type(value)
        if kind in _SINGLES:
            tag, write, _ = _SINGLES[kind]
            return {"$": tag, "value": write(value)}
        if (kind is np.ndarray or _is_inline_numpy(value)) and value.dtype.kind != "V":
            array = np.asarray(value)
            shape = list(array.shape) if kind is np.ndarray else None
            content = array.tobytes().hex()
            return {"$": "numpy", "dtype": array.dtype.str, "shape": shape, "value": content}
        if _is_torchs(value):
            text = list(value) if isinstance(value, tuple) else str(value).removeprefix("torch.")
            return {"$": f"torch.{kind.__name__}", "value": text}
        raise self._refusal(
            place,
            f"is a {kind.__name__}, which only pickle could store; "
            "give arrays, numbers and strings, in dicts, lists and tuples",
        )

    def _sequence(self, value: Any, place: Place) -> Json:
        items = list(value)
        if items and _are_json_numbers(items):  # As a long list of losses is.
            self.holds_values = True
        else:
            items = [self._encode(each, (*place, str(at))) for at, each in enumerate(items)]
        if type(value) is list:
            return items
        tagged = {"$": type(value).__name__, "items": items}
        return tagged | {"maxlen": value.maxlen} if type(value) is deque else tagged

    def _mapping(self, value: Any, place: Place) -> Json:
        if is_optimizer_state(value):
            self.optimizers.append(place)
        items = {key: self._encode(each, (*place, str(key))) for key, each in list(value.items())}
        tagged: dict[str, Json] = {"$": type(value).__name__, "items": items}
        if "$" in items or not set(map(type, items)) <= {str}:
            tagged["items"] = [[self._aside(key, place), each] for key, each in items.items()]
        elif type(value) is dict:
            return items
        if factory := getattr(value, "default_factory", None):
            if factory not in _FACTORIES.values():
                raise self._refusal(place, "has a default_factory that is not a built-in type")
            tagged["factory"] = factory.__name__
        if hasattr(value, "_metadata"):  # The versions of a model's modules.
            tagged["_metadata"] = self._aside(value._metadata, (*place, "_metadata"))
        return tagged

    def _aside(self, value: Any, place: Place) -> Json:
        """What only describes a dict's items, and so can hold no array."""
        if type(value) is int and fits_int64(value):
            return value
        encoder = Encoder(self._path)
        encoded = encoder._encode(value, place)
        if encoder.arrays:
            raise self._refusal(place, "has a tensor as a key, or as metadata")
        return encoded


class Document(NamedTuple):
    signature: dict[str, Json]
    state: Json
    is_tensor: bool  # Or else its node's layout.

    @staticmethod
    def parse(stored: bytes, is_tensor: bool, path: str) -> "Document | None":
        """None for other bytes, such as those of an object's serialize()."""
        if not stored.startswith(_START):
            return None
        signature = json.loads(stored)
        if signature.pop("tfkeep") != _VERSION:
            raise UnsupportedError(f"a later tfkeep has stored {path}; upgrade to restore it")
        state = signature.pop("state")
        return Document(signature, state, is_tensor)


def named_items(encoded: Json) -> dict[str, Json] | None:
    """The items, still encoded, of a dict whose keys are names. None for anything else."""
    items = encoded.get("items") if type(encoded) is dict and "$" in encoded else encoded
    return items if type(items) is dict else None


def _decode_items(items: Iterable[Json], array_at: ArrayAt, place: Place) -> list[Any]:
    return [
        decode(each, array_at, (*place, str(at))) if type(each) in (list, dict) else each
        for at, each in enumerate(items)
    ]


def _decode_pairs(items: Json, array_at: ArrayAt, place: Place) -> dict[Any, Any]:
    if type(items) is list:
        items = {decode(key, array_at, place): each for key, each in items}
    return {key: decode(each, array_at, (*place, str(key))) for key, each in items.items()}


def decode(encoded: Json, array_at: ArrayAt, place: Place = ()) -> Any:
    """The value that an Encoder wrote, with what `array_at` gives for each array."""
    if type(encoded) is list:
        return _decode_items(encoded, array_at, place)
    if type(encoded) is not dict:
        return encoded
    tag = encoded.get("$")
    if tag is None:
        return _decode_pairs(encoded, array_at, place)
    if tag in ARRAY_TAGS:
        return array_at(place, encoded)
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](_decode_items(encoded["items"], array_at, place))
    if tag == "deque":
        return deque(_decode_items(encoded["items"], array_at, place), encoded["maxlen"])
    if tag == "defaultdict":
        factory = _FACTORIES.get(encoded.get("factory", ""))
        return defaultdict(factory, _decode_pairs(encoded["items"], array_at, place))
    if tag in _MAPPINGS:
        mapping = _MAPPINGS[tag](_decode_pairs(encoded["items"], array_at, place))
        if "_metadata" in encoded:
            mapping._metadata = decode(encoded["_metadata"], array_at, place)
        return mapping
    return _decode_single(tag, encoded)


def _decode_single(tag: str, encoded: Json) -> Any:
    value = encoded["value"]
    if tag == "numpy":
        array = np.frombuffer(bytearray.fromhex(value), encoded["dtype"])
        return array[0] if encoded["shape"] is None else array.reshape(encoded["shape"])
    if tag.startswith("torch."):
        import torch

        dtypes = {name: each for name, each in vars(torch).items() if type(each) is torch.dtype}
        readers = {
            "Size": torch.Size,
            "device": torch.device,
            "dtype": dtypes.__getitem__,
            "TorchVersion": type(torch.__version__),
        }
        return readers[tag.removeprefix("torch.")](value)
    return _SINGLE_READERS[tag](value)
