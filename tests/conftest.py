import os

import pytest

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, imported only by the tests that need it."""
    import tensorflow

    return tensorflow
