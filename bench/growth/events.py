import shutil
from collections.abc import Iterator
from pathlib import Path

from bench.growth.sweep import Call, Growth, sweep
from bench.harness import BIN, TFKEEP, run

ANY_LOG: list[str | Call] = [
    "info a",
    "events ls a",
    "events verify a",
    "events repair a -o out/b",
    "events convert a -o out/b",
    "events convert a --merge --max-points 100 -o out/b",
]
SCALARS: list[str | Call] = [
    *ANY_LOG,
    "events export a -o out/b.csv",
    "events export a -o out/b.jsonl",
    "events export a --wide -o out/b.csv",
    "events plot a --tag train/metric_1 --smooth 0.9",
    "events plot a --tag train/metric_1 -o out/b.svg",
    "events tail a --idle 0",
    "events reduce a -o out/b",
    "events log out/b --input a.csv",
    Call("read_scalars('a')"),
]


def write_scalars(folder: Path, runs: int, tags: int, steps: int) -> None:
    first = folder / "a" / "run-0"
    run(BIN / "time_logging", "scalars", "tfkeep", first, tags * steps, tags)
    for index in range(1, runs):
        shutil.copytree(first, first.with_name(f"run-{index}"))
    run(TFKEEP, "events", "export", folder / "a", "-o", folder / "a.csv")


def long_logs(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        write_scalars(folder, runs=3, tags=5, steps=40_000 * scale)

    yield from sweep(scratch, "6 million scalars in 3 runs", make, SCALARS)


def many_runs(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        write_scalars(folder, runs=200 * scale, tags=5, steps=100)

    yield from sweep(scratch, "2,000 runs", make, SCALARS)


def many_tags(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        write_scalars(folder, runs=2, tags=3000 * scale, steps=20)

    yield from sweep(scratch, "30,000 tags", make, SCALARS)


MEDIA = """
random = np.random.default_rng(0)
values, image = random.standard_normal(10_000), random.integers(0, 8, (3, 96, 96), np.uint8)
steps = range(int(open('size').read()))
writer = SummaryWriter('out/b')
"""
WRITING = [
    Call(f"for step in steps: writer.{call}", MEDIA)
    for call in [
        "add_histogram('weights', values, step)",
        "add_image('sample', image, step)",
        "add_text('note', 'word ' * 100, step)",
        "add_audio('sound', values / 9, step)",
    ]
]


def media(scratch: Path) -> Iterator[Growth]:
    def make(folder: Path, scale: int) -> None:
        (folder / "size").write_text(str(100 * scale))
        Call("\n".join(call.text for call in WRITING), MEDIA.replace("out/b", "a")).cost(folder)

    jobs = [*ANY_LOG, "events extract a -o out/b", Call("read_summaries('a')"), *WRITING]
    yield from sweep(scratch, "1,000 steps of images, audio, text and histograms", make, jobs)


BENCHMARKS = [long_logs, many_runs, many_tags, media]
