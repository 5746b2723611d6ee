"""Outputs of several files: two writers take turns, and no reader takes a part for the whole."""

import itertools
import signal
import threading
import time

import pytest
import tfkeep as library

from tests.buckets.commands import (
    attempt,
    is_change,
    leftovers,
    output_of,
    start,
    succeed,
    version_of,
    weights_file,
)
from tests.buckets.servers.faults import Reply
from tests.buckets.test_replacing import load_sharded_safetensors, numbered_rows
from tests.faults.scene import finish
from tests.support import tfkeep
from tests.support.checkpoints import load

SPLITS, OTHER_SPLITS = ("--split", "train=.5,test=.5"), ("--split", "train=.5,val=.5")
HASTY = {"TFKEEP_TIMEOUT": "1"}


def ids_in(bucket, url):
    """Or the refusal to read them."""
    words = "records", "convert", url, "--from-split", "*", "-o", "-", "--format", "csv"
    result = attempt(bucket, *words, **HASTY)
    return sorted(map(int, result.stdout.split()[1:])) if result.status == 0 else result.stderr


def ids_of(version):
    return list(range(100 * version, 100 * version + 6))


def is_about_a_turn(request):
    return ".tfkeep-turn-" in request.target or ".tfkeep-unfinished-" in request.target


def held_at(bucket, is_held, start_writer, start_other):
    """Holds a request of the writer's until the other has ended, or has found the turn taken."""
    is_holding, may_go_on = threading.Event(), threading.Event()

    def hold(request):
        if not is_holding.is_set() and is_held(request):
            is_holding.set()
            assert may_go_on.wait(120)
        elif is_holding.is_set() and is_about_a_turn(request) and not is_change(request):
            may_go_on.set()

    bucket.proxy.before = hold
    writer = start_writer()
    assert is_holding.wait(120)
    other = finish(start_other())
    may_go_on.set()
    return finish(writer), other


def second_file():
    files = itertools.count()
    return lambda request: is_change(request) and not is_about_a_turn(request) and next(files) == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "winner"),
    [
        ([*SPLITS, "-f"], [*OTHER_SPLITS, "-f"], 2),
        (["--shards", 2, "-f"], ["--shards", 3, "-f"], 2),
        (["--shards", 2], ["--shards", 3], 1),
    ],
)
def test_two_sets_with_other_names_are_not_mixed(quick_bucket, tmp_path, ours, theirs, winner):
    bucket, convert = quick_bucket, ["records", "convert", "-o", f"{quick_bucket.url}/d/x.tfrecord"]
    first, second = held_at(
        bucket,
        second_file(),
        lambda: start(bucket, *convert, numbered_rows(tmp_path, 1), *ours),
        lambda: start(bucket, *convert, numbered_rows(tmp_path, 2), *theirs),
    )
    assert (first.status, second.status) == (0, 0 if winner == 2 else 2)
    assert ids_in(bucket, f"{bucket.url}/d") == ids_of(winner)
    assert not leftovers(bucket)


def test_a_reader_waits_for_a_commit(quick_bucket, tmp_path):
    bucket, url = quick_bucket, f"{quick_bucket.url}/d"
    rows = numbered_rows(tmp_path, 1)
    _, reader = held_at(
        bucket,
        second_file(),
        lambda: start(bucket, "records", "convert", rows, "-o", f"{url}/x.tfrecord", *SPLITS),
        lambda: start(bucket, "records", "count", url, "--from-split", "*"),
    )
    assert (reader.status, reader.stdout) == (0, b"6\n")


