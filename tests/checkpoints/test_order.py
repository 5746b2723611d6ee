"""One order for a run's checkpoints: the stored step, then what clocks and names agree on."""

import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.support import error_of, tfkeep, tfkeep_json


def write_run(folder, names, times, steps=None):
    """Checkpoint i holds w = [i] and the text of its index, and was modified at times[i]."""
    paths = [folder / f"{name}.safetensors" for name in names]
    for index, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        tensors = {"w": np.float32([index]), "index": np.int64([index])}
        save_file(tensors | ({"step": np.array(steps[index])} if steps else {}), path)
        os.utime(path, (1e9 + times[index],) * 2)
    return paths


def average(folder, *inputs):
    tfkeep("ckpt", "average", *inputs, "-o", folder / "out" / "mean.safetensors", "--force")
    mean = load_file(folder / "out" / "mean.safetensors")
    return mean["w"].item(), mean["index"].item()


def history(*paths):
    return [row["path"] for row in tfkeep_json("ckpt", "history", *paths)["checkpoints"]]


DATES = ["model_2026-11-29", "model_2026-11-30", "model_2026-12-01", "model_2026-12-02"]
ACCURACY_FIRST = ["acc70_epoch1", "acc95_epoch2", "acc80_epoch3", "acc90_epoch4"]


@pytest.mark.parametrize(
    ("names", "times", "steps"),
    [
        (DATES, [0, 1, 2, 3], None),
        (DATES, [0, 0, 0, 0], None),
        (["11-30-2026", "12-31-2026", "01-01-2027", "01-02-2027"], [0, 0, 0, 0], None),
        (["29.11.2026", "30.11.2026", "01.12.2026", "02.12.2026"], [0, 0, 0, 0], None),
        ([f"epoch_{epoch}_of_4" for epoch in range(1, 5)], [0, 1, 2, 3], None),
        (["e1_step500", "e1_step900", "e2_step100", "e10_step50"], [0, 1, 2, 3], None),
        (["epoch1_acc70", "epoch2_acc95", "epoch3_acc80", "epoch4_acc90"], [0, 1, 2, 3], None),
        (["loss-0.9", "loss-0.35", "loss-0.4", "loss-0.2"], [0, 1, 2, 3], None),
        (["warm", "early", "late", "final"], [0, 1, 2, 3], None),
        (["run_1a", "run_b2", "run_3c4", "run_dd5"], [0, 0, 0, 0], [1, 2, 3, 4]),
        (ACCURACY_FIRST, [0, 1, 2, 3], [10, 20, 30, 40]),
        (["m_1", "m_2", "m_3", "m_4"], [3, 2, 1, 0], [10, 20, 30, 40]),
        (["m_20261130", "m_20261231", "m_20270101", "m_20270102"], [0, 0, 0, 0], None),
        (["m_101210", "m_110105", "m_120999", "m_130000"], [0, 0, 0, 0], None),
        (DATES, [0, 1, 2, 3], [0, 0, 0, 0]),
    ],
)
def test_every_verb_finds_the_same_order(names, times, steps, tmp_path):
    paths = write_run(tmp_path, names, times, steps)
    assert history(tmp_path) == list(map(str, paths))
    assert str(paths[-1]) in tfkeep("info", tmp_path).stdout
    assert average(tmp_path, tmp_path, "--last", 2) == (2.5, 3)


def test_the_newest_of_one_run_does_not_depend_on_how_the_shell_sorts(tmp_path):
    paths = write_run(tmp_path, ["ckpt-9", "ckpt-10"], [0, 1])
    assert average(tmp_path, *sorted(paths)) == (0.5, 1)


