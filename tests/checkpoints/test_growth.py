"""`ckpt history` names the weight and the step where growth began, and spares healthy runs."""

import numpy as np
import pytest
import tfkeep as library

from tests.support import tfkeep, tfkeep_json
from tests.support.checkpoints import VALUE, damage, load


def train(tf, folder, *, steps=1300, every=100, meddle=lambda layers, step: None):
    """Trains a classifier with Keras's Adam. `meddle` runs after each checkpoint but the last."""
    import keras

    keras.utils.set_random_seed(1)
    layers = [
        keras.layers.Dense(16, "relu", name="first"),
        keras.layers.BatchNormalization(name="normal"),
        keras.layers.Dense(16, "relu", name="second"),
        keras.layers.Dense(4, name="last"),
    ]
    model = keras.Sequential([keras.Input([8]), *layers], name="net")
    optimizer = keras.optimizers.Adam(0.003)
    optimizer.build(model.trainable_variables)

    @tf.function(autograph=False)
    def take_step():
        x = tf.random.normal([32, 8], stddev=100)
        labels = tf.argmax(x[:, :4] * x[:, 4:], axis=1)
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x, training=True))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))

    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    for step in range(steps + 1):
        if step % every == 0:
            checkpoint.write(str(folder / f"ckpt-{step}"))
            meddle(layers, step)
        take_step()
    return folder


def test_the_layer_that_explodes_is_named_and_not_the_later_nan(tf, tmp_path):
    def meddle(layers, step):
        if step >= 400:
            layers[2].kernel.assign(layers[2].kernel * 3)
        if step == 1100:
            layers[3].bias.assign(layers[3].bias * np.nan)

    run = train(tf, tmp_path, meddle=meddle)
    history = tfkeep_json("ckpt", "history", run)
    growth = history["first_growth"]
    assert (growth["name"], growth["before"]["step"], growth["step"]) == (
        "net/second/kernel",
        400,
        500,
    )
    norms = [np.linalg.norm(load(tf, run / f"ckpt-{n}")[growth["tensor"]]) for n in (400, 500)]
    assert [growth["before"]["norm"], growth["norm"]] == pytest.approx(norms, rel=1e-5)
    assert history["first_nan"] == str(run / "ckpt-1200")
    findings = tfkeep("ckpt", "history", run).stdout.split("\n\n")[1].splitlines()
    assert findings[0] == "Growth begins in ckpt-500 (step 500): in net/second/kernel"
    assert findings[-1].startswith("NaN first appears in ckpt-1200")

    entries = library.checkpoint_history(run)
    first = next(entry for entry in entries if entry.growing)
    assert (first.step, first.growing[0].name) == (500, "net/second/kernel")
    assert [first.growing[0].norm_before, first.growing[0].norm] == pytest.approx(norms, rel=1e-5)
    assert [entry.step for entry in entries if entry.with_nan] == [1200, 1300]


def test_a_healthy_run_shows_its_norms_and_raises_no_alarm(tf, tmp_path):
    expected = []

    def note_norm(layers, step):
        weights = [np.ravel(weight) for layer in layers for weight in layer.get_weights()]
        expected.append(np.linalg.norm(np.concatenate(weights, dtype=float)))

    run = train(tf, tmp_path, steps=600, every=20, meddle=note_norm)
    history = tfkeep_json("ckpt", "history", run)
    assert [row["norm"] for row in history["checkpoints"]] == pytest.approx(expected, rel=1e-9)
    assert history["first_growth"] is None
    _, *rows = tfkeep("ckpt", "history", run).stdout.splitlines()
    assert [float(row.split()[-1]) for row in rows] == pytest.approx(expected, rel=1e-3)
    sparse = library.checkpoint_history([run / f"ckpt-{step}" for step in (0, 300, 600)])
    assert [(entry.step, entry.growing) for entry in sparse] == [(0, []), (300, []), (600, [])]


def first_growth(folder):
    growth = tfkeep_json("ckpt", "history", folder)["first_growth"]
    return growth and (growth["tensor"], growth["before"]["step"], growth["step"])


def regress(folder, rate_at, every):
    """Fits prices in the hundreds by descent with momentum, from weights near zero."""
    random = np.random.default_rng(4)
    x = np.c_[random.normal(size=(50, 4)), np.ones(50)]
    prices = x @ [90, -40, 20, 0, 300]
    weights, velocity = np.r_[random.normal(0, 0.1, 4), 0], 0
    for step in range(30 * every):
        if step % every == 0:
            np.savez(folder / f"m_{step}.npz", kernel=weights[:4, None], bias=weights[4:])
        velocity = 0.9 * velocity - rate_at(step) * x.T @ (x @ weights - prices) / 50
        weights = weights + velocity


