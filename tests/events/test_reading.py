"""Reading logs: real ones from many writers, and bad ones."""

import gzip
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tests.events.logs import exported, framed, loaded, scalar, scalars_of, write_run
from tests.support import (
    BIN,
    TESTDATA,
    corpus_case,
    corpus_cases,
    error_of,
    expected_of,
    peak_megabytes,
    tfkeep,
    tfkeep_json,
)

SOUND = framed(*(scalar("x", step, step) for step in range(1, 4)))
RECORD = len(SOUND) // 3


def as_float32(rows):
    """Rows by run and tag, in a form where NaN equals NaN."""
    return sorted(((*row[:3], str(np.float32(row[3]))) for row in rows), key=lambda row: row[:2])


@pytest.mark.parametrize("case", corpus_cases("events"))
def test_the_corpus_gives_its_expected_series(case, tmp_path):
    def entry(tag):
        found = {"plugin": tag["kind"], "points": tag["points"]}
        for end in ("first", "last") if tag["kind"] == "scalars" else ():
            value = tag[end]["value"]
            found[end] = [tag[end]["step"], value if isinstance(value, str) else np.float32(value)]
        return found

    runs = tfkeep_json("events", "ls", case, "--all")["runs"]
    listed = {run["name"]: {tag["tag"]: entry(tag) for tag in run["tags"]} for run in runs}
    assert listed == expected_of(case)["runs"]
    theirs = loaded(case)
    assert as_float32(exported(case, "--all")) == as_float32(scalars_of(theirs))
    assert tfkeep_json("events", "verify", case)["sound"]

    if runs:
        tfkeep("events", "convert", case, "--all", "-o", tmp_path / "copy")
        np.testing.assert_equal(loaded(tmp_path / "copy"), {k: v for k, v in theirs.items() if v})


def test_lightnings_hyperparameters_are_listed():
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

    case = corpus_case("events", "lightning-hparams")
    trials = tfkeep_json("events", "ls", case)["trials"]
    assert trials
    for trial in trials:
        (path,) = (case / trial["run"]).glob("*tfevents*")
        values = [
            value for event in EventFileLoader(str(path)).Load() for value in event.summary.value
        ]
        session = next(value for value in values if value.tag.endswith("session_start_info"))
        hparams = parse_session_start_info_plugin_data(session.metadata.plugin_data.content).hparams
        assert trial["hparams"] == {name: v.ListFields()[0][1] for name, v in hparams.items()}


def test_a_tags_later_values_take_its_first_plugin_and_no_kind_hides_another(tmp_path):
    def tensor(step, values, shape=(), **more):
        dims = {"dim": [{"size": size} for size in shape]}
        value = {"tag": "x", "tensor": {"dtype": 2, "tensor_shape": dims, "double_val": values}}
        return Event(step=step, summary={"value": [value | more]})

    scalars = {"plugin_data": {"plugin_name": "scalars"}}
    histogram = Event(step=4, summary={"value": [{"tag": "x", "histo": {}}]})
    events = [tensor(0, [0.1], metadata=scalars), tensor(1, [0.2], [1]), tensor(2, [])]
    write_run(tmp_path / "in", *events, tensor(3, [1, 2], [2]), histogram, scalar("x", 5, 5))
    assert [row[2:] for row in exported(tmp_path / "in")] == [(0, 0.1), (1, 0.2), (2, 0), (5, 5)]
    tags = tfkeep_json("events", "ls", tmp_path / "in")["runs"][0]["tags"]
    assert {tag["kind"]: tag["points"] for tag in tags} == {"": 1, "histograms": 1, "scalars": 4}

    tfkeep(
        "events", "convert", tmp_path / "in", "--from-step=1", "--to-step=1", "-o", tmp_path / "cut"
    )
    assert loaded(tmp_path / "cut")["."]["x"][0] == "scalars"


