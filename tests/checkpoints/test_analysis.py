import json

import ml_dtypes
import numpy as np
import pytest
import tfkeep as library
from safetensors.numpy import save_file

from tests.support import error_of, peak_megabytes, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, damage, load, save


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int32, np.int8]
)
def test_stats_agree_with_numpy(dtype, tf, tmp_path):
    array = np.random.default_rng(1).normal(3, 20, (701, 301)).round(1).astype(dtype)
    if not np.issubdtype(dtype, np.integer):
        array[[650, 690], [7, 0]] = np.nan
        array[3, :3] = [np.inf, -np.inf, np.inf]
    (found,) = tfkeep_json("ckpt", "stats", save(tf, tmp_path / "c", {"w": array, "s": b"text"}))[
        "tensors"
    ]

    wide = array.astype(np.float64)
    finite = wide[np.isfinite(wide)]
    nans = np.argwhere(np.isnan(wide)).tolist()
    exact = {
        "nan": len(nans),
        "first_nan": nans[0] if nans else None,
        "positive_infinity": np.isposinf(wide).sum(),
        "negative_infinity": np.isneginf(wide).sum(),
        "negative": (finite < 0).sum(),
        "zero": (finite == 0).sum(),
        "positive": (finite > 0).sum(),
        "min": finite.min(),
        "max": finite.max(),
    }
    assert {name: found[name] for name in exact} == exact
    close = [finite.mean(), finite.var(), np.linalg.norm(finite)]
    assert [found["mean"], found["variance"], found["norm"]] == pytest.approx(close, rel=1e-12)
    buckets = np.minimum((finite - finite.min()) / (np.ptp(finite) / 10), 9).astype(int)
    assert found["histogram"]["counts"] == np.bincount(buckets).tolist()


def test_stats_of_awkward_tensors_are_valid_json(tf, tmp_path):
    tensors = {
        "empty": np.zeros((0, 2)),
        "huge": np.array([1e308, 1e308, -1e308, 1e308]),
        "nans": np.float32([np.nan]),
        "offset": np.float64([1e9 + 1, 1e9 + 3] * 50_000),
    }
    prefix = save(tf, tmp_path / "c", tensors)
    empty, huge, nans, offset = tfkeep_json("ckpt", "stats", prefix)["tensors"]
    assert (empty["mean"], nans["min"], nans["first_nan"]) == (None, None, [0])
    assert (huge["mean"], huge["variance"]) == (pytest.approx(5e307), "Infinity")
    assert offset["variance"] == pytest.approx(1, rel=1e-9)
    assert "nans: first NaN at [0]" in tfkeep("ckpt", "stats", prefix).stdout


def diff(*arguments, status):
    report = json.loads(tfkeep("ckpt", "diff", *arguments, "--json", status=status).stdout)
    return {difference.pop("name"): difference for difference in report["differences"]}


def test_diff_tells_each_kind_of_difference_across_formats(tf, tmp_path):
    values = np.random.default_rng(2).normal(size=200_001).astype(np.float32)
    moved = values + np.float32(1e-3) * (np.arange(values.size) % 3 == 0)
    pairs = {
        "same": (np.float32([np.nan, np.inf, 0]), np.float32([np.nan, np.inf, -0.0])),
        "changed": (values, moved),
        "reshaped": (np.zeros((2, 3)), np.zeros((3, 2))),
        "retyped": (np.float32([1, 0.5]), np.float16([1, 0.5])),
        "now_nan": (np.float32([1, np.inf]), np.float32([np.nan, 1])),
        "large_id": (np.int64([2**62]), np.int64([2**62 + 1])),
    }
    before = save(tf, tmp_path / "a", {name: a for name, (a, _) in pairs.items()} | {"removed": 1})
    after = tmp_path / "b.safetensors"
    save_file({name: b for name, (_, b) in pairs.items()} | {"added": np.ones(1)}, after)

    found = diff(before, after, status=1)
    assert {name: difference["kind"] for name, difference in found.items()} == {
        **{name: name for name in ["added", "changed", "removed", "reshaped", "retyped"]},
        "large_id": "changed",
        "now_nan": "changed",
    }
    change = np.abs(moved.astype(float) - values)
    assert found["changed"]["max_absolute"] == change.max()
    assert found["changed"]["max_relative"] == (change / np.abs(values)).max()
    assert (found["large_id"]["max_absolute"], found["now_nan"]["max_absolute"]) == (1, "Infinity")

    found = diff(
        before,
        after,
        "--atol",
        5e-4,
        "--rtol",
        1e-3,
        "--ignore-dtype",
        "--exclude",
        "added",
        status=1,
    )
    assert set(found) == {"changed", "now_nan", "removed", "reshaped"}
    assert (
        found["changed"]["beyond_tolerance"]
        == (change > 5e-4 + 1e-3 * np.abs(values.astype(float))).sum()
    )
    assert found["now_nan"]["beyond_tolerance"] == 2
    assert (
        diff(before, after, "--include", "same", "--include", "changed", "--atol", 2e-3, status=0)
        == {}
    )


