"""Plain values, and the state dicts of any class, come back as they were."""

import argparse
import copy
import math
import random
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tfkeep
from tfkeep import errors

from tests.python.helpers import Box, assert_same_state

PLAIN = {
    "singles": [None, True, 0, -(1 << 63), 1 << 63, -(7**6000), 0.1, -0.0, 5e-324, 1 - 2j],
    "not finite": (math.inf, -math.inf, math.nan, -math.nan),
    "text": ["", "é\0\udcff", b"", b"\xff\0", bytearray(b"a"), Path("a/b")],
    "empty": [{}, [], (), set(), {"": {}}],
    "keys": {1: "int", "1": "str", None: 0, (2, "a"): 1, 1.5: 2, False: 3, b"b": 4},
    "like a tag": {"$": "tensor"},
    "sets": [{1, "a"}, frozenset([(1, 2)]), range(1, 9, 2)],
    "collections": [Counter([3, 3, 5]), OrderedDict(b=1, a=2), deque([1], 3), defaultdict(list)],
    "numpy": [np.float64(0.1), np.float32(0.1), np.uint8(7), np.True_, np.str_("é")],
    "an int": 7,
    "a long int": 1 << 64,
    "a float": math.inf,
    "a bool": True,
    "a str": "best",
    "none": None,
    "no items": [],
}


def through(tmp_path, saved, fresh, **options):
    """What `fresh` has become after a restore of `saved`."""
    checkpoint = tfkeep.Checkpoint(x=fresh)
    report = checkpoint.restore(tfkeep.Checkpoint(x=saved).save(tmp_path / "c"), **options)
    if not options:
        report.assert_consumed()
    return checkpoint.x


def test_plain_values_keep_their_types(tmp_path):
    prefix = tfkeep.Checkpoint(**PLAIN, box=Box(PLAIN)).save(tmp_path / "c")
    for blank in None, 0:
        checkpoint = tfkeep.Checkpoint(**dict.fromkeys(PLAIN, blank), box=Box())
        checkpoint.restore(prefix).assert_consumed()
        assert_same_state({name: getattr(checkpoint, name) for name in PLAIN}, PLAIN)
        assert_same_state(checkpoint.box.state, PLAIN)
    *_, recent, lists = checkpoint.collections
    assert (recent.maxlen, lists.default_factory) == (3, list)


def test_the_arrays_of_a_state_dict_keep_their_types(torch, tmp_path):
    images = torch.randn(2, 3, 4, 5)
    state = {
        "numpy": [np.arange(3), np.array(1.5), np.ones((0, 2), ml_dtypes.bfloat16)],
        "numpy's others": [np.array([["a", "é"]]), np.array([5], "M8[s]")],
        "a/b.c": {3: (images.bfloat16(), torch.tensor(True), torch.randn(1 << 19))},
        "views": [images[:, 1], images[0, 0, 0].expand(2, 5), torch.tensor([1j]).conj().imag],
        "trained": [torch.nn.Parameter(images), images.clone().requires_grad_()],
        "sparse": torch.eye(3).to_sparse(),
        "torch's": [images.shape, images.dtype, images.device, torch.__version__],
        "permuted": images.to(memory_format=torch.channels_last),
    }
    restored = through(tmp_path, Box(state), Box()).state
    assert restored["permuted"].stride() == state["permuted"].stride()
    state["views"][2] = state["views"][2].resolve_neg()
    assert_same_state(restored, state)
    assert_same_state(through(tmp_path, Box(images), Box()).state, images)


def test_the_programs_own_containers_are_updated(tmp_path):
    Best = namedtuple("Best", "loss weights")

    def state(number, losses, seen):
        best = Best(number, np.full(2, number))
        return {"run": {"step": number, "losses": losses, "seen": seen}, "best": (best, number)}

    saved, fresh = state(3, [0.5, 0.25], {"a": 1}), state(0, [], {})
    losses, weights = fresh["run"]["losses"], fresh["best"][0].weights
    assert through(tmp_path, saved, fresh) is fresh
    assert_same_state(fresh, saved)
    assert fresh["run"]["losses"] is losses and fresh["best"][0].weights is weights
    assert_same_state(through(tmp_path, [], [1, 2]), [])
    saved = {"train": [1], "test": [2], "again": [1]}
    assert through(tmp_path, saved, dict.fromkeys(saved, losses)) == saved


def test_a_dict_with_a_state_dict_takes_items_that_were_stored_as_such(tf, tmp_path):
    class Weights(dict, Box):
        pass

    prefix = tf.train.Checkpoint(x={"w": tf.Variable([1.0])}).save(str(tmp_path / "c"))
    fresh = Weights(w=np.zeros(1, np.float32))
    tfkeep.Checkpoint(x=fresh).restore(prefix).assert_consumed()
    assert fresh["w"] == 1