def test_runs_are_found_behind_links_and_among_strays(tmp_path):
    path = write_run(tmp_path / "runs" / "lr=[1]" / ".hidden", scalar("x", 1, 1))
    write_run(tmp_path / "elsewhere", scalar("x", 2, 2))
    (tmp_path / "runs" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "runs" / "lr=[1]" / "loop").symlink_to(tmp_path / "runs")
    (tmp_path / "runs" / "broken").symlink_to("nowhere")
    (path.parent / f"._{path.name}").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    (path.parent / f"{path.name}.csv").write_text("Wall time,Step,Value\n")
    (path.parent / "events.out.tfevents.2").touch()

    assert [row[0] for row in exported(tmp_path / "runs")] == ["linked", "lr=[1]/.hidden"]
    assert ".csv: skipped" in tfkeep("events", "ls", tmp_path / "runs").stderr
    assert len(exported(tmp_path / "runs", "--run", "lr=[1]/.hidden")) == 1
    several = exported("runs/linked/", "./elsewhere", "elsewhere", cwd=tmp_path)
    assert [row[0] for row in several] == ["elsewhere", "runs/linked"]
    assert exported("-", input=gzip.compress(path.read_bytes())) == [(".", "x", 1, 1)]


@pytest.mark.parametrize("kept", [1, 11, 12, 20, RECORD - 1])
def test_a_torn_last_record_is_only_noted(tmp_path, kept):
    (tmp_path / "tfevents").write_bytes(SOUND[: 2 * RECORD + kept])
    assert [row[2] for row in exported(tmp_path)] == [1, 2]
    assert f"byte {2 * RECORD}: the last record" in tfkeep("events", "ls", tmp_path).stderr
    assert tfkeep_json("events", "verify", tmp_path)["files"][0]["unfinished_bytes"] == kept


@pytest.mark.parametrize("verb", ["ls", "export", "plot", "convert", "reduce", "extract"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such log folder"),
        (b"", "the log is empty"),
        (SOUND[:20], "byte 0: the file is cut short"),
        (b"run,tag,step\n" * 9, "not a file of TFRecords"),
        (framed(b"\n\x0c\n\n\n\x01a\x12\x05\x1a\x03\n\x01\x01"), "these records are not events"),
        (SOUND[:-9] + b"!" + SOUND[-8:], f"byte {2 * RECORD}: record 2 fails its payload checksum"),
        (SOUND + bytes(99), f"byte {3 * RECORD}: record 3 fails its length checksum"),
        (
            SOUND + framed(b"\x2a\x09cut"),
            f"byte {3 * RECORD}: record 3: the bytes are not an event",
        ),
    ],
    ids=["missing", "empty", "cut", "text", "examples", "flipped", "zeros", "malformed"],
)
def test_bad_input_gets_one_message_and_no_output(tmp_path, verb, content, message):
    path = tmp_path / "events.out.tfevents.1"
    if content is not None:
        path.write_bytes(content)
    output = [] if verb == "ls" else ["-o", tmp_path / "out"]
    error = error_of("events", verb, path, *output)
    assert str(path) in error and message in error
    assert set(tmp_path.iterdir()) <= {path}


def test_a_folder_with_no_log_and_a_pattern_with_no_match_are_errors(tmp_path):
    assert '"tfevents" in its name' in error_of("events", "ls", tmp_path)
    write_run(tmp_path / "adam", scalar("train/loss", 1, 1))
    assert 'did you mean "train/loss"' in error_of("events", "export", tmp_path, "--tag", "loss")
    assert 'no run matches "sgd*"' in error_of("events", "export", tmp_path, "--run", "sgd*")


def test_verify_locates_and_repair_leaves_out_what_stops_tensorboard(tmp_path):
    bad_tag = framed(scalar("é", 1, 1).SerializeToString().replace("é".encode(), b"\xff\xff"))
    flipped = SOUND[:20] + b"!" + SOUND[21:RECORD]
    (tmp_path / "in" / "run").mkdir(parents=True)
    (tmp_path / "in" / "run" / "tfevents").write_bytes(SOUND + flipped + SOUND + bad_tag + SOUND)
    (file,) = tfkeep_json("events", "verify", tmp_path / "in", status=1)["files"]
    assert [(fault["offset"], fault["bytes"]) for fault in file["faults"]] == [
        (3 * RECORD, RECORD),
        (7 * RECORD, len(bad_tag)),
    ]
    assert len(exported(tmp_path / "in", "--skip-damage")) == 9

    tfkeep("events", "repair", tmp_path / "in", "-o", tmp_path / "out", status=1)
    assert (tmp_path / "out" / "run" / "tfevents").read_bytes() == SOUND * 3
    repaired = tmp_path / "out" / "run" / "tfevents"
    assert tfkeep("events", "repair", repaired, "-o", "-", text=False).stdout == SOUND * 3
    assert "would ignore" in error_of("events", "repair", repaired, "-o", tmp_path / "log.pb")
    assert "in place" in error_of("events", "repair", repaired, "-o", repaired, "--force")


