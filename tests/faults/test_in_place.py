"""What changes a folder in place, outputs that are also inputs, and what may be deleted."""

import errno
import os
import shutil
import signal

import pytest
import tfkeep as library

from tests.faults.scene import (
    CHANGES,
    HIDDEN,
    Scene,
    assert_reported,
    each,
    finish,
    snapshot,
    visible,
)
from tests.faults.verbs import LOG, PRUNE, WRITERS

DATA = ".data-00000-of-00001"
FAULTS = {
    "failure": {"errno": errno.EIO},
    "full disk": {"errno": errno.ENOSPC, "lasts": "create,write,mkdir"},
    "read-only": {"errno": errno.EACCES, "lasts": ",".join(CHANGES)},
    "SIGINT": {"signal": int(signal.SIGINT)},
    "SIGKILL": {"signal": int(signal.SIGKILL)},
}
each_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


def assert_fits(result, fault, operation):
    if "signal" in fault:
        assert result.status in (0, -fault["signal"]), (operation, result)
    elif result.status != 0:
        assert_reported(result, os.strerror(fault["errno"]), operation)


@each_fault
def test_prune_keeps_the_latest_and_a_rerun_finishes(scene, fault):
    shutil.copytree(scene.root / "new/run", scene.root / "out")
    before = scene.output()
    _, operations = scene.trace(PRUNE.words())
    after = scene.output()
    assert set(after) == {"out", "out/checkpoint", "out/ckpt-3.index", "out/ckpt-3" + DATA}
    for operation in each(operations, None if fault == FAULTS["failure"] else CHANGES):
        scene.lay_out(before)
        result = scene.run(PRUNE.words(), at=operation.number, **fault)
        assert_fits(result, fault, operation)
        if result.status == 0:
            assert visible(scene.output()) == visible(after), operation
        assert str(library.latest_checkpoint(scene.root / "out")).endswith("ckpt-3"), operation
        scene.succeed(PRUNE.words())
        assert scene.output() == after, operation


def test_two_prunes_at_once(scene):
    shutil.copytree(scene.root / "new/run", scene.root / "out")
    before = scene.output()
    _, operations = scene.trace(PRUNE.words())
    after = scene.output()
    for operation in each(operations, CHANGES):
        scene.lay_out(before)
        first = scene.start_stopped(PRUNE.words(), operation.number)
        second = scene.run(PRUNE.words(), wake=first.pid)
        first.send_signal(signal.SIGCONT)
        assert (finish(first).status, second.status, scene.output()) == (0, 0, after), operation


@each_fault
def test_log_leaves_earlier_files_and_only_whole_events(scene, fault):
    def points():
        return scene.succeed(["events", "export", "out"]).stdout.count(b"\n") - 1

    scene.succeed(LOG.words("old"))
    before, earlier = scene.output(), points()
    _, operations = scene.trace(LOG.words())
    assert (earlier, points()) == (5, 11)
    for operation in each(operations):
        scene.lay_out(before)
        result = scene.run(LOG.words(), at=operation.number, **fault)
        assert_fits(result, fault, operation)
        assert before.items() <= scene.output().items(), operation
        assert (11 if result.status == 0 else earlier) <= points() <= 11, operation


def test_two_logs_at_once_keep_both(scene):
    _, operations = scene.trace(LOG.words())
    for operation in each(operations, CHANGES):
        scene.lay_out({})
        first = scene.start_stopped(LOG.words(), operation.number)
        second = scene.run(LOG.words("old"))
        first.send_signal(signal.SIGCONT)
        assert (finish(first).status, second.status) == (0, 0), operation
        assert scene.succeed(["events", "export", "out", "--all"]).stdout.count(b"\n") == 1 + 11


# The verb, its input, and an output that is that input, or holds it, or lies in it.
OVERLAPS = [
    ("ckpt convert --cast float16", "bundle", "bundle"),
    ("ckpt convert --shards 2", "bundle.index", "bundle"),
    ("ckpt convert --cast float16", "run", "run/ckpt-3"),
    ("ckpt convert --cast float16", "model.npz", "model.npz"),
    ("ckpt convert --shards 3", "model.safetensors", "model.safetensors"),
    ("ckpt convert", "set.safetensors.index.json", "set.safetensors"),
    ("ckpt average ../old/bundle", "bundle", "bundle"),
    ("ckpt apply --gradients ../old/bundle --optimizer sgd --learning-rate 1", "bundle", "bundle"),
    ("records convert --shuffle", "data.tfrecord", "data.tfrecord"),
    ("records convert", "table.csv", "table.csv"),
    ("records convert", "table.parquet", "table.parquet"),
    ("records convert --shuffle", "set@2", "set@2"),
    ("records convert", "set-*-of-00002", "set@3"),
    ("records repair", "data.tfrecord", "data.tfrecord"),
    ("records index", "data.tfrecord", "data.tfrecord"),
    ("records extract", "images.tfrecord", "images.tfrecord"),
    ("records extract", "images.tfrecord", "."),
    ("events export", "log", "log/a/events.out.tfevents.1"),
    ("events plot", "log", "log/a/events.out.tfevents.1"),
    ("events repair", "log/a/events.out.tfevents.1", "log/a/events.out.tfevents.1"),
    *(
        (f"events {verb}", source, output)
        for verb in ("repair", "convert --to-step 1", "reduce", "extract")
        for source, output in [("log", "log"), ("log", "log/inner"), ("made/log", "made")]
    ),
]


