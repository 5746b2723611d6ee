"""Users' text stays text: in a terminal, in SVG and CSV, and in the names of files."""

import csv
import json
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import tfkeep as library

from tests.faults.inputs import png, write_log
from tests.faults.scene import Scene, finish, snapshot
from tests.faults.verbs import Row
from tests.support import tfkeep

CONTROLS = "\x1b]0;title\x07\x1b[2J\r\x08\x7f\x9b"
TEXTS = [
    f"a{CONTROLS}b",
    "../../../escaped",
    "..",
    '</text><script>alert("&")</script>',
    "=1+cmd|' /c calc'!A0",
]
NAME = f"x{CONTROLS}y"

PRINTING = [
    *(f"info {name}" for name in ("bundle", "run", "data.tfrecord", "log", "table.csv", ".")),
    "ckpt ls bundle",
    "ckpt ls bundle --tree",
    "ckpt show bundle words",
    "ckpt show bundle a",
    "ckpt stats bundle",
    "ckpt diff bundle other",
    "ckpt verify run",
    "ckpt convert bundle -o ../out/c.npz --dry-run",
    "ckpt convert bundle -o ../out/c.safetensors",
    "ckpt average bundle other -o ../out/c",
    "ckpt apply bundle --gradients other --optimizer sgd --learning-rate 1 -o ../out/c",
    "ckpt history run",
    "ckpt prune run --keep 1 --dry-run",
    "ckpt watch run --count 1 --timeout 0",
    "records count data",
    "records show data --all",
    "records schema data",
    "records schema data --python",
    "records stats data",
    "records verify data",
    "records convert data -o - --format csv",
    "records convert data -o - --format jsonl",
    "records convert table.csv -o ../out/d.tfrecord",
    "records convert images -o ../out/d.tfrecord",
    "records extract data -o ../out/files --name-from text --feature text --feature ..",
    "records repair data.tfrecord -o -",
    "events ls log",
    "events ls log --hparams",
    "events export log",
    "events export log --wide",
    "events plot log",
    "events tail log --from-start --idle 0",
    "events verify log",
    "events repair log -o ../out/log",
    "events convert log -o ../out/log --rename-run *=../../../*",
    "events reduce log -o ../out/log",
    "events extract log -o ../out/files",
    "events log ../out -i table.csv",
]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A folder in which every name and value is one of TEXTS."""
    folder = tmp_path_factory.mktemp("hostile") / "1/2/3/in"
    tensors = {text: np.ones(2, np.float32) for text in TEXTS}
    library.save_checkpoint(folder / "bundle", tensors | {"words": np.array(TEXTS, object)})
    library.save_checkpoint(folder / "other", {text: np.zeros(3) for text in TEXTS[:2]})
    checkpoint = library.Checkpoint(w=np.ones(2))
    manager = library.CheckpointManager(checkpoint, folder / "run", checkpoint_name=NAME)
    manager.save()
    manager.save()
    columns = {text: TEXTS for text in ["text", *TEXTS]}
    library.write_examples(folder / "data.tfrecord", columns)
    library.write_examples(folder / "data" / f"{NAME}.tfrecord", columns)
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["step", *TEXTS], [1, 1, 2, 3, 4, TEXTS[0]]])
    (folder / "images" / NAME).mkdir(parents=True)
    (folder / "images" / NAME / f"{NAME}.png").write_bytes(png(1))
    for run in (NAME, TEXTS[4].replace("/", ""), "<script>"):
        write_log(folder / "log" / run, [1, 2], tag=TEXTS[0], text=TEXTS[0])
        with library.SummaryWriter(folder / "log" / run) as writer:
            for text in TEXTS:
                writer.add_scalar(text, 1, 1)
                writer.add_text(text + "/..", text, 1)
            writer.add_hparams({TEXTS[0]: TEXTS[0]}, {TEXTS[0]: 1.0}, run_name="trial")
    return folder


def in_a_terminal(words, folder):
    leader, follower = pty.openpty()
    process = subprocess.Popen(
        [*Scene(folder).program, *words], cwd=folder, stdout=follower, stderr=follower
    )
    os.close(follower)
    shown = b""
    with os.fdopen(leader, "rb", buffering=0) as terminal:
        try:
            while piece := terminal.read(65536):
                shown += piece
        except OSError:  # How a terminal tells that the program has closed it.
            pass
    return finish(process).status, shown.decode()


@pytest.mark.parametrize("line", PRINTING)
def test_no_control_character_reaches_a_terminal_and_no_file_leaves_the_output(hostile, line):
    top = hostile.parents[3]
    Scene(hostile.parent).lay_out({})
    before = snapshot(top, "")
    status, shown = in_a_terminal(Row(line).words(), hostile)
    assert status in (0, 1) or re.search("show bundle a|average|apply|info", line), shown
    # Colours, line ends, and the progress bar that a slow run shows.
    ours = r"\x1b\[\d+m|\r\n|\r\x1b\[\d?K|\r\x1b\[\?7l|\x1b\[K\x1b\[\?7h"
    assert shown and not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", re.sub(ours, "", shown)), shown
    new = snapshot(top, "").keys() - before.keys()
    assert all("1/2/3/out" in name for name in new), new


def test_svg_holds_them_as_text(hostile, tmp_path):
    tfkeep("events", "plot", hostile / "log", "-o", tmp_path / "plot.svg")
    picture = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert not any(element.tag.endswith("script") for element in picture.iter())
    assert {TEXTS[3], "<script>"} <= set(picture.itertext())


@pytest.mark.parametrize(
    "line",
    ["records convert data -o - --format csv", "events export log", "events export log --wide"],
)
def test_csv_holds_no_formula(hostile, line):
    result = tfkeep(*line.split(), cwd=hostile, text=False)
    cells = [cell for row in csv.reader(result.stdout.decode().split("\n")) for cell in row]
    assert "'" + TEXTS[4] in cells and not any(cell.startswith("=") for cell in cells)
    assert b"--raw" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "ckpt ls bundle",
        "ckpt stats bundle",
        "records show data",
        "records schema data",
        "records stats data",
        "events ls log",
        "events export log",
    ],
)
def test_json_is_exact(hostile, line):
    output = tfkeep(*line.split(), "--json", cwd=hostile).stdout
    documents = output.splitlines() if "export" in line else [output]
    exact = json.dumps([json.loads(each) for each in documents])
    assert all(json.dumps(text) in exact for text in TEXTS)
