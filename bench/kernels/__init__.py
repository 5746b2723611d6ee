"""Update rules and tensor ops."""

from bench.kernels import ops, steps

BENCHMARKS = [
    steps.dense_rules,
    steps.whole_steps,
    ops.training_ops,
    ops.headline_ops,
    ops.small_ops,
    ops.medium_ops,
    ops.large_ops,
]
