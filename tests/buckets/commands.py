"""Running the command and Python on a bucket, and judging what they leave there."""

import os
import subprocess
import sys
import textwrap

import numpy as np

from tests.faults.scene import Result, finish, hear_signals
from tests.python.helpers import ENVIRONMENT
from tests.support import BIN

# Above the 6 MiB from which a file is sent in parts.
FLOATS_IN_TWO_PARTS = (6 << 18) + 1000


def start_program(bucket, words, **variables):
    hear_signals()
    return subprocess.Popen(
        list(map(str, words)),
        env=os.environ | bucket.environment | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def start(bucket, *words, **variables):
    return start_program(bucket, [BIN / "tfkeep", *words], **variables)


def start_python(bucket, code, *arguments, **variables):
    """The code finds the bucket's URL in `url`."""
    code = f"url = {bucket.url!r}\n{textwrap.dedent(code)}"
    words = [sys.executable, "-c", code, *arguments]
    return start_program(bucket, words, **ENVIRONMENT | variables)


def attempt(bucket, *words, **variables) -> Result:
    return finish(start(bucket, *words, **variables))


def output_of(process):
    result = finish(process)
    assert result.status == 0, result.stderr
    return result.stdout.decode()


def succeed(bucket, *words, **variables):
    return output_of(start(bucket, *words, **variables))


def run_python(bucket, code, *arguments, **variables):
    return output_of(start_python(bucket, code, *arguments, **variables))


def weights(version, floats=3):
    """Tensors that differ from version to version, and from place to place."""
    return {
        "a": np.arange(floats, dtype=np.float32) + version,
        "b": np.full(3, version, np.float32),
    }


def weights_file(folder, version, floats=3):
    path = folder / f"weights-{version}-{floats}.npz"
    np.savez(path, **weights(version, floats))
    return path


def version_of(tensors):
    """Of weights(), which they must equal throughout."""
    version = int(tensors["b"][0])
    assert tensors.keys() == {"a", "b"}
    for name, expected in weights(version, len(tensors["a"])).items():
        assert np.array_equal(tensors[name], expected), name
    return version


def leftovers(bucket, prefix=""):
    """Hidden objects and pending uploads."""
    hidden = [key for key in bucket.keys(prefix) if ".tfkeep-" in key]
    return hidden + [key for key in bucket.pending_uploads() if key.startswith(prefix)]


def is_change(request):
    return request.method not in ("GET", "HEAD")


def is_download(request):
    return "Range" in request.headers


def is_part(request):
    """Of an upload in parts. On Cloud Storage those are objects in a hidden folder."""
    name = request.query.get("name", "")
    return "partNumber" in request.query or "/" in name.partition(".tfkeep-partial-")[2]


def is_copy(request):
    return "x-amz-copy-source" in request.headers or "/rewriteTo/" in request.target
