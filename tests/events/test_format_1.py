"""The log that tfkeep 0.2.0 wrote."""

import shutil

import numpy as np
import tfkeep

from tests.events.logs import exported, loaded, scalars_of
from tests.support import TESTDATA
from tests.support import tfkeep as command

STORED = TESTDATA / "format-1" / "events"


def rows(values):
    return [
        (run, tag, step, sign * value)
        for run, tag, sign in [("run", "loss", 1), ("run/pair_a", "pair", -1)]
        for step, value in enumerate(values)
    ]


def test_its_restarts_count_as_they_do_for_tensorboard():
    assert exported(STORED) == scalars_of(loaded(STORED, purge=True)) == rows([1, 1, 1, 2, 2])


def test_its_other_values_and_its_embedding_survive_a_copy(tmp_path):
    command("events", "convert", STORED, "-o", tmp_path / "copy")
    found = tfkeep.read_summaries(tmp_path / "copy", first_step=5)
    theirs = loaded(STORED)["run"]
    assert len(found) == 4
    for summary in found:
        np.testing.assert_array_equal(summary.value, theirs[summary.tag][1][0][1])
    assert np.loadtxt(tmp_path / "copy/run/00005/default/tensors.tsv").tolist() == [[1, 0], [0, 1]]


def test_it_can_be_resumed(tmp_path):
    shutil.copytree(STORED, tmp_path / "log")
    with tfkeep.SummaryWriter(tmp_path / "log/run", purge_step=4) as writer:
        writer.add_scalar("loss", 3, 4)
        writer.add_scalars("pair", {"a": -3}, 4)
    assert exported(tmp_path / "log") == rows([1, 1, 1, 2, 3])
