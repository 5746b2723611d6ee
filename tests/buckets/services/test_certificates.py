"""A server must prove its name."""

import pytest
import tfkeep

from tests.buckets.servers.certificates import make_certificates
from tests.buckets.servers.scripted import one_object_s3
from tests.buckets.servers.web import WebServer
from tests.buckets.services.samples import RECORD_COUNT, RECORDS
from tests.support import error_of


@pytest.fixture(scope="module")
def misnamed(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("misnamed"), "DNS:other.invalid")


def tls_s3(certificates):
    return one_object_s3("data", RECORDS.read_bytes(), certificates)


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_nothing_is_sent_to_a_server_with_a_bad_certificate(
    settings, misnamed, certificates, fault
):
    is_misnamed = fault == "wrong name"
    with tls_s3(misnamed if is_misnamed else certificates) as server:
        settings(AWS_ENDPOINT_URL=server.url, STORAGE_EMULATOR_HOST=server.url)
        settings(SSL_CERT_FILE=misnamed.ca_file if is_misnamed else None)
        for url in ("s3://bucket/data", "gs://bucket/data", f"{server.url}/data"):
            message = error_of("records", "count", url)
            assert f"{url}: the server's certificate cannot be verified" in message
        assert (server.log, server.connections_accepted) == ([], 3)


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "ca_bundle"])
def test_an_authority_that_is_named_is_trusted(settings, certificates, tmp_path, name):
    (tmp_path / "config").write_text(f"[default]\n{name} = {certificates.ca_file}\n")
    settings(**{name: certificates.ca_file}, AWS_CONFIG_FILE=tmp_path / "config")
    with tls_s3(certificates) as server:
        settings(AWS_ENDPOINT_URL=server.url)
        assert tfkeep.count_records("s3://bucket/data") == RECORD_COUNT


def test_awss_authority_says_nothing_about_other_servers(settings, certificates, misnamed):
    settings(SSL_CERT_FILE=certificates.ca_file, AWS_CA_BUNDLE=misnamed.ca_file)
    with WebServer(RECORDS.parent, certificates) as server:
        assert tfkeep.count_records(f"{server.url}/{RECORDS.name}") == RECORD_COUNT


@pytest.mark.parametrize("scheme", ["http", "HTTP"])
def test_no_redirect_leads_out_of_tls(settings, certificates, web, scheme):
    settings(SSL_CERT_FILE=certificates.ca_file)
    with WebServer(web.folder, certificates) as secure:
        secure.redirects["/data"] = f"{scheme}://127.0.0.1:{web.port}/data"
        assert "without TLS" in error_of("records", "count", f"{secure.url}/data")
    assert web.connections_accepted == 0
