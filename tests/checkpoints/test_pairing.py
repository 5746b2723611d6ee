"""`ckpt diff` pairs a checkpoint with the same model's SavedModel, as TensorFlow wrote both."""

import importlib

import numpy as np
import pytest
import tfkeep as library

from tests.support import corpus_cases, error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import VALUE, load, save


def differences(*arguments, status=1):
    """Each difference's kind and largest change, by its keys on both sides."""
    rows = tfkeep_json("ckpt", "diff", *arguments, status=status)["differences"]
    return {
        tuple(
            row[side]["name"].removesuffix(VALUE) for side in ("before", "after") if side in row
        ): (
            row["kind"],
            row.get("max_absolute"),
        )
        for row in rows
    }


def keras_model(keras):
    """Many of its weights have one shape, so that only the right pairing finds them equal."""
    layers = keras.layers
    block = [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.5)]
    inner = keras.Sequential([keras.Input([3]), *block])
    model = keras.Sequential([keras.Input([3]), layers.Dense(3), inner, layers.Dense(3)])
    model.set_weights([np.full(w.shape, n) for n, w in enumerate(model.get_weights())])
    return model


@pytest.mark.parametrize(
    ("package", "writer", "paired_by"),
    [
        ("keras", "export", "names"),
        ("keras", "tensorflow", "paths"),
        ("tf_keras", "export", "names"),
        ("tf_keras", "save", "paths"),
    ],
)
def test_each_weight_of_a_keras_model_meets_its_own(tf, tmp_path, package, writer, paired_by):
    keras = importlib.import_module(package)
    model, exported = keras_model(keras), str(tmp_path / "model")
    tf.saved_model.save(model, exported) if writer == "tensorflow" else getattr(model, writer)(
        exported
    )
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    nested = tf.train.Checkpoint(net=model, optimizer=optimizer, step=tf.Variable(7))
    count = len(model.weights)
    for name, checkpoint in {"nested": nested, "root": tf.train.Checkpoint(model)}.items():
        report = tfkeep_json("ckpt", "diff", checkpoint.write(str(tmp_path / name)), exported)
        assert report["pairing"]["by"] == paired_by and report["equal_tensors"] >= count == 10

    for number, weight in enumerate(model.weights):
        weight.assign(weight + (number + 1) / 16)
    later = nested.write(str(tmp_path / "later"))
    old, new = load(tf, f"{exported}/variables/variables"), load(tf, later)
    found = {
        (old[a + VALUE].max(), new[b + VALUE].max()): change
        for (a, b), change in differences(exported, later).items()
    }
    assert found == {(n, n + (n + 1) / 16): ("changed", (n + 1) / 16) for n in range(count)}


def module(tf, names=None, **values):
    """A variable for each of `values`. They have no names of their own, unless given `names`."""
    result = tf.Module()
    for (edge, value), name in zip(values.items(), names or [None] * len(values), strict=True):
        setattr(result, edge, tf.Variable(np.float32(value), name=name))
    return result


@pytest.fixture
def write(tf, tmp_path):
    def write_both(model, **objects):
        tf.saved_model.save(model, str(tmp_path / "model"))
        return tf.train.Checkpoint(**objects).write(str(tmp_path / "c")), tmp_path / "model"

    return write_both


def listed(tf, *variables):
    """As a Keras export holds them: by place, without the model's paths."""
    return tf.train.Checkpoint(variables=list(variables))


def test_paths_count_for_more_than_names(tf, write):
    rebuilt = module(tf, ["dense_1", "dense"], a=1, b=2)
    paths = write(rebuilt, net=module(tf, ["dense", "dense_1"], a=1, b=2))
    assert 'paired "net" of A with the root of B' in tfkeep("ckpt", "diff", *paths).stdout
    assert library.diff_checkpoints(*paths) == []


def test_the_model_may_be_inside_a_wrapper_that_serves_it(tf, write):
    paths = write(tf.train.Checkpoint(served=module(tf, a=1, b=2)), net=module(tf, a=1, b=5))
    assert differences(*paths) == {("net/b", "served/b"): ("changed", 3)}


