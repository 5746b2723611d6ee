"""The test servers, judged by the services' own clients."""

import base64
import gzip
import io
import os
import random
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import requests
from botocore import exceptions as boto_errors
from google.api_core import exceptions as google_errors

from tests.buckets.servers import s3
from tests.buckets.servers.bucket import fresh_bucket
from tests.buckets.servers.faults import Fault, Reply
from tests.buckets.servers.gcs import CHUNK_MULTIPLE, gcs_client
from tests.buckets.servers.proxy import Proxy
from tests.buckets.servers.s3 import s3_client
from tests.buckets.servers.web import WebServer
from tests.support import ROOT

DIGITS = b"123456789"
DIGITS_CRC32C = base64.b64encode(bytes.fromhex("e3069283")).decode()  # The standard check value.
WRONG_CRC32C = "AAAAAA=="
LARGE = random.Random(0).randbytes(2 * CHUNK_MULTIPLE + 5)


@pytest.fixture
def google(gcs_bucket):
    """Google's view of the bucket, through the proxy."""
    return gcs_client(gcs_bucket.endpoint).bucket(gcs_bucket.name)


def uploaded(google, name, content=DIGITS, **properties):
    blob = google.blob(name)
    for key, value in properties.items():
        setattr(blob, key, value)
    blob.upload_from_string(content, retry=None)
    return blob


def media_url(bucket, name):
    return f"{bucket.endpoint}/storage/v1/b/{bucket.name}/o/{name}?alt=media"


def test_a_bucket_keeps_awkward_keys_and_whole_folders(bucket, tmp_path):
    files = {"a b+c%20=d": b"1", "sub/数据": LARGE, "sub/empty": b""}
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    bucket.upload_folder(tmp_path / "in", "run")
    bucket.put("run2", b"beside")
    assert bucket.keys("run/") == sorted(f"run/{name}" for name in files)
    copy = bucket.download_folder("run", tmp_path / "out")
    found = {str(p.relative_to(copy)): p.read_bytes() for p in copy.rglob("*") if p.is_file()}
    assert found == files
    bucket.delete("run2")
    with pytest.raises(KeyError):
        bucket.get("run2")
    assert bucket.proxy.log == []


def test_unfinished_uploads_are_listed_until_they_are_aborted(bucket):
    if bucket.kind == "gcs":
        url = bucket.client.bucket(bucket.name).blob("a/b").create_resumable_upload_session()
        abort = partial(requests.delete, url)
    else:
        where = {"Bucket": bucket.name, "Key": "a/b"}
        upload_id = bucket.client.create_multipart_upload(**where)["UploadId"]
        abort = partial(bucket.client.abort_multipart_upload, **where, UploadId=upload_id)
    assert bucket.pending_uploads() == ["a/b"] and bucket.keys() == []
    abort()
    assert bucket.pending_uploads() == []


def test_the_environment_leads_a_child_to_the_proxy(any_s3):
    script = f"import boto3; boto3.client('s3').put_object(Bucket='{any_s3.name}', Key='k')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | any_s3.environment, check=True)
    assert [(each.method, each.status) for each in any_s3.proxy.log] == [("PUT", 200)]
    assert list(Path(any_s3.environment["HOME"]).iterdir()) == []


