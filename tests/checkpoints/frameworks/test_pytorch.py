"""What torch.save writes, judged by the objects that it was given."""

import argparse
import json
import os
import pickle
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import tfkeep as library

from tests.checkpoints.frameworks.helpers import assert_holds, convert, read, roles
from tests.support import TESTDATA, error_of, peak_megabytes, tfkeep, tfkeep_json

LAYOUTS = {
    "zip": {},
    "protocol 5": {"pickle_protocol": 5},
    "legacy": {"_use_new_zipfile_serialization": False},
    "legacy protocol 4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def trained(torch):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(torch.randn(5, 3)).square().sum().backward()
        optimizer.step()
    return model, optimizer


@each_layout
def test_every_dtype(torch, tmp_path, layout):
    names = (
        "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
    )
    names += " uint16 uint32 uint64 float8_e4m3fn float8_e5m2"
    state = {name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)) for name in names.split()}
    torch.save(state, tmp_path / "x", **layout)
    assert_holds(read(tmp_path / "x"), state)


@each_layout
def test_random_views_of_shared_storage(torch, tmp_path, layout):
    random = np.random.default_rng(5)
    storage = torch.randn(5000)
    state = {"empty": storage[:0], "scalar": storage[7], "whole": storage}
    for index in range(200):
        shape = random.integers(1, 6, random.integers(1, 5)).tolist()
        strides = random.choice([0, 1, 1, 2, 5, 6, 30, 150], len(shape)).tolist()
        state[str(index)] = storage.as_strided(shape, strides, int(random.integers(100)))
    state["channels_last"] = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    numbers = torch.randn(3, 2, dtype=torch.complex64)
    state |= {"conjugate": numbers.conj(), "negative": numbers.clone().conj().imag}
    torch.save(state, tmp_path / "x.pt", **layout)
    assert_holds(read(tmp_path / "x.pt"), state)


def test_a_large_view_streams(torch, tmp_path):
    values = torch.arange(3000 * 4001, dtype=torch.int32).reshape(3000, 4001)
    state = {"transposed": values.t(), "columns": values[:, 1::3]}
    torch.save(state, tmp_path / "x.pt")
    assert peak_megabytes("ckpt", "convert", tmp_path / "x.pt", "-o", tmp_path / "y.npz") < 100
    assert_holds(dict(np.load(tmp_path / "y.npz")), state)


@each_layout
def test_a_training_state_has_names_roles_and_a_step(torch, tmp_path, layout):
    model, optimizer = trained(torch)
    state = {"net": model.state_dict(), "opt": optimizer.state_dict(), "epoch": 7}
    state |= {"rng": torch.get_rng_state(), "losses": [np.float32([1, 2]), np.eye(2, 3).T]}
    torch.save(state, path := tmp_path / "x.pth.tar", **layout)
    weights = {f"net.{name}": value for name, value in model.state_dict().items()}
    slots = {
        f"opt.state.{index}.{name}": value
        for index, entry in state["opt"]["state"].items()
        for name, value in entry.items()
    }
    others = {"rng": state["rng"], "losses.0": state["losses"][0], "losses.1": state["losses"][1]}
    assert_holds(read(path), weights | slots | others)
    assert tfkeep_json("ckpt", "history", tmp_path)["checkpoints"][0]["step"] == 3
    assert '"epoch"' in convert(path, tmp_path / "all.safetensors")
    for source in [path, tmp_path / "all.safetensors"]:
        assert {name for name, role in roles(source).items() if role == "optimizer"} == set(slots)
        convert(source, tmp_path / "lean.npz", "--strip-optimizer", "--force")
        assert_holds(read(tmp_path / "lean.npz"), weights | others)
    options = ["--gradients", tmp_path / "lean.npz", "--optimizer", "adam", "--learning-rate", "1"]
    assert "--strip-optimizer" in error_of("ckpt", "apply", path, *options, "-o", tmp_path / "c")


def test_whole_modules_are_named_as_their_state_dicts(torch, tmp_path):
    model, optimizer = trained(torch)
    torch.save({"optimizer": optimizer, "model": model}, tmp_path / "x.pt")
    convert(tmp_path / "x.pt", tmp_path / "x.npz", "--strip-optimizer", "--rename", "model=")
    assert_holds(read(tmp_path / "x.npz"), model.state_dict())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@each_layout
def test_an_unknown_object_is_listed_and_never_made(torch, tmp_path, layout):
    cycle = [torch.ones(1)]
    cycle.append(cycle)
    state = {"trap": Trap(str(tmp_path / "ran")), "args": argparse.Namespace(a=1), "cycle": cycle}
    torch.save(
        state | {"note": "best", "sparse": torch.eye(3).to_sparse()}, tmp_path / "x", **layout
    )
    listing = tfkeep_json("ckpt", "ls", tmp_path / "x")
    assert {each["name"]: each["dtype"] for each in listing["tensors"]} == {
        "cycle.0": "float32",
        "sparse": "sparse",
    }
    assert {each["name"]: each["value"] for each in listing["other_values"]} == {
        "trap": "posix.mkdir object",
        "args": "argparse.Namespace object",
        "note": '"best"',
    }
    assert "argparse.Namespace" in tfkeep("ckpt", "ls", tmp_path / "x").stdout
    assert "--exclude" in error_of("ckpt", "convert", tmp_path / "x", "-o", tmp_path / "y.npz")
    assert not (tmp_path / "ran").exists()


