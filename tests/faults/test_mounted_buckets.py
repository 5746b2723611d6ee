"""Mounts that cannot do all that a disk does, as the shim imitates them."""

import pytest
import tfkeep

from tests.faults.scene import assert_reported, visible

NO_FOLDER_RENAMES, NO_RENAMES = 2, 3


def written_files(scene, words, mount):
    log = scene.root.with_suffix(".trace")
    log.write_text("")
    result = scene.run(words, fuse=mount, trace=log)
    return result, [line for line in log.read_text().splitlines() if line.startswith("write ")]


@pytest.mark.parametrize(
    "words",
    [
        ["records", "convert", "new/table.csv", "-o", "out/d"],
        ["records", "convert", "new/table.csv", "-o", "out/d@2"],
        ["ckpt", "convert", "new/model.npz", "-o", "out/c"],
    ],
)
def test_a_mount_without_renames_is_refused_before_the_work(scene, words):
    result, written = written_files(scene, words, NO_RENAMES)
    assert_reported(result, "cannot rename a file")
    assert "s3://" in result.stderr and not written and not scene.output()
    scene.succeed(words, fuse=NO_FOLDER_RENAMES)


def test_without_renames_of_folders_an_existing_one_is_filled(scene):
    words = ["events", "convert", "new/log", "-o", "out/log"]
    scene.succeed(words)
    expected = visible(scene.output())
    scene.lay_out({})
    result, written = written_files(scene, words, NO_FOLDER_RENAMES)
    assert_reported(result, "create the folder first")
    assert not written and not scene.output()
    (scene.root / "out/log").mkdir(parents=True)
    scene.succeed(words, fuse=NO_FOLDER_RENAMES)
    assert visible(scene.output()) == expected


@pytest.mark.parametrize(("mount", "is_beside_output"), [(0, True), (NO_FOLDER_RENAMES, False)])
def test_a_large_shuffle_does_not_wait_on_the_mount(scene, tmp_path, mount, is_beside_output):
    with tfkeep.RecordWriter(tmp_path / "large") as writer:
        for _ in range(50):
            writer.write(bytes(1 << 20))
    words = ["records", "convert", tmp_path / "large", "-o", "out/d", "--shuffle"]
    _, operations = scene.trace(words, fuse=mount)
    assert any("/scratch" in each.path for each in operations) == is_beside_output
    assert tfkeep.count_records(scene.root / "out/d") == 50
