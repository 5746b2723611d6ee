import inspect

import ml_dtypes
import numpy as np
import pytest
import tfkeep
from tfkeep import ops, optimizers, raw_ops

from tests.python.helpers import assert_same

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
IDS = np.array([4, 1, 4, -7])
SCATTER = dict(tensor=CUBE[0], indices=[[2, 1], [0, 0]], updates=[5, -1])
OPS = [
    ("cast", dict(x=CUBE, dtype=ml_dtypes.bfloat16)),
    ("transpose", dict(a=CUBE[:, ::2], perm=[1, 2, 0])),
    ("transpose", dict(a=np.array([[b"a", b"b"]], object))),
    ("tile", dict(input=CUBE, multiples=np.array([1, 2, 1]))),
    ("slice", dict(input_=CUBE, begin=[0, 1, 1], size=[1, -1, 2])),
    ("concat", dict(values=[CUBE, CUBE], axis=-1)),
    ("stack", dict(values=[IDS, IDS], axis=1)),
    ("unstack", dict(value=CUBE, axis=1)),
    ("gather", dict(params=CUBE, indices=[2, 0], axis=1)),
    ("unique", dict(x=IDS)),
    ("unique_with_counts", dict(x=IDS, out_idx=np.int64)),
    *[(f"tensor_scatter_nd_{how}", SCATTER) for how in ("update", "add", "sub", "min", "max")],
    ("tensordot", dict(a=CUBE, b=CUBE.T, axes=1)),
    ("tensordot", dict(a=CUBE, b=CUBE, axes=[[0, 2], [0, 2]])),
    ("truncatediv", dict(x=IDS.astype(np.int32), y=2)),
    ("truncatediv", dict(x=np.float32(7.5), y=2)),
    ("concat", dict(values=[CUBE[0, 0], [1.0]], axis=0)),
    ("stack", dict(values=[CUBE[0, 0], [1, 2, 3, 4]])),
    ("tensordot", dict(a=CUBE, b=[1.0, 2, 3, 4], axes=1)),
    ("truncatemod", dict(x=IDS, y=3)),
    ("unravel_index", dict(indices=np.int32([4, 1]), dims=[2, 3])),
]


@pytest.mark.parametrize(("name", "arguments"), OPS)
def test_ops_take_tensorflows_arguments_and_give_its_results(tf, name, arguments):
    ours, theirs = getattr(ops, name)(**arguments), getattr(tf, name)(**arguments)
    for actual, expected in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        assert_same(actual, expected.numpy())


def test_norms_and_lookups_are_tensorflows(tf):
    (ours, none), norm = ops.clip_by_global_norm([CUBE, None], 2)
    (theirs, _), their_norm = tf.clip_by_global_norm([CUBE, None], 2)
    table, ids = CUBE.reshape(6, 4), tf.ragged.constant([[1, 5], [], [2]], tf.int64)
    assert none is None
    for actual, expected in [
        (ours, theirs),
        (norm, their_norm),
        (ops.health_pill(CUBE), tf.raw_ops.DebugNumericSummary(input=CUBE, tensor_name="x:0")),
        (ops.embedding_lookup(table, [5, 0], 3), tf.nn.embedding_lookup(table, [5, 0], 3)),
        (
            ops.safe_embedding_lookup_sparse(table, ids, combiner="sqrtn"),
            tf.nn.safe_embedding_lookup_sparse(table, ids, combiner="sqrtn"),
        ),
    ]:
        np.testing.assert_allclose(actual, expected, 1e-6)


def test_the_training_ops_are_tensorflows_57(tf):
    assert len(raw_ops.__all__) == 57
    for name in raw_ops.__all__:
        ((signature, *_),) = getattr(raw_ops, name).__nb_signature__
        ours = [each.split(":")[0] for each in signature.split("(*, ")[1].split(", ")]
        assert ours == list(inspect.signature(getattr(tf.raw_ops, name)).parameters)


