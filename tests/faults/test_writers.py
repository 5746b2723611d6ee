"""An output is whole or absent, whatever happens at whichever operation."""

import errno
import os
import re
import signal

import pytest

from tests.faults.scene import CHANGES, HIDDEN, assert_reported, each, finish, visible
from tests.faults.verbs import LOG, PRINTERS, PRUNE, READERS, WRITERS
from tests.support import tfkeep


class Write:
    """One row, with the state of `out` before and after a run in which nothing goes wrong."""

    def __init__(self, scene, row, replaces):
        self.scene, self.row = scene, row
        self.words = row.words() + ["--force"] * replaces
        if replaces:
            scene.succeed(row.earlier_words())
        self.before = scene.output()
        _, self.operations = scene.trace(self.words)
        self.after = scene.output()
        assert self.after != self.before and not self.litter(self.after)
        self.last_rename = max(each.number for each in self.operations if each.name == "rename")

    def each(self, names=None):
        for operation in each(self.operations, names):
            self.scene.lay_out(self.before)
            yield operation

    @staticmethod
    def litter(state):
        return [name for name in state if HIDDEN in name]

    def holds_a_whole_checkpoint(self):
        return self.row.checkpoint and any(
            self.scene.run(["ckpt", "diff", self.row.checkpoint, model]).status == 0
            for model in ("old/model.npz", "new/model.npz")
        )

    def assert_old_or_new(self, context):
        state = self.scene.output()
        assert not self.litter(state), context
        assert state in (self.before, self.after) or self.holds_a_whole_checkpoint(), (
            context,
            list(state),
        )

    def assert_the_next_run_clears_up(self, context):
        """Without --force it may only be refused, and then by a whole output."""
        result = self.scene.run(self.row.words())
        if result.status == 0:
            assert not self.before and self.scene.output() == self.after, context
        else:
            assert_reported(result, "already exists", context)
            assert visible(self.scene.output()), context
            self.assert_old_or_new(context)


@pytest.fixture(params=WRITERS, ids=str)
def row(request):
    return request.param


@pytest.fixture(params=["fresh", "replacing"])
def write(request, scene, row):
    return Write(scene, row, request.param == "replacing")


def commands_of(*group):
    listing = tfkeep(*group, "--help").stdout.partition("\nCommands:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\S+)", listing, re.MULTILINE)
    return [verb for name in names for verb in commands_of(*group, name)] or [group]


def test_every_verb_has_a_row():
    def has_row(verb, rows):
        return any(tuple(row.words()[: len(verb)]) == verb for row in rows)

    verbs = commands_of()
    assert ("records", "convert") in verbs
    for verb in verbs:
        writes = "--output" in tfkeep(*verb, "--help").stdout
        assert has_row(verb, WRITERS if writes else [*READERS, *PRINTERS, PRUNE, LOG]), verb


def test_each_operation_fails(write):
    for operation in write.each():
        result = write.scene.run(write.words, at=operation.number, errno=errno.EIO)
        state = write.scene.output()
        if result.status == 0:
            assert visible(state) == visible(write.after), operation
        else:
            assert_reported(result, os.strerror(errno.EIO), operation)
        if result.status == 0 and not write.litter(state):
            continue
        if operation.number > write.last_rename and write.litter(state):
            write.assert_the_next_run_clears_up(operation)  # What failed was the clearing up.
        else:
            write.assert_old_or_new(operation)


def test_the_disk_fills(write):
    needs_room = ["create", "write", "mkdir", "link"]
    for operation in write.each(needs_room):
        fault = {"at": operation.number, "errno": errno.ENOSPC, "lasts": ",".join(needs_room)}
        result = write.scene.run(write.words, **fault)
        if result.status != 0 or not operation.path.endswith("/journal"):
            assert_reported(result, "No space left", operation)
        assert write.scene.output() == (write.before if result.status else write.after), operation


def test_the_folder_is_read_only(write):
    write.scene.lay_out(write.before)
    result = write.scene.run(write.words, at=0, errno=errno.EACCES, lasts=",".join(CHANGES))
    assert_reported(result, "Permission denied")
    assert write.scene.output() == write.before


def test_a_signal_asks_it_to_stop(write):
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    first_change = min(each.number for each in write.operations if each.name in CHANGES)
    for operation in write.each(CHANGES):
        number = signals[operation.number % 3]
        result = write.scene.run(write.words, at=operation.number, signal=int(number))
        # Once files are getting their names, the quickest way out is to finish.
        expected = write.after if result.status == 0 else write.before
        assert result.status in (0, -number) and "tfkeep: " not in result.stderr, operation
        assert write.scene.output() in (expected, write.after), operation
        assert result.status != 0 or operation.number > first_change, operation


def test_it_is_killed(write):
    old, new = visible(write.before).items(), visible(write.after).items()
    for operation in write.each(CHANGES):
        result = write.scene.run(write.words, at=operation.number, signal=int(signal.SIGKILL))
        assert result.status == -signal.SIGKILL
        state = write.scene.output()
        left = visible(state).items()
        if write.row.checkpoint and write.before:
            assert left in (old, new) or write.holds_a_whole_checkpoint(), operation
        else:
            assert left <= old or left <= new, operation
        # TensorBoard and recursive patterns look into hidden folders too.
        for name in write.litter(state):
            if re.search(r"tfevents|-of-|\.index|\.tfrecord", name.rpartition("/")[2]):
                assert operation.name == "rename" and state[name] in write.after.values(), name
        write.assert_the_next_run_clears_up(operation)


def test_another_writer_cuts_in(write):
    """The other one writes what --force replaces in the other tests, so the two differ."""
    scene, replaces = write.scene, bool(write.before)
    other_words = write.row.earlier_words() + ["--force"] * replaces
    scene.lay_out({})
    scene.succeed(other_words)
    others = scene.output()
    for operation in write.each({"mkdir", "lock", "rename", "remove"}):
        first = scene.start_stopped(write.words, operation.number)
        try:
            second = scene.run(other_words, wake=first.pid)
        finally:
            first.send_signal(signal.SIGCONT)
        results = [finish(first), second]
        winners = [s for s, r in zip((write.after, others), results, strict=True) if r.status == 0]
        assert len(winners) == (2 if replaces else 1), (operation, results)
        assert scene.output() in winners, operation
        for result in results:
            if result.status != 0:
                assert_reported(result, "already exists", operation)
