import os
import subprocess
import sys
import textwrap
from collections import deque

import numpy as np

from tests.support import BUILD, ROOT

(PYTORCH,) = (ROOT / ".venv/pytorch/lib").glob("python*/site-packages")
PYTHONPATH = f"{BUILD / 'python'}:{PYTORCH}"
ENVIRONMENT = {"PYTHONPATH": PYTHONPATH}
if runtime := os.environ.get("TFKEEP_SANITIZER_RUNTIME"):
    # Python keeps memory at exit, and its own allocator would hide a use after free.
    options = os.environ["ASAN_OPTIONS"] + ":detect_leaks=0"
    ENVIRONMENT |= {"LD_PRELOAD": runtime, "ASAN_OPTIONS": options, "PYTHONMALLOC": "malloc"}


def python(code, *arguments, status=0, **options):
    """Run code in a new interpreter that can import tfkeep and PyTorch."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=200,
        **options,
    )
    assert result.returncode == status, f"status {result.returncode}\n{result.stderr}"
    return result


def assert_same(actual, expected):
    """Equal in dtype, shape and bits."""
    actual, expected = (
        np.asarray(each, object if isinstance(each, bytes) else None) for each in (actual, expected)
    )
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def assert_same_state(actual, expected):
    """Nested state that is equal in its types, its order and its bits."""
    assert type(actual) is type(expected)
    torch = sys.modules.get("torch")
    if torch and isinstance(expected, torch.Tensor):
        traits = ("dtype", "shape", "layout", "requires_grad")
        assert [getattr(actual, each) for each in traits] == [
            getattr(expected, each) for each in traits
        ]
        actual, expected = (
            torch.cat([each.detach().to_dense().reshape(-1)]).view(torch.uint8)
            for each in (actual, expected)
        )
        assert actual.equal(expected)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        assert_same(actual, expected)
    elif isinstance(expected, dict):
        assert_same_state(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple | deque):
        for pair in zip(actual, expected, strict=True):
            assert_same_state(*pair)
    else:
        assert actual == expected


class Box:
    """The least object that has a state dict."""

    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state
