"""`ckpt apply` must leave what TensorFlow's own step would."""

import json

import numpy as np
import pytest

from tests.support import error_of, peak_megabytes, tfkeep, tfkeep_json
from tests.support.checkpoints import GRAPH, VALUE, bits, load, save
from tests.support.optimizers import (
    FTRL,
    IN_ALL_KERAS,
    IN_NEW_KERAS,
    assert_close,
    keras_module,
    make_weights,
    random_tensors,
    step,
)


def arguments(tmp_path, prefix, gradients, *options):
    np.savez(tmp_path / "gradients.npz", **gradients)
    files = ["--gradients", tmp_path / "gradients.npz", "-o", tmp_path / "ours", "--force"]
    return ["ckpt", "apply", prefix, *files, *options]


def as_options(settings):
    words = []
    for name, value in settings.items():
        words += ["--" + name.replace("_", "-"), *([] if value is True else [value])]
    return words


def trained(tf, tmp_path, family, optimizer, dtype=np.float32):
    weights = make_weights(tf, family, dtype)
    for seed in [1, 2]:
        step(tf, optimizer, weights, random_tensors(seed, dtype))
    checkpoint = tf.train.Checkpoint(optimizer=optimizer, frozen=tf.Variable([b"x"]), **weights)
    return weights, checkpoint, checkpoint.write(str(tmp_path / "before"))


def state_after(tf, tmp_path, checkpoint):
    return load(tf, checkpoint.write(str(tmp_path / "theirs")))


def check_step(tf, tmp_path, family, optimizer, options, names="ab", dtype=np.float32, scale=1):
    weights, checkpoint, prefix = trained(tf, tmp_path, family, optimizer, dtype)
    gradients = {name: random_tensors(3, dtype)[name] for name in names}
    report = tfkeep_json(*arguments(tmp_path, prefix, gradients, *options))
    assert (report["family"], report["steps_before"]) == (family, 2)
    step(tf, optimizer, weights, {name: scale * value for name, value in gradients.items()})
    ours, theirs = load(tf, tmp_path / "ours"), state_after(tf, tmp_path, checkpoint)
    assert (
        ours.pop("frozen" + VALUE) == theirs.pop("frozen" + VALUE) and ours[GRAPH] == theirs[GRAPH]
    )
    assert_close(ours, theirs, 2e-6 if dtype == np.float32 else 1e-12)
    return report["hyperparameters"]


@pytest.mark.parametrize(
    ("family", "name", "settings"),
    [(family, *case) for family in ["keras3", "keras2"] for case in IN_ALL_KERAS + IN_NEW_KERAS]
    + [("legacy", *case) for case in [*IN_ALL_KERAS, ("Adam", {"decay": 0.5})]],
)
def test_a_step_is_that_of_the_keras_class(family, name, settings, tf, tmp_path):
    optimizer = getattr(keras_module(family), name)(learning_rate=0.1, **settings)
    check_step(
        tf,
        tmp_path,
        family,
        optimizer,
        ["--config", json.dumps(optimizer.get_config(), default=float)],
    )


@pytest.mark.parametrize("family", ["keras3", "keras2"])
def test_a_weight_without_a_gradient_fares_as_in_keras(family, tf, tmp_path):
    optimizer = keras_module(family).AdamW(0.1, use_ema=True)
    origins = check_step(
        tf, tmp_path, family, optimizer, ["--optimizer", "adamw", "--beta-1", 0.9], names="b"
    )
    origins = {name: setting["origin"] for name, setting in origins.items()}
    assert (
        origins.items()
        >= {
            "learning_rate": "stored",
            "use_ema": "stored",
            "beta_1": "given",
            "weight_decay": "default",
        }.items()
    )


def test_float64_weights_are_stepped_in_double(tf, tmp_path):
    check_step(
        tf,
        tmp_path,
        "keras3",
        keras_module("keras3").Adam(0.125, 0.5, 0.75),
        ["--optimizer", "adam", "--beta-1", 0.5, "--beta-2", 0.75],
        dtype=np.float64,
    )


