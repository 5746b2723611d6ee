"""Checkpoints: the library and the verbs, beside TensorFlow, safetensors and NumPy."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from bench.harness import BIN, TFKEEP, Row, best_time, check_equal, run, sync

Tensors = dict[str, Any]

# The number of float32 tensors, and their shape.
Size = tuple[int, tuple[int, ...]]
LARGE = (64, (2048, 2048))
TINY = (100_000, (16,))
ONE = (1, (16384, 16384))
SIZES = {LARGE: "1 GiB in 64 tensors", ONE: "one tensor of 1 GiB", TINY: "100,000 tiny tensors"}


def save(prefix: Path, tensors: Tensors) -> None:
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


def names_of(count: int) -> list[str]:
    return [f"layer_{index:06}/kernel" for index in range(count)]


def restore(prefix: Path, count: int) -> Tensors:
    names = names_of(count)
    tensors = tf.raw_ops.RestoreV2(
        prefix=str(prefix),
        tensor_names=names,
        shape_and_slices=[""] * count,
        dtypes=[tf.float32] * count,
    )
    return dict(zip(names, tensors, strict=True))


def checkpoint(scratch: Path, size: Size, seed: int = 0) -> Path:
    count, shape = size
    prefix = scratch / f"input-{count}-{seed}" / "model"
    if not prefix.parent.exists():
        random = np.random.default_rng(seed)
        prefix.parent.mkdir()
        save(prefix, {name: random.standard_normal(shape, np.float32) for name in names_of(count)})
        sync(*prefix.parent.iterdir())
    return prefix


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def check_same(ours: Path, theirs: Tensors, what: str) -> None:
    found = restore(ours, len(theirs))
    check_equal(all(np.array_equal(found[name], theirs[name]) for name in theirs), True, what)


def ls(scratch: Path) -> Iterator[Row]:
    prefix = checkpoint(scratch, (1000, (64, 64)))
    script = "import sys, tensorflow as tf; print(tf.train.list_variables(sys.argv[1]))"
    theirs = [sys.executable, "-c", script, prefix]
    listed = json.loads(run(TFKEEP, "ckpt", "ls", prefix, "--json"))["tensors"]
    check_equal(f"{[(row['name'], row['shape']) for row in listed]}\n", run(*theirs), "the listing")
    yield Row(
        "`ckpt ls`, 1,000 tensors, whole process",
        "`tf.train.list_variables`, whole process",
        best_time(lambda: run(*theirs), 3),
        best_time(lambda: run(TFKEEP, "ckpt", "ls", prefix), 50),
        300,
    )


def load_save_verify(scratch: Path, size: Size) -> Iterator[Row]:
    prefix, count = checkpoint(scratch, size), size[0]
    tensors = restore(prefix, count)
    arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
    output = scratch / "output"
    file = output / "model.safetensors"

    def save_with_tensorflow() -> None:
        save(output / "model", tensors)
        sync(*output.iterdir(), output)

    def save_with_safetensors() -> None:
        save_file(arrays, file)
        sync(file, output)

    saving = {
        "`SaveV2` and fsync": best_time(save_with_tensorflow, 3, lambda: empty(output)),
        "safetensors and fsync": best_time(save_with_safetensors, 3, lambda: empty(output)),
    }
    loading = {
        "`RestoreV2`": best_time(lambda: restore(prefix, count), 3),
        "safetensors": best_time(lambda: load_file(file), 3),
    }

    def bare_loop(work: str, seconds: float) -> Iterator[Row]:
        if size == LARGE:
            limit = float(run(BIN / "bare_read", f"{prefix}.data-00000-of-00001", work))
            yield Row("The same", "a bare loop that reads and checksums", limit, seconds)

    for work, peers, arguments, target in [
        ("Load into memory", loading, [], 3),
        ("Save and sync", saving, [output / "model"], 2),
    ]:
        peer = min(peers, key=peers.__getitem__)
        seconds = float(run(BIN / "checkpoint_bench", prefix, *arguments))
        yield Row(f"{work}, {SIZES[size]}", peer, peers[peer], seconds, target)
        if peers is loading:
            yield from bare_loop("load", seconds)
    check_same(output / "model", arrays, "the saved tensors")

    seconds = best_time(lambda: run(TFKEEP, "ckpt", "verify", prefix))
    yield Row(f"`ckpt verify`, {SIZES[size]}", "`RestoreV2`", loading["`RestoreV2`"], seconds, 6)
    yield from bare_loop("verify", seconds)


def diff(scratch: Path, size: Size) -> Iterator[Row]:
    count = size[0]
    paths = [checkpoint(scratch, size, seed) for seed in (0, 1)]

    def largest_change(before: Any, after: Any) -> float:
        change = np.subtract(after, before)
        return float(np.abs(change, out=change).max())

    def theirs() -> float:
        before, after = (restore(path, count).values() for path in paths)
        with ThreadPoolExecutor() as pool:
            return max(pool.map(largest_change, before, after))

    def ours() -> bytes:
        command: list[str | Path] = [TFKEEP, "ckpt", "diff", *paths, "--json"]
        return subprocess.run(command, capture_output=True).stdout

    check_equal(
        np.float32(json.loads(ours())["max_absolute"]), np.float32(theirs()), "the largest change"
    )
    yield Row(
        f"`ckpt diff`, {SIZES[size]}",
        "`RestoreV2` and NumPy",
        best_time(theirs, 3),
        best_time(ours),
        6,
    )


def stats(scratch: Path, size: Size) -> Iterator[Row]:
    prefix = checkpoint(scratch, size)

    def describe(tensor: Any) -> tuple[Any, ...]:
        array = np.asarray(tensor)
        counts = map(np.count_nonzero, (np.isnan(array), np.isinf(array), array == 0, array < 0))
        least, greatest = array.min(), array.max()
        histogram = np.histogram(array, 10, (least, greatest))
        return *counts, least, greatest, array.mean(), array.var(), np.linalg.norm(array), histogram

    def theirs() -> list[tuple[Any, ...]]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(describe, restore(prefix, size[0]).values()))

    def ours() -> str:
        return run(TFKEEP, "ckpt", "stats", prefix, "--json")

    fields = ["nan", "infinite", "zero", "negative", "min", "max"]
    found = [tuple(row[field] for field in fields) for row in json.loads(ours())["tensors"]]
    check_equal(found, [row[: len(fields)] for row in theirs()], "the statistics")
    yield Row(
        f"`ckpt stats`, {SIZES[size]}",
        "`RestoreV2` and NumPy",
        best_time(theirs, 2),
        best_time(ours),
        6,
    )


def average(scratch: Path, size: Size) -> Iterator[Row]:
    paths = [checkpoint(scratch, size, seed) for seed in range(3)]
    output = scratch / "output"

    def mean(first: Any, *others: Any) -> Any:
        total = np.array(first, np.float64)
        for other in others:
            total += np.asarray(other)
        total /= len(paths)
        return total.astype(np.float32)

    def theirs() -> Tensors:
        inputs = [restore(path, size[0]).values() for path in paths]
        with ThreadPoolExecutor() as pool:
            means = dict(zip(names_of(size[0]), pool.map(mean, *inputs), strict=True))
        save(output / "model", means)
        sync(*output.iterdir(), output)
        return means

    def ours() -> None:
        run(TFKEEP, "ckpt", "average", *paths, "-o", output / "ours")

    peer_seconds = best_time(theirs, 2, lambda: empty(output))
    seconds = best_time(ours, 5, lambda: empty(output))
    check_same(output / "ours", theirs(), "the average")
    peer = "`RestoreV2`, NumPy, `SaveV2` and fsync"
    yield Row(f"`ckpt average` of three, {SIZES[size]}", peer, peer_seconds, seconds, 3)


def all_on(scratch: Path, size: Size) -> Iterator[Row]:
    for benchmark in load_save_verify, diff, stats, average:
        yield from benchmark(scratch, size)
    empty(scratch)  # So that the page cache has room for the next.


def large_tensors(scratch: Path) -> Iterator[Row]:
    return all_on(scratch, LARGE)


def one_tensor(scratch: Path) -> Iterator[Row]:
    return all_on(scratch, ONE)


def tiny_tensors(scratch: Path) -> Iterator[Row]:
    return all_on(scratch, TINY)


BENCHMARKS = [ls, large_tensors, one_tensor, tiny_tensors]
