"""Every verb, run on a disk and in a bucket that holds the same files."""

import re
import shutil

import pytest

from tests.faults.verbs import LOG, PRUNE, READERS, WRITERS
from tests.support import run, tfkeep


def files_below(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


class Twins:
    """A subclass sets these three, and says how to reach its bucket."""

    program: str
    url: str
    environment: dict

    def __init__(self, inputs, root):
        self.disk = shutil.copytree(inputs, root / "disk")
        self.elsewhere = root / "elsewhere"
        self.elsewhere.mkdir()

    def put_output(self, folder):
        """Copies a folder to `out` in the bucket."""
        raise NotImplementedError

    def fetch(self):
        """A folder that holds the bucket's `out`."""
        raise NotImplementedError

    def run(self, words, status=0):
        """Run in both places, and return what each has printed."""
        on_disk = tfkeep(*words, status=status, cwd=self.disk, text=False)
        urls = [re.sub(r"^(?=(old|new|out)\b)", self.url, word) for word in words]
        in_bucket = run(
            self.program, *urls, status=status, cwd=self.elsewhere, env=self.environment, text=False
        )
        assert not any(self.elsewhere.iterdir())
        return [
            (result.stdout + result.stderr).replace(self.url.encode(), b"").split()
            for result in (on_disk, in_bucket)
        ]

    def outputs(self):
        return [files_below(root / "out") for root in (self.disk, self.fetch())]


def assert_same(pair):
    assert pair[0] == pair[1]


class EveryVerb:
    """A subclass supplies the fixture `twins`."""

    @pytest.mark.parametrize("row", READERS, ids=str)
    def test_a_reader_prints_the_same(self, twins, row):
        assert_same(twins.run(row.words()))

    @pytest.mark.parametrize("row", WRITERS, ids=str)
    def test_a_writer_writes_the_same_and_refuses_to_write_again(self, twins, row):
        assert_same(twins.run(row.words()))
        assert all(b"exists;" in words for words in twins.run(row.words(), status=2))
        assert_same(twins.outputs())

    @pytest.mark.parametrize("row", WRITERS, ids=str)
    def test_a_writer_replaces_the_same(self, twins, row):
        twins.run(row.earlier_words())
        twins.run([*row.words(), "--force"])
        if row.checkpoint:  # Its files may keep their interim names.
            tfkeep("ckpt", "diff", twins.disk / row.checkpoint, twins.fetch() / row.checkpoint)
        else:
            assert_same(twins.outputs())

    def test_pruning_deletes_the_same(self, twins):
        before = shutil.copytree(twins.disk / "new/run", twins.disk / "out")
        twins.put_output(before)
        count = len(files_below(before))
        assert_same(twins.run(PRUNE.words()))
        assert_same(outputs := twins.outputs())
        assert len(outputs[0]) < count

    def test_logging_appends_the_same(self, twins):
        for _ in range(2):
            twins.run(LOG.words())
        on_disk, in_bucket = twins.run(["events", "ls", "out"])
        assert on_disk == in_bucket and b"loss" in on_disk
