"""A daemon thread may be anywhere inside a call when Python ends."""

import pytest

from tests.python.helpers import python

# What __cxa_atexit() is given runs after Python has ended: here, time for the thread to crash.
PROLOGUE = """
    import atexit, ctypes, fcntl, os, threading, time
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(200_000), None)
    has_arrived = threading.Event()
"""


@pytest.mark.parametrize("call", ["checkpoint.save('out/c')", "manager.save()"])
def test_a_save_that_outlives_python_is_finished(call, tmp_path):
    code = f"""
    is_exiting = threading.Event()
    @atexit.register  # Before the checkpoint's own handler, and so it runs after that.
    def start_a_save():
        is_exiting.set()
        has_arrived.wait()
        while len(os.listdir("/proc/self/task")) == threads:  # A save has a thread of its own.
            time.sleep(0.001)
        os.posix_spawnp("sleep", ["sleep", "0.5"], {{}})  # It keeps the lock while Python ends.
        os.close(folder)

    import tfkeep
    class State:
        def serialize(self):
            has_arrived.set()
            return b""
        def deserialize(self, stored): ...
    checkpoint = tfkeep.Checkpoint(state=State())
    manager = tfkeep.CheckpointManager(checkpoint, "out", checkpoint_name="c")
    os.makedirs("out", exist_ok=True)
    fcntl.flock(folder := os.open("out", os.O_RDONLY), fcntl.LOCK_EX)
    os.set_inheritable(folder, True)
    threading.Thread(target=lambda: is_exiting.wait() and {call}, daemon=True).start()
    threads = len(os.listdir("/proc/self/task"))
    """
    assert python(PROLOGUE + code, cwd=tmp_path).stderr == ""
    assert '"c-1"' in (tmp_path / "out/checkpoint").read_text()


@pytest.mark.parametrize(
    "call",
    [
        "tfkeep.latest_checkpoint(having('__fspath__'))",
        "pathlib.Path.__new__ = stay; tfkeep.latest_checkpoint('out')",
        "tfkeep.set_thread_count(having('__index__'))",
        "tfkeep.ops.transpose(having('__dlpack__', '__dlpack_device__'))",
        "tfkeep.save_checkpoint('c', {}, shards=having('__repr__'))",
        "tfkeep.optimizers.SGD(stay).apply_gradients([(numpy.ones(1), numpy.ones(1))])",
    ],
    ids=["path", "resulting path", "number", "tensor", "refused option", "callback"],
)
def test_python_may_end_while_a_call_runs_python_code(call, tmp_path):
    code = f"""
    import numpy, pathlib, tfkeep
    def stay(*_, **__):
        has_arrived.set()
        while True:
            time.sleep(0.001)
    def having(*methods):
        return type("Slow", (), dict.fromkeys(methods, stay))()
    def call():
        {call}
    tfkeep.Checkpoint().save("out/c")
    threading.Thread(target=call, daemon=True).start()
    assert has_arrived.wait(60)
    """
    assert python(PROLOGUE + code, cwd=tmp_path).stderr == ""
