"""The optimizer classes of each of TensorFlow's families, with settings that reach every branch."""

import numpy as np

from tests.support.checkpoints import GRAPH

FTRL = {
    "learning_rate_power": -0.6,
    "l1_regularization_strength": 0.01,
    "l2_regularization_strength": 0.1,
    "l2_shrinkage_regularization_strength": 0.05,
    "beta": 0.2,
}
IN_ALL_KERAS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.8, "clipvalue": 0.5}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "clipnorm": 1.0}),
    ("Adam", {"global_clipnorm": 1.0}),
    ("Adam", {"amsgrad": True, "beta_2": 0.5, "epsilon": 0.1}),
    ("Adamax", {"beta_1": 0.7, "epsilon": 0.1}),
    ("Adagrad", {"epsilon": 0.5}),
    ("Adadelta", {"rho": 0.8, "epsilon": 0.1}),
    ("RMSprop", {"epsilon": 0.1}),
    ("RMSprop", {"epsilon": 0.1, "centered": True}),
    ("RMSprop", {"epsilon": 0.1, "momentum": 0.7, "centered": True}),
    ("Ftrl", {}),
    ("Ftrl", FTRL),
]
IN_NEW_KERAS = [
    ("AdamW", {}),
    ("Adagrad", {"weight_decay": 0.3}),
    ("Adam", {"use_ema": True, "ema_momentum": 0.6}),
    ("SGD", {"use_ema": True, "ema_momentum": 0.6, "ema_overwrite_frequency": 3}),
]
SHAPES = {"a": (5, 3), "b": (7,)}


def random_tensors(seed, dtype=np.float32):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=shape).astype(dtype) for name, shape in SHAPES.items()}


def keras_module(family):
    import keras
    import tf_keras

    modules = {"keras3": keras.optimizers, "keras2": tf_keras.optimizers}
    return modules.get(family, tf_keras.optimizers.legacy)


def make_weights(tf, family, dtype=np.float32):
    import keras

    make = keras.Variable if family == "keras3" else tf.Variable
    values = random_tensors(0, dtype)
    return {name: make(value, name=name, dtype=value.dtype.name) for name, value in values.items()}


def step(tf, optimizer, weights, gradients):
    optimizer.apply_gradients([(tf.constant(gradients[name]), weights[name]) for name in gradients])


def assert_close(found, expected, tolerance=2e-6):
    assert set(found) == set(expected)
    for name in set(expected) - {GRAPH}:
        assert found[name].dtype == expected[name].dtype, name
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)
