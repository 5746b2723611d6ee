"""PyTorch's and Keras's files, beside those frameworks."""

import ctypes
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tfkeep

from bench.checkpoints import empty
from bench.harness import ROOT, TFKEEP, Row, best_time, check_equal, run, sync

# The number of square float32 tensors, and their width.
SIZES = {"1 GiB": (64, 2048), "2,000 tiny tensors": (2000, 8)}


def check_same(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    same = ours.keys() == theirs.keys() and all(np.array_equal(ours[k], theirs[k]) for k in ours)
    check_equal(same, True, "the tensors")


def load_time(load: Callable[[], object]) -> float:
    """Into fresh memory, as a program's one load is. malloc may keep the last repeat's pages."""
    return best_time(load, 9, lambda: ctypes.CDLL(None).malloc_trim(0))


def pytorch_files(scratch: Path) -> Iterator[Row]:
    for size, (count, width) in SIZES.items():
        yield from read_pytorch(scratch / "state.pt", size, count, width)


def read_pytorch(path: Path, size: str, count: int, width: int) -> Iterator[Row]:
    import torch

    is_large = size == "1 GiB"
    torch.save({f"layers.{at}.weight": torch.randn(width, width) for at in range(count)}, path)
    sync(path)
    (packages,) = ROOT.glob(".venv/pytorch/lib/python*/site-packages")
    script = f"import sys; sys.path.append({str(packages)!r}); import torch; "
    script += "print(sorted(torch.load(sys.argv[1], mmap=True)))"
    theirs = [sys.executable, "-c", script, path]
    listed = json.loads(run(TFKEEP, "ckpt", "ls", path, "--json"))["tensors"]
    check_equal(f"{sorted(row['name'] for row in listed)}\n", run(*theirs), "the listing")
    yield Row(
        f"`ckpt ls` of a `.pt`, {size}, whole process",
        "`torch.load(mmap=True)`, whole process",
        best_time(lambda: run(*theirs), 3),
        best_time(lambda: run(TFKEEP, "ckpt", "ls", path), 30),
        200 if is_large else None,
    )

    def load() -> dict[str, Any]:
        return tfkeep.load_checkpoint(path).read_all(framework="torch")

    check_same(load(), torch.load(path))
    peer_seconds = load_time(lambda: torch.load(path))
    yield Row(
        f"Load a `.pt`, {size}",
        "`torch.load`",
        peer_seconds,
        load_time(load),
        5 if is_large else None,
    )
    path.unlink()


def keras_files(scratch: Path) -> Iterator[Row]:
    for size, (count, width) in SIZES.items():
        yield from load_and_save_keras(scratch / "keras", size, count, width)


def load_and_save_keras(folder: Path, size: str, count: int, width: int) -> Iterator[Row]:
    import h5py
    import keras

    is_large = size == "1 GiB"
    inputs = keras.Input((width,))
    layers = [keras.layers.Dense(width, use_bias=False) for _ in range(count)]
    outputs = [layer(inputs) for layer in layers]
    model, path = keras.Model(inputs, outputs), folder / "model.weights.h5"

    def save_theirs() -> None:
        model.save_weights(path)
        sync(path, folder)

    def load_theirs() -> dict[str, Any]:
        with h5py.File(path) as file:
            return {name: file[name][()] for name in arrays}

    def load() -> dict[str, Any]:
        return tfkeep.load_checkpoint(path).read_all()

    saving_seconds = best_time(save_theirs, 3, lambda: empty(folder))
    arrays = load()
    check_same(arrays, load_theirs())
    work = f"Load a `.weights.h5`, {size}"
    seconds = load_time(load)
    yield Row(work, "h5py", load_time(load_theirs), seconds, 3 if is_large else None)
    # That format has nothing to parse, so it shows what the machine allows.
    tfkeep.save_tensors(plain := folder / "model.safetensors", arrays)
    plain_seconds = load_time(lambda: tfkeep.load_checkpoint(plain).read_all())
    yield Row("The same", "tfkeep's load of safetensors", plain_seconds, seconds)

    seconds = best_time(lambda: tfkeep.save_tensors(path, arrays), 5, lambda: empty(folder))
    check_same(arrays, load_theirs())
    plain_seconds = best_time(lambda: tfkeep.save_tensors(plain, arrays), 5, lambda: empty(folder))
    work = f"Save and sync a `.weights.h5`, {size}"
    yield Row(work, "Keras and fsync", saving_seconds, seconds, 5 if is_large else None)
    yield Row("The same", "tfkeep's save of safetensors", plain_seconds, seconds)
    empty(folder)