@pytest.mark.parametrize("spelling", ["same", "dots", "symbolic link", "hard link"])
@pytest.mark.parametrize(("verb", "source", "output"), OVERLAPS)
def test_an_output_that_is_an_input_loses_nothing(scene, verb, source, output, spelling):
    """It is refused, or gets what it would from a copy of the input. A log is never replaced."""
    place = shutil.copytree(scene.root / "new", scene.root / "out")
    inside = Scene(place)
    if source == "made/log":
        inside.succeed(["events", "convert", "log", "-o", source])
    copy = shutil.copytree(place, scene.root.with_name("copy"))
    name = f"../out/./{source}" if spelling == "dots" else source
    if spelling == "symbolic link":
        scene.root.with_name("link").symlink_to(place)
        name = f"../../link/{source}"
    elif spelling == "hard link":
        shutil.copytree(place, scene.root.with_name("link"), copy_function=os.link)
        name = f"../../link/{source}"
    before = scene.output()
    logs = {name: data for name, data in visible(before).items() if "tfevents" in name}

    for force in ([], ["--force"]):
        result = inside.run([*verb.split(), name, "-o", output, *force])
        state = scene.output()
        assert logs.items() <= state.items()
        if result.status != 0:
            assert result.status == 2 and len(result.stderr.splitlines()) == 1
            assert state == before
            continue
        assert force or before.items() <= state.items()
        scene.lay_out(before)
        inside.succeed([*verb.split(), copy / source, "-o", output, *force])
        assert state == scene.output()
        scene.lay_out(before)
    if spelling == "hard link":
        assert set(snapshot(copy.parent, "link").values()) == set(before.values())


@pytest.mark.parametrize("source", ["out", "out/*.tfrecord"])
def test_a_second_run_does_not_read_the_first_ones_output(scene, source):
    (scene.root / "out").mkdir()
    shutil.copy(scene.root / "new/data.tfrecord", scene.root / "out")
    words = ["records", "convert", source, "-o", "out/all.tfrecord", "--force"]
    scene.succeed(words)
    before = scene.output()
    assert_reported(scene.run(words), "would be copied again")
    assert scene.output() == before


def test_a_kill_while_a_set_replaces_itself_loses_no_record(scene):
    scene.succeed(["records", "convert", "new/data.tfrecord", "-o", "out/d@2"])
    before = scene.output()
    words = ["records", "convert", "out/d@2", "-o", "out/d@2", "--force", "--shuffle"]
    _, operations = scene.trace(words)
    for operation in each(operations, {"rename"}):
        scene.lay_out(before)
        scene.run(words, at=operation.number, signal=int(signal.SIGKILL))
        scene.succeed(words)
        assert library.count_records(scene.root / "out/d@2") == 6, operation


@pytest.mark.parametrize("row", [*WRITERS, PRUNE], ids=str)
def test_only_our_own_files_are_deleted(scene, row):
    if row == PRUNE:
        shutil.copytree(scene.root / "new/run", scene.root / "out")
    else:
        scene.succeed(row.earlier_words())
    for name, data in visible(scene.output()).items():
        path = scene.root / name
        for alike in (path.name + ".bak", "my-" + path.name, path.stem + ".txt~"):
            if "tfevents" not in alike:
                path.with_name(alike).write_bytes(data)
    out, digits = scene.root / "out", "0123456789abcde"
    # Named as ours would be: a file, a link, and a folder without a lock.
    (out / f"{HIDDEN}{digits}0").write_text("mine")
    (out / f"{HIDDEN}{digits}1").symlink_to("../old")
    for folder, files in {
        f"{HIDDEN}{digits}2": {"notes": "mine"},
        "c_temp": {"part-0": "mine"},
    }.items():
        (out / folder).mkdir()
        for name, content in files.items():
            (out / folder / name).write_text(content)
    mine = {
        name: data
        for name, data in scene.output().items()
        if HIDDEN in name or "c_temp" in name or "/my-" in name or name.endswith((".bak", "~"))
    }
    scene.succeed(row.words() + ["--force"] * (row != PRUNE))
    assert mine.items() <= scene.output().items() and (out / f"{HIDDEN}{digits}1").is_symlink()


@pytest.mark.parametrize("row", [*WRITERS, PRUNE, LOG], ids=str)
def test_a_url_is_not_taken_for_a_local_folder(scene, row):
    for local in ("out", "new"):
        words = [word.replace(local, "hdfs://host", word.startswith(local)) for word in row.words()]
        if words != row.words():
            result = scene.run(words)
            assert result.status == 2 and "hdfs://host" in result.stderr and "URL" in result.stderr
