"""What others see of a bucket while something in it is replaced."""

import itertools
import json
import threading

import pytest
import tfkeep as library
from safetensors.numpy import load_file

from tests.buckets.commands import (
    FLOATS_IN_TWO_PARTS,
    attempt,
    is_change,
    is_download,
    is_part,
    leftovers,
    succeed,
    version_of,
    weights_file,
)
from tests.buckets.servers.faults import Reply
from tests.faults.inputs import png
from tests.support import tfkeep
from tests.support.checkpoints import load


def downloads_after_each_step(bucket, scratch, *words):
    """Runs the command, and returns a copy of `out` as each change has left it."""
    copies = []

    def download(request):
        if is_change(request) and not is_part(request):
            folder = scratch / f"step-{len(list(scratch.glob('step-*')))}"
            folder.mkdir()
            for key in bucket.keys("out/"):
                if ".tfkeep-partial-" not in key:
                    (folder / key.removeprefix("out/")).write_bytes(bucket.get(key))
            copies.append(folder)

    bucket.proxy.one_at_a_time, bucket.proxy.after = True, download
    succeed(bucket, *words)
    bucket.proxy.clear()
    return copies


def without_repeats(values):
    return [value for value, _ in itertools.groupby(values)]


def test_tensorflow_loads_a_checkpoint_after_every_step(bucket, tf, tmp_path):
    url = f"{bucket.url}/out/c"
    succeed(bucket, "ckpt", "convert", weights_file(tmp_path, 0), "-o", url)
    shapes = [(3, 1), (3, 1), (FLOATS_IN_TWO_PARTS, 1), (3, 2), (3, 2), (3, 1)]
    for version, (floats, shards) in enumerate(shapes, start=1):
        words = "ckpt", "convert", weights_file(tmp_path, version, floats), "-o", url, "--force"
        copies = downloads_after_each_step(bucket, tmp_path, *words, "--shards", shards)
        seen = [version_of(load(tf, copy / "c")) for copy in copies]
        assert without_repeats(seen) == [version - 1, version]
        counts = {path.name.partition("-of-")[2] for path in copies[-1].glob("c.data-*")}
        assert len(counts) == 1
    assert not leftovers(bucket)


def load_sharded_safetensors(folder):
    index = json.loads((folder / "c.safetensors.index.json").read_text())
    return {name: load_file(folder / file)[name] for name, file in index["weight_map"].items()}


def test_safetensors_loads_its_shards_after_every_step(quick_bucket, tmp_path):
    bucket, output = quick_bucket, ["-o", f"{quick_bucket.url}/out/c.safetensors", "--shards", 2]
    succeed(bucket, "ckpt", "convert", weights_file(tmp_path, 0), *output)
    for version, floats in enumerate([3, FLOATS_IN_TWO_PARTS, 3], start=1):
        words = "ckpt", "convert", weights_file(tmp_path, version, floats), *output, "--force"
        copies = downloads_after_each_step(bucket, tmp_path, *words)
        seen = [version_of(load_sharded_safetensors(copy)) for copy in copies]
        assert without_repeats(seen) == [version - 1, version]
        assert len(bucket.keys()) == 3


def labelled_images(folder, version):
    for number in range(6):
        label = folder / f"images-{version}/version-{version}-class-{number % 2}"
        label.mkdir(parents=True, exist_ok=True)
        (label / f"{number}.png").write_bytes(png(16 * version + number))
    return label.parent


def numbered_rows(folder, version):
    path = folder / f"rows-{version}.csv"
    path.write_text("id\n" + "".join(f"{100 * version + number}\n" for number in range(6)))
    return path


def readings_of(folder):
    """What each way of naming the records gives, where it gives any."""
    readings = {}
    sets = {path.name.partition("-0000")[0] + "*" for path in folder.glob("*-of-*")}
    for name in [".", *sets]:
        try:
            readings[name] = list(library.read_records(folder / name, split="*" * (name == ".")))
        except library.Error:
            continue
    return readings


@pytest.mark.filterwarnings("ignore:.*passed over")
@pytest.mark.parametrize(
    ("source", "earlier", "later"),
    [
        (numbered_rows, "--shards 3", "--shards 3"),
        (numbered_rows, "--shards 3", "--shards 2"),
        (numbered_rows, *["--shards 2 --split train=0.5,test=0.5"] * 2),
        (labelled_images, "--shards 3", "--shards 3"),
        (labelled_images, "--shards 3", "--shards 2"),
    ],
)
def test_record_shards_are_never_read_as_a_mixture(quick_bucket, tmp_path, source, earlier, later):
    bucket, wholes = quick_bucket, []
    for version, options in enumerate([earlier, later]):
        words = "records", "convert", source(tmp_path, version), *options.split(), "--force"
        tfkeep(*words, "-o", tmp_path / f"{version}/d.tfrecord")
        wholes.append(readings_of(tmp_path / str(version)))
        output = "-o", f"{bucket.url}/out/d.tfrecord"
        copies = downloads_after_each_step(bucket, tmp_path, *words, *output)
    assert wholes[0]["."] != wholes[1]["."]
    for copy in copies:
        readings = readings_of(copy).items()
        assert any(readings <= whole.items() for whole in wholes), sorted(copy.iterdir())
    assert readings_of(copies[-1]) == wholes[1]


