"""A bucket as the services' own clients see it, for tests to prepare and to judge."""

import contextlib
import tempfile
import uuid
from pathlib import Path

from .environment import environment
from .gcs import gcs_client
from .proxy import Proxy


class Bucket:
    """Its methods go straight to the server, so the proxy neither logs nor fails them."""

    scheme = None

    def __init__(self, server, proxy, home):
        self.server, self.proxy, self.kind = server, proxy, server.kind
        self.name = f"test-{uuid.uuid4().hex[:16]}"
        self.url = f"{self.scheme}://{self.name}"
        self.endpoint = (proxy or server).url
        service = "gcs" if self.kind == "gcs" else "s3"
        self.environment = environment(home, **{service: self.endpoint})

    def upload_folder(self, folder, prefix=""):
        for path in sorted(Path(folder).rglob("*")):
            if path.is_file():
                key = as_folder(prefix) + path.relative_to(folder).as_posix()
                self.put(key, path.read_bytes())

    def download_folder(self, prefix, folder):
        """Copies all below `prefix` but the markers of folders, and returns `folder`."""
        folder, prefix = Path(folder), as_folder(prefix)
        folder.mkdir(parents=True, exist_ok=True)
        for key in self.keys(prefix):
            if not key.endswith("/"):
                path = folder / key.removeprefix(prefix)
                if not path.resolve().is_relative_to(folder.resolve()):
                    raise ValueError(f"the key {key} leads out of {folder}")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.get(key))
        return folder


def as_folder(prefix):
    return prefix and prefix.removesuffix("/") + "/"


class S3Bucket(Bucket):
    scheme = "s3"

    def __init__(self, server, proxy, home):
        super().__init__(server, proxy, home)
        self.client = server.client
        self.client.create_bucket(Bucket=self.name)
        if server.ca_file:
            self.environment["AWS_CA_BUNDLE"] = str(server.ca_file)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        try:
            return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
        except self.client.exceptions.NoSuchKey:
            raise KeyError(key) from None

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return sorted(item["Key"] for page in pages for item in page.get("Contents", []))

    def modified(self, key):
        return self.client.head_object(Bucket=self.name, Key=key)["LastModified"].timestamp()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def pending_uploads(self):
        return sorted(upload["Key"] for upload in self._uploads())

    def _uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])

    def discard(self):
        for upload in self._uploads():
            self.client.abort_multipart_upload(
                Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"]
            )
        keys = [{"Key": key} for key in self.keys()]
        for start in range(0, len(keys), 1000):
            batch = {"Objects": keys[start : start + 1000], "Quiet": True}
            self.client.delete_objects(Bucket=self.name, Delete=batch)


class GcsBucket(Bucket):
    scheme = "gs"

    def __init__(self, server, proxy, home):
        super().__init__(server, proxy, home)
        self.client = gcs_client(server.url)
        self._bucket = self.client.create_bucket(self.name)

    def put(self, key, content):
        self._bucket.blob(key).upload_from_string(content, "application/octet-stream")

    def get(self, key):
        from google.api_core.exceptions import NotFound

        try:
            return self._bucket.blob(key).download_as_bytes(raw_download=True)
        except NotFound:
            raise KeyError(key) from None

    def keys(self, prefix=""):
        return sorted(blob.name for blob in self._bucket.list_blobs(prefix=prefix))

    def modified(self, key):
        return self._bucket.get_blob(key).updated.timestamp()

    def delete(self, key):
        self._bucket.delete_blobs([key], on_error=lambda absent: None)

    def pending_uploads(self):
        return self.server.pending_uploads(self.name)  # The API cannot list resumable uploads.

    def discard(self):
        self.client.close()
        del self.server.buckets[self.name]


@contextlib.contextmanager
def fresh_bucket(server, proxied=True):
    """A new bucket, emptied afterwards to free the server's memory. TLS needs proxied=False."""
    with (
        tempfile.TemporaryDirectory(prefix="home-") as home,
        Proxy(server.url) if proxied else contextlib.nullcontext() as proxy,
    ):
        bucket = (GcsBucket if server.kind == "gcs" else S3Bucket)(server, proxy, home)
        try:
            yield bucket
        finally:
            bucket.discard()
