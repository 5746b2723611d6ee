"""The scripts, and the shell's view of the command."""

import os
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import BIN, ROOT, error_of, run, shell, tfkeep, tfkeep_json


def test_run_is_silent_once_built_and_leaves_stdin_to_the_command(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n2\n")
    result = shell(
        f"cat t.csv | {ROOT}/scripts/run records convert - -o - 2>/dev/null"
        f" | {ROOT}/scripts/run records count - --json",
        cwd=tmp_path,
    )
    assert result.stdout.startswith('{"records":2') and result.stderr == ""


def test_the_parquet_module_is_set_up_only_for_parquet_whatever_its_name(tmp_path):
    setup = tmp_path / "setup"
    setup.write_text(f"#!/bin/sh\ncat\necho noise\ntouch {tmp_path}/ran\n")
    setup.chmod(0o755)
    (tmp_path / "t.csv").write_text("a\n1\n")
    pq.write_table(pa.table({"a": [1]}), tmp_path / "t.bin")
    convert = f"TFKEEP_PARQUET_SETUP={setup} {BIN}/tfkeep records convert - -o - --format csv"
    for name, is_parquet in [("t.csv", False), ("t.bin", True)]:
        assert shell(f"cat {name} | {convert}", cwd=tmp_path).stdout == "a\n1\n"
        assert (tmp_path / "ran").exists() == is_parquet


@pytest.fixture
def mock_system(tmp_path):
    """Runs install_packages on a system where only g++ is installed, and gives what it ran."""
    tools = {
        "dpkg-query": "echo installed g++; echo not-installed cmake",
        "apt-get": f'echo "$*" >>{tmp_path}/log',
        "sudo": '"$@"',
    }
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "log").touch()
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")

    def install(is_debian):
        script = (
            f"source scripts/setup.sh; is_debian_12() {{ {is_debian}; }}; install_packages build"
        )
        result = shell(script, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.defpath}"})
        return result.stderr, (tmp_path / "log").read_text().split()

    return install


def test_set_up_says_what_it_installs_and_installs_only_that(mock_system):
    said, ran = mock_system("true")
    assert "installing with apt-get" in said and "libisal-dev" in said
    assert {"update", "install", "cmake", "libisal-dev"} <= set(ran) and "g++" not in ran


def test_set_up_only_lists_what_another_system_needs(mock_system):
    said, ran = mock_system("false")
    assert "libisal-dev" in said and ran == []


def verbs(*words):
    choices = tfkeep("completion", "--after", " ".join(words)).stdout.split()
    if choices[0].startswith("-"):
        return [words]
    return [verb for choice in choices for verb in verbs(*words, choice)]


def test_each_verb_has_examples_that_use_only_its_own_options():
    for words in verbs():
        text = tfkeep(*words, "--help").stdout
        options, examples = text.split("Examples:")
        lines = [line for line in examples.splitlines() if " ".join(["tfkeep", *words]) in line]
        assert lines, words
        for line in lines:
            own = line.split(" ".join(words), 1)[1].split("|")[0]
            assert set(re.findall(r"--[a-z-]+", own)) <= set(re.findall(r"--[a-z-]+", options)), (
                line
            )


def test_bad_usage_gets_one_line_that_points_to_the_help():
    assert "see `tfkeep ckpt ls --help`" in error_of("ckpt", "ls")
    assert "needs a command: ls, show" in error_of("ckpt")
    assert "--keep takes a whole number" in error_of("ckpt", "prune", ".", "--keep", "-1")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ck", "ckpt"), ("ckpt s", "show stats"), ("ckpt ls x --tr", "--tree"), ("ckpt ls ''", "")],
)
def test_bash_completes_verbs_and_options_and_leaves_files_to_the_shell(typed, offered):
    script = f"""source <({BIN}/tfkeep completion bash); COMPREPLY=(); COMP_WORDS=(tfkeep {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tfkeep {BIN}/tfkeep || true; echo "${{COMPREPLY[*]}}" """
    assert shell(script).stdout.strip() == offered


def test_the_checkpoint_example_resumes(tmp_path):
    assert [run("save_checkpoints", cwd=tmp_path).stdout for _ in range(2)] == [
        "saved step 5\n",
        "saved step 10\n",
    ]
    history = tfkeep_json("ckpt", "history", tmp_path / "runs/first")["checkpoints"]
    assert [row["step"] for row in history] == [2, 8, 9, 10]
