"""Reading from web servers, which cannot list and may lack much else."""

import functools
import gzip
import http.server
import json
import shutil
import threading

import numpy as np
import pytest
import safetensors.numpy
import tfkeep

from tests.buckets.servers.http_server import Response, ranged_response
from tests.buckets.servers.scripted import ScriptedServer
from tests.buckets.servers.web import WebServer
from tests.buckets.services.samples import CHECKPOINT, FILES, LOG, READERS, RECORD_COUNT, RECORDS
from tests.support import TESTDATA, error_of
from tests.support import tfkeep as command

LARGE = np.arange(3 << 19, dtype=np.int32)  # Too much for one request.


@pytest.fixture
def site(web):
    for file in FILES:
        shutil.copy(file, web.folder)
    return web


@pytest.fixture
def stock_server(site):
    """The address of Python's own server, on the same folder."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_read_as_from_disk(site, *words, url=None):
    """`{}` in a word stands for the site's address, and then for its folder."""
    remote, local = (
        command(*(word.replace("{}", top) for word in words)).stdout.replace(top, "").split()
        for top in (url or site.url, str(site.folder))
    )
    assert remote == local != []


@pytest.mark.parametrize(
    "line",
    [
        *(f"ckpt {verb} {{}}/plain" for verb in ("ls", "stats", "verify")),
        "ckpt show {}/plain.index kernel",
        "ckpt diff {}/plain {}/plain.data-00000-of-00001",
        *(
            f"records {verb} {{}}/{RECORDS.name}"
            for verb in ("count", "show", "schema", "stats", "verify", "index")
        ),
        *(
            f"events {verb} {{}}/{LOG.name}"
            for verb in ("ls", "export", "plot", "verify", "tail --idle 0.01")
        ),
        *(f"info {{}}/{name}" for name in ("plain", RECORDS.name, LOG.name)),
    ],
)
def test_each_verb_reads_as_from_disk(site, line):
    assert_read_as_from_disk(site, *line.split())


@pytest.mark.parametrize("recorded", ["ckpt-1", "/home/trainer/run/ckpt-1", "gs://old/run/ckpt-1"])
def test_a_run_folder_is_read_through_its_state_file(site, recorded):
    shutil.copytree(TESTDATA / "checkpoints/model", site.folder / "run")
    (site.folder / "run/checkpoint").write_text(f'model_checkpoint_path: "{recorded}"\n')
    expected = command("ckpt", "stats", site.folder / "run/ckpt-1").stdout
    for name in ("run", "run/", "run/checkpoint"):
        assert command("ckpt", "stats", f"{site.url}/{name}").stdout == expected
    assert tfkeep.latest_checkpoint(f"{site.url}/run") == f"{site.url}/run/ckpt-1"


def test_a_saved_model_is_read_by_its_folder(site):
    (variables := site.folder / "model/variables").mkdir(parents=True)
    for file in CHECKPOINT.parent.glob("plain.*"):
        shutil.copy(file, variables / f"variables{file.suffix}")
    (site.folder / "model/saved_model.pb").write_bytes(b"\x08\x01\x12\x00")
    assert_read_as_from_disk(site, "ckpt", "stats", "{}/model")
    assert_read_as_from_disk(site, "info", "{}/model")


def test_counted_shards_are_found_by_their_usual_names(site):
    for index in range(2):
        shutil.copy(RECORDS, site.folder / f"train-0000{index}-of-00002.tfrecord")
    assert tfkeep.count_records(f"{site.url}/train@2.tfrecord") == 2 * RECORD_COUNT
    (site.folder / "train-00001-of-00002.tfrecord").unlink()
    message = error_of("records", "count", f"{site.url}/train@2.tfrecord")
    assert "train-00001-of-00002.tfrecord: the server has no such file" in message


