"""torch_peer.py step|bag INPUTS OUTPUT: the same work as train_bench, in PyTorch."""

import sys
from typing import Any

import numpy as np
import torch

from bench.harness import best_time


def time_step(inputs: dict[str, Any]) -> tuple[float, Any]:
    weights = [torch.nn.Parameter(tensor) for _, tensor in sorted(inputs.items())]
    gradients = [weight.detach().clone() for weight in weights]
    averages = [weight.detach().clone() for weight in weights]
    adam = torch.optim.Adam(weights, eps=1e-7 / np.sqrt(1 - 0.999), fused=True)
    overflowed, inverse_scale = torch.zeros(1), torch.tensor(1 / 1024)

    def give_gradients() -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.clone() if weight.grad is None else weight.grad.copy_(gradient)

    def step() -> None:
        with torch.no_grad():
            scaled = [weight.grad for weight in weights]
            torch._amp_foreach_non_finite_check_and_unscale_(scaled, overflowed, inverse_scale)
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            adam.step()
            torch._foreach_lerp_(averages, weights, 0.01)

    give_gradients()
    step()
    result = weights[-1].detach().clone()
    return best_time(step, 20, give_gradients), result


def time_bag(inputs: dict[str, Any]) -> tuple[float, Any]:
    def look_up() -> Any:
        arguments = inputs["ids"], inputs["table"], inputs["row_splits"]
        return torch.nn.functional.embedding_bag(*arguments, mode="sum", include_last_offset=True)

    # Its fast path is for sums; dividing afterwards beats its own mean.
    counts = inputs["row_splits"].diff()[:, None]
    return best_time(lambda: look_up().div_(counts), 50), look_up() / counts


if __name__ == "__main__":
    work, source, target = sys.argv[1:]
    # Cloned, so that the tensors lie in PyTorch's own memory.
    tensors = {name: torch.from_numpy(array).clone() for name, array in np.load(source).items()}
    seconds, first = (time_step if work == "step" else time_bag)(tensors)
    np.savez(target, result=first.numpy())
    print(seconds)