@pytest.mark.parametrize(("name", "shards"), [("c.safetensors", 2), ("c", 1)])
def test_a_slow_request_does_not_undo_later_saves(any_s3, tf, tmp_path, name, shards):
    """Two saves bring back the old names, and an index of the same bytes. So conditions pass."""
    bucket = any_s3

    def save(version):
        output = "-o", f"{bucket.url}/{name}", "--shards", shards, "-f"
        return start(bucket, "ckpt", "convert", weights_file(tmp_path, version), *output)

    def save_twice():
        output_of(save(2))
        return save(3)

    def is_held(request):
        if shards == 1:
            return request.method == "DELETE"
        return request.method == "PUT" and request.path.endswith(".json")

    output_of(save(0))
    assert [each.status for each in held_at(bucket, is_held, lambda: save(1), save_twice)] == [0, 0]
    folder = bucket.download_folder("", tmp_path / "copy")
    tensors = load(tf, folder / "c") if shards == 1 else load_sharded_safetensors(folder)
    assert version_of(tensors) == 3 and not leftovers(bucket)


@pytest.mark.parametrize("shards", [2, 3])
def test_a_writer_that_wakes_after_its_turn_leaves_the_winner_whole(any_s3, tmp_path, shards):
    """It is suspended, as by Ctrl-Z, once each of its changes in turn has been made."""
    bucket = any_s3
    for moment in itertools.count():
        url, changes, is_suspended = f"{bucket.url}/{moment}", itertools.count(), threading.Event()
        convert, writers = ["records", "convert", "-f", "-o", f"{url}/x.tfrecord", "--shards"], []

        def suspend(request, changes=changes, at=moment, writers=writers, done=is_suspended):
            if is_change(request) and next(changes) == at:
                time.sleep(0.1)  # No check can stop a request that is just being sent.
                writers[0].send_signal(signal.SIGSTOP)
                done.set()

        bucket.proxy.clear()
        succeed(bucket, *convert, 3, numbered_rows(tmp_path, 0))
        bucket.proxy.one_at_a_time, bucket.proxy.after = True, suspend
        writers.append(start(bucket, *convert, shards, numbered_rows(tmp_path, 1), **HASTY))
        while writers[0].poll() is None and not is_suspended.wait(0.01):
            pass
        if not is_suspended.is_set():
            output_of(writers[0])
            break
        succeed(bucket, *convert, 3, numbered_rows(tmp_path, 2), **HASTY)
        writers[0].send_signal(signal.SIGCONT)
        status = finish(writers[0]).status
        assert status == 2 or not leftovers(bucket)
        assert ids_in(bucket, url) == ids_of(2), moment
    assert moment > 5


def test_a_live_writer_keeps_its_turn_however_long_it_takes(gcs_bucket, tmp_path):
    bucket, renewals, has_renewed = gcs_bucket, itertools.count(), threading.Event()
    is_holding, is_held = threading.Event(), second_file()

    def hold(request):
        if is_about_a_turn(request) and is_change(request) and next(renewals) == 12:
            has_renewed.set()  # For about twice the time after which a silent one would lose it.
        if is_held(request):
            is_holding.set()
            assert has_renewed.wait(120)

    def write(version, splits):
        words = "records", "convert", numbered_rows(tmp_path, version), *splits, "-f"
        return start(bucket, *words, "-o", f"{bucket.url}/x.tfrecord", TFKEEP_TIMEOUT="2")

    bucket.proxy.before = hold
    first = write(1, SPLITS)
    assert is_holding.wait(120)
    output_of(write(2, OTHER_SPLITS))
    output_of(first)
    assert ids_in(bucket, bucket.url) == ids_of(2)


@pytest.mark.parametrize("earlier", [None, ["--shards", 2]])
def test_ctrl_c_takes_back_a_file_that_was_on_its_way(quick_bucket, tmp_path, earlier):
    bucket, convert = quick_bucket, ["records", "convert", "-o", f"{quick_bucket.url}/x.tfrecord"]
    if earlier:
        succeed(bucket, *convert, numbered_rows(tmp_path, 0), *earlier)
    before, has_gone_on, has_arrived = bucket.keys(), threading.Event(), threading.Event()
    is_held = second_file()

    def interrupt(request):
        if not is_held(request):
            return has_gone_on.set()
        has_gone_on.clear()
        writer.send_signal(signal.SIGINT)
        has_gone_on.wait(1)
        bucket.proxy.after = lambda done: done is request and has_arrived.set()
        return None

    bucket.proxy.before = interrupt
    writer = start(bucket, *convert, numbered_rows(tmp_path, 1), "--shards", 3, "-f")
    assert finish(writer).status == -signal.SIGINT and has_arrived.wait(120)
    assert bucket.keys() == before


