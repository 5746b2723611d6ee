"""The ways in which an optimizer is Keras's, one at a time."""

import runpy

import ml_dtypes
import numpy as np
import pytest
import tfkeep
from tfkeep import optimizers, raw_ops
from tfkeep.optimizers import IndexedSlices

from tests.python.helpers import assert_same
from tests.support import TESTDATA
from tests.support.checkpoints import VALUE
from tests.support.optimizers import keras_module

START = np.float32([[1, 2], [3, 4], [5, 6]])
GRADIENT = np.float32([[0.5, -1], [2, 0.25], [-3, 1]])


def keras_state(tf, optimizer, dtype="float32"):
    variable = tf.keras.Variable(START, dtype=dtype)
    optimizer.build([variable])
    return variable, tf.train.Checkpoint(w=variable, optimizer=optimizer)


def our_state(optimizer, dtype=np.float32):
    weight = START.astype(dtype)
    optimizer.build([weight])
    return weight, tfkeep.Checkpoint(w=weight, optimizer=optimizer)


def step_both(tf, ours, theirs, gradient=GRADIENT):
    ours.apply([gradient])
    if isinstance(gradient, IndexedSlices):
        gradient = tf.IndexedSlices(*map(tf.constant, [*gradient, START.shape]))
    else:
        gradient = tf.constant(gradient)
    theirs.apply([gradient])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Adam", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {}), ("Adagrad", {"weight_decay": 0.1})],
)
def test_a_row_that_was_last_used_20_steps_ago_fares_as_in_keras(name, settings, tf):
    ours, theirs = (
        getattr(each, name)(0.1, **settings) for each in (optimizers, tf.keras.optimizers)
    )
    weight, variable = our_state(ours)[0], keras_state(tf, theirs)[0]
    for ids in [[0, 1, 0]] + 20 * [[1, 2, 1]]:
        step_both(tf, ours, theirs, IndexedSlices(GRADIENT, ids))
    np.testing.assert_allclose(weight, variable.numpy(), 1e-5, 1e-5)


def test_a_lazy_step_is_pytorchs_sparse_adam(torch):
    table = torch.nn.Parameter(torch.tensor(START))
    ours, theirs = optimizers.Adam(0.1, lazy=True), torch.optim.SparseAdam([table], 0.1, eps=1e-7)
    weight = our_state(ours)[0]
    for ids in [[0, 1, 0]] + 20 * [[1, 2, 1]]:
        table.grad = torch.sparse_coo_tensor([ids], GRADIENT, START.shape, check_invariants=True)
        ours.apply([table.grad])
        theirs.step()
    np.testing.assert_allclose(weight, table.tolist(), 1e-4)


def test_a_model_under_mixed_float16_resumes_in_both_directions(tf, tmp_path):
    def compiled():
        layer = tf.keras.layers.Dense(2, use_bias=False, dtype="mixed_float16")
        model = tf.keras.Sequential([tf.keras.Input((3,)), layer])
        wrapper = tf.keras.optimizers.LossScaleOptimizer(tf.keras.optimizers.SGD(0.125), 8.0)
        model.compile(wrapper, "mse")
        model.train_on_batch(np.ones((1, 3)), np.ones((1, 2)))
        return layer, wrapper, tf.train.Checkpoint(layer=layer, optimizer=wrapper)

    layer, theirs, their_state = compiled()
    kernel, ours = np.zeros((3, 2), np.float32), optimizers.SGD(1.0, loss_scale="dynamic")
    ours.build([kernel])
    state = tfkeep.Checkpoint(layer={"_kernel": kernel}, optimizer=ours)
    state.restore(their_state.save(tmp_path / "theirs")).assert_consumed()
    assert (ours.learning_rate, ours.loss_scale, ours.iterations) == (0.125, 8, 1)
    step_both(tf, ours, theirs)
    np.testing.assert_allclose(kernel, layer.kernel.numpy(), 1e-6)

    ours.apply([GRADIENT * np.inf])
    ours.learning_rate = 0.5
    layer, theirs, their_state = compiled()
    their_state.restore(str(state.save(tmp_path / "ours"))).assert_consumed()
    assert [float(theirs.learning_rate), float(theirs.dynamic_scale)] == [0.5, 4]
    assert int(theirs.iterations) == 2
    assert_same(layer.kernel.numpy(), kernel)


