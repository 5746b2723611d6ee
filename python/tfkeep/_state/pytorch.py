"""What PyTorch's own classes need beyond their state dicts."""

import contextlib
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from tfkeep._arrays import dtype_name
from tfkeep._core import Purpose
from tfkeep._state.documents import is_optimizer_state
from tfkeep._state.holders import Fit, Holder
from tfkeep._state.stored_arrays import Variable


class _Model(Holder):
    turn = 0  # An optimizer looks at its weights, which a lazy module makes as it loads.
    is_model = True
    places_tensors = True

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        return None if isinstance(stored, dict) else "is not a model in the checkpoint"

    def load(self, state: Any, signature: dict[str, Any]) -> None:
        if not hasattr(state, "_metadata"):  # Or each module would take it for its first version's.
            state = OrderedDict(state)
            state._metadata = getattr(self.state(), "_metadata", None)
        self.value.load_state_dict(state)

    def fit(self, stored: Any) -> Fit:
        import torch

        present = self.state()
        fit = Fit(present=present)
        # Such a module judges its own state, and may clear its tensors before it copies that.
        scopes = tuple(_scopes_with_own_loading(self.value))
        fit.missing = [key for key in present if key not in stored and not key.startswith(scopes)]
        for key, theirs in stored.items():
            ours = present.get(key)
            if isinstance(ours, torch.Tensor) and ours.is_meta:
                fit.mismatched[key] = "is on the meta device (give it memory with to_empty())"
            elif str(key).startswith(scopes):
                continue
            elif key not in present:
                fit.mismatched[key] = "is in the checkpoint, but not in the program"
            elif not isinstance(ours, torch.Tensor) or key.endswith("_extra_state"):
                continue
            elif theirs != (variable := Variable(dtype_name(ours.dtype), tuple(ours.shape))):
                fit.mismatched[key] = f"is {theirs} in the checkpoint but {variable} in the program"
            elif _can_be_read_into(ours):
                fit.targets[key] = ours
        return fit


def _scopes_with_own_loading(model: Any) -> Iterator[str]:
    """Those of the modules that have code to resize, rename or convert their state."""
    if not _is_stock(model.load_state_dict):
        yield ""
    for name, module in model.named_modules(remove_duplicate=False):
        if module._load_state_dict_pre_hooks or not _is_stock(module._load_from_state_dict):
            yield name and f"{name}."


def _is_stock(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("torch.nn.")


def _can_be_read_into(tensor: Any) -> bool:
    import torch

    return bool(
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
    )


class _Training(Holder):
    """State that only training needs."""

    purpose = Purpose.OPTIMIZER

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        # Not a subclass's name, which its author may change.
        self.kind = next(
            each.__name__
            for each in type(value).__mro__
            if each.__module__.startswith(("torch.optim", "torch.amp"))
        )


class _Scheduler(_Training):
    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if "kind" not in signature and not (isinstance(stored, dict) and "_last_lr" in stored):
            return "is not a scheduler in the checkpoint"
        return super().conflict(signature, stored)

    def fit(self, stored: Any) -> Fit:
        return Fit()  # Its state is its attributes, to which PyTorch's releases add.


class _Optimizer(_Training):
    """PyTorch compares no shapes as it loads an optimizer, so the weights' are stored too."""

    places_tensors = True

    def _weights(self) -> list[list[Any]]:
        return [group["params"] for group in self.value.param_groups]

    def _dtypes(self) -> list[str]:
        return sorted(map(dtype_name, {each.dtype for group in self._weights() for each in group}))

    def signature(self) -> dict[str, Any]:
        shapes = [[_shape_of(each) for each in group] for group in self._weights()]
        return super().signature() | {"shapes": shapes, "dtypes": self._dtypes()}

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if not is_optimizer_state(stored) and "shapes" not in signature:
            return "is not an optimizer in the checkpoint"
        if (fault := super().conflict(signature, stored)) or "shapes" not in signature:
            return fault
        theirs, ours = signature["shapes"], self.signature()["shapes"]
        counts = [list(map(len, groups)) for groups in (theirs, ours)]
        if counts[0] != counts[1]:
            return "has groups of {} weights in the checkpoint but {} in the program".format(
                *counts
            )
        pairs = (
            pair for both in zip(theirs, ours, strict=True) for pair in zip(*both, strict=True)
        )
        for index, shapes in enumerate(pairs):
            if None not in shapes and shapes[0] != shapes[1]:
                how = "{} in the checkpoint but {} in the program".format(*shapes)
                return f"has a weight {index} of shape {how}"
        return None

    def fit(self, stored: Any) -> Fit:
        return Fit()

    def load(self, state: Any, signature: dict[str, Any]) -> None:
        import torch

        # By default PyTorch rounds float32 state to the dtype of 16-bit weights.
        preserving = getattr(torch.optim, "preserve_state_dtype_on_load", contextlib.nullcontext)
        with preserving(signature.get("dtypes") == self._dtypes()):
            self.value.load_state_dict(state)


def _shape_of(weight: Any) -> list[int] | None:
    return None if sys.modules["torch"].nn.parameter.is_lazy(weight) else list(weight.shape)


def holder_of(value: Any) -> Holder:
    """For anything that has a state dict."""
    if (torch := sys.modules.get("torch")) is None:
        return Holder(value)
    if isinstance(value, torch.nn.Module):
        return _Model(value)
    if isinstance(value, torch.optim.Optimizer):
        return _Optimizer(value)
    if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
        return _Scheduler(value)
    return _Training(value) if isinstance(value, torch.amp.GradScaler) else Holder(value)