@pytest.mark.parametrize(
    "name",
    ["model.safetensors.index.json", "model.safetensors", "model-00002-of-00002.safetensors"],
)
def test_a_sharded_model_behind_hugging_faces_redirects(web, name):
    """Small files go to a relative address, and large ones to a signed one on another host."""
    shards = {key: f"model-0000{n}-of-00002.safetensors" for n, key in enumerate("ab", 1)}
    index = "model.safetensors.index.json"
    (web.folder / index).write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    with WebServer(web.folder) as store:
        store.required_query = "Expires=1&disposition=inline%3B+filename*%3DUTF-8%27%27m&Sig=a~b_"
        web.redirects[f"/resolve/main/{index}"] = f"/{index}?etag=%22x%22"
        for key, shard in shards.items():
            safetensors.numpy.save_file({key: np.full(3, ord(key))}, web.folder / f"blob-{key}")
            target = f"{store.url}/blob-{key}?{store.required_query}"
            web.redirects[f"/resolve/main/{shard}"] = target
        model = tfkeep.load_checkpoint(f"{web.url}/resolve/main/{name}?download=true")
        assert {key: list(model[key]) for key in model} == {"a": [97] * 3, "b": [98] * 3}


def test_addresses_that_differ_only_in_their_query_are_different_files():
    def by_query(request):
        if request.path != "/get":
            return Response(400)
        content = safetensors.numpy.save({"x": np.array([int(request.query["id[]"])])})
        return ranged_response(content, request.headers["Range"], [])

    with ScriptedServer(by_query) as server:
        urls = [f"{server.url}/get?id[]={number}" for number in (1, 2)]
        assert [tfkeep.load_checkpoint(url)["x"][0] for url in urls] == [1, 2]
        command("ckpt", "diff", *urls, status=1)
    assert {request.target.partition("?")[2] for request in server.log} == {"id[]=1", "id[]=2"}


@pytest.mark.parametrize("index", [None, "model.safetensors.index.json"])
def test_one_shard_brings_its_set_as_on_a_disk(web, index):
    shards = {key: f"weights-0000{n}-of-00002.safetensors" for n, key in enumerate("ab", 1)}
    for key, shard in shards.items():
        safetensors.numpy.save_file({key: np.ones(3)}, web.folder / shard)
    if index:
        (web.folder / index).write_text(json.dumps({"weight_map": shards}))
    assert set(tfkeep.load_checkpoint(f"{web.url}/{shards['a']}")) == {"a", "b"}
    (web.folder / shards["a"]).unlink()
    assert shards["a"] in error_of("ckpt", "stats", f"{web.url}/{shards['b']}")


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_each_call_sees_a_file_anew_if_nothing_shows_its_version(web, honours_ranges):
    web.etags, web.honours_ranges = None, honours_ranges
    for content in LARGE, LARGE + 1:
        safetensors.numpy.save_file({"x": content}, web.folder / "large.safetensors")
        assert np.array_equal(tfkeep.load_checkpoint(f"{web.url}/large.safetensors")["x"], content)


def test_a_server_that_gives_one_file_for_any_name():
    content = safetensors.numpy.save({"x": np.arange(3)})
    with ScriptedServer(lambda asked: ranged_response(content, asked.headers["Range"], [])) as web:
        assert list(tfkeep.load_checkpoint(f"{web.url}/download")["x"]) == [0, 1, 2]


def test_a_server_that_caps_its_ranges_is_not_said_to_change_the_file():
    content = safetensors.numpy.save({"x": LARGE})

    def capped(request):
        if request.path != "/large.safetensors":
            return Response(404)
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return ranged_response(content, f"bytes={first}-{min(last, first + 65535)}", [])

    with ScriptedServer(capped) as server:
        message = error_of("ckpt", "stats", f"{server.url}/large.safetensors")
    assert "only a part of the range" in message


@pytest.mark.parametrize(
    "lacks",
    [
        {"etags": "weak", "allows_head": False},
        {"etags": None, "framing": "chunked"},
        {"honours_ranges": False},
        {"honours_ranges": False, "framing": "chunked"},
        {"honours_ranges": False, "framing": "close", "etags": None},
    ],
    ids=str,
)
def test_servers_that_lack_something(site, lacks):
    vars(site).update(lacks)
    safetensors.numpy.save_file({"x": LARGE}, site.folder / "large.safetensors")
    assert np.array_equal(tfkeep.load_checkpoint(f"{site.url}/large.safetensors")["x"], LARGE)
    for verb, sample in READERS[:3]:
        assert_read_as_from_disk(site, *verb, f"{{}}/{sample.name}")
    (site.folder / "empty.tfrecord").touch()
    assert tfkeep.count_records(f"{site.url}/empty.tfrecord") == 0


