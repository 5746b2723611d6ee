"""The examples in the README and the manual run, and print what they are shown to print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.helpers import PYTHONPATH
from tests.support import BIN, ROOT, shell

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
# Those that need more than a folder of their own are run by test_wheel and test_spark.
RUN_ELSEWHERE = re.compile(r"pip wheel|tfkeep\.spark")


def blocks(page, languages):
    """Each block of those languages, as a pair of its language and its text."""
    found = re.findall(rf"^```({languages})\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return [block for block in found if not RUN_ELSEWHERE.search(block[1])]


def pages_with(languages):
    return [page for page in PAGES if blocks(page, languages)]


@pytest.fixture
def run_here(tmp_path):
    for name in ["scripts", "build", "examples", "testdata"]:
        (tmp_path / name).symlink_to(ROOT / name)
    path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run(script, **options):
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "PYTHONPATH": PYTHONPATH},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        assert result.returncode == 0, (script, result.stdout)
        return result.stdout.splitlines()

    return run


@pytest.mark.parametrize("page", pages_with("sh|console|python"))
def test_commands_and_python(page, run_here):
    for language, text in blocks(page, "sh|console"):
        for step in re.split(r"^\$ ", text, flags=re.M)[1:] if language == "console" else []:
            line, *shown = step.splitlines()
            printed = run_here(line)
            assert [each for each in shown if each != "…" and each not in printed] == [], printed
        if language == "sh":
            run_here(text)
    if program := "\n".join(text for _, text in blocks(page, "python")):
        shown = re.findall(r"print\(.*\)  # (.*)", program)
        assert run_here("python -W ignore -", input=program) == shown


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_cpp(page, run_here, tmp_path):
    """A page's blocks are a whole program, or the body of one."""
    text = "\n".join(text for _, text in blocks(page, "cpp"))
    if "int main(" not in text:
        include = re.compile(r"^#include .*\n", re.M)
        text = f"{''.join(include.findall(text))}int main() {{\n{include.sub('', text)}}}\n"
    (tmp_path / "main.cc").write_text(text)
    run_here("g++ main.cc $(tfkeep config --cflags --libs)")
    assert run_here("./a.out") == re.findall(r"// Prints (.*)", text)


def test_the_readme_shows_the_example_program_as_it_is():
    assert blocks("README.md", "cpp")[0][1] == (ROOT / "examples/log_scalars.cc").read_text()


def test_the_command_reference_is_current():
    current = shell(f"{ROOT}/scripts/reference").stdout
    assert (ROOT / "docs/commands.md").read_text() == current, "run scripts/reference"


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / page).read_text())
    assert [each for each in targets if not (ROOT / page).parent.joinpath(each).exists()] == []