@pytest.mark.parametrize("names", [["m-1", "m-10", "m-2"], ["m-10", "m-1", "m-2"]])
def test_a_shells_order_of_a_copy_is_not_taken_for_the_users(names, tmp_path):
    paths = write_run(tmp_path, names, [0, 1, 2])
    mean = ["average", *paths, "-o", tmp_path / "mean"]
    for arguments in [mean, ["history", *paths]]:
        assert "order of the alphabet" in error_of("ckpt", *arguments)
    by_number = [tmp_path / f"m-{number}.safetensors" for number in (1, 2, 10)]
    assert history(*by_number) == list(map(str, by_number))
    assert average(tmp_path, *by_number) == (1, names.index("m-10"))
    for index, path in enumerate(paths):  # A mean of weights alone needs no order.
        save_file({"w": np.float32([index])}, path)
        os.utime(path, (index, index))
    tfkeep("ckpt", *mean)


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (ACCURACY_FIRST, [0, 1, 2, 3]),
        (DATES, [3, 2, 1, 0]),
        (["01-04-2027", "02-03-2027", "03-02-2027", "04-01-2027"], [0, 1, 2, 3]),
        (["m_11-29-26", "m_11-30-26", "m_12-31-26", "m_01-01-27"], [0, 0, 0, 0]),
        (["m_29112026", "m_30112026", "m_01122026", "m_02122026"], [0, 0, 0, 0]),
        (["m_291126", "m_301126", "m_011226", "m_021226"], [0, 0, 0, 0]),
        (["m_29-11", "m_30-11", "m_01-12", "m_02-12"], [0, 0, 0, 0]),
    ],
)
def test_where_names_and_times_disagree_the_files_are_asked_for(names, times, tmp_path):
    paths = write_run(tmp_path, names, times)
    last_two = ["average", tmp_path, "--last", 2, "-o", tmp_path / "mean"]
    for arguments in [last_two, ["history", tmp_path]]:
        assert "name the checkpoints" in error_of("ckpt", *arguments)
    assert average(tmp_path, *paths[2:]) == (2.5, 3)
    assert history(*paths) == list(map(str, paths))
    assert "checkpoint" in tfkeep("info", tmp_path).stdout


def test_of_two_runs_in_a_folder_neither_is_picked(tmp_path):
    paths = write_run(tmp_path, ["a-1", "a-2", "b-1", "b-2", "b-3"], [0] * 5)
    assert "several runs" in error_of(
        "ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "m"
    )
    assert history(tmp_path) == list(map(str, paths))


