"""Kept connections belong to the process that made them."""

import os
import subprocess
import sys

from tests.buckets.services.samples import RECORD_COUNT
from tests.support import BUILD


def output_after_a_read(script):
    start = "import os, tfkeep\ncount = lambda name: tfkeep.count_records(f's3://{name}/data')\n"
    command = [sys.executable, "-c", f"{start}count('first')\n{script}"]
    variables = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    return subprocess.check_output(command, env=variables, text=True, stdin=subprocess.DEVNULL)


def test_a_forked_child_makes_its_own_and_spares_its_parents(one_object):
    script = "if os.fork(): os.wait()\nprint(count('second'))"
    assert output_after_a_read(script).split() == [str(RECORD_COUNT)] * 2
    assert one_object.connections_accepted == 2


def test_a_program_that_is_started_inherits_none(one_object):
    listed = output_after_a_read("os.system('ls -l /proc/self/fd/; cat /proc/net/tcp')")
    rows = [line.split() for line in listed.splitlines()]
    server = f":{one_object.port:04X}"
    (inode,) = [row[9] for row in rows if len(row) > 9 and row[2].endswith(server)]
    assert "pipe:" in listed and f"socket:[{inode}]" not in listed
