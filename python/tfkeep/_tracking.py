"""Shows the library a checkpoint's objects as they are at one save or restore."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfkeep import _core
from tfkeep._arrays import Array, pinned, restorable_copy
from tfkeep._autograd import mark_changed
from tfkeep.errors import InvalidArgumentError
from tfkeep.optimizers import Optimizer


class Module:
    """Has named objects, and unlike a dict may leave out some that a checkpoint holds."""

    objects: dict[str, Any]


def track(root: _core.Trackable, objects: Mapping[str, Any], is_restoring: bool) -> None:
    tracker = _Tracker(is_restoring)
    for name, value in list(objects.items()):
        tracker.add(root, name, value, name)
    # Last, so that each finds its weights.
    for optimizer, parent, name in tracker.optimizers:
        optimizer._track(parent, name)
    if is_restoring:
        root.after_restore(tracker.finish_restore)


class _Tracker:
    def __init__(self, is_restoring: bool) -> None:
        self.is_restoring = is_restoring
        self.optimizers: list[tuple[Optimizer, _core.Trackable, str]] = []
        self._nodes: dict[int, _core.Trackable] = {}
        self._values: list[Any] = []  # Alive, so that no id() is used twice.
        self._copies: list[tuple[Any, Any]] = []

    def add(self, parent: _core.Trackable, name: str, value: Any, path: str) -> None:
        self._values.append(value)
        if id(value) in self._nodes:
            parent.link(name, self._nodes[id(value)])
        elif isinstance(value, Optimizer):
            self.optimizers.append((value, parent, name))
        elif isinstance(value, Module | Mapping | list | tuple):
            node = parent.add_state(name, value) if _has_state(value) else parent.child(name)
            self._nodes[id(value)] = node
            if not isinstance(value, Module):
                node.mark_as_container()
            for key, item in _children(value):
                self.add(node, str(key), item, f"{path}/{key}")
        else:
            self._nodes[id(value)] = self._add_leaf(parent, name, value, path)

    def _add_leaf(
        self, parent: _core.Trackable, name: str, value: Any, path: str
    ) -> _core.Trackable:
        if _has_state(value):
            return parent.add_state(name, value)
        if not hasattr(value, "__dlpack__"):
            kind = type(value).__name__
            raise TypeError(f"{path} is a {kind}, which cannot be restored; use an array")
        if not self.is_restoring:
            return parent.add(name, pinned(value), path, False)
        if isinstance(value, np.ndarray) and value.dtype.kind in "OSUT" and value.flags.writeable:
            return parent.add_strings(
                name,
                np.full(value.shape, b"", object),
                lambda stored: _strings_like(value, stored, path),
                lambda stored: np.copyto(value, _strings_like(value, stored, path)),
            )
        if (copy := restorable_copy(value)) is not None:
            self._copies.append((value, copy))
        return parent.add(name, pinned(value) if copy is None else copy, path, True)

    def finish_restore(self) -> None:
        for value, copy in self._copies:
            (value.detach() if hasattr(value, "detach") else value)[...] = copy
        mark_changed(self._values)


def _has_state(value: Any) -> bool:
    return hasattr(value, "serialize") and hasattr(value, "deserialize")


def _children(container: Any) -> Iterator[tuple[Any, Any]]:
    """Of a copy, since another thread may be changing the container."""
    if isinstance(container, Module):
        container = container.objects
    if hasattr(container, "_asdict"):
        container = container._asdict()
    if not isinstance(container, Mapping):
        return enumerate(list(container))
    items = list(container.items())
    if len({str(key) for key, _ in items}) != len(items):
        raise TypeError("two keys of a dict have the same text")
    return iter(items)


def _strings_like(target: Array, stored: Array, path: str) -> Array:
    """Text for an array that holds text, and bytes for any other."""
    kind = target.dtype.kind
    is_text = kind in "UT" or (kind == "O" and any(isinstance(each, str) for each in target.flat))
    try:
        strings = [each.decode() if is_text else each for each in stored.flat]
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{path} holds text, and the stored bytes are none") from None
    values = np.array(strings, target.dtype).reshape(target.shape)
    if values.reshape(-1).tolist() != strings:
        raise InvalidArgumentError(
            f"{path} is of {target.dtype}, which would cut a stored string short; "
            "use an array with dtype=object"
        )
    return values
