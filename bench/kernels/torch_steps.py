"""torch_steps DEVICE KIND SIZE...: update_bench's steps in PyTorch, with the same output.

The last three numbers are sums of squares after the first step: of the weights, of Adam's first
moments, and of the moving averages or else the second moments.
"""

import sys
from typing import Any

import torch

from bench.kernels.timing import best_seconds


def main(device: str, kind: str, *sizes: str) -> None:
    dtype = torch.bfloat16 if kind == "bfloat16" else torch.float32

    def pattern(size: str, period: int, offset: float) -> Any:
        return (torch.arange(int(size)) % period / 128 + offset).to(device, dtype)

    weights = [pattern(size, 251, -1) for size in sizes]
    gradients = [pattern(size, 241, -0.25) for size in sizes]
    averages = [torch.zeros_like(weight) for weight in weights]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    # TensorFlow adds epsilon before the bias correction, and PyTorch after it.
    adam = torch.optim.Adam(weights, lr=0.125, eps=1e-7 / 0.001**0.5, fused=True)
    nonfinite = torch.zeros((), device=device)
    unscale = torch.full((), 0.25, device=device)

    def step() -> None:
        if kind == "whole":
            torch._amp_foreach_non_finite_check_and_unscale_(gradients, nonfinite, unscale)
            unscale.fill_(1)  # It works in place, and would soon leave only subnormal numbers.
            torch.nn.utils.clip_grad_norm_(weights, 1000, foreach=True)
        adam.step()
        if kind == "whole":
            torch._foreach_lerp_(averages, weights, 0.25)

    def ten_steps() -> None:
        for _ in range(10):
            step()
        torch.cuda.synchronize()

    step()
    first, second = ([adam.state[w][name] for w in weights] for name in ("exp_avg", "exp_avg_sq"))
    groups = (weights, first, averages if kind == "whole" else second)
    sums = [sum(tensor.double().square().sum().item() for tensor in group) for group in groups]
    print(best_seconds(step, 0.3) if device == "cpu" else best_seconds(ten_steps, 0.3) / 10, *sums)


if __name__ == "__main__":
    main(*sys.argv[1:])
