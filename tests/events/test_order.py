"""A log is read in the order in which it happened."""

import gzip
import json
import random
import resource

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event

from tests.events.logs import exported, framed, loaded, scalar, scalars_of, start, write_run
from tests.support import tfkeep, tfkeep_json


def curve(steps, value, since, tag="x"):
    """A point for each step, one second apart."""
    return [scalar(tag, value, step, since + index) for index, step in enumerate(steps)]


def opening(wall_time):
    return Event(wall_time=wall_time, file_version="brain.Event:2")


def write_files(folder, files):
    folder.mkdir(exist_ok=True)
    for name, events in files.items():
        head = [] if events[0].file_version else [opening(events[0].wall_time)]
        (folder / f"events.out.tfevents.{name}").write_bytes(framed(*head, *events))


def followed(folder):
    lines = tfkeep("events", "tail", folder, "--from-start", "--json", "--idle=0").stdout
    return [
        tuple(map(json.loads(line).get, ("run", "tag", "step", "value")))
        for line in lines.splitlines()
    ]


# A run's files, which are listed by name, and its points as "step:value".
CASES = {
    "names that sort wrongly": (
        {"1.host.10": curve([2, 3], 2, 200), "1.host.9": curve([0, 1], 1, 100)},
        "0:1 1:1 2:2 3:2",
    ),
    "a child between its parent's points": (
        {"1": curve([0], 1, 100) + curve([3], 1, 300), "2": curve([1, 2], 2, 200)},
        "0:1 1:2 2:2 3:1",
    ),
    "equal clocks": (
        {"1": [scalar("x", 1, 1), scalar("x", 1, 3)], "2": [scalar("x", 2, 0), scalar("x", 2, 2)]},
        "0:2 1:1 2:2 3:1",
    ),
    "the job moves to a machine whose clock is behind": (
        {"1": curve([2, 3], 2, 100), "2": curve([0, 1], 1, 200)},
        "0:1 1:1 2:2 3:2",
    ),
    "a second try without a restart": (
        {"1": curve([0, 1], 2, 200), "2": curve([0, 1, 2], 1, 100)},
        "0:1 1:1 2:1 0:2 1:2",
    ),
    "backward steps in one file": ({"1": curve([0, 5, 5, 2], 1, 100)}, "0:1 5:1 5:1 2:1"),
    "the first START is a restart": (
        {"1": curve(range(4), 1, 100), "2": [start(2, 200), *curve([2], 2, 201)]},
        "0:1 1:1 2:2",
    ),
    "a worker goes on in its file": (
        {
            "1": [start(0, 99)],
            "2": curve(range(4), 1, 100) + curve([2, 3], 2, 300),
            "3": [start(2, 200)],
        },
        "0:1 1:1 2:2 3:2",
    ),
    "a worker logs only after the restart": (
        {"1": [opening(100), *curve([2, 3], 2, 300)], "2": [start(2, 200)]},
        "2:2 3:2",
    ),
    "two writers open at step 0": (
        {"1": [start(0, 99), *curve([0, 1], 1, 100)], "2": [start(0, 200), *curve([0], 2, 201)]},
        "0:1 1:1 0:2",
    ),
    "a writer resumes at step 0": (
        {"1": curve([0, 1], 1, 100), "2": [start(0, 200), start(0, 200), *curve([0], 2, 201)]},
        "0:2",
    ),
    "a writer goes back to step 0": (
        {"1": [*curve([0, 1], 1, 100), start(0, 200), *curve([0], 2, 201)]},
        "0:2",
    ),
    "a restart on a machine whose clock is behind": (
        {"1": curve(range(4), 1, 200), "2": [start(2, 100), *curve([2], 2, 101)]},
        "0:1 1:1 2:2",
    ),
    "a restart without a clock": ({"1": curve(range(4), 1, 100), "2": [start(2)]}, "0:1 1:1"),
    "points that are dated ahead": (
        {
            "1": [opening(10), *curve(range(4), 1, 1000)],
            "2": [start(2, 20), *curve([2], 2, 2000)],
        },
        "0:1 1:1 2:2",
    ),
    "points that are dated back": (
        {
            "1": [opening(100), *curve(range(4), 1, 5)],
            "2": [start(2, 200), *curve([2], 2, 1)],
            "3": [opening(300), *curve([3], 3, 1)],
        },
        "0:1 1:1 2:2 3:3",
    ),
}


