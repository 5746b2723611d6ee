"""Write this folder's optimizer state. Run it with tfkeep 0.2.0, whose files these must stay."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tfkeep

START = np.array([[1, -2], [0.5, 3]], np.float32)
RATE = 0.125
STEPS = 3
# The class, the weight's dtype, Keras's settings, and the loss scale.
CASES: dict[str, tuple[str, Any, dict[str, Any], Any]] = {
    "adam": ("Adam", np.float32, {"amsgrad": True, "use_ema": True}, None),
    "rmsprop-fixed-scale": ("RMSprop", ml_dtypes.bfloat16, {"momentum": 0.5}, 4.0),
    "sgd-dynamic-scale": (
        "SGD",
        np.float16,
        {"momentum": 0.9},
        tfkeep.optimizers.DynamicLossScale(8, 2),
    ),
}


def gradient(step: int) -> np.ndarray:
    return np.array([[1, -0.5], [0.25, 2]], np.float32) + step


def main() -> None:
    assert tfkeep.__version__ == "0.2.0"
    folder = Path(__file__).parent
    for case, (name, dtype, settings, loss_scale) in CASES.items():
        weight = START.astype(dtype)
        optimizer = getattr(tfkeep.optimizers, name)(RATE, loss_scale=loss_scale, **settings)
        for step in range(STEPS):
            optimizer.apply_gradients([(gradient(step) * optimizer.loss_scale, weight)])
        tfkeep.Checkpoint(w=weight, optimizer=optimizer).write(folder / case)
    applied = tfkeep.apply_to_checkpoint(
        {"w": START}, {"w": gradient(0)}, "adam", learning_rate=RATE
    )
    tfkeep.save_tensors(folder / "applied.safetensors", applied)


if __name__ == "__main__":
    main()
