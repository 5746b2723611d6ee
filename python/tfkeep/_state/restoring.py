"""Adds plain values, and the state of objects, to a restore.

What is stored decides which variables there are, since a fresh object may have none yet. All is
compared first, and the program changes only in finish().
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tfkeep import _core
from tfkeep._state.documents import Document, decode, is_plain, named_items
from tfkeep._state.holders import Fit, Holder, contrast, missing_names
from tfkeep._state.nodes import Branches, own_name, variable_place
from tfkeep._state.saving import is_scalar
from tfkeep._state.stored_arrays import Marker, Place, Variable, assembled, memory_for, places_of
from tfkeep.errors import DataLossError, Error

Stored: TypeAlias = _core.StoredNode | None
Assign: TypeAlias = Callable[[Any], None]


class _StoredState:
    """A document, and the arrays that it refers to."""

    def __init__(self, stored: _core.StoredNode, document: Document, path: str) -> None:
        self.document, self._path = document, path
        self._children: dict[Place, dict[str, _core.StoredNode]] = {(): stored.children()}
        self._variables: dict[Place, dict[Place, Variable]] = {}  # By the place of their array.
        self._markers: dict[Place, Marker] = {}
        self._memory: dict[Place, list[Any]] = {}
        self.absent: list[Place] = []  # As after `ckpt convert --exclude`.
        self.outline = decode(document.state, self._find)

    @staticmethod
    def of(stored: Stored, path: str, is_model: bool = False) -> "_StoredState | None":
        if stored is None:
            return None
        try:
            document = Document.parse(*stored.document(), path)
            if is_model and not stored.variable():
                document = _with_stored_tensors(document or Document({}, {}, False), stored)
            return _StoredState(stored, document, path) if document else None
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            if isinstance(error, Error):
                raise
            raise DataLossError(f"the stored state of {path} is malformed: {error!r}") from None

    def _children_at(self, place: Place) -> dict[str, _core.StoredNode]:
        if place not in self._children:
            node = self._children_at(place[:-1]).get(place[-1])
            self._children[place] = node.children() if node else {}
        return self._children[place]

    def _find(self, place: Place, marker: Marker) -> Variable | None:
        variables = {}
        for part in map(variable_place, places_of(marker, place)):
            variable = _variable_of(self._children_at(part[:-1]).get(part[-1]))
            if variable is None:
                self.absent.append(place)
                return None
            variables[part] = variable
        self._variables[place], self._markers[place] = variables, marker
        dtype, shape = variables[part]  # For a sparse tensor, its values'.
        return Variable(dtype, tuple(marker.get("shape", shape)))

    def unlike(self, value: Any) -> str | None:
        """What it is, if it should not replace the plain `value`."""
        if value is None or self.outline is None or type(value) is type(self.outline):
            return None
        if isinstance(value, dict):
            return None if isinstance(self.outline, dict) else type(self.outline).__name__
        return "an object" if self._variables or self.document.signature else None

    def add_variables(self, node: _core.Trackable, fit: Fit) -> None:
        branches = Branches({(): node})
        skipped = {str(key) for key in (*fit.missing, *fit.mismatched)}
        for place, variables in self._variables.items():
            if place and place[0] in skipped:
                continue
            marker = self._markers[place]
            target = fit.targets.get(place[0]) if len(place) == 1 else None
            if target is None or marker["$"] != "tensor":
                path = "/".join((self._path, *place))
                parts = [memory_for(each, marker, path) for each in variables.values()]
            else:
                parts, self._markers[place] = [target], {"$": "tensor"}
            self._memory[place] = parts
            for part, memory in zip(variables, parts, strict=True):
                name = own_name(self._path, *part)
                branches[part[:-1]].add_to_restore(part[-1], memory, name, name)

    def value(self, to_device: bool) -> Any:
        """Once the variables are filled. Skipped arrays are None."""

        def array_at(place: Place, _: Marker) -> Any:
            parts = self._memory.pop(place, None)
            return parts and assembled(self._markers[place], parts, to_device)

        return decode(self.document.state, array_at)


class Restorer:
    def __init__(self, root: _core.Trackable) -> None:
        self._root = root
        self._actions: list[tuple[int, Callable[[], None]]] = []
        self._updated: set[int] = set()  # The id() of each container that has its stored items.

    def finish(self) -> None:
        for _, action in sorted(self._actions, key=lambda each: each[0]):
            action()

    def add_plain(
        self, parent: _core.Trackable, name: str, value: Any, path: str, stored: Stored, put: Assign
    ) -> bool:
        """False if `value` is a container whose items are stored one by one."""
        if state := _StoredState.of(stored, path):
            node = _add_node(parent, name, state)
            if theirs := state.unlike(value):
                self._root.report_mismatch(f"{path} is {contrast(theirs, type(value).__name__)}")
                return True
            for place in (*state.absent, *_missing_places(value, state.outline)):
                self._root.report_missing("/".join((path, *place)))
            if not state.absent:
                state.add_variables(node, Fit())
                self._actions.append((0, lambda: put(self._update(value, state.value(True)))))
            return True
        if isinstance(value, dict | list | tuple):
            return False
        variable = _variable_of(stored)
        is_number = (
            variable and variable.shape == () and variable.dtype not in ("string", "variant")
        )
        if stored and not is_number:
            how = contrast(variable or "an object", type(value).__name__)
            self._root.report_mismatch(f"{path} is {how}")
        elif is_number or is_scalar(value):  # A name-based checkpoint may have it under its name.
            number = _core.uninitialized(*variable) if variable else np.array(value)
            parent.add_to_restore(name, number, "", path)
            self._actions.append((0, lambda: put(number.item())))
        else:
            self._root.report_missing(path)
        return True

    def add_holder(
        self, parent: _core.Trackable, name: str, holder: Holder, path: str, stored: Stored
    ) -> _core.Trackable:
        state = _StoredState.of(stored, path, holder.is_model)
        node = _add_node(parent, name, state)
        if state is None and stored and (stored.variable() or stored.children()):
            self._root.report_mismatch(f"{path} was not saved from an object of its kind")
        elif state is None:
            self._root.report_missing(path)
        elif conflict := holder.conflict(state.document.signature, state.outline):
            self._root.report_mismatch(f"{path} {conflict}")
        elif (fit := self._fit(holder, state, path)) is not None:
            state.add_variables(node, fit)
            self._actions.append((holder.turn, functools.partial(_load, holder, state, fit, path)))
        return node

    def _fit(self, holder: Holder, state: _StoredState, path: str) -> Fit | None:
        """Reports what does not fit. None if nothing can be loaded."""
        if holder.is_model and all(len(place) == 1 for place in state.absent):
            for (key,) in state.absent:
                del state.outline[key]
        elif state.absent:
            for place in state.absent:
                self._root.report_missing("/".join((path, *place)))
            return None
        fit = holder.fit(state.outline)
        for key in fit.missing:
            self._root.report_missing(f"{path}/{key}")
        for key, fault in fit.mismatched.items():
            self._root.report_mismatch(f"{path}/{key} {fault}")
        return fit

    def _update(self, present: Any, stored: Any) -> Any:
        """`stored`, in the program's own containers if it fits, since others may refer to them."""
        is_mutable = isinstance(present, dict | list | bytearray | set | deque)
        if type(present) is not type(stored) or not is_mutable:
            return stored
        if id(present) in self._updated:  # It has two names, which may have had two values.
            return present if is_plain(stored) and present == stored else stored
        self._updated.add(id(present))
        if isinstance(present, dict):
            kept = {name: present[name] for name in missing_names(present, stored)}
            stored = {key: self._update(present.get(key), stored[key]) for key in stored} | kept
        present.clear()
        (present.update if isinstance(present, dict | set) else present.extend)(stored)
        return present


