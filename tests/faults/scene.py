"""Runs a program under the shim, in a folder whose state can be read and put back."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import BIN, ROOT

HIDDEN = ".tfkeep-partial-"
CHANGES = {"create", "write", "mkdir", "link", "rename", "remove"}
# scripts/sanitize starts programs that are ten times slower, and so tries only every Nth operation.
STRIDE = int(os.environ.get("TFKEEP_FAULT_STRIDE", "1"))


@dataclass(frozen=True)
class Operation:
    number: int
    name: str
    path: str


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: str


class Content(bytes):
    """A file's bytes, with the time and the attributes by which tfkeep knows its own files."""

    @classmethod
    def of(cls, path):
        content = cls(path.read_bytes())
        content.modified = path.stat().st_mtime_ns
        names = [name for name in os.listxattr(path) if name.startswith("user.")]
        content.attributes = {name: os.getxattr(path, name) for name in names}
        return content

    def put(self, path):
        path.write_bytes(self)
        for name, value in self.attributes.items():
            os.setxattr(path, name, value)
        os.utime(path, ns=(self.modified, self.modified))


def snapshot(root, name):
    """What lies at and below root/name: the bytes of each file, and None for each folder."""
    state = {}
    for folder, _, files in os.walk(root / name):
        inner = folder[len(str(root)) + 1 :]
        state[inner] = None
        for file in files:
            state[f"{inner}/{file}"] = Content.of(Path(folder, file))
    return state


def visible(state):
    """The files outside hidden folders."""
    return {name: data for name, data in state.items() if HIDDEN not in name and data is not None}


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    return Result(process.returncode, stdout, (stderr or b"").decode(errors="replace"))


def hear_signals():
    """A program started in the background inherits SIGINT as ignored, and would hand that on."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


class Scene:
    def __init__(self, root: Path, program=(BIN / "tfkeep",)):
        self.root = root
        self.program = program
        # One thread makes the order of the operations the same in each run.
        self.environment = os.environ | {
            "LD_PRELOAD": str(BIN / "fault_shim.so"),
            "TFKEEP_THREADS": "1",
        }
        hear_signals()

    def start(self, words, stdout=subprocess.PIPE, **fault):
        fault = {f"FAULT_{name.upper()}": str(value) for name, value in fault.items()}
        return subprocess.Popen(
            [*self.program, *words],
            cwd=self.root,
            env=self.environment | fault,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )

    def run(self, words, **options):
        return finish(self.start(words, **options))

    def succeed(self, words, **options):
        result = self.run(words, **options)
        assert result.status == 0, result.stderr
        return result

    def start_stopped(self, words, at, **fault):
        """The program, halted before that operation until it gets SIGCONT."""
        process = self.start(words, at=at, signal=int(signal.SIGSTOP), **fault)
        event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert event.si_code == os.CLD_STOPPED, finish(process)
        return process

    def trace(self, words, **fault):
        """The result of a run in which nothing goes wrong, and its operations."""
        log = self.root.with_name(self.root.name + ".trace")
        log.write_text("")
        result = self.succeed(words, trace=log, **fault)
        lines = log.read_text().splitlines()
        return result, [Operation(number, *line.split(" ", 1)) for number, line in enumerate(lines)]

    def output(self):
        return snapshot(self.root, "out")

    def lay_out(self, state):
        shutil.rmtree(self.root / "out", ignore_errors=True)
        for name, data in state.items():
            path = self.root / name
            path.mkdir() if data is None else data.put(path)


def python_in(scene, *options):
    """The same scene, with Python and the package in the place of the command."""
    python = Scene(scene.root, [sys.executable, *options])
    python.environment["PYTHONPATH"] = f"{ROOT}:{ROOT}/build/python"
    return python


def each(operations, names=None):
    """Those of these names, of which there must be some."""
    chosen = [operation for operation in operations if names is None or operation.name in names]
    assert chosen
    return chosen[(len(operations) % STRIDE) % len(chosen) :: STRIDE]


def assert_reported(result, cause, context=None):
    """Exit status 2, and a last line that names one of the user's paths and the cause."""
    assert result.status == 2, (context, result)
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("tfkeep: "))
    assert result.stderr.endswith(line + "\n") and cause in line, (context, line)
    # A log's folder is made absolute, so that it stays the same whatever the working folder.
    assert re.match(r"tfkeep: (out|new|\.: |/\S+/scene\b)", line), (context, line)
    assert HIDDEN not in line, (context, line)
