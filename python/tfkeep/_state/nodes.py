"""A document's node in the object graph, and the nodes of its arrays."""

from tfkeep import _core
from tfkeep._state.stored_arrays import Place


def own_name(path: str, *place: str) -> str:
    """What people call a tensor: with dots throughout, as in PyTorch."""
    return ".".join((path.replace("/", "."), *place))


class Branches(dict[Place, _core.Trackable]):
    """The nodes by their places, each made when it is first asked for. The document's is at ()."""

    def __missing__(self, place: Place) -> _core.Trackable:
        node = self[place] = self[place[:-1]].child(place[-1])
        return node


def variable_place(place: Place) -> Place:
    """A state that is one array needs a child for it, since its own node has the document."""
    return place or ("value",)
