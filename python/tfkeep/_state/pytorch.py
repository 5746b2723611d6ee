"""What PyTorch's own classes need beyond their state dicts."""

import contextlib
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from tfkeep._arrays import dtype_name
from tfkeep._core import Purpose
from tfkeep._state.documents import is_optimizer_state
from tfkeep._state.holders import Fit, Holder, contrast
from tfkeep._state.nodes import own_name
from tfkeep._state.stored_arrays import Variable, memory_for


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
        buffers: dict[object, Any] = {}
        for key, theirs in stored.items():
            ours = present.get(key)
            if isinstance(ours, torch.Tensor) and ours.is_meta:
                fit.mismatched[key] = "is on the meta device (give it memory with to_empty())"
            elif str(key).startswith(scopes) and not _is_other_float(theirs, ours):
                continue
            elif key not in present:
                fit.mismatched[key] = "is in the checkpoint, but not in the program"
            elif not isinstance(ours, torch.Tensor) or key.endswith("_extra_state"):
                continue
            elif theirs != (variable := Variable(dtype_name(ours.dtype), tuple(ours.shape))):
                fit.mismatched[key] = f"is {contrast(theirs, variable)}"
            elif _can_be_read_into(ours):
                fit.targets[key] = ours
            elif _is_dense(ours):
                # Tied weights get one buffer, so that the library sees that they are tied.
                view = (ours.device, ours.data_ptr(), ours.stride(), variable)
                if view not in buffers:
                    buffers[view] = memory_for(variable, {"$": "tensor"}, key)
                fit.targets[key] = buffers[view]
        return fit


def _scopes_with_own_loading(model: Any) -> Iterator[str]:
    """Those of the modules that have code to resize, rename or convert their state."""
    if not _is_stock(model.load_state_dict):
        yield ""
    for name, module in model.named_modules(remove_duplicate=False):
        if module._load_state_dict_pre_hooks or not _is_stock(module._load_from_state_dict):
            yield name and f"{name}."


def _is_other_float(stored: Any, present: Any) -> bool:
    """Whether loading would convert between floats, which PyTorch does without a word."""
    if not isinstance(stored, Variable) or not _is_dense(present):
        return False
    dtypes = {stored.dtype, dtype_name(present.dtype)}
    return len(dtypes) == 2 and dtypes <= {"bfloat16", "float16", "float32", "float64"}


def _is_stock(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("torch.nn.")


def _is_dense(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided


def _can_be_read_into(tensor: Any) -> bool:
    return bool(
        _is_dense(tensor)
        and tensor.is_cpu
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
    )


class _Training(Holder):
    """State that only training needs. PyTorch would load that of any other class."""

    purpose = Purpose.OPTIMIZER

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.kind = _stock_class_of(value)

    def _fields(self) -> set[str]:
        return set(vars(self.value))

    def signature(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "class": type(self.value).__name__,
            "fields": sorted(self._fields()),
        }

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if fault := super().conflict(signature, stored):
            return fault
        # A class may have been renamed, or have got new fields. With both, it is another.
        ours = _Training.signature(self)
        if all(signature.get(key, ours[key]) != ours[key] for key in ("class", "fields")):
            return f"is {contrast(signature['class'], ours['class'])}"
        return None


def _stock_class_of(value: Any) -> str:
    """The nearest of PyTorch's own classes, and those of the schedulers that it chains."""
    name = next(
        each.__name__
        for each in type(value).__mro__
        if each.__module__.startswith(("torch.optim", "torch.amp"))
    )
    if name in ("SequentialLR", "ChainedScheduler"):
        return f"{name}({', '.join(map(_stock_class_of, value._schedulers))})"
    return name.removeprefix("_")  # _LRScheduler is the older name of LRScheduler.


class _Scheduler(_Training):
    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if "kind" not in signature and not (isinstance(stored, dict) and "_last_lr" in stored):
            return "is not a scheduler in the checkpoint"
        return super().conflict(signature, stored)

    def fit(self, stored: Any) -> Fit:
        return Fit()  # Its state is its attributes, to which PyTorch's releases add.


class _Optimizer(_Training):
    """PyTorch pairs state with weights by position alone, so their shapes and names are stored."""

    places_tensors = True

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._weights = [weight for group in value.param_groups for weight in group["params"]]
        self._names: list[str] = []
        self._known: set[str] = set()

    def learn_names(self, models: dict[str, Any]) -> None:
        known = {
            id(weight): own_name(path, name)
            for path, model in sorted(models.items())
            for name, weight in model.named_parameters()
        }
        self._names = [known.get(id(weight), "unnamed") for weight in self._weights]
        self._known = set(known.values())

    def _fields(self) -> set[str]:
        return set(self.value.defaults) - {"differentiable"}  # Which a load adds.

    def _dtypes(self) -> list[str]:
        return sorted(map(dtype_name, {weight.dtype for weight in self._weights}))

    def signature(self) -> dict[str, Any]:
        return super().signature() | {
            "shapes": list(map(_shape_of, self._weights)),
            "names": self._names,
            "dtypes": self._dtypes(),
        }

    def conflict(self, signature: dict[str, Any], stored: Any) -> str | None:
        if not is_optimizer_state(stored) and "shapes" not in signature:
            return "is not an optimizer in the checkpoint"
        if fault := super().conflict(signature, stored):
            return fault
        if is_optimizer_state(stored):
            theirs, ours = (
                [len(group["params"]) for group in groups]
                for groups in (stored["param_groups"], self.value.param_groups)
            )
            if theirs != ours:
                return f"has groups of {contrast(f'{theirs} weights', ours)}"
        return self._other_weight(signature)

    def _other_weight(self, signature: dict[str, Any]) -> str | None:
        shapes = zip(signature.get("shapes", ()), map(_shape_of, self._weights), strict=False)
        for index, (theirs, ours) in enumerate(shapes):
            if theirs != ours and None not in (theirs, ours):
                return f"has a weight {index} of shape {contrast(theirs, ours)}"
        for index, pair in enumerate(zip(signature.get("names", ()), self._names, strict=False)):
            # A name that the program lacks is of a model that was renamed, or is left out.
            if pair[0] != pair[1] and self._known.issuperset(pair):
                return f"has other weights, or another order: weight {index} is {contrast(*pair)}"
        return None

    def fit(self, stored: Any) -> Fit:
        return Fit()

    def load(self, state: Any, signature: dict[str, Any]) -> None:
        import torch

        # By default PyTorch rounds float32 state to the dtype of 16-bit weights.
        preserving = getattr(torch.optim, "preserve_state_dtype_on_load", contextlib.nullcontext)
        with preserving(signature.get("dtypes") == self._dtypes()):
            self.value.load_state_dict(state)
        for group in self.value.param_groups:
            if group.get("fused"):
                for weight in group["params"]:
                    _lay_out_like(weight, self.value.state.get(weight, {}))


def _lay_out_like(weight: Any, state: dict[str, Any]) -> None:
    """A fused step pairs the elements of a weight and its state by their order in memory."""
    for name, each in state.items():
        if _is_dense(each) and each.shape == weight.shape and each.stride() != weight.stride():
            state[name] = sys.modules["torch"].empty_like(weight, dtype=each.dtype).copy_(each)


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
