import os

import pytest

from tests.buckets.servers.environment import confine_to_loopback

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
confine_to_loopback()
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, imported only by the tests that need it."""
    import tensorflow

    return tensorflow
