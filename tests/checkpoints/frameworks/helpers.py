import ml_dtypes
import numpy as np
import tfkeep as library

from tests.support import tfkeep, tfkeep_json


def convert(source, output, *options):
    """Returns what the command noted."""
    return tfkeep("ckpt", "convert", source, "-o", output, *options).stderr


def read(path):
    return library.load_checkpoint(path).read_all()


def roles(path):
    return {each["name"]: each["role"] for each in tfkeep_json("ckpt", "ls", path)["tensors"]}


def as_array(value):
    """Of an array or a PyTorch tensor."""
    if not hasattr(value, "detach"):
        return np.asarray(value)
    import torch

    value = value.detach().resolve_conj().resolve_neg()
    name = str(value.dtype).removeprefix("torch.")
    if not hasattr(ml_dtypes, name):
        return value.numpy()
    return value.view([torch.uint8, torch.int16][value.element_size() - 1]).numpy().view(name)


def assert_holds(actual, expected):
    """The same names, dtypes, shapes and bits."""
    assert sorted(actual) == sorted(expected)
    for name, value in expected.items():
        ours, theirs = as_array(actual[name]), as_array(value)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        assert ours.tobytes() == theirs.tobytes(), name