def is_plain_value(stored: _core.StoredNode, path: str) -> bool:
    """Unlike a generator's state, which is bookkeeping too but has a signature."""
    if not stored.is_bookkeeping():
        return False
    state = _StoredState.of(stored, path)
    return not state.document.signature if state else stored.variable() is not None


def _variable_of(stored: Stored) -> Variable | None:
    found: Any = stored and stored.variable()
    return Variable(*found) if found else None


def _add_node(parent: _core.Trackable, name: str, state: _StoredState | None) -> _core.Trackable:
    """A node like the stored one, whose document has been read already."""
    if state and state.document.is_tensor:
        return parent.add_document(name, "", "")
    node = parent.child(name)
    node.set_layout("{}")  # Or the library would take it for an empty object, and judge it too.
    return node


def _load(holder: Holder, stored: _StoredState, fit: Fit, path: str) -> None:
    state = stored.value(not holder.places_tensors)
    for (key,) in stored.absent:
        del state[key]
    for key in (*fit.missing, *fit.mismatched):
        if key in fit.present:
            state[key] = fit.present[key]
        else:
            del state[key]
    try:
        holder.load(state, stored.document.signature)
    except Exception as error:
        error.add_note(f"{path} refused its stored state, and the checkpoint is partly restored")
        raise


def _with_stored_tensors(document: Document, stored: _core.StoredNode) -> Document:
    """A model's document lacks what an edit has renamed, or all if its state_dict() was saved."""
    if (items := named_items(document.state)) is not None:
        for name in stored.children():
            items.setdefault(name, {"$": "tensor"})
    return document


def _missing_places(present: Any, stored: Any) -> list[Place]:
    if not isinstance(present, dict) or not isinstance(stored, dict):
        return []
    return [(name,) for name in missing_names(present, stored)] + [
        (str(key), *place)
        for key in present
        if key in stored
        for place in _missing_places(present[key], stored[key])
    ]
