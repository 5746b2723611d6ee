"""No secret reaches a message, a result, a file or another server. Each one here says SECRET."""

import base64
import pickle
import shutil
import subprocess
import traceback
import warnings

import pytest
import tfkeep

from tests.buckets.servers.faults import s3_error
from tests.buckets.servers.http_server import Response
from tests.buckets.servers.scripted import ScriptedServer, as_response
from tests.buckets.servers.web import WebServer
from tests.buckets.services.samples import CHECKPOINT, FILES, LOG, READERS, RECORD_COUNT, RECORDS
from tests.support import BIN, TESTDATA, error_of

QUERY = "Expires=1&Signature=a%2Fb/SECRET=="
LOGIN = "me:SECRET%40"


@pytest.fixture
def signed(web):
    """Makes the address of a sample, with a login and a query."""
    for file in FILES:
        shutil.copy(file, web.folder)
    shutil.copytree(TESTDATA / "checkpoints/model", web.folder / "run")
    (web.folder / "damaged.tfrecord").write_bytes(RECORDS.read_bytes()[:-9])
    (web.folder / "table.csv").write_text("step,loss\n1,0.5\n")
    web.required_query = QUERY
    return lambda name: f"http://{LOGIN}@127.0.0.1:{web.port}/{name}?{QUERY}"


def test_the_command_shows_and_writes_none(signed, web, tmp_path):
    data, model, log = (signed(each.name) for each in (RECORDS, CHECKPOINT, LOG))
    damaged = signed("damaged.tfrecord")
    rows = [
        *((0, *verb, signed(sample.name), "--json") for verb, sample in READERS),
        *((2, *verb, signed("absent")) for verb, _ in READERS),
        *((0, "info", url) for url in (data, log, signed("run"), "HTTP" + data[4:])),
        (0, "ckpt", "convert", model, "-o", "model"),
        (0, "ckpt", "history", model, signed("run/ckpt-1"), "--json"),
        (0, "records", "convert", data, "-o", "data", "--shards", "2", "--json"),
        (0, "records", "index", data, "-o", "index"),
        (1, "records", "verify", damaged),
        (0, "events", "convert", log, "-o", "log"),
        (0, "events", "plot", log, "-o", "plot.svg"),
        (0, "events", "log", "logged", f"--input={signed('table.csv')}"),
        (2, "records", "convert", RECORDS, f"-o{data}"),
        (2, "ckpt", "apply", model, "--gradients", model, "--config", data, "-o", "applied"),
        # Usage errors, which quote a word.
        (2, data),
        (2, "info", data, data),
        (2, "info", data, f"--absent={data}"),
        (2, "records", "show", data, "-n", data),
        (2, "ckpt", "ls", model, "--sort", data),
        (2, "ckpt", "show", model, data),
        (2, "events", "log", "logged", data, "--step", "1"),
        (2, "info", "s3://key:a/SECRET@bucket/data"),
        (2, "info", "ftp://me:SECRET@127.0.0.1/data"),
        (2, "info", "abfs://bucket/data?SECRET"),
        (0, "info", f" {data}"),
        (2, "info", data, "gs://key:SECRET@bucket/data"),
    ]
    for status, *words in rows:
        result = subprocess.run([BIN / "tfkeep", *words], capture_output=True, cwd=tmp_path)
        assert result.returncode == status, (words, result.stderr)
        assert b"SECRET" not in result.stdout + result.stderr, words
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) >= 8
    assert [path for path in written if b"SECRET" in bytes(path) + path.read_bytes()] == []
    login = "Basic " + base64.b64encode(b"me:SECRET@").decode()
    assert {request.headers["Authorization"] for request in web.log} == {login}


def test_python_returns_raises_and_warns_of_none(signed, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tfkeep.repair_records(signed("damaged.tfrecord"), tmp_path / "repaired.tfrecord")
    shares = tfkeep.split_records(signed(RECORDS.name), 1)
    latest = tfkeep.latest_checkpoint(signed("run"))
    assert tfkeep.count_records(shares[0]) == RECORD_COUNT and tfkeep.list_variables(latest)
    shown = [caught[0].message, shares, latest, tfkeep.load_checkpoint(latest)]
    shown.append(pickle.dumps(tfkeep.IndexedRecords(signed(RECORDS.name))))
    calls = [tfkeep.load_checkpoint, tfkeep.count_records, tfkeep.read_scalars]
    calls += [tfkeep.RecordWriter, tfkeep.SummaryWriter, tfkeep.IndexedRecords]
    for url in (signed("absent"), "s3://key:SECRET@bucket/data"):
        for call in calls:
            with pytest.raises(tfkeep.Error) as failure:
                call(url)
            shown += [traceback.format_exception(failure.value), vars(failure.value)]
    assert [each for each in shown if "SECRET" in repr(each)] == []


@pytest.mark.parametrize("status", [200, 400, 403, 503])
def test_a_server_that_echoes_the_request_gets_none_into_a_message(one_object, settings, status):
    def echo(request):
        said = f"{request.target} {request.headers}"
        return as_response(s3_error(status, said, said))

    one_object.respond = echo
    settings(
        AWS_SESSION_TOKEN="SECRET",
        CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=one_object.url,
        STORAGE_EMULATOR_HOST=None,
        TFKEEP_GOOGLE_TOKEN_COMMAND="echo SECRET",
        TFKEEP_TIMEOUT=0.1,
    )
    for url in ("s3://bucket/data", "gs://bucket/data", f"{one_object.url}/data?{QUERY}"):
        assert "SECRET" not in error_of("records", "count", url)


@pytest.mark.parametrize("is_tls", [False, True])
def test_none_follows_a_redirect_to_another_server(signed, web, settings, certificates, is_tls):
    settings(SSL_CERT_FILE=certificates.ca_file)
    with WebServer(web.folder, certificates if is_tls else None) as other:
        web.redirects = {"/first": "/second", "/second": f"{other.url}/{RECORDS.name}?its=own"}
        assert tfkeep.count_records(signed("first")) == RECORD_COUNT
    assert all("Authorization" in request.headers for request in web.log)
    assert {request.target for request in other.log} == {f"/{RECORDS.name}?its=own"}
    assert not any({"Authorization", "Referer"} & {*map(str.title, r.headers)} for r in other.log)


def test_a_buckets_requests_follow_no_redirect(one_object, settings):
    settings(
        CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=one_object.url,
        STORAGE_EMULATOR_HOST=None,
        TFKEEP_GOOGLE_TOKEN_COMMAND="echo SECRET",
    )
    with ScriptedServer(one_object.respond) as other:
        one_object.respond = lambda request: Response(307, [("Location", f"{other.url}/?SECRET")])
        for scheme in ("s3", "gs"):
            message = error_of("records", "count", f"{scheme}://bucket/data")
            assert "HTTP 307" in message and "SECRET" not in message
    assert other.connections_accepted == 0
