"""What the Python tests share: running the command, and finding test files."""

import contextlib
import json
import os
import pty
import subprocess
import termios
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TFKEEP_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
TESTDATA = ROOT / "testdata"
CORPUS = ROOT.parent / "shared" / "corpus"


def run(program, *arguments, status=0, **options):
    """Run a built program, and check its exit status. Pass text=False for bytes."""
    options.setdefault("text", True)
    result = subprocess.run(
        [BIN / program, *map(str, arguments)], capture_output=True, timeout=300, **options
    )
    assert result.returncode == status, result.stderr
    return result


def shell(script, **options):
    """Run a bash script that must succeed."""
    command = ["bash", "-euo", "pipefail", "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def tfkeep(*arguments, **options):
    return run("tfkeep", *arguments, **options)


def tfkeep_json(*arguments, **options):
    """The output of a verb given --json, which must be strictly valid."""
    output = tfkeep(*arguments, "--json", **options).stdout
    return json.loads(output, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def error_of(*arguments, **options):
    """The message of a verb that must fail with exit status 2 and one line on stderr."""
    lines = tfkeep(*arguments, status=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def terminal_lines(*arguments, columns=80, status=0):
    """What the command prints on a terminal of that width."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    command = [BIN / "tfkeep", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=theirs, env=os.environ | {"NO_COLOR": "1"})
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # A terminal ends with an error.
        while chunk := os.read(ours, 65536):
            output += chunk
    os.close(ours)
    assert process.wait() == status
    return output.decode().splitlines()


def peak_megabytes(*arguments, **options):
    """The most memory that a successful run of the command used."""
    if os.environ.get("TFKEEP_SANITIZED"):
        pytest.skip("a sanitizer has memory of its own")
    # A child of this process would inherit its peak, TensorFlow included; time(1) is small.
    command = ["/usr/bin/time", "-f", "%M", BIN / "tfkeep", *map(str, arguments)]
    result = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return int(result.stderr.splitlines()[-1]) / 1024


def corpus_cases(kind, pattern="*"):
    """Parameters for each case folder of that kind in the corpus of real files."""
    if not CORPUS.is_dir():
        assert not os.environ.get("TFKEEP_REQUIRE_CORPUS"), f"the corpus is not at {CORPUS}"
        return [pytest.param(None, marks=pytest.mark.skip(f"the corpus is not at {CORPUS}"))]
    cases = sorted((CORPUS / kind).glob(pattern))
    assert cases, f"the corpus has no {kind}/{pattern}"
    return [pytest.param(case, id=case.name) for case in cases]


def corpus_case(kind, name):
    """One case folder; skips the test where the corpus is absent."""
    (parameter,) = corpus_cases(kind, name)
    return parameter.values[0] or pytest.skip(f"the corpus is not at {CORPUS}")


def expected_of(case):
    return json.loads((case / "expected.json").read_text())
