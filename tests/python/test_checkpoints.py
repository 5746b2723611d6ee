import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tfkeep
from tfkeep import errors

from tests.python.helpers import assert_same, assert_same_state
from tests.support import TESTDATA

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64"
SAMPLES = {name: np.arange(6).reshape(2, 3).astype(name) for name in DTYPES.split()} | {
    "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
    "float8": np.array([1.5, -2], ml_dtypes.float8_e4m3fn),
    "empty": np.zeros((0, 3), np.float32),
    "scalar": np.array(7, np.int64),
    "strings": np.array([[b"a\0"], [b"\xff"]], object),
}


def test_tensorflow_reads_what_is_saved_and_the_reverse(tf, tmp_path):
    tfkeep.save_checkpoint(tmp_path / "ours", SAMPLES)
    names, dtypes = list(SAMPLES), [tf.constant(each).dtype for each in SAMPLES.values()]
    whole = dict(tensor_names=names, shape_and_slices=[""] * len(names))
    restored = tf.raw_ops.RestoreV2(prefix=str(tmp_path / "ours"), dtypes=dtypes, **whole)
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "theirs"), tensors=restored, **whole)
    read = tfkeep.load_checkpoint(tmp_path / "theirs").read_all()
    for name, tensor in zip(names, restored, strict=True):
        assert_same(tensor.numpy(), SAMPLES[name])
        assert_same(read[name], SAMPLES[name])


def test_the_reader_has_tensorflows_methods(tf):
    path = TESTDATA / "checkpoints/model"
    ours, theirs = tfkeep.load_checkpoint(path), tf.train.load_checkpoint(str(path))
    assert ours.get_variable_to_shape_map() == theirs.get_variable_to_shape_map()
    assert tfkeep.list_variables(path) == tf.train.list_variables(str(path))
    for name, dtype in theirs.get_variable_to_dtype_map().items():
        assert (
            ours.has_tensor(name) and ours.get_variable_to_dtype_map()[name] == dtype.as_numpy_dtype
        )
        assert type(ours.get_tensor(name)) is type(theirs.get_tensor(name))
        assert_same(tfkeep.load_variable(path, name), theirs.get_tensor(name))
    assert not ours.has_tensor("absent") and ours.get("absent") is None


def test_every_layout_is_saved_by_its_values(tf, torch, tmp_path):
    base = np.arange(12, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1).reshape(3, 4)
    cases = {
        "fortran": (np.asfortranarray(base), base),
        "reversed": (base[::-1, ::2], base[::-1, ::2]),
        "big-endian": (base.astype(">f4"), base),
        "unaligned": (unaligned, base),
        "broadcast": (np.broadcast_to(base[0], (2, 4)), base[[0, 0]]),
        "parameter": (torch.nn.Parameter(torch.tensor(base)), base),
        "transposed": (torch.tensor(base).T[1:], base.T[1:]),
        "negated lazily": (torch.tensor([1 + 2j]).conj().imag, np.float32([-2])),
        "torch bfloat16": (torch.tensor(base).bfloat16(), base.astype(ml_dtypes.bfloat16)),
        "torch empty": (torch.zeros(0, 2), np.zeros((0, 2), np.float32)),
        "tensorflow": (tf.Variable(base), base),
        "list of bytes": ([b"a\0", "é"], np.array([b"a\0", "é".encode()], object)),
        "unicode": (np.array(["é", "ab"]), np.array(["é".encode(), b"ab"], object)),
    }
    tfkeep.save_checkpoint(tmp_path / "c", {name: given for name, (given, _) in cases.items()})
    reader = tf.train.load_checkpoint(str(tmp_path / "c"))
    for name, (_, expected) in cases.items():
        assert_same(reader.get_tensor(name), expected)


@pytest.mark.parametrize(
    "value", [np.ma.array([1, 2], mask=[0, 1]), [None], [b"a", 1], np.zeros(1, "M8[s]")]
)
def test_what_no_tensor_holds_is_refused(value, tmp_path):
    with pytest.raises((TypeError, ValueError)):
        tfkeep.save_checkpoint(tmp_path / "c", {"x": value})
    assert list(tmp_path.iterdir()) == []