def test_a_name_that_is_not_stored_is_missing(tmp_path):
    for wrap, unwrap in (dict, dict), (Box, Box.state_dict):
        saved, fresh = wrap({"epoch": 3}), wrap({"epoch": 0, "step": 0})
        with pytest.raises(errors.InvalidArgumentError, match="Missing: x/step"):
            through(tmp_path, saved, fresh)
        assert unwrap(fresh) == {"epoch": 0, "step": 0}
        through(tmp_path, saved, fresh, allow_partial=True)
        assert unwrap(fresh) == {"epoch": 3, "step": 0}
    prefix = tfkeep.Checkpoint(a=1).save(tmp_path / "c")
    with pytest.raises(errors.InvalidArgumentError, match="Missing: text, box, number"):
        tfkeep.Checkpoint(a=0, number=0, text="", box=Box()).restore(prefix)


@pytest.mark.parametrize(
    ("saved", "fresh"),
    [
        (np.ones(2), 0),
        ({"w": np.ones(2)}, 0),
        (np.array(b"a", object), 0),
        (Box({"w": np.ones(2)}), 0),
        ("text", {"step": 0}),
    ],
)
def test_a_plain_value_does_not_take_what_is_of_another_sort(saved, fresh, tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match=f"x is .* but {type(fresh).__name__} in"):
        through(tmp_path, saved, fresh)


def test_tensorflow_takes_numbers_for_variables_and_the_reverse(tf, tmp_path):
    theirs = tf.train.Checkpoint(
        step=tf.Variable(0, dtype=tf.int64), loss=tf.Variable(0, dtype=tf.float64), none={}
    )
    prefix = tfkeep.Checkpoint(step=7, loss=0.1, none={}).save(tmp_path / "c")
    theirs.restore(str(prefix)).assert_consumed()
    assert (theirs.step.numpy(), theirs.loss.numpy()) == (7, 0.1)
    theirs.loss = tf.Variable(0.5)
    ours = tfkeep.Checkpoint(step=0, loss=math.inf, none={})
    ours.restore(theirs.save(str(tmp_path / "c"))).assert_consumed()
    assert_same_state(ours.objects, dict(step=7, loss=0.5, none={}))


def in_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Box({"a": [argparse.Namespace()]}), "x/a/0 is a Namespace"),
        (Box({"a": {"f": lambda: 0}}), "x/a/f is a function"),
        (Box({"a": np.array([None])}), "x/a is an array of object"),
        (Box({"a": np.ones(1, np.longdouble)}), "x/a cannot be stored"),
        (Box({"a": defaultdict(lambda: 0)}), "x/a has a default_factory"),
        (Box({1: np.ones(1), "1": np.ones(1)}), "x/1 needs keys whose texts differ"),
        (Box({"a": in_itself()}), "x/a contains itself"),
        ({"a": {object(): 1}}, "x/a is a object"),
        (types.MappingProxyType({"step": 1}), "x/step cannot be restored"),
    ],
)
def test_what_cannot_be_stored_is_named_before_anything_is_written(value, message, tmp_path):
    with pytest.raises(TypeError, match=message):
        tfkeep.Checkpoint(w=np.ones(2), x=value).save(tmp_path / "c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("state", "error"),
    [
        (b'{"tfkeep":1,"state":{"$":"os.system","value":"true"}}', errors.DataLossError),
        (b'{"tfkeep":1,"state":[', errors.DataLossError),
        (b'{"tfkeep":1,"state":' + b"[" * 9999, errors.DataLossError),
        (b'{"tfkeep":2,"state":0}', errors.UnsupportedError),
        (b"another program's", errors.InvalidArgumentError),
    ],
    ids=["unknown type", "cut", "deep", "later", "foreign"],
)
def test_a_document_that_is_not_understood_changes_nothing(state, error, tmp_path):
    foreign = types.SimpleNamespace(serialize=lambda: state, deserialize=None)
    fresh = {"w": np.zeros(1), "box": Box()}
    with pytest.raises(error, match="x/box"):
        through(tmp_path, {"w": np.ones(1), "box": foreign}, fresh)
    assert not fresh["w"].any()


def test_a_damaged_document_changes_nothing(tmp_path):
    prefix = tfkeep.Checkpoint(note="precious", w=np.ones(1)).save(tmp_path / "c")
    data = tmp_path / "c-1.data-00000-of-00001"
    data.write_bytes(data.read_bytes().replace(b"precious", b"previous"))
    fresh = tfkeep.Checkpoint(note="", w=np.zeros(1))
    with pytest.raises(errors.DataLossError, match="checksum") as caught:
        fresh.restore(prefix)
    assert caught.value.path == data and (fresh.note, fresh.w[0]) == ("", 0)


