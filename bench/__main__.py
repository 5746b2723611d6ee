"""Run the benchmark's areas and print Markdown tables.

An area is a package here with a list BENCHMARKS of functions, each of which takes a scratch
folder, shared within the area, and yields rows.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from bench.harness import ROOT

AREAS = ["checkpoints", "records", "events", "kernels", "train", "python", "buckets", "growth"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("area", nargs="?", choices=AREAS)
    parser.add_argument("word", nargs="?", default="", help="part of a benchmark's name")
    arguments = parser.parse_args()
    sys.path.append(str(ROOT / "build" / "python"))
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

    header = None
    for area in [arguments.area] if arguments.area else AREAS:
        # Not in /tmp, which may be held in memory and would make every sync free.
        with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
            for benchmark in importlib.import_module(f"bench.{area}").BENCHMARKS:
                if arguments.word in benchmark.__name__:
                    for row in benchmark(Path(scratch)):
                        if header != row.HEADER:
                            print(header := row.HEADER)
                        print(row, flush=True)


if __name__ == "__main__":
    main()
