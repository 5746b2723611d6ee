"""Shows the library a checkpoint's objects as they are at one save or restore."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfkeep import _core
from tfkeep._arrays import Array, pinned, restorable_copy
from tfkeep._autograd import mark_changed
from tfkeep._checkpoint_objects import Checkpoint
from tfkeep._state import pytorch, saving
from tfkeep._state.documents import is_optimizer_state, is_plain
from tfkeep._state.holders import Holder, generator_of
from tfkeep._state.restoring import Restorer, Stored, is_plain_value
from tfkeep.errors import InvalidArgumentError
from tfkeep.optimizers import Optimizer

SetItem: TypeAlias = Callable[[Any, Any], None]


def track(
    root: _core.Trackable, objects: dict[str, Any], is_restoring: bool, stored: Stored
) -> None:
    tracker = _Tracker(Restorer(root) if is_restoring else None)
    top = _Parent(root, "", stored.children() if stored else {}, objects.__setitem__)
    for name, value in list(objects.items()):
        tracker.add(top, name, value)
    tracker.add_stored_values(top, objects)
    tracker.add_holders()
    # Last, so that each finds its weights.
    for optimizer, parent, name in tracker.optimizers:
        optimizer._track(parent, name)
    if is_restoring:
        root.after_restore(tracker.finish_restore)


class _Parent(NamedTuple):
    node: _core.Trackable
    scope: str  # How its children's paths start.
    stored: dict[str, _core.StoredNode]  # Its children in the checkpoint that is being restored.
    set_item: SetItem | None  # None if it cannot be changed.


class _Tracker:
    def __init__(self, restorer: Restorer | None) -> None:
        self.optimizers: list[tuple[Optimizer, _core.Trackable, str]] = []
        self._restorer = restorer
        self._holders: list[tuple[_Parent, str, Any, Holder]] = []
        self._nodes: dict[int, _core.Trackable] = {}
        self._values: list[Any] = []  # Alive, so that no id() is used twice.
        self._copies: list[tuple[Any, Any]] = []

    def add(self, parent: _Parent, key: Any, value: Any) -> None:
        name = str(key)
        path = parent.scope + name
        self._values.append(value)
        if id(value) in self._nodes:
            parent.node.link(name, self._nodes[id(value)])
        elif isinstance(value, Optimizer):
            self.optimizers.append((value, parent.node, name))
        elif is_plain(value) and self._add_plain(parent, key, value):
            pass
        elif holder := _holder_of(value, parent.stored.get(name)):
            self._holders.append((parent, name, value, holder))
        elif isinstance(value, Checkpoint | Mapping | list | tuple):
            self._add_container(parent, key, value)
        elif _has_state(value):
            self._nodes[id(value)] = parent.node.add_state(name, value)
        elif hasattr(value, "__dlpack__"):
            self._nodes[id(value)] = self._add_array(parent.node, name, value, path)
        elif is_plain(value):
            raise TypeError(f"{path} cannot be restored, since what holds it is read-only")
        elif isinstance(value, deque | set | frozenset):
            raise TypeError(
                f"{path} is a {type(value).__name__} of more than plain values; "
                "keep it in an object with state_dict() and load_state_dict()"
            )
        else:
            raise TypeError(
                f"{path} is a {type(value).__name__}, which cannot be restored; give arrays, "
                "plain values, or an object with state_dict() and load_state_dict()"
            )

    def _add_plain(self, parent: _Parent, key: Any, value: Any) -> bool:
        """False if it cannot be added as a whole."""
        if parent.set_item is None:
            return False
        name = str(key)
        if self._restorer is None:
            saving.add_plain(parent.node, name, value, parent.scope + name)
            return True
        put = functools.partial(parent.set_item, key)
        stored = parent.stored.get(name)
        return self._restorer.add_plain(parent.node, name, value, parent.scope + name, stored, put)

    def add_holders(self) -> None:
        """Once all are found, since an optimizer knows its weights by their names in the models."""
        models = {
            parent.scope + name: value
            for parent, name, value, holder in self._holders
            if holder.is_model
        }
        for parent, name, value, holder in self._holders:
            if id(value) in self._nodes:
                parent.node.link(name, self._nodes[id(value)])
            else:
                holder.learn_names(models)
                self._nodes[id(value)] = self._add_holder(parent, name, holder)

    def _add_holder(self, parent: _Parent, name: str, holder: Holder) -> _core.Trackable:
        path = parent.scope + name
        if self._restorer is None:
            return saving.add_holder(parent.node, name, holder, path)
        return self._restorer.add_holder(parent.node, name, holder, path, parent.stored.get(name))

    def _add_container(self, parent: _Parent, key: Any, value: Any) -> None:
        name = str(key)
        node = parent.node.add_state(name, value) if _has_state(value) else parent.node.child(name)
        # A restore makes a new tuple for each place that holds one.
        if self._restorer is None or not isinstance(value, tuple):
            self._nodes[id(value)] = node
        if not isinstance(value, Checkpoint):  # Which may leave out some of the stored objects.
            node.mark_as_container()
        if is_optimizer_state(value):
            node.set_purpose(_core.Purpose.OPTIMIZER)
        stored = parent.stored.get(name)
        children = stored.children() if stored else {}
        inner = _Parent(node, f"{parent.scope}{name}/", children, _setter(parent, key, value))
        for item_key, item in _children(value):
            self.add(inner, item_key, item)
        if isinstance(value, Checkpoint):
            self.add_stored_values(inner, value.objects)

    def add_stored_values(self, parent: _Parent, present: Mapping[str, Any]) -> None:
        """A plain attribute that a run set on its way, such as its best score, comes back too."""
        for name, stored in parent.stored.items():
            if name not in present and is_plain_value(stored, parent.scope + name):
                self._add_plain(parent, name, None)

    def _add_array(
        self, parent: _core.Trackable, name: str, value: Any, path: str
    ) -> _core.Trackable:
        holds_strings = isinstance(value, np.ndarray) and value.dtype.kind in "OSUT"
        if self._restorer and holds_strings and value.flags.writeable:
            return parent.add_strings(
                name,
                np.full(value.shape, b"", object),
                lambda stored: _strings_like(value, stored, path),
                lambda stored: np.copyto(value, _strings_like(value, stored, path)),
            )
        copy = restorable_copy(value)
        array = pinned(value) if copy is None else copy
        if self._restorer is None:
            return parent.add_to_save(name, array, "", copy is not None)
        if copy is not None:
            self._copies.append((value, copy))
        return parent.add_to_restore(name, array, "", path)

    def finish_restore(self) -> None:
        for value, copy in self._copies:
            (value.detach() if hasattr(value, "detach") else value)[...] = copy
        mark_changed(self._values)
        if self._restorer:
            self._restorer.finish()


def _holder_of(value: Any, stored: Stored) -> Holder | None:
    if hasattr(value, "__dlpack__") or isinstance(value, Checkpoint) or _has_state(value):
        return None
    is_container = isinstance(value, Mapping | list | tuple)
    if not (hasattr(value, "state_dict") and hasattr(value, "load_state_dict")):
        return None if is_container else generator_of(value)
    if is_container and stored and not stored.document()[0]:
        return None  # Its items were stored, as earlier versions did.
    return pytorch.holder_of(value)


def _setter(parent: _Parent, key: Any, container: Any) -> SetItem | None:
    """How to replace an item of `container`, which `parent` holds under `key`."""
    if isinstance(container, Checkpoint):
        return container.objects.__setitem__
    if isinstance(container, MutableMapping | list):
        return container.__setitem__
    set_in_parent = parent.set_item
    if not isinstance(container, tuple) or set_in_parent is None:
        return None
    items = dict(_children(container))
    make = getattr(container, "_make", type(container))

    def set_in_tuple(item_key: Any, item: Any) -> None:
        if items[item_key] is not item:
            items[item_key] = item
            set_in_parent(key, make(items.values()))

    return set_in_tuple


def _has_state(value: Any) -> bool:
    return hasattr(value, "serialize") and hasattr(value, "deserialize")


def _children(container: Any) -> Iterator[tuple[Any, Any]]:
    """Of a copy, since another thread may be changing the container."""
    if isinstance(container, Checkpoint):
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
