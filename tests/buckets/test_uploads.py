"""Uploads in parts: their checksums, their memory, and what is left of those that end early."""

import base64
import json
import os
import re
import signal
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta

import google_crc32c
import numpy as np
import pyarrow as pa
import pytest
import tfkeep as library

from tests.buckets.commands import (
    FLOATS_IN_TWO_PARTS,
    attempt,
    is_copy,
    is_part,
    leftovers,
    start,
    start_python,
    succeed,
    weights_file,
)
from tests.buckets.servers.bucket import fresh_bucket
from tests.buckets.servers.faults import Fault, Reply
from tests.faults.scene import finish
from tests.support import BIN, peak_megabytes


@pytest.fixture
def large(tmp_path):
    return weights_file(tmp_path, 1, FLOATS_IN_TWO_PARTS)


def is_second_part(request):
    number = request.query.get("partNumber") or request.query.get("name", "").rpartition("/")[2]
    return is_part(request) and number == "2"


def declared_and_sent(request):
    """An upload's checksum and its content."""
    if request.method == "PUT":
        return request.headers["x-amz-checksum-crc32c"], request.body
    boundary = b"\r\n--" + request.headers.get_boundary().encode()
    fields, content = (part.partition(b"\r\n\r\n")[2] for part in request.body.split(boundary)[:2])
    return json.loads(fields)["crc32c"], content


def test_every_upload_carries_its_crc32c_and_none_is_copied(quick_bucket, large):
    bucket, checked = quick_bucket, []

    def check(request):
        assert not is_copy(request)
        if request.method == "PUT" or "uploadType" in request.query:
            declared, content = declared_and_sent(request)
            assert base64.b64decode(declared) == google_crc32c.value(content).to_bytes(4, "big")
            checked.append(is_part(request))

    bucket.proxy.before = check
    for name in "c", "c", "c.safetensors", "c.npz":
        succeed(bucket, "ckpt", "convert", large, "-o", f"{bucket.url}/out/{name}", "--force")
    for _ in range(2):
        output = "-o", f"{bucket.url}/set.safetensors", "--shards", 2, "--force"
        succeed(bucket, "ckpt", "convert", large, *output)
    assert checked.count(True) == 12 and False in checked


def test_a_shard_that_is_named_late_is_copied_whatever_fails_once(quick_bucket, tmp_path):
    bucket, records = quick_bucket, tmp_path / "d"
    with library.RecordWriter(records) as writer:
        writer.write(np.arange(FLOATS_IN_TWO_PARTS, dtype=np.float32).tobytes())
    faults = [Fault.LOST_REPLY] + [Fault.ERROR_IN_200] * (bucket.scheme == "s3")
    for fault in faults:
        rule = bucket.proxy.fail(fault, when=is_copy, times=1)
        output = f"{bucket.url}/{fault.name}"
        succeed(bucket, "records", "convert", records, "-o", output, "--shard-size", "1GB")
        assert rule.hits == 1 and bucket.get(f"{fault.name}-00000-of-00001") == records.read_bytes()
    assert len(bucket.keys()) == len(faults) and not leftovers(bucket)


def test_a_failure_aborts_the_upload(bucket, large):
    bucket.proxy.fail(Reply(507), when=is_second_part)
    result = attempt(bucket, "ckpt", "convert", large, "-o", f"{bucket.url}/c")
    assert result.status == 2 and f"{bucket.url}/c" in result.stderr
    assert ".tfkeep-partial-" not in result.stderr
    assert bucket.keys() == bucket.pending_uploads() == []


def halted_in_an_upload(bucket, start_writer):
    """The writer, once the server has its first part and will never answer for the second."""
    has_first, has_stalled = threading.Event(), threading.Event()
    bucket.proxy.fail(Fault.STALL, when=is_second_part)
    bucket.proxy.before = lambda request: is_second_part(request) and has_stalled.set()
    bucket.proxy.after = lambda request: is_part(request) and has_first.set()
    writer = start_writer()
    assert has_first.wait(120) and has_stalled.wait(120)
    assert leftovers(bucket)
    bucket.proxy.clear()
    return writer


def test_ctrl_c_aborts_the_commands_upload(quick_bucket, large):
    bucket, words = quick_bucket, ["ckpt", "convert", large, "-o", f"{quick_bucket.url}/c"]
    writer = halted_in_an_upload(bucket, lambda: start(bucket, *words, TFKEEP_TIMEOUT="600"))
    writer.send_signal(signal.SIGINT)
    assert finish(writer).status == -signal.SIGINT
    assert bucket.keys() == bucket.pending_uploads() == []


@pytest.mark.parametrize(
    "call",
    [
        "tfkeep.save_checkpoint(url + '/c', tensors)",
        "with tfkeep.RecordWriter(url + '/d') as writer: writer.write(tensors['a'].tobytes())",
    ],
)
def test_ctrl_c_aborts_pythons_upload(quick_bucket, large, call):
    bucket = quick_bucket
    code = f"""
        import os, sys, numpy, tfkeep
        tensors = dict(numpy.load(sys.argv[1]))
        try:
            {call}
        except KeyboardInterrupt:
            os._exit(3)  # Nothing is left to the exit.
    """
    writer = halted_in_an_upload(
        bucket, lambda: start_python(bucket, code, large, TFKEEP_TIMEOUT="600")
    )
    writer.send_signal(signal.SIGINT)
    assert finish(writer).status == 3
    assert bucket.keys() == bucket.pending_uploads() == []