@pytest.mark.parametrize(("files", "points"), CASES.values(), ids=CASES)
def test_every_verb_sees_the_same_history(tmp_path, files, points):
    write_files(tmp_path / "log", files)
    expected = [(".", "x", *map(int, point.split(":"))) for point in points.split()]
    assert exported(tmp_path / "log") == expected
    assert followed(tmp_path / "log") == expected
    (tag,) = tfkeep_json("events", "ls", tmp_path / "log")["runs"][0]["tags"]
    ends = [(".", "x", tag[end]["step"], tag[end]["value"]) for end in ("first", "last")]
    assert (tag["points"], ends) == (len(expected), [expected[0], expected[-1]])
    tfkeep("events", "convert", tmp_path / "log", "-o", tmp_path / "copy")
    assert scalars_of(loaded(tmp_path / "copy")) == expected


def test_one_note_counts_the_discarded_points(tmp_path):
    write_files(tmp_path, CASES["the first START is a restart"][0])
    (note,) = tfkeep("events", "ls", tmp_path).stderr.splitlines()
    assert "a restart discarded 2 points; --all" in note
    assert [row[2] for row in exported(tmp_path, "--all")] == [0, 1, 2, 3, 2]


def random_history(choose, writers):
    """What a job's writers log, in order, as (writer, event). A value tells its point apart."""
    history, step = [], 0
    for clock in range(1000, 1000 + choose.randint(20, 80)):
        writer = choose.randrange(writers)
        if all(writer != earlier for earlier, _ in history):
            if choose.random() < 0.5:
                history.append((writer, start(0, clock - 0.75)))
            history += [(writer, scalar(tag, -writer, 0, clock - 0.5)) for tag in "ab"]
        if step > 1 and choose.random() < 0.1:
            step = choose.randint(1, step)
            history.append((writer, start(step, clock)))
        else:
            step += choose.randint(0, 2)
            history.append((writer, scalar(choose.choice("ab"), clock, step, clock)))
    return history


def what_is_left(history):
    points = []
    for _, event in history:
        points += [(value.tag, event.step, value.simple_value) for value in event.summary.value]
        if event.HasField("session_log") and event.step > 0:
            points = [point for point in points if point[1] < event.step]
    return points


@pytest.mark.parametrize(("process", "steps"), [(41, [0]), (42, [0, 1])])
def test_a_run_that_is_named_like_a_curve_is_one_only_in_its_writers_process(
    process, steps, tmp_path
):
    points = [scalar("loss", 1, step) for step in range(2)]
    name = "events.out.tfevents.1000.host.{}.0".format
    write_run(tmp_path / "loss_b", *points, name=name(process))
    restart = start(1)
    restart.wall_time = 2000
    write_run(tmp_path, *points, restart, name=name(41))
    assert [step for run, _, step, _ in exported(tmp_path) if run == "loss_b"] == steps


def test_random_histories_read_as_they_happened(tmp_path):
    (tmp_path / "runs").mkdir()
    expected = []
    for seed in range(200):
        choose, run = random.Random(seed), f"{seed:03}"
        names = choose.sample(range(100), choose.randint(1, 5))
        history, files = random_history(choose, len(names)), {}
        for writer, event in history:
            files.setdefault(names[writer], []).append(event)
        write_files(tmp_path / "runs" / run, files)
        left = what_is_left(history)
        expected += [(run, *point) for point in left]

        # TensorBoard agrees, once it gets the history as one file and from one writer.
        single = [event for _, event in history if event.step or event.HasField("summary")]
        write_files(tmp_path / run, {"1": single})
        theirs = EventAccumulator(str(tmp_path / run), {"scalars": 0}).Reload()
        for tag in "ab":
            of_tag = [(tag, point.step, point.value) for point in theirs.Scalars(tag)]
            assert of_tag == [point for point in left if point[0] == tag], seed

    assert exported(tmp_path / "runs") == expected
    assert followed(tmp_path / "runs") == expected
    listed = tfkeep_json("events", "ls", tmp_path / "runs")["runs"]
    assert {
        (run["name"], tag["tag"]): tag["last"]["value"] for run in listed for tag in run["tags"]
    } == {(run, tag): value for run, tag, _, value in expected}


def test_more_writers_than_open_files_interleave_even_if_compressed_or_damaged(tmp_path):
    write_files(
        tmp_path,
        {rank: [scalar("x", 0, at, at) for at in (rank + 1, rank + 201)] for rank in range(200)},
    )
    packed, damaged = tmp_path / "events.out.tfevents.7", tmp_path / "events.out.tfevents.8"
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    damaged.write_bytes(damaged.read_bytes() + bytes(50))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    rows = exported(tmp_path, "--skip-damage", preexec_fn=limit_files)
    assert [row[2] for row in rows] == list(range(1, 401))
