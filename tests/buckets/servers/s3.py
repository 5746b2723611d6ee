"""moto and MinIO, each in a process that cannot outlive its starter."""

import contextlib
import functools
import http.client
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .certificates import make_certificates
from .environment import ACCESS_KEY, REGION, SECRET_KEY, environment

MINIO = Path(__file__).resolve().parents[3] / ".venv/minio/bin/minio"
START_SECONDS = 120

# Its stdin is a pipe from the starter, which ends however the starter dies.
SUPERVISOR = """
folder=$1; shift
"$@" </dev/null &
read -r <&0 &
wait -n
kill -KILL $(jobs -pr)
wait
rm -rf "$folder"
"""


def s3_client(endpoint, ca_file=None, secret_key=SECRET_KEY, **config):
    """A boto3 client that never retries. `config` is for botocore's Config."""
    from botocore.config import Config

    defaults = {
        "s3": {"addressing_style": "path"},
        "retries": {"total_max_attempts": 1},
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
        "proxies": {},
    }
    return boto3_session().client(
        "s3",
        endpoint_url=endpoint,
        region_name=REGION,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=secret_key,
        verify=str(ca_file) if ca_file else None,
        config=Config(**defaults | config),
    )


@functools.cache
def boto3_session():
    import boto3

    return boto3.Session()


@dataclass
class S3Server:
    kind: str
    url: str
    ca_file: Path | None = None

    @functools.cached_property
    def client(self):
        return s3_client(self.url, self.ca_file)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(server, path):
    address = server.url.partition("://")[2]
    if server.ca_file:
        context = ssl.create_default_context(cafile=server.ca_file)
        connection = http.client.HTTPSConnection(address, timeout=5, context=context)
    else:
        connection = http.client.HTTPConnection(address, timeout=5)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def supervised(server, command, variables, folder, health_path):
    """Runs `command` until the block ends, and then removes `folder`."""
    with tempfile.TemporaryFile("w+") as output:
        supervisor = subprocess.Popen(
            ["bash", "-c", SUPERVISOR, "supervisor", folder, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={"PATH": os.environ["PATH"], **environment(folder), **variables},
            start_new_session=True,  # A signal to the starter's group must leave it to clean up.
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not answers(server, health_path):
                if supervisor.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise RuntimeError(f"{server.kind} did not start:\n{output.read()}")
                time.sleep(0.05)
            yield server
        finally:
            # Closing the pipe would not do while a forked child holds a copy.
            supervisor.communicate(b"\n")


@contextlib.contextmanager
def moto():
    port = free_port()
    server = S3Server("moto", f"http://127.0.0.1:{port}")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with supervised(server, command, {}, tempfile.mkdtemp(prefix="moto-"), "/"):
        yield server


def has_minio():
    """Whether MinIO is installed. Under TFKEEP_REQUIRE_MINIO=1 its absence is an error."""
    if not MINIO.exists() and os.environ.get("TFKEEP_REQUIRE_MINIO") == "1":
        raise FileNotFoundError(f"{MINIO} is missing; scripts/test installs it with micromamba")
    return MINIO.exists()


@contextlib.contextmanager
def minio(tls=False):
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    folder = Path(tempfile.mkdtemp(prefix="minio-", dir=memory))
    address = f"127.0.0.1:{free_port()}"
    ca_file = make_certificates(folder / "certificates").ca_file if tls else None
    server = S3Server("minio", f"{'https' if tls else 'http'}://{address}", ca_file)
    command = [MINIO, "server", "--quiet", "--address", address]
    command += ["--certs-dir", folder / "certificates", folder / "data"]
    variables = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    with supervised(server, command, variables, folder, "/minio/health/cluster"):
        yield server