@pytest.mark.parametrize(
    "names",
    [
        ["seed1_ep1", "seed1_ep2", "seed2_ep1"],
        ["fold_0-epoch7", "fold_1-epoch9", "fold_2-epoch5"],
        ["modelFold1", "modelFold2", "modelFold3"],
        ["trial=1/model", "trial=2/model", "trial=3/model"],
        ["step100_rank1", "step200_rank0", "step200_rank1"],
        ["seed7_fold1", "seed7_fold2", "seed7_fold3"],
    ],
)
def test_the_last_ones_are_not_taken_from_different_models(names, tmp_path):
    paths = write_run(tmp_path, names, [0, 1, 2])
    asked = error_of("ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "mean")
    assert "different models" in asked and names[1] in asked and names[2] in asked
    assert average(tmp_path, *paths[1:]) == (1.5, 2)


@pytest.mark.parametrize(
    "names",
    [
        ["seed1_ep9", "seed2_ep1", "seed2_ep2"],
        ["alphafold_100", "alphafold_200", "alphafold_300"],
        ["ranker-1", "ranker-2", "ranker-3"],
    ],
)
def test_the_last_ones_of_one_model_are_taken_whatever_it_is_called(names, tmp_path):
    write_run(tmp_path, names, [0, 1, 2])
    assert average(tmp_path, tmp_path, "--last", 2) == (1.5, 2)


def test_a_higher_step_under_another_name_is_not_passed_over(tmp_path):
    last_two = ["ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "m"]
    write_run(tmp_path, ["Nov29", "Nov30", "Dec01"], [0, 1, 2], [10, 20, 30])
    assert "Dec01" in error_of(*last_two)


@pytest.mark.parametrize("times", [[0, 1, 2], [0, 0, 0]])
@pytest.mark.parametrize(
    "names",
    [
        ["m_1", "m_2", "m_3_best"],
        ["m_1", "m_2_best", "m_3"],
        ["m_500k", "m_900k", "m_1M"],
        ["m_1", "m_2", "m_final"],
        ["m_1", "m_2", "interrupted"],
    ],
)
def test_a_checkpoint_that_is_named_otherwise_may_be_among_the_last(names, times, tmp_path):
    paths = write_run(tmp_path, names, times)
    last_two = ["ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "m"]
    assert "name the checkpoints" in error_of(*last_two)
    assert average(tmp_path, *paths[1:]) == (1.5, 2)


@pytest.mark.parametrize(
    ("other", "time", "steps"),
    [
        ("best", 9, None),
        ("m_1_best", 0, None),
        ("m_3_fp16", 9, [3, 2, 3]),
        ("m_final", 9, [3, 2, 3]),
        ("m_init", 0, None),
    ],
)
def test_an_export_or_an_older_checkpoint_is_passed_over(other, time, steps, tmp_path):
    write_run(tmp_path, [other, "m_2", "m_3"], [time, 1, 2], steps)
    assert average(tmp_path, tmp_path, "--last", 2) == (1.5, 2)


def test_a_file_of_other_tensors_is_passed_over(tmp_path):
    write_run(tmp_path, ["m_1", "m_2"], [0, 1])
    np.savez(tmp_path / "statistics.npz", mean=np.ones(3))
    assert average(tmp_path, tmp_path, "--last", 2) == (0.5, 1)


@pytest.mark.parametrize("names", [["m_500k", "m_1M"], ["m_500k", "m_900k", "m_1M", "m_2M"]])
def test_history_does_not_leave_the_order_to_the_alphabet(names, tmp_path):
    write_run(tmp_path, names, [0] * len(names))
    assert "name the checkpoints" in error_of("ckpt", "history", tmp_path)
    paths = write_run(tmp_path, names, range(len(names)))
    assert history(tmp_path) == list(map(str, paths))


def test_the_state_file_orders_a_run_that_counts_from_one_again(tf, tmp_path):
    weight = tf.Variable([0.0])
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(w=weight), tmp_path, None)
    for number in [7, 8, 1]:
        weight.assign_add([1.0])
        manager.save(number)
    assert history(tmp_path) == manager.checkpoints
    tfkeep("ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "mean")
    tf.train.Checkpoint(w=weight).read(str(tmp_path / "mean")).expect_partial()
    assert weight.numpy() == [2.5]


@pytest.mark.parametrize("times", [[0, 1, 2, 3, 4], [0, 0, 0, 0, 0], [2, 3, 4, 0, 1]])
def test_a_step_that_starts_again_is_a_question(times, tmp_path):
    paths = write_run(tmp_path, [f"m-{n}" for n in range(5)], times, [1, 2, 3, 1, 2])
    last_two = ["average", tmp_path, "--last", 2, "-o", tmp_path / "mean"]
    for arguments in [last_two, ["history", tmp_path]]:
        assert "name the checkpoints" in error_of("ckpt", *arguments)
    assert average(tmp_path, *paths[2:]) == (3, 4)
    assert history(*paths) == list(map(str, paths))


def test_a_step_that_the_state_file_contradicts_is_a_question(tf, tmp_path):
    state = tf.train.Checkpoint(w=tf.Variable([0.0]), step=tf.Variable(0))
    manager = tf.train.CheckpointManager(state, tmp_path, None)
    for step in [10, 20, 5]:
        state.step.assign(step)
        manager.save(step)
    assert "name the checkpoints" in error_of("ckpt", "history", tmp_path)
    assert history(*manager.checkpoints) == manager.checkpoints


def test_checkpoints_in_a_folder_each_go_by_the_folders_names(tmp_path):
    run = tmp_path / "run"
    run.mkdir()
    paths = write_run(run, [f"checkpoint-{n}/model" for n in [500, 1000, 1500]], [0, 0, 0])
    as_a_shell_sorts = sorted(run.iterdir())
    assert history(run) == history(*as_a_shell_sorts) == list(map(str, paths))
    assert "\ncheckpoint-500/model" in tfkeep("ckpt", "history", *as_a_shell_sorts).stdout
    assert average(tmp_path, *as_a_shell_sorts) == (1, 2)
    assert average(tmp_path, run, "--last", 2) == (1.5, 2)
    write_run(run, ["checkpoint-500/other"], [0])
    assert '"checkpoint-500" holds 2' in error_of("ckpt", "history", run)
