"""MinIO behind a proxy that makes it as slow as S3, and what a piece of work costs there."""

import contextlib
import os
import resource
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from bench.harness import BIN, Row, duration
from tests.buckets.servers import s3
from tests.buckets.servers.environment import confine_to_loopback, environment

DELAY_MS = 30
MEGABYTES_PER_SECOND = 80
CONNECTIONS = 32
NAME = "bench"
URL = f"s3://{NAME}"
COUNTS = struct.Struct("3Q")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    requests: int
    bytes_up: int


@dataclass(frozen=True)
class BucketRow(Row):
    HEADER: ClassVar[str] = (
        "| Work | Peer | Peer's time | tfkeep | Ratio | Target | Requests | CPU |\n"
        + "| --- " * 8
        + "|"
    )
    more: str = ""

    @classmethod
    def of(cls, work: str, peer: str, theirs: Cost, ours: Cost, target: float | None) -> Row:
        requests = f"{ours.requests} to {theirs.requests}"
        cpu = f"{duration(ours.cpu_seconds)} to {duration(theirs.cpu_seconds)}"
        return cls(work, peer, theirs.seconds, ours.seconds, target, f" {requests} | {cpu} |")

    def __str__(self) -> str:
        return super().__str__() + self.more


def cpu_so_far() -> float:
    """Of this process and the children that have ended, so not of the servers."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@dataclass
class FarBucket:
    near: Any  # A client that goes past the proxy.
    far: Any
    counts: Path

    def best(
        self, work: Callable[[], object], repeats: int = 5, before: Callable[[], object] = list
    ) -> Cost:
        costs = []
        for _ in range(repeats):
            before()
            requests, bytes_up, _ = COUNTS.unpack(self.counts.read_bytes())
            cpu, start = cpu_so_far(), time.perf_counter()
            result = work()
            seconds, cpu = time.perf_counter() - start, cpu_so_far() - cpu
            del result
            after = COUNTS.unpack(self.counts.read_bytes())
            costs.append(Cost(seconds, cpu, after[0] - requests, after[1] - bytes_up))
        return min(costs)

    def upload(self, folder: Path, prefix: str, client: Any) -> None:
        from boto3.s3.transfer import create_transfer_manager

        with create_transfer_manager(client, transfer_settings()) as manager:
            files = [path for path in folder.rglob("*") if path.is_file()]
            keys = [f"{prefix}/{path.relative_to(folder)}" for path in files]
            for each in [
                manager.upload(str(path), NAME, key) for path, key in zip(files, keys, strict=True)
            ]:
                each.result()

    def download(self, prefix: str, folder: Path, ending: str = "") -> Path:
        """With boto3: one listing, and then all the ranges at once."""
        listed = self.far.list_objects_v2(Bucket=NAME, Prefix=prefix + "/")["Contents"]
        part = transfer_settings().multipart_chunksize

        def fetch(key: str, start: int) -> None:
            path = folder / key.removeprefix(prefix + "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            span = f"bytes={start}-{start + part - 1}"
            content = self.far.get_object(Bucket=NAME, Key=key, Range=span)["Body"].read()
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
            os.pwrite(descriptor, content, start)
            os.close(descriptor)

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            jobs = [
                pool.submit(fetch, each["Key"], start)
                for each in listed
                if each["Key"].endswith(ending)
                for start in range(0, each["Size"], part)
            ]
        for job in jobs:
            job.result()
        return folder

    def clear(self, prefix: str) -> None:
        for each in self.near.list_objects_v2(Bucket=NAME, Prefix=prefix).get("Contents", []):
            self.near.delete_object(Bucket=NAME, Key=each["Key"])


def transfer_settings() -> Any:
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(max_concurrency=CONNECTIONS)


def wait_for(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise RuntimeError("the shaper did not start")


@contextlib.contextmanager
def far_bucket(scratch: Path) -> Iterator[FarBucket]:
    confine_to_loopback()
    counts = scratch / "counts"
    counts.write_bytes(bytes(COUNTS.size))
    with s3.minio() as server:
        port = s3.free_port()
        settings = port, server.url.rpartition(":")[2], DELAY_MS, MEGABYTES_PER_SECOND, counts
        shaper = subprocess.Popen([BIN / "shaper", *map(str, settings)])
        try:
            wait_for(port)
            endpoint = f"http://127.0.0.1:{port}"
            os.environ.update(environment(scratch, s3=endpoint))
            server.client.create_bucket(Bucket=NAME)
            far = s3.s3_client(endpoint, max_pool_connections=CONNECTIONS)
            # The shaper would take "100 Continue" for the reply, and delay twice.
            far.meta.events.register(
                "request-created.s3", lambda request, **_: request.headers.__delitem__("Expect")
            )
            yield FarBucket(server.client, far, counts)
        finally:
            shaper.kill()
            shaper.wait()
