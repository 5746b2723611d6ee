"""The package among other libraries, threads, signals and processes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tfkeep

from tests.events.logs import loaded, scalars_of
from tests.python.helpers import python
from tests.support import ROOT


@pytest.mark.parametrize(
    "order", ["tfkeep tensorflow torch pyarrow", "pyarrow torch tensorflow tfkeep"]
)
def test_it_shares_a_process_with_the_others(order, tmp_path):
    code = f"""
        import {order.replace(" ", ", ")}
        tfkeep.save_checkpoint("c", {{"w": torch.ones(2)}})
        column = tensorflow.train.load_variable("./c", "w")
        tfkeep.write_examples("t", pyarrow.table({{"x": column}}))
        tfkeep.convert_records("t", "t.parquet")
        import pyarrow.parquet
        print(pyarrow.parquet.read_table("t.parquet").to_pydict())
    """
    assert python(code, cwd=tmp_path).stdout == "{'x': [1.0, 1.0]}\n"


def test_importing_it_loads_no_other_library():
    code = "import sys, numpy; old = {*sys.modules}; import tfkeep; print(*{*sys.modules} - old)"
    added = {name.split(".")[0] for name in python(code).stdout.split()}
    assert added - sys.stdlib_module_names <= {"tfkeep", "numpy"}


# The input never ends, so only a thread that runs during the call can send the signal.
ENDLESS_CONVERSION = """
    import os, signal, threading, time, tfkeep
    os.mkfifo("rows")
    def feed():
        with open("rows", "w") as pipe:
            pipe.write("a\\n" + "1\\n" * 100_000)
            pipe.flush()
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(PATIENCE)
    threading.Thread(target=feed, daemon=True).start()
"""


def test_ctrl_c_stops_a_call_and_leaves_no_output(tmp_path):
    code = """
    try:
        tfkeep.convert_records("rows", "out")
    except KeyboardInterrupt:
        print(os.listdir())
        tfkeep.save_checkpoint("rescued", {"w": [1]})
    """
    result = python(ENDLESS_CONVERSION.replace("PATIENCE", "1000") + code, cwd=tmp_path)
    assert result.stdout == "['rows']\n" and (tmp_path / "rescued.index").exists()


def test_a_programs_own_handler_lets_the_call_finish(tmp_path):
    code = """
    signal.signal(signal.SIGINT, lambda *_: print("handled"))
    print(tfkeep.convert_records("rows", "out").records)
    """
    result = python(ENDLESS_CONVERSION.replace("PATIENCE", "0.2") + code, cwd=tmp_path)
    assert result.stdout == "handled\n100000\n"


def test_exit_keeps_what_was_logged_or_being_saved_even_after_a_fork(tf, tmp_path):
    code = """
        import os, threading, numpy, tfkeep
        writer = tfkeep.SummaryWriter("log")
        writer.add_scalar("parent", 1, 0)
        if os.fork() == 0:
            writer.add_scalar("child", 2, 0)
            os._exit(0)
        os.wait()
        def churn():
            while True:
                tfkeep.ops.transpose(numpy.ones((50, 50)))
        threading.Thread(target=churn, daemon=True).start()
        checkpoint = tfkeep.Checkpoint(w=numpy.ones(1 << 22))
        checkpoint.write("c", asynchronous=True)
    """
    assert python(code, cwd=tmp_path).stderr == ""
    assert [row[1] for row in scalars_of(loaded(tmp_path / "log"))] == ["child", "parent"]
    assert tf.train.load_variable(str(tmp_path / "c"), "w/.ATTRIBUTES/VARIABLE_VALUE").all()


def test_threads_share_a_reader_a_writer_and_an_optimizer(tmp_path):
    tfkeep.write_examples(tmp_path / "t", {"id": np.arange(20_000)})
    batches = tfkeep.read_examples(tmp_path / "t", 10)
    weight, optimizer = np.zeros(1000, np.float32), tfkeep.optimizers.SGD(1)

    def work(_):
        for batch in batches:
            writer.write(batch["id"].tobytes())
            optimizer.apply_gradients([(np.ones_like(weight), weight)])

    with tfkeep.RecordWriter(tmp_path / "ids") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    ids = np.frombuffer(b"".join(tfkeep.read_records(tmp_path / "ids")), np.int64)
    assert sorted(ids) == list(range(20_000)) and set(weight) == {-2000}


def test_the_data_loader_example_reads_each_record_once(tmp_path):
    ids = np.arange(50_000)
    tfkeep.write_examples(tmp_path / "t", {"id": ids, "pixels": [[0.5] * 4] * len(ids)})
    code = f"""
        import sys; sys.path.append("{ROOT}/examples")
        import tfkeep, torch, torch_data_loader
        tfkeep.count_records("t")  # The workers fork from a process whose threads have started.
        print(*torch.cat([batch["id"] for batch in torch_data_loader.loader("t", 3)]).tolist())
    """
    read = list(map(int, python(code, cwd=tmp_path).stdout.split()))
    assert sorted(read) == ids.tolist() != read


def test_a_worker_that_ends_without_closing_loses_nothing(tf, tmp_path):
    code = """
        import multiprocessing, numpy, tfkeep
        def work():
            global writer, checkpoint
            writer = tfkeep.SummaryWriter("log")
            checkpoint = tfkeep.Checkpoint(w=numpy.ones(1 << 22))
            writer.add_scalar("x", 1, 0)
            checkpoint.write("c", asynchronous=True)
        multiprocessing.get_context("fork").Process(target=work).start()
    """
    assert python(code, cwd=tmp_path).stderr == ""
    assert scalars_of(loaded(tmp_path / "log")) == [(".", "x", 0, 1)]
    assert tf.train.load_variable(str(tmp_path / "c"), "w/.ATTRIBUTES/VARIABLE_VALUE").all()


def test_an_asynchronous_save_outlasts_a_fork_and_a_change_of_folder(tf, tmp_path):
    code = """
        import os, sys, numpy, tfkeep
        os.mkdir("other")
        checkpoint = tfkeep.Checkpoint(w=numpy.ones(1 << 23))
        tfkeep.CheckpointManager(checkpoint, "run", asynchronous=True).save()
        os.chdir("other")
        if os.fork() == 0:
            checkpoint.write("child")
            sys.exit(0)
        assert os.wait()[1] == 0
    """
    assert python(code, cwd=tmp_path).stderr == ""
    assert tf.train.latest_checkpoint(tmp_path / "run") == str(tmp_path / "run/ckpt-1")
    assert (tmp_path / "other/child.index").exists()