def test_a_log_is_not_downloaded_again_for_each_range(web):
    web.honours_ranges = False
    with tfkeep.SummaryWriter(web.folder) as writer:
        for step in range(6):
            writer.add_text("notes", "x" * (1 << 20), step)
    (log,) = web.folder.iterdir()
    assert_read_as_from_disk(web, "events", "ls", f"{{}}/{log.name}")
    assert len([request for request in web.log if "Range" not in request.headers]) == 1


def test_a_whole_download_lies_in_tmpdir_and_leaves_nothing(web, settings, tmp_path):
    web.honours_ranges = False
    safetensors.numpy.save_file({"x": LARGE}, web.folder / "large.safetensors")
    words = ["ckpt", "stats", f"{web.url}/large.safetensors"]
    settings(TMPDIR=tmp_path)
    command(*words)
    assert list(tmp_path.iterdir()) == []
    settings(TMPDIR=tmp_path / "absent")
    assert "set TMPDIR" in error_of(*words)


def test_pythons_own_server(site, stock_server):
    safetensors.numpy.save_file({"x": LARGE}, site.folder / "large.safetensors")
    assert np.array_equal(tfkeep.load_checkpoint(f"{stock_server}/large.safetensors")["x"], LARGE)
    shutil.copytree(TESTDATA / "checkpoints/model", site.folder / "a run")
    assert_read_as_from_disk(site, "ckpt", "stats", "{}/a run", url=stock_server)
    (site.folder / "data").mkdir()
    for verb, _ in READERS:
        for name in ("data", "data/", ""):
            assert "folder" in error_of(*verb, f"{stock_server}/{name}").partition(": ")[2]


@pytest.mark.parametrize("lacks", [{}, {"etags": "weak"}, {"honours_ranges": False}], ids=str)
def test_a_file_that_changes_under_the_reader_is_an_error(web, lacks):
    vars(web).update(lacks)
    safetensors.numpy.save_file({"x": LARGE}, web.folder / "large.safetensors")
    reader = tfkeep.load_checkpoint(f"{web.url}/large.safetensors")
    safetensors.numpy.save_file({"x": LARGE + 1}, web.folder / "large.safetensors")
    with pytest.raises(tfkeep.Error, match="replaced or changed"):
        reader["x"]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (Response(200, [("Content-Type", "text/html")], b"<form>"), "a sign-in form (HTTP 200)"),
        (Response(401), "access is denied (HTTP 401)"),
        (Response(404), "no such file (HTTP 404); check the address; a web folder cannot be"),
        (Response(302, [("Location", "/again")]), "the redirects do not end"),
    ],
)
def test_what_is_no_file_is_explained(response, expected):
    with ScriptedServer(lambda request: response) as server:
        for verb, _ in READERS:
            message = error_of(*verb, f"{server.url}/data")
            assert f"{server.url}/data" in message and expected in message


def test_nothing_can_be_written(site):
    for words in [
        ("ckpt", "convert", CHECKPOINT, "-o"),
        ("records", "convert", RECORDS, "-o"),
        ("records", "convert", RECORDS, "--shards", 2, "-o"),
        ("records", "index", RECORDS, "-o"),
        ("events", "convert", LOG, "-o"),
        ("events", "extract", LOG, "-o"),
        ("events", "log", "--step", 1),
    ]:
        rest = ["loss=1"] if "log" in words else []
        assert "can only be read" in error_of(*words, f"{site.url}/new", *rest)
    assert {request.method for request in site.log} <= {"GET"}


def test_an_object_that_google_would_unpack_is_read_as_stored(gcs_bucket, settings):
    settings(**gcs_bucket.environment)
    blob = gcs_bucket.client.bucket(gcs_bucket.name).blob("data.tfrecord")
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(RECORDS.read_bytes()))
    url = f"{gcs_bucket.url}/data.tfrecord"
    assert list(tfkeep.read_records(url)) == list(tfkeep.read_records(RECORDS))
