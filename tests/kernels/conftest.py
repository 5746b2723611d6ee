import pytest

from bench.kernels.cases import run_cases
from tests.support import BIN


@pytest.fixture
def ours(tmp_path):
    """Runs a list of cases in tfkeep."""
    return lambda cases: run_cases(BIN / "run_cases", tmp_path, cases)