@pytest.mark.parametrize("family", ["keras3", "keras2"])
def test_a_schedule_needs_this_steps_rate(family, tf, tmp_path):
    module = keras_module(family)
    optimizer = module.Adam(module.schedules.ExponentialDecay(0.4, 1, 0.5))
    config = ["--config", json.dumps(optimizer.get_config())]
    check_step(tf, tmp_path, family, optimizer, [*config, "--learning-rate", 0.1])
    assert "--learning-rate" in error_of(
        *arguments(tmp_path, tmp_path / "before", random_tensors(3), *config)
    )


def test_gradients_are_unscaled_under_a_fixed_loss_scale_too(tf, tmp_path):
    optimizer = keras_module("keras3").SGD(0.1, loss_scale_factor=128.0)
    options = ["--config", json.dumps(optimizer.get_config())]
    check_step(tf, tmp_path, "keras3", optimizer, options, scale=128)


def test_weights_can_be_excluded_from_decay(tf, tmp_path):
    optimizer = keras_module("keras3").AdamW(0.1, weight_decay=0.1)
    optimizer.exclude_from_weight_decay(var_names=["b"])
    options = ["--config", json.dumps(optimizer.get_config()), "--no-decay", "b"]
    check_step(tf, tmp_path, "keras3", optimizer, options)


@pytest.mark.parametrize(
    ("family", "name"),
    [("keras3", name) for name in ["Nadam", "Lamb", "Muon", "ScheduleFreeAdamW"]]
    + [("keras2", "Nadam"), ("keras2", "Lion"), ("legacy", "Nadam")],
)
def test_a_class_with_adams_slots_is_not_stepped_as_adam(family, name, tf, tmp_path):
    prefix = trained(tf, tmp_path, family, getattr(keras_module(family), name)())[2]
    error = error_of(*arguments(tmp_path, prefix, random_tensors(3), "--optimizer", "adamw"))
    assert name.lower() in error.lower().replace("_", "") and "Adagrad, Adadelta" in error


@pytest.mark.parametrize("family", ["keras3", "keras2", "legacy"])
def test_a_class_that_nobody_has_heard_of_is_refused(family, tf, tmp_path):
    class Novel(keras_module(family).Adam):
        pass

    optimizer = Novel(name="novel")
    prefix = trained(tf, tmp_path, family, optimizer)[2]
    config = json.dumps(optimizer.get_config(), default=float)
    for options in [["--optimizer", "adam"], ["--config", config]]:
        assert '"novel"' in error_of(*arguments(tmp_path, prefix, random_tensors(3), *options))


@pytest.mark.parametrize("family", ["keras3", "keras2", "legacy"])
def test_a_known_class_under_a_name_of_its_own_is_stepped_once_that_is_said(family, tf, tmp_path):
    optimizer = keras_module(family).Adam(0.1, name="critic")
    check_step(tf, tmp_path, family, optimizer, ["--optimizer", "adam", "--name", "critic"])


@pytest.mark.filterwarnings("ignore:Argument `decay`")
def test_decay_does_what_it_does_in_the_family(tf, tmp_path):
    options = ["--optimizer", "sgd", "--decay", 1]
    for family in ["keras3", "legacy"]:
        check_step(tf, tmp_path, family, keras_module(family).SGD(0.1, decay=1.0), options)
    with pytest.raises(ValueError, match="decay"):
        keras_module("keras2").SGD(0.1, decay=1.0)
    prefix = trained(tf, tmp_path, "keras2", keras_module("keras2").SGD(0.1))[2]
    assert "no setting decay" in error_of(*arguments(tmp_path, prefix, random_tensors(3), *options))