def test_a_compressed_log_is_a_finding_that_repair_mends(tmp_path):
    (tmp_path / "tfevents.gz").write_bytes(gzip.compress(SOUND))
    assert "is compressed" in tfkeep("events", "verify", tmp_path, status=1).stdout
    tfkeep("events", "repair", tmp_path / "tfevents.gz", "-o", tmp_path / "tfevents")
    assert (tmp_path / "tfevents").read_bytes() == SOUND


def test_names_stay_text_in_terminals_spreadsheets_and_json(tmp_path):
    tag = '=1+1,"\x1b[2J\n'
    write_run(tmp_path / "@run", scalar(tag, -1, -1))
    assert exported(tmp_path) == [("'@run", f"'{tag}", -1, -1)]
    assert "2 text cells" in tfkeep("events", "export", tmp_path).stderr
    assert exported(tmp_path, "--raw") == [("@run", tag, -1, -1)]
    assert json.loads(tfkeep("events", "export", tmp_path, "--json").stdout)["tag"] == tag
    for verb in (["ls"], ["export"], ["plot", "--height=3"], ["tail", "--idle=0"]):
        screen, terminal = pty.openpty()
        subprocess.run([BIN / "tfkeep", "events", *verb, tmp_path], stdout=terminal, check=True)
        shown = os.read(screen, 65536)
        os.close(screen)
        os.close(terminal)
        assert b"[2J" in shown and b"\x1b[2J" not in shown


def test_memory_does_not_grow_with_the_log(tmp_path):
    """Holding these 9 million points would take more than 256 MB."""
    piece = framed(*(scalar(f"t{i % 4}", i, i // 4) for i in range(1000))) * 100
    (tmp_path / "log" / "a").mkdir(parents=True)
    with (tmp_path / "log" / "a" / "tfevents").open("wb") as file:
        file.writelines([piece] * 90)
    write_run(tmp_path / "log" / "b", scalar("t0", 0, 0))
    for verb in (["ls"], ["export"], ["plot"], ["reduce", "-o", tmp_path / "out"]):
        assert peak_megabytes("events", *verb, tmp_path / "log") < 160, verb
    (tmp_path / "log" / "a" / "tfevents").unlink()


def test_ls_shows_last_and_best_values_and_trials():
    lines = tfkeep("events", "ls", TESTDATA / "events", "--tag", "loss").stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["RUN", "TAG", "KIND", "POINTS", "STEPS", "LAST", "MIN", "AT", "MAX", "AT"],
        ["version-1", "loss", "scalars", "5", "0..4", "34", "0", "0", "34", "4"],
        ["version-2", "loss", "scalars", "4", "0..3", "0.125", "0.125", "3", "0.5", "0"],
        ["2", "runs,", "1", "tag,", "9", "points"],
        [],
        ["RUN", "bias", "optimizer", "rate", "loss"],
        ["version-2", "true", "adam", "0.01", "0.125"],
    ]


def test_trials_take_the_metrics_of_the_runs_below_them_and_sort_by_one(tmp_path):
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb

    for name, loss in (("a", 3), ("b", float("nan")), ("c", 1)):
        session = hparams_pb({"name": name}).SerializeToString()
        event = Event()
        event.summary.ParseFromString(session)
        write_run(tmp_path / name, event)
        write_run(tmp_path / name / "validation", scalar("loss", 9, 0), scalar("loss", loss, 1))
    trials = tfkeep_json("events", "ls", tmp_path, "--sort", "validation/loss")["trials"]
    assert [(t["hparams"]["name"], t["metrics"]["validation/loss"]["value"]) for t in trials] == [
        ("c", 1),
        ("a", 3),
        ("b", "NaN"),
    ]


def test_hidden_files_are_scratch_and_hidden_folders_are_runs(tmp_path):
    for name in ["events.out.tfevents.1", ".events.out.tfevents.1.Xy3kQ"]:
        write_run(tmp_path / ".run", scalar("loss", 0.5, 1), name=name)
    assert exported(tmp_path) == [(".run", "loss", 1, 0.5)]
