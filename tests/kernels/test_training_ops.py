"""All 57 training ops against TensorFlow's own."""

import inspect
import itertools

import ml_dtypes
import numpy as np
import pytest

SCALARS = {
    "lr": 0.1, "alpha": 0.3, "l1": 0.2, "l2": 0.05, "l2_shrinkage": 0.1, "lr_power": -0.5,
    "momentum": 0.8, "rho": 0.9, "epsilon": 0.01, "beta1": 0.9, "beta2": 0.999, "beta": 0.7,
    "beta1_power": 0.729, "beta2_power": 0.997, "sign_decay": 0.6, "logbase": 0.9,
}  # fmt: skip
VARIATIONS = [{}, {"l1": 0.0}, {"lr_power": 0.0}, {"lr_power": -0.7}, {"momentum": 0.0}]
FLAGS = ["use_nesterov", "update_slots", "multiply_linear_by_lr"]
INPUTS = [*SCALARS, *FLAGS, "grad", "delta", "indices", "global_step", "use_locking"]
# Relative to max(1, |value|). A 16-bit result may fall on either side of a tie.
TOLERANCE = {np.float64: 1e-13, np.float32: 4e-6, np.float16: 2**-10, ml_dtypes.bfloat16: 2**-7}


@pytest.fixture(scope="module")
def ops(tf):
    """The parameters of each op."""
    from tensorflow.python.ops import gen_training_ops

    names = [
        name for name in dir(gen_training_ops) if "Apply" in name and hasattr(tf.raw_ops, name)
    ]
    assert len(names) == 57
    parameters = {name: inspect.signature(getattr(tf.raw_ops, name)).parameters for name in names}
    return {
        name: {k: v for k, v in found.items() if k != "name"} for name, found in parameters.items()
    }


def variables_of(arguments):
    return [name for name in arguments if name not in INPUTS]


def arguments_for(parameters, random, dtype, shape=(7, 37), indices=(5, 0, 3), **settings):
    def uniform(low, high, shape=shape):
        return random.uniform(low, high, shape).astype(dtype)

    arguments = {}
    for name in parameters:
        if name in SCALARS:
            arguments[name] = dtype(settings.get(name, SCALARS[name]))
        elif name in ("grad", "delta"):
            rows = (len(indices), *shape[1:]) if "indices" in parameters else shape
            arguments[name] = uniform(-1, 1, rows)
        elif name == "indices":
            arguments[name] = np.array(indices, random.choice([np.int32, np.int64]))
        elif name == "global_step":
            arguments[name] = np.int64(3)
        elif name in settings:
            arguments[name] = settings[name]
        elif name not in INPUTS:
            signed = {"var": 1, "m": 1, "linear": 1, "gradient_accumulator": 1, "mg": 0.3}
            arguments[name] = (
                uniform(-signed[name], signed[name]) if name in signed else uniform(0.5, 2)
            )
    return arguments


def in_tensorflow(tf, cases):
    """The variables after each op. 16-bit inputs go through the float32 op, and are rounded."""

    def widened(value):
        return value.astype(np.float32) if np.asarray(value).itemsize == 2 else value

    def run(op, arguments, create, handle):
        given = {name: widened(value) for name, value in arguments.items()}
        variables = {name: create(given[name]) for name in variables_of(given)}
        handles = {name: handle(variable) for name, variable in variables.items()}
        return getattr(tf.raw_ops, op)(**given | handles), list(variables.values())

    results = {}
    for number, (op, arguments) in enumerate(cases):
        if op.startswith("Resource"):
            _, variables = run(op, arguments, tf.Variable, lambda variable: variable.handle)
            results[number] = [variable.numpy() for variable in variables]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        starts = [tf.no_op()]

        def reference(value):
            variable = tf.raw_ops.VariableV2(shape=value.shape, dtype=value.dtype)
            starts.append(tf.raw_ops.Assign(ref=variable, value=value).op)
            return variable

        steps = {
            number: run(op, arguments, reference, lambda variable: variable)
            for number, (op, arguments) in enumerate(cases)
            if number not in results
        }
        session.run(starts)
        session.run([step.op for step, _ in steps.values()])
        results |= session.run({number: variables for number, (_, variables) in steps.items()})
    return [results[number] for number in range(len(cases))]


