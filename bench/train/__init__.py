"""Optimizers, `ckpt apply` and embeddings, beside TensorFlow and PyTorch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bench.checkpoints import empty, save
from bench.harness import BIN, TFKEEP, Row, best_time, check_equal, python_of, run, sync


def time_program(scratch: Path, *command: object) -> tuple[float, Any]:
    seconds = float(run(*command, scratch / "inputs.npz", scratch / "result.npz"))
    return seconds, np.load(scratch / "result.npz")["result"]


def time_torch(scratch: Path, work: str) -> tuple[float, Any]:
    # Importing this package would import TensorFlow, so the peer is run as a file.
    peer = Path(__file__).with_name("torch_peer.py")
    path = f"PYTHONPATH={Path(__file__).parents[2]}"
    return time_program(scratch, "env", path, python_of("torch"), peer, work)


def check_close(ours: Any, theirs: Any, what: str) -> None:
    check_equal(np.allclose(ours, theirs, rtol=1e-4, atol=1e-5), True, what)


def whole_step(scratch: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    sizes = [1 << 20] * 30 + [1 << 13] * 241
    weights: dict[str, Any] = {
        f"{index:03}": random.standard_normal(size, np.float32) for index, size in enumerate(sizes)
    }
    np.savez(scratch / "inputs.npz", **weights)
    seconds, ours = time_program(scratch, BIN / "train_bench", "step")
    peer_seconds, theirs = time_torch(scratch, "step")
    check_close(ours, theirs, "the weights")
    work = "`Optimizer`: unscale, clip, Adam and average, 271 tensors"
    yield Row(work, "PyTorch, fused and foreach", peer_seconds, seconds, 2)


def embedding(scratch: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for rows, width, batch, most_ids in [(1_000_000, 64, 4096, 64), (50_000, 16, 256, 8)]:
        counts = random.integers(1, most_ids + 1, batch)
        indices = np.argwhere(np.arange(most_ids) < counts[:, None])
        ids = random.integers(rows, size=len(indices))
        table = random.standard_normal((rows, width), np.float32)
        splits = np.cumsum([0, *counts])
        np.savez(scratch / "inputs.npz", table=table, indices=indices, ids=ids, row_splits=splits)

        arguments = tf.constant(table), tf.SparseTensor(indices, ids, [batch, most_ids])
        look_up = tf.function(tf.nn.safe_embedding_lookup_sparse)
        tensorflow = best_time(partial(look_up, *arguments), 20), look_up(*arguments)
        work = f"Mean of {len(ids):,} rows of a {rows:,} by {width} table"
        for layout, peer, (peer_seconds, theirs), target in [
            ("sparse", "`safe_embedding_lookup_sparse`", tensorflow, 4),
            ("ragged", "PyTorch's `embedding_bag`", time_torch(scratch, "bag"), 1),
        ]:
            seconds, ours = time_program(scratch, BIN / "train_bench", layout)
            check_close(ours, theirs, "the lookup")
            yield Row(work, peer, peer_seconds, seconds, target)


def apply(scratch: Path) -> Iterator[Row]:
    import tf_keras

    random = np.random.default_rng(0)
    shape = (2048, 2048)
    weights = {
        f"w{index:02}": tf.Variable(random.standard_normal(shape, np.float32))
        for index in range(21)
    }
    gradients = {name: tf.constant(random.standard_normal(shape, np.float32)) for name in weights}
    # The legacy class steps with one fused op, which makes it the fastest.
    optimizer = tf_keras.optimizers.legacy.Adam()

    @tf.function  # type: ignore[untyped-decorator]
    def step() -> None:
        optimizer.apply_gradients(zip(gradients.values(), weights.values(), strict=True))

    step()
    checkpoint = tf.train.Checkpoint(optimizer=optimizer, **weights)
    prefix = checkpoint.write(str(scratch / "before"))
    save(scratch / "gradients", gradients)
    sync(*scratch.glob("*.data-*"))
    output = scratch / "output"

    def theirs() -> None:
        checkpoint.read(prefix)
        step()
        checkpoint.write(str(output / "model"))
        sync(*output.iterdir(), output)

    def ours() -> None:
        options = ["--gradients", scratch / "gradients", "--optimizer", "adam"]
        run(TFKEEP, "ckpt", "apply", prefix, *options, "-o", output / "model")

    peer_seconds = best_time(theirs, 3, lambda: empty(output))
    seconds = best_time(ours, 5, lambda: empty(output))
    stepped = tf.train.load_variable(str(output / "model"), "w20/.ATTRIBUTES/VARIABLE_VALUE")
    check_close(stepped, weights["w20"], "the weights")
    yield Row(
        "`ckpt apply`, Adam, 1 GiB", "restore, step, save and fsync", peer_seconds, seconds, 2
    )


BENCHMARKS = [whole_step, embedding, apply]
