"""`events log`, judged by what TensorBoard then reads."""

import gzip
import json
import signal
import subprocess

import numpy as np
import pytest

from tests.events.logs import loaded, scalars_of
from tests.support import BIN, TESTDATA, corpus_case, error_of, tfkeep

EXPECTED = [(".", "eval/acc", 20, 1), (".", "loss", 10, 0.5), (".", "loss", 20, -0.25)]


def test_a_shell_script_logs_and_resumes(tmp_path):
    for step in range(12):
        assert not tfkeep("events", "log", tmp_path, f"a=b={step}", "--step", step).stderr
    tfkeep("events", "log", tmp_path, "a=b=-inf", "c=1e3", "--step=10", "--resume-step=10")
    points = [row[1:] for row in scalars_of(loaded(tmp_path, purge=True))]
    assert points == [*(("a=b", i, i) for i in range(10)), ("a=b", 10, -np.inf), ("c", 10, 1000)]


@pytest.mark.parametrize(
    "words", [["x=1"], ["x=", "--step=1"], ["x=1e39", "--step=1"], ["--step=1"]]
)
def test_bad_words_log_nothing(tmp_path, words):
    error_of("events", "log", tmp_path / "run", *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (b"step,loss,eval/acc\n10,0.5,\n20,-0.25,1\n", []),
        (b"\xef\xbb\xbfRun 3\r\n\r\nStep; loss ;eval/acc\r\n10.0; .5;NA\r\n20;-2.5E-1;TRUE", []),
        (b"n\tloss\teval/acc\n10\t0,5\t\n20\t-0,25\t1\n", ["--step-column=n", "--decimal=,"]),
        (
            gzip.compress(b"epoch,loss,eval/acc,day\n10,0.5,,2024-01-01\n20,-0.25,1,2024-01-02\n"),
            [],
        ),
        (
            "step,tag,value\n10,loss,.5\n20,loss,-.25\n20,eval/acc,1".encode("utf-16"),
            ["--encoding=utf-16"],
        ),
        (b'{"step":10,"loss":0.5,"eval":null}\n{"step":20,"loss":-0.25,"eval":{"acc":true}}', []),
        (b'[{"step":10,"loss":0.5,"x":9},{"step":20,"loss":-0.25,"eval/acc":1}]', ["--skip=x"]),
        (
            b'{"step":10,"loss":0.5}\nsaving\n{"step":20,"loss":-0.25,"eval/acc":1}',
            ["--skip-bad-rows"],
        ),
        (b"key,value,step\nloss,.5,10\nloss,-.25,20\neval/acc,1,20\n", []),
        (b"m,value,step\nloss,.5,10\nloss,-.25,20\neval/acc,1,20\n", ["--tag-column=m"]),
        (b'{"env":"x"}\n{"iter":10,"loss":0.5}\n{"iter":20,"loss":-0.25,"eval/acc":1}', []),
    ],
    ids=["plain", "excel", "comma", "gzip", "long", "nested", "array", "noise", "key", "m", "env"],
)
def test_tables_as_people_save_them(tmp_path, table, options):
    (tmp_path / "table").write_bytes(table)
    tfkeep("events", "log", tmp_path / "file", "--input", tmp_path / "table", *options)
    tfkeep("events", "log", tmp_path / "pipe", *options, input=table, text=False)
    assert scalars_of(loaded(tmp_path / "file")) == EXPECTED
    assert scalars_of(loaded(tmp_path / "pipe")) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "no header and no rows"),
        ("step,name\n1,a\n", "no number to log"),
        ('step,x\n1,"0,5"\n', 'line 2: "0,5" in the column "x" is not a plain number'),
        ("step,x\n1,12%\n", 'line 2: "12%"'),
        ("step,x\n1,1\n2,oops\n", 'line 3: "oops"'),
        ("step,x\n1,failed\n2,1\n", 'line 3: "1" in the column "x" is a number, but line 2'),
        ('# run 3\n{"x":1}\n', "line 1: the row is not"),
        ("step,x\n1,1\n1.5,1\n", 'line 3: "1.5" in the column "step" is not a whole number'),
        ("step,x\n1,1\n1.000,1\n", 'line 3: "1.000"'),
        ("step,x\n1,1\n,1\n", 'line 3: the row has no "step"'),
        ("step,x\n1,1\n2,1e39\n", "beyond float32"),
        ("step,what,value\n1,a,1\n2,a,2\n1,b,3\n", "--tag-column"),
        ("epoch,phase,loss\n1,train,1\n1,val,2\n", "--tag-column"),
        ("fold,epoch,loss\n0,0,1\n0,1,.5\n1,0,2\n1,1,.7\n", 'column "fold" changes'),
        ("epoch,loss,fold\n0,.5,0\n0,.7,1\n1,.4,0\n", 'column "fold" changes'),
        ("lr,step,loss\n.1,0,1\n.1,1,.5\n.2,0,2\n", 'column "lr" changes'),
        ("step,tag,value,seed\n0,a,1,7\n1,a,2,7\n0,b,1,7\n0,a,3,8\n", 'column "seed" changes'),
        ("step,tag,value,phase\n1,a,1,x\n1,b,1,x\n1,a,2,y\n", 'column "phase" changes'),
        ("step,x\n1,1\nstep,x\n2,1\n", "--skip-bad-rows"),
        ('{"x":1}\n{"x":2}\n{"x":3,"step":9}', 'line 2: the row has no "step"'),
        ('{"x":1}\n{"x":\n{"x":1}', "line 2"),
    ],
)
def test_a_bad_file_logs_nothing_and_names_its_line(tmp_path, table, message):
    (tmp_path / "table").write_text(table)
    assert message in error_of("events", "log", tmp_path / "run", "-i", tmp_path / "table")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("options", [[], ["--json"], ["--wide"], ["--wide", "--json"]])
