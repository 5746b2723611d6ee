"""The tensor ops against TensorFlow's own, on seeded random inputs and edge cases."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
COMPLEX = [np.complex64, np.complex128]
# One of each element size.
MOVED = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]
SCATTERS = [f"tensor_scatter_nd_{name}" for name in ("add", "sub", "min", "max", "update")]
SPECIAL = np.array([0, -0.0, 1, -1, 0.1, 7, -2.5, 1e30, np.inf, -np.inf, np.nan])


@pytest.fixture
def random():
    return np.random.default_rng(7)


def array(random, dtype, shape):
    kind = np.dtype(dtype).kind
    if kind == "O":
        words = np.array([b"", b"a", b"a\0", b"a\0b", b"long" * 9], object)
        return np.asarray(words[random.integers(0, 5, shape)], object)
    if kind in "iu":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = random.normal(size=shape) * 3
    return np.asarray(values + 1j * random.normal(size=shape) if kind == "c" else values).astype(
        dtype
    )


def some_shape(random, least_rank=0):
    sizes = random.choice(
        [0, 1, 2, 3, 5, 17], random.integers(least_rank, 5), p=[0.05, *[0.19] * 5]
    )
    return tuple(sizes.tolist())


def in_tensorflow(tf, op, arguments):
    function = getattr(tf, op, None)
    if op == "health_pill":
        function = functools.partial(tf.raw_ops.DebugNumericSummary, tensor_name="x:0")
    arguments = tf.nest.map_structure(
        lambda value: tf.constant(value) if isinstance(value, np.ndarray | np.generic) else value,
        arguments,
    )
    return [np.asarray(value) for value in tf.nest.flatten(function(**arguments))]


@pytest.fixture
def check(tf, ours):
    def compare(cases, tolerance=0):
        assert cases
        for (op, arguments), outcome in zip(cases, ours(cases), strict=True):
            shapes = tf.nest.map_structure(lambda value: getattr(value, "shape", value), arguments)
            context = f"{op} {shapes}"
            assert outcome.error is None, context
            for got, wanted in zip(outcome.values, in_tensorflow(tf, op, arguments), strict=True):
                assert got.shape == wanted.shape, context
                if got.dtype == object:
                    assert got.tolist() == wanted.tolist(), context
                    continue
                assert got.dtype == wanted.dtype, context
                if got.dtype.kind in "iub":
                    np.testing.assert_array_equal(got, wanted, context)
                    continue
                got, wanted = got.astype(np.complex128), wanted.astype(np.complex128)
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=context)
                zeros = (wanted == 0) & (tolerance == 0)
                assert (np.signbit(got.real) == np.signbit(wanted.real))[zeros].all(), context

    return compare


def test_moving_elements(check, random):
    cases = []
    for dtype, _ in itertools.product(MOVED, range(12)):
        shape = some_shape(random, 1)
        rank, x = len(shape), array(random, dtype, shape)
        axis = int(random.integers(-rank, rank))
        begin = [random.integers(0, size + 1) for size in shape]
        size = [
            random.integers(-1, size - start + 1) for size, start in zip(shape, begin, strict=True)
        ]
        others = [np.delete(x, slice(0, count), axis) for count in (1, 0, 99)]
        cases += [
            ("transpose", {"a": x}),
            ("transpose", {"a": x, "perm": random.permutation(rank), "conjugate": True}),
            ("tile", {"input": x, "multiples": random.choice([0, 1, 1, 2, 2, 3], rank)}),
            ("slice", {"input_": x, "begin": np.array(begin), "size": np.array(size)}),
            ("concat", {"values": [x, *others], "axis": axis}),
            (
                "stack",
                {
                    "values": [x, array(random, dtype, shape)],
                    "axis": int(random.integers(-rank - 1, rank + 1)),
                },
            ),
            ("unstack", {"value": x, "axis": axis}),
        ]
        if shape[axis]:
            indices = random.integers(0, shape[axis], some_shape(random)[:2], np.int32)
            cases.append(("gather", {"params": x, "indices": indices, "axis": axis}))
    scalar = np.complex64(1 + 2j)
    cases += [
        ("transpose", {"a": scalar, "conjugate": True}),
        ("tile", {"input": scalar, "multiples": np.zeros(0, np.int32)}),
        ("stack", {"values": [scalar, scalar]}),
    ]
    check(cases)


def test_moving_enough_elements_for_tiles_and_threads(check, random):
    cases = []
    for dtype in MOVED[:-1]:
        x = array(random, dtype, (3, 301, 1400 // np.dtype(dtype).itemsize + 1))
        cases += [
            ("transpose", {"a": x, "perm": np.array(perm)})
            for perm in itertools.permutations(range(3))
        ]
        cases += [("concat", {"values": [x, x[:, :0], x[:, 5:]], "axis": 1})]
        cases += [("stack", {"values": [x, x[::-1]], "axis": axis}) for axis in (0, 3)]
        cases += [
            ("unstack", {"value": x, "axis": 1}),
            ("tile", {"input": x, "multiples": [1, 1, 2]}),
        ]
        cases += [("gather", {"params": x, "indices": random.integers(0, 301, 400), "axis": 1})]
    check(cases)


def test_scatters(check, random):
    cases = []
    for op in SCATTERS:
        more = {"add": COMPLEX, "sub": COMPLEX, "update": [object, np.complex64]}.get(op[18:], [])
        for dtype, _ in itertools.product(FLOATS + INTEGERS + more, range(2)):
            shape = tuple(max(size, 1) for size in some_shape(random, 1))
            depth = random.integers(1, len(shape) + 1)
            entries = some_shape(random, 1)[:2]
            indices = random.integers(0, shape[:depth], (*entries, depth))
            tensor, updates = (array(random, dtype, s) for s in (shape, entries + shape[depth:]))
            cases.append((op, {"tensor": tensor, "indices": indices, "updates": updates}))
        old, new = (values.ravel() for values in np.meshgrid(SPECIAL, SPECIAL))
        cases.append((op, {"tensor": old, "indices": np.arange(old.size)[:, None], "updates": new}))
    check(cases)


def test_a_large_scatter_applies_its_entries_in_order(ours, random):
    tensor, updates = array(random, np.float32, (50, 3)), array(random, np.float32, (200_000, 3))
    indices = random.integers(0, 50, (200_000, 1))
    (outcome,) = ours([(SCATTERS[0], {"tensor": tensor, "indices": indices, "updates": updates})])
    np.add.at(tensor, indices[:, 0], updates)
    np.testing.assert_array_equal(outcome.values[0], tensor)


def test_tensordot(check, random):
    layouts = [
        ((3, 4), (4, 5), 1), ((2, 3), (4,), 0), ((2, 3, 4), (3, 4), 2), ((5,), (5,), 1),
        ((3, 0), (0, 2), 1), ((0, 3), (3, 2), 1), ((2, 3, 4), (4, 5, 2), [[0, -1], [2, 0]]),
        ((1, 70), (70, 131), 1), ((77, 70), (70,), 1), ((103, 401), (401, 270), 1),
        ((5, 40), (1100, 40), [[1], [1]]), ((300, 3), (3, 3), 1), ((90, 400), (400, 21), 1),
        ((200, 5), (5,), 1),
    ]  # fmt: skip
    for dtypes, tolerance in [
        ([np.float64, np.complex128, np.int32, np.int64], 1e-11),
        ([np.float32, np.complex64], 1e-3),
    ]:
        cases = [
            (
                "tensordot",
                {"a": array(random, dtype, a), "b": array(random, dtype, b), "axes": axes},
            )
            for dtype, (a, b, axes) in itertools.product(dtypes, layouts)
        ]
        check(cases, tolerance)
    # Deep enough to be summed in layers; small whole numbers keep every order exact.
    for rows, columns in (1, 1), (9, 1), (1, 17), (7, 5):
        a, b = (random.integers(-2, 3, shape) for shape in ((rows, 300_001), (300_001, columns)))
        dtypes = np.float32, np.int64
        check([("tensordot", {"a": a.astype(t), "b": b.astype(t), "axes": 1}) for t in dtypes])
    small = [random.integers(-3, 4, shape) for shape in ((4, 9), (9, 5))]
    check(
        [
            ("tensordot", {"a": small[0].astype(t), "b": small[1].astype(t), "axes": 1})
            for t in FLOATS
        ]
    )


def test_division(check, random):
    cases = []
    shapes = [((67,), (67,)), ((3, 1, 5), (4, 1)), ((), (9,)), ((700, 3), (3,)), ((0, 2), (1,))]
    for dtype, (left, right) in itertools.product(FLOATS + INTEGERS, shapes):
        x, y = array(random, dtype, left), array(random, dtype, right)
        if dtype in INTEGERS:
            y = y >> random.integers(0, 8 * y.itemsize - 2, right).astype(dtype)
            y[y == 0] = 3
        ops = ["truncatediv", "truncatemod"][
            : 1 + (dtype in (np.int32, np.int64, np.float32, np.float64))
        ]
        cases += [(op, {"x": x, "y": y}) for op in ops]
    for op in ("truncatediv", "truncatemod"):
        for values in (SPECIAL, SPECIAL.astype(np.float32)):
            cases.append((op, {"x": values[:, None], "y": values}))
        for dtype in (np.int32, np.int64):
            edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, -7, -1, 1, 2], dtype)
            cases.append((op, {"x": edges[:, None], "y": edges}))
    check(cases)


def test_unique(tf, check, random):
    vectors = [
        np.zeros(0, np.int32),
        SPECIAL[[10, 1, 0, 10, 8, 2, 8]],
        np.array([True, False, True]),
    ]
    vectors += [
        random.integers(-500, 500, 5000),
        np.arange(40_000) << 40,
        np.array([-1, 2**63 - 1, -(2**63), -1]),
    ]
    for dtype in [*FLOATS, *INTEGERS, object]:
        vectors += [
            random.choice(array(random, dtype, pool), size)
            for pool, size in ((9, 40), (4000, 9000))
        ]
    cases = [("unique", {"x": x}) for x in vectors]
    check(cases + [("unique_with_counts", {"x": x, "out_idx": tf.int64}) for x in vectors])


def test_unravel_index(check, random):
    cases = []
    for dtype, dims in itertools.product((np.int32, np.int64), ([7], [3, 1, 5], [1000, 999, 1001])):
        for shape in ((), (50,)):
            indices = np.asarray(random.integers(0, np.prod(dims), shape), dtype)
            cases.append(("unravel_index", {"indices": indices, "dims": np.array(dims, dtype)}))
    check(cases)


def test_cast(tf, check, random):
    dtypes = [*FLOATS, *INTEGERS, *COMPLEX, np.bool_]
    cases = []
    for source, target in itertools.product(dtypes, dtypes):
        # TensorFlow leaves a float that its integer cannot hold to the platform.
        exact = source in INTEGERS or target not in INTEGERS
        x = array(random, source, 33) if exact else random.uniform(0, 127, 33).astype(source)
        cases.append(("cast", {"x": x, "dtype": tf.as_dtype(target)}))
    check(cases)


def test_clip_by_global_norm(check, random):
    for dtype, tolerance in ((np.float32, 1e-6), (np.float64, 1e-14), (np.float16, 4e-3)):
        tensors = [array(random, dtype, shape) for shape in ((3, 50), (), (0,), (70,))]
        cases = [{"t_list": tensors, "clip_norm": dtype(limit)} for limit in (0, 2, 1000)]
        cases += [{"t_list": tensors, "clip_norm": dtype(2), "use_norm": dtype(8)}]
        cases += [
            {"t_list": [tensors[0], dtype(odd)], "clip_norm": dtype(2)} for odd in (np.inf, np.nan)
        ]
        cases += [{"t_list": [np.zeros(3, dtype)], "clip_norm": dtype(2)}]
        check([("clip_by_global_norm", case) for case in cases], tolerance)


def test_health_pill(check, random):
    inputs = [SPECIAL, SPECIAL[8:], np.zeros((0, 2), np.float32), np.array([True, False])]
    inputs += [array(random, dtype, (30, 70)) for dtype in (np.float32, np.int8, np.int32)]
    bounds = [{}, {"lower_bound": -1.0, "upper_bound": 2.0}]
    check([("health_pill", {"input": x, **bound}) for x in inputs for bound in bounds], 1e-9)


def test_what_tensorflow_refuses_is_refused_with_the_op_and_the_shape(tf, ours):
    x = np.ones((2, 3), np.int32)
    cases = [
        ("transpose", {"a": x, "perm": [0, 0]}),
        ("transpose", {"a": x, "perm": [0, 1, 2]}),
        ("tile", {"input": x, "multiples": [2]}),
        ("tile", {"input": x, "multiples": [2, -1]}),
        ("slice", {"input_": x, "begin": [1, 1], "size": [2, 1]}),
        ("slice", {"input_": x, "begin": [-1, 0], "size": [1, 1]}),
        ("concat", {"values": [x, x.T], "axis": 0}),
        ("concat", {"values": [x, x], "axis": 2}),
        ("stack", {"values": [x, x.T]}),
        ("unstack", {"value": x, "num": 3}),
        ("unstack", {"value": x, "axis": -3}),
        ("gather", {"params": x, "indices": [2]}),
        ("gather", {"params": x, "indices": [-1]}),
        ("unique", {"x": x}),
        ("tensordot", {"a": x, "b": x, "axes": 1}),
        ("tensordot", {"a": x, "b": x, "axes": 3}),
        ("tensordot", {"a": x, "b": x, "axes": [[0, 0], [0, 0]]}),
        ("truncatediv", {"x": x, "y": x.T}),
        ("truncatediv", {"x": x, "y": x * 0}),
        ("truncatemod", {"x": x, "y": np.int32(0)}),
        ("unravel_index", {"indices": [6], "dims": [2, 3]}),
        ("unravel_index", {"indices": x, "dims": [9]}),
    ]
    for op in SCATTERS:
        for indices, updates in (
            ([[2]], x[:1]),
            ([[0, -1]], x[0, :1]),
            ([[0]], x),
            ([[0, 0, 0]], x[0, :1]),
        ):
            cases.append((op, {"tensor": x, "indices": indices, "updates": updates}))
    for (op, arguments), outcome in zip(cases, ours(cases), strict=True):
        with pytest.raises((tf.errors.OpError, ValueError)):
            in_tensorflow(tf, op, arguments)
        assert outcome.error.startswith(f"{op}: ") and "[2, 3]" in outcome.error
