"""Every verb does on a store with a bucket's means what it does on a disk."""

import os
import re
import shutil
import subprocess

import pytest

from tests.faults.inputs import make_inputs
from tests.faults.verbs import LOG, PRUNE, READERS, WRITERS
from tests.support import BIN, tfkeep

URL = "mem://bucket/"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder / "old", 0, rows=5)
    make_inputs(folder / "new", 1)
    return folder


class Twins:
    """The same files on a disk and in the bucket."""

    def __init__(self, inputs, root):
        self.disk = shutil.copytree(inputs, root / "disk")
        self.bucket = shutil.copytree(inputs, root / "bucket")
        self.elsewhere = root / "elsewhere"
        self.elsewhere.mkdir()

    def run(self, words, status=0):
        """Run in both places, and return what each has printed."""
        on_disk = tfkeep(*words, status=status, cwd=self.disk, text=False)
        urls = [re.sub(r"^(?=(old|new|out)\b)", URL, word) for word in words]
        in_bucket = subprocess.run(
            [BIN / "tfkeep_in_memory", *urls],
            cwd=self.elsewhere,
            env=os.environ | {"TFKEEP_BUCKET": str(self.bucket)},
            capture_output=True,
            timeout=120,
        )
        assert in_bucket.returncode == status, in_bucket.stderr
        assert not any(self.elsewhere.iterdir())
        return [
            (result.stdout + result.stderr).replace(URL.encode(), b"").split()
            for result in (on_disk, in_bucket)
        ]

    def files(self):
        return [
            {
                path.relative_to(root): path.read_bytes()
                for path in root.rglob("*")
                if path.is_file()
            }
            for root in (self.disk, self.bucket)
        ]


@pytest.fixture
def twins(inputs, tmp_path):
    return Twins(inputs, tmp_path)


def assert_same(pair):
    assert pair[0] == pair[1]


@pytest.mark.parametrize("row", READERS, ids=str)
def test_a_reader_prints_the_same(twins, row):
    assert_same(twins.run(row.words()))


@pytest.mark.parametrize("row", WRITERS, ids=str)
def test_a_writer_writes_the_same_and_refuses_to_write_again(twins, row):
    assert_same(twins.run(row.words()))
    assert all(b"exists;" in words for words in twins.run(row.words(), status=2))
    assert_same(twins.files())


@pytest.mark.parametrize("row", WRITERS, ids=str)
def test_a_writer_replaces_the_same(twins, row):
    twins.run(row.earlier_words())
    twins.run([*row.words(), "--force"])
    if row.checkpoint:  # Its files may keep their interim names.
        tfkeep("ckpt", "diff", twins.disk / row.checkpoint, twins.bucket / row.checkpoint)
    else:
        assert_same(twins.files())


def test_pruning_deletes_the_same(twins):
    for root in (twins.disk, twins.bucket):
        shutil.copytree(root / "new/run", root / "out")
    before = twins.files()[0]
    assert_same(twins.run(PRUNE.words()))
    assert_same(twins.files())
    assert len(twins.files()[0]) < len(before)


def test_logging_appends_the_same(twins):
    for _ in range(2):
        twins.run(LOG.words())
    on_disk, in_bucket = twins.run(["events", "ls", "out"])
    assert on_disk == in_bucket and b"loss" in on_disk
