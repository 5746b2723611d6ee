"""Usage: scenes.py SUBJECT INTERRUPTION

Uses one stateful object of the Python package, in the working folder, while something interrupts
it. For each call that succeeds it prints a line: who made the call, and a token that says what the
call did. test_interruptions.py then checks the files against those lines.
"""

import itertools
import os
import pickle
import random
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import tfkeep

LAYERS = 40
RECORDS = 60_000
HOME = Path.cwd()


def model(value):
    return {f"layer{index}": np.full(300, value, np.float32) for index in range(LAYERS)}


def payload(number):
    return b"%100d" % number


class Subject:
    """use() makes one call and returns its token. end() does what a tidy program does last."""

    calls = 12

    def __init__(self):
        self.numbers = itertools.count()

    def end(self):
        pass


class Checkpoint(Subject):
    def __init__(self):
        self.checkpoint = tfkeep.Checkpoint(model=model(7))

    def use(self):
        return self.checkpoint.save(os.path.relpath(HOME / "out/c"), asynchronous=True).name


class CheckpointManager(Subject):
    asynchronous = False

    def __init__(self):
        self.manager = tfkeep.CheckpointManager(
            tfkeep.Checkpoint(model=model(7)), "out", 2, asynchronous=self.asynchronous
        )

    def use(self):
        if (prefix := self.manager.save()) is None:
            return None
        assert prefix.parent.resolve() == HOME / "out"
        return prefix.name

    def end(self):
        self.manager.sync()


class AsynchronousManager(CheckpointManager):
    asynchronous = True


class Position:
    """State whose restore runs Python code, where a handler could get in."""

    def __init__(self, value):
        self.value = value

    def serialize(self):
        return b"%d" % self.value

    def deserialize(self, stored):
        time.sleep(0.001)
        self.value = int(stored)


class RestoredCheckpoint(Subject):
    """Restores one of two checkpoints at random, and saves what it then has."""

    def __init__(self):
        for value in (1, 2):
            self.holding(value).write(f"in/{value}")
        self.checkpoint = self.holding(1)

    @staticmethod
    def holding(value):
        strided = np.full((2, 2), value, np.float32).T
        return tfkeep.Checkpoint(model=model(value) | {"t": strided}, position=Position(value))

    def use(self):
        saved = self.checkpoint.save(HOME / "out/c").name
        self.checkpoint.restore(HOME / "in" / random.choice("12"))
        return saved


class Optimizer(Subject):
    """Takes steps of -1, and saves every fourth."""

    calls = 40

    def __init__(self):
        super().__init__()
        self.weights = [np.zeros(50_000, np.float32) for _ in range(4)]
        self.optimizer = tfkeep.optimizers.SGD(lambda _: time.sleep(0.0002) or 1.0)
        self.optimizer.build(self.weights)
        self.checkpoint = tfkeep.Checkpoint(model=self.weights, optimizer=self.optimizer)

    def use(self):
        if next(self.numbers) % 4 == 0:
            self.checkpoint.save(HOME / "out/c")
        self.optimizer.apply_gradients((np.ones_like(each), each) for each in self.weights)
        return "step"

    def end(self):
        self.checkpoint.write(HOME / "out/last")


class RecordWriter(Subject):
    calls = 1500

    def __init__(self):
        super().__init__()
        self.writer = tfkeep.RecordWriter("out/records")

    def use(self):
        number = next(self.numbers)
        self.writer.write(payload(number) * 40)
        return number

    def end(self):
        self.writer.close()


class SummaryWriter(Subject):
    calls = 200

    def __init__(self):
        super().__init__()
        self.writer = tfkeep.SummaryWriter("out")

    def use(self):
        number = next(self.numbers)
        # A child goes on from its parent's numbers, so each process has a curve of its own.
        self.writer.add_scalar(str(os.getpid()), 0.5, number)
        if number % 20 == 0:
            self.writer.add_scalars("group", {"a": 1}, number)
            self.writer.flush()
        return f"{os.getpid()}/{number}"

    def end(self):
        self.writer.close()


class CheckpointReader(Subject):
    calls = 100

    def __init__(self):
        # More data files than a reader keeps open.
        tfkeep.save_checkpoint("in/c", model(7), shards=LAYERS)
        self.reader = tfkeep.load_checkpoint("in/c")

    def use(self):
        return int(sum(tensor.sum() for tensor in self.reader.read_all().values()))


