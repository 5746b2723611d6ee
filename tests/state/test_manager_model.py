"""Managers that share a folder with other writers, against a model.

Each manager has a twin of TensorFlow's, which gets the same saves at the same times in a folder of
its own. Whatever else happens in the shared folder, a manager must keep what its twin keeps and its
best; and all that was saved plainly must stay.
"""

import os
import random
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import BIN

SEEDS = range(int(os.environ.get("TFKEEP_MODEL_SEEDS", "20")))
STEPS = 50
QUERIES = ("listed", "best", "latest")


def names_in(folder):
    return {path.stem for path in folder.glob("*.index")}


def delete(folder, name):
    for path in folder.glob(f"{name}.*"):
        path.unlink()


def number_of(name):
    return int(name.rpartition("-")[2])


class Twin:
    """What one checkpoint_name should have."""

    def __init__(self, tf, folder, name, chance):
        self.tf, self.folder, self.name = tf, folder, name
        self.hours = chance.choice([None, None, 1, 3])
        self.keep_best = chance.choice([0, 0, 1, 2])
        self.kept = {}  # Name: metric or None.

    def manager_on(self, folder, checkpoint):
        return self.tf.train.CheckpointManager(
            checkpoint, folder, self.max_to_keep, self.hours, self.name
        )

    def start(self, max_to_keep):
        self.max_to_keep = max_to_keep
        self.manager = self.manager_on(self.folder, self.tf.train.Checkpoint())

    def save(self, name, metric):
        self.manager.save(number_of(name))
        self.kept[name] = self.kept.get(name) if metric is None else metric
        protected = names_in(self.folder) | set(self.best())
        self.kept = {each: self.kept[each] for each in self.kept if each in protected}

    def listed(self):
        return [Path(prefix).name for prefix in self.manager.checkpoints]

    def best(self):
        ranked = sorted((metric, name) for name, metric in self.kept.items() if metric is not None)
        return [name for _, name in ranked[: self.keep_best]]