def age_listings(bucket, days, monkeypatch):
    """Makes the proxy say of every object that it was written so long ago."""
    then = (datetime.now(UTC) - timedelta(days)).strftime("%FT%T.000Z").encode()
    forward = type(bucket.proxy)._forward

    def forward_aged(request, body):
        response = forward(bucket.proxy, request, body)
        if "prefix" in request.query:
            response.body = re.sub(rb"\d{4}-\d\d-\d\dT[\d:.]+Z", then, response.body)
            response.headers = [p for p in response.headers if p[0].lower() != "content-length"]
        return response

    monkeypatch.setattr(bucket.proxy, "_forward", forward_aged)


def test_what_a_killed_writer_left_goes_after_a_week(quick_bucket, large, tmp_path, monkeypatch):
    bucket = quick_bucket
    code = """
        import sys, numpy, tfkeep
        tfkeep.Checkpoint(**numpy.load(sys.argv[1])).save(url + "/run/killed")
    """
    writer = halted_in_an_upload(bucket, lambda: start_python(bucket, code, large))
    writer.kill()
    finish(writer)
    # On Cloud Storage, a part can arrive after its upload has been ended.
    bucket.put("run/.tfkeep-partial-0123456789abcdef01234567/1", b"late")
    left = leftovers(bucket)
    for days, expected in (6.9, left), (7.1, []):
        age_listings(bucket, days, monkeypatch)
        output = f"{bucket.url}/run/after-{days}-days"
        succeed(bucket, "ckpt", "convert", weights_file(tmp_path, 2), "-o", output)
        assert leftovers(bucket) == expected
    assert len(bucket.keys()) == 4


def test_a_checkpoint_goes_from_bucket_to_bucket_in_little_memory(any_s3, gcs_server, tmp_path):
    block = np.arange(25 << 20, dtype=np.int32)
    # Without the proxies, which would double the cost.
    with fresh_bucket(any_s3.server, False) as s3, fresh_bucket(gcs_server, False) as gcs:
        environment = os.environ | s3.environment | {"STORAGE_EMULATOR_HOST": gcs.endpoint}
        environment["TFKEEP_THREADS"] = "4"  # Each has a buffer of its own.
        library.save_checkpoint(tmp_path / "c", dict.fromkeys("abcd", block))
        for words in [
            ("convert", tmp_path / "c", "-o", f"{s3.url}/c"),
            ("convert", f"{s3.url}/c", "-o", f"{gcs.url}/c"),
            ("diff", tmp_path / "c", f"{gcs.url}/c"),
        ]:
            assert peak_megabytes("ckpt", *words, env=environment) < 256e6 / 2**20
        assert gcs.keys() == ["c.data-00000-of-00001", "c.index"]
    (tmp_path / "c.data-00000-of-00001").unlink()


@pytest.mark.parametrize("name", ["shuffled.tfrecord", "shuffled.parquet"])
def test_transfers_leave_a_conversion_its_memory(any_s3, tmp_path, name):
    rows = np.random.default_rng(0).integers(0, 256, (200_000, 1000), np.uint8)
    table = pa.table(
        {
            "row": pa.FixedSizeBinaryArray.from_buffers(
                pa.binary(1000), len(rows), [None, pa.py_buffer(rows)]
            )
        }
    )
    with fresh_bucket(any_s3.server, False) as bucket:
        environment = os.environ | bucket.environment | {"TFKEEP_THREADS": "2"}
        library.write_examples(tmp_path / "d", table)
        succeed(bucket, "records", "convert", tmp_path / "d", "-o", f"{bucket.url}/d")
        (tmp_path / "d").unlink()
        words = "convert", f"{bucket.url}/d", "-o", f"{bucket.url}/{name}", "--shuffle"
        assert peak_megabytes("records", *words, env=environment) < 256e6 / 2**20


def test_the_bar_follows_the_upload_and_not_the_reading(gcs_bucket, tmp_path):
    bucket, words = gcs_bucket, ["ckpt", "convert", weights_file(tmp_path, 1, 6 << 20), "-o"]
    terminal, stderr = os.openpty()
    bucket.proxy.one_at_a_time = True
    bucket.proxy.before = lambda request: is_part(request) and time.sleep(0.3)
    environment = os.environ | bucket.environment
    subprocess.run(
        [BIN / "tfkeep", *words, f"{bucket.url}/c"], env=environment, stderr=stderr, check=True
    )
    shares = {int(each) for each in re.findall(rb"(\d+)%", os.read(terminal, 1 << 16))}
    os.close(terminal)
    os.close(stderr)
    # Each of the four parts moves it on when the server has confirmed it.
    assert len({share for share in shares if 55 < share < 95}) >= 2, shares


def test_one_file_needs_only_the_right_to_put_it(gcs_bucket, tmp_path):
    gcs_bucket.proxy.fail(Reply(403), when=lambda request: request.method != "POST")
    for name in "c.npz", "c.safetensors":
        output = f"{gcs_bucket.url}/{name}"
        succeed(gcs_bucket, "ckpt", "convert", weights_file(tmp_path, 1), "-o", output)
    assert gcs_bucket.keys() == ["c.npz", "c.safetensors"]
