"""What a refusal or a broken reply is called, and what still works with few rights."""

import io

import numpy as np
import pytest
import tfkeep

from tests.buckets.servers.faults import Fault, Reply, gcs_error, s3_error
from tests.buckets.servers.scripted import as_response, scope_of
from tests.buckets.services.samples import CHECKPOINT, FILES, LOG, READERS, RECORD_COUNT, RECORDS
from tests.support import error_of
from tests.support import tfkeep as command

CALLS = [tfkeep.load_checkpoint, tfkeep.count_records, tfkeep.read_scalars]


@pytest.fixture(params=["any_s3", "gcs_bucket"])
def filled(request, settings):
    """Has the samples at its top, and again in "mine/"."""
    bucket = request.getfixturevalue(request.param)
    settings(**bucket.environment)
    for file in FILES:
        for folder in ("", "mine/"):
            bucket.put(folder + file.name, file.read_bytes())
    return bucket


def is_listing(request):
    return request.method == "GET" and "prefix" in request.query


def deny(bucket, when):
    is_gcs = bucket.kind == "gcs"
    refusal = gcs_error(403, "forbidden") if is_gcs else s3_error(403, "AccessDenied")
    bucket.proxy.fail(refusal, when=when)


def assert_all_readers_say(url, *parts, kind=tfkeep.errors.SystemCallError):
    messages = [error_of(*verb, url) for verb, _ in READERS]
    for call in CALLS:
        with pytest.raises(kind) as caught:
            call(url)
        assert caught.value.path == url
        messages.append(f"tfkeep: {caught.value}")
    for message in messages:
        assert message.startswith(f"tfkeep: {url}") and "; " in message
        assert all(part in message for part in parts), message


@pytest.mark.parametrize(
    ("status", "code", "cause", "remedy"),
    [
        (403, "AccessDenied", "denied to the credentials from the environment", "policy"),
        (400, "ExpiredToken", "have expired", "sign in again"),
        (403, "InvalidAccessKeyId", "are not valid", "check the key"),
        (403, "SignatureDoesNotMatch", "are not valid", "its secret"),
        (301, "PermanentRedirect", "not in the region us-east-1", "set AWS_REGION"),
        (403, "RequestTimeTooSkewed", "clock is wrong", "set it"),
    ],
)
def test_s3s_refusals_are_told_apart(one_object, status, code, cause, remedy):
    one_object.respond = lambda request: as_response(s3_error(status, code))
    assert_all_readers_say("s3://bucket/a/b", f"(HTTP {status}", cause, remedy)


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        (None, "denied to anonymous requests, and no credentials were found (HTTP 401"),
        ("old", "have expired, or are not valid (HTTP 401"),
        ("guest", "denied to the credentials from TFKEEP_GOOGLE_TOKEN_COMMAND (HTTP 403"),
    ],
)
def test_googles_refusals_are_told_apart(gcs_bucket, settings, token, cause):
    settings(
        CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=gcs_bucket.endpoint,
        STORAGE_EMULATOR_HOST=None,
        TFKEEP_GOOGLE_TOKEN_COMMAND=token and f"echo {token}",
    )
    gcs_bucket.server.required_token, gcs_bucket.server.denied_tokens = "new", {"guest"}
    assert_all_readers_say(f"{gcs_bucket.url}/a/b", cause, "gcloud auth")


def test_a_missing_object_is_told_from_a_missing_bucket(filled):
    missing = tfkeep.errors.NotFoundError
    assert_all_readers_say(f"{filled.url}/absent/b", "no such", "check the path", kind=missing)
    assert_all_readers_say(f"{filled.url}-absent/b", "no such bucket (HTTP 404", kind=missing)


@pytest.mark.parametrize(
    "hint",
    [
        Reply(301, {"x-amz-bucket-region": "eu-west-3"}),
        Reply(
            400,
            {},
            b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-3</Region></Error>",
        ),
    ],
)
def test_a_region_that_s3_names_is_used_from_then_on(one_object, hint):
    serve = one_object.respond
    one_object.respond = lambda request: (
        serve(request) if scope_of(request)[2] == "eu-west-3" else as_response(hint)
    )
    assert tfkeep.count_records("s3://bucket/data") == RECORD_COUNT
    assert [scope_of(each)[2] for each in one_object.log].count("us-east-1") == 1


