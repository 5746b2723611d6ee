"""Replacing leaves the new output alone, and no reader sees a mixture."""

import itertools
import os
import pickle
import resource
import signal
import time

import numpy as np
import pytest
import tfkeep as library

from tests.faults.scene import HIDDEN, each, finish, snapshot, visible
from tests.support import error_of, tfkeep

LAYOUTS = [
    "new/table.csv",
    "new/table.csv --shards 2",
    "new/table.csv --shards 3",
    "new/table.csv --split a=0.5,b=0.5",
    "new/table.csv --split a=0.5,c=0.5 --shards 2",
    "new/images",
]


def test_each_layout_takes_the_place_of_any_other(scene):
    def convert(layout, folder, *force):
        return scene.run(["records", "convert", *layout.split(), "-o", f"{folder}/d.tfr", *force])

    for earlier, later in itertools.permutations(LAYOUTS, 2):
        scene.lay_out({})
        assert convert(later, "out").status == 0
        alone = scene.output()
        scene.lay_out({})
        assert convert(earlier.replace("new", "old"), "out").status == 0
        assert "already exists" in convert(later, "out").stderr, (earlier, later)
        assert convert(later, "out", "--force").status == 0
        assert scene.output() == alone, (earlier, later)


def test_an_index_goes_with_its_records_and_a_users_files_stay(scene):
    scene.succeed(["records", "convert", "old/data.tfrecord", "-o", "out/d.tfr"])
    scene.succeed(["records", "index", "out/d.tfr", "-o", "out/d.idx"])
    scene.succeed(["records", "convert", "old/data.tfrecord", "-o", "out/d-test.tfr"])
    scene.succeed(["records", "repair", "new/data.tfrecord", "-o", "out/d.tfr", "--force"])
    assert sorted(visible(scene.output())) == ["out/d-test.tfr", "out/d.tfr"]


def test_extracted_files_take_the_place_of_earlier_ones_that_nobody_changed(tmp_path):
    def extract(rows):
        library.write_examples(tmp_path / "in", {"x": [b"\xff"] * rows}, replace=True)
        tfkeep("records", "extract", "in", "--feature=x", "-o", "out", "--force", cwd=tmp_path)
        return sorted(path for path in (tmp_path / "out").rglob("*") if path.is_file())

    first, _, edited = extract(3)
    edited.write_text("mine")
    assert extract(1) == [first, edited]


def test_a_dataset_that_is_replaced_gives_an_error_rather_than_a_mixture(tmp_path):
    def write(seed):
        table = {"id": range(100)}
        library.write_examples(
            tmp_path / "d", table, shards=4, shuffle=True, seed=seed, replace=True
        )

    write(1)
    records, shares = library.read_records(tmp_path / "d"), library.split_records(tmp_path / "d", 2)
    indexed = library.IndexedRecords(tmp_path / "d-00000-of-00004")
    first = next(records)
    write(2)
    assert indexed[0] == first
    for read in (
        lambda: list(records),
        lambda: list(library.read_examples(shares[1], 10)),
        lambda: pickle.loads(pickle.dumps(indexed)),
    ):
        with pytest.raises(library.Error, match="replaced or changed"):
            read()


@pytest.mark.parametrize("name", ["c", "c.safetensors"])
def test_a_checkpoint_of_more_shards_than_can_be_held_is_one_version_or_an_error(tmp_path, name):
    def write(value):
        np.savez(tmp_path / "in.npz", **{f"w{i}": np.float32([value]) for i in range(80)})
        tfkeep("ckpt", "convert", "in.npz", "--shards=80", "-o", name, "--force", cwd=tmp_path)

    write(1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        reader = library.load_checkpoint(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    write(2)
    outcomes = set()
    for i in range(80):
        try:
            outcomes.add(reader.get_tensor(f"w{i}").item())
        except library.Error as error:
            outcomes.add("replaced or changed" in str(error) and "refused")
    assert outcomes == {1, "refused"}


@pytest.mark.parametrize(
    "line",
    [
        "records convert t.csv -o t.csv",
        "records convert t.csv -o t.csv --shards 2",
        "records convert t.jsonl -o t.jsonl",
        "records convert d -o d --take 1",
        "records convert d -o d --drop x --shards 2",
        "records repair damaged -o damaged",
        "ckpt convert c.npz -o c.npz --cast float16",
        "ckpt convert c -o c --exclude b",
        "ckpt average c c.npz -o c",
    ],
)
def test_an_input_is_not_replaced_by_less_than_it_holds(tmp_path, line):
    (tmp_path / "t.csv").write_text("x\n0.123456789012\n")
    (tmp_path / "t.jsonl").write_text('{"x": 0.123456789012}\n')
    library.write_examples(tmp_path / "d", {"x": [1, 2], "y": [3, 4]})
    (tmp_path / "damaged").write_bytes((tmp_path / "d").read_bytes()[:-1])
    np.savez(tmp_path / "c.npz", a=np.float32([0.1]), b=np.float32([0.2]))
    tfkeep("ckpt", "convert", "c.npz", "-o", "c", cwd=tmp_path)
    before = snapshot(tmp_path, ".")
    assert "would be lost" in error_of(*line.split(), "--force", cwd=tmp_path)
    assert snapshot(tmp_path, ".") == before


def test_an_input_is_replaced_if_nothing_is_lost(tmp_path):
    (tmp_path / "t.csv").write_text("x\n0.5\n1.5\n2.5\n")
    tfkeep("records", "convert", "t.csv", "-o", "t.csv", "--shuffle", "--force", cwd=tmp_path)
    assert sorted((tmp_path / "t.csv").read_text().split()) == ["0.5", "1.5", "2.5", "x"]
    library.write_examples(tmp_path / "out/d", {"x": [1, 2]})
    records = list(library.read_records(tmp_path / "out"))
    library.convert_records(tmp_path / "out/d", tmp_path / "out/d", shards=2, replace=True)
    assert list(library.read_records(tmp_path / "out")) == records


@pytest.mark.parametrize("output", ["out/d", "out/d@2"])
@pytest.mark.parametrize("mounts", [(1, 0), (0, 1), (1, 1)])
def test_a_writer_whose_lock_cannot_be_seen_is_left_alone(scene, output, mounts):
    words = ["records", "convert", "new/data.tfrecord", "-o", output]
    _, operations = scene.trace(words, fuse=mounts[0])
    scene.lay_out({})
    renames = [each for each in operations if each.name == "rename" and HIDDEN not in each.path]
    writer = scene.start_stopped(words, renames[0].number, fuse=mounts[0])
    scene.run(["records", "convert", "new/table.csv", "-o", "out/other"], fuse=mounts[1])
    writer.send_signal(signal.SIGCONT)
    assert finish(writer).status == 0 and library.count_records(scene.root / output) == 6


def test_what_such_a_writer_left_is_cleared_once_it_is_days_old(scene):
    words = ["records", "convert", "new/data.tfrecord", "-o", "out/d@2"]
    _, operations = scene.trace(words, fuse=1)
    scene.lay_out({})
    scene.run(words, at=each(operations, {"write"})[0].number, signal=int(signal.SIGKILL), fuse=1)
    for days, is_left in (1, True), (3, False):
        for name in scene.output():
            os.utime(scene.root / name, (time.time() - days * 24 * 3600,) * 2)
        scene.succeed(["records", "convert", "new/table.csv", "-o", "out/other", "--force"])
        assert any(HIDDEN in name for name in scene.output()) == is_left