def test_an_export_comes_back_as_it_was(tmp_path, options):
    table = tfkeep("events", "export", TESTDATA / "events", "--tag=loss", *options).stdout
    tfkeep("events", "log", tmp_path, input=table)
    assert tfkeep("events", "export", tmp_path, *options).stdout == table


def test_settings_above_the_first_step_are_counted_and_not_logged(tmp_path):
    (tmp_path / "log").write_text('{"seed":42}\n{"epoch":1,"iter":50,"loss":2}\n')
    done = tfkeep("events", "log", tmp_path / "run", "-i", tmp_path / "log")
    assert "left out 1 number" in done.stderr
    assert scalars_of(loaded(tmp_path / "run")) == [(".", "epoch", 50, 1), (".", "loss", 50, 2)]


def test_a_column_of_phases_names_the_curves_of_every_column(tmp_path):
    table = "epoch,phase,loss,acc\n1,train,1,2\n1,val,3,4\n"
    tfkeep("events", "log", tmp_path, "--tag-column=phase", input=table)
    expected = {"train/acc": 2, "train/loss": 1, "val/acc": 4, "val/loss": 3}
    assert scalars_of(loaded(tmp_path)) == [(".", tag, 1, each) for tag, each in expected.items()]
    assert '"stage"' in error_of("events", "log", tmp_path, "--tag-column=stage", input="x\n1\n")


@pytest.mark.parametrize(
    "table",
    [
        "step,mode,lr,loss,acc\n1,train,0.5,1,\n1,val,0.5,,2\n",
        "step,day,loss\n1,2027-01-01,1\n2,2027-01-02,2\n2,2027-01-03,3\n",
    ],
)
def test_text_that_tells_no_curves_apart_is_left_out(tmp_path, table):
    assert "text cells" in tfkeep("events", "log", tmp_path, input=table).stderr


def test_each_run_of_mlflows_table_gets_its_folder(tmp_path):
    tfkeep("events", "log", tmp_path, input="run_id,key,value,step\na,loss,1,0\nb,loss,2,0\n")
    assert scalars_of(loaded(tmp_path)) == [("a", "loss", 0, 1), ("b", "loss", 0, 2)]


def test_blank_rows_are_counted_and_a_quoted_one_is_a_step(tmp_path):
    done = tfkeep("events", "log", tmp_path, input='a,b\n1,\n,\n,""\n2,\n')
    assert "1 blank row" in done.stderr
    assert scalars_of(loaded(tmp_path)) == [(".", "a", 0, 1), (".", "a", 2, 2)]


def test_steps_may_have_their_thousands_set_apart(tmp_path):
    tfkeep("events", "log", tmp_path, input="step;loss\n2\u00a0000;0,5\n")
    assert scalars_of(loaded(tmp_path)) == [(".", "loss", 2000, 0.5)]


def test_a_real_training_history(tmp_path):
    (path,) = corpus_case("tables", "training-history-jsonl").glob("*.jsonl")
    notes = tfkeep("events", "log", tmp_path, "-i", path).stderr
    assert 'in the column "examples/captions"' in notes
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    found = {(tag, step): value for _, tag, step, value in scalars_of(loaded(tmp_path))}
    for row in rows:
        for name in row.keys() - {"_step", "_timestamp", "examples"}:
            assert found[name, row["_step"]] == np.float32(row[name])


@pytest.mark.parametrize(
    ("header", "row"), [("step,training_loss\n", "{0},{0}\n"), ("", '{{"step": {0}, "x": {0}}}\n')]
)
def test_each_row_of_a_slow_pipe_shows_at_once(tmp_path, header, row):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen([BIN / "tfkeep", "events", "log", tmp_path], **pipes) as log,
        subprocess.Popen(
            [BIN / "tfkeep", "events", "tail", tmp_path, "--json", "--idle=30"], **pipes
        ) as tail,
    ):
        log.stdin.write(header)
        for step in (1, 2):
            log.stdin.write(row.format(step))
            assert json.loads(tail.stdout.readline())["value"] == step
        tail.terminate()
        log.send_signal(signal.SIGINT)
        assert log.wait() == -signal.SIGINT


def test_a_column_of_numbers_can_name_the_curves(tmp_path):
    table = "fold,epoch,loss,size\n0,0,1,80\n0,1,2,80\n1,0,3,81\n1,1,4,81\n"
    tfkeep("events", "log", tmp_path, "--tag-column=fold", input=table)
    losses = [point[1:] for point in scalars_of(loaded(tmp_path)) if "loss" in point[1]]
    assert losses == [("0/loss", 0, 1), ("0/loss", 1, 2), ("1/loss", 0, 3), ("1/loss", 1, 4)]


def test_a_resumed_run_is_one_curve(tmp_path):
    table = "step,lr,hits,loss\n0,.5,1,4\n1,.5,2,3\n2,.5,3,2\n1,.5,4,1\n"
    tfkeep("events", "log", tmp_path, input=table)
    assert [point[2] for point in scalars_of(loaded(tmp_path)) if point[1] == "loss"] == [
        0,
        1,
        2,
        1,
    ]
