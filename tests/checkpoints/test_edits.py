"""Edited checkpoints must still restore in TensorFlow, Keras 2 and Keras 3."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import error_of, tfkeep, tfkeep_json
from tests.support.checkpoints import GRAPH, VALUE, bits, load, save

INPUTS = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


def edited(source, tmp_path, *options):
    tfkeep("ckpt", "convert", source, "-o", tmp_path / "edited", *options)
    return str(tmp_path / "edited")


def library_of(family):
    import keras
    import tf_keras

    return keras if family == "keras3" else tf_keras


def build_model(family, dtype="float32"):
    library = library_of(family)
    layers = library.layers
    return library.Sequential(
        [
            library.Input((3,)),
            layers.Dense(4, name="body", dtype=dtype),
            layers.BatchNormalization(name="norm"),
            layers.Dense(2, name="head", dtype=dtype),
        ],
        name="net",
    )


def build_optimizer(family, **settings):
    optimizers = library_of(family).optimizers
    return (optimizers.legacy if family == "legacy" else optimizers).Adam(0.1, **settings)


def train(tf, model, optimizer, steps=2):
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(INPUTS, training=True) ** 3)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))


def trained(tf, family, tmp_path, **settings):
    model, optimizer = build_model(family), build_optimizer(family, **settings)
    model.compile(optimizer)
    train(tf, model, optimizer)
    return (
        model,
        optimizer,
        tf.train.Checkpoint(model=model, optimizer=optimizer).save(tmp_path / "ckpt"),
    )


def values(model):
    return [weight.tolist() for weight in model.get_weights()]


@pytest.mark.parametrize("family", ["legacy", "keras2", "keras3"])
def test_a_stripped_checkpoint_restores_a_model_without_an_optimizer(family, tf, tmp_path):
    model, _, prefix = trained(tf, family, tmp_path)
    assert tfkeep_json("ckpt", "ls", prefix)["roles"]["weight"]["elements"] == model.count_params()
    stripped = edited(prefix, tmp_path, "--strip-optimizer")
    assert len(load(tf, stripped)) == len(model.weights) + 2  # The graph and the save counter.
    fresh = build_model(family)
    tf.train.Checkpoint(model=fresh).restore(stripped).assert_consumed()
    assert values(fresh) == values(model)


def test_stripping_keeps_weights_that_only_keras_3s_optimizer_reaches(tf, tmp_path):
    keras = library_of("keras3")

    class Listed(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [keras.layers.Dense(2), keras.layers.Dense(2)]

        def call(self, inputs):
            return self.blocks[1](self.blocks[0](inputs))

    def program(steps):
        model, optimizer = Listed(), build_optimizer("keras3")
        train(tf, model, optimizer, steps)
        return tf.train.Checkpoint(model=model, optimizer=optimizer)

    saved, fresh = program(2), program(1)
    stripped = edited(saved.save(tmp_path / "ckpt"), tmp_path, "--strip-optimizer")
    assert len(load(tf, stripped)) == 4 + 2
    fresh.restore(stripped).expect_partial()
    assert values(fresh.model) == values(saved.model)
    assert fresh.optimizer.iterations.numpy() == 1


def test_stripping_is_not_misled_by_a_models_own_names(tf, tmp_path):
    model = tf.Module()
    model.iter, model.learning_rate, model.optimizer = (tf.Variable(1.0) for _ in range(3))
    prefix = tf.train.Checkpoint(model=model, iter=tf.Variable(2)).save(tmp_path / "ckpt")
    assert bits(load(tf, edited(prefix, tmp_path, "--strip-optimizer"))) == bits(load(tf, prefix))


@pytest.mark.parametrize("family", ["keras2", "keras3"])
def test_use_ema_gives_the_weights_that_keras_would(family, tf, tmp_path):
    model, optimizer, prefix = trained(tf, family, tmp_path, use_ema=True, ema_momentum=0.5)
    before = values(model)
    optimizer.finalize_variable_values(model.trainable_variables)
    fresh = build_model(family)
    averaged = edited(prefix, tmp_path, "--use-ema", "--strip-optimizer")
    tf.train.Checkpoint(model=fresh).restore(averaged).assert_consumed()
    assert values(fresh) == values(model) != before


def test_use_ema_refuses_to_guess_between_weights_of_one_name(tf, tmp_path):
    weights = [tf.Variable([1.0], name="w"), tf.Variable([2.0], name="w")]
    optimizer = build_optimizer("keras2", use_ema=True)
    optimizer.build(weights)
    prefix = tf.train.Checkpoint(weights=weights, optimizer=optimizer).save(tmp_path / "ckpt")
    assert "several weights are called" in error_of(
        "ckpt", "convert", prefix, "--use-ema", "--dry-run"
    )


def test_tensorflow_1s_slots_and_averages_are_known_by_name(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        weights = [v1.get_variable(name, [2]) for name in ["dense/kernel", "odd/Adam"]]
        step = v1.train.AdamOptimizer(0.5).minimize(
            tf.reduce_sum(weights), v1.train.get_or_create_global_step()
        )
        average = tf.train.ExponentialMovingAverage(0.5)
        update = average.apply(weights[:1])
        session.run(v1.global_variables_initializer())
        session.run(step)
        session.run(update)
        expected = session.run(average.average(weights[0]))
        v1.train.Saver().save(session, str(tmp_path / "model"))
    found = load(
        tf,
        edited(tmp_path, tmp_path, "--use-ema", "--strip-optimizer", "--rename", "dense=new/dense"),
    )
    assert set(found) == {"new/dense/kernel", "odd/Adam", "global_step"}
    assert found["new/dense/kernel"].tolist() == expected.tolist()
    assert "no moving averages" in error_of(
        "ckpt", "convert", tmp_path / "edited", "--use-ema", "--dry-run"
    )


@pytest.mark.parametrize("family", ["legacy", "keras2", "keras3"])
def test_training_resumes_in_a_program_with_renamed_objects(family, tf, tmp_path):
    model, optimizer, prefix = trained(tf, family, tmp_path)
    renamed = edited(prefix, tmp_path, "--rename", "model=nets/a.Sb", "--rename", "optimizer=adam")
    assert not any(key.startswith(("model", "optimizer")) for key in load(tf, renamed))
    fresh, fresh_optimizer = build_model(family), build_optimizer(family)
    fresh.compile(fresh_optimizer)
    train(tf, fresh, fresh_optimizer, 1)
    tf.train.Checkpoint(nets={"a/b": fresh}, adam=fresh_optimizer).restore(
        renamed
    ).assert_consumed()
    train(tf, model, optimizer, 1)
    train(tf, fresh, fresh_optimizer, 1)
    assert values(fresh) == values(model)


def test_an_object_can_become_the_root_and_the_root_an_object(tf, tmp_path):
    prefix = tf.train.Checkpoint(model=tf.train.Checkpoint(w=tf.Variable(5.0))).save(
        tmp_path / "ckpt"
    )
    flat = tf.train.Checkpoint(w=tf.Variable(0.0))
    flat.restore(edited(prefix, tmp_path, "--rename", "model=")).assert_consumed()
    nested = tf.train.Checkpoint(net=tf.train.Checkpoint(w=tf.Variable(0.0)))
    nested.restore(
        edited(tmp_path / "edited", tmp_path, "--rename", "=net", "--force")
    ).assert_consumed()
    assert flat.w == nested.net.w == 5
    assert 'did you mean "model"' in error_of(
        "ckpt", "convert", prefix, "--rename", "modle=x", "--dry-run"
    )
    assert "already an object" in error_of(
        "ckpt", "convert", prefix, "--rename", "model=save_counter", "--dry-run"
    )


@pytest.mark.parametrize("family", ["legacy", "keras3"])
def test_an_excluded_layer_keeps_its_initial_values(family, tf, tmp_path):
    model, _, prefix = trained(tf, family, tmp_path)
    fresh, optimizer = build_model(family), build_optimizer(family)
    train(tf, fresh, optimizer, 1)
    head = values(fresh)[-2:]
    tf.train.Checkpoint(model=fresh, optimizer=optimizer).restore(
        edited(prefix, tmp_path, "--exclude", "head")
    ).expect_partial()
    assert values(fresh) == values(model)[:-2] + head
    assert optimizer.iterations.numpy() == 2


def test_a_lookup_table_survives_an_edit(tf, tmp_path):
    def program():
        return tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)

    table = program()
    table.insert(["a"], tf.constant([7], tf.int64))
    prefix = tf.train.Checkpoint(table=table, w=tf.Variable(1.0)).save(tmp_path / "ckpt")
    fresh = tf.train.Checkpoint(words=program())
    fresh.restore(
        edited(prefix, tmp_path, "--include", "table", "--rename", "table=words")
    ).assert_consumed()
    assert fresh.words.lookup("a") == 7


def test_readable_names_export_the_weights(tf, tmp_path):
    model, _, prefix = trained(tf, "keras3", tmp_path)
    options = [
        "--strip-optimizer",
        "--readable-names",
        "--exclude",
        "save_counter",
        "--rename",
        "net=",
    ]
    tfkeep("ckpt", "convert", prefix, "-o", tmp_path / "m.safetensors", *options)
    expected = {weight.path.removeprefix("net/"): weight.numpy() for weight in model.weights}
    assert bits(load_file(tmp_path / "m.safetensors")) == bits(expected)


def test_a_cast_leaves_counters_alone_and_restores_into_the_new_dtype(tf, tmp_path):
    model, _, prefix = trained(tf, "legacy", tmp_path)
    result = tfkeep(
        "ckpt", "convert", prefix, "-o", tmp_path / "half", "--cast", "float16", "--exclude", "norm"
    )
    assert "only into variables of that dtype" in result.stderr
    dtypes = {
        key.removesuffix(VALUE): array.dtype for key, array in load(tf, tmp_path / "half").items()
    }
    assert (dtypes["optimizer/iter"], dtypes["optimizer/beta_2"], dtypes[GRAPH]) == (
        np.int64,
        np.float32,
        object,
    )
    fresh = build_model("legacy", "float16")
    tf.train.Checkpoint(model=fresh).restore(str(tmp_path / "half")).expect_partial()
    assert values(fresh)[0] == model.get_weights()[0].astype(np.float16).tolist()


FLOATS = (
    "float16 bfloat16 float8_e5m2 float8_e4m3fn float8_e4m3fnuz "
    "float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn"
)


@pytest.mark.parametrize("name", FLOATS.split())
def test_a_cast_rounds_as_ml_dtypes_does_and_refuses_overflow(name, tf, tmp_path):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    largest = float(ml_dtypes.finfo(dtype).max)
    # Every pattern of the top 19 bits, which includes each tie, and its two neighbours.
    patterns = (np.arange(2**20, dtype=np.uint32) << 12)[:, None] + np.array([-1, 0, 1]).astype(
        np.uint32
    )
    singles = patterns.ravel().view(np.float32)
    singles = singles[np.abs(singles) <= largest]
    cast = edited(save(tf, tmp_path / "in", {"w": singles}), tmp_path, "--cast", name)
    assert load(tf, cast)["w"].tobytes() == singles.astype(dtype).tobytes()
    tfkeep("ckpt", "convert", cast, "-o", tmp_path / "wide.npz", "--cast", "float32")
    assert (
        np.load(tmp_path / "wide.npz")["w"].tobytes()
        == singles.astype(dtype).astype(np.float32).tobytes()
    )

    save(tf, tmp_path / "large", {"w": np.array([0, -1.25 * largest])})
    error = error_of("ckpt", "convert", tmp_path / "large", "-o", tmp_path / "out", "--cast", name)
    assert f'tensor "w" holds {-1.25 * largest:g}, which is beyond the range of {name}' in error
    assert not list(tmp_path.glob("out*"))


def test_a_dry_run_shows_the_plan_and_writes_nothing(tf, tmp_path):
    prefix = save(tf, tmp_path / "in", {"a.w": 1.0, "ab.w": 2.0, "c": 3.0})
    before = sorted(tmp_path.iterdir())
    options = ["--dry-run", "--rename", "a=z", "--exclude", "c", "-o", tmp_path / "out"]
    plan = tfkeep_json("ckpt", "convert", prefix, *options)["tensors"]
    assert [row["result"] and row["result"]["name"] for row in plan] == ["z.w", "ab.w", None]
    assert "rename to z.w" in tfkeep("ckpt", "convert", prefix, *options).stdout
    assert 'two tensors would be named "c"' in error_of(
        "ckpt", "convert", prefix, "--rename", "a.w=c", "--dry-run"
    )
    assert "--force" in error_of("ckpt", "convert", prefix, "-o", prefix)
    assert sorted(tmp_path.iterdir()) == before