def test_arrays_outlive_their_reader_and_targets_are_filled_in_place(torch, tmp_path):
    weights = np.arange(1 << 20, dtype=np.float32).reshape(1024, -1)
    tfkeep.save_checkpoint(tmp_path / "c", {"w": weights})
    reader = tfkeep.load_checkpoint(tmp_path / "c")
    target = torch.nn.Parameter(torch.zeros(1024, 1024))
    reader.read_into({"w": target})
    assert_same(target.detach().numpy(), weights)
    assert_same(reader.get_slice("w", [3, 5], [2, 4]), weights[3:5, 5:9])
    for unfit in (np.zeros_like(weights).T, np.broadcast_to(np.float32(0), weights.shape), [0.0]):
        with pytest.raises(ValueError, match="w cannot be updated in place"):
            reader.read_into({"w": unfit})
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(reader.get_tensor, "wwww"))
    del reader
    gc.collect()
    for copy in copies:
        assert_same(copy, weights)


def test_read_all_gives_pytorchs_tensors(torch, tmp_path):
    names = [*DTYPES.split(), "complex128", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    saved = {name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)) for name in names} | {
        "scalar": torch.tensor(1.5).bfloat16(),
        "empty": torch.zeros(0, 3).bfloat16(),
        "large": torch.randn(1 << 20).bfloat16(),
    }
    tfkeep.save_checkpoint(tmp_path / "c", saved | {"note": b"text"})
    reader = tfkeep.load_checkpoint(tmp_path / "c")
    read = reader.read_all(framework="torch")
    assert read.pop("note") == b"text"
    assert reader.read_all(framework="torch", device="meta")["bfloat16"].is_meta
    with pytest.raises(ValueError, match="a device needs"):
        reader.read_all(device="cpu")
    del reader
    gc.collect()
    assert_same_state(read, dict(sorted(saved.items())))
    read["large"].zero_()

    tfkeep.save_checkpoint(tmp_path / "c", {"w": np.ones(2, ml_dtypes.int4)})
    with pytest.raises(errors.UnsupportedError, match="w is of int4"):
        tfkeep.load_checkpoint(tmp_path / "c").read_all(framework="torch")
    with pytest.raises(ValueError, match="not 'jax'"):
        tfkeep.load_checkpoint(tmp_path / "c").read_all(framework="jax")


def test_errors_have_fitting_types(tmp_path):
    with pytest.raises(FileNotFoundError):
        tfkeep.load_checkpoint(tmp_path / "absent")
    tfkeep.save_checkpoint(tmp_path / "c", {"weight": np.ones(8)})
    with pytest.raises(FileExistsError):
        tfkeep.save_checkpoint(tmp_path / "c", {}, replace=False)
    data = tmp_path / "c.data-00000-of-00001"
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    reader = tfkeep.load_checkpoint(tmp_path / "c")
    with pytest.raises(KeyError, match="weight"):
        reader.get_tensor("wieght")
    with pytest.raises(errors.DataLossError, match="checksum") as caught:
        reader.get_tensor("weight")
    assert pickle.loads(pickle.dumps(caught.value)).path == data
    assert list(reader.verify()) == ["weight"]


def test_edits_stream_into_other_formats(tmp_path):
    first = {"a/w": np.float32([1, 2]), "b": np.float32([0])}
    second = {"a/w": np.float32([3, 6]), "b": np.float32([0])}
    tfkeep.save_checkpoint(tmp_path / "c", first)
    mean = tfkeep.average_checkpoints([tmp_path / "c", second])
    with pytest.warns(tfkeep.Notice, match="cast 1 tensor"):
        edited = tfkeep.edit_checkpoint(mean, exclude="b", cast=np.float16, rename={"a": "z"})
    tfkeep.save_tensors(tmp_path / "out.safetensors", edited)
    ((name, array),) = safetensors.numpy.load_file(tmp_path / "out.safetensors").items()
    assert name == "z/w"
    assert_same(array, np.float16([2, 4]))
    assert tfkeep.diff_checkpoints(first, second | {"c": 1}) == [
        ("a/w", "changed", 2, 4),
        ("c", "added", None, None),
    ]


