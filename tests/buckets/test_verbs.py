"""Every verb does on s3:// and gs:// what it does on a disk."""

import os
import shutil

import pytest

from tests.buckets.commands import leftovers
from tests.buckets.servers.bucket import fresh_bucket
from tests.storage.twins import EveryVerb, Twins, files_below


class BucketTwins(Twins):
    program = "tfkeep"

    def __init__(self, inputs, root, bucket):
        super().__init__(inputs, root)
        self.bucket, self.downloads = bucket, root / "downloads"
        self.url = bucket.url + "/"
        self.environment = os.environ | bucket.environment
        for key in bucket.keys("new/run/"):  # `ckpt history` prints their times.
            os.utime(self.disk / key, (bucket.modified(key),) * 2)

    def put_output(self, folder):
        self.bucket.upload_folder(folder, "out")

    def fetch(self):
        shutil.rmtree(self.downloads, ignore_errors=True)
        return self.bucket.download_folder("out", self.downloads / "out").parent

    def clear_output(self):
        shutil.rmtree(self.disk / "out", ignore_errors=True)
        keys = self.bucket.keys("out")
        for key in keys:
            self.bucket.delete(key)
        assert not [key for key in keys if ".tfkeep-partial-" in key]


@pytest.fixture(scope="module")
def shared_twins(inputs, quick_server, tmp_path_factory):
    root = tmp_path_factory.mktemp("twins")
    with fresh_bucket(quick_server, proxied=False) as bucket:
        bucket.upload_folder(inputs)
        yield BucketTwins(inputs, root, bucket)
        assert not leftovers(bucket)
        assert files_below(bucket.download_folder("", root / "after")) == files_below(inputs)


class TestInBuckets(EveryVerb):
    @pytest.fixture
    def twins(self, shared_twins):
        yield shared_twins
        shared_twins.clear_output()
