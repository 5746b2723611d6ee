"""What the verbs make of a log."""

import json
import re
import signal
import subprocess
import time
import wave
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tests.events.logs import exported, framed, loaded, scalar, scalars_of, write_run
from tests.support import BIN, ROOT, TESTDATA, corpus_case, error_of, run, tfkeep


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def logdir(tmp_path):
    """Run "b" began before run "a"."""
    for name, first in (("a", 10), ("b", 0)):
        events = [
            scalar(tag, sign * step, step, wall_time=step)
            for step in range(first, first + 10)
            for tag, sign in (("train/up", 1), ("train/down", -1))
        ]
        write_run(tmp_path / "runs" / name, *events)
    return tmp_path / "runs"


def test_export_filters_by_run_tag_and_step(logdir):
    rows = exported(logdir, "--run", "b", "--tag", "*/up", "--from-step", 8, "--to-step", 12)
    assert rows == [("b", "train/up", 8, 8), ("b", "train/up", 9, 9)]


def test_export_writes_numbers_that_parse_back_to_the_same_bits(tmp_path):
    values = np.random.default_rng(0).integers(0, 2**32, 3000, np.uint32).view(np.float32)
    values = [*values[~np.isnan(values)].tolist(), -0.0, np.inf, -np.inf]
    times = (1.8e9 + np.random.default_rng(1).random(len(values)) * 1e6).tolist()
    write_run(tmp_path, *(scalar("x", v, -(2**63), t) for v, t in zip(values, times, strict=True)))
    tfkeep("events", "export", tmp_path, "-o", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["step"], row["wall_time"]) for row in rows] == [(-(2**63), t) for t in times]
    lines = tfkeep("events", "export", tmp_path).stdout.splitlines()[1:]
    assert [float(line.split(",")[3]) for line in lines] == times
    for found in ([row["value"] for row in rows], [line.split(",")[4] for line in lines]):
        assert np.float32([float(each) for each in found]).tobytes() == np.float32(values).tobytes()
    assert "already exists" in error_of("events", "export", tmp_path, "-o", tmp_path / "out.jsonl")
    assert ".csv or .jsonl" in error_of("events", "export", tmp_path, "-o", tmp_path / "out.xlsx")


def test_wide_export_joins_tags_by_step_and_keeps_repeats(tmp_path):
    points = [("a", 1, 2), ("a", 2, 1), ("step", 3, 1), ("a", 4, 1), ("step", float("nan"), 0)]
    write_run(tmp_path, *(scalar(*point) for point in points))
    assert tfkeep("events", "export", tmp_path, "--wide").stdout.splitlines() == [
        "run,step,wall_time,a,tag:step",
        ".,0,1000.5,,nan",
        ".,1,1000.5,2,3",
        ".,1,1000.5,4,",
        ".,2,1000.5,1,",
    ]
    last = tfkeep("events", "export", tmp_path, "--wide", "--json").stdout.splitlines()[-1]
    assert json.loads(last) == {"run": ".", "step": 2, "wall_time": 1000.5, "a": 1}


@pytest.mark.parametrize(
    ("options", "name", "tag", "steps"),
    [
        (["--run=b", "--every=4"], "b", "train/up", [0, 4, 8, 9]),
        (["--run=b", "--max-points=4"], "b", "train/up", [0, 3, 6, 9]),
        (["--run=b", "--max-points=3"], "b", "train/up", [0, 5, 9]),
        (["--run=b", "--max-points=1"], "b", "train/up", [9]),
        (["--merge", "--from-step=8", "--to-step=11"], ".", "train/up", [8, 9, 10, 11]),
        (["--rename-run", "a=>x=1", "--rename-run", "b=>x=1"], "x=1", "train/up", range(20)),
        (["--run=a", "--rename-tag", "train/*=fit/*"], "a", "fit/up", range(10, 20)),
        (["--run=b", "--rename-run", "b=/../up"], "%2E./up", "train/up", range(10)),
    ],
)
def test_convert_gives_tensorboard_what_was_asked_for(logdir, tmp_path, options, name, tag, steps):
    tfkeep("events", "convert", logdir, "--tag", "train/up", *options, "-o", tmp_path / "out")
    assert scalars_of(loaded(tmp_path / "out")) == [(name, tag, step, step) for step in steps]


def test_convert_leaves_no_trace_of_an_old_tag(logdir, tmp_path):
    tfkeep("events", "convert", logdir, "--merge", "--rename-tag=train*=*", "-o", tmp_path / "out")
    (path,) = (tmp_path / "out").iterdir()
    assert b"/up" in path.read_bytes() and b"train" not in path.read_bytes()


