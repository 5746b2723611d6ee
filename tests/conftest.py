import os
import sys

import pytest

from tests.buckets.servers.environment import confine_to_loopback

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
confine_to_loopback()
pytest.register_assert_rewrite("tests.support", "tests.storage.twins", "tests.buckets.commands")


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, imported only by the tests that need it."""
    import tensorflow

    return tensorflow


@pytest.fixture(scope="session")
def torch():
    """PyTorch, which has an environment of its own."""
    from tests.python.helpers import PYTORCH

    sys.path.append(str(PYTORCH))
    import torch

    return torch


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The folders `old` and `new`, which the rows of tests/faults/verbs.py read."""
    from tests.faults.inputs import make_inputs

    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder / "old", 0, rows=5)
    make_inputs(folder / "new", 1)
    return folder
