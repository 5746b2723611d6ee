"""The ways in which a URL can be spelt, and in which other programs fill a bucket."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from tests.buckets.commands import attempt, succeed
from tests.buckets.servers.faults import Reply
from tests.checkpoints.test_order import write_run
from tests.storage.twins import files_below
from tests.support import tfkeep

ODD_NAMES = ["a b", "a+b", "a%20b", "100%", "k=v&w", "what?", "a#b", "<&>'", "данные 数据 🙂"]


def shown(bucket, url):
    return succeed(bucket, "records", "show", url, "--all")


def shown_on_disk(path):
    return tfkeep("records", "show", path, "--all").stdout


def test_the_bucket_itself_is_a_folder(quick_bucket, inputs):
    bucket, new = quick_bucket, inputs / "new"
    for url in bucket.url, bucket.url + "/":
        succeed(bucket, "events", "convert", new / "log", "-o", url, "--force")
        assert [key.split("/")[0] for key in bucket.keys("")] == ["a", "b"]
        exported = succeed(bucket, "events", "export", url)
        assert exported == tfkeep("events", "export", new / "log").stdout
    bucket.upload_folder(new / "run")
    for url, kept in (bucket.url, 2), (bucket.url + "/", 1):
        assert succeed(bucket, "ckpt", "watch", url, "--count", 1) == f"{bucket.url}/ckpt-3\n"
        succeed(bucket, "ckpt", "diff", url, new / "model.npz")
        succeed(bucket, "ckpt", "prune", url, "--keep", kept)
        assert len(bucket.keys("ckpt-")) == 2 * kept
        assert b'model_checkpoint_path: "ckpt-3"' in bucket.get("checkpoint")
        for verb, source in ("records", "table.csv"), ("ckpt", "model.npz"):
            refusal = attempt(bucket, verb, "convert", new / source, "-o", url)
            assert refusal.status == 2 and bucket.url in refusal.stderr


def test_markers_of_folders_are_no_files(quick_bucket, inputs):
    bucket, new = quick_bucket, inputs / "new"
    for marker in "log/", "log/a/", "log/empty/", "data/", "fresh/":
        bucket.put(marker, b"")
    bucket.upload_folder(new / "log", "log")
    bucket.put("data/d.tfrecord", (new / "data.tfrecord").read_bytes())
    exported = tfkeep("events", "export", new / "log").stdout
    assert succeed(bucket, "events", "export", f"{bucket.url}/log") == exported
    assert shown(bucket, f"{bucket.url}/data/") == shown_on_disk(new / "data.tfrecord")
    succeed(bucket, "events", "convert", f"{bucket.url}/log", "-o", f"{bucket.url}/fresh")
    assert succeed(bucket, "events", "export", f"{bucket.url}/fresh") == exported


def test_a_listing_goes_on_past_a_thousand_keys(quick_bucket, inputs):
    bucket, new = quick_bucket, inputs / "new"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: bucket.put(f"run/_{number:04} +.txt", b""), range(1001)))
    bucket.upload_folder(new / "run", "run")
    bucket.upload_folder(new / "log", "run/log")
    run = f"{bucket.url}/run"
    assert succeed(bucket, "events", "export", run, "--tag", "loss").count("loss") == 12
    assert len(json.loads(succeed(bucket, "ckpt", "history", run, "--json"))["checkpoints"]) == 3
    succeed(bucket, "ckpt", "convert", inputs / "old/model.npz", "-o", f"{run}/ckpt-3", "--force")
    succeed(bucket, "ckpt", "diff", run, inputs / "old/model.npz")
    assert "run/ckpt-3.data-00000-of-00001" not in bucket.keys("run/ckpt-3")


def test_a_key_is_spelt_as_in_the_url(bucket, inputs):
    table = inputs / "new/data.tfrecord"
    expected = shown_on_disk(table)
    for name in ODD_NAMES:
        url = f"{bucket.url}/odd/{name}/{name}.tfrecord"
        succeed(bucket, "records", "convert", table, "-o", url)
        assert shown(bucket, url) == expected
    assert bucket.keys() == sorted(f"odd/{name}/{name}.tfrecord" for name in ODD_NAMES)

    name = " ".join(ODD_NAMES)
    for inputs_name in "old", "new":
        model = inputs / inputs_name / "model.npz"
        succeed(bucket, "ckpt", "convert", model, "-o", f"{bucket.url}/{name}/{name}", "--force")
        succeed(bucket, "ckpt", "diff", model, f"{bucket.url}/{name}")
    assert f"{name}/{name}.data-00000-of-00001" not in bucket.keys(name)


def test_a_url_that_pathlib_has_spoilt_still_works(quick_bucket, inputs):
    bucket, table = quick_bucket, inputs / "new/data.tfrecord"
    spoilt = PurePosixPath(bucket.url) / "folder/d.tfrecord"
    assert "//" not in str(spoilt)
    succeed(bucket, "records", "convert", table, "-o", spoilt)
    assert bucket.get("folder/d.tfrecord") == table.read_bytes()
    assert shown(bucket, spoilt.parent) == shown_on_disk(table)


def test_files_go_from_a_disk_through_both_services_and_back(any_s3, gcs_bucket, inputs, tmp_path):
    gcs = {"STORAGE_EMULATOR_HOST": gcs_bucket.endpoint}
    for verb, name in [("ckpt", "bundle"), ("records", "set@2"), ("events", "log")]:
        source = inputs / "new" / name
        tfkeep(verb, "convert", source, "-o", tmp_path / "direct" / name)
        for place in any_s3.url, gcs_bucket.url, tmp_path / "back":
            succeed(any_s3, verb, "convert", source, "-o", f"{place}/{name}", **gcs)
            source = f"{place}/{name}"
    assert files_below(tmp_path / "back") == files_below(tmp_path / "direct")
    assert len(any_s3.keys()) == len(gcs_bucket.keys()) == 6


def test_only_a_url_loads_libcurl(gcs_bucket, inputs, tmp_path):
    def loads_libcurl(output):
        words = "ckpt", "convert", inputs / "new/bundle", "-o", output
        result = attempt(gcs_bucket, *words, LD_DEBUG="files")
        assert result.status == 0
        return "libcurl.so" in result.stderr

    assert not loads_libcurl(tmp_path / "c")
    assert loads_libcurl(f"{gcs_bucket.url}/c")


def test_a_star_is_expanded_as_a_shell_would(gcs_bucket, inputs):
    bucket, new = gcs_bucket, inputs / "new"
    data = (new / "data.tfrecord").read_bytes()
    for key in "day1/x.tfrecord", "day2/x.tfrecord", "day2/y.tfrecord", "days/x.tfrecord":
        bucket.put(f"data/{key}", data)
    records = int(tfkeep("records", "count", new / "data.tfrecord").stdout)
    for pattern, files in ("*/x.tfrecord", 3), ("day[12]/*", 3), ("*", 4), ("day2/*", 2):
        counted = succeed(bucket, "records", "count", f"{bucket.url}/data/{pattern}")
        assert int(counted) == files * records
    bucket.upload_folder(new / "run", "run")
    assert succeed(bucket, "ckpt", "verify", f"{bucket.url}/run/*.index").count("sound") == 3
    bucket.upload_folder(new / "log", "log")
    listed = succeed(bucket, "events", "ls", f"{bucket.url}/log/*").replace(bucket.url, "")
    assert "/log/a " in listed and "/log/b " in listed
    # A pattern for the files of one folder still finds a shard missing.
    bucket.put("set/d-00000-of-00003", data)
    bucket.put("set/d-00001-of-00003", data)
    for pattern in "set/d-*", "s*/d-*":
        assert "is missing" in attempt(bucket, "records", "count", f"{bucket.url}/{pattern}").stderr


def test_a_pattern_goes_by_numbers_since_times_are_the_uploads(gcs_bucket, tmp_path):
    write_run(tmp_path, ["m-1", "m-10", "m-2"], [0, 0, 0])
    gcs_bucket.upload_folder(tmp_path, "run")
    printed = succeed(gcs_bucket, "ckpt", "history", f"{gcs_bucket.url}/run/*", "--json")
    assert re.findall(r'"path": ?"[^"]*m-(\d+)', printed) == ["1", "2", "10"]


def test_shards_that_cannot_be_listed_are_not_called_absent(gcs_bucket):
    gcs_bucket.proxy.fail(Reply(403), when=lambda request: "prefix" in request.query)
    assert "denied" in attempt(gcs_bucket, "records", "count", f"{gcs_bucket.url}/d/x*").stderr


def test_a_scheme_may_be_in_capitals(gcs_bucket, inputs):
    table = inputs / "new/data.tfrecord"
    gcs_bucket.put("d", table.read_bytes())
    assert shown(gcs_bucket, f"GS://{gcs_bucket.name}/d") == shown_on_disk(table)