def test_random_generators_go_on_where_they_were(torch, tmp_path):
    def generators(seed):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        bits = [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64]
        return {
            "python": [random, random.Random(seed)],
            "numpy": [np.random, np.random.RandomState(seed)],
            "newer": [np.random.Generator(each(seed)) for each in bits],
            "torch": [torch.default_generator, torch.Generator().manual_seed(seed)],
        }

    def draw(rng):
        """One normal number each, so that those who make two at once hold one back."""
        return [
            *(each.gauss(0, 1) for each in rng["python"]),
            *(each.normal() for each in rng["numpy"] + rng["newer"]),
            *(torch.randn(1, generator=each).item() for each in rng["torch"]),
        ]

    rng = generators(1)
    draw(rng)
    prefix = tfkeep.Checkpoint(rng=rng).save(tmp_path / "c")
    expected = draw(rng)
    rng = generators(2)
    tfkeep.Checkpoint(rng=rng).restore(prefix).assert_consumed()
    assert draw(rng) == expected

    rng["newer"].reverse()
    with pytest.raises(errors.InvalidArgumentError, match=r"PCG64 in the checkpoint but .*SFC64"):
        tfkeep.Checkpoint(rng=rng).restore(prefix)


def test_the_states_of_generators_can_be_given_instead(torch, tmp_path):
    def states(seed):
        tensor = torch.Generator().manual_seed(seed).get_state()
        newer, legacy = np.random.PCG64(seed).state, np.random.RandomState(seed).get_state()
        return [random.Random(seed).getstate(), newer, legacy, tensor]

    assert_same_state(through(tmp_path, states(1), states(2)), states(1))


def test_an_asynchronous_save_has_the_values_of_its_moment(tmp_path):
    grid = np.arange(3 << 20, dtype=np.float32).reshape(3, -1)
    state = {"odd": np.ones(3, np.int8), "grid": grid, "turned": grid.copy().T, "losses": [1.0]}
    expected = copy.deepcopy(state)
    checkpoint = tfkeep.Checkpoint(box=Box(state), **state)
    prefix = checkpoint.save(tmp_path / "c", asynchronous=True)
    for each in state.values():
        each[:] = [0]
    checkpoint.restore(prefix)
    assert_same_state(state, expected)
    assert_same_state(checkpoint.box.state, expected)


def test_a_manager_counts_steps_by_a_plain_number(tmp_path):
    checkpoint = tfkeep.Checkpoint(step=0)
    with pytest.raises(TypeError, match="would never change"):
        tfkeep.CheckpointManager(checkpoint, tmp_path, step_counter=0, checkpoint_interval=2)
    manager = tfkeep.CheckpointManager(
        checkpoint, tmp_path, step_counter=lambda: checkpoint.step, checkpoint_interval=2
    )
    for checkpoint.step in range(4):
        manager.save()
    manager.restore_or_initialize()
    assert checkpoint.step == 2 and manager.save() is None


@pytest.mark.parametrize("pair", [lambda a, b: (a, b), lambda a, b: [{"x": a}, {"x": b}]])
def test_one_array_in_two_places_cannot_take_two_values(tmp_path, pair):
    shared = np.zeros(2)
    program = tfkeep.Checkpoint(state=pair(shared, shared))
    with pytest.raises(tfkeep.Error, match="share their memory"):
        program.restore(tfkeep.Checkpoint(state=pair(np.ones(2), -np.ones(2))).save(tmp_path / "a"))
    assert not shared.any()
    program.restore(tfkeep.Checkpoint(state=pair(np.ones(2), np.ones(2))).save(tmp_path / "b"))
    assert shared.all()


def test_one_dict_in_two_places_cannot_take_two_values(tmp_path):
    path = tfkeep.Checkpoint(a={"x": np.ones(1)}, b={"x": np.zeros(1)}).save(tmp_path / "a")
    shared = {"x": np.zeros(1)}
    with pytest.raises(tfkeep.Error, match="share their memory"):
        tfkeep.Checkpoint(a=shared, b=shared).restore(path)


def test_a_plain_attribute_that_a_run_added_comes_back(tmp_path):
    run = tfkeep.Checkpoint(step=1, inner=tfkeep.Checkpoint(step=2))
    run.best, run.inner.notes, run.rng = 0.5, ["a"], np.random.default_rng()
    fresh = tfkeep.Checkpoint(step=0, inner=tfkeep.Checkpoint(step=0))
    fresh.restore(run.save(tmp_path / "a"))
    assert (fresh.best, fresh.inner.notes, hasattr(fresh, "rng")) == (0.5, ["a"], False)