def test_convert_replaces_only_its_own_earlier_output(logdir):
    output = logdir / "small"
    tfkeep("events", "convert", logdir, "-o", output)
    (output / "notes.txt").write_text("mine")
    assert "already exists" in error_of("events", "convert", logdir, "-o", output)
    tfkeep("events", "convert", logdir, "--run", "*a", "-o", output, "--force")
    assert files_in(output) == ["a/events.out.tfevents.0000000000.tfkeep", "notes.txt"]

    before = files_in(logdir)
    assert "another log" in error_of("events", "convert", logdir / "a", "-o", logdir / "b", "-f")
    assert "also the output" in error_of("events", "convert", logdir, "-o", logdir, "-f")
    assert "to rename" in error_of(
        "events", "convert", logdir, "--rename-tag=x=y", "-o", output, "-f"
    )
    assert files_in(logdir) == before


def test_reduce_keeps_the_runs_within_seeds_apart(tmp_path):
    for seed, values in enumerate([[1, 2], [3, 4], [8]]):
        points = [scalar("x", value, step) for step, value in enumerate(values)]
        write_run(tmp_path / "runs" / str(seed) / "train", scalar("x", 99, 0), *points)
        write_run(tmp_path / "runs" / str(seed) / "validation", scalar("x", -seed, 0))
    seeds = sorted((tmp_path / "runs").iterdir())
    (tmp_path / "runs" / "latest").symlink_to("2")
    write_run(tmp_path / "runs", scalar("x", 99, 0))
    notes = tfkeep("events", "reduce", tmp_path / "runs", "-o", tmp_path / "out").stderr
    assert "3 values gave way" in notes and "1 mean took only some of the seeds" in notes
    found = {(run, step): value for run, _, step, value in scalars_of(loaded(tmp_path / "out"))}
    samples = {("train", 0): [1, 3, 8], ("train", 1): [2, 4], ("validation", 0): [0, -1, -2]}
    functions = {"mean": np.mean, "std": lambda x: np.std(x, ddof=1), "min": min, "max": max}
    assert found == {
        (f"{name}/{run}", step): np.float32(function(values))
        for (run, step), values in samples.items()
        for name, function in functions.items()
    }

    tfkeep("events", "reduce", *seeds, "--min-seeds=3", "-o", tmp_path / "out", "--force")
    assert exported(tmp_path / "out", "--run", "mean/train") == [("mean/train", "x", 0, 4)]
    assert "no two seeds" in error_of("events", "reduce", seeds[0] / "train", "-o", tmp_path / "no")


def test_extract_gives_the_media_that_tensorflow_logged(tmp_path):
    tfkeep("events", "extract", TESTDATA / "events", "-o", tmp_path / "out")
    old, new = tmp_path / "out" / "version-1", tmp_path / "out" / "version-2"
    pixels = np.arange(36).reshape(2, 2, 3, 3) * 7
    assert (np.array(Image.open(old / "picture%2Fimage" / "00000000.png")) == pixels[0]).all()
    assert (np.array(Image.open(new / "pictures" / "00000001-1.png")) == pixels[1]).all()
    for path in (old / "sound%2Faudio" / "00000000.wav", new / "sound" / "00000001.wav"):
        with wave.open(str(path)) as sound:
            assert np.frombuffer(sound.readframes(9), np.int16).tolist() == [
                0,
                16384,
                -32768,
                32767,
            ]
    assert (new / "table" / "00000002.md").read_text().endswith("| a | b\\|c |\n| d | é |\n")
    graph = GraphDef.FromString((old / "__run_graph__" / "00000000.graph.pb").read_bytes())
    assert graph.node[0].name == "x"


def test_extract_keeps_repeated_steps_and_stays_in_its_folder(tmp_path):
    def image(tag, content):
        return Event(summary={"value": [{"tag": tag, "image": {"encoded_image_string": content}}]})

    tags = ["../../x", "../../x", "..", "", "n" * 300, "n" * 301]
    write_run(tmp_path / "in", *(image(tag, b"GIF89a%d" % i) for i, tag in enumerate(tags)))
    tfkeep("events", "extract", tmp_path / "in", "-o", tmp_path / "out")
    files = sorted(path.read_bytes() for path in (tmp_path / "out").glob("*/*.gif"))
    assert files == [b"GIF89a%d" % i for i in range(6)]


