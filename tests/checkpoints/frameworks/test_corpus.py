"""Real files of Keras and PyTorch, from many versions and writers."""

import hashlib
import re

import pytest

from tests.checkpoints.frameworks.helpers import convert, read, roles
from tests.support import corpus_case, corpus_cases, expected_of, tfkeep


@pytest.mark.parametrize("case", corpus_cases("weights"))
def test_each_tensor_is_what_its_framework_reads(tmp_path, case):
    expected = expected_of(case)
    convert(case / expected["path"], tmp_path / "copy.safetensors")
    assert "sound" in tfkeep("ckpt", "verify", case).stdout
    for tensors in map(read, [case / expected["path"], tmp_path / "copy.safetensors"]):
        found = {
            name: (value.dtype.name, list(value.shape), hashlib.sha256(value.tobytes()).hexdigest())
            for name, value in tensors.items()
        }
        for each in expected["tensors"]:
            wanted = (each["dtype"], each["shape"], each["sha256"])
            # A module's tensors are named as in its state dict, and a pickled trainer's once.
            name = re.sub(r"\b_(modules|parameters|buffers)\.", "", each["name"]) or "tensor"
            assert wanted in (found.values() if "trainer" in name else [found[name]])


@pytest.mark.parametrize(
    ("name", "weights", "optimizer"),
    [
        ("keras2-archive-windows", "layers", None),
        ("keras2-model-optimizer", "model_weights/", "optimizer_weights/"),
        ("keras3-archive", "layers/", "optimizer/"),
        ("lightning-optimizer-cuda", "state_dict.", "optimizer_states."),
    ],
)
def test_roles_follow_the_layout(name, weights, optimizer):
    found = roles(corpus_case("weights", name))
    for role, start in [("weight", weights), ("optimizer", optimizer)]:
        chosen = {key for key in found if found[key] == role}
        assert chosen == {key for key in found if start and key.startswith(start)}
        assert chosen or not start