def stopped_after(bucket, changes, *words):
    count = itertools.count()
    bucket.proxy.fail(Reply(507), when=lambda each: is_change(each) and next(count) >= changes)
    result = attempt(bucket, *words)
    bucket.proxy.clear()
    return result


@pytest.mark.parametrize("earlier", [None, OTHER_SPLITS])
def test_an_unfinished_dataset_is_refused_until_it_is_written_again(gcs_bucket, tmp_path, earlier):
    bucket, refusals = gcs_bucket, 0
    for changes in itertools.count():
        url = f"{bucket.url}/{changes}"
        convert = "records", "convert", "-o", f"{url}/x.tfrecord", "-f"
        if earlier:
            succeed(bucket, *convert, numbered_rows(tmp_path, 1), *earlier)
        words = *convert, numbered_rows(tmp_path, 2), *SPLITS
        if stopped_after(bucket, changes, *words).status == 0:
            break
        found = ids_in(bucket, url)
        if found != ids_of(1) and "no such file" not in found and "no data files" not in found:
            assert "a writer has stopped" in found
            refusals += 1
        succeed(bucket, *words, **HASTY)
        assert ids_in(bucket, url) == ids_of(2) and not leftovers(bucket)
    assert refusals >= 2


def test_other_files_beside_an_unfinished_dataset_are_read(gcs_bucket, tmp_path):
    bucket, convert = gcs_bucket, ["records", "convert", numbered_rows(tmp_path, 1), "-o"]
    succeed(bucket, *convert, f"{bucket.url}/xy.tfrecord", *SPLITS)
    assert stopped_after(bucket, 2, *convert, f"{bucket.url}/x.tfrecord", *SPLITS).status == 2
    assert ids_in(bucket, f"{bucket.url}/xy-*") == ids_of(1)
    assert "a writer has stopped" in ids_in(bucket, f"{bucket.url}/x-*")
    succeed(bucket, *convert, f"{bucket.url}/other/z.tfrecord")
    assert ids_in(bucket, f"{bucket.url}/*/z*") == ids_of(1)
    succeed(bucket, "events", "log", bucket.url, "loss=1", "--step", 1)
    assert "loss" in succeed(bucket, "events", "ls", bucket.url)


def test_an_unfinished_log_is_refused(gcs_bucket, tmp_path):
    bucket, url = gcs_bucket, f"{gcs_bucket.url}/all/out"
    for run in "ab":
        tfkeep("events", "log", tmp_path / "log" / run, "loss=1", "--step", 1)
    words = "events", "convert", tmp_path / "log", "-o", url, "-f"
    succeed(bucket, *words)
    assert stopped_after(bucket, 3, *words).status == 2
    for place, cause in [(f"{bucket.url}/all", "has stopped"), (f"{url}/a", "has not finished")]:
        result = attempt(bucket, "events", "export", place, **HASTY)
        assert result.status == 2 and f"a writer {cause}" in result.stderr
    succeed(bucket, "events", "log", f"{bucket.url}/all/live", "fresh=1", "--step", 1)
    followed = attempt(bucket, "events", "tail", f"{bucket.url}/all", "--idle", 0.01)
    assert followed.status == 0 and b"fresh" in followed.stdout and url in followed.stderr
    (notice,) = bucket.download_folder("all/out/a", tmp_path / "copy").iterdir()
    with pytest.raises(UnicodeDecodeError):  # So pandas does not take it for a table either.
        notice.read_text()
    with pytest.raises(library.Error):
        list(library.read_records(notice))
