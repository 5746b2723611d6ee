"""Access tokens come from where google-auth finds them."""

import base64
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import google.auth
import pytest
import requests
import tfkeep
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.buckets.servers.http_server import Response
from tests.buckets.servers.scripted import form_of
from tests.buckets.services.samples import RECORD_COUNT, RECORDS
from tests.support import error_of

SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def offer(settings, issuer, gcs_bucket, private_key, tmp_path):
    """Sets up the sources that are named. `changes` go into the files."""
    gcs_bucket.put("data", RECORDS.read_bytes())
    pem = private_key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "robot@example.invalid"}
    account |= {"private_key": pem.decode(), "private_key_id": "k1"}
    user = {"type": "authorized_user", "client_id": "me", "client_secret": "a+b SECRET"}
    user |= {"refresh_token": "1//refresh-SECRET"}

    def set_up(*sources, **changes):
        changes["token_uri"] = f"{issuer.url}/token"
        settings(
            CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=f"{gcs_bucket.endpoint}/storage/v1/",
            STORAGE_EMULATOR_HOST=None,
            GCE_METADATA_HOST=issuer.url.removeprefix("http://"),
            GOOGLE_CLOUD_PROJECT="test",
        )
        if "command" in sources:
            settings(TFKEEP_GOOGLE_TOKEN_COMMAND="echo command-1-SECRET")
        if "account" in sources:
            (tmp_path / "key.json").write_text(json.dumps(account | changes))
            settings(GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "key.json")
        if "user" in sources:
            (folder := Path(os.environ["CLOUDSDK_CONFIG"])).mkdir(parents=True)
            (folder / "application_default_credentials.json").write_text(json.dumps(user | changes))
        if "machine" in sources:
            settings(NO_GCE_CHECK=None)

    return set_up


def tokens_sent_to(bucket):
    bucket.proxy.log.clear()
    assert tfkeep.count_records(f"{bucket.url}/data") == RECORD_COUNT
    return [request.headers["Authorization"] for request in bucket.proxy.log]


def google_auths_token(issuer):
    def to_the_issuer(url, method="GET", body=None, headers=None, **_):
        """Whatever the URL, since google-auth ignores a user's token_uri."""
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(method, issuer.url + urlsplit(url).path, None, body, headers)
        return SimpleNamespace(status=reply.status_code, headers=reply.headers, data=reply.content)

    issuer.issued.clear()
    credentials, _ = google.auth.default(request=to_the_issuer)
    if credentials.__module__.endswith("service_account"):
        credentials = credentials.with_scopes([SCOPE])
    credentials.refresh(to_the_issuer)
    return f"Bearer {credentials.token}"


ORDER = ["command", "account", "user", "machine"]


@pytest.mark.parametrize("first", range(len(ORDER)), ids=ORDER)
def test_each_source_wins_over_all_later_ones(offer, gcs_bucket, first):
    offer(*ORDER[first:])
    gcs_bucket.server.required_token = token = f"{ORDER[first]}-1-SECRET"
    assert set(tokens_sent_to(gcs_bucket)) == {f"Bearer {token}"}


def test_a_users_token_is_asked_for_as_by_google_auth(offer, issuer, gcs_bucket):
    offer("user")
    assert set(tokens_sent_to(gcs_bucket)) == {google_auths_token(issuer)}
    ours, theirs = map(form_of, issuer.log)
    assert ours == theirs


def test_a_service_accounts_assertion_is_google_auths(offer, issuer, gcs_bucket, private_key):
    def verified(request):
        form = form_of(request)
        parts = form["assertion"].split(".")
        header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
        assert not set("=+/") & set(form["assertion"])
        signed = ".".join(parts[:2]).encode()
        private_key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(claims)
        assert start <= claims["iat"] <= time.time()
        return form["grant_type"], json.loads(header), claims.pop("exp") - claims.pop("iat"), claims

    offer("account", "user")
    start = int(time.time())
    assert set(tokens_sent_to(gcs_bucket)) == {google_auths_token(issuer)}
    ours, theirs = map(verified, issuer.log)
    assert ours == theirs


def test_a_public_object_needs_none_and_an_emulator_gets_none(offer, settings, issuer, gcs_bucket):
    offer()
    assert set(tokens_sent_to(gcs_bucket)) == {None}
    offer(*ORDER)
    settings(STORAGE_EMULATOR_HOST=gcs_bucket.endpoint)
    assert set(tokens_sent_to(gcs_bucket)) == {None}
    assert issuer.log == []


def test_another_clouds_metadata_server_is_no_source(offer, issuer, gcs_bucket):
    offer("machine")
    issuer.respond = lambda request: Response(401)
    assert set(tokens_sent_to(gcs_bucket)) == {None}
    assert len(issuer.log) == 1


@pytest.mark.parametrize("source", ORDER[1:])
def test_a_token_is_renewed_once_its_time_is_up(offer, issuer, gcs_bucket, source):
    offer(source)
    issuer.lifetime = 0
    tokens = tokens_sent_to(gcs_bucket)
    assert len(set(tokens)) == len(tokens) > 1


def test_a_token_that_is_refused_in_mid_run_is_renewed(offer, gcs_bucket):
    offer("user")
    gcs_bucket.proxy.after = lambda _: setattr(gcs_bucket.server, "required_token", "user-2-SECRET")
    tokens = tokens_sent_to(gcs_bucket)
    assert (tokens[0], tokens[-1]) == ("Bearer user-1-SECRET", "Bearer user-2-SECRET")


@pytest.mark.parametrize(
    ("changes", "variables", "expected"),
    [
        ({}, {}, "/data: the credentials from {key} have expired or were revoked (HTTP 400"),
        ({"private_key": "SECRET"}, {}, "{key}: its private_key cannot be used"),
        ({"type": "external_account"}, {}, "set TFKEEP_GOOGLE_TOKEN_COMMAND"),
        ({}, {"GOOGLE_APPLICATION_CREDENTIALS": '{"k": "' + "SECRET" * 99}, "does not exist"),
        ({}, {"TFKEEP_GOOGLE_TOKEN_COMMAND": "echo SECRET; false"}, "gave no credentials"),
        ({}, {"TFKEEP_GOOGLE_TOKEN_COMMAND": "echo SECRET; echo x"}, "has a line break"),
    ],
)
def test_a_source_that_fails_is_an_error_and_no_anonymous_request(
    offer, settings, issuer, gcs_bucket, tmp_path, changes, variables, expected
):
    offer("account", **changes)
    settings(**variables)
    refusal = {"error": "invalid_grant", "error_description": "SECRET is bad"}
    issuer.respond = lambda request: Response(400, body=json.dumps(refusal).encode())
    message = error_of("records", "count", f"{gcs_bucket.url}/data")
    assert expected.format(key=tmp_path / "key.json") in message and "SECRET" not in message
    assert gcs_bucket.proxy.log == []
