"""The Python package's writers keep the command's promises."""

import os

import pytest
import tfkeep

from tests.faults.python_writers import WRITERS
from tests.faults.scene import python_in


@pytest.mark.parametrize("name", WRITERS)
def test_each_operation_fails_is_interrupted_or_is_killed(scene, name):
    python_in(scene, "-m", "tests.faults.python_writers").succeed([name], idle=1)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_inside_with_keeps_the_old_records_and_what_was_logged(tmp_path, error):
    (tmp_path / "data").write_bytes(b"old")
    records = tfkeep.RecordWriter(tmp_path / "data", replace=True)
    with pytest.raises(error), records, tfkeep.SummaryWriter(tmp_path / "log") as log:
        records.write(bytes(10 << 20))
        log.add_scalar("loss", 0.5, 7)
        raise error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "log"]
    assert (tmp_path / "data").read_bytes() == b"old"
    assert [each.step for each in tfkeep.read_summaries(tmp_path / "log")] == [7]


def test_a_forked_child_that_drops_a_writer_leaves_its_parents_file(tmp_path):
    with tfkeep.RecordWriter(tmp_path / "data") as writer:
        writer.write(b"one")
        if (child := os.fork()) == 0:
            writer.__exit__(SystemExit)
            os._exit(0)
        os.waitpid(child, 0)
    assert list(tfkeep.read_records(tmp_path / "data")) == [b"one"]
