import pytest

from tests.buckets.servers import s3
from tests.buckets.servers.bucket import fresh_bucket
from tests.buckets.servers.certificates import make_certificates
from tests.buckets.servers.gcs import GcsServer
from tests.buckets.servers.web import WebServer


def skip_without_minio():
    if not s3.has_minio():
        pytest.skip("MinIO is not installed; scripts/test installs it where micromamba is present")


@pytest.fixture(scope="session")
def moto_server():
    with s3.moto() as server:
        yield server


@pytest.fixture(scope="session")
def minio_server():
    skip_without_minio()
    with s3.minio() as server:
        yield server


@pytest.fixture(scope="session")
def minio_tls_server():
    skip_without_minio()
    with s3.minio(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def gcs_server():
    with GcsServer() as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def moto_bucket(moto_server):
    with fresh_bucket(moto_server) as bucket:
        yield bucket


@pytest.fixture
def minio_bucket(minio_server):
    with fresh_bucket(minio_server) as bucket:
        yield bucket


@pytest.fixture
def gcs_bucket(gcs_server):
    with fresh_bucket(gcs_server) as bucket:
        yield bucket
        gcs_server.reset_settings()


@pytest.fixture(params=["moto", "minio", "gcs"])
def bucket(request):
    return request.getfixturevalue(f"{request.param}_bucket")


@pytest.fixture
def any_s3(request):
    """A bucket on MinIO, which checks signatures and checksums, or failing that on moto."""
    return request.getfixturevalue("minio_bucket" if s3.has_minio() else "moto_bucket")


@pytest.fixture(scope="session", params=["s3", "gs"])
def quick_server(request):
    """The quickest server of each protocol, for what is tried in many ways."""
    s3_server = "minio_server" if s3.has_minio() else "moto_server"
    return request.getfixturevalue(s3_server if request.param == "s3" else "gcs_server")


@pytest.fixture
def quick_bucket(quick_server):
    with fresh_bucket(quick_server) as bucket:
        yield bucket


@pytest.fixture
def web(tmp_path_factory):
    with WebServer(tmp_path_factory.mktemp("web")) as server:
        yield server