class World:
    def __init__(self, tf, root, program, seed):
        self.tf, self.folder, self.program = tf, root / "run", program
        self.chance = random.Random(seed)
        self.now = 1_000_000
        self.history = []
        self.twins = [Twin(tf, root / name, name, self.chance) for name in ("ckpt", "ckpt-best")]
        self.plain = set()
        self.saved_at = {}
        self.latest = self.last_saver = self.reader_holds = None

    def ask(self, verb, name="-", *arguments):
        line = " ".join("-" if each is None else str(each) for each in (verb, name, *arguments))
        self.history.append(line)
        print(self.now, line, file=self.program.stdin, flush=True)
        return self.program.stdout.readline().split()

    def existing(self):
        return self.plain.union(*(twin.kept for twin in self.twins))

    def note_save(self, name, saver, by_tensorflow=False):
        self.only_the_state_file_knows = by_tensorflow and saver is not None
        self.saved_at[name], self.latest, self.last_saver = self.now, name, saver

    def start(self, twin):
        twin.start(self.chance.choice([1, 1, 2, 3, None]))
        assert self.ask("start", twin.name, twin.max_to_keep, twin.hours, twin.keep_best) == []

    def save(self, twin, number=None):
        metric = self.chance.choice([None, self.chance.random()])
        (name,) = self.ask("save", twin.name, number, metric)
        taken = [
            number_of(each) for each in self.existing() if each.rpartition("-")[0] == twin.name
        ]
        assert number_of(name) == number or number_of(name) > max(taken, default=0)
        twin.save(name, metric)
        self.plain.discard(name)
        self.note_save(name, twin)

    def save_under_an_old_number(self, twin):
        self.save(twin, number_of(self.chance.choice(sorted(self.saved_at))))

    def save_plainly(self, twin):
        # Not over a name that was deleted by hand and is still listed, which a twin would keep.
        stem = twin.name if set(twin.listed()) <= set(twin.kept) else "export"
        (name,) = self.ask("save_plainly", stem)
        assert name not in self.existing()
        self.plain.add(name)
        self.note_save(name, None)

    def tensorflows_checkpoint(self):
        return self.tf.train.Checkpoint(time=self.tf.Variable(self.now, dtype="float64"))

    def tensorflow_saves_plainly(self, _):
        if self.only_the_state_file_knows:
            return  # TensorFlow would erase its own manager's list, and leave no trace of it.
        name = Path(self.tensorflows_checkpoint().save(self.folder / f"at{self.now}")).name
        self.plain.add(name)
        self.note_save(name, None)

    def tensorflows_manager_takes_a_turn(self, twin):
        # It would adopt whatever the state file lists, and it knows nothing of the best.
        if self.last_saver is not twin or twin.keep_best:
            return
        number = max(map(number_of, self.saved_at)) + 1
        name = Path(twin.manager_on(self.folder, self.tensorflows_checkpoint()).save(number)).name
        twin.save(name, None)
        self.note_save(name, twin, by_tensorflow=True)

    def restart(self, twin):
        self.start(twin)
        own = [name for name in twin.listed() if name in twin.kept]
        follows_the_folder = not own or self.last_saver in (None, twin)
        expected = self.latest if follows_the_folder else own[-1]
        answer = self.ask("restore", twin.name)
        if expected in self.existing():
            assert answer[0] == expected
        elif own:
            assert answer[0] == own[-1]
        if answer[0] != "error":
            assert float(answer[1]) == self.saved_at[answer[0]]

    def delete_by_hand(self, twin):
        # TensorFlow would count a missing checkpoint as preserved; tfkeep preserves the next one.
        names = sorted(self.plain | set(twin.kept) - set(twin.listed() if twin.hours else ()))
        if not names:
            return
        name = self.chance.choice(names)
        self.history.append(f"delete {name}")
        delete(self.folder, name)
        delete(twin.folder, name)
        self.plain.discard(name)
        twin.kept.pop(name, None)

    def read(self, _):
        if self.reader_holds:
            assert float(self.ask("read")[0]) == self.reader_holds
        if self.latest in self.existing():
            assert self.ask("open") == [self.latest]
            self.reader_holds = self.saved_at[self.latest]

    def check(self):
        existing = self.existing()
        assert names_in(self.folder) == existing
        files = {f"{name}.{end}" for name in existing for end in ("index", "data-00000-of-00001")}
        assert {path.name for path in self.folder.iterdir()} == files | {
            "checkpoint",
            "checkpoint.metrics",
        }
        for twin in self.twins:
            assert self.ask("listed", twin.name) == twin.listed()
            assert self.ask("best", twin.name) == twin.best()
        (latest,) = self.ask("latest")
        if self.latest in existing:
            assert latest == self.latest == Path(self.tf.train.latest_checkpoint(self.folder)).name
        else:
            assert latest in (existing or {"-"})

    def run(self):
        for twin in self.twins:
            self.start(twin)
        for twin in self.twins:
            self.save(twin)
        weights = {
            self.save: 10,
            self.save_under_an_old_number: 3,
            self.save_plainly: 2,
            self.tensorflow_saves_plainly: 1,
            self.tensorflows_manager_takes_a_turn: 3,
            self.restart: 3,
            self.delete_by_hand: 2,
            self.read: 2,
        }
        for step in self.chance.choices(list(weights), list(weights.values()), k=STEPS):
            self.now += self.chance.choice([1, 600, 2400])
            self.history.append(f"# {step.__name__}")
            step(self.chance.choice(self.twins))
            self.check()


@pytest.mark.parametrize("seed", SEEDS)
def test_managers_keep_what_tensorflows_would_and_their_best(seed, tf, tmp_path, monkeypatch):
    from tensorflow.python.checkpoint import checkpoint_management

    command = [BIN / "manager_program", tmp_path / "run"]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command, **pipes) as program:
        world = World(tf, tmp_path, program, seed)
        monkeypatch.setattr(checkpoint_management, "time", SimpleNamespace(time=lambda: world.now))
        try:
            world.run()
        finally:
            print(*(line for line in world.history if not line.startswith(QUERIES)), sep="\n")
    assert program.returncode == 0