def norms_by_numpy(before, after):
    a, b = (np.concatenate([np.ravel(x).astype(complex) for x in side]) for side in (before, after))
    norm = np.linalg.norm
    return pytest.approx([norm(b - a) / norm(a), np.vdot(a, b).real / norm(a) / norm(b)], rel=1e-11)


def test_relative_l2_and_cosine_agree_with_numpy(tf, tmp_path):
    values, noise = np.random.default_rng(3).normal(0, 20, (2, 300_001))
    floats = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
    pairs = {
        np.dtype(dtype).name: (values.astype(dtype), (values + noise / 9).astype(dtype))
        for dtype in [*floats, np.int8, np.int64]
    }
    pairs["cast"] = np.float32(values), np.float16(values)
    pairs["complex"] = np.complex64(values + 1j * noise), np.complex64(noise - 1j * noise)
    pairs["opposite"] = np.float32(values), np.float32(-2 * values)
    pairs["same"] = np.float32(noise), np.float32(noise)
    a, b = (
        save(tf, tmp_path / str(side), {name: pair[side] for name, pair in pairs.items()})
        for side in (0, 1)
    )
    report = tfkeep_json("ckpt", "diff", a, b, status=1)
    found = {row["name"]: [row["relative_l2"], row["cosine"]] for row in report["differences"]}
    assert found == {
        name: norms_by_numpy([x], [y]) for name, (x, y) in pairs.items() if name != "same"
    }
    assert {
        row.name: [row.relative_l2, row.cosine] for row in library.diff_checkpoints(a, b)
    } == found
    of_floats = [pair for name, pair in pairs.items() if not name.startswith("int")]
    assert [report["relative_l2"], report["cosine"]] == norms_by_numpy(
        *zip(*of_floats, strict=True)
    )


def test_relative_l2_and_cosine_of_awkward_tensors(tmp_path):
    rows = {
        "from zero": ([0, 0], [3, 4], ["Infinity", None]),
        "to zero": ([3, 4], [0, 0], [1, None]),
        "to NaN": ([3, 4], [3, np.nan], ["Infinity", "NaN"]),
        "beside NaN": ([3, 4, np.nan], [6, 8, np.nan], [1, 1]),
        "huge": ([3e300, 4e300], [6e300, 8e300], [1, 1]),
        "tiny": ([3e-300, 4e-300], [-3e-300, -4e-300], [2, -1]),
    }
    for side in 0, 1:
        np.savez(
            tmp_path / f"{side}.npz", **{name: np.float64(row[side]) for name, row in rows.items()}
        )
    found = diff(tmp_path / "0.npz", tmp_path / "1.npz", status=1)
    assert {name: [row["relative_l2"], row["cosine"]] for name, row in found.items()} == {
        name: pytest.approx(row[2]) for name, row in rows.items()
    }


@pytest.fixture
def run_folder(tf, tmp_path):
    """Eleven checkpoints, at steps 100 to 1100, whose weights are the step's hundredth."""
    checkpoint = tf.train.Checkpoint(step=tf.Variable(0, dtype=tf.int64), w=tf.Variable([0.0, 0.0]))
    manager = tf.train.CheckpointManager(checkpoint, tmp_path / "run", max_to_keep=None)
    for number in range(1, 12):
        checkpoint.step.assign(100 * number)
        checkpoint.w.assign([number, np.nan if number >= 9 else number])
        manager.save()
    return tmp_path / "run"