def test_an_archive_that_was_packed_again(torch, tmp_path):
    state = OrderedDict(a=(values := torch.randn(100)), b=values[10:20])
    torch.save(state, tmp_path / "x.pt")
    with (
        zipfile.ZipFile(tmp_path / "x.pt") as old,
        zipfile.ZipFile(tmp_path / "y.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
    assert_holds(read(tmp_path / "y.pt"), state)


def test_damage_is_found_where_pytorch_misses_it(torch, tmp_path):
    values = torch.arange(1000.0)
    torch.save({"part": values[:5]}, path := tmp_path / "x.pt")
    content = bytearray(whole := path.read_bytes())
    content[content.index(values.numpy().tobytes()) + 9] ^= 1
    path.write_bytes(content)
    assert "checksum" in error_of("ckpt", "show", path, "part")
    for damaged in [content, whole[:-30], whole[:100], b""]:
        path.write_bytes(damaged)
        assert "damaged" in tfkeep("ckpt", "verify", path, status=1).stdout


def test_an_archive_without_checksums(torch, tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(state := {"a": torch.ones(3)}, tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_holds(read(tmp_path / "x.pt"), state)
    assert not tfkeep_json("ckpt", "verify", tmp_path / "x.pt")["checksums"]


@pytest.mark.parametrize("has_index", [True, False])
def test_shards_open_as_one_by_any_name(torch, tmp_path, has_index):
    state = {name: torch.randn(3) for name in "abc"}
    files = {name: f"pytorch_model-0000{at + 1}-of-00003.bin" for at, name in enumerate(state)}
    for name, file in files.items():
        torch.save({name: state[name]}, tmp_path / file)
    if has_index:
        (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    for path in [tmp_path, *tmp_path.iterdir()]:
        assert_holds(read(path), state)
    (tmp_path / files["b"]).unlink()
    with pytest.raises(library.Error, match=r"missing|lacks"):
        read(tmp_path)


def doubling(levels):
    nested = []
    for _ in range(levels):
        nested = [nested, nested]
    return pickle.dumps(nested, 2)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (b"]" * 600 + b"a" * 599 + b".", "deeper than the limit of 500"),
        (doubling(60), "too many names"),
        (b"]" * 6_000_000 + b".", "limit of 160 MiB"),
    ],
    ids=["depth", "names", "memory"],
)
def test_a_pickle_has_limits(tmp_path, content, limit):
    with zipfile.ZipFile(tmp_path / "x.pt", "w") as archive:
        archive.writestr("x/data.pkl", content)
    assert limit in error_of("ckpt", "ls", tmp_path / "x.pt").replace(".0 MiB", " MiB")


def test_no_output_is_named_as_pytorchs(tmp_path):
    source = TESTDATA / "weights/state.pt"
    assert "the name says" in error_of("ckpt", "convert", source, "-o", tmp_path / "x.pt")


def test_a_copy_of_the_last_epoch_does_not_hide_the_run(torch, tmp_path):
    for name, epoch in [("epoch_9", 9), ("epoch_10", 10), ("epoch_11", 11), ("last", 11)]:
        torch.save({"epoch": epoch, "w": torch.full((1,), epoch / 1)}, tmp_path / f"{name}.pth")
    tfkeep("ckpt", "average", tmp_path, "--last", 2, "-o", tmp_path / "mean/x.npz")
    assert read(tmp_path / "mean/x.npz")["w"] == 10.5
    watched = tfkeep("ckpt", "watch", tmp_path, "--timeout", 0).stdout
    assert watched == f"{tmp_path}/epoch_11.pth\n"


def test_counters_and_placeholders_do_not_hide_the_weights(torch, tmp_path):
    for step in [1, 2, 3]:
        weights = {"w": torch.full((2, 2), 0.01 * step), "mask": torch.tensor([-torch.inf])}
        weights["b"] = torch.tensor([1.0, torch.inf if step == 3 else 1])
        optimizer = {"state": {0: {"step": torch.tensor(100.0 * step)}}, "param_groups": []}
        state = {"model": weights, "opt": optimizer, "score": torch.tensor(1e4**step)}
        torch.save(state, tmp_path / f"{step}.pt")
    history = tfkeep_json("ckpt", "history", tmp_path)
    assert [each["turned_infinite"] for each in history["checkpoints"]] == [[], [], ["model.b"]]
    assert (history["first_growth"], history["most_grown"]["name"]) == (None, "model.w")
    text = tfkeep("ckpt", "history", tmp_path).stdout
    assert "spreads to a weight in 3.pt: in model.b" in text and "most grown is model.w" in text
    words = ["ckpt", "diff", tmp_path / "1.pt", tmp_path / "2.pt", "--exclude", "score"]
    expected = np.sqrt(4 * 0.01**2 / (4 * 0.01**2 + 2))
    assert tfkeep_json(*words, status=1)["relative_l2"] == pytest.approx(expected)