def test_extract_turns_tensorflows_traces_into_graphs_and_chrome_json(tmp_path, tf):
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    tfkeep(
        "events", "extract", corpus_case("events", "tf2-function-trace"), "-o", tmp_path / "graph"
    )
    graphs = [GraphDef.FromString(path.read_bytes()) for path in tmp_path.rglob("*.graph.pb")]
    assert graphs and all(graph.node for graph in graphs)

    case = corpus_case("events", "xplane-tpu")
    tfkeep("events", "extract", case, "--kind", "traces", "-o", tmp_path / "trace")
    expected = []
    for plane in XSpace.FromString(next(case.rglob("*.xplane.pb")).read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            naming = plane.event_metadata[event.metadata_id]
            expected.append((naming.display_name or naming.name, event.duration_ps / 1e6))
    events = json.loads(next(tmp_path.rglob("*.trace.json")).read_text())["traceEvents"]
    assert [(event["name"], event["dur"]) for event in events if event["ph"] == "X"] == expected
    assert len(expected) > 100


def test_plot_draws_each_run_where_its_values_are(tmp_path):
    write_run(tmp_path / "<up>", *(scalar("x", 10**step, step) for step in range(3)))
    write_run(tmp_path / "down", *(scalar("x", value, i) for i, value in enumerate([100, 0, 1])))
    lines = tfkeep(
        "events", "plot", tmp_path, "--log", "--height=9", "--width=40"
    ).stdout.splitlines()
    assert lines[0] == "x by step, log scale, 1 value not above 0"
    assert (lines[1][:5], lines[1][-1], len(lines[1])) == ("100 ┤", "A", 40)
    assert (lines[5][:5], lines[9][:5], lines[9][-1]) == (" 10 ┤", "  1 ┤", "B")
    assert lines[-2].split() == ["A", "━━", "<up>", "last", "100"]

    tfkeep("events", "plot", tmp_path, "--log", "-o", tmp_path / "x.svg")
    elements = list(ElementTree.parse(tmp_path / "x.svg").iter())
    assert {"<up>", "down", "10", "step"} <= {element.text for element in elements}
    up = next(element.get("d") for element in elements if element.get("stroke-width") == "1.6")
    points = np.array([point.split() for point in up[1:-2].split("L")], float)
    assert (points[1] == points.mean(axis=0)).all() and points[2, 1] < points[0, 1]


def test_tail_follows_growing_files_and_new_runs_until_interrupted(tmp_path):
    path = write_run(tmp_path / "old", scalar("x", 1, 1), scalar("x", 2, 2), scalar("y", 0, 0))
    command = [BIN / "tfkeep", "events", "tail", tmp_path, "--json", "--tag=x", "--idle=60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:

        def next_point():
            point = json.loads(tail.stdout.readline())
            return point["run"], point["step"]

        assert next_point() == ("old", 2)
        with path.open("ab", buffering=0) as file:
            record = framed(scalar("x", 3, 3))
            file.write(record[:15])
            write_run(tmp_path / "new", scalar("x", 9, 9))
            assert next_point() == ("new", 9)
            file.write(record[15:])
        assert next_point() == ("old", 3)
        tail.send_signal(signal.SIGINT)
        assert tail.wait() == -signal.SIGINT


def test_tail_goes_on_past_a_damaged_file(tmp_path):
    with write_run(tmp_path / "crashed", scalar("x", 1, 1)).open("ab") as file:
        file.write(bytes(100))
    write_run(tmp_path / "live", scalar("x", 2, 2))
    result = tfkeep("events", "tail", tmp_path, "--json", "--idle=0", status=1)
    assert [json.loads(line)["run"] for line in result.stdout.splitlines()] == ["crashed", "live"]
    assert result.stderr.count("not followed") == 1


def test_files_logged_in_a_loop_sort_in_order_and_before_a_later_writers(tmp_path):
    for step in range(30):
        tfkeep("events", "log", tmp_path, "x=1", "--step", step)
    write_run(tmp_path, scalar("x", 1, 30), name=f"events.out.tfevents.{int(time.time()) + 1}.host")
    assert [row[2] for row in scalars_of(loaded(tmp_path))] == list(range(31))


def test_curves_that_come_to_share_steps_are_pointed_out(tmp_path):
    for run_name, steps in {"a": [1, 2], "b": [3, 4], "c": [4]}.items():
        write_run(tmp_path / run_name, *(scalar("x", 0, step) for step in steps))
    for inputs, is_noted in ("ab", False), ("abc", True):
        result = tfkeep("events", "convert", *inputs, "--merge", "-o", inputs, cwd=tmp_path)
        assert ('share the tag "x" from step 4' in result.stderr) == is_noted


def test_every_command_in_the_manual_runs(tmp_path):
    run("log_dashboards", cwd=tmp_path)
    commands = re.findall(r"`tfkeep (events .*?)`", (ROOT / "docs" / "events.md").read_text())
    assert len(commands) == 10
    for command in commands:
        tfkeep(*command.split(), cwd=tmp_path)
    assert exported(tmp_path / "runs" / "sim") == [(".", "loss", 10, 0.25)]