@pytest.mark.parametrize("folder", ["", "mine/"])
def test_named_files_are_read_without_the_right_to_list(filled, folder):
    safetensors = f"{filled.url}/{folder}model.safetensors"
    tfkeep.save_tensors(safetensors, {"x": np.int32(7)})
    deny(filled, is_listing)
    for verb, sample in READERS[:3]:
        url = f"{filled.url}/{folder}{sample.name}"
        assert command(*verb, url).stdout == command(*verb, sample).stdout
    assert "checkpoint" in command("info", f"{filled.url}/{folder}{CHECKPOINT.name}").stdout
    assert tfkeep.load_checkpoint(safetensors)["x"] == 7


def test_a_denied_file_is_not_called_missing(filled):
    deny(filled, lambda request: is_listing(request) or ".data-" in request.path)
    assert "access is denied" in error_of("ckpt", "stats", f"{filled.url}/mine/plain")
    deny(filled, lambda request: True)
    for name in ("plain", "mine/plain", "mine/model.safetensors"):
        for verb, _ in READERS:
            assert "access is denied" in error_of(*verb, f"{filled.url}/{name}")
    assert "access is denied" in error_of("ckpt", "history", f"{filled.url}/mine")


def test_a_policy_that_is_limited_to_a_prefix_is_enough(filled):
    def is_outside(request):
        name = request.query.get("prefix", request.query.get("name", request.path))
        return "mine/" not in name

    deny(filled, is_outside)
    mine = f"{filled.url}/mine"
    command("ckpt", "convert", mine, "-o", f"{mine}/copy/model")
    command("ckpt", "diff", CHECKPOINT, f"{mine}/copy")
    command("records", "convert", f"{mine}/*.tfrecord", "-o", f"{mine}/set/train", "--shards", 2)
    assert tfkeep.count_records(f"{mine}/set") == RECORD_COUNT
    assert command("events", "export", mine).stdout == command("events", "export", LOG).stdout
    command("info", mine)


@pytest.mark.parametrize("folder", ["", "new/"])
def test_a_writer_of_single_files_need_not_list(filled, folder):
    deny(filled, is_listing)
    if filled.kind != "gcs":  # S3 then hides from it whether a key exists.
        deny(filled, lambda request: request.method == "HEAD")
    top = f"{filled.url}/{folder}"
    command("records", "convert", RECORDS, "-o", f"{top}copy.tfrecord")
    command("ckpt", "convert", CHECKPOINT, "--exclude", "words", "-o", f"{top}copy.npz")
    command("events", "log", f"{top}run", "loss=1", "--step", 1)
    # The commit of a checkpoint must know which data files there are.
    assert "access is denied" in error_of("ckpt", "convert", CHECKPOINT, "-o", f"{top}model")
    assert filled.keys(f"{folder}model") == []
    assert filled.get(f"{folder}copy.tfrecord") == RECORDS.read_bytes()
    assert np.load(io.BytesIO(filled.get(f"{folder}copy.npz")))["kernel"].shape == (2, 3)
    assert len(filled.keys(f"{folder}run/")) == 1


def test_retries_back_off_and_end(one_object, settings):
    one_object.respond = lambda request: as_response(s3_error(503, "SlowDown"))
    settings(TFKEEP_TIMEOUT=0.6)
    message = error_of("info", "s3://bucket/data")
    count = len(one_object.log)
    assert f"data: the server keeps failing (HTTP 503 SlowDown, {count} attempts)" in message
    # A loaded machine makes fewer; without growing pauses there would be hundreds.
    assert 3 <= count <= 20


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_server_that_cannot_be_reached(settings, scheme):
    settings(TFKEEP_TIMEOUT=0.1)
    assert_all_readers_say(f"{scheme}://bucket/a", "cannot be reached", "check the address")


def test_a_server_that_stays_silent(filled, settings):
    settings(TFKEEP_TIMEOUT=0.05)
    filled.proxy.fail(Fault.STALL)
    assert "Timeout was reached, 3 attempts" in error_of("info", f"{filled.url}/plain")


def test_no_broken_reply_counts_as_an_empty_listing(filled):
    page = b"<html><body>Sign in to use this network</body></html>"
    cut = [b'{"kind": "storage#objects", "items": [', b"<ListBucketResult><Name>b</Name>"]
    for reply in [Reply(404, {}, page), *(Reply(200, {}, b) for b in [page, b"", b"{}", *cut])]:
        filled.proxy.clear()
        filled.proxy.fail(reply, when=is_listing)
        for call in [*CALLS, tfkeep.latest_checkpoint]:
            with pytest.raises(tfkeep.errors.SystemCallError, match="not what was asked for"):
                call(f"{filled.url}/mine")