def test_history_shows_soundness_a_tensor_and_the_first_nan(run_folder):
    damage(run_folder / "ckpt-3.data-00000-of-00001", 9)
    (run_folder / "ckpt-4.index").unlink()
    history = tfkeep_json("ckpt", "history", run_folder, "--tensor", "w")
    rows = history["checkpoints"]
    assert [row["state"] for row in rows] == ["sound"] * 2 + ["damaged", "missing"] + ["sound"] * 7
    assert [(row["step"], row["tensor"]["mean"]) for row in rows[4:]] == [
        (100 * n, n) for n in range(5, 12)
    ]
    assert history["first_nan"] == str(run_folder / "ckpt-9")
    assert "NaN first appears in ckpt-9: in w" in tfkeep("ckpt", "history", run_folder).stdout
    assert "no tensor is named" in error_of("ckpt", "history", run_folder, "--tensor", "bias")


def test_the_average_of_the_last_few_restores_in_tensorflow(run_folder, tf):
    for _ in range(2):  # The second time, the first average lies in the folder.
        tfkeep("ckpt", "average", run_folder, "--last", 4, "-o", run_folder / "mean", "--force")
    restored = tf.train.Checkpoint(step=tf.Variable(0, dtype=tf.int64), w=tf.Variable([0.0, 0.0]))
    restored.restore(str(run_folder / "mean")).assert_consumed()
    assert (restored.step, restored.w[0]) == (1100, 9.5)
    assert "only 11" in error_of(
        "ckpt", "average", run_folder, "--last", 12, "-o", run_folder / "x"
    )


@pytest.mark.parametrize("weights", [None, [0.2, 0.5, 1.3]])
def test_an_average_is_accumulated_in_double(weights, tf, tmp_path):
    random = np.random.default_rng(3)
    inputs = [
        {
            "single": random.normal(size=100_003).astype(np.float32),
            "half": np.float16([60000, step]),
            "complex": np.complex64([step + 1j]),
            "global_step": np.int64(step),
            "text": np.array(str(step).encode(), object),
        }
        for step in [5, 9, 7]
    ]
    paths = [
        save(tf, tmp_path / name, tensors) for name, tensors in zip("abc", inputs, strict=True)
    ]
    options = ["--weights", ",".join(map(str, weights))] if weights else []
    tfkeep("ckpt", "average", *paths, "-o", tmp_path / "mean", *options)

    expected = dict(inputs[1])
    for name in ["single", "half", "complex"]:
        wide = [tensors[name].astype(complex if name == "complex" else float) for tensors in inputs]
        expected[name] = np.average(wide, 0, weights).astype(expected[name].dtype)
    assert bits(load(tf, tmp_path / "mean")) == bits(expected)


@pytest.mark.parametrize(
    "other", [{"w": [1.0]}, {"w": [1, 2]}, {"w2": 1.0}, {"w": [1.0, 2.0], "w2": 1.0}]
)
def test_a_mismatch_in_an_average_names_the_tensor(other, tf, tmp_path):
    paths = [save(tf, tmp_path / "a", {"w": [1.0, 2.0]}), save(tf, tmp_path / "b", other)]
    assert 'cannot average tensor "w' in error_of(
        "ckpt", "average", *paths, "-o", tmp_path / "mean"
    )


def test_memory_does_not_grow_with_the_checkpoint(tmp_path):
    array = np.zeros((10_000, 8_000), np.float32)
    array[::7, ::5] = 1
    np.savez(tmp_path / "transposed.npz", w=array.T)
    bundle, other = tmp_path / "c", tmp_path / "c2.safetensors"
    for arguments in [
        ["convert", tmp_path / "transposed.npz", "-o", bundle, "--shard-size", "100MB"],
        ["convert", bundle, "-o", other],
        ["convert", other, "-o", tmp_path / "out.npz", "--cast", "float64"],
        ["verify", bundle],
        ["stats", bundle],
        ["show", bundle, "w"],
        ["diff", bundle, other],
        ["average", bundle, other, "-o", tmp_path / "mean"],
    ]:
        assert peak_megabytes("ckpt", *arguments) < 256, arguments
    assert np.array_equal(np.load(tmp_path / "out.npz")["w"], array.T)
    for path in tmp_path.iterdir():
        path.unlink()
