"""Clearing up after a killed writer harms nothing, and costs ordinary writers nothing."""

import fcntl
import os
import shutil
import signal
from pathlib import Path

import pytest
import tfkeep as library

from tests.faults.scene import HIDDEN, finish, python_in, visible

REPLACE = ["records", "convert", "new/data.tfrecord", "-o", "out/d@3", "--force"]
UNRELATED = ["records", "convert", "new/table.csv", "-o", "out/other@1"]


def kill_while_replacing(scene, rename):
    """Four old shards step aside, and then three new ones move in. Gives the old state."""
    scene.succeed(["records", "convert", "old/data.tfrecord", "-o", "out/d@4"])
    before = scene.output()
    _, operations = scene.trace(REPLACE)
    scene.lay_out(before)
    at = [each.number for each in operations if each.name == "rename"][rename]
    assert scene.run(REPLACE, at=at, signal=int(signal.SIGKILL)).status == -signal.SIGKILL
    return before


def shards(scene):
    return {name: data for name, data in scene.output().items() if name.startswith("out/d-")}


@pytest.mark.parametrize("rename", [2, 6])
def test_putting_back_is_told(scene, rename):
    before = kill_while_replacing(scene, rename)
    assert "put back the files" in scene.succeed(UNRELATED).stderr
    assert shards(scene) == visible(before)


def restore_a_backup(out, before):
    for name, data in visible(before).items():
        (out.parent / name).write_bytes(data)


def copy_the_folder(out, _):
    shutil.copytree(out.rename(out.parents[1] / "original"), out)


def delete_the_shards(out, _):
    for path in out.glob("d-*"):
        path.unlink()


def touch_a_shard(out, _):
    os.utime(min(out.glob("d-*")), (1, 1))


@pytest.mark.parametrize("rename", [2, 6])
@pytest.mark.parametrize(
    "change", [restore_a_backup, copy_the_folder, delete_the_shards, touch_a_shard]
)
def test_an_output_that_has_changed_since_is_left_alone_for_good(scene, rename, change):
    before = kill_while_replacing(scene, rename)
    change(scene.root / "out", before)
    left = shards(scene)
    assert "tfkeep-replaced-" in scene.succeed(UNRELATED).stderr
    assert shards(scene) == left and not any(HIDDEN in name for name in scene.output())
    (kept,) = (scene.root / "out").glob("tfkeep-replaced-*")
    assert (kept / "old-0").read_bytes() == before["out/d-00000-of-00004"]
    assert "old-0 d-00000-of-00004\n" in (kept / "names.txt").read_text()
    assert "\n2 d-00002-of-00003 (new" in (kept / "names.txt").read_text()

    scene.succeed(REPLACE)
    scene.succeed([*UNRELATED, "--force"])
    assert sorted(shards(scene)) == [f"out/d-0000{index}-of-00003" for index in range(3)]


def test_nothing_is_published_over_a_set_that_could_not_be_settled(scene):
    kill_while_replacing(scene, 6)
    result = scene.run(UNRELATED, at=0, errno=5, lasts="rename")
    assert result.status == 2 and "other" not in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_another_users_journal_is_not_obeyed(scene):
    kill_while_replacing(scene, 6)
    (workspace,) = (scene.root / "out").glob(HIDDEN + "*")
    os.chown(workspace, 65534, 65534)
    left = scene.output()
    scene.succeed(UNRELATED)
    assert left.items() <= scene.output().items()


def journal_step(kind, name, place, file):
    status = file.lstat()
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    return f"{kind}{name}\0{status.st_ino} {status.st_size} {seconds}.{nanoseconds}\0{place}\0"


def test_a_journal_cannot_lead_out_of_the_folder(scene):
    workspace = scene.root / "out" / (HIDDEN + "0" * 16)
    workspace.mkdir(parents=True)
    (workspace / "old-0").symlink_to("../old")
    for name in ("lock", "0", "old-1"):
        (workspace / name).touch()

    def step(kind, name, place):
        return journal_step(kind, name, place, workspace / place)

    for names in (("d", "d/planted"), ("d", "../old/planted")):
        steps = [step("A", name, f"old-{index}") for index, name in enumerate(names)]
        (workspace / "journal").write_text("".join([*steps, step("M", "z", "0"), "E\0\0\0"]))
        assert "not put back" in scene.succeed([*UNRELATED, "--force"]).stderr
        assert not (scene.root / "old/planted").exists()
        (kept,) = (scene.root / "out").glob("tfkeep-replaced-*")
        (kept / "names.txt").unlink()
        kept.rename(workspace)


def test_a_folder_output_settles_nothing_in_its_parent(scene):
    kill_while_replacing(scene, 6)
    left = scene.output()
    for _ in range(2):
        scene.succeed(["events", "convert", "new/log", "-o", "out/log", "--force"])
    assert left.items() <= scene.output().items()


def test_only_a_set_waits_for_a_lock_on_the_folder_and_says_so(scene):
    (scene.root / "out").mkdir()
    folder = os.open(scene.root / "out", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    scene.succeed(["records", "convert", "new/table.csv", "-o", "out/x.tfrecord"])
    scene.succeed(["events", "convert", "new/log", "-o", "out/log"])
    waiting = scene.start(UNRELATED)
    note = waiting.stderr.readline()
    os.close(folder)
    assert b"waiting for another program's lock" in note and finish(waiting).status == 0


def test_many_small_outputs_list_a_large_folder_once(scene):
    for name in "ab":
        (scene.root / "out" / name).mkdir(parents=True)
        for index in range(600):
            (scene.root / "out" / name / str(index)).touch()
    code = """if True:
        import tfkeep
        for index in range(5):
            tfkeep.write_examples(f"out/a/x{index}", {"id": [1]})
            tfkeep.RecordWriter(f"out/b/x{index}").close()
    """
    _, operations = python_in(scene, "-c").trace([code])
    listed = [each.path for each in operations if each.name == "list" and "out" in each.path]
    assert listed == ["out/a", "out/b"]


def test_a_long_lived_process_clears_again(tmp_path):
    library.RecordWriter(tmp_path / "a").close()
    (tmp_path / f"{HIDDEN}{'0' * 16}.tmp").write_text("a killed writer's")
    library.RecordWriter(tmp_path / "b").close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_an_open_writer_takes_one_descriptor(tmp_path):
    def descriptors():
        return len(list(Path("/proc/self/fd").iterdir()))

    before = descriptors()
    writers = [library.RecordWriter(tmp_path / str(index)) for index in range(20)]
    assert descriptors() - before <= 20
    for writer in writers:
        writer.close()


def test_what_a_killed_writer_of_format_1_left_is_settled(scene):
    """It kept a folder's new files in "tree", under their own names."""
    out = scene.root / "out"
    workspace = out / (HIDDEN + "0" * 16)
    (workspace / "tree/run").mkdir(parents=True)
    (out / "run").mkdir()
    for path in (workspace / "lock", workspace / "old-0", out / "run/a", workspace / "tree/run/b"):
        path.write_text(path.name)
    steps = [
        journal_step("A", "run/a", "old-0", workspace / "old-0"),
        journal_step("M", "run/a", "tree/run/a", out / "run/a"),
        journal_step("M", "run/b", "tree/run/b", workspace / "tree/run/b"),
    ]
    (workspace / "journal").write_text("".join([*steps, "E\0\0\0"]))
    assert "put back the files" in scene.succeed(UNRELATED).stderr
    assert not workspace.exists()
    assert {path.name: path.read_text() for path in (out / "run").iterdir()} == {"a": "old-0"}
