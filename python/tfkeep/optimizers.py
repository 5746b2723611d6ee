"""Optimizers with Keras 3's keywords, defaults and arithmetic, which step arrays in place."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from tfkeep import _core
from tfkeep._arrays import Array, ArrayLike, pinned
from tfkeep._autograd import mark_changed
from tfkeep.errors import InvalidArgumentError

Schedule: TypeAlias = Callable[[int], float] | Callable[[], float]
# A dict also gives the weights their names.
Weights: TypeAlias = Iterable[ArrayLike] | Mapping[str, ArrayLike]

_CLIPPING = ("clipnorm", "clipvalue", "global_clipnorm")
_AVERAGING = ("use_ema", "ema_momentum", "ema_overwrite_frequency")
_SCALING = ("loss_scale_factor", "gradient_accumulation_steps")
_SHARED = ("weight_decay", *_CLIPPING, *_AVERAGING, *_SCALING)
_FLAGS = {"nesterov", "amsgrad", "centered", "use_ema"}
_COUNTS = {"ema_overwrite_frequency", "gradient_accumulation_steps"}


class IndexedSlices(NamedTuple):
    """A sparse gradient: a row of `values` for each index. An index may be repeated."""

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


def _listed(arrays: Weights) -> list[ArrayLike]:
    return list(arrays.values() if isinstance(arrays, Mapping) else arrays)


def _of_the_step(schedule: Callable[..., float]) -> Callable[[int], float]:
    """Keras calls a plain function without the step."""
    try:
        inspect.signature(schedule).bind(0)
    except TypeError:
        return lambda _: schedule()
    except ValueError:  # A built-in function may have no signature.
        pass
    return schedule


class _Followed:
    """What the library calls for a rate. It lasts, while another thread may replace a schedule."""

    schedule: Callable[[int], float]

    def __call__(self, steps: int) -> float:
        return self.schedule(steps)


def _numbers(settings: Mapping[str, float | None]) -> dict[str, float]:
    return {key: float(value) for key, value in settings.items() if value is not None}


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

    All take `weight_decay`; one of `clipnorm`, `clipvalue` and `global_clipnorm`; `use_ema`, with
    `ema_momentum` and `ema_overwrite_frequency`; `loss_scale_factor`; and
    `gradient_accumulation_steps`. Each setting is also an attribute. `learning_rate` may be a
    function of the number of steps taken, or of nothing.

    With `loss_scale`, gradients are divided by it, a step whose gradients are not finite is
    skipped, and 16-bit weights keep a float32 original (`master_weights`). "dynamic" is Keras's
    LossScaleOptimizer. With `lazy`, a sparse gradient is summed by row and changes only its rows.
    """

    # The settings after `learning_rate`, in the order of Keras's signature.
    _settings: ClassVar[tuple[str, ...]] = _SHARED

    def __init__(
        self,
        learning_rate: float | Schedule | None = None,
        *in_order: float | None,
        loss_scale: float | Literal["dynamic"] | DynamicLossScale | None = None,
        master_weights: bool | None = None,
        lazy: bool = False,
        name: str | None = None,
        **settings: float | None,
    ) -> None:
        kind = next(each.__name__ for each in type(self).__mro__ if each.__module__ == __name__)
        if len(in_order) > len(self._settings):
            raise TypeError(f"{kind}() got too many positional arguments")
        settings = dict(**dict(zip(self._settings, in_order, strict=False)), **settings)
        if settings.pop("decay", None) is not None:
            warnings.warn("`decay` is ignored, as in Keras 3; use a schedule", stacklevel=2)
        if kind == "AdamW" and settings.get("weight_decay", 0) is None:
            raise ValueError("AdamW needs a weight_decay; give 0 for none")
        settings["learning_rate"] = None if callable(learning_rate) else learning_rate
        scale = None
        if loss_scale == "dynamic":
            scale = _core.LossScale.dynamic(*DynamicLossScale())
        elif isinstance(loss_scale, DynamicLossScale):
            scale = _core.LossScale.dynamic(*loss_scale)
        elif loss_scale is not None:
            scale = _core.LossScale.fixed(float(loss_scale))
        self.name = name or kind.lower()
        self._native = _core.Optimizer(
            kind, _numbers(settings), scale, master_weights, bool(lazy), self.name
        )
        self._beyond_keras = dict(
            loss_scale=loss_scale, master_weights=master_weights, lazy=lazy or None
        )
        self._weights: list[ArrayLike] = []
        self._memory: list[ArrayLike] = []  # Of each weight, when it was built.
        self._names: list[object] = []
        self._exempt_names: list[str] = []
        self._schedule: Callable[[int], float] | None = None
        self._followed = _Followed()
        if callable(learning_rate):
            self.learning_rate = learning_rate

    def __getattr__(self, name: str) -> Any:
        if name not in self._settings:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        value = self._native.settings().get(name)
        if name in _FLAGS:
            return bool(value)
        if value is None:
            return 0.99 if name == "ema_momentum" else None
        return int(value) if name in _COUNTS else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._settings or "_native" not in vars(self):
            return super().__setattr__(name, value)
        if name == "weight_decay":
            value = value or 0  # None would bring AdamW's default back.
        self._native.set_settings(_numbers({**self._native.settings(), name: value}))

    def get_config(self) -> dict[str, Any]:
        """The arguments that make such an optimizer: Keras's, and tfkeep's own if they are set."""
        return {
            "name": self.name,
            "learning_rate": self._schedule or self.learning_rate,
            **{name: getattr(self, name) for name in self._settings},
            **{name: value for name, value in self._beyond_keras.items() if value is not None},
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """From what get_config() gives, here or in Keras, whose LossScaleOptimizer may wrap it."""
        if "inner_optimizer" not in config:
            return cls(**config)
        scale = DynamicLossScale(config["initial_scale"], config["dynamic_growth_steps"])
        return cls(**config["inner_optimizer"]["config"], loss_scale=scale)

    def build(self, weights: Weights) -> None:
        """Create the slots, which a Checkpoint needs. Weights are known by their memory."""
        names = list(weights) if isinstance(weights, Mapping) else None
        weights = _listed(weights)
        if not self._weights:
            self._names = [*(names or (getattr(each, "name", None) for each in weights))]
        exempt = self._named(self._exempt_names, weights)
        memory = [pinned(each) for each in weights]
        self._native.build(memory)
        self.exclude_from_weight_decay(exempt)
        self._memory = memory
        self._weights = weights  # Last, since other threads then step without building.

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, ArrayLike]]) -> Step:
        """Take one step. A gradient is an array, a sparse one, or None to skip its weight."""
        pairs = list(grads_and_vars)
        return self._step([_rows_if_sparse(each[0]) for each in pairs], [each[1] for each in pairs])

    def apply(self, grads: Iterable[Any], trainable_variables: Weights | None = None) -> Step:
        """The same from two lists. By default the weights are all those it was built with."""
        gradients = list(grads)
        if not gradients:
            return Step(False, None)
        if trainable_variables is None:
            if not self.built:
                raise ValueError("build() the optimizer first, or pass the weights too")
            trainable_variables = self._weights
        elif isinstance(trainable_variables, Mapping) and not self.built:
            self.build(trainable_variables)
        return self._step(
            [_rows_if_sparse(each) for each in gradients], _listed(trainable_variables)
        )

    def _step(self, gradients: list[Any], weights: list[ArrayLike]) -> Step:
        if not self._weights:
            self.build(weights)
        step = Step(*self._native.apply(gradients, weights))
        mark_changed(weights)
        # The averages also overwrite the weights that were left out of this step.
        if len(weights) < len(self._weights) and self.ema_overwrite_frequency:
            mark_changed(self._weights)
        return step

    def exclude_from_weight_decay(
        self, var_list: Iterable[ArrayLike] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Exempt these weights too, before or after build().

        `var_names` are regular expressions to search for in the weights' names: their keys in a
        dict that is given to build(), or their attribute `name`.
        """
        patterns = [var_names] if isinstance(var_names, str) else list(var_names or ())
        named = self._named(patterns, self._weights)
        for weight in [*(() if var_list is None else var_list), *named]:
            self._native.exclude_from_weight_decay(pinned(weight))
        self._exempt_names += patterns

    def _track(self, parent: _core.Trackable, name: str) -> None:
        for index, (weight, memory) in enumerate(zip(self._weights, self._memory, strict=False)):
            if weight is not memory and weight.data_ptr() != memory.data_ptr():
                raise InvalidArgumentError(
                    f"weight {index} of {name} has been given other memory since build(), as by "
                    "model.to() or an assignment to .data; build a new optimizer"
                )
        self._native.track(parent, name)

    def _named(self, patterns: list[str], weights: list[ArrayLike]) -> list[ArrayLike]:
        """Those of `weights` whose names match."""
        if not patterns or not weights:
            return []
        names = [each for each in self._names if isinstance(each, str)]
        if len(names) < len(weights):
            raise ValueError(
                "var_names needs weights with names: pass a dict to build(), or use var_list"
            )
        return [
            weight
            for name, weight in zip(names, weights, strict=False)
            if any(re.search(pattern, name) for pattern in patterns)
        ]

    def finalize_variable_values(self, var_list: Weights | None = None) -> None:
        """With `use_ema`, give the weights, or arrays that stand for them, their averages."""
        targets = self._weights if var_list is None else _listed(var_list)
        if self.use_ema:
            self._native.finalize(targets)
            mark_changed(targets)

    @property
    def variables(self) -> list[Array]:
        """The counter, the rate and the slots in Keras's order: views, or copies from a GPU."""
        return self._native.variables()

    def set_weights(self, weights: Iterable[ArrayLike]) -> None:
        """Assign `variables`."""
        self._native.set_variables(list(weights))

    def slots(self, weight: ArrayLike) -> dict[str, Array]:
        """A weight's state by name: views, or copies from a GPU."""
        return self._native.slots(weight)

    def scale_loss(self, loss: Any) -> Any:
        """The loss to differentiate."""
        return loss * self.loss_scale

    @property
    def built(self) -> bool:
        """Whether the slots exist."""
        return self._native.built()

    @property
    def lazy(self) -> bool:
        """Whether a sparse gradient changes only its own rows."""
        return bool(self._beyond_keras["lazy"])

    @property
    def iterations(self) -> int:
        """How many steps have been applied."""
        return self._native.iterations()

    @property
    def loss_scale(self) -> float:
        """What the next gradients will be divided by."""
        return self._native.loss_scale()

    @property
    def learning_rate(self) -> float:
        """For the next step. Setting it replaces a schedule."""
        return self._native.learning_rate()

    @learning_rate.setter
    def learning_rate(self, rate: float | Schedule) -> None:
        if callable(rate):
            self._schedule = self._followed.schedule = _of_the_step(rate)
            self._native.follow_schedule(self._followed)
        else:
            self._schedule = None
            self._native.drop_schedule()
            self._native.set_learning_rate(rate)


class SGD(Optimizer):
    """Gradient descent, with `momentum` and `nesterov`."""

    _settings = ("momentum", "nesterov", *_SHARED)


class Adam(Optimizer):
    """Adam, with `beta_1`, `beta_2`, `epsilon` and `amsgrad`."""

    _settings = ("beta_1", "beta_2", "epsilon", "amsgrad", *_SHARED)


class AdamW(Optimizer):
    """Adam with a `weight_decay` of 0.004 by default."""

    _settings = ("weight_decay", "beta_1", "beta_2", "epsilon", "amsgrad", *_SHARED[1:])


class Adamax(Optimizer):
    """Adamax, with `beta_1`, `beta_2` and `epsilon`."""

    _settings = ("beta_1", "beta_2", "epsilon", *_SHARED)


class Adagrad(Optimizer):
    """Adagrad, with `initial_accumulator_value` and `epsilon`."""

    _settings = ("initial_accumulator_value", "epsilon", *_SHARED)


class Adadelta(Optimizer):
    """Adadelta, with `rho` and `epsilon`."""

    _settings = ("rho", "epsilon", *_SHARED)


class RMSprop(Optimizer):
    """RMSprop, with `rho`, `momentum`, `epsilon` and `centered`."""

    _settings = ("rho", "momentum", "epsilon", "centered", *_SHARED)


class Ftrl(Optimizer):
    """Follow the regularized leader, with Keras's keywords for its powers and strengths."""

    _settings = (
        "learning_rate_power",
        "initial_accumulator_value",
        "l1_regularization_strength",
        "l2_regularization_strength",
        "l2_shrinkage_regularization_strength",
        "beta",
        *_SHARED,
    )
