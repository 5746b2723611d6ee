from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tfkeep

from bench.growth.sweep import Call, Growth, sweep

LOAD = "arrays = load_checkpoint('a').read_all()"
VERBS = [
    "info a",
    "ckpt ls a",
    "ckpt ls a --tree",
    "ckpt ls a --json",
    "ckpt verify a",
    "ckpt stats a",
    "ckpt diff a b",
    "ckpt convert a -o out/c",
    "ckpt convert a -o out/c --shards 8 --cast bfloat16",
    "ckpt convert a -o out/c.safetensors",
    "ckpt convert a -o out/c.npz",
    "ckpt average a b -o out/c",
]


def tiny_tensors(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        names = [f"block_{index // 100}/layer_{index % 100}/w" for index in range(10_000 * scale)]
        for seed, name in enumerate(["a", "b", "c.safetensors", "c.npz"]):
            rows = np.random.default_rng(seed).standard_normal((len(names), 12), np.float32)
            tfkeep.save_tensors(folder / name, dict(zip(names, rows, strict=True)))

    jobs: list[str | Call] = [
        *VERBS,
        "ckpt show a block_7/layer_7/w",
        "ckpt convert a -o out/c --exclude layer_1* --rename block_1=first",
        "ckpt convert c.safetensors -o out/c",
        "ckpt convert c.npz -o out/c",
        "ckpt apply a --gradients b --optimizer adam --learning-rate 0.1 -o out/c",
        Call("list_variables('a')"),
        Call(LOAD),
        Call("dict(load_checkpoint('a'))"),
        Call("load_checkpoint('a').read_into(arrays)", LOAD),
        Call("save_checkpoint('out/c', arrays)", LOAD),
        Call("diff_checkpoints('a', arrays)", LOAD),
    ]
    yield from sweep(scratch, "100,000 tiny tensors", make, jobs)


def one_tensor(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        block = np.random.default_rng(0).standard_normal((125, 1000), np.float32)
        table = np.tile(block, (1000 * scale, 1))
        tfkeep.save_checkpoint(folder / "a", {"table": table})
        table += 1
        tfkeep.save_checkpoint(folder / "b", {"table": table})

    jobs: list[str | Call] = [
        *VERBS,
        "ckpt show a table[-1]",
        "ckpt apply a --gradients b --optimizer sgd --learning-rate 0.1 -o out/c",
        Call(LOAD),
        Call("save_checkpoint('out/c', arrays)", LOAD),
    ]
    yield from sweep(scratch, "One tensor of 5 GB", make, jobs)


MODEL = """
weights = [np.ones(12, 'float32') for _ in range(int(open('size').read()))]
layers = [dict(kernel=a, bias=b) for a, b in zip(weights[::2], weights[1::2])]
optimizer = optimizers.Adam(use_ema=True)
pairs = [(weight + 1, weight) for weight in weights]
optimizer.apply_gradients(pairs)
state = Checkpoint(model=layers, optimizer=optimizer)
"""


def object_graph(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        (folder / "size").write_text(str(2500 * scale))
        Call("state.write('a'); weights[0] += 1; state.write('b')", MODEL).cost(folder)
        gradients = tfkeep.edit_checkpoint(folder / "a", strip_optimizer=True, readable_names=True)
        tfkeep.save_tensors(folder / "g", gradients)

    jobs: list[str | Call] = [
        *VERBS,
        "ckpt show a model/7/kernel",
        "ckpt convert a -o out/c --strip-optimizer --use-ema --readable-names",
        "ckpt convert a -o out/c --exclude bias --rename model=net",
        "ckpt apply a --gradients g --optimizer adam --use-ema -o out/c",
        Call("optimizers.Adam().build(weights)", MODEL),
        Call("optimizer.apply_gradients(pairs)", MODEL),
        Call("optimizer.exclude_from_weight_decay(weights)", MODEL),
        Call("state.write('out/c')", MODEL),
        Call("state.restore('a')", MODEL),
    ]
    yield from sweep(scratch, "25,000 weights with Adam's state", make, jobs)


MANAGER = """
state = Checkpoint(weights=np.ones(1000, 'float32'))
manager = CheckpointManager(state, 'run', max_to_keep=None)
"""


def long_run(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        Call(f"for _ in range({100 * scale}): manager.save()", MANAGER).cost(folder)

    jobs: list[str | Call] = [
        "info run",
        "ckpt history run --tensor weights",
        "ckpt average run --last 50 -o out/c",
        "ckpt prune run --keep 2 --dry-run",
        "ckpt watch run --count 1",
        Call("manager.restore_or_initialize()", MANAGER),
        Call("manager.save()", MANAGER),
    ]
    yield from sweep(scratch, "A folder of 1,000 checkpoints", make, jobs)


BENCHMARKS = [tiny_tensors, one_tensor, object_graph, long_run]
