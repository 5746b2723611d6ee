"""Optimizers with Keras 3's keywords, defaults and arithmetic, which step arrays in place."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from tfkeep import _core
from tfkeep._arrays import Array, ArrayLike
from tfkeep._process import Lock


class IndexedSlices(NamedTuple):
    """A sparse gradient: a row of `values` for each index. Only those rows change."""

    values: ArrayLike
    indices: ArrayLike


def _rows_if_sparse(gradient: Any) -> Any:
    """TensorFlow's and PyTorch's sparse gradients as IndexedSlices."""
    if not hasattr(gradient, "indices") or isinstance(gradient, tuple):
        return gradient
    if not callable(gradient.indices):
        return IndexedSlices(gradient.values, gradient.indices)
    if not gradient.is_sparse:
        return gradient
    if gradient.sparse_dim() > 1:
        return gradient.to_dense()
    return IndexedSlices(gradient._values(), gradient._indices()[0])


class DynamicLossScale(NamedTuple):
    """A scale that grows after `growth_steps` good steps in a row, and shrinks at a bad one."""

    initial: float = 32768
    growth_steps: int = 2000
    multiplier: float = 2


class Step(NamedTuple):
    """Whether the gradients were applied, and their joint norm if a setting needed it."""

    applied: bool
    global_norm: float | None


class Optimizer:
    """What all the optimizers share. A step is one pass over memory, on all cores or on a GPU.

    All take `weight_decay`; one of `clipnorm`, `clipvalue` and `global_clipnorm`; and `use_ema`,
    with `ema_momentum` and `ema_overwrite_frequency`. `learning_rate` may be a function of the
    number of steps taken. With `loss_scale`, gradients are divided by it, a step whose gradients
    are not finite is skipped, and 16-bit weights keep a float32 original (`master_weights`).
    """

    def __init__(
        self,
        learning_rate: float | Callable[[int], float] | None = None,
        *,
        loss_scale: float | Literal["dynamic"] | DynamicLossScale | None = None,
        master_weights: bool | None = None,
        name: str | None = None,
        **settings: float | None,
    ) -> None:
        kind = next(each.__name__ for each in type(self).__mro__ if each.__module__ == __name__)
        self.name = name or kind.lower()
        self._schedule = learning_rate if callable(learning_rate) else None
        settings["learning_rate"] = None if callable(learning_rate) else learning_rate
        given = {key: float(value) for key, value in settings.items() if value is not None}
        scale = None
        if loss_scale == "dynamic":
            scale = _core.LossScale.dynamic(*DynamicLossScale())
        elif isinstance(loss_scale, DynamicLossScale):
            scale = _core.LossScale.dynamic(*loss_scale)
        elif loss_scale is not None:
            scale = _core.LossScale.fixed(float(loss_scale))
        self._native = _core.Optimizer(kind, given, scale, master_weights)
        if self._schedule:
            self._native.follow_schedule(self._schedule)
        self._lock = Lock()

    def build(self, weights: Iterable[ArrayLike]) -> None:
        """Create the slots, which a Checkpoint needs. Weights are known by their memory."""
        with self._lock:
            self._native.build(list(weights))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, ArrayLike]]) -> Step:
        """Take one step. A gradient is an array, a sparse one, or None to skip its weight."""
        pairs = list(grads_and_vars)
        gradients, weights = (
            [_rows_if_sparse(each[0]) for each in pairs],
            [each[1] for each in pairs],
        )
        with self._lock:
            step = Step(*self._native.apply(gradients, weights))
        if torch := sys.modules.get("torch"):
            # So that autograd refuses to differentiate with the old values.
            torch.autograd.graph.increment_version(
                [each for each in weights if isinstance(each, torch.Tensor)]
            )
        return step

    def exclude_from_weight_decay(self, var_list: Iterable[ArrayLike]) -> None:
        """Exempt these weights, before or after build()."""
        with self._lock:
            for weight in var_list:
                self._native.exclude_from_weight_decay(weight)

    def finalize_variable_values(self, var_list: object = None) -> None:
        """With `use_ema`, give every weight the value of its average."""
        with self._lock:
            self._native.finalize()

    def slots(self, weight: ArrayLike) -> dict[str, Array]:
        """A weight's state by name: views, or copies from a GPU."""
        with self._lock:
            return self._native.slots(weight)

    def scale_loss(self, loss: Any) -> Any:
        """The loss to differentiate."""
        return loss * self.loss_scale

    @property
    def built(self) -> bool:
        """Whether the slots exist."""
        with self._lock:
            return self._native.built()

    @property
    def iterations(self) -> int:
        """How many steps have been applied."""
        with self._lock:
            return self._native.iterations()

    @property
    def loss_scale(self) -> float:
        """What the next gradients will be divided by."""
        with self._lock:
            return self._native.loss_scale()

    @property
    def learning_rate(self) -> float:
        """For the next step. Setting it replaces a schedule."""
        with self._lock:
            return self._native.learning_rate()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        with self._lock:
            self._native.drop_schedule()
            self._schedule = None
            self._native.set_learning_rate(rate)


class SGD(Optimizer):
    """Gradient descent, with `momentum` and `nesterov`."""


class Adam(Optimizer):
    """Adam, with `beta_1`, `beta_2`, `epsilon` and `amsgrad`."""


class AdamW(Optimizer):
    """Adam with a `weight_decay` of 0.004 by default."""


class Adamax(Optimizer):
    """Adamax, with `beta_1`, `beta_2` and `epsilon`."""


class Adagrad(Optimizer):
    """Adagrad, with `initial_accumulator_value` and `epsilon`."""


class Adadelta(Optimizer):
    """Adadelta, with `rho` and `epsilon`."""


class RMSprop(Optimizer):
    """RMSprop, with `rho`, `momentum`, `epsilon` and `centered`."""


class Ftrl(Optimizer):
    """Follow the regularized leader, with Keras's keywords for its powers and strengths."""
