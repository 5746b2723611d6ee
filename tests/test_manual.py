"""The commands in the README and the manual run, and print what they are shown to print."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import BIN, ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.fixture
def run_line(tmp_path):
    for name in ["scripts", "build", "examples", "testdata"]:
        (tmp_path / name).symlink_to(ROOT / name)

    def run(line):
        command = [
            "bash",
            "-o",
            "pipefail",
            "-c",
            f"PATH={BIN}:{Path(sys.executable).parent}:$PATH; {line}",
        ]
        result = subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert result.returncode == 0, (line, result.stdout)
        return result.stdout

    return run


def test_the_readmes_three_jobs(run_line):
    steps = "".join(blocks("README.md", "console")).split("$ ")[1:]
    assert len(steps) >= 6
    for step in steps:
        line, *shown = step.splitlines()
        printed = run_line(line).splitlines()
        assert [text for text in shown if text != "…" and text not in printed] == [], printed


def test_the_readme_shows_the_example_program_as_it_is():
    assert blocks("README.md", "cpp")[0] == (ROOT / "examples/log_scalars.cc").read_text()


def test_the_training_pages_commands(run_line):
    (block,) = blocks("docs/training.md", "sh")
    assert "model.ckpt-1500" in [run_line(line) for line in block.splitlines()][-1]


def test_the_checkpoint_pages_commands(run_line):
    (block,) = blocks("docs/checkpoints.md", "sh")
    assert "would write 5 tensors" in [run_line(line) for line in block.splitlines()][-1]
