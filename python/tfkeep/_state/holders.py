"""Objects that hand their state out and take it back."""

import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfkeep._core import Purpose


@dataclass
class Fit:
    """How a stored state fits an object. Keys are those at the top of the state."""

    missing: list[Any] = field(default_factory=list)
    mismatched: dict[Any, str] = field(default_factory=dict)
    # The object's present values, which stand in for those of both kinds under `allow_partial`.
    present: dict[Any, Any] = field(default_factory=dict)
    # The tensors to read into: its own, where that is possible.
    targets: dict[Any, Any] = field(default_factory=dict)


class Holder:
    """Anything with `state_dict` and `load_state_dict`."""

    purpose = Purpose.UNSTATED
    turn = 1  # Lower ones are loaded first.
    kind: str | None = None  # Only a holder of the same kind can take its state.
    is_model = False  # Whether its state is a dict of tensors, each of which can be loaded alone.
    places_tensors = False  # Whether load() moves tensors to the device where they belong.

    def __init__(self, value: Any) -> None:
        self.value = value

    def learn_names(self, models: dict[str, Any]) -> None:
        """Is given the checkpoint's models by their paths, before anything else is asked."""

    def state(self) -> Any:
        return self.value.state_dict()

    def load(self, state: Any, signature: dict[str, Any]) -> None:
        self.value.load_state_dict(state)

    def signature(self) -> dict[str, Any]:
        """What is stored beside the state, for conflict() to compare."""
        return {"kind": self.kind} if self.kind else {}

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        """Why none of a state with that signature can be loaded, in words that follow its path."""
        kind = signature.get("kind")
        if kind and self.kind and kind != self.kind:
            return f"is {contrast(kind, self.kind)}"
        return None

    def fit(self, stored: Any) -> Fit:
        """Here and in conflict(), `stored` has a Variable in place of each array."""
        present = self.state()
        if not isinstance(present, dict) or not isinstance(stored, dict):
            return Fit()
        return Fit(missing_names(present, stored), present=present)


def contrast(theirs: object, ours: object) -> str:
    return f"{theirs} in the checkpoint but {ours} in the program"


def missing_names(present: dict[Any, Any], stored: dict[Any, Any]) -> list[str]:
    """Names are fields that a program counts on. Other keys are data, which come and go."""
    return [key for key in present if isinstance(key, str) and key not in stored]


class _Generator(Holder):
    purpose = Purpose.BOOKKEEPING
    turn = 2  # Loading the others may draw random numbers.

    def __init__(self, kind: str, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self.kind, self._get, self._put = f"a generator of {kind}", get, put

    def state(self) -> Any:
        return self._get()

    def load(self, state: Any, signature: dict[str, Any]) -> None:
        self._put(state)

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if "kind" not in signature:
            return "is not a generator in the checkpoint"
        return super().conflict(signature, stored)


def generator_of(value: Any) -> Holder | None:
    """For a random generator, or a module that has a global one."""
    if value is random or isinstance(value, random.Random):
        return _Generator("Python", value.getstate, value.setstate)
    if value is np.random or isinstance(value, np.random.RandomState):
        kind = f"NumPy, legacy {value.get_state(legacy=False)['bit_generator']}"
        return _Generator(kind, lambda: value.get_state(legacy=False), value.set_state)
    if isinstance(value, np.random.Generator | np.random.BitGenerator):
        bits = value.bit_generator if isinstance(value, np.random.Generator) else value
        kind = f"NumPy, {type(bits).__name__}"
        return _Generator(kind, lambda: bits.state, lambda state: setattr(bits, "state", state))
    if (torch := sys.modules.get("torch")) is None:
        return None
    if value is torch or value is torch.random:
        value = torch.default_generator
    if isinstance(value, torch.Generator):
        return _Generator(f"PyTorch, {value.device.type}", value.get_state, value.set_state)
    if hasattr(value, "get_rng_state") and hasattr(value, "set_rng_state"):  # As torch.cuda has.
        kind = f"PyTorch, {getattr(value, '__name__', '').removeprefix('torch.')}"
        return _Generator(kind, value.get_rng_state, value.set_rng_state)
    return None
