"""What is attached to a checkpoint is saved, and what is stored is restored."""

import numpy as np
import pytest
import tfkeep
from tfkeep import errors


@pytest.mark.parametrize("value", [object(), print, {"m": np.ones(2), "rate": object()}])
def test_an_attribute_that_cannot_be_saved_is_the_constructors_error(value, tmp_path):
    with pytest.raises(TypeError) as by_constructor:
        tfkeep.Checkpoint(extra=value).save(tmp_path / "c")
    checkpoint = tfkeep.Checkpoint()
    checkpoint.extra = value
    with pytest.raises(TypeError) as by_attribute:
        checkpoint.save(tmp_path / "c")
    assert str(by_attribute.value) == str(by_constructor.value)
    assert not list(tmp_path.iterdir())

    del checkpoint.extra
    assert checkpoint.save(tmp_path / "c") == tmp_path / "c-1"


def test_a_subclasss_attributes_are_saved(tf, tmp_path):
    class State(tfkeep.Checkpoint):
        def __init__(self):
            self.early = np.float32([1])
            super().__init__(given=np.float32([2]))
            self.late = []
            self.late.append(np.float32([3]))

    theirs = tf.train.Checkpoint(
        early=tf.Variable([0.0]), given=tf.Variable([0.0]), late=[tf.Variable([0.0])]
    )
    theirs.restore(str(State().save(tmp_path / "c"))).assert_consumed()
    assert [each.numpy()[0] for each in (theirs.early, theirs.given, *theirs.late)] == [1, 2, 3]


def zeros():
    return np.zeros(2)


@pytest.mark.parametrize(
    "opt",
    [
        dict,
        list,
        tfkeep.Checkpoint,
        lambda: {0: {}, 1: {}},
        lambda: {0: {"exp_avg": zeros()}},
        lambda: [{"exp_avg": zeros()}],
        lambda: {0: {"exp_avg": zeros()}, 1: {"exp_avg": []}},
    ],
)
def test_a_container_that_lacks_stored_items_is_an_error(opt, tmp_path):
    stored = {0: {"exp_avg": np.ones(2)}, 1: {"exp_avg": np.ones(2)}}
    prefix = tfkeep.Checkpoint(model=np.ones(2), opt=stored).save(tmp_path / "c")
    checkpoint = tfkeep.Checkpoint(model=zeros(), opt=opt())
    with pytest.raises(errors.InvalidArgumentError, match=r"Mismatched: opt.*allow_partial"):
        checkpoint.restore(prefix)
    with pytest.raises(errors.InvalidArgumentError, match="Mismatched: opt"):
        tfkeep.CheckpointManager(checkpoint, tmp_path).restore_or_initialize()
    assert not checkpoint.model.any()
    assert checkpoint.restore(prefix, allow_partial=True).mismatched
    assert checkpoint.model.all()


def test_objects_may_be_left_out_of_a_checkpoint(tmp_path):
    stored = {"a": np.ones(2), "b": np.ones(2), "nothing": {}}
    prefix = tfkeep.Checkpoint(model=stored, opt=[np.ones(2)]).save(tmp_path / "c")
    for model, unused in [({"a": zeros(), "b": zeros()}, 1), (tfkeep.Checkpoint(a=zeros()), 2)]:
        assert len(tfkeep.Checkpoint(model=model).restore(prefix).unused) == unused


@pytest.mark.parametrize(
    ("strings", "dtype", "blank"),
    [
        (["é", "long\0er"], object, ""),
        (["é", "longer"], "U8", ""),
        (["é", "longer"], np.dtypes.StringDType(), ""),
        ([b"\xff", b"ends\0"], object, None),
        ([b"\xff", b"longer"], "S8", b""),
    ],
)
def test_arrays_of_strings_are_restored(strings, dtype, blank, tf, tmp_path):
    prefix = tfkeep.Checkpoint(names=np.array([strings], dtype)).save(tmp_path / "c")
    stored = tf.train.load_variable(str(prefix), "names/.ATTRIBUTES/VARIABLE_VALUE")
    assert stored.tolist() == [[tf.compat.as_bytes(each) for each in strings]]
    names = np.full((1, 2), blank, dtype)
    tfkeep.Checkpoint(names=names).restore(prefix).assert_consumed()
    assert names.tolist() == [strings]


@pytest.mark.parametrize(("dtype", "cause"), [("S2", "cut a stored string"), ("U9", "holds text")])
def test_strings_that_do_not_fit_change_nothing(dtype, cause, tmp_path):
    prefix = tfkeep.Checkpoint(a=np.ones(2), names=np.array([b"\xff123"])).save(tmp_path / "c")
    checkpoint = tfkeep.Checkpoint(a=zeros(), names=np.zeros(1, dtype))
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        checkpoint.restore(prefix)
    assert not checkpoint.a.any()


@pytest.mark.parametrize("name", ["y.safetensors", "y.npz", "y.weights.h5", "y.keras", "y.pt"])
def test_a_bundle_is_not_given_another_formats_name(name, tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match="leave the suffix out"):
        tfkeep.save_checkpoint(tmp_path / name, {"w": zeros()})
    with pytest.raises(errors.InvalidArgumentError, match="leave the suffix out"):
        tfkeep.Checkpoint(w=zeros()).write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_autograd_learns_of_a_restore(torch, tmp_path):
    prefix = tfkeep.Checkpoint(w=np.float32([2])).save(tmp_path / "c")
    key = "w/.ATTRIBUTES/VARIABLE_VALUE"
    weight = torch.ones(1, requires_grad=True)
    for fill in (
        lambda: tfkeep.Checkpoint(w=weight).restore(prefix),
        lambda: tfkeep.load_checkpoint(prefix).read_into({key: weight}),
    ):
        loss = weight * weight
        fill()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_tied_weights_cannot_take_two_values(torch, tmp_path):
    def model(is_tied):
        layers = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in range(2)))
        if is_tied:
            layers[1].weight = layers[0].weight
        return tfkeep.Checkpoint(model=layers.state_dict())

    saved, target = model(True), model(True)
    target.restore(saved.save(tmp_path / "tied")).assert_consumed()
    assert target.model["1.weight"].equal(saved.model["0.weight"])
    with pytest.raises(errors.InvalidArgumentError, match="share their memory"):
        target.restore(model(False).save(tmp_path / "untied"))


def test_a_container_keeps_its_own_state_too(tmp_path):
    class Table(dict):
        note = b""

        def serialize(self):
            return self.note

        def deserialize(self, note):
            self.note = note

    saved, target = Table(a=np.ones(2)), Table(a=zeros())
    saved.note = b"epoch 3"
    tfkeep.Checkpoint(t=target).restore(tfkeep.Checkpoint(t=saved).save(tmp_path / "c"))
    assert target.note == b"epoch 3" and target["a"].all()


def test_a_parameter_that_was_given_other_memory_is_noticed(torch, tmp_path):
    weight = torch.nn.Parameter(torch.ones(1 << 22))
    optimizer = tfkeep.optimizers.SGD()
    optimizer.build([weight])
    renamed = tfkeep.edit_checkpoint({"w": weight}, rename={"w": "v"})
    weight.data = torch.zeros(1 << 22)
    assert renamed["v"].all()
    with pytest.raises(errors.InvalidArgumentError, match="weight 0 of opt has been given other"):
        tfkeep.Checkpoint(w=weight, opt=optimizer).save(tmp_path / "c")
