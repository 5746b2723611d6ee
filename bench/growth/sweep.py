"""Timing a list of jobs at two sizes, each job in a process of its own."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from bench.harness import ROOT, TFKEEP, duration

# The first run warms the page cache. A quick job is repeated until it has taken this long.
ENOUGH_SECONDS = 0.3


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None


@dataclass(frozen=True)
class Growth:
    HEADER: ClassVar[str] = (
        "| Larger input | Work | Time | At ten times the size | Growth | Peak memory |\n"
        + "| --- " * 6
        + "|"
    )

    input: str
    work: str
    small: Cost
    large: Cost

    def __str__(self) -> str:
        times = f"{duration(self.small.seconds)} | {duration(self.large.seconds)}"
        memory = f"{self.large.megabytes:.0f} MB" if self.large.megabytes else ""
        growth = self.large.seconds / self.small.seconds
        return f"| {self.input} | `{self.work}` | {times} | {growth:.1f}x | {memory} |"


@dataclass(frozen=True)
class Verb:
    """Arguments of the command. What it writes in out/ is removed after each run."""

    text: str

    def cost(self, folder: Path) -> Cost:
        # A child of this process would inherit its peak memory; time(1) is small.
        command = ["/usr/bin/time", "-qf", "%M", str(TFKEEP), *shlex.split(self.text)]
        start = time.perf_counter()
        result = subprocess.run(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        seconds = time.perf_counter() - start
        if result.returncode > (1 if " diff " in self.text else 0):
            raise RuntimeError(f"{self.text} failed: {result.stderr}")
        return Cost(seconds, int(result.stderr.splitlines()[-1]) / 1024)


@dataclass(frozen=True)
class Call:
    """A line of Python, timed after `setup`."""

    text: str
    setup: str = ""

    def cost(self, folder: Path) -> Cost:
        lines = ["import time, numpy as np", "from tfkeep import *", self.setup]
        lines += ["start = time.perf_counter()", self.text, "print(time.perf_counter() - start)"]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")}
        command = [sys.executable, "-W", "ignore", "-c", "\n".join(lines)]
        return Cost(float(subprocess.check_output(command, cwd=folder, env=environment)))


def least_cost(job: Verb | Call, folder: Path) -> Cost:
    costs: list[Cost] = []
    start = time.perf_counter()
    while len(costs) < 2 or (len(costs) < 5 and time.perf_counter() - start < ENOUGH_SECONDS):
        (folder / "out").mkdir()
        costs.append(job.cost(folder))
        shutil.rmtree(folder / "out")
    return min(costs, key=lambda cost: cost.seconds)


def sweep(
    scratch: Path, name: str, make: Callable[[Path, int], object], jobs: Sequence[str | Call]
) -> Iterator[Growth]:
    """`make(folder, scale)` writes the input, with a scale of 1 and then of 10."""
    known = [Verb(job) if isinstance(job, str) else job for job in jobs]
    folder, costs = scratch / "input", []
    for scale in 1, 10:
        folder.mkdir()
        make(folder, scale)
        os.sync()
        costs.append([least_cost(job, folder) for job in known])
        shutil.rmtree(folder)
    for job, small, large in zip(known, *costs, strict=True):
        yield Growth(name, job.text, small, large)
