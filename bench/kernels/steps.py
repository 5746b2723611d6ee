"""The update rules against the streaming limit, and whole steps against PyTorch."""

import math
from collections.abc import Iterator
from pathlib import Path

from bench.harness import BIN, Row, python_of, run

PROGRAM = BIN / "update_bench"
# Shaped like a small transformer: an embedding, then layers of matrices and short vectors.
SIZES = [5_200_000] + [442_368, 1152, 147_456, 384, 589_824, 1536, 589_824, 384, 384] * 15
SIZES += [384] * (271 - len(SIZES))
STEPS = {
    "adam": "Adam over 271 tensors",
    "bfloat16": "Adam in bfloat16",
    "whole": "Whole step: unscale, clip, Adam, moving average",
}


def rule_rows(program: Path, device: str) -> Iterator[Row]:
    peer = "a bare loop over the same arrays" if device == "cpu" else "a device-to-device copy"
    for line in run(program, device, "rules").splitlines():
        name, size, seconds, limit = line.split()
        work = f"{name}, {int(size):,} elements: {float(limit) / float(seconds):.0%} of the limit"
        yield Row(work, peer, float(limit), float(seconds), 0.9 if int(size) > 1 << 20 else None)


def step_rows(program: Path, device: str, targets: dict[str, float]) -> Iterator[Row]:
    for kind, target in targets.items():
        peer = [python_of("torch"), "-m", "bench.kernels.torch_steps"]
        peer_seconds, *theirs = map(float, run(*peer, device, kind, *SIZES).split())
        line, *limits = run(program, device, kind, *SIZES).splitlines()
        seconds, *ours = map(float, line.split())
        tolerance = 1e-2 if kind == "bfloat16" else 1e-3
        if not all(
            math.isclose(a, b, rel_tol=tolerance) for a, b in zip(ours, theirs, strict=True)
        ):
            raise RuntimeError(f"tfkeep and PyTorch disagree on {kind}: {ours}, {theirs}")
        yield Row(STEPS[kind], "PyTorch, fused and foreach", peer_seconds, seconds, target)
        for limit in limits:
            yield Row("The same", "a bare loop over the same arrays", float(limit), seconds)


def dense_rules(_: Path) -> Iterator[Row]:
    return rule_rows(PROGRAM, "cpu")


def whole_steps(_: Path) -> Iterator[Row]:
    return step_rows(PROGRAM, "cpu", {"adam": 1.1, "bfloat16": 2, "whole": 2})
