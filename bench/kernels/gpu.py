"""The GPU's table. scripts/gpu runs this with the path of update_bench."""

import itertools
import sys
from pathlib import Path

from bench.harness import Row
from bench.kernels.steps import rule_rows, step_rows


def main(program: Path) -> None:
    print(Row.HEADER)
    steps = step_rows(program, "cuda", {"adam": 1, "bfloat16": 1, "whole": 2})
    for row in itertools.chain(rule_rows(program, "cuda"), steps):
        print(row, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