@pytest.mark.parametrize("family", ["keras3", "keras2", "legacy"])
@pytest.mark.parametrize("limit", ["clipnorm", "clipvalue", "global_clipnorm"])
def test_a_clipping_limit_of_zero_does_what_it_does_in_the_family(family, limit, tf, tmp_path):
    optimizer = keras_module(family).SGD(0.1, **{limit: 0.0})
    check_step(tf, tmp_path, family, optimizer, ["--optimizer", "sgd", *as_options({limit: 0})])


@pytest.mark.parametrize("calls", [3, 4])
def test_gradients_accumulate_as_in_keras(calls, tf, tmp_path):
    optimizer = keras_module("keras3").Adam(
        0.1, gradient_accumulation_steps=calls, use_ema=True, global_clipnorm=0.5
    )
    weights, checkpoint, prefix = trained(tf, tmp_path, "keras3", optimizer)
    command = arguments(tmp_path, prefix, random_tensors(3))
    assert "--gradient-accumulation-steps" in error_of(*command, "--optimizer", "adam")
    tfkeep(*command, "--config", json.dumps(optimizer.get_config()))
    step(tf, optimizer, weights, random_tensors(3))
    ours, theirs = load(tf, tmp_path / "ours"), state_after(tf, tmp_path, checkpoint)
    del ours["frozen" + VALUE], theirs["frozen" + VALUE]
    assert_close(ours, theirs)


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_a_global_step_in_an_object_graph_advances(momentum, tf, tmp_path):
    v1, weights = tf.compat.v1.train, make_weights(tf, "tf1")
    optimizer = v1.MomentumOptimizer(0.1, 0.5) if momentum else v1.GradientDescentOptimizer(0.1)
    count = tf.Variable(0, dtype=tf.int64)
    checkpoint = tf.train.Checkpoint(optimizer=optimizer, global_step=count, **weights)
    gradients = random_tensors(1)
    pairs = [(tf.constant(gradients[name]), weights[name]) for name in weights]
    optimizer.apply_gradients(pairs, count)
    options = ["--optimizer", "sgd", "--learning-rate", 0.1, "--momentum", momentum]
    tfkeep(*arguments(tmp_path, checkpoint.write(str(tmp_path / "before")), gradients, *options))
    optimizer.apply_gradients(pairs, count)
    assert_close(load(tf, tmp_path / "ours"), state_after(tf, tmp_path, checkpoint))


@pytest.mark.parametrize("family", ["keras3", "keras2", "legacy"])
def test_a_dynamic_loss_scale_counts_the_step(family, tf, tmp_path):
    import tf_keras

    module = keras_module(family) if family == "keras3" else tf_keras.mixed_precision
    optimizer = module.LossScaleOptimizer(
        keras_module(family).SGD(0.1, 0.5), initial_scale=4.0, dynamic_growth_steps=3
    )
    options = ["--optimizer", "sgd", "--config", json.dumps(optimizer.get_config(), default=float)]
    check_step(tf, tmp_path, family, optimizer, options, scale=4 if family == "keras3" else 1)
    assert "not finite" in error_of(
        *arguments(tmp_path, tmp_path / "before", {"b": np.full(7, np.inf)}, *options)
    )


TENSORFLOW_1 = [
    ("GradientDescent", "sgd", {}),
    ("Momentum", "sgd", {"momentum": 0.8, "nesterov": True}),
    ("Adam", "adam", {}),
    ("Adagrad", "adagrad", {}),
    ("Adadelta", "adadelta", {"epsilon": 0.1}),
    ("RMSProp", "rmsprop", {}),
    ("RMSProp", "rmsprop", {"momentum": 0.5, "centered": True}),
    ("Ftrl", "ftrl", FTRL),
]


def make_v1(tf, name, settings):
    settings = {
        "use_nesterov" if key == "nesterov" else key: value for key, value in settings.items()
    }
    return getattr(tf.compat.v1.train, name + "Optimizer")(0.1, **settings)


