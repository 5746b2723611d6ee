"""Jobs that are stopped, fail late, or share a folder with another process."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tfkeep

from tests.events.logs import loaded, scalars_of
from tests.python.helpers import ENVIRONMENT, python
from tests.support.checkpoints import load


def start(code, folder):
    """A program that has printed its first line."""
    job = subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | ENVIRONMENT,
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    job.stdout.readline()
    return job


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_job_saves_from_its_sigterm_handler(asynchronous, tf, tmp_path):
    code = f"""
        import signal, sys, numpy, tfkeep
        model = {{str(index): numpy.ones(100) for index in range(300)}}
        model["is_last"] = numpy.array(False)
        checkpoint = tfkeep.Checkpoint(model=model)
        manager = tfkeep.CheckpointManager(checkpoint, "run", 1, asynchronous={asynchronous})
        def preempted(*_):
            model["is_last"][...] = True
            manager.save()
            sys.exit(0)
        signal.signal(signal.SIGTERM, preempted)
        while True:
            print(manager.save(), flush=True)
    """
    with start(code, tmp_path) as job:
        job.send_signal(signal.SIGTERM)
        assert job.wait(100) == 0
    saved = load(tf, tf.train.latest_checkpoint(tmp_path / "run"))
    assert len(saved) == 303 and saved["model/is_last/.ATTRIBUTES/VARIABLE_VALUE"]


def test_workers_that_inherit_the_handler_do_not_save_their_old_weights(tf, tmp_path):
    code = """
        import multiprocessing, signal, sys, time, numpy, tfkeep
        step = numpy.array(0)
        manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(step=step), "run", 2)
        signal.signal(signal.SIGTERM, lambda *_: (manager.save(), sys.exit(0)))
        with multiprocessing.get_context("fork").Pool(3) as pool:
            pool.map_async(time.sleep, [0.3] * 30)
            for _ in range(5):
                step += 1
                manager.save()
            time.sleep(0.1)
    """
    assert "they were not saved" in python(code, cwd=tmp_path).stderr
    saved = [load(tf, index.with_suffix("")) for index in sorted(tmp_path.glob("run/*.index"))]
    assert [each["step/.ATTRIBUTES/VARIABLE_VALUE"] for each in saved] == [4, 5]


def test_a_forked_child_may_do_the_saving(tf, tmp_path):
    code = """
        import os, numpy, tfkeep
        step = numpy.array(0)
        manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(step=step), "run", 1)
        manager.save()
        for _ in range(2):
            step += 1
            if os.fork() == 0:
                os._exit(not (manager.save() and manager.save()))
            assert os.wait()[1] == 0
    """
    python(code, cwd=tmp_path)
    assert load(tf, tmp_path / "run/ckpt-5")["step/.ATTRIBUTES/VARIABLE_VALUE"] == 2


def test_a_pool_that_terminates_its_workers_loses_nothing(tf, tmp_path):
    code = """
        import multiprocessing, numpy, tfkeep
        def work(number):
            global writer, checkpoint
            writer = tfkeep.SummaryWriter("log")
            checkpoint = tfkeep.Checkpoint(w=numpy.ones(1 << 21))
            checkpoint.write("c", asynchronous=True)
            writer.add_scalar("x", 1, number)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, [7])
    """
    python(code, cwd=tmp_path)
    assert scalars_of(loaded(tmp_path / "log")) == [(".", "x", 7, 1)]
    assert load(tf, tmp_path / "c")["w/.ATTRIBUTES/VARIABLE_VALUE"].all()


def test_serializing_may_wait_for_a_thread_that_steps(tmp_path):
    code = """
        import threading, numpy, tfkeep
        weight, optimizer = numpy.zeros(2, "float32"), tfkeep.optimizers.SGD(1)
        optimizer.build([weight])
        class State:
            def serialize(self, *_):
                step = threading.Thread(target=optimizer.apply, args=[[numpy.ones(2, "float32")]])
                step.start()
                step.join()
                return b""
            deserialize = serialize
        checkpoint = tfkeep.Checkpoint(w=weight, optimizer=optimizer, state=State())
        checkpoint.restore(checkpoint.save("c"))
        print(optimizer.iterations)
    """
    assert python(code, cwd=tmp_path).stdout == "2\n"


FULL_DISK = """
    import multiprocessing, resource, sys, numpy, tfkeep
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
    def save():
        checkpoint = tfkeep.Checkpoint(w=numpy.zeros(100_000))
        manager = tfkeep.CheckpointManager(checkpoint, "run", asynchronous=True)
        manager.save()
        return manager
    def log():
        writer = tfkeep.SummaryWriter("log")
        writer.add_text("long", "x" * 20_000)
        return writer
    def keep(make):
        global kept
        kept = make()
    def in_worker(make):
        worker = multiprocessing.get_context("fork").Process(target=keep, args=[make])
        worker.start()
        worker.join()
        sys.exit(worker.exitcode)