def test_weights_without_a_partner_are_differences(tf, write):
    paths = write(module(tf, a=1, b=[2, 2], new=3), net=module(tf, a=1, b=[2], old=3))
    assert differences(*paths) == {
        ("net/b", "b"): ("reshaped", None),
        ("net/old",): ("removed", None),
        ("new",): ("added", None),
    }


def test_slots_meet_their_own_and_are_passed_over_if_alone(tf, write):
    import tf_keras

    def trained(gradient):
        model = module(tf, a=1, b=1)
        model.optimizer = tf_keras.optimizers.legacy.SGD(1.0, momentum=0.5)
        model.optimizer.apply_gradients([(tf.ones([]), model.a), (tf.constant(gradient), model.b)])
        return model

    slot = "b/.OPTIMIZER_SLOT/{}optimizer/momentum"
    assert differences(*write(trained(2.0), net=trained(6.0))) == {
        ("net/b", "b"): ("changed", 4),
        ("net/" + slot.format("net/"), slot.format("")): ("changed", 4),
    }
    report = tfkeep_json("ckpt", "diff", *write(module(tf, a=0, b=-1), net=trained(2.0)))
    alone = {"name": "net/" + slot.format("net/") + VALUE, "side": "before"}
    assert alone in report["pairing"]["passed_over"]


def test_two_models_that_fit_are_refused_until_one_is_chosen(tf, write):
    paths = write(module(tf, w=1), student=module(tf, w=1), teacher=module(tf, w=3))
    assert 'both "student" and "teacher" could be' in error_of("ckpt", "diff", *paths)
    assert differences(*paths, "--exclude", "teacher", status=0) == {}
    assert differences(*paths, "--include", "teacher") == {("teacher/w", "w"): ("changed", 2)}
    with pytest.raises(ValueError, match="could be the model"):
        library.diff_checkpoints(*paths)
    assert library.diff_checkpoints(*paths, include="student") == []


def test_a_repeated_name_is_refused(tf, write):
    model = module(tf, ["w", "w"], a=1, b=2)
    paths = write(listed(tf, model.b, model.a), net=model)
    assert 'are called "w"' in error_of("ckpt", "diff", *paths)


def test_names_that_keras_has_numbered_anew_pair_nothing(tf, write):
    rebuilt = module(tf, ["dense_1", "dense_2"], a=1, b=2)
    paths = write(listed(tf, rebuilt.a, rebuilt.b), net=module(tf, ["dense", "dense_1"], a=1, b=2))
    assert "neither paths nor names" in error_of("ckpt", "diff", *paths)
    paths = write(listed(tf, rebuilt.a), net=module(tf, ["dense", "dense_3"], a=1, b=2))
    rows = tfkeep_json("ckpt", "diff", *paths, status=1)["differences"]
    assert {row["kind"] for row in rows if row["name"].endswith(VALUE)} == {"added", "removed"}


def test_a_counter_is_not_paired_with_a_weight_that_has_no_name_either(tf, write):
    model = module(tf, ["kernel", None], w=1, scale=2)
    objects = {"net": module(tf, ["kernel"], w=1), "step": tf.Variable(2)}
    paths = write(listed(tf, model.w, model.scale), **objects)
    assert differences(*paths) == {("variables/1",): ("added", None)}


def test_a_checkpoint_without_a_graph_is_paired_by_its_keys(tf, write, tmp_path):
    _, model = write(module(tf, ["dense/kernel", "dense/bias"], a=1, b=2))
    tensors = {"dense/kernel": 1.0, "dense/bias": 4.0, "dense/bias/Adam": 0.0, "global_step": 9}
    assert differences(save(tf, tmp_path / "v1", tensors), model) == {
        ("dense/bias", "b"): ("changed", 2)
    }


@pytest.mark.parametrize("case", corpus_cases("checkpoints", "*savedmodel*"))
def test_a_real_saved_model_equals_its_values_under_tensorflows_keys(case, tf, tmp_path):
    tensors = load(tf, case / "variables" / "variables")
    report = tfkeep_json("ckpt", "diff", case, save(tf, tmp_path / "copy", tensors))
    assert report["equal_tensors"] == len(tensors)