def check(tf, ours, cases):
    for (op, arguments), outcome, expected in zip(
        cases, ours(cases), in_tensorflow(tf, cases), strict=True
    ):
        assert outcome.error is None
        for name, got, wanted in zip(
            variables_of(arguments), outcome.values, expected, strict=True
        ):
            dtype = arguments[name].dtype
            assert got.dtype == dtype
            wanted = np.asarray(wanted).astype(dtype).astype(np.float64)
            tolerance = TOLERANCE[dtype.type]
            context = f"{name} of {op} in {dtype}"
            np.testing.assert_allclose(
                got.astype(np.float64), wanted, tolerance, tolerance, err_msg=context
            )
            if dtype.itemsize == 2 and got.size > 100:
                assert np.mean(got.astype(np.float64) != wanted) < 0.02, context


def test_the_ops_have_tensorflows_names_keywords_and_defaults(ops, ours):
    def word(parameter):
        return parameter.name + (
            "" if parameter.default is parameter.empty else f"={parameter.default}"
        )

    expected = [" ".join([name, *map(word, ops[name].values())]) for name in sorted(ops)]
    assert [line.decode() for line in ours([("signatures", {})])[0].values[0]] == expected


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_every_op_agrees_under_every_attribute(tf, ops, ours, dtype):
    random = np.random.default_rng(1)
    cases = []
    for op, parameters in ops.items():
        flags = [{}] + [{flag: flag != "update_slots"} for flag in FLAGS if flag in parameters]
        for flag, variation in itertools.product(flags, VARIATIONS):
            if variation.keys() <= parameters.keys():
                cases.append((op, arguments_for(parameters, random, dtype, **flag, **variation)))
        if "l1" in parameters and "ProximalAdagrad" not in op and "SparseApplyFtrl" not in op:
            cases.append((op, arguments_for(parameters, random, dtype, l1=-0.2)))
    check(tf, ours, cases)


def test_repeated_rows_and_odd_shapes_agree(tf, ops, ours):
    random = np.random.default_rng(2)
    cases = []
    for op, parameters in ops.items():
        if op.startswith("ResourceSparse"):
            layouts = [((4, 3), (1, 3, 1, 1)), ((5,), (4, 4, 0)), ((3, 2, 9), (2,)), ((3, 2), ())]
        else:
            layouts = [((), ()), ((0, 3), ()), ((1003,), ())] if op.startswith("Resource") else []
        cases += [
            (op, arguments_for(parameters, random, np.float32, *layout)) for layout in layouts
        ]
    check(tf, ours, cases)


def test_nans_infinities_and_zeros_agree(tf, ops, ours):
    random = np.random.default_rng(3)
    cases = []
    for op, parameters in ops.items():
        if not op.startswith("Resource"):
            continue
        for empty_slots in (False, True):
            arguments = arguments_for(parameters, random, np.float32, (2, 32), (1, 0), l2=0.0)
            gradient = arguments["grad" if "grad" in arguments else "delta"]
            gradient[:, :4] = [0, np.nan, np.inf, -np.inf]
            for slot in variables_of(arguments)[1:] if empty_slots else []:
                arguments[slot][:] = 0
            cases.append((op, arguments))
    check(tf, ours, cases)


def test_what_tensorflow_refuses_is_refused_with_nothing_written(tf, ops, ours):
    random = np.random.default_rng(4)
    cases = []
    for op, parameters in ops.items():
        if not op.startswith("Resource"):
            continue
        good = arguments_for(parameters, random, np.float32)
        gradient = "grad" if "grad" in good else "delta"
        changes = [{gradient: good[gradient][:, 1:]}]
        if "indices" in good:
            changes += [{"indices": np.array([0, 1, 7])}, {"indices": np.array([0, -1, 2])}]
        if "ProximalAdagrad" in op or "SparseApplyFtrl" in op:
            changes += [{"lr": np.float32(0)}, {"l1": np.float32(-1)}, {"l2": np.float32(-1)}]
        cases += [(op, good | change) for change in changes]
    for (op, arguments), outcome in zip(cases, ours(cases), strict=True):
        with pytest.raises(tf.errors.InvalidArgumentError):
            in_tensorflow(tf, [(op, arguments)])
        assert outcome.error.startswith(f"{op}: ")
        for name, value in zip(variables_of(arguments), outcome.values, strict=True):
            np.testing.assert_array_equal(value, arguments[name])
