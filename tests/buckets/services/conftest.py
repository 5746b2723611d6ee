import pytest

from tests.buckets.servers.environment import environment
from tests.buckets.servers.scripted import Issuer, one_object_s3
from tests.buckets.services.samples import RECORDS


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path_factory):
    """Confines this process and its children to loopback. Call it to set more; None unsets."""

    def change(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))

    change(**environment(tmp_path_factory.mktemp("home")), CURL_CA_BUNDLE=None)
    return change


@pytest.fixture
def issuer():
    with Issuer() as server:
        yield server


@pytest.fixture
def one_object(settings):
    """The S3 endpoint, with RECORDS as "data"."""
    with one_object_s3("data", RECORDS.read_bytes()) as server:
        settings(AWS_ENDPOINT_URL=server.url)
        yield server
