"""Runs many ops in one go, in tfkeep's library by way of the program run_cases."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Case = tuple[str, dict[str, Any]]


@dataclass
class Outcome:
    values: list[Any] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0.0


def run_cases(program: Path, folder: Path, cases: list[Case], *options: str) -> list[Outcome]:
    """A case is an op's name and its arguments, under the keywords of TensorFlow's function."""
    import tensorflow as tf

    tensors: dict[str, Any] = {}
    for number, (op, arguments) in enumerate(cases):
        for name, value in {"op": op, **arguments}.items():
            if isinstance(value, tf.DType):
                value = value.as_datatype_enum
            if name in ("values", "t_list"):
                tensors |= {f"{number}/{name}.{i}": item for i, item in enumerate(value)}
            else:
                tensors[f"{number}/{name}"] = value
    tf.raw_ops.SaveV2(
        prefix=str(folder / "in"),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=[tf.constant(np.asarray(value)) for value in tensors.values()],
    )
    subprocess.run([program, folder / "in", folder / "out", *options], check=True)

    reader = tf.train.load_checkpoint(str(folder / "out"))
    outcomes = [Outcome() for _ in cases]
    for number, outcome in enumerate(outcomes):
        while reader.has_tensor(key := f"{number}/{len(outcome.values)}"):
            value = reader.get_tensor(key)
            outcome.values.append(np.asarray(value, object if isinstance(value, bytes) else None))
        if reader.has_tensor(f"{number}/error"):
            outcome.error = reader.get_tensor(f"{number}/error").decode()
        if reader.has_tensor(f"{number}/seconds"):
            outcome.seconds = float(reader.get_tensor(f"{number}/seconds"))
    for path in [*folder.glob("in.*"), *folder.glob("out.*")]:
        path.unlink()
    return outcomes
