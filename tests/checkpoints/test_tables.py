"""The order of the checkpoint verbs' rows, and how their tables fit a terminal."""

import itertools
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.support import corpus_cases, error_of, terminal_lines, tfkeep, tfkeep_json

LLAMA = [
    f"model.language_model.layers.{layer}.{part}.weight"
    for layer in (1, 2, 10, 12)
    for part in ("mlp.gate_proj", "post_attention_layernorm", "self_attn.k_proj")
]
NAMES = {
    "llama": LLAMA,
    "unet": [
        "down_blocks.{}.attentions.{}.transformer_blocks.{}.attn{}.to_out.0.weight".format(*numbers)
        for numbers in itertools.product((1, 11), repeat=4)
    ],
    "one part": [f"{'a' * 70}{middle}{'z' * 70}" for middle in ("", "b", "c", "1", "11")],
    "differing everywhere": ["x" * n + "y" + "x" * (90 - n) for n in range(90)],
}


def write_pair(folder, names):
    random = np.random.default_rng(6)
    before = {name: random.normal(random.normal(), 1 + random.random(), 40) for name in names}
    for values in before.values():
        values[: random.integers(20)] = 0
        values[30 : random.integers(26, 33)] = np.nan
        values[35 : random.integers(31, 38)] = np.inf
    after = {
        name: values
        * np.where(random.random(40) < random.random(), random.normal(1, 1, 40) ** 2, 1)
        for name, values in before.items()
    }
    for values in after.values():
        values[25] += 1
    save_file(before, folder / "m_1.safetensors")
    save_file(after, folder / "m_2.safetensors")
    return (folder / "m_1.safetensors", before), (folder / "m_2.safetensors", after)


def column_of(lines, title, count):
    start = lines[0].index(title)
    return [line[start:].split()[0] for line in lines[1 : count + 1]]


@pytest.mark.parametrize("columns", [80, 60])
@pytest.mark.parametrize("kind", NAMES)
def test_tables_fit_and_keep_names_apart(tmp_path, kind, columns):
    names = NAMES[kind]
    (a, _), (b, _) = write_pair(tmp_path, names)
    for words in ["ls", a], ["stats", a], ["diff", a, b]:
        lines = terminal_lines("ckpt", *words, columns=columns, status=int(words[0] == "diff"))
        table = lines[: lines.index("")]
        assert max(map(len, table)) <= columns
        assert len(set(column_of(table, "NAME", len(names)))) == len(names)
    for words in ["ls", a, "--tree"], ["history", tmp_path, "--tensor", names[0]]:
        lines = terminal_lines("ckpt", *words, columns=columns)
        assert max(map(len, lines[: lines.index("")])) <= columns


@pytest.mark.parametrize("case", corpus_cases("checkpoints", "keras-*"))
def test_tables_of_real_checkpoints_fit(case):
    count = len(tfkeep_json("ckpt", "ls", case)["tensors"])
    listing = terminal_lines("ckpt", "ls", case)
    assert len(set(column_of(listing, "NAME", count))) == count
    others = terminal_lines("ckpt", "ls", case, "--tree") + terminal_lines("ckpt", "stats", case)
    assert max(map(len, listing + others)) <= 80


def test_a_short_name_keeps_its_layer_and_a_pipe_gets_everything(tmp_path):
    (a, _), _ = write_pair(tmp_path, LLAMA)
    lines = terminal_lines("ckpt", "stats", a)
    shown = column_of(lines, "NAME", len(LLAMA))
    assert all("…" in name for name in shown)
    assert [re.findall(r"\d+", name) for name in shown] == [re.findall(r"\d+", n) for n in LLAMA]
    piped = tfkeep("ckpt", "stats", a).stdout.splitlines()
    assert column_of(piped, "NAME", len(LLAMA)) == LLAMA
    left_out = [title for title in piped[0].split() if title not in lines[0].split()]
    assert "POS" in left_out and f"(no room for {', '.join(left_out)};" in " ".join(lines)
    assert "POS" in terminal_lines("ckpt", "stats", a, "--sort", "pos")[0]


def test_layer_2_comes_before_layer_10(tmp_path):
    (a, _), (b, _) = write_pair(tmp_path, LLAMA)
    assert sorted(LLAMA) != LLAMA
    for verb in "ls", "stats":
        assert [row["name"] for row in tfkeep_json("ckpt", verb, a)["tensors"]] == LLAMA
    rows = tfkeep_json("ckpt", "diff", a, b, status=1)["differences"]
    assert [row["name"] for row in rows] == LLAMA