def test_state_moves_between_optimizers_with_and_without_a_loss_scale(tf, tmp_path):
    wrapped = tf.keras.optimizers.LossScaleOptimizer(tf.keras.optimizers.Adam(0.125), 1.0)
    their_state = keras_state(tf, wrapped)[1]
    wrapped.apply([tf.constant(GRADIENT)])
    prefix = their_state.save(tmp_path / "wrapped")
    for loss_scale in [None, 1.0, "dynamic"]:
        ours, plain = optimizers.Adam(loss_scale=loss_scale), tf.keras.optimizers.Adam()
        state = our_state(ours)[1]
        state.restore(prefix)
        status = keras_state(tf, plain)[1].restore(str(state.save(tmp_path / "ours")))
        status.assert_existing_objects_matched().expect_partial()
        for found, expected in zip(plain.variables, wrapped.inner_optimizer.variables, strict=True):
            assert_same(found.numpy(), expected.numpy())


def test_keras_2s_state_resumes_with_its_loss_scale(tf, tmp_path):
    import tf_keras

    variable, ours = tf.Variable(START, name="w"), optimizers.Adam(loss_scale="dynamic")
    theirs = tf_keras.mixed_precision.LossScaleOptimizer(
        keras_module("keras2").Adam(0.1), initial_scale=4
    )
    theirs.apply_gradients([(tf.constant(GRADIENT), variable)])
    weight, state = our_state(ours)
    state.restore(tf.train.Checkpoint(w=variable, optimizer=theirs).save(tmp_path / "c"))
    ours.apply([ours.loss_scale * -GRADIENT])
    theirs.apply_gradients([(tf.constant(-GRADIENT), variable)])
    assert ours.loss_scale == 4
    np.testing.assert_allclose(weight, variable.numpy(), 1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "ours", "message"),
    [
        ("Lamb", {}, optimizers.Adam, 'named "lamb'),
        ("ScheduleFreeAdamW", {}, optimizers.AdamW, 'named "schedule_free'),
        ("Ftrl", {}, optimizers.Adagrad, "is Ftrl in the checkpoint"),
        ("Adam", {"amsgrad": True}, optimizers.Adam, "_velocity_hats"),
        ("SGD", {"momentum": 0.9}, optimizers.SGD, "momentums"),
    ],
)
def test_the_state_of_another_optimizer_is_refused(name, settings, ours, message, tf, tmp_path):
    variable, their_state = keras_state(tf, getattr(tf.keras.optimizers, name)(**settings))
    variable.assign(GRADIENT)
    weight, state = our_state(ours())
    with pytest.raises(ValueError, match=message):
        state.restore(their_state.save(tmp_path / "c"))
    assert_same(weight, START)


def test_an_optimizer_with_a_name_resumes_under_that_name(tf, tmp_path):
    prefix = keras_state(tf, tf.keras.optimizers.Adam(0.5, name="critic"))[1].save(tmp_path / "c")
    ours = optimizers.Adam(name="critic")
    our_state(ours)[1].restore(prefix).assert_consumed()
    assert ours.learning_rate == 0.5
    stepped = tfkeep.apply_to_checkpoint(prefix, {"w": GRADIENT}, "adam", name="critic")
    ours.apply([GRADIENT])
    assert_same(stepped["optimizer/_variables/2" + VALUE], ours.variables[2])


