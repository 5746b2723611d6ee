"""Sparse optimizer steps on an embedding table: Keras's by default, and PyTorch's if lazy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tfkeep

from bench.harness import Row, best_time, check_equal

SHAPE = (1_000_000, 64)
IDS = 65_536
RATE = 0.01
WORK = f"{IDS:,} rows of a 1M by 64 table"


def timed(step: Callable[[], object], table: Callable[[], Any]) -> tuple[float, Any]:
    """The best time of a step, and some of the rows after a fixed number of them."""
    return best_time(step, 6), np.array(table()[::16])


def time_tfkeep(name: str, rows: Any, ids: Any, **settings: Any) -> tuple[float, Any]:
    table = np.ones(SHAPE, np.float32)
    optimizer = getattr(tfkeep.optimizers, name)(RATE, **settings)
    pairs = [(tfkeep.optimizers.IndexedSlices(rows, ids), table)]
    return timed(partial(optimizer.apply_gradients, pairs), lambda: table)


def time_keras(
    name: str, rows: Any, ids: Any, with_xla: bool, **settings: Any
) -> tuple[float, Any]:
    table = tf.keras.Variable(tf.ones(SHAPE))
    optimizer = getattr(tf.keras.optimizers, name)(RATE, **settings)
    optimizer.build([table])

    def step(rows: Any, ids: Any) -> None:
        optimizer.apply([tf.IndexedSlices(rows, ids, tf.constant(SHAPE, tf.int64))])

    compiled = tf.function(step, jit_compile=with_xla)
    return timed(partial(compiled, tf.constant(rows), tf.constant(ids)), table.numpy)


def time_sparse_adam(rows: Any, ids: Any) -> tuple[float, Any]:
    import torch

    table = torch.ones(SHAPE, requires_grad=True)
    table.grad = torch.sparse_coo_tensor(ids[None], rows, SHAPE, check_invariants=True)
    return timed(torch.optim.SparseAdam([table], RATE, eps=1e-7).step, table.detach().numpy)


def row_of(work: str, peer: str, theirs: tuple[float, Any], ours: tuple[float, Any]) -> Row:
    check_equal(np.allclose(ours[1], theirs[1], atol=1e-4), True, "the table")
    return Row(f"{work}, {WORK}", peer, theirs[0], ours[0], 1)


def sparse_steps(scratch: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((IDS, SHAPE[1]), np.float32)
    ids = random.integers(SHAPE[0], size=IDS)
    cases: list[tuple[str, str, dict[str, Any]]] = [
        ("Sparse Adam", "Adam", {}),
        ("Sparse SGD with momentum", "SGD", {"momentum": 0.9}),
        ("Sparse Adagrad", "Adagrad", {}),
        ("Sparse SGD", "SGD", {}),
    ]
    for work, name, settings in cases:
        runs = [time_keras(name, rows, ids, with_xla, **settings) for with_xla in (False, True)]
        fastest = min(runs, key=lambda run: run[0])
        yield row_of(work, "Keras, compiled", fastest, time_tfkeep(name, rows, ids, **settings))
    lazy = time_tfkeep("Adam", rows, ids, lazy=True)
    yield row_of("Lazy Adam", "PyTorch's `SparseAdam`", time_sparse_adam(rows, ids), lazy)