@pytest.mark.parametrize("every", [1, 10, 100])
@pytest.mark.parametrize("warm_up", [1, 300])
def test_weights_that_have_far_to_go_raise_no_alarm(tmp_path, warm_up, every):
    regress(tmp_path, lambda step: 0.01 * min(1, (step + 1) / warm_up), every)
    assert first_growth(tmp_path) is None


@pytest.mark.parametrize("start", [0, 200])
def test_a_rate_that_is_too_high_is_found_where_it_begins(tmp_path, start):
    regress(tmp_path, lambda step: 0.01 if step < start else 3.5, every=10)
    assert first_growth(tmp_path)[1:] == (start, start + 10)


def write_run(folder, factors, steps=range(0, 1501, 100)):
    """Three layers that drift a little. Those in `factors` are scaled by a function of the step."""
    random = np.random.default_rng(5)
    shapes = {f"layers.{n}.weight": (9, 9) for n in range(3)} | {"layers.1.bias": 9}
    weights = {name: random.normal(0, 0.05, shape) for name, shape in shapes.items()}
    for step in steps:
        drift = 1 + step / 9000
        tensors = {
            name: value * drift * factors.get(name, lambda _: 1)(step)
            for name, value in weights.items()
        }
        np.savez(folder / f"m_{step}.npz", **tensors)


GROWTH_FROM_500 = {
    "a jump": lambda step: 10 if step >= 500 else 1,
    "a jump that is undone": lambda step: 100 if step == 500 else 1,
    "linear": lambda step: 1 + max(0, step - 400) / 20,
    "slow": lambda step: 1.3 ** max(0, step / 100 - 4),
    "fast": lambda step: 1e9 ** max(0, step / 100 - 4),
    "ever faster": lambda step: 1.3 ** max(0, step / 100 - 4) ** 2,
}


@pytest.mark.parametrize("kind", GROWTH_FROM_500)
def test_growth_is_dated_from_its_start_though_another_layer_overtakes_it(tmp_path, kind):
    factors = {
        "layers.1.weight": GROWTH_FROM_500[kind],
        "layers.0.weight": lambda step: 1e30 if step >= 1400 else 1,
    }
    write_run(tmp_path, factors)
    assert first_growth(tmp_path) == ("layers.1.weight", 400, 500)
    assert "0 from there on, and 1 from later" in tfkeep("ckpt", "history", tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "factor", "steps", "expected"),
    [
        ("layers.1.bias", GROWTH_FROM_500["fast"], range(0, 901, 100), (400, 500)),
        ("layers.1.weight", GROWTH_FROM_500["a jump"], [400, 500], (400, 500)),
        ("layers.1.weight", GROWTH_FROM_500["fast"], [0, 500], (0, 500)),
        ("layers.1.weight", GROWTH_FROM_500["slow"], range(0, 1501, 10), (400, 410)),
        ("layers.1.weight", lambda step: 0.01 if step == 500 else 1, range(0, 901, 100), None),
        ("layers.1.bias", lambda step: 1e-6 if step < 500 else 1, range(0, 901, 100), None),
    ],
    ids=["a bias", "two kept", "a gap", "dense", "recovery", "a bias wakes"],
)
def test_other_courses_of_a_run(tmp_path, name, factor, steps, expected):
    write_run(tmp_path, {name: factor}, steps)
    assert first_growth(tmp_path) == (expected and (name, *expected))


def test_growth_is_found_across_a_damaged_checkpoint(tf, tmp_path):
    checkpoint = tf.train.Checkpoint(w=tf.Variable(tf.ones([4, 4])))
    for number in range(1, 9):
        checkpoint.w.assign(tf.fill([4, 4], 50.0 if number >= 6 else 1.0))
        checkpoint.write(str(tmp_path / f"ckpt-{number}"))
    damage(tmp_path / "ckpt-5.data-00000-of-00001", 9)
    assert first_growth(tmp_path) == ("w" + VALUE, 4, 6)
    entries = library.checkpoint_history(tmp_path)
    assert [entry.norm for entry in entries] == [4, 4, 4, 4, None, 200, 200, 200]
    assert [entry.step for entry in entries if entry.damage] == [5]