@pytest.mark.parametrize("shards", [2, 3])
def test_no_failure_loses_a_dataset_that_replaces_itself(gcs_bucket, tmp_path, shards):
    bucket, rows = gcs_bucket, numbered_rows(tmp_path, 1)
    tfkeep("records", "convert", rows, "-o", tmp_path / "old/d@3")
    records = list(library.read_records(tmp_path / "old/d@3"))
    for moment in itertools.count():
        url, changes = f"{bucket.url}/{moment}/d", itertools.count()
        bucket.upload_folder(tmp_path / "old", str(moment))
        bucket.proxy.clear()
        rule = bucket.proxy.fail(
            Reply(507),
            when=lambda request, n=changes, first=moment: is_change(request) and next(n) >= first,
        )
        result = attempt(bucket, "records", "convert", f"{url}@3", "-o", f"{url}@{shards}", "-f")
        folder = bucket.download_folder(str(moment), tmp_path / str(moment))
        (count, *_) = (n for n in (3, 2) if len(list(folder.glob(f"d-*-of-0000{n}"))) == n)
        assert list(library.read_records(folder / f"d@{count}")) == records
        if not rule.hits:
            break
    assert result.status == 0 if shards == 2 else "write to another name" in result.stderr


@pytest.mark.parametrize("floats", [3, FLOATS_IN_TWO_PARTS])
def test_of_two_writers_one_wins_whole(quick_bucket, tf, tmp_path, floats):
    """The writer stands still before each of its changes in turn, and a rival does all its work."""
    bucket, proxy = quick_bucket, quick_bucket.proxy
    if bucket.kind == "moto":
        floats = 3  # It ignores the condition on the last request of an upload in parts.
    old, ours = weights_file(tmp_path, 0), weights_file(tmp_path, 1, floats)
    theirs, winners = weights_file(tmp_path, 2), set()
    past_the_proxy = dict.fromkeys(["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"], bucket.server.url)
    for moment in itertools.count():
        convert = "ckpt", "convert", "--force", "-o", f"{bucket.url}/{moment}/c"
        succeed(bucket, *convert, old, **past_the_proxy)
        changes = itertools.count()

        def interfere(request, convert=convert, changes=changes, moment=moment):
            if is_change(request) and next(changes) == moment:
                succeed(bucket, *convert, theirs, **past_the_proxy, TFKEEP_TIMEOUT="1")

        proxy.one_at_a_time, proxy.before = True, interfere
        result = attempt(bucket, *convert, ours)
        if next(changes) <= moment:
            break
        folder = bucket.download_folder(str(moment), tmp_path / str(moment))
        assert version_of(load(tf, folder / "c")) == 2 or result.status == 0
        assert result.status == 0 or "another writer" in result.stderr, result
        assert len({path.name.partition("-of-")[2] for path in folder.glob("c.data-*")}) == 1
        winners.add("the rival" if result.status else "both in turn")
    assert winners == {"the rival", "both in turn"}
    assert not leftovers(bucket)


def test_an_object_that_changes_under_a_reader_is_an_error(bucket, tmp_path):
    """The files have no checksums, and the same size, so only the version tells them apart."""
    contents = []
    for version in 1, 2:
        path = tmp_path / f"{version}.safetensors"
        tfkeep("ckpt", "convert", weights_file(tmp_path, version, FLOATS_IN_TWO_PARTS), "-o", path)
        contents.append(path.read_bytes())
    bucket.put("c.safetensors", contents[0])
    has_changed = threading.Event()

    def change(request):
        if is_download(request) and not has_changed.is_set():
            bucket.put("c.safetensors", contents[1])
            has_changed.set()

    bucket.proxy.one_at_a_time, bucket.proxy.after = True, change
    url = f"{bucket.url}/c.safetensors"
    result = attempt(bucket, "ckpt", "convert", url, "-o", tmp_path / "copy")
    assert result.status == 2 and url in result.stderr and "changed" in result.stderr
    assert not list(tmp_path.glob("copy*"))
