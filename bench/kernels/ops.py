"""Single ops against TensorFlow's and NumPy's."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import BIN, Row
from bench.kernels.cases import Case, Outcome, run_cases
from bench.kernels.timing import best_seconds

RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RANDOM.random(shape, np.float32) + np.float32(0.5)


def in_tfkeep(scratch: Path, case: Case) -> Outcome:
    return run_cases(BIN / "time_cases", scratch, [case], "--time")[0]


def check_close(outcome: Outcome, theirs: list[Any], work: str) -> None:
    for got, wanted in zip(outcome.values, map(np.asarray, theirs), strict=True):
        if not (
            np.array_equal(got, wanted)
            or (got.dtype.kind == "f" and np.allclose(got, wanted, 1e-4, 1e-5))
        ):
            raise RuntimeError(f"tfkeep and TensorFlow disagree on {work}")


def training_ops(scratch: Path) -> Iterator[Row]:
    import tensorflow as tf

    size, table = 32 << 20, (1 << 20, 64)
    rate = {"lr": np.float32(0.1)}
    ftrl = {"l1": np.float32(0.1), "l2": np.float32(0.1), "lr_power": np.float32(-0.5)}
    # Distinct rows, because TensorFlow's threads race on a repeated one.
    rows = {"indices": RANDOM.permutation(table[0])[:65536], "grad": floats(65536, 64)}
    for work, op, variables, inputs in [
        (
            "Ftrl",
            "ResourceApplyFtrl",
            {name: floats(size) for name in ("var", "accum", "linear")},
            ftrl | {"grad": floats(size)},
        ),
        (
            "Sparse Adagrad, 65,536 rows of a 1M by 64 table",
            "ResourceSparseApplyAdagrad",
            {name: floats(*table) for name in ("var", "accum")},
            rows,
        ),
    ]:
        outcome = in_tfkeep(scratch, (op, variables | inputs | rate))
        held = {name: tf.Variable(value) for name, value in variables.items()}
        arguments = {name: variable.handle for name, variable in held.items()}
        arguments |= {name: tf.constant(value) for name, value in (inputs | rate).items()}
        step = functools.partial(getattr(tf.raw_ops, op), **arguments)
        step()
        check_close(outcome, list(held.values()), work)
        yield Row(work, "TensorFlow's op", best_seconds(step), outcome.seconds, 2.5)


def compare(
    scratch: Path,
    work: str,
    op: str,
    arguments: dict[str, Any],
    in_numpy: Callable[[], object] | None = None,
    target: float = 1,
) -> Row:
    import tensorflow as tf

    outcome = in_tfkeep(scratch, (op, arguments))
    tensors = tf.nest.map_structure(
        lambda v: tf.constant(v) if isinstance(v, np.ndarray) else v, arguments
    )
    in_tensorflow = functools.partial(getattr(tf, op), **tensors)
    check_close(outcome, tf.nest.flatten(in_tensorflow()), work)
    times = {"TensorFlow": best_seconds(in_tensorflow)}
    if in_numpy:
        times["NumPy"] = best_seconds(in_numpy)
    peer = min(times, key=times.__getitem__)
    return Row(work, peer, times[peer], outcome.seconds, target)


def headline_ops(scratch: Path) -> Iterator[Row]:
    ids = RANDOM.integers(0, 4_000_000, 8_000_000)
    yield compare(scratch, "`unique`, 8 million ids below 4 million", "unique", {"x": ids}, None, 5)
    hashed = RANDOM.integers(0, 2**63, 4_000_000)[ids]
    yield compare(scratch, "`unique`, 8 million 64-bit hashes", "unique", {"x": hashed}, None, 5)
    yield compare(
        scratch, "`transpose`, 4096 by 4096", "transpose", {"a": floats(4096, 4096)}, None, 2
    )


def other_ops(scratch: Path, size: int) -> Iterator[Row]:
    import tensorflow as tf

    side = math.isqrt(size)
    x, y, square = floats(side, side), floats(side, side), floats(min(side, 1500), min(side, 1500))
    image = floats(size // 768, 16, 16, 3)
    whole, divisors = RANDOM.integers(1, [[[size]], [[99]]], (2, side, side), np.int32)
    rows, positions = RANDOM.integers(0, side, side), whole.ravel() % side**2
    flat, tall, points, turn = (
        floats(8, size // 8),
        floats(size // 8, 8),
        floats(size // 3, 3),
        floats(3, 3),
    )
    quarter, half = side // 4, side // 2
    scatter = {"tensor": x, "indices": rows[:, None], "updates": y}
    cases: list[tuple[str, str, dict[str, Any], Callable[[], object] | None]] = [
        ("", "transpose", {"a": x}, lambda: x.T.copy()),
        (
            " of channels",
            "transpose",
            {"a": image, "perm": [0, 3, 1, 2]},
            lambda: image.transpose(0, 3, 1, 2).copy(),
        ),
        ("", "tile", {"input": x[:half], "multiples": [1, 2]}, lambda: np.tile(x[:half], (1, 2))),
        (
            "",
            "slice",
            {"input_": x, "begin": [1, quarter], "size": [-1, half]},
            lambda: x[1:, quarter : quarter + half].copy(),
        ),
        ("", "concat", {"values": [x, y], "axis": 1}, lambda: np.concatenate([x, y], 1)),
        ("", "stack", {"values": [x, y], "axis": 2}, lambda: np.stack([x, y], 2)),
        (
            "",
            "unstack",
            {"value": image, "axis": 3},
            lambda: [image[..., i].copy() for i in range(3)],
        ),
        ("", "gather", {"params": x, "indices": rows}, lambda: x.take(rows, 0)),
        ("", "tensor_scatter_nd_add", scatter, lambda: np.add.at(x.copy(), rows, y)),
        ("", "tensor_scatter_nd_update", scatter, lambda: x.copy().__setitem__(rows, y)),
        (
            f" of side {len(square)}",
            "tensordot",
            {"a": square, "b": square, "axes": 1},
            lambda: np.tensordot(square, square, 1),
        ),
        (" with a vector", "tensordot", {"a": x, "b": y[0], "axes": 1}, lambda: x @ y[0]),
        (
            " over a long axis",
            "tensordot",
            {"a": flat, "b": tall, "axes": 1},
            lambda: flat @ tall,
        ),
        (
            " of three columns",
            "tensordot",
            {"a": points, "b": turn, "axes": 1},
            lambda: points @ turn,
        ),
        ("", "truncatediv", {"x": whole, "y": divisors}, lambda: whole // divisors),
        ("", "truncatemod", {"x": x, "y": y}, lambda: np.fmod(x, y)),
        ("", "unique_with_counts", {"x": positions}, None),
        (
            "",
            "unravel_index",
            {"indices": positions, "dims": [side, side]},
            lambda: np.unravel_index(positions, (side, side)),
        ),
        (" to bfloat16", "cast", {"x": x, "dtype": tf.bfloat16}, None),
        (
            " to float32",
            "cast",
            {"x": whole, "dtype": tf.float32},
            lambda: whole.astype(np.float32),
        ),
        ("", "clip_by_global_norm", {"t_list": [x, y], "clip_norm": 1.0}, None),
    ]
    for detail, op, arguments, in_numpy in cases:
        yield compare(scratch, f"`{op}`{detail}, {size:,} elements", op, arguments, in_numpy)


def small_ops(scratch: Path) -> Iterator[Row]:
    return other_ops(scratch, 1000)


def medium_ops(scratch: Path) -> Iterator[Row]:
    return other_ops(scratch, 1_000_000)


def large_ops(scratch: Path) -> Iterator[Row]:
    return other_ops(scratch, 16_000_000)