class Reader(Subject):
    """Of a dataset in several files, whose records hold the numbers below RECORDS."""

    def __init__(self):
        super().__init__()
        for part, suffix in enumerate(["", ".gz", ""]):
            with tfkeep.RecordWriter(f"in/{part}.tfrecord{suffix}") as writer:
                for number in range(part * RECORDS // 3, (part + 1) * RECORDS // 3):
                    writer.write(self.record(number))

    def end(self):
        while (token := self.use()) is not None:
            report("parent", token)


class Payloads(Reader):
    calls = 2000
    record = staticmethod(payload)

    def __init__(self):
        super().__init__()
        self.records = tfkeep.read_records("in")

    def use(self):
        record = next(self.records, None)
        return record and int(record)


class ExampleReader(Reader):
    calls = 100

    def __init__(self):
        columns = {"id": np.arange(RECORDS), "padding": np.zeros((RECORDS, 60), np.float32)}
        tfkeep.write_examples("in/part", columns, shards=3)
        features = {"id": tfkeep.FixedLenFeature([], "int64")}
        self.batches = tfkeep.read_examples("in", 10, features=features)

    def use(self):
        batch = next(self.batches, None)
        return batch and " ".join(map(str, batch["id"]))


class IndexedRecords(Reader):
    calls = 500
    record = staticmethod(payload)

    def __init__(self):
        super().__init__()
        self.records = tfkeep.IndexedRecords("in/0.tfrecord")

    def use(self):
        number = next(self.numbers) % len(self.records)
        return int(self.records[number]) - number

    def end(self):
        sent_to_a_worker = pickle.loads(pickle.dumps(self.records))
        assert sent_to_a_worker[5] == self.records[5]


class CheckpointsIterator(Subject):
    """Each call saves a checkpoint and waits for one."""

    def __init__(self):
        self.checkpoint = tfkeep.Checkpoint()
        self.prefixes = tfkeep.checkpoints_iterator("out", timeout=0, timeout_fn=self.save)

    def save(self):
        self.checkpoint.save(HOME / "out/c")

    def use(self):
        prefix = next(self.prefixes)
        assert prefix.parent.resolve() == HOME / "out"
        return prefix.name


def report(who, token):
    if token is not None:
        os.write(1, f"{who} {token}\n".encode())


def use(subject, calls, who="parent"):
    for _ in range(calls):
        report(who, subject.use())


def signal_handler(subject):
    """A timer stands in for SIGTERM. The thread is there to take the signal, as a BLAS's would."""
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    started = time.perf_counter()
    use(subject, 4)
    call_seconds = (time.perf_counter() - started) / 4
    handled = []
    signal.signal(signal.SIGALRM, lambda *_: handled.append(use(subject, 1)))
    for round_number in range(1, min(subject.calls, 200) + 1):
        signal.setitimer(signal.ITIMER_REAL, 1e-5 + random.random() * call_seconds)
        while len(handled) < round_number:
            use(subject, 1)
    subject.end()


def second_thread(subject):
    sys.setswitchinterval(1e-4)
    threads = [threading.Thread(target=use, args=(subject, subject.calls // 2)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    subject.end()


def fork(subject):
    """Children are forked between calls, and then in the middle of another thread's."""
    use(subject, subject.calls // 2)
    busy = threading.Thread(target=use, args=(subject, subject.calls))
    for number, leave in enumerate([sys.exit, os._exit] * 2):
        if number == 2:
            busy.start()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                use(subject, 2, f"child{number}")
            except tfkeep.Error as error:
                report("refused", f"child{number}: {error}")
            leave(0)
        assert os.waitpid(child, 0)[1] == 0
    busy.join()
    subject.end()


def chdir(subject):
    use(subject, 2)
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    use(subject, subject.calls // 2)
    subject.end()


def interpreter_exit(subject):
    """Without end(), and while a daemon thread is in the middle of a call."""
    threading.Thread(target=use, args=(subject, 10**9, "daemon"), daemon=True).start()
    use(subject, subject.calls // 2)


def use_after_close(subject):
    use(subject, 2)
    subject.end()
    subject.end()
    try:
        use(subject, 2)
    except tfkeep.Error as error:
        report("refused", f"parent: {error}")
    subject.end()


INTERRUPTIONS = [signal_handler, second_thread, fork, chdir, interpreter_exit, use_after_close]

if __name__ == "__main__":
    random.seed(1)
    subject = globals()[sys.argv[1]]()
    globals()[sys.argv[2]](subject)