@pytest.mark.parametrize(
    "settings",
    [{"clipnorm": 0}, {"clipvalue": 0}, {"global_clipnorm": 0}, {"clipnorm": -1}, {"decay": 1.0}],
)
@pytest.mark.filterwarnings("ignore:.*`decay`")
def test_a_setting_that_keras_ignores_is_ignored(settings, tf):
    ours, theirs = optimizers.SGD(0.1, **settings), tf.keras.optimizers.SGD(0.1, **settings)
    weight, variable = our_state(ours)[0], keras_state(tf, theirs)[0]
    for _ in range(2):
        step_both(tf, ours, theirs)
    np.testing.assert_allclose(weight, variable.numpy(), 1e-6)


def test_weights_are_excluded_from_decay_by_name(tf):
    names = ["kernel", "bias", "norm_gamma"]
    weights = {name: START.copy() for name in names}
    variables = [tf.keras.Variable(START, name=name) for name in names]
    ours, theirs = optimizers.AdamW(0.1, 0.5), tf.keras.optimizers.AdamW(0.1, 0.5)
    for optimizer, trained in [(ours, weights), (theirs, variables)]:
        optimizer.exclude_from_weight_decay(var_names=["bias", "^norm"])
        optimizer.apply(3 * [tf.constant(GRADIENT)], trained)
    np.testing.assert_allclose([*weights.values()], [each.numpy() for each in variables], 1e-5)

    unnamed = optimizers.AdamW()
    unnamed.exclude_from_weight_decay(var_names=["bias"])
    with pytest.raises(ValueError, match="pass a dict"):
        unnamed.build([START.copy()])


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSprop", "Ftrl"]
)
def test_arguments_defaults_and_configs_are_keras_s(name, tf):
    for arguments in [(0.125,), (0.125, 0.0, 0.25 if name != "SGD" else True)]:
        theirs = getattr(tf.keras.optimizers, name)(*arguments, name="o").get_config()
        ours = getattr(optimizers, name)(*arguments, name="o")
        assert ours.get_config() == theirs == type(ours).from_config(theirs).get_config()


def test_settings_and_variables_can_be_assigned_between_steps(tf):
    ours, theirs = optimizers.Adam(lambda: 0.1), tf.keras.optimizers.Adam(lambda: 0.1)
    weight, variable = our_state(ours)[0], keras_state(tf, theirs)[0]
    for optimizer in (ours, theirs):
        optimizer.beta_1, optimizer.weight_decay = 0.5, 0.25
        optimizer.set_weights([np.int64(5), GRADIENT, START])
    step_both(tf, ours, theirs)
    np.testing.assert_allclose(weight, variable.numpy(), 1e-5)
    with pytest.raises(ValueError, match="other slots"):
        ours.amsgrad = True


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("lazy", [False, True])
def test_restored_or_assigned_16_bit_weights_count(dtype, lazy, tmp_path):
    weight, ones = np.zeros((2, 1), dtype), np.ones((2, 1), dtype)
    optimizer = optimizers.SGD(0.5, loss_scale=1.0, use_ema=True, ema_momentum=0, lazy=lazy)
    checkpoint = tfkeep.Checkpoint(w=weight)
    optimizer.apply([ones], [weight])
    best = checkpoint.save(tmp_path / "best")
    optimizer.apply([8 * ones])
    checkpoint.restore(best)
    optimizer.apply([ones])
    assert weight.tolist() == [[-1], [-1]]
    weight[:] = 4
    optimizer.apply([IndexedSlices(ones[:1], [0])])
    optimizer.finalize_variable_values()
    assert weight.tolist() == [[3.5], [4]]


