"""Every verb does on a store with a bucket's means what it does on a disk."""

import os
import shutil

import pytest

from tests.storage.twins import EveryVerb, Twins, files_below


class MemoryTwins(Twins):
    program = "tfkeep_in_memory"
    url = "mem://bucket/"

    def __init__(self, inputs, root):
        super().__init__(inputs, root)
        self.mirror = shutil.copytree(inputs, root / "bucket")
        self.environment = os.environ | {"TFKEEP_BUCKET": str(self.mirror)}

    def put_output(self, folder):
        shutil.copytree(folder, self.mirror / "out")

    def fetch(self):
        return self.mirror


class TestInMemory(EveryVerb):
    @pytest.fixture
    def twins(self, inputs, tmp_path):
        twins = MemoryTwins(inputs, tmp_path)
        yield twins
        shutil.rmtree(twins.mirror / "out", ignore_errors=True)
        assert files_below(twins.mirror) == files_below(inputs)