def test_a_training_op_updates_numpy_and_pytorch_in_place(tf, torch):
    state = dict(var=CUBE.copy(), m=torch.zeros(2, 3, 4), v=np.ones_like(CUBE))
    theirs = {
        name: tf.Variable(np.array(value.tolist(), np.float32)) for name, value in state.items()
    }
    rest = dict(
        beta1_power=0.9,
        beta2_power=np.float32(0.99),
        lr=0.1,
        beta1=0.9,
        beta2=0.99,
        epsilon=1e-7,
        grad=CUBE[::-1],
        use_nesterov=True,
    )
    raw_ops.ResourceApplyAdam(**state, **rest)
    tf.raw_ops.ResourceApplyAdam(**{name: each.handle for name, each in theirs.items()}, **rest)
    for name, value in state.items():
        np.testing.assert_allclose(value.tolist(), theirs[name].numpy(), 1e-6)
    for unfit in (CUBE.copy().T, CUBE.astype(">f4"), tf.constant(CUBE), torch.zeros(4, 3).T):
        with pytest.raises(ValueError, match="var cannot be updated in place"):
            raw_ops.ApplyGradientDescent(var=unfit, alpha=1, delta=unfit)


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSprop", "Ftrl"]
)
def test_optimizers_step_as_keras_does(tf, torch, name):
    settings = dict(learning_rate=0.05, global_clipnorm=2.0, use_ema=True, ema_momentum=0.5)
    ours, theirs = (
        getattr(optimizers, name)(**settings),
        getattr(tf.keras.optimizers, name)(**settings),
    )
    weights = [CUBE.copy(), torch.nn.Parameter(torch.ones(3))]
    variables = [tf.keras.Variable(CUBE), tf.keras.Variable(np.ones(3, np.float32))]
    for step in range(3):
        gradients = [np.sin(CUBE + step), np.float32([1, -2, step])]
        ours.apply_gradients(zip(gradients, weights, strict=True))
        theirs.apply_gradients(zip(map(tf.constant, gradients), variables, strict=True))
    ours.finalize_variable_values()
    theirs.finalize_variable_values(variables)
    assert ours.iterations == 3
    for weight, variable in zip(weights, variables, strict=True):
        np.testing.assert_allclose(weight.tolist(), variable.numpy(), 1e-5, 1e-6)


def test_scaling_schedules_and_sparse_gradients():
    weights = np.zeros((2, 1), np.float32)
    optimizer = optimizers.SGD(lambda step: 1 + step, loss_scale=optimizers.DynamicLossScale(8))
    assert not optimizer.apply_gradients([(np.full_like(weights, np.inf), weights)]).applied
    for _ in range(2):
        rows = optimizers.IndexedSlices(np.float32([[optimizer.scale_loss(1)]]), [1])
        optimizer.apply_gradients([(rows, weights)])
    assert weights.tolist() == [[0], [-3]] and optimizer.loss_scale == 4
    with pytest.raises(ValueError, match="learning_rate"):
        optimizers.SGD(lambda _: np.nan).apply_gradients([(weights + 1, weights)])
    with pytest.raises(ValueError, match="beta_1"):
        optimizers.Adam(beta1=0.9)


def test_training_resumes_from_a_checkpoint_and_can_be_stepped_there(tmp_path):
    def fresh():
        weight, optimizer = CUBE.copy(), optimizers.Adam(0.1)
        optimizer.build([weight])
        return weight, optimizer, tfkeep.Checkpoint(optimizer=optimizer, w=weight)

    weight, optimizer, checkpoint = fresh()
    optimizer.apply_gradients([(CUBE, weight)])
    prefix = checkpoint.save(tmp_path / "c")
    resumed, resumed_optimizer, checkpoint = fresh()
    checkpoint.restore(prefix).assert_consumed()
    optimizer.apply_gradients([(-CUBE, weight)])
    resumed_optimizer.apply_gradients([(-CUBE, resumed)])
    assert_same(resumed, weight)
    stepped = tfkeep.apply_to_checkpoint(prefix, {"w": -CUBE}, "adam")
    assert_same(stepped["w/.ATTRIBUTES/VARIABLE_VALUE"], weight)