@pytest.mark.parametrize(("name", "kind", "settings"), TENSORFLOW_1)
def test_steps_are_tensorflow_1s_from_fresh_slots_on(name, kind, settings, tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights = [v1.Variable(value, name=key) for key, value in random_tensors(0).items()]
        counter = v1.train.get_or_create_global_step()
        without_slots = v1.train.Saver()
        fed = [v1.placeholder(tf.float32, weight.shape) for weight in weights]
        train = make_v1(tf, name, settings).apply_gradients(zip(fed, weights, strict=True), counter)
        session.run(v1.global_variables_initializer())
        prefixes = [without_slots.save(session, str(tmp_path / "0"))]
        for seed in [1, 2]:
            session.run(train, dict(zip(fed, random_tensors(seed).values(), strict=True)))
            prefixes.append(v1.train.Saver().save(session, str(tmp_path / str(seed))))
    for seed in [1, 2]:
        options = ["--optimizer", kind, "--learning-rate", 0.1, *as_options(settings)]
        tfkeep(*arguments(tmp_path, prefixes[seed - 1], random_tensors(seed), *options))
        assert_close(load(tf, tmp_path / "ours"), load(tf, prefixes[seed]))


@pytest.mark.parametrize(("name", "kind", "settings"), TENSORFLOW_1[1:])
def test_tensorflow_1s_optimizers_are_found_in_an_object_graph(name, kind, settings, tf, tmp_path):
    optimizer, weights = make_v1(tf, name, settings), make_weights(tf, "tf1")
    checkpoint = tf.train.Checkpoint(optimizer=optimizer, **weights)
    step(tf, optimizer, weights, random_tensors(1))
    options = ["--optimizer", kind, "--learning-rate", 0.1, *as_options(settings)]
    tfkeep(
        *arguments(
            tmp_path, checkpoint.write(str(tmp_path / "before")), random_tensors(2), *options
        )
    )
    step(tf, optimizer, weights, random_tensors(2))
    assert_close(load(tf, tmp_path / "ours"), state_after(tf, tmp_path, checkpoint))


def test_legacy_keras_carries_on_from_fresh_slots(tf, tmp_path):
    weights, optimizer = make_weights(tf, "legacy"), keras_module("legacy").Adam(0.1)
    prefix = tf.train.Checkpoint(**weights).save(tmp_path / "bare")
    tfkeep(
        *arguments(
            tmp_path, prefix, random_tensors(1), "--optimizer", "adam", "--learning-rate", 0.1
        )
    )
    resumed, resumed_optimizer = make_weights(tf, "legacy"), keras_module("legacy").Adam(0.5)
    status = tf.train.Checkpoint(optimizer=resumed_optimizer, **resumed).restore(
        str(tmp_path / "ours")
    )
    step(tf, resumed_optimizer, resumed, random_tensors(2))
    status.assert_consumed()
    for seed in [1, 2]:
        step(tf, optimizer, weights, random_tensors(seed))
    assert_close(
        *({name: value.numpy() for name, value in side.items()} for side in (resumed, weights))
    )


@pytest.mark.parametrize(
    ("name", "settings"), [("RMSprop", {"epsilon": 0.1}), ("AdamW", {"use_ema": True})]
)
def test_bare_weights_are_trained_as_by_keras_3_step_after_step(name, settings, tf, tmp_path):
    weights, optimizer = (
        make_weights(tf, "keras3"),
        getattr(keras_module("keras3"), name)(0.1, **settings),
    )
    np.savez(tmp_path / "weights.npz", **random_tensors(0))
    tfkeep(
        *arguments(
            tmp_path,
            tmp_path / "weights.npz",
            random_tensors(1),
            "--optimizer",
            name,
            "--learning-rate",
            0.1,
            *as_options(settings),
        )
    )
    tfkeep(*arguments(tmp_path, tmp_path / "ours", random_tensors(2), "--optimizer", name))
    for seed in [1, 2]:
        step(tf, optimizer, weights, random_tensors(seed))
    ours = load(tf, tmp_path / "ours")
    assert_close(
        {key: ours[key] for key in weights}, {key: value.numpy() for key, value in weights.items()}
    )


def test_nothing_is_guessed(tf, tmp_path):
    _, _, prefix = trained(tf, tmp_path, "keras3", keras_module("keras3").AdamW())
    good = random_tensors(3)
    for gradients, options, message in [
        (good, [], "--optimizer"),
        (good, ["--optimizer", "adam"], "named after AdamW"),
        (
            good,
            ["--optimizer", "adamw", "--amsgrad"],
            "has [_momentums, _velocities, _velocity_hats]",
        ),
        (good, ["--optimizer", "adamw", "--momentum", 0.9], "no setting momentum"),
        (
            good,
            ["--config", '{"name": "adamw", "gradient_accumulation_steps": 2}'],
            "gradient_accumulation_steps",
        ),
        ({"c": good["a"]}, ["--optimizer", "adamw"], 'the gradient "c" fits no weight'),
        ({"a": good["b"]}, ["--optimizer", "adamw"], "shape [7], and the weight [5, 3]"),
        ({"optimizer/_momentums/0": good["a"]}, ["--optimizer", "adamw"], "is not a weight"),
    ]:
        assert message in error_of(*arguments(tmp_path, prefix, gradients, *options))
    assert not list(tmp_path.glob("ours*"))


def test_keras_2s_slots_are_not_paired_between_weights_of_one_name(tf, tmp_path):
    twins = {key: tf.Variable([1.0], name="w") for key in "ab"}
    optimizer = keras_module("keras2").Adam()
    optimizer.build(list(twins.values()))
    prefix = tf.train.Checkpoint(optimizer=optimizer, **twins).write(str(tmp_path / "c"))
    assert "cannot be paired for certain" in error_of(
        *arguments(tmp_path, prefix, {"a": np.ones(1)}, "--optimizer", "adam")
    )


def test_one_of_several_optimizers_is_stepped_and_the_rest_copied_exactly(tf, tmp_path):
    weights = make_weights(tf, "legacy")
    optimizers = {"first": keras_module("legacy").Adam(), "second": keras_module("legacy").Adam()}
    for name, optimizer in zip("ab", optimizers.values(), strict=True):
        step(tf, optimizer, weights, {name: random_tensors(1)[name]})
    prefix = tf.train.Checkpoint(**optimizers, **weights).write(str(tmp_path / "c"))
    command = arguments(tmp_path, prefix, {"b": np.ones(7)}, "--optimizer", "adam")
    assert "first, second (--optimizer-path)" in error_of(*command)
    tfkeep(*command, "--optimizer-path", "second")
    before, after = bits(load(tf, prefix)), bits(load(tf, tmp_path / "ours"))
    changed = {key.removesuffix(VALUE) for key in after if after[key] != before[key]}
    assert changed == {
        "b",
        "second/iter",
        "b/.OPTIMIZER_SLOT/second/m",
        "b/.OPTIMIZER_SLOT/second/v",
    }


def test_a_large_checkpoint_streams(tf, tmp_path):
    values = np.linspace(-1, 1, 30_000_001, dtype=np.float32)
    prefix = save(
        tf, tmp_path / "c", {"w": values, "w/Momentum": values, "global_step": np.int64(0)}
    )
    options = [
        "--optimizer",
        "sgd",
        "--learning-rate",
        0.5,
        "--momentum",
        0.5,
        "--global-clipnorm",
        100,
    ]
    assert peak_megabytes(*arguments(tmp_path, prefix, {"w": values}, *options)) < 256
    momentum = values * (0.5 + 100 / np.linalg.norm(values.astype(float)))
    expected = {"w": values - momentum / 2, "w/Momentum": momentum}
    found = load(tf, tmp_path / "ours")
    assert all(np.abs(found[name] - expected[name]).max() < 1e-6 for name in expected)
    for path in tmp_path.iterdir():
        path.unlink()