"""


@pytest.mark.parametrize("work", ["save", "log"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [("{}()", 1), ("keep({})", 1), ("keep({}); sys.exit(3)", 3), ("in_worker({})", 1)],
)
def test_a_failure_that_no_call_raised_fails_the_job(work, ending, status, tmp_path):
    result = python(f"{FULL_DISK}\n    {ending.format(work)}", status=status, cwd=tmp_path)
    assert result.stderr.count("File too large") == 1


def test_a_failure_that_the_job_has_caught_does_not(tmp_path):
    code = """
    try:
        save().sync()
    except OSError:
        print("caught")
    """
    result = python(FULL_DISK + code, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("caught\n", "")


def test_a_program_may_delete_a_log_whose_writer_is_open(tmp_path):
    code = """
        import tempfile, tfkeep
        with tempfile.TemporaryDirectory() as folder:
            writer = tfkeep.SummaryWriter(folder)
            writer.add_scalar("x", 1, 0)
    """
    assert python(code, cwd=tmp_path).stderr == ""


def test_an_earlier_failure_does_not_cost_the_next_save(tmp_path):
    code = """
    manager = save()
    manager.checkpoint.w = numpy.zeros(1)
    try:
        manager.save()
    except OSError as error:
        print(error.path, manager.latest_checkpoint)
    """
    assert python(FULL_DISK + code, cwd=tmp_path).stdout == "run/ckpt-1 run/ckpt-2\n"


def test_a_workers_threads_finish_their_outputs(tmp_path):
    code = """
        import multiprocessing, threading, time, tfkeep
        def work():
            global forgotten
            writer, forgotten = tfkeep.RecordWriter("late"), tfkeep.RecordWriter("forgotten")
            def finish():
                time.sleep(0.2)
                with writer:
                    writer.write(b"x")
            threading.Thread(target=finish).start()
        multiprocessing.get_context("fork").Process(target=work).start()
    """
    assert "forgotten was not written" in python(code, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["late"]


def test_two_trainers_never_get_one_number(tmp_path):
    code = """
        import numpy, tfkeep
        manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(w=numpy.zeros(200_000)), "run", None)
        print(flush=True)
        input()
        print(*(manager.save().name for _ in range(20)))
    """
    jobs = [start(code, tmp_path) for _ in range(2)]
    for job in jobs:
        print(file=job.stdin, flush=True)
    names = sorted(name for job in jobs for name in job.communicate()[0].split())
    assert len(names) == 40
    assert names == sorted(path.stem for path in tmp_path.glob("run/*.index"))
    listed = tfkeep.CheckpointManager(tfkeep.Checkpoint(), tmp_path / "run").checkpoints
    assert names == sorted(path.name for path in listed)


def test_readers_keep_up_with_a_trainer_that_prunes(tmp_path):
    code = """
        import numpy, tfkeep
        weight = numpy.zeros(500_000)
        manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(w=weight), "run", 1, shards=2)
        for step in range(1, 81):
            weight[:] = step
            manager.save()
            if step == 1:
                print(flush=True)
    """
    folder, weight = tmp_path / "run", np.zeros(500_000)
    checkpoint = tfkeep.Checkpoint(w=weight)
    manager = tfkeep.CheckpointManager(checkpoint, folder)
    with start(code, tmp_path) as trainer:
        while trainer.poll() is None:
            assert manager.restore_or_initialize().name == f"ckpt-{weight[0]:.0f}"
            checkpoint.restore(folder)
            assert weight.min() == weight.max() == checkpoint.save_counter
            assert all(tfkeep.latest_checkpoint(folder) for _ in range(20))
            assert manager.latest_checkpoint
    assert trainer.returncode == 0


def test_a_save_verifies_although_another_thread_changes_the_weights(tf, tmp_path):
    code = """
        import threading, numpy, tfkeep
        weight = numpy.zeros(2_000_000)
        def train():
            while True:
                numpy.add(weight, 1, out=weight)
        threading.Thread(target=train, daemon=True).start()
        for number in range(5):
            tfkeep.Checkpoint(w=weight).write(str(number))
    """
    python(code, cwd=tmp_path)
    assert [len(load(tf, tmp_path / str(number))) for number in range(5)] == [3] * 5
