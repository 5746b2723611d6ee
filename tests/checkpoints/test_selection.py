"""Edits must choose the tensors that a user means, however a Keras version spells their keys."""

import numpy as np
import pytest

from tests.checkpoints.test_edits import (
    build_model,
    build_optimizer,
    edited,
    library_of,
    train,
    trained,
    values,
)
from tests.support import error_of, tfkeep_json
from tests.support.checkpoints import GRAPH, VALUE, load


@pytest.mark.parametrize("options", [["--include", "model"], ["--exclude", "optimizer"]])
@pytest.mark.parametrize("family", ["legacy", "keras2", "keras3"])
def test_the_model_without_its_optimizer_has_all_its_weights(family, options, tf, tmp_path):
    model, _, prefix = trained(tf, family, tmp_path)
    fresh = build_model(family)
    status = tf.train.Checkpoint(model=fresh).restore(edited(prefix, tmp_path, *options))
    status.assert_existing_objects_matched().expect_partial()
    assert values(fresh) == values(model)


@pytest.mark.parametrize("family", ["legacy", "keras3"])
def test_an_excluded_weight_takes_its_slots_along(family, tf, tmp_path):
    _, _, prefix = trained(tf, family, tmp_path)
    left = load(tf, edited(prefix, tmp_path, "--exclude", "head"))
    shapes = [tensor.shape for tensor in left.values()]
    assert (shapes.count((4, 2)), shapes.count((2,)), shapes.count((3, 4))) == (0, 0, 3)


def test_averages_are_not_used_before_the_first_step(tf, tmp_path):
    model, optimizer = build_model("keras3"), build_optimizer("keras3", use_ema=True)
    optimizer.build(model.trainable_variables)
    prefix = tf.train.Checkpoint(model=model, optimizer=optimizer).save(tmp_path / "ckpt")
    assert "no step" in error_of("ckpt", "convert", prefix, "--use-ema", "-o", tmp_path / "out")


@pytest.mark.parametrize("family", ["legacy", "keras2", "keras3"])
def test_a_cast_takes_a_scalar_weights_slots_along(family, tf, tmp_path):
    def program(dtype):
        make = library_of(family).Variable if family == "keras3" else tf.Variable
        weight, optimizer = make(1.0, dtype=dtype, name="w"), build_optimizer(family)
        optimizer.apply_gradients([(tf.constant(0.5, dtype), weight)])
        return tf.train.Checkpoint(w=weight, optimizer=optimizer).save(tmp_path / dtype)

    ours = load(tf, edited(program("float32"), tmp_path, "--cast", "float16"))
    theirs = load(tf, program("float16"))
    assert {key: ours[key].dtype for key in theirs} == {key: theirs[key].dtype for key in theirs}


def test_a_cast_leaves_a_metric_alone(tf, tmp_path):
    metric = library_of("keras2").metrics.Mean()
    metric.update_state(np.ones(70001, np.float32))
    prefix = tf.train.Checkpoint(w=tf.Variable([1.0]), loss=metric).write(str(tmp_path / "ckpt"))
    cast = load(tf, edited(prefix, tmp_path, "--cast", "float16"))
    assert cast.pop("w" + VALUE).dtype == np.float16
    assert [value for key, value in cast.items() if key != GRAPH] == [70001, 70001]


def test_gradients_may_be_named_by_keras_3s_paths(tf, tmp_path):
    keras = library_of("keras3")

    class Net(keras.Model):
        def __init__(self):
            super().__init__(name="net")
            self.first, self.second = keras.layers.Dense(3), keras.layers.Dense(3)

        def call(self, inputs):
            return self.second(self.first(inputs))

    model, optimizer = Net(), build_optimizer("keras3")
    train(tf, model, optimizer)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    weights, random = model.trainable_variables, np.random.default_rng(0)
    gradients = {weight.path: random.normal(size=weight.shape).astype("f4") for weight in weights}
    np.savez(tmp_path / "g.npz", **gradients)
    files = ["--gradients", tmp_path / "g.npz", "-o", tmp_path / "ours"]
    tfkeep_json(
        "ckpt", "apply", checkpoint.write(str(tmp_path / "a")), *files, "--optimizer", "adam"
    )
    optimizer.apply(list(gradients.values()), weights)
    expected = model.get_weights()
    checkpoint.read(str(tmp_path / "ours")).assert_consumed()
    for ours, theirs in zip(model.get_weights(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
