import sys

import pytest

from tests.python.helpers import PYTORCH


@pytest.fixture(scope="session")
def torch():
    """PyTorch, which has an environment of its own."""
    sys.path.append(str(PYTORCH))
    import torch

    return torch