def test_a_manager_takes_turns_with_tensorflows(tf, tmp_path):
    model, step = {"layers": [np.zeros(2, np.float32)]}, np.array(0)
    checkpoint = tfkeep.Checkpoint(model=model, step=step)
    manager = tfkeep.CheckpointManager(
        checkpoint, tmp_path, 2, step_counter=step, checkpoint_interval=2, asynchronous=True
    )
    assert manager.restore_or_initialize() is None
    for _ in range(5):
        step += 1
        model["layers"][0] = model["layers"][0] + 1  # A new array, as functional code makes.
        manager.save()
    assert [each.name for each in manager.checkpoints] == ["ckpt-2", "ckpt-3"]

    theirs = tf.train.Checkpoint(
        model={"layers": [tf.Variable([0.0, 0.0])]}, step=tf.Variable(0, dtype=tf.int64)
    )
    their_manager = tf.train.CheckpointManager(theirs, tmp_path, 2)
    theirs.restore(their_manager.latest_checkpoint).assert_consumed()
    assert theirs.model["layers"][0].numpy().tolist() == [5, 5]
    theirs.step.assign(50)
    their_manager.save()
    assert (
        manager.restore_or_initialize() == tfkeep.latest_checkpoint(tmp_path) == tmp_path / "ckpt-4"
    )
    assert step == 50
    assert list(tfkeep.checkpoints_iterator(tmp_path, timeout=0)) == [tmp_path / "ckpt-4"]
    assert tfkeep.prune_checkpoints(tmp_path, 1) == [tmp_path / "ckpt-3"]


def test_python_state_is_kept(tmp_path):
    class Note:
        text = b"epoch\0"

        def serialize(self):
            return self.text

        def deserialize(self, text):
            self.text = text

    prefix = tfkeep.Checkpoint(note=Note(), extra=np.ones(1)).save(tmp_path / "c")
    note = Note()
    note.text = b""
    report = tfkeep.Checkpoint(note=note).restore(prefix)
    assert note.text == b"epoch\0"
    with pytest.raises(ValueError, match="extra"):
        report.assert_consumed()


def test_a_tensor_without_memory_of_its_own_is_refused(torch, tmp_path):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_):
            raise AssertionError

    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    for tensor in freed, torch.Tensor._make_wrapper_subclass(Wrapper, (4,)):
        with pytest.raises((ValueError, TypeError), match=r"no memory|elements elsewhere"):
            tfkeep.save_checkpoint(tmp_path / "c", {"w": tensor})


def test_a_checkpoints_attributes_are_tracked_as_in_tensorflow(tf, tmp_path):
    ours = tfkeep.Checkpoint(inner=tfkeep.Checkpoint(a=np.float32([1])))
    assert ours.restore(tfkeep.latest_checkpoint(tmp_path)).missing == ["inner"]
    ours.inner.b, ours._note = np.float32([2]), "not tracked"
    theirs = tf.train.Checkpoint(
        inner=tf.train.Checkpoint(a=tf.Variable([0.0]), b=tf.Variable([0.0]))
    )
    theirs.restore(str(ours.save(tmp_path / "c"))).assert_consumed()
    assert (theirs.inner.a.numpy(), theirs.inner.b.numpy()) == (1, 2)


def test_arrays_of_any_layout_are_restored(torch, tmp_path):
    values = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
    targets = dict(
        a=np.zeros_like(values, order="F"),
        b=torch.nn.Parameter(torch.zeros(values.shape).to(memory_format=torch.channels_last)),
    )
    prefix = tfkeep.Checkpoint(a=values, b=values.copy()).save(tmp_path / "c")
    tfkeep.Checkpoint(**targets).restore(prefix)
    assert [each.tolist() for each in targets.values()] == [values.tolist()] * 2
