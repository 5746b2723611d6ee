"""What a training loop pays to log."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import BIN, TFKEEP, Row, check_equal, run

PEER = "a plain C++ logger"


def time_each(
    work: str, logger: str, folder: Path, count: int, *more: int, repeats: int = 5
) -> float:
    """The best time for one item, as the program itself measures it."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(folder, ignore_errors=True)
        times.append(float(run(BIN / "time_logging", work, logger, folder, count, *more)))
    return min(times) / count


def points_in(folder: Path) -> list[str]:
    rows = (line.split(",") for line in run(TFKEEP, "events", "export", folder).splitlines())
    return sorted(f"{tag} {step} {value}" for _, tag, step, _, value in rows)


def scalars(scratch: Path) -> Iterator[Row]:
    ours, theirs = scratch / "ours", scratch / "theirs"
    for work, tags, threads, target in (
        ("One scalar from C++, close included", 10, 1, 4),
        ("The same with 10,000 tags", 10_000, 1, None),
        ("The same from 4 threads", 10, 4, None),
    ):
        peer_seconds = time_each("scalars", "plain", theirs, 2_000_000, tags, threads, repeats=3)
        seconds = time_each("scalars", "tfkeep", ours, 2_000_000, tags, threads)
        check_equal(points_in(ours), points_in(theirs), "the scalars")
        yield Row(work, PEER, peer_seconds, seconds, target)


def first_histogram(folder: Path) -> Any:
    """Rows of left edge, right edge and count, as TensorBoard reads them."""
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    (path,) = folder.iterdir()
    event = next(event for event in EventFileLoader(str(path)).Load() if event.HasField("summary"))
    return make_ndarray(event.summary.value[0].tensor)


def histograms(scratch: Path) -> Iterator[Row]:
    ours, theirs = scratch / "ours", scratch / "theirs"
    peer_seconds = time_each("histograms", "plain", theirs, 10, repeats=3)
    expected = first_histogram(theirs)

    seconds = time_each("histograms", "exponential", ours, 100)
    rows = first_histogram(ours).astype(np.float32)
    check_equal(rows[rows[:, 2] > 0, 1:].tolist(), expected[:, 1:].tolist(), "the buckets")
    yield Row("Histogram of a million floats, TF1's buckets", PEER, peer_seconds, seconds, 30)

    seconds = time_each("histograms", "equal", ours, 100)
    ends = [
        (each[0, 0], each[-1, 1], each[:, 2].sum()) for each in (first_histogram(ours), expected)
    ]
    check_equal(ends[0], ends[1], "the range and the count")
    yield Row("The same in 30 equal buckets", PEER, peer_seconds, seconds, 30)


def spans(scratch: Path) -> Iterator[Row]:
    off = time_each("spans", "idle", scratch / "none", 100_000_000)
    yield Row("A trace span, tracing off", "the budget", 2e-9, off, 1)
    on = time_each("spans", "tracing", scratch / "none", 2_000_000)
    yield Row("A trace span, tracing on", "the budget", 50e-9, on, 1)
