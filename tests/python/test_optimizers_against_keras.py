"""Random runs that Keras starts, tfkeep continues, and Keras takes back, each from a checkpoint."""

from dataclasses import dataclass
from random import Random

import ml_dtypes
import numpy as np
import pytest
import tfkeep
from tfkeep import optimizers

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")

SHAPES = {"table": (6, 3), "bias": (5,)}
# Keras's 16-bit arithmetic makes NaNs with the default epsilon.
EPSILON = [0.01, 0.1]
ADAM = dict(beta_1=[0.5, 0.9], beta_2=[0.75, 0.99], epsilon=EPSILON)
CHOICES = {
    "SGD": dict(momentum=[0.0, 0.0, 0.5, 0.9], nesterov=[False, True]),
    "Adam": dict(ADAM, amsgrad=[False, True]),
    "AdamW": dict(ADAM, amsgrad=[False, True]),
    "Adamax": ADAM,
    "Adagrad": dict(initial_accumulator_value=[0.0, 0.1], epsilon=EPSILON),
    "Adadelta": dict(rho=[0.5, 0.95], epsilon=EPSILON),
    "RMSprop": dict(rho=[0.8, 0.9], momentum=[0.0, 0.5], centered=[False, True], epsilon=[0.5, 1]),
    "Ftrl": dict(
        learning_rate_power=[-0.5, -0.6, 0.0],
        l1_regularization_strength=[0.0, 0.1],
        l2_regularization_strength=[0.0, 0.1],
        l2_shrinkage_regularization_strength=[0.0, 0.05],
        beta=[0.0, 0.2],
    ),
}
EXTRAS = [
    [{}, {"weight_decay": 0.3}],
    [{}, {}, {"clipnorm": 1.5}, {"clipvalue": 0.5}, {"global_clipnorm": 2.0}, {"clipnorm": 0}],
    [
        {},
        {},
        {"use_ema": True, "ema_momentum": 0.6},
        {"use_ema": True, "ema_overwrite_frequency": 3},
    ],
    [{}, {}, {}, {}, {"gradient_accumulation_steps": 2}],
]
SCALE = 8.0
GROWTH_STEPS = 2


