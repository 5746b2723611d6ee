"""How to parse a feature, under the names of `tf.io`, whose own objects also work."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfkeep._arrays import dtype_name


class FixedLenFeature(NamedTuple):
    """As many values as `shape` holds, in each record.

    `dtype` is "int64", "float32", "bytes", or "text" for bytes that must be UTF-8. A record without
    the feature gets `default_value`, or is null with `allow_missing`, or else is an error.
    """

    shape: Sequence[int]
    dtype: Any
    default_value: Any = None
    allow_missing: bool = False


class VarLenFeature(NamedTuple):
    """Any number of values, in each record or in each step of a sequence."""

    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of `shape`: the steps of a sequence, or a feature's values in turn."""

    shape: Sequence[int]
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


Feature: TypeAlias = FixedLenFeature | VarLenFeature | FixedLenSequenceFeature
Features: TypeAlias = Mapping[str, Feature]

_KINDS = {
    "int64": "int64",
    "float32": "float",
    "float": "float",
    "string": "bytes",
    "bytes": "bytes",
    "text": "bytes",
}
# In the order of the library's FeatureSpec::Length.
_LENGTHS = ["FixedLenFeature", "FixedLenSequenceFeature", "VarLenFeature"]


def kind_of(dtype: Any) -> str:
    name = dtype_name(dtype)
    if name not in _KINDS:
        raise TypeError(f"a feature is int64, float32, bytes or text, not {name}")
    return _KINDS[name]


def _entry(name: str, feature: Feature, in_sequence: bool) -> dict[str, Any]:
    form = type(feature).__name__
    if form not in _LENGTHS:
        raise TypeError(f"feature {name!r} is a {form}, not one of {', '.join(_LENGTHS)}")
    kind = kind_of(feature.dtype)
    default = getattr(feature, "default_value", None)
    if default is not None and kind == "bytes":
        default = np.asarray(default, object)
    elif default is not None:
        given = np.asarray(default)
        is_exact = not given.size or (given.dtype.kind == "u" and given.max() < 2**63)
        casting: Any = "unsafe" if is_exact else "safe" if kind == "int64" else "same_kind"
        default = given.astype("float32" if kind == "float" else kind, casting=casting)
    is_steps = in_sequence and form == "FixedLenSequenceFeature"
    return dict(
        name=name,
        kind=kind,
        length=0 if is_steps else _LENGTHS.index(form),
        shape=list(getattr(feature, "shape", ())),
        default_value=default,
        is_feature_list=in_sequence,
        allow_missing=bool(getattr(feature, "allow_missing", False)),
        is_text=dtype_name(feature.dtype) == "text",
    )


def spec_of(features: Features | None, sequence_features: Features | None) -> list[dict[str, Any]]:
    """The library's spec."""
    groups = (features or {}, False), (sequence_features or {}, True)
    return [_entry(*item, in_sequence) for group, in_sequence in groups for item in group.items()]
