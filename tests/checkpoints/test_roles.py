"""Arithmetic touches only plain weights, and every verb agrees on which those are."""

import ml_dtypes
import numpy as np
import pytest
import tfkeep as library
from safetensors.numpy import load_file, save_file

from tests.support import error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, load, save

MATRIX, VECTOR = np.ones((4, 2), np.float32), np.ones(4, np.float32)


def convert(source, output, *options):
    tfkeep("ckpt", "convert", source, "-o", output, *options)
    return output


@pytest.mark.parametrize("name", ["Adam", "tuner"])
def test_slots_and_averages_that_were_made_inside_a_scope_are_found(name, tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        with v1.variable_scope("gen"):
            weight = v1.get_variable("w", [2])
            step = v1.train.AdamOptimizer(0.5, name=name).minimize(tf.reduce_sum(weight**2))
            average = tf.train.ExponentialMovingAverage(0.5)
            update = average.apply([weight])
        session.run(v1.global_variables_initializer())
        session.run(step)
        session.run(update)
        prefix = v1.train.Saver().save(session, str(tmp_path / "model"))
        averaged, before = session.run([average.average(weight), weight])
        session.run(step)
        after = session.run(weight)
    assert f"gen/gen/w/{name}" in load(tf, prefix)
    found = load(tf, convert(prefix, tmp_path / "out", "--use-ema", "--strip-optimizer"))
    assert bits(found) == bits({"gen/w": averaged})

    np.savez(tmp_path / "g.npz", **{"gen/w": 2 * before})
    options = ["--gradients", tmp_path / "g.npz", "--optimizer", "adam", "--learning-rate", 0.5]
    if name == "Adam":
        tfkeep("ckpt", "apply", prefix, *options, "-o", tmp_path / "next")
        np.testing.assert_allclose(load(tf, tmp_path / "next")["gen/w"], after, atol=1e-6)
    else:
        assert name in error_of("ckpt", "apply", prefix, *options, "-o", tmp_path / "next")


def test_an_average_that_fits_two_weights_is_refused(tf, tmp_path):
    names = ["w", "gen/w", "a/gen/w/ExponentialMovingAverage"]
    prefix = save(tf, tmp_path / "c", dict.fromkeys(names, VECTOR))
    assert "may be that of" in error_of("ckpt", "convert", prefix, "--use-ema", "--dry-run")


def test_other_libraries_slots_are_stripped_and_lookalikes_kept(tf, tmp_path):
    weights = dict.fromkeys(["k", "k/mask", "k/lambda", "k_slot_embedding", "lion/k"], MATRIX)
    weights |= {"k/v": VECTOR, "time_slot_v": VECTOR, "net/iter": 3, "net/temperature": 1.0}
    weights |= dict.fromkeys(["k/Variable", "k/Variable_1", "k/bias", "k/bias_1"], MATRIX)
    slots = dict.fromkeys(["k/lamb_m", "k/AdamWeightDecay_1", "k_slot_m", "Adam/m/k"], MATRIX)
    slots |= dict.fromkeys(["k_slot_vr", "training/k/Adafactor"], VECTOR)
    prefix = save(tf, tmp_path / "c", weights | slots)
    listed = tfkeep_json("ckpt", "ls", prefix, "--role", "optimizer")["tensors"]
    assert {tensor["name"] for tensor in listed} == set(slots)
    kept = ["*", "mask", "lambda", "Variable", "Variable_1", "bias", "bias_1"]
    options = ["--strip-optimizer", *(f"--include={part}" for part in kept)]
    assert set(load(tf, convert(prefix, tmp_path / "out", *options))) == set(weights)


def test_what_has_a_name_of_its_own_is_asked_about_and_never_passed_over(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.get_variable("net/w", [2])
        with v1.variable_scope("fit"):
            step = v1.train.MomentumOptimizer(0.5, 0.9, name="descent").minimize(weight**2)
            average = tf.train.ExponentialMovingAverage(0.5, name="shadow")
            update = average.apply([weight])
        for operation in [v1.global_variables_initializer(), step, update]:
            session.run(operation)
        prefix = v1.train.Saver().save(session, str(tmp_path / "model"))
        averaged = session.run(average.average(weight))
    strip = ["ckpt", "convert", prefix, "--strip-optimizer", "-o", tmp_path / "out"]
    assert '--exclude "descent"' in error_of(*strip)
    assert '--exclude "shadow"' in error_of(*strip, "--exclude", "descent")
    assert "--ema-name" in error_of(*strip, "--use-ema")
    tfkeep(*strip, "--ema-name", "shadow", "--exclude", "descent")
    with pytest.warns(library.Notice, match="took 1 weight"):
        called = library.edit_checkpoint(prefix, use_ema=True, ema_name="shadow")
    assert bits(load(tf, tmp_path / "out")) == bits({"net/w": averaged})
    assert called["net/w"].tolist() == averaged.tolist()


def test_a_weight_that_is_named_after_another_is_averaged(tf, tmp_path):
    old = save(tf, tmp_path / "old", {"k": [1.0], "k/mask": [2.0]})
    new = save(tf, tmp_path / "new", {"k": [3.0], "k/mask": [6.0]})
    tfkeep("ckpt", "average", old, new, "-o", tmp_path / "mean")
    mean = load(tf, tmp_path / "mean")
    assert {name: mean[name].tolist() for name in mean} == {"k": [2], "k/mask": [4]}


def test_an_average_under_another_name_is_not_passed_over_beside_the_usual_ones(tf, tmp_path):
    names = ["a", "a/ExponentialMovingAverage", "b", "b/shadow"]
    prefix = save(tf, tmp_path / "c", dict.fromkeys(names, VECTOR))
    assert "b/shadow" in error_of("ckpt", "convert", prefix, "--use-ema", "--dry-run")


def test_the_slots_of_a_newer_keras_optimizer_with_its_own_name_are_asked_about(tf, tmp_path):
    import tf_keras

    weight = tf.Variable([1.0, 2.0], name="w")
    optimizer = tf_keras.optimizers.Adam(name="Tuner")
    optimizer.apply_gradients([(tf.ones(2), weight)])
    saver = tf.compat.v1.train.Saver([weight, *optimizer.variables])
    prefix = saver.save(None, str(tmp_path / "model"))
    assert "Tuner" in error_of("ckpt", "convert", prefix, "--strip-optimizer", "--dry-run")


def test_a_keras_optimizer_under_a_name_of_its_own_is_found_without_a_graph(tf, tmp_path):
    import tf_keras

    weight = tf.Variable([1.0, 2.0], name="w")
    optimizer = tf_keras.optimizers.legacy.Adam(0.1, name="Tuner")
    optimizer.apply_gradients([(tf.constant([3.0, -1.0]), weight)])
    variables = [weight, *optimizer.weights, *optimizer._hyper.values()]
    prefix = tf.compat.v1.train.Saver(variables).save(None, str(tmp_path / "model"))
    assert set(load(tf, convert(prefix, tmp_path / "out", "--strip-optimizer"))) == {"w"}

    np.savez(tmp_path / "g.npz", w=np.float32([-1, 5]))
    step = ["--gradients", tmp_path / "g.npz", "--optimizer", "adam", "-o", tmp_path / "next"]
    assert "--name Tuner" in error_of("ckpt", "apply", prefix, *step)
    tfkeep("ckpt", "apply", prefix, *step, "--name", "Tuner")
    optimizer.apply_gradients([(tf.constant([-1.0, 5.0]), weight)])
    np.testing.assert_allclose(load(tf, tmp_path / "next")["w"], weight, rtol=1e-6)


def test_no_slots_are_started_beside_what_may_be_the_true_ones(tf, tmp_path):
    prefix = save(tf, tmp_path / "c", {"w": VECTOR, "tuner/w/trace": VECTOR})
    np.savez(tmp_path / "g.npz", w=VECTOR)
    step = ["--gradients", tmp_path / "g.npz", "--optimizer", "adam", "-o", tmp_path / "next"]
    assert "may be a slot" in error_of("ckpt", "apply", prefix, *step, "--learning-rate", 1)


def test_tables_iterators_and_optimizers_come_from_the_newest(tf, tmp_path):
    import tf_keras

    def program():
        state = tf.train.Checkpoint(
            w=tf.Variable([0.0]),
            table=tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0),
            iterator=iter(tf.data.Dataset.range(3).shuffle(2)),
            optimizer=tf_keras.optimizers.legacy.SGD(1.0, momentum=0.5),
        )
        state.optimizer.apply_gradients([(tf.zeros(1), state.w)])
        return state

    saved, weights = program(), []
    manager = tf.train.CheckpointManager(saved, tmp_path / "run", None)
    for key in saved.iterator:
        saved.table.insert([key], [tf.cast(key, tf.float32) + 0.1])
        saved.optimizer.apply_gradients([(tf.ones(1), saved.w)])
        weights.append(saved.w.numpy())
        manager.save()
    tfkeep("ckpt", "average", tmp_path / "run", "--last", 3, "-o", tmp_path / "mean")
    fresh = program()
    fresh.restore(str(tmp_path / "mean")).assert_consumed()
    np.testing.assert_allclose(fresh.w, np.mean(weights), rtol=1e-6)
    keys = tf.range(3, dtype=tf.int64)
    assert fresh.table.lookup(keys).numpy().tolist() == saved.table.lookup(keys).numpy().tolist()
    assert fresh.optimizer.get_weights() == saved.optimizer.get_weights()
    assert list(fresh.iterator) == []

    half = load(tf, convert(tmp_path / "mean", tmp_path / "half", "--cast", "float16"))
    assert [half[key].dtype for key in half if key.endswith("-values")] == [np.float32]


@pytest.mark.parametrize("option", [("exclude", "head"), ("include", "body")])
def test_patterns_choose_the_weights_that_are_averaged(option, tf, tmp_path):
    old = save(tf, tmp_path / "old", {"body": [1.0], "head/w": [1.0], "head/b": [1.0]})
    new = save(tf, tmp_path / "new", {"body": [3.0], "head/w": [5.0, 6.0]})
    tfkeep("ckpt", "average", old, new, f"--{option[0]}", option[1], "-o", tmp_path / "mean")
    called = library.average_checkpoints([old, new], **dict([option]))
    for mean in [load(tf, tmp_path / "mean"), called]:
        assert {name: mean[name].tolist() for name in mean} == {"body": [2], "head/w": [5, 6]}


@pytest.mark.parametrize(
    ("weight", "dtype", "scale"),
    [
        ("fc.weight", np.int8, "fc.weight_scale"),
        ("fc.weight", ml_dtypes.float8_e4m3fn, "fc.weight_scale_inv"),
        ("fc.qweight", np.int32, "fc.scales"),
        ("fc.weight", np.uint8, "fc.weight.absmax"),
        ("fc/_kernel", np.int8, "fc/kernel_scale"),
    ],
)
def test_a_quantized_weight_is_never_parted_from_its_scale(weight, dtype, scale, tf, tmp_path):
    tensors = {weight: MATRIX.astype(dtype), scale: VECTOR * 1e-9, "norm.scale": VECTOR}
    prefix = save(tf, tmp_path / "c", tensors)
    mean = ["ckpt", "average", prefix, prefix, "-o", tmp_path / "mean"]
    assert "quantized" in error_of(*mean)
    tfkeep(*mean, "--exclude", "fc")
    cast = ["ckpt", "convert", prefix, "--cast", "float16", "-o", tmp_path / "half"]
    if np.issubdtype(dtype, np.integer):
        tfkeep(*cast)
        expected = tensors | {"norm.scale": VECTOR.astype(np.float16)}
        assert bits(load(tf, tmp_path / "half")) == bits(expected)
    else:
        assert "quantized" in error_of(*cast)


def test_history_reports_infinity_like_nan(tmp_path):
    for number, value in enumerate([2, np.inf, np.nan]):
        save_file({"w": np.float32([1, value])}, tmp_path / f"c-{number}.safetensors")
    history = tfkeep_json("ckpt", "history", tmp_path)
    assert [row["with_infinity"] for row in history["checkpoints"]] == [[], ["w"], []]
    assert history["first_infinity"] == str(tmp_path / "c-1.safetensors")
    lines = tfkeep("ckpt", "history", tmp_path, "--tensor", "w").stdout.splitlines()
    assert "inf" in lines[2].split()
    assert "Infinity first appears in c-1.safetensors: in w" in lines


@pytest.mark.parametrize("writer", ["tensorflow", "tfkeep"])
def test_readable_names_are_those_that_the_program_gave(writer, tf, tmp_path):
    prefix = tmp_path / "c"
    if writer == "tensorflow":
        tf.train.Checkpoint(model={"0.weight": tf.Variable(VECTOR)}).write(prefix)
    else:
        library.Checkpoint(model={"0.weight": VECTOR.copy()}).write(prefix)
    options = ["--readable-names", "--rename", "model="]
    names = set(load_file(convert(prefix, tmp_path / "m.safetensors", *options)))
    assert names - {"save_counter"} == {"0.weight"}


@pytest.mark.parametrize(
    ("slot", "options"),
    [
        ("opt_state/0/mu/fc/weight", []),
        ("optimizer.state.fc.weight.exp_avg", []),
        ("fc.weight.momentum_buffer", []),
        ("fc.weight.exp_avg", ["--exclude", "exp_avg"]),
        ("saved.fc.weight.exp_avg", ["--exclude", "exp_avg"]),
    ],
)
def test_the_state_of_optax_and_pytorch_is_stripped_or_asked_about(slot, options, tmp_path):
    weights = ["fc.weight", "head.fc.weight", "optimizer/target/kernel", "adopt_state.weight"]
    save_file(dict.fromkeys([*weights, slot], MATRIX), source := tmp_path / "in.safetensors")
    if options:
        asked = error_of("ckpt", "convert", source, "--strip-optimizer", "--dry-run")
        assert '--exclude "exp_avg"' in asked
    output = convert(source, tmp_path / "out.safetensors", "--strip-optimizer", *options)
    assert set(load_file(output)) == set(weights)


def test_an_average_that_is_named_with_dots_is_used(tmp_path):
    save_file({"fc.w": VECTOR, "fc.w.ema": 2 * VECTOR}, source := tmp_path / "in.safetensors")
    output = convert(source, tmp_path / "out.safetensors", "--ema-name", "ema")
    assert load_file(output)["fc.w"].tolist() == [2, 2, 2, 2]
