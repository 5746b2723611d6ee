"""A result is whole or reported, whatever happens to the inputs or to stdout."""

import errno
import os
import re
import signal
import struct
import subprocess

import pytest

from tests.faults.scene import Scene, assert_reported, each, finish
from tests.faults.verbs import PRINTERS, READERS, WRITERS
from tests.support import BIN


@pytest.mark.parametrize("row", READERS, ids=str)
def test_each_operation_fails(scene, row):
    whole, operations = scene.trace(row.words())
    for operation in each(operations):
        result = scene.run(row.words(), at=operation.number, errno=errno.EIO)
        if row.finds_damage and result.status != 2 and result != whole:
            assert os.strerror(errno.EIO) in result.stdout.decode() + result.stderr, operation
        elif result != whole:
            assert_reported(result, os.strerror(errno.EIO), operation)


def shortened(path):
    """About half of a file, cut where its format cannot tell if it has such places."""
    data = path.read_bytes()
    end = len(data) // 2
    if path.suffix in (".csv", ".jsonl"):
        end = data.rindex(b"\n", 0, end) + 1
    elif re.search(r"\.tfrecord$|^events\.|^set-.*\d$", path.name):
        end = 0
        while end < len(data) // 3:
            end += struct.unpack_from("<Q", data, end)[0] + 16
    return end


def shrink(path):
    os.truncate(path, shortened(path))


@pytest.mark.parametrize("change", [shrink, os.remove])
@pytest.mark.parametrize("row", READERS + WRITERS, ids=str)
def test_an_input_changes_while_it_is_read(scene, row, change):
    def outcome(result):
        state = scene.output()
        scene.lay_out({})
        # `info` takes the size before it opens the file.
        return result.status, re.sub(rb"\n  size .*", b"", result.stdout), state

    result, operations = scene.trace(row.words())
    whole = outcome(result)
    on_inputs = [
        o for o in operations if o.path.startswith("new") and (scene.root / o.path).is_file()
    ]
    changed_beforehand = {}
    for operation in each(on_inputs, {"open", "read"}):
        path = scene.root / operation.path
        content, modified = path.read_bytes(), path.stat().st_mtime_ns
        process = scene.start_stopped(row.words(), operation.number)
        change(path)
        process.send_signal(signal.SIGCONT)
        result = finish(process)
        got = outcome(result)
        if got != whole and result.status != 2 and path not in changed_beforehand:
            changed_beforehand[path] = outcome(scene.run(row.words()))
        path.write_bytes(content)
        os.utime(path, ns=(modified, modified))
        if result.status == 2:
            assert_reported(result, "", operation)
            assert not got[2], operation
        elif got != whole and not (row.finds_damage and (result.status or b"damaged" in got[1])):
            # A file that is opened after the change is simply that file.
            assert any(
                later.name in ("open", "stat") and later.path == operation.path
                for later in operations[operation.number :]
            ), (operation, result)
            assert got == changed_beforehand[path], (operation, result)


def redirected(scene, redirection):
    return Scene(scene.root, ["sh", "-c", f'exec "$0" "$@" {redirection}', BIN / "tfkeep"])


@pytest.mark.parametrize("row", READERS + PRINTERS, ids=str)
def test_stdout_takes_nothing(scene, row):
    for redirection, cause in ((">/dev/full", "No space left"), (">&-", "Bad file descriptor")):
        result = redirected(scene, redirection).run(row.words())
        assert result.status == 2 and "tfkeep: stdout: " in result.stderr and cause in result.stderr

    reader, writer = os.pipe()
    os.close(reader)
    result = scene.run(row.words(), stdout=writer)
    os.close(writer)
    assert result.status == -signal.SIGPIPE and "tfkeep: " not in result.stderr


@pytest.mark.parametrize("row", WRITERS, ids=str)
def test_no_file_takes_the_place_of_a_closed_stream(scene, row):
    scene.succeed(row.words())
    whole = scene.output()
    scene.lay_out({})
    assert redirected(scene, "<&- >&- 2>&-").run(row.words()).status in (0, 2)
    assert scene.output() == whole


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
@pytest.mark.parametrize("verb", ["convert --format jsonl", "repair"])
def test_one_signal_stops_a_write_that_nobody_reads(scene, tmp_path, verb, output):
    (tmp_path / "large").write_bytes((scene.root / "new/data.tfrecord").read_bytes() * 40_000)
    scene.environment["TFKEEP_THREADS"] = "4"
    process = scene.start(["records", *verb.split(), tmp_path / "large", "-o", output])
    try:
        assert process.stdout.read(1)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    except subprocess.TimeoutExpired:
        pytest.fail("it is still writing")
    finally:
        finish(process)