@dataclass
class Run:
    name: str
    settings: dict
    dtype: np.dtype
    scaling: str | None
    sparse: bool
    master_weights: bool

    @classmethod
    def drawn(cls, tf, random, name):
        settings = {key: random.choice(values) for key, values in CHOICES[name].items()}
        for extras in EXTRAS:
            settings |= random.choice(extras)
        schedule = tf.keras.optimizers.schedules.ExponentialDecay(0.2, 2, 0.7)
        settings["learning_rate"] = random.choice([0.03, 0.1, schedule])
        dtype = random.choice([np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
        scaling = random.choice([None, None, "fixed", "dynamic", "dynamic"])
        sparse = random.random() < 0.7
        # Keras cannot divide a sparse gradient by this.
        if scaling == "fixed" and not sparse:
            settings["loss_scale_factor"] = SCALE
        # Keras unscales into float32, which it cannot add to a 16-bit accumulator.
        if scaling == "dynamic" and np.dtype(dtype).itemsize == 2:
            settings.pop("gradient_accumulation_steps", None)
        return cls(name, settings, np.dtype(dtype), scaling, sparse, random.random() < 0.5)

    @property
    def is_narrow(self):
        return self.dtype.itemsize == 2

    def gradients(self, random, scale):
        """For each weight an array, rows with their ids, or None."""
        numbers = np.random.default_rng(random.getrandbits(32))
        ids = numbers.integers(SHAPES["table"][0] - 1, size=random.choice([1, 4, 7]))
        rows = numbers.normal(size=(len(ids), 3) if self.sparse else SHAPES["table"])
        bias = numbers.normal(size=SHAPES["bias"])
        if self.scaling == "dynamic" and random.random() < 0.2:
            # Of a repeated id's entries, Keras checks only the last.
            random.choice([rows, bias]).flat[-1] = random.choice([np.inf, np.nan])
        rows, bias = ((each * scale).astype(self.dtype) for each in (rows, bias))
        table = optimizers.IndexedSlices(rows, ids) if self.sparse else rows
        return [table, bias if random.random() < 0.85 else None]


class InKeras:
    def __init__(self, tf, run, dtype):
        self.tf, self.run, self.dtype = tf, run, np.dtype(dtype)
        self.weights = [
            tf.keras.Variable(
                np.cos(np.arange(np.prod(shape))).reshape(shape), dtype=self.dtype.name
            )
            for shape in SHAPES.values()
        ]
        self.optimizer = getattr(tf.keras.optimizers, run.name)(**run.settings)
        if run.scaling == "dynamic":
            self.optimizer = tf.keras.optimizers.LossScaleOptimizer(
                self.optimizer, SCALE, GROWTH_STEPS
            )
        self.optimizer.build(self.weights)
        self.variables = self.weights + self.optimizer.variables
        self.checkpoint = tf.train.Checkpoint(model=self.weights, optimizer=self.optimizer)

    @property
    def scale(self):
        if self.run.scaling == "dynamic":
            return float(self.optimizer.dynamic_scale)
        return SCALE if self.run.scaling else 1

    def step(self, gradients):
        # Where Keras has not been told of the scale, it gets the gradients without it.
        factor = float(self.optimizer.scale_loss(1.0)) / self.scale

        def converted(gradient):
            if isinstance(gradient, optimizers.IndexedSlices):
                return self.tf.IndexedSlices(
                    converted(gradient.values),
                    self.tf.constant(gradient.indices),
                    self.tf.constant(SHAPES["table"], "int64"),
                )
            if gradient is None:
                return None
            return self.tf.constant((gradient.astype(float) * factor).astype(self.dtype))

        self.optimizer.apply([converted(each) for each in gradients], self.weights)


def in_tfkeep(run):
    settings = dict(run.settings, master_weights=run.master_weights)
    if run.scaling == "dynamic":
        settings["loss_scale"] = optimizers.DynamicLossScale(SCALE, GROWTH_STEPS)
    elif run.scaling and "loss_scale_factor" not in settings:
        settings["loss_scale"] = SCALE
    weights = [np.zeros(shape, run.dtype) for shape in SHAPES.values()]
    optimizer = getattr(optimizers, run.name)(**settings)
    optimizer.build(weights)
    return weights, optimizer, tfkeep.Checkpoint(model=weights, optimizer=optimizer)


def assert_agree(found, variables, averaged_dtype=np.float32):
    """Within float32's errors, and one rounding of what has 16 bits or is an average of such."""
    for value, variable in zip(found, variables, strict=True):
        value, expected = np.asarray(value), variable.numpy().astype(float)
        relative = absolute = 2e-5
        if value.itemsize == 2:
            relative += float(ml_dtypes.finfo(value.dtype).eps)
        elif variable.path.endswith("_average"):
            absolute += float(ml_dtypes.finfo(averaged_dtype).eps)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(
            value.astype(float), expected, relative, absolute, err_msg=variable.path
        )


def without_wrappers_own(run, variables):
    """A LossScaleOptimizer starts with a counter and a rate that it never uses."""
    return variables[2:] if run.scaling == "dynamic" else variables


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("name", CHOICES)
def test_a_run_goes_from_keras_to_tfkeep_and_back(name, seed, tf, tmp_path):
    random = Random(f"{name} {seed}")
    run = Run.drawn(tf, random, name)
    print(run)
    first = InKeras(tf, run, run.dtype)
    for _ in range(random.randrange(4)):
        first.step(run.gradients(random, first.scale))
    weights, optimizer, checkpoint = in_tfkeep(run)
    checkpoint.restore(first.checkpoint.save(tmp_path / "keras")).assert_consumed()

    # tfkeep computes 16-bit steps in float32, so their judge is Keras with float32 variables.
    judge = InKeras(tf, run, np.float32) if run.is_narrow else first
    for variable, source in zip(judge.variables, first.variables, strict=True):
        variable.assign(source.numpy().astype(variable.dtype))
    for _ in range(4):
        assert optimizer.loss_scale == judge.scale
        gradients = run.gradients(random, judge.scale)
        optimizer.apply(gradients)
        judge.step(gradients)
        stepped_dtype = np.float32 if run.master_weights else run.dtype
        assert_agree(weights + optimizer.variables, judge.variables, stepped_dtype)
        if run.is_narrow and run.master_weights:
            assert_agree([optimizer.slots(each)["master"] for each in weights], judge.weights)
        elif run.is_narrow:
            for variable, weight in zip(judge.weights, weights, strict=True):
                variable.assign(weight.astype(np.float32))

    last = InKeras(tf, run, run.dtype)
    status = last.checkpoint.restore(str(checkpoint.save(tmp_path / "tfkeep")))
    if run.is_narrow:
        # Keras has no place for the float32 originals.
        status.assert_existing_objects_matched().expect_partial()
    else:
        status.assert_consumed()
        gradients = run.gradients(random, judge.scale)
        last.step(gradients)
        judge.step(gradients)
    assert_agree(
        *(
            side.weights + without_wrappers_own(run, side.optimizer.variables)
            for side in (last, judge)
        )
    )