@pytest.mark.parametrize("loss_scale", [None, 1.0, optimizers.DynamicLossScale(1)])
def test_16_bit_training_resumes_exactly_and_can_be_stepped_in_a_checkpoint(loss_scale, tmp_path):
    def fresh():
        optimizer = optimizers.Adam(0.01, loss_scale=loss_scale)
        return optimizer, *our_state(optimizer, ml_dtypes.bfloat16)

    optimizer, weight, state = fresh()
    optimizer.apply([GRADIENT / 3])
    weight[0, 0] = 7
    prefix = state.save(tmp_path / "c")
    resumed = fresh()
    resumed[2].restore(prefix).assert_consumed()
    stepped = fresh()
    tfkeep.save_checkpoint(
        tmp_path / "stepped", tfkeep.apply_to_checkpoint(prefix, {"w": GRADIENT}, "adam")
    )
    stepped[2].restore(tmp_path / "stepped").assert_consumed()
    for each in (optimizer, resumed[0]):
        each.apply([GRADIENT])
    for other, other_weight, _ in (resumed, stepped):
        assert_same(other_weight, weight)
        assert other.iterations == 2
        for name, slot in optimizer.slots(weight).items():
            assert_same(other.slots(other_weight)[name], slot)


def finalized(weight):
    optimizer = optimizers.SGD(use_ema=True)
    optimizer.apply([np.ones(1)], [weight])
    return optimizer.finalize_variable_values


def overwritten_by_its_average(weight):
    optimizer = optimizers.SGD(use_ema=True, ema_overwrite_frequency=1)
    other = np.ones(1)
    optimizer.build([weight, other])
    return lambda: optimizer.apply([np.ones(1)], [other])


@pytest.mark.parametrize(
    "prepare",
    [
        lambda w: lambda: raw_ops.ApplyGradientDescent(var=w, alpha=1.0, delta=np.float32([1])),
        lambda w: (
            lambda: raw_ops.SparseApplyAdagrad(
                var=np.float32([1]), accum=w, lr=1.0, grad=np.float32([1]), indices=[0]
            )
        ),
        finalized,
        overwritten_by_its_average,
    ],
)
def test_pytorch_notices_every_write_between_its_passes(prepare, torch):
    weight = torch.nn.Parameter(torch.ones(1))
    write = prepare(weight)
    loss = (weight * weight).sum()
    write()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


FORMAT_1 = TESTDATA / "format-1" / "optimizers"
OLD = runpy.run_path(FORMAT_1 / "make.py")


@pytest.mark.parametrize("case", OLD["CASES"])
def test_state_that_version_0_2_wrote_resumes_and_can_be_stepped(case, tf):
    name, dtype, settings, loss_scale = OLD["CASES"][case]
    theirs = getattr(tf.keras.optimizers, name)(OLD["RATE"], **settings)
    variable = tf.keras.Variable(OLD["START"])
    for step in range(OLD["STEPS"] + 1):
        theirs.apply([tf.constant(OLD["gradient"](step))], [variable])

    weight = np.zeros(OLD["START"].shape, dtype)
    ours = getattr(optimizers, name)(loss_scale=loss_scale, **settings)
    ours.build([weight])
    tfkeep.Checkpoint(w=weight, optimizer=ours).restore(FORMAT_1 / case).assert_consumed()
    gradient = OLD["gradient"](OLD["STEPS"])
    ours.apply([gradient * ours.loss_scale])
    assert ours.iterations == int(theirs.iterations)
    found = ours.slots(weight).get("master", weight)
    np.testing.assert_allclose(found, variable.numpy(), 1e-5)
    stepped = tfkeep.apply_to_checkpoint(FORMAT_1 / case, {"w": gradient}, name, **settings)
    assert_same(stepped["w" + VALUE], weight)


def test_state_that_ckpt_apply_created_in_version_0_2_can_be_stepped(tf):
    theirs, variable = tf.keras.optimizers.Adam(OLD["RATE"]), tf.keras.Variable(OLD["START"])
    for step in range(2):
        theirs.apply([tf.constant(OLD["gradient"](step))], [variable])
    gradients = {"w": OLD["gradient"](1)}
    stepped = tfkeep.apply_to_checkpoint(FORMAT_1 / "applied.safetensors", gradients, "adam")
    np.testing.assert_allclose(stepped["w"], variable.numpy(), 1e-5)
