"""Timing and reporting that every area of the benchmark shares."""

import math
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build" / "bin"
TFKEEP = BIN / "tfkeep"


@dataclass(frozen=True)
class Row:
    """The best times, in seconds, of tfkeep and a peer on the same work."""

    HEADER: ClassVar[str] = (
        "| Work | Peer | Peer's time | tfkeep | Ratio | Target |\n" + "| --- " * 6 + "|"
    )

    work: str
    peer: str
    peer_seconds: float
    seconds: float
    target: float | None = None

    def __str__(self) -> str:
        ratio = self.peer_seconds / self.seconds
        target = f"{self.target:g}x" if self.target else ""
        if self.target and ratio < self.target:
            target += ", missed"
        times = f"{duration(self.peer_seconds)} | {duration(self.seconds)}"
        rounded = f"{ratio:.3g}" if ratio < 100 else f"{ratio:,.0f}"
        return f"| {self.work} | {self.peer} | {times} | {rounded}x | {target} |"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * scale:  # What rounds to 1,000 takes the next unit.
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def best_time(
    work: Callable[[], object], repeats: int = 5, before: Callable[[], object] = lambda: None
) -> float:
    """The shortest of several runs. Neither `before` nor freeing the result is timed."""
    best = math.inf
    for _ in range(repeats):
        before()
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
        del result
    return best


def run(*command: object) -> str:
    """The output of a program that must succeed."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed: {result.stderr}")
    return result.stdout


def python_of(environment: str) -> Path:
    """The interpreter that scripts/bench made from a file ENVIRONMENT.requirements."""
    return ROOT / ".venv" / environment / "bin" / "python"


def sync(*paths: Path) -> None:
    """Make a peer's output as durable as tfkeep's."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def check_equal(ours: object, theirs: object, what: str) -> None:
    if ours != theirs:
        raise RuntimeError(f"tfkeep and its peer disagree on {what}")
