"""Reading logs, beside one load cycle of TensorBoard's Rust data server."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import BIN, TFKEEP, Row, best_time, check_equal, run

PEER = "TensorBoard's Rust loader"
UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}

LastPoints = dict[tuple[str, str], tuple[int, float]]


def served_last_points(port: str) -> LastPoints:
    import grpc
    from tensorboard.context import RequestContext
    from tensorboard.data import grpc_provider

    address = f"127.0.0.1:{port}"
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options) as channel:
        provider = grpc_provider.GrpcDataProvider(address, grpc_provider.make_stub(channel))
        runs = provider.read_scalars(
            RequestContext(), experiment_id="", plugin_name="scalars", downsample=1
        )
    return {
        (name, tag): (points[-1].step, points[-1].value)
        for name, tags in runs.items()
        for tag, points in tags.items()
    }


def load_cycle(logdir: Path) -> tuple[float, LastPoints]:
    """The seconds that the server itself reports, without its start-up, and what it then serves."""
    import tensorboard_data_server

    port_file = logdir.parent / "port"
    command = [tensorboard_data_server.server_binary(), "--logdir", logdir, "--reload", "once"]
    command += ["--host", "127.0.0.1", "--port", "0", "--port-file", port_file]
    command += ["--verbose", "--no-checksum", "--die-after-stdin"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        for line in server.stderr or ():
            if found := re.search(r"Finished load cycle \(([\d.]+)(\w+)\)", line):
                served = served_last_points(port_file.read_text().strip())
                server.terminate()
                return float(found[1]) * UNITS[found[2]], served
    raise RuntimeError("TensorBoard's data server ended before it had loaded the log")


def listed_last_points(logdir: Path) -> LastPoints:
    return {
        (each["name"], tag["tag"]): (tag["last"]["step"], float(np.float32(tag["last"]["value"])))
        for each in json.loads(run(TFKEEP, "events", "ls", logdir, "--json"))["runs"]
        for tag in each["tags"]
    }


def compare(
    scratch: Path, log: str, work: str, runs: int, tags: int, judged: bool
) -> Iterator[Row]:
    logdir, table = scratch / "log", scratch / "scalars.csv"
    shutil.rmtree(logdir, ignore_errors=True)
    run(BIN / "time_logging", work, "tfkeep", scratch / "run", 2_000_000 // runs, tags)
    for index in range(runs):
        shutil.copytree(scratch / "run", logdir / f"run-{index}")
    shutil.rmtree(scratch / "run")

    cycles = [load_cycle(logdir) for _ in range(3)]
    peer_seconds = min(seconds for seconds, _ in cycles)
    check_equal(listed_last_points(logdir), cycles[0][1], "the last points")
    seconds = best_time(lambda: run(TFKEEP, "events", "ls", logdir))
    yield Row(f"`events ls`, {log}", PEER, peer_seconds, seconds, 5 if judged else None)

    seconds = best_time(
        lambda: run(TFKEEP, "events", "export", logdir, "-o", table),
        before=lambda: table.unlink(missing_ok=True),
    )
    check_equal(table.read_bytes().count(b"\n"), 2_000_001, "the number of rows")
    yield Row("`events export` of the same", PEER, peer_seconds, seconds, 1.5 if judged else None)


def reading(scratch: Path) -> Iterator[Row]:
    yield from compare(scratch, "2 million scalars in 4 runs", "scalars", 4, 10, True)
    yield from compare(scratch, "as TensorFlow 2 stores them", "tensors", 4, 10, True)
    yield from compare(scratch, "in one file", "scalars", 1, 10, False)
    yield from compare(scratch, "in 2,000 runs", "scalars", 2000, 10, False)
    yield from compare(scratch, "in 4 runs of 10,000 tags", "scalars", 4, 10_000, False)
