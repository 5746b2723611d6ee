"""The edits that move weights between frameworks. NumPy, Keras and PyTorch judge."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import tfkeep as library

from tests.checkpoints.frameworks.helpers import assert_holds, convert, read
from tests.support import BIN, ROOT, TESTDATA, error_of, peak_megabytes, shell, tfkeep, tfkeep_json

RANDOM = np.random.default_rng(0)
ARRAYS = {
    name: RANDOM.normal(size=shape).astype(np.float32)
    for name, shape in {"a/kernel": (2, 3), "a/bias": 3, "b/kernel": (2, 3, 4, 5)}.items()
}


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "in.npz", **ARRAYS)
    return tmp_path / "in.npz"


def edited(source, *options):
    convert(source, output := source.with_name("out.npz"), "--force", *options)
    return dict(np.load(output))


def manuals_commands(heading):
    text = (ROOT / "docs/weights.md").read_text()
    return text.split(heading)[1].split("```sh\n")[1].split("```")[0]


def test_the_manual_takes_a_model_to_pytorch_and_back(tf, torch, tmp_path):
    import keras
    from safetensors.torch import load_file

    def keras_model():
        layers = keras.layers
        body = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU()]
        head = [layers.GlobalAveragePooling2D(), layers.Dense(4)]
        model = keras.Sequential([keras.Input((6, 6, 3)), *body, *head])
        model.set_weights([RANDOM.uniform(0.1, 1, each.shape) for each in model.weights])
        return model

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv2d = torch.nn.Conv2d(3, 4, 3)
            self.batch_normalization = torch.nn.BatchNorm2d(4, eps=1e-3)
            self.dense = torch.nn.Linear(4, 4)

        def forward(self, images):
            features = self.conv2d(torch.from_numpy(images).permute(0, 3, 1, 2))
            return self.dense(self.batch_normalization(features).relu().mean((2, 3))).detach()

    def follow(heading):
        shell(f'PATH="{BIN}:$PATH"\n{manuals_commands(heading)}', cwd=tmp_path)

    (models := tmp_path / "testdata/weights").mkdir(parents=True)
    images = RANDOM.normal(size=(2, 6, 6, 3)).astype(np.float32)
    (original := keras_model()).save(models / "cnn.keras")
    follow("From Keras to PyTorch")
    (net := Net().eval()).load_state_dict(load_file(tmp_path / "net.safetensors"))
    np.testing.assert_allclose(net(images), original(images), rtol=1e-5)

    torch.save(net.state_dict(), models / "cnn.pt")
    keras_model().save(models / "cnn.keras")
    follow("And back")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "tuned.keras")(images), original(images)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.complex128])
def test_every_order_of_axes(dtype):
    values = RANDOM.uniform(0, 99, (3, 70, 1, 19)).astype(dtype)
    for axes in itertools.permutations(range(4)):
        result = library.edit_checkpoint({"w": values}, transpose={"w": axes})
        assert_holds(result.read_all(), {"w": values.transpose(axes)})


def test_a_large_tensor_is_transposed_in_bounded_memory(tmp_path):
    values = np.arange(5003 * 6007, dtype=np.float32).reshape(5003, 6007)
    np.savez(tmp_path / "in.npz", w=values)
    words = ["ckpt", "convert", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--transpose", "w"]
    assert peak_megabytes(*words) < 100
    assert np.array_equal(np.load(tmp_path / "out.npz")["w"], values.T)


def test_patterns_match_old_names_or_new_ones(source):
    options = ["--rename-regex", r"(\w)/kernel=\1.weight", "--transpose", "weight"]
    options += ["--transpose", "kernel=3,2,0,1", "--cast", "a/bias=fp64", "--cast", "bf16"]
    convert(source, output := source.with_name("out.safetensors"), *options)
    rounded = {name: value.astype(ml_dtypes.bfloat16) for name, value in ARRAYS.items()}
    expected = {"a.weight": rounded["a/kernel"].T, "a/bias": np.float64(ARRAYS["a/bias"])}
    assert_holds(read(output), expected | {"b.weight": rounded["b/kernel"].transpose(3, 2, 0, 1)})
    plan = tfkeep_json("ckpt", "convert", source, *options, "--dry-run")["tensors"]
    assert [each["transposed"] for each in plan] == [False, True, True]


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        ("/=.", ["a.bias", "a.kernel", "b.kernel"]),
        (r"(.*)=m.\1", ["m.a/bias", "m.a/kernel", "m.b/kernel"]),
        (r"^a/(.)=\1\0", ["b/kernel", "ba/bias", "ka/kernel"]),
    ],
)
def test_a_regular_expression_replaces_each_match(source, rule, names):
    assert sorted(edited(source, "--rename-regex", rule)) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rename-regex x=y", "no name matches"),
        ("--rename-regex (=y", "missing )"),
        (r"--rename-regex a=\1", "cannot rename"),
        ("--rename-regex ^.=c", "two tensors would be named"),
        ("--transpose kernel", '"b/kernel" is float32 [2, 3, 4, 5]'),
        ("--transpose bias", "no tensor with 2 axes"),
        ("--transpose kernal", "no tensor matches"),
        ("--transpose a=0,0", "no order of axes"),
        ("--transpose a=x", "takes axes"),
        ("--transpose a --transpose a=0,1", "in different ways"),
        ("--cast bf16 --cast f16", "two dtypes"),
        ("--cast c=f16", "no tensor matches"),
        ("--cast a=int8", "cannot cast"),
    ],
)
def test_an_edit_that_would_miss_its_mark_is_refused(source, options, message):
    assert message in error_of("ckpt", "convert", source, "--dry-run", *options.split())


def test_values_are_set_in_the_templates_dtype(source, tmp_path):
    np.savez(other := tmp_path / "other.npz", **{"a/bias": np.float64([1, 2, 3]), "x": np.ones(7)})
    assert_holds(edited(source, "--set-from", other), ARRAYS | {"a/bias": np.float32([1, 2, 3])})
    notes = tfkeep("ckpt", "convert", source, "--set-from", other, "--dry-run").stderr
    assert "kept 2 weights" in notes and '"x"' in notes
    for output in [source, other]:
        words = ["ckpt", "convert", source, "--set-from", other, "-o", output, "--force"]
        assert "would be lost" in error_of(*words)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"a/kernel": np.ones((3, 2))}, "--transpose"),
        ({"a/bias": np.ones(3, int)}, "must be float32"),
        ({"c": np.ones(9)}, "none of these"),
        ({"a/bias": np.ones(3), "a/weight": np.ones((3, 2))}, '"a/kernel", of its size'),
    ],
)
def test_values_that_do_not_fit_are_refused(source, tmp_path, other, message):
    np.savez(tmp_path / "other.npz", **other)
    words = ["ckpt", "convert", source, "--set-from", tmp_path / "other.npz", "--dry-run"]
    assert message in error_of(*words)


def test_exported_weights_go_back_into_tensorflows_checkpoint(tf, tmp_path):
    original = TESTDATA / "checkpoints/model"
    convert(original, tmp_path / "x.npz", "--readable-names", "--strip-optimizer")
    exported = {name: value + 1 for name, value in read(tmp_path / "x.npz").items() if value.ndim}
    convert(original, tmp_path / "same")
    library.save_tensors(tmp_path / "new", library.edit_checkpoint(original, set_from=exported))
    old, new = (tf.train.load_checkpoint(str(tmp_path / name)) for name in ["same", "new"])
    changed = [
        key
        for key in old.get_variable_to_shape_map()
        if not np.array_equal(old.get_tensor(key), new.get_tensor(key))
    ]
    assert len(changed) == len(exported) > 0
    assert all(np.array_equal(old.get_tensor(key) + 1, new.get_tensor(key)) for key in changed)
    assert "--readable-names" in error_of(
        "ckpt", "convert", original, "--dry-run", "--rename-regex", "a=b"
    )