def test_a_step_on_a_checkpoint_takes_the_commands_choices():
    weights = {"kernel": np.float32([1]), "bias": np.float32([1])}
    zeros = {name: np.float32([0]) for name in weights}
    settings = {"learning_rate": 0.5, "weight_decay": 1.0}
    stepped = tfkeep.apply_to_checkpoint(
        weights, zeros, "sgd", family="keras3", no_decay="bias", **settings
    )
    assert (stepped["kernel"], stepped["bias"]) == (0.5, 1)
    with pytest.raises(ValueError, match="family"):
        tfkeep.apply_to_checkpoint(weights, zeros, "sgd", family="jax", **settings)


def test_python_numbers_and_tables_in_parts():
    assert ops.truncatediv(7.5, 2) == 3 and ops.gather(CUBE, []).shape == (0, 3, 4)
    assert ops.concat([[], [True], [2**60 + 1]], 0).tolist() == [1, 2**60 + 1]
    assert_same(ops.embedding_lookup([CUBE[0]], [1]), CUBE[0, 1:2])
    with pytest.raises(TypeError, match="join its parts"):
        ops.embedding_lookup(list(CUBE), [1])
    (rows,), norm = ops.clip_by_global_norm([optimizers.IndexedSlices(np.float32([[4]]), [7])], 2)
    assert (rows.values, rows.indices, norm) == (2, [7], 4)


def test_gradients_as_numpy_tensorflow_and_pytorch_make_them(tf, torch):
    table = torch.nn.Embedding(3, 1, sparse=True)
    table(torch.tensor([1, 1])).sum().backward()
    for gradient in [
        np.array([[0.0], [2], [0]]),
        tf.IndexedSlices(tf.ones((2, 1)), tf.constant([1, 1])),
        table.weight.grad,
        torch.tensor([[0.0], [2], [0]]).to_sparse(),
    ]:
        weights = np.zeros((3, 1), np.float32)
        optimizers.SGD(1).apply_gradients([(gradient, weights)])
        assert weights.tolist() == [[0], [-2], [0]]


def test_pytorch_notices_a_step_between_its_passes(torch):
    weight = torch.nn.Parameter(torch.ones(1))
    loss = (weight * weight).sum()
    optimizers.SGD(1).apply_gradients([(torch.ones(1), weight)])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_weights_are_excluded_from_decay_before_the_first_step_as_in_keras():
    kernel, bias = np.ones((2, 1), np.float32)
    optimizer = optimizers.SGD(0.5, weight_decay=1)
    optimizer.exclude_from_weight_decay([bias])
    optimizer.apply_gradients([(0 * each, each) for each in (kernel, bias, bias[:0])])
    assert (kernel, bias) == (0.5, 1)


def test_keras_and_tfkeep_resume_each_others_run_under_a_schedule(tf, tmp_path):
    schedule = tf.keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    variable, theirs = tf.Variable([1.0]), tf.keras.optimizers.Adam(schedule)
    theirs.apply_gradients([(tf.ones(1), variable)])
    their_state = tf.train.Checkpoint(w=variable, optimizer=theirs)
    weight, ours = np.zeros(1, np.float32), optimizers.Adam(schedule)
    ours.build([weight])
    state = tfkeep.Checkpoint(w=weight, optimizer=ours)
    state.restore(their_state.save(tmp_path / "theirs")).assert_consumed()
    ours.apply_gradients([(np.ones_like(weight), weight)])
    theirs.apply_gradients([(tf.ones(1), variable)])
    np.testing.assert_allclose(weight, variable.numpy(), 1e-6)
    their_state.restore(str(state.save(tmp_path / "ours"))).assert_consumed()


def test_an_optimizer_built_in_another_order_is_not_given_the_wrong_slots(tmp_path):
    def state(order):
        model, optimizer = {"a": np.ones(2), "b": np.ones(2)}, optimizers.Adam()
        optimizer.build(model[name] for name in order)
        return tfkeep.Checkpoint(model=model, optimizer=optimizer)

    with pytest.raises(ValueError, match="model/b is also optimizer/_trainable_variables/0"):
        state("ba").restore(state("ab").save(tmp_path / "c"))
    tied = np.zeros(2)
    tfkeep.Checkpoint(model={"a": tied, "b": tied}).restore(tmp_path / "c-1")
    assert tied.all()
