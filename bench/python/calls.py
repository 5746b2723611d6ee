"""Calls from Python. Beside C++, a ratio of 0.91 is the 10% that Python may cost."""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import tensorflow as tf
import tfkeep
from safetensors.numpy import load_file, save_file

from bench import checkpoints
from bench.harness import BIN, ROOT, TFKEEP, Row, best_time, check_equal, run, sync
from bench.records.inputs import table_file
from bench.records.reading import batches_of

CPP, NEAR = "tfkeep in C++", 0.91


def import_time(scratch: Path) -> Iterator[Row]:
    code = (
        f"import sys, time, numpy; sys.path.append('{ROOT}/build/python');"
        "start = time.perf_counter(); import tfkeep; print(time.perf_counter() - start)"
    )
    seconds = min(float(run(sys.executable, "-c", code)) for _ in range(10))
    yield Row("`import tfkeep` after NumPy", "the budget", 0.03, seconds, 1)


def load_and_save(scratch: Path) -> Iterator[Row]:
    yield from load_and_save_one(scratch, checkpoints.LARGE, NEAR)
    yield from load_and_save_one(scratch, checkpoints.TINY, None)


def load_and_save_one(scratch: Path, size: checkpoints.Size, near: float | None) -> Iterator[Row]:
    prefix, output = checkpoints.checkpoint(scratch, size), scratch / "output"
    arrays = tfkeep.load_checkpoint(prefix).read_all()
    tensors = {name: tf.constant(array) for name, array in arrays.items()}

    def saving(save: Callable[[], object], is_peer: bool = True) -> float:
        def save_durably() -> None:
            save()
            sync(*([*output.iterdir(), output] if is_peer else []))

        return best_time(save_durably, 3 if is_peer else 5, lambda: checkpoints.empty(output))

    savers = {
        "`SaveV2` and fsync": saving(lambda: checkpoints.save(output / "model", tensors)),
        "safetensors and fsync": saving(lambda: save_file(arrays, output / "file")),
    }
    loaders = {
        "`RestoreV2`": best_time(lambda: checkpoints.restore(prefix, size[0]), 3),
        "safetensors": best_time(lambda: load_file(output / "file"), 3),
    }
    load = best_time(lambda: tfkeep.load_checkpoint(prefix).read_all())
    save = saving(lambda: tfkeep.save_checkpoint(output / "model", arrays), is_peer=False)
    checkpoints.check_same(output / "model", checkpoints.restore(prefix, size[0]), "the tensors")
    for work, peers, seconds, arguments, target in (
        ("Load", loaders, load, [], 3),
        ("Save and sync", savers, save, [output / "model"], 2),
    ):
        peer, label = min(peers, key=peers.__getitem__), checkpoints.SIZES[size]
        yield Row(f"{work} from Python, {label}", peer, peers[peer], seconds, target)
        yield Row(
            "The same", CPP, float(run(BIN / "checkpoint_bench", prefix, *arguments)), seconds, near
        )


def parse(scratch: Path) -> Iterator[Row]:
    path = table_file(scratch, "40 columns", "tfrecord")
    kinds = [(tf.int64, 0)] * 3 + [(tf.float32, 0.0)] * 3 + [(tf.string, "")] * 2
    spec = {f"field_{i:02}": tf.io.FixedLenFeature([], *kinds[i % 8]) for i in range(40)}
    for size, target in (1024, 6), (32, None):
        parsed = batches_of(path, size).map(
            lambda each: tf.io.parse_example(each, spec), tf.data.AUTOTUNE
        )
        for ours, theirs in zip(
            tfkeep.read_examples(path, size, features=spec), parsed.take(20), strict=False
        ):
            check_equal(
                all(np.array_equal(ours[name], theirs[name]) for name in spec), True, "a batch"
            )

        def read(size: int = size) -> int:
            return sum(map(len, tfkeep.read_examples(path, size, features=spec)))

        def read_theirs(parsed: Any = parsed) -> int:
            return sum(1 for _ in parsed)

        seconds, peer = best_time(read, 10), "`parse_example`, batched and parallel"
        yield Row(
            f"Parse from Python, batches of {size}",
            peer,
            best_time(read_theirs, 2),
            seconds,
            target,
        )
        if target:
            yield Row(
                "The same", CPP, float(run(BIN / "parse_columns", path).split()[0]), seconds, NEAR
            )


def write(scratch: Path) -> Iterator[Row]:
    source = table_file(scratch, "40 columns", "parquet")
    table, ours, theirs = pyarrow.parquet.read_table(source), scratch / "ours", scratch / "theirs"
    command = TFKEEP, "records", "convert", source, "-o", theirs, "--force"
    peer_seconds = best_time(lambda: run(*command))
    seconds = best_time(lambda: tfkeep.write_examples(ours, table, replace=True))
    check_equal(ours.read_bytes(), theirs.read_bytes(), "the records")
    yield Row(
        "Arrow table to TFRecord",
        "`records convert` of its Parquet file",
        peer_seconds,
        seconds,
        NEAR,
    )


def scalars(scratch: Path) -> Iterator[Row]:
    from torch.utils.tensorboard import SummaryWriter

    folder = scratch / "log"

    def time_each(log: Callable[[int], None], count: int) -> float:
        seconds = best_time(
            lambda: log(count), 3, lambda: shutil.rmtree(folder, ignore_errors=True)
        )
        check_equal(tfkeep.read_scalars(folder)["value"].tolist(), [0.5] * count, "the scalars")
        return seconds / count

    def log_with(writer_class: Any, count: int) -> None:
        with writer_class(folder) as writer:
            for step in range(count):
                writer.add_scalar("train/loss", 0.5, step)

    def log_with_tensorflow(count: int) -> None:
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default():
            for step in range(count):
                tf.summary.scalar("train/loss", 0.5, step)
        writer.close()

    seconds = time_each(lambda count: log_with(tfkeep.SummaryWriter, count), 1_000_000)
    for peer, peer_seconds in (
        ("`tf.summary.scalar`", time_each(log_with_tensorflow, 5000)),
        ("PyTorch's writer", time_each(lambda count: log_with(SummaryWriter, count), 10_000)),
    ):
        yield Row("One scalar from Python, close included", peer, peer_seconds, seconds, 50)


def small_calls(scratch: Path) -> Iterator[Row]:
    import torch

    ours, theirs = ([torch.ones(256) for _ in range(300)] for _ in range(2))
    for weight in theirs:
        weight.grad = torch.full((256,), 0.5)
    pairs = [(other.grad, weight) for other, weight in zip(theirs, ours, strict=True)]
    optimizer, peer = tfkeep.optimizers.Adam(epsilon=0), torch.optim.Adam(theirs, eps=0, fused=True)
    times = best_time(peer.step, 50), best_time(lambda: optimizer.apply_gradients(pairs), 50)
    check_equal(torch.allclose(torch.cat(ours), torch.cat(theirs), atol=1e-4), True, "the weights")
    yield Row("Adam over 300 small PyTorch tensors", "PyTorch, fused", *times)
