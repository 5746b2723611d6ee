"""Every stateful object against every interruption: a call completes or raises.

scenes.py has the Python package's rows and the columns, and subjects.cc the library's rows.
"""

import inspect
import re
from collections import defaultdict

import numpy as np
import pytest
import tfkeep

from tests.events.logs import loaded
from tests.python.helpers import python
from tests.state import scenes
from tests.support import ROOT, run
from tests.support.checkpoints import load


class Outcome:
    def __init__(self, tf, folder, interruption, result):
        self.tf, self.out, self.interruption = tf, folder / "out", interruption
        self.stderr = result.stderr
        self.tokens = defaultdict(list)
        for line in result.stdout.splitlines():
            who, token = line.split(" ", 1)
            self.tokens[who].append(token)
        self.refused = self.tokens.pop("refused", [])
        self.everyones = [token for tokens in self.tokens.values() for token in tokens]
        self.is_at_exit = interruption is scenes.interpreter_exit

    def checkpoints(self):
        """As TensorFlow reads them, by name."""
        return {
            index.stem: {
                key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"): value
                for key, value in load(self.tf, index.with_suffix("")).items()
            }
            for index in self.out.glob("*.index")
        }

    def may_refuse_only(self, *patterns):
        for refusal in self.refused:
            assert any(re.search(pattern, refusal) for pattern in patterns), refusal
        self.refused = []


MID_CALL_FORK = "^child[23]: .*(another thread's call|a restore is under way|were not saved)"


def model_values(tensors):
    layers = [value for key, value in tensors.items() if key.startswith("model/layer")]
    assert len(layers) == scenes.LAYERS
    return set(np.concatenate(layers).tolist())


def every_save_is_whole(outcome):
    outcome.may_refuse_only(MID_CALL_FORK)
    saved = outcome.checkpoints()
    assert len(set(outcome.everyones)) == len(outcome.everyones)
    assert set(outcome.everyones) <= set(saved)
    for name, tensors in saved.items():
        assert model_values(tensors) == {7} and f"c-{tensors['save_counter']}" == name


def the_newest_two_are_whole(outcome):
    if outcome.interruption is scenes.fork:
        outcome.stderr = re.sub(".*they were not saved.*\n", "", outcome.stderr)
    saved = outcome.checkpoints()
    assert len(set(outcome.everyones)) == len(outcome.everyones)
    assert [model_values(tensors) for tensors in saved.values()] == [{7}, {7}]
    numbers = [[int(name[5:]) for name in names] for names in (saved, outcome.everyones)]
    assert max(numbers[0]) >= max(numbers[1]) or outcome.interruption is scenes.fork
    assert outcome.tf.train.latest_checkpoint(outcome.out).rpartition("/")[2] in saved


def no_save_is_a_mixture(outcome):
    outcome.may_refuse_only(MID_CALL_FORK)
    saved = outcome.checkpoints()
    assert set(outcome.everyones) <= set(saved)
    for tensors in saved.values():
        position = int(tensors["position/.ATTRIBUTES/py_state"])
        assert model_values(tensors) | set(tensors["model/t"].flat) == {position}


def every_step_counts_and_no_save_splits_one(outcome):
    outcome.may_refuse_only(MID_CALL_FORK)
    saved = outcome.checkpoints()
    for tensors in saved.values():
        weights = np.concatenate([tensors[f"model/{index}"] for index in range(4)])
        assert set(weights.tolist()) == {-int(tensors["optimizer/_iterations"])}
    assert saved
    if not outcome.is_at_exit:
        assert saved["last"]["optimizer/_iterations"] == len(outcome.tokens["parent"])


def every_record_is_in_the_file(outcome):
    outcome.may_refuse_only("^child.* belongs to the parent", "^parent.* is closed")
    if outcome.is_at_exit:
        # A daemon thread that is inside the writer at that very moment keeps it from being told.
        assert not (outcome.out / "records").exists()
        outcome.stderr = re.sub(".*was never closed\n", "", outcome.stderr)
        return
    records = outcome.tf.data.TFRecordDataset(str(outcome.out / "records")).batch(10**6)
    written = [int(record[:100]) for record in next(iter(records)).numpy()]
    assert sorted(written) == sorted(map(int, outcome.everyones))


def every_point_is_in_the_log(outcome):
    curves = loaded(outcome.out)["."]
    points = [f"{tag}/{step}" for tag, (_, values) in curves.items() for step, _ in values]
    assert len(set(points)) == len(points)
    if outcome.is_at_exit:
        assert set(outcome.everyones) <= set(points)
    else:
        assert set(outcome.everyones) == set(points)


