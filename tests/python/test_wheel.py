"""Installing with pip, from outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow
import pytest

from tests.buckets.servers.web import WebServer
from tests.support import ROOT, TESTDATA

TOOLS = Path(sys.executable).parent
JOBS = """
import numpy as np, ml_dtypes, tfkeep
tfkeep.save_checkpoint("c", {"w": np.ones(2, ml_dtypes.bfloat16)})
with tfkeep.SummaryWriter("log") as writer:
    writer.add_scalar("loss", 0.5, 3, 1000)
    writer.add_image("image", np.zeros((3, 2, 2)))
print(tfkeep.load_checkpoint("c").get_tensor("w"), next(tfkeep.read_examples("t"))["a"].tolist())
"""


def run(*command, status=0, **options):
    # Python would call the compiler by another name than build/ does, and ccache would not hit.
    options.setdefault("env", {"CXX": "c++"} | os.environ | {"PYTHONPATH": ""})
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def environment(folder, *arguments):
    """A clean environment, with what pip installs for `arguments`."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(TOOLS / "pip", "--python", folder / "bin/python", "install", "--no-compile", *arguments)
    return folder


def check_the_main_jobs(folder):
    (folder / "t.csv").write_text("a\n7\n")
    run(folder / "bin/tfkeep", "records", "convert", "t.csv", "-o", "t", cwd=folder)
    assert run(folder / "bin/python", "-c", JOBS, cwd=folder) == "[1 1] [[7]]\n"
    assert ".,loss,3,1000,0.5" in run(folder / "bin/tfkeep", "events", "export", "log", cwd=folder)
    assert "sound" in run(folder / "bin/tfkeep", "ckpt", "verify", TESTDATA / "weights/model.keras")
    with WebServer(folder) as server:
        assert "bfloat16" in run(folder / "bin/tfkeep", "ckpt", "ls", f"{server.url}/c")
        code = f"import tfkeep; print(tfkeep.count_records('{server.url}/t'))"
        assert run(folder / "bin/python", "-c", code) == "1\n"


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """An environment installed from a git URL of the working tree, and the wheel that pip built."""
    folder = tmp_path_factory.mktemp("pip")
    source = folder / "source"
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    for words in ("init", "add .", "-c user.name=test -c user.email= commit -m test"):
        run("git", *words.split(), cwd=source)
    # pip keeps the wheel of a URL that names a commit.
    url = f"git+file://{source}@{run('git', 'rev-parse', 'HEAD', cwd=source).strip()}"
    installed = environment(folder / "environment", "--cache-dir", folder / "cache", url)
    (wheel,) = (folder / "cache").rglob("tfkeep-*.whl")
    return installed, wheel


def test_pip_installs_from_git(from_git):
    folder, _ = from_git
    check_the_main_jobs(folder)
    (package,) = folder.glob("lib/*/site-packages/tfkeep")
    assert (package / "py.typed").exists() and "def ApplyAdam(" in (
        package / "_core.pyi"
    ).read_text()


def test_the_repaired_wheel_is_self_contained(from_git, tmp_path):
    left_out = ["libarrow", "libparquet", "libcurl", "libcrypto"]
    repair = ["repair", *(f"--exclude={name}.so.*" for name in left_out)]
    path = {"PATH": f"{TOOLS}:{os.defpath}"}
    run(TOOLS / "auditwheel", *repair, "-w", tmp_path, from_git[1], env=path)
    folder = environment(tmp_path / "environment", *tmp_path.glob("*manylinux*.whl"))
    check_the_main_jobs(folder)

    (package,) = folder.glob("lib/*/site-packages/tfkeep")
    for binary in package / "tfkeep", *package.glob("_core*.so"):
        lines = [line.split() for line in run("ldd", binary).splitlines() if "=>" in line]
        outside = {words[0].split(".")[0] for words in lines if str(folder) not in words[2]}
        assert outside <= {"libc", "libm", "libstdc++", "libgcc_s", "libz"}

    convert = folder / "bin/tfkeep", "records", "convert", "t", "-o", "t.parquet"
    assert "tfkeep[parquet]" in run(*convert, status=2, cwd=folder)
    (package.parent / "pyarrow").symlink_to(pyarrow.__path__[0])
    run(*convert, cwd=folder)
    code = "import tfkeep; print(tfkeep.convert_records('t.parquet', 'back').records)"
    assert run(folder / "bin/python", "-c", code, cwd=folder) == "1\n"


def test_a_missing_library_stops_the_build_with_the_line_that_installs_it(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("leveldb", "CLI11")]
    output = run("cmake", "-S", ROOT, "-B", tmp_path, *hidden, status=1)
    assert "sudo apt-get install libleveldb-dev libcli11-dev\n" in output