def test_confinement_drops_the_users_cloud_settings_and_keeps_their_home():
    theirs = {"AWS_PROFILE": "work", "AWS_ACCESS_KEY_ID": "real", "no_proxy": "x", "HOME": "/h"}
    script = (
        "import os; from tests.buckets.servers.environment import confine_to_loopback;"
        f"confine_to_loopback(); print(*map(os.environ.get, {list(theirs)}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=theirs, cwd=ROOT)
    assert printed == b"None tfkeep-test-key x,127.0.0.1,localhost,::1 /h\n"
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"


def test_minio_with_tls_is_trusted_only_through_its_authority(minio_tls_server):
    with fresh_bucket(minio_tls_server, proxied=False) as bucket:
        bucket.put("k", DIGITS)
        assert bucket.get("k") == DIGITS
    with pytest.raises(boto_errors.SSLError):
        s3_client(minio_tls_server.url).list_buckets()


def test_a_server_and_its_files_go_when_its_starter_is_killed(tmp_path):
    port, folder = s3.free_port(), tmp_path / "data"
    folder.mkdir()
    script = f"""
import os, sys
from tests.buckets.servers import s3
server = s3.S3Server("files", "http://127.0.0.1:{port}")
command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
with s3.supervised(server, command, {{}}, "{folder}", "/"):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9
    deadline = time.monotonic() + 30
    while folder.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_missing_minio_is_an_error_only_where_it_is_required(monkeypatch, tmp_path):
    monkeypatch.setattr(s3, "MINIO", tmp_path / "absent")
    monkeypatch.delenv("TFKEEP_REQUIRE_MINIO", raising=False)
    assert not s3.has_minio()
    monkeypatch.setenv("TFKEEP_REQUIRE_MINIO", "1")
    with pytest.raises(FileNotFoundError):
        s3.has_minio()


class TestGcsMock:
    def test_buckets_are_found_and_not_made_twice(self, google):
        assert google.client.get_bucket(google.name).name == google.name
        assert google.client.lookup_bucket("absent") is None
        with pytest.raises(google_errors.Conflict, match="already own"):
            google.client.create_bucket(google.name)

    def test_a_page_holds_at_most_1000_names(self, google, gcs_bucket):
        names = [f"{index:04}" for index in range(1001)]
        for name in names:
            gcs_bucket.server.buckets[google.name].store(name, b"", {})
        pages = [[blob.name for blob in page] for page in google.list_blobs(page_size=5000).pages]
        assert pages == [names[:1000], names[1000:]]

    def test_prefixes_count_towards_a_page_and_come_once(self, google):
        for name in ["d/", "d/a", "d/a/1", "d/a/2", "d/b/1", "d/c", "e"]:
            uploaded(google, name)
        pages = google.list_blobs(prefix="d/", delimiter="/", page_size=3).pages
        found = [([blob.name for blob in page], list(page.prefixes)) for page in pages]
        assert found == [(["d/", "d/a"], ["d/a/"]), (["d/c"], ["d/b/"])]

    def test_an_object_keeps_its_metadata_and_gives_ranges(self, google):
        generation = uploaded(google, "k", metadata={"step": "7"}).generation
        blob = google.get_blob("k")
        assert (blob.size, blob.crc32c, blob.metadata) == (9, DIGITS_CRC32C, {"step": "7"})
        for start, end, expected in [(2, 4, b"345"), (7, 99, b"89"), (-3, None, b"789")]:
            assert blob.download_as_bytes(start=start, end=end) == expected
        with pytest.raises(google_errors.RequestRangeNotSatisfiable):
            blob.download_as_bytes(start=9)
        from_headers = google.blob("k")
        assert from_headers.download_as_bytes(checksum="crc32c") == DIGITS
        assert (from_headers.generation, from_headers.crc32c) == (generation, DIGITS_CRC32C)

    def test_a_replaced_generation_is_gone(self, google):
        old, new = (uploaded(google, "k", content).generation for content in (b"old", b"new"))
        assert google.blob("k", generation=new).download_as_bytes() == b"new"
        with pytest.raises(google_errors.NotFound):
            google.blob("k", generation=old).download_as_bytes()

    @pytest.mark.parametrize(
        "call",
        [
            lambda blob, **condition: blob.reload(**condition),
            lambda blob, **condition: blob.download_as_bytes(**condition),
            lambda blob, **condition: blob.upload_from_string(b"x", **condition),
            lambda blob, **condition: blob.upload_from_file(io.BytesIO(b"x"), **condition),
            lambda blob, **condition: blob.compose([blob.bucket.blob("k")], **condition),
            lambda blob, **condition: blob.rewrite(blob.bucket.blob("k"), **condition),
            lambda blob, **condition: blob.delete(**condition),
        ],
        ids=["get", "download", "multipart", "resumable", "compose", "rewrite", "delete"],
    )
    def test_every_call_honours_its_condition(self, google, call):
        generation = uploaded(google, "k").generation
        for wrong in (0, generation + 1):
            with pytest.raises(google_errors.PreconditionFailed):
                call(google.blob("k"), if_generation_match=wrong)
        call(google.blob("k"), if_generation_match=generation)

    def test_a_resumable_upload_is_judged_again_at_its_end(self, google):
        writer = google.blob("k").open("wb", chunk_size=CHUNK_MULTIPLE, if_generation_match=0)
        writer.write(LARGE)
        google.blob("k").upload_from_string(b"rival", if_generation_match=0)
        with pytest.raises(Exception, match="412"):
            writer.close()
        assert google.blob("k").download_as_bytes() == b"rival"

    @pytest.mark.parametrize("size", [0, CHUNK_MULTIPLE, len(LARGE)])
    def test_a_resumable_upload_comes_in_chunks(self, google, gcs_bucket, size):
        blob = google.blob("k", chunk_size=CHUNK_MULTIPLE)
        blob.metadata = {"a": "b"}
        blob.upload_from_file(io.BytesIO(LARGE[:size]), checksum="crc32c")
        statuses = [each.status for each in gcs_bucket.proxy.log if each.method == "PUT"]
        assert statuses == [308] * (size // CHUNK_MULTIPLE) + [200]
        assert gcs_bucket.get("k") == LARGE[:size] and google.get_blob("k").metadata == {"a": "b"}
        assert gcs_bucket.pending_uploads() == []

    def test_a_resumable_upload_tells_its_place_and_can_be_cancelled(self, google, gcs_bucket):
        url = google.blob("k").create_resumable_upload_session()

        def put(content_range, body=b""):
            answer = requests.put(url, body, headers={"Content-Range": f"bytes {content_range}"})
            return answer.status_code, answer.headers.get("Range")

        assert put("*/*") == (308, None)
        assert put("0-8/*", DIGITS) == (400, None)
        for _ in range(2):
            assert put("0-262143/*", LARGE[:CHUNK_MULTIPLE]) == (308, "bytes=0-262143")
        assert put("262145-262145/262146", b"x") == (400, None)
        assert requests.delete(url).status_code == 499 and gcs_bucket.pending_uploads() == []

    @pytest.mark.parametrize("size", [9, None], ids=["multipart", "resumable"])
    def test_a_wrong_checksum_stores_nothing(self, google, gcs_bucket, size):
        blob = google.blob("k")
        blob.crc32c = WRONG_CRC32C
        with pytest.raises(google_errors.BadRequest, match="match calculated"):
            blob.upload_from_file(io.BytesIO(DIGITS), size=size, checksum=None)
        assert gcs_bucket.keys() == []

    def test_a_media_upload_checks_the_hash_in_its_header(self, gcs_bucket):
        url = f"{gcs_bucket.endpoint}/upload/storage/v1/b/{gcs_bucket.name}/o"
        for crc32c, status, keys in [(WRONG_CRC32C, 400, []), (DIGITS_CRC32C, 200, ["k"])]:
            answer = requests.post(
                f"{url}?uploadType=media&name=k",
                iter([DIGITS[:4], DIGITS[4:]]),
                headers={"X-Goog-Hash": f"crc32c={crc32c}"},
            )
            assert (answer.status_code, gcs_bucket.keys()) == (status, keys)

    def test_gzip_is_unpacked_and_ranges_ignored_unless_gzip_is_accepted(self, google, gcs_bucket):
        packed = gzip.compress(DIGITS)
        blob = uploaded(google, "k", packed, content_encoding="gzip")
        assert blob.download_as_bytes() == DIGITS
        assert blob.download_as_bytes(raw_download=True, start=0, end=3) == packed[:4]
        headers = {"Accept-Encoding": "identity", "Range": "bytes=0-3"}
        answer = requests.get(media_url(gcs_bucket, "k"), headers=headers)
        assert (answer.status_code, answer.content) == (200, DIGITS)
        assert not {"Content-Encoding", "Content-Length"} & set(answer.headers)
        assert answer.headers["x-goog-stored-content-encoding"] == "gzip"
        assert answer.headers["x-goog-stored-content-length"] == str(len(packed))

    def test_compose_joins_up_to_32_pinned_sources(self, google):
        parts = [uploaded(google, "a", DIGITS[:4]), uploaded(google, "b", DIGITS[4:])]
        whole = google.blob("whole")
        whole.metadata, whole.crc32c = {"a": "b"}, WRONG_CRC32C
        with pytest.raises(google_errors.BadRequest, match="match calculated"):
            whole.compose(parts)
        whole.crc32c = DIGITS_CRC32C
        whole.compose(parts, if_generation_match=0)
        assert whole.download_as_bytes() == DIGITS
        assert (whole.metadata, whole.component_count, whole.md5_hash) == ({"a": "b"}, 2, None)
        google.blob("most").compose(parts * 16)
        with pytest.raises(google_errors.BadRequest, match="33 source"):
            google.blob("more").compose([*parts * 16, whole])
        with pytest.raises(google_errors.PreconditionFailed):
            google.blob("c").compose(parts, if_source_generation_match=[1, 1])
        uploaded(google, "a")
        with pytest.raises(google_errors.NotFound):
            google.blob("c").compose(parts)

    def test_a_large_rewrite_takes_several_calls(self, google, gcs_bucket):
        gcs_bucket.server.rewrite_bytes_per_call = 4
        source, copy = uploaded(google, "a/b", metadata={"a": "b"}), google.blob("c/d")
        token = None
        for expected in (4, 8, 9):
            assert gcs_bucket.keys("c") == []
            token, copied, _ = copy.rewrite(source, token)
            assert copied == expected
        assert token is None and copy.metadata == {"a": "b"} and gcs_bucket.get("c/d") == DIGITS

    def test_tokens_are_told_apart(self, gcs_bucket):
        gcs_bucket.server.required_token, gcs_bucket.server.denied_tokens = "good", {"denied"}
        assert gcs_client(gcs_bucket.endpoint, "good").get_bucket(gcs_bucket.name)
        for token, status in [(None, 401), ("other", 401), ("denied", 403)]:
            with pytest.raises(google_errors.ClientError) as caught:
                gcs_client(gcs_bucket.endpoint, token).get_bucket(gcs_bucket.name)
            assert caught.value.code == status

    def test_a_name_takes_one_write_a_second(self, google, gcs_bucket, monkeypatch):
        gcs_bucket.server.limits_write_rate = True
        monkeypatch.setattr("tests.buckets.servers.gcs_objects.monotonic", lambda: now)
        now = 0
        uploaded(google, "k")
        now = 0.9
        uploaded(google, "other")
        with pytest.raises(google_errors.TooManyRequests):
            uploaded(google, "k")
        now = 1
        uploaded(google, "k")


class TestProxy:
    def test_signatures_hold_and_each_request_is_logged(self, minio_bucket):
        where = {"Bucket": minio_bucket.name, "Key": "a b+%"}
        client = s3_client(minio_bucket.endpoint)
        client.put_object(**where, Body=LARGE)
        assert client.head_object(**where)["ContentLength"] == len(LARGE)
        assert client.get_object(**where, Range="bytes=1-3")["Body"].read() == LARGE[1:4]
        with pytest.raises(boto_errors.ClientError, match="SignatureDoesNotMatch"):
            s3_client(minio_bucket.endpoint, secret_key="wrong").put_object(**where, Body=LARGE * 9)
        log = minio_bucket.proxy.log[:3]
        assert [(r.method, r.request_bytes, r.response_bytes, r.status) for r in log] == [
            ("PUT", len(LARGE), 0, 200),
            ("HEAD", 0, 0, 200),
            ("GET", 0, 3, 206),
        ]
        assert log[2].target.endswith("/a%20b%2B%25") and log[2].headers["range"] == "bytes=1-3"

    def test_hooks_see_the_bucket_before_and_after_a_request(self, any_s3):
        seen = []
        any_s3.proxy.before = any_s3.proxy.after = lambda r: seen.append((r.status, any_s3.keys()))
        s3_client(any_s3.endpoint).put_object(Bucket=any_s3.name, Key="k", Body=DIGITS)
        assert seen == [(None, []), (200, ["k"])]

    def test_a_failure_in_a_hook_reaches_the_test(self, web):
        proxy = Proxy(web.url, after=lambda request: pytest.fail("judged"))
        with (
            pytest.raises(pytest.fail.Exception, match="judged"),
            proxy,
            pytest.raises(requests.ConnectionError),
        ):
            requests.get(proxy.url)

    @pytest.mark.parametrize(
        ("choice", "statuses"),
        [
            ({"nth": 2}, [404, 418, 404, 404]),
            ({"times": 2}, [418, 418, 404, 404]),
            ({"when": lambda request: request.path == "/b"}, [404, 418, 404, 418]),
            ({"when": lambda request: request.path == "/b", "nth": 2}, [404, 404, 404, 418]),
        ],
    )
    def test_only_the_chosen_requests_fail(self, web, choice, statuses):
        with Proxy(web.url) as proxy, requests.Session() as session:
            rule = proxy.fail(Reply(418, {"Retry-After": "1"}, b"tea"), **choice)
            answers = [session.get(f"{proxy.url}/{name}") for name in "abab"]
        assert [answer.status_code for answer in answers] == statuses
        given = [(a.headers["Retry-After"], a.content) for a in answers if a.status_code == 418]
        assert given == [("1", b"tea")] * rule.hits
        assert len(web.log) == 4 - rule.hits and proxy.connections_accepted == 1

    @pytest.mark.parametrize(
        ("fault", "error", "text", "keys"),
        [
            (Fault.UNAVAILABLE, boto_errors.ClientError, "SlowDown", []),
            (Fault.RESET, boto_errors.ConnectionClosedError, None, []),
            (Fault.STALL, boto_errors.ReadTimeoutError, None, []),
            (Fault.LOST_REPLY, boto_errors.ConnectionClosedError, None, ["k"]),
        ],
    )
    def test_boto3_sees_a_failed_put(self, any_s3, fault, error, text, keys):
        client = s3_client(any_s3.endpoint, read_timeout=0.2 if fault is Fault.STALL else 60)
        any_s3.proxy.fail(fault, nth=1)
        with pytest.raises(error, match=text):
            client.put_object(Bucket=any_s3.name, Key="k", Body=LARGE)
        assert any_s3.keys() == keys

    def test_a_reset_cuts_a_download_in_half(self, any_s3):
        any_s3.put("k", DIGITS * 2)
        any_s3.proxy.fail(Fault.RESET)
        body = s3_client(any_s3.endpoint).get_object(Bucket=any_s3.name, Key="k")["Body"]
        assert body.read(9) == DIGITS
        with pytest.raises(boto_errors.ResponseStreamingError, match="reset"):
            body.read()

    def test_only_completions_and_copies_fail_inside_a_200(self, any_s3):
        rule = any_s3.proxy.fail(Fault.ERROR_IN_200)
        client, where = s3_client(any_s3.endpoint), {"Bucket": any_s3.name, "Key": "k"}
        client.put_object(Bucket=any_s3.name, Key="source", Body=DIGITS)
        upload = where | {"UploadId": client.create_multipart_upload(**where)["UploadId"]}
        etag = client.upload_part(**upload, PartNumber=1, Body=DIGITS)["ETag"]
        parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
        with pytest.raises(boto_errors.ClientError, match="InternalError"):
            client.complete_multipart_upload(**upload, MultipartUpload=parts)
        with pytest.raises(boto_errors.ClientError, match="InternalError"):
            client.copy_object(**where, CopySource=f"{any_s3.name}/source")
        assert {request.status for request in any_s3.proxy.log} == {200} and rule.hits == 2
        assert any_s3.keys() == ["source"] and any_s3.pending_uploads() == ["k"]

    @pytest.mark.parametrize(
        ("fault", "text"),
        [(Fault.FLIPPED_BIT, "match calculated"), (Fault.UNAVAILABLE, "503.*backendError")],
    )
    def test_googles_client_sees_a_failed_upload(self, google, gcs_bucket, fault, text):
        gcs_bucket.proxy.fail(fault)
        with pytest.raises(google_errors.GoogleAPICallError, match=f"(?s){text}"):
            uploaded(google, "k", LARGE)
        assert gcs_bucket.keys() == []


class TestWebServer:
    @pytest.fixture(autouse=True)
    def digits(self, web):
        (web.folder / "f").write_bytes(DIGITS)

    @pytest.mark.parametrize(
        ("settings", "headers", "status", "content"),
        [
            ({}, {"Range": "bytes=2-4"}, 206, b"345"),
            ({}, {"Range": "bytes=9-"}, 416, b""),
            ({}, {"Range": "bytes=2-4", "If-Range": '"old"'}, 200, DIGITS),
            ({"honours_ranges": False}, {"Range": "bytes=2-4"}, 200, DIGITS),
            ({"required_query": "sig=1"}, {}, 200, DIGITS),
            ({"required_query": "sig=2"}, {}, 403, b"Forbidden\n"),
        ],
    )
    def test_answers_follow_the_settings(self, web, settings, headers, status, content):
        vars(web).update(settings)
        answer = requests.get(f"{web.url}/f?sig=1", headers=headers)
        assert (answer.status_code, answer.content) == (status, content)

    @pytest.mark.parametrize("framing", ["chunked", "close"])
    def test_the_length_can_be_left_out(self, web, framing):
        web.framing = framing
        answer = requests.get(f"{web.url}/f")
        assert answer.content == DIGITS and "Content-Length" not in answer.headers

    def test_head_can_be_refused(self, web):
        assert requests.head(f"{web.url}/f").headers["Content-Length"] == "9"
        web.allows_head = False
        assert requests.head(f"{web.url}/f").status_code == 405

    def test_only_the_current_strong_etag_matches(self, web):
        def etag():
            return requests.head(f"{web.url}/f").headers.get("ETag")

        def status_if(tag):
            return requests.get(f"{web.url}/f", headers={"If-Match": tag}).status_code

        old = etag()
        (web.folder / "f").write_bytes(DIGITS[::-1])
        assert (status_if(old), status_if(etag())) == (412, 200)
        web.etags = "weak"
        assert etag().startswith("W/") and status_if(etag()) == 412
        web.etags = None
        assert etag() is None

    def test_redirects_lead_to_another_server_with_tls(self, web, certificates):
        with WebServer(web.folder, certificates) as secure:
            web.redirects = {"/a": "b", "/b": f"{secure.url}/f?sig=1"}
            answer = requests.get(f"{web.url}/a", headers={"X": "y"}, verify=certificates.ca_file)
            with pytest.raises(requests.exceptions.SSLError):
                requests.get(f"{secure.url}/f")
        assert answer.content == DIGITS and [each.target for each in web.log] == ["/a", "/b"]
        assert [(each.target, each.headers["X"]) for each in secure.log] == [("/f?sig=1", "y")]