def every_read_is_right(expected):
    def check(outcome):
        assert set(outcome.everyones) == {str(expected)}

    return check


def each_record_is_read_once(outcome):
    outcome.may_refuse_only(MID_CALL_FORK)
    numbers = {
        who: [int(number) for token in tokens for number in token.split()]
        for who, tokens in outcome.tokens.items()
    }
    read = sorted(numbers.pop("parent") + numbers.pop("daemon", []))
    if outcome.is_at_exit:
        assert len(set(read)) == len(read)
    else:
        assert read == list(range(scenes.RECORDS))
    for of_a_child in numbers.values():
        assert of_a_child == list(range(of_a_child[0], of_a_child[-1] + 1))


def each_checkpoint_is_given_once(outcome):
    outcome.may_refuse_only(MID_CALL_FORK)
    given = outcome.tokens["parent"] + outcome.tokens["daemon"]
    assert len(set(given)) == len(given) and set(given) <= set(outcome.checkpoints())


ROWS = {
    scenes.Checkpoint: every_save_is_whole,
    scenes.RestoredCheckpoint: no_save_is_a_mixture,
    scenes.CheckpointManager: the_newest_two_are_whole,
    scenes.AsynchronousManager: the_newest_two_are_whole,
    scenes.Optimizer: every_step_counts_and_no_save_splits_one,
    scenes.RecordWriter: every_record_is_in_the_file,
    scenes.SummaryWriter: every_point_is_in_the_log,
    scenes.CheckpointReader: every_read_is_right(7 * 300 * scenes.LAYERS),
    scenes.IndexedRecords: every_read_is_right(0),
    scenes.Payloads: each_record_is_read_once,
    scenes.ExampleReader: each_record_is_read_once,
    scenes.CheckpointsIterator: each_checkpoint_is_given_once,
}


@pytest.mark.parametrize("interruption", scenes.INTERRUPTIONS, ids=lambda each: each.__name__)
@pytest.mark.parametrize("subject", ROWS, ids=lambda each: each.__name__)
@pytest.mark.rows
def test_a_call_completes_or_raises(subject, interruption, tf, tmp_path):
    code = f"import runpy; runpy.run_path({scenes.__file__!r}, run_name='__main__')"
    result = python(code, subject.__name__, interruption.__name__, cwd=tmp_path)
    outcome = Outcome(tf, tmp_path, interruption, result)
    assert outcome.tokens["parent"]
    ROWS[subject](outcome)
    assert (outcome.refused, outcome.stderr) == ([], "")
    assert not list(tmp_path.glob("elsewhere/*"))
    assert outcome.is_at_exit or not list(tmp_path.rglob(".tfkeep-*"))


def test_every_python_class_with_state_has_a_row():
    never_changed_by_a_call = {"Batch", "Scalars"}
    rows = {subject.__name__ for subject in ROWS}
    for module in (tfkeep, tfkeep.optimizers):
        for name, member in inspect.getmembers(module, inspect.isclass):
            is_public = member.__module__.startswith("tfkeep") and not name.startswith("_")
            is_value = issubclass(member, tuple | BaseException) or name in never_changed_by_a_call
            has_row = any(base.__name__ in rows for base in member.__mro__)
            assert has_row or is_value or not is_public, f"{name} needs a row in scenes.py"


LIBRARY_CLASSES_WITHOUT_A_ROW = {
    "values, shared as a standard container is": "Array Buckets ClusterSpec Device Error Graph "
    "LossScale PartialShape RunConfig Shape Stream Tensor TensorArray TensorCatalog Trackable "
    "Variable",
    "one thread's scopes": "InterruptScope NameScope RecordIf StepScope TraceSpan",
    "used through a class with a row": "File PieceReader",
    "the program's own threads, processes and loop": "Coordinator LocalCluster TrainingRun",
}


def test_every_library_class_with_state_has_a_row():
    listed = run("state_tests", "--gtest_list_tests").stdout
    rows = set(re.findall(r"/(\w+)", listed))
    excused = " ".join(LIBRARY_CLASSES_WITHOUT_A_ROW.values()).split()
    classes = {
        name
        for header in ROOT.glob("*/include/tfkeep/*.h")
        for name in re.findall(r"^class (\w+)[^;\n]*\{", header.read_text(), re.MULTILINE)
    }
    assert classes - rows == set(excused)