def test_a_tree_splits_names_at_dots(tmp_path):
    names = [f"model.layers.{n}.mlp.{part}" for n in (2, 10) for part in ("bias", "weight")]
    (a, _), _ = write_pair(tmp_path, [*names, "model.norm.weight"])

    def scopes(*options):
        lines = tfkeep("ckpt", "ls", a, *options).stdout.splitlines()
        return [line[: lines[0].index("HOLDS")].rstrip() for line in lines[1 : lines.index("")]]

    assert scopes("--tree") == [
        "model.",
        "├─ layers.",
        "│  ├─ 2.mlp.",
        "│  │  ├─ bias",
        "│  │  └─ weight",
        "│  └─ 10.mlp.",
        "│     ├─ bias",
        "│     └─ weight",
        "└─ norm.weight",
    ]
    assert scopes("--depth", 2) == ["model.", "├─ layers.", "└─ norm."]


def finite(values):
    return values[np.isfinite(values)]


def assert_sorts(words, rows, value_of, status=0):
    """`value_of` takes a name, and is largest for the first row. Ties stay in order of name."""
    for options, sign in ([], -1), (["--reverse"], 1):
        found = tfkeep_json("ckpt", *words, *options, status=status)[rows]
        expected = sorted(LLAMA, key=lambda name: sign * value_of(name))
        assert [row["name"] for row in found] == expected != LLAMA, words[-1]


def test_stats_sorts_by_any_column(tmp_path):
    (path, tensors), _ = write_pair(tmp_path, LLAMA)
    columns = {
        "nan": lambda values: np.isnan(values).sum(),
        "inf": lambda values: np.isinf(values).sum(),
        "neg": lambda values: (finite(values) < 0).sum(),
        "zero": lambda values: (values == 0).sum(),
        "pos": lambda values: (finite(values) > 0).sum(),
        "min": lambda values: -finite(values).min(),
        "max": lambda values: finite(values).max(),
        "mean": lambda values: finite(values).mean(),
        "std": lambda values: finite(values).std(),
        "norm": lambda values: np.linalg.norm(finite(values)),
    }
    for column, measure in columns.items():
        values = {name: measure(tensor) for name, tensor in tensors.items()}
        assert_sorts(["stats", path, "--sort", column], "tensors", values.get)
    rows = tfkeep_json("ckpt", "stats", path, "--sort", "name", "--reverse")["tensors"]
    assert [row["name"] for row in rows] == LLAMA[::-1]
    assert "norm" in error_of("ckpt", "stats", path, "--sort", "size")


def test_diff_sorts_by_any_column(tmp_path):
    (a, before), (b, after) = write_pair(tmp_path, LLAMA)
    norm = np.linalg.norm
    columns = {
        "differ": lambda x, y: (x != y).sum(),
        "max-abs": lambda x, y: abs(y - x).max(),
        "max-rel": lambda x, y: abs((y - x)[x != 0] / x[x != 0]).max(),
        "rel-l2": lambda x, y: norm(y - x) / norm(x),
        "cosine": lambda x, y: -x @ y / norm(x) / norm(y),
    }
    for column, measure in columns.items():
        values = {name: measure(finite(before[name]), finite(after[name])) for name in LLAMA}
        assert_sorts(["diff", a, b, "--sort", column], "differences", values.get, status=1)


def test_nan_sorts_first_and_a_row_without_a_figure_last(tmp_path):
    np.savez(tmp_path / "a.npz", gone=np.ones(3), moved=np.ones(2), nan=np.ones(1))
    np.savez(tmp_path / "b.npz", moved=[1.0, 2.0], nan=[np.nan], new=np.ones(4, "int8"))

    def order(*options):
        words = ["diff", tmp_path / "a.npz", tmp_path / "b.npz", "--sort", *options]
        return [row["name"] for row in tfkeep_json("ckpt", *words, status=1)["differences"]]

    assert order("cosine") == order("cosine", "--reverse") == ["nan", "moved", "gone", "new"]
    assert order("kind") == ["new", "moved", "nan", "gone"]
    assert order("type") == ["nan", "moved", "gone", "new"]
