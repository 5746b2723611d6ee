"""Every request to S3 is signed as botocore would sign it."""

import hashlib
from urllib.parse import quote, urlencode

import numpy as np
import pytest
import tfkeep
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.buckets.servers.environment import ACCESS_KEY, REGION, SECRET_KEY
from tests.buckets.servers.http_server import Response
from tests.buckets.services.samples import RECORDS

AWKWARD = ["a b+c", "100%25 a=b&c", "q?x#y", "ünï/код/日本", "~*'(!)$,;:@", '"<[{|^}]>`\\']
# The transport adds these after the signing.
UNSIGNED = {"authorization", "user-agent", "accept", "content-length"}


def assert_signed_as_by_botocore(request, token=None):
    # Encoded anew as botocore does it, so that a wrong encoding cannot agree with itself.
    url = f"http://{request.headers['Host']}{quote(request.path, safe='/~')}"
    url += "?" + urlencode(request.query, quote_via=quote, safe="~")
    headers = {k: v for k, v in request.headers.items() if k.lower() not in UNSIGNED}
    theirs = AWSRequest(request.method, url, headers)
    theirs.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY, token), "s3", REGION)
    statement = signer.string_to_sign(theirs, signer.canonical_request(theirs))
    signer._inject_signature_to_request(theirs, signer.signature(statement, theirs))
    assert request.headers["Authorization"] == theirs.headers["Authorization"], request.target
    assert request.headers["x-amz-security-token"] == token
    if request.headers["x-amz-content-sha256"] == "UNSIGNED-PAYLOAD":
        assert request.headers["x-amz-checksum-crc32c"]
    else:
        assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()


def test_writing_and_reading_awkward_keys(any_s3, settings):
    settings(**any_s3.environment)
    for folder in AWKWARD:
        url = f"{any_s3.url}/{folder}/model"
        for value in (1, 2):
            tfkeep.save_tensors(url, {"x": np.int32(value)}, replace=True)
        assert tfkeep.load_variable(url, "x") == 2
        assert f"{folder}/model.index" in any_s3.keys(folder)
    assert {request.method for request in any_s3.proxy.log} >= {"GET", "PUT", "DELETE"}
    for request in any_s3.proxy.log:
        assert_signed_as_by_botocore(request)


def test_uploads_and_copies_in_parts(any_s3, settings, tmp_path):
    settings(**any_s3.environment)
    with tfkeep.RecordWriter(tmp_path / "large.tfrecord") as writer:
        for _ in range(9):
            writer.write(bytes(1 << 20))
    output = f"{any_s3.url}/a b+c=/out.tfrecord"
    tfkeep.convert_records(tmp_path / "large.tfrecord", output, shard_size=8 << 20)
    assert tfkeep.count_records(output) == 9
    copies = [each for each in any_s3.proxy.log if "x-amz-copy-source" in each.headers]
    # S3 refuses a range of a small object, and none is needed for the whole of any.
    assert copies and not any("x-amz-copy-source-range" in each.headers for each in copies)
    for request in any_s3.proxy.log:
        assert_signed_as_by_botocore(request)


@pytest.mark.parametrize("token", [None, "to+ken/with=="])
def test_a_session_token_and_an_awkward_page_token(one_object, settings, token):
    def in_two_pages(request):
        if "list-type" not in request.query or "continuation-token" in request.query:
            return serve(request)
        more = "<IsTruncated>true</IsTruncated>"
        more += "<NextContinuationToken>1/a+b= ü&amp;</NextContinuationToken>"
        return Response(200, body=f"<ListBucketResult>{more}</ListBucketResult>".encode())

    settings(AWS_SESSION_TOKEN=token)
    serve, one_object.respond = one_object.respond, in_two_pages
    assert list(tfkeep.read_records("s3://bucket")) == list(tfkeep.read_records(RECORDS))
    assert "1/a+b= ü&" in [each.query.get("continuation-token") for each in one_object.log]
    for request in one_object.log:
        assert_signed_as_by_botocore(request, token)
