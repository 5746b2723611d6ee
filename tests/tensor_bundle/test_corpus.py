import base64

import numpy as np
import pytest

from tests.support import corpus_cases, expected_of, tfkeep, tfkeep_json
from tests.support.checkpoints import digest, load

pytestmark = pytest.mark.parametrize("case", corpus_cases("checkpoints"))


def as_bytes(value):
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


def test_is_listed_as_tensorflow_lists_it_from_any_of_its_names(case):
    expected = expected_of(case)
    prefix = case / expected["path"]
    for path in [case, prefix, *prefix.parent.glob(prefix.name + ".*")]:
        listed = tfkeep_json("ckpt", "ls", path)["tensors"]
        assert {tensor["name"]: (tensor["dtype"], tensor["shape"]) for tensor in listed} == {
            name: (tensor["dtype"], tensor["shape"]) for name, tensor in expected["tensors"].items()
        }
    assert tfkeep_json("ckpt", "verify", case)["sound"]


def test_shows_the_values_that_tensorflow_reads(case):
    for name, expected in expected_of(case)["tensors"].items():
        values = np.array(tfkeep_json("ckpt", "show", case, name)["values"], object)
        if expected["dtype"] == "string":
            array = np.array([as_bytes(value) for value in values.flat], object)
        else:
            array = values.astype(expected["dtype"])
        assert digest(array) == expected["sha256"], name


@pytest.mark.parametrize("through", [None, "model.safetensors", "model.npz"])
def test_is_saved_again_for_tensorflow_with_the_same_hashes(case, through, tf, tmp_path):
    source = case
    if through:
        source = tmp_path / through
        tfkeep("ckpt", "convert", case, "-o", source)
    tfkeep("ckpt", "convert", source, "-o", tmp_path / "again", "--shards", 2)
    assert {name: digest(array) for name, array in load(tf, tmp_path / "again").items()} == {
        name: tensor["sha256"] for name, tensor in expected_of(case)["tensors"].items()
    }
