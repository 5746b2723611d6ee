"""Sweeps the faults over one of the Python package's writers. Runs under the shim, in a scene."""

import errno
import gc
import os
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import tfkeep

from tests.faults.scene import CHANGES, HIDDEN, Operation, Scene, each, visible


def tensors(version):
    return {name: np.full(3, version, np.float32) for name in "abc"}


def write_records(version):
    with tfkeep.RecordWriter("out/d.tfrecord.gz", replace=True) as writer:
        writer.write(bytes([version]))


def write_examples(version):
    tfkeep.write_examples("out/d@2", {"id": [version, version]}, replace=True)


def manage(version):
    checkpoint = tfkeep.Checkpoint(**tensors(version))
    manager = tfkeep.CheckpointManager(checkpoint, "out", max_to_keep=1)
    manager.save(checkpoint_number=version)


def log(version):
    with tfkeep.SummaryWriter("out") as writer:
        writer.add_scalar("version", version, version)
        writer.add_embedding(np.full((2, 2), version), global_step=version)


def inputs(version, name):
    return f"{'old' if version == 1 else 'new'}/{name}"


def values_in(path):
    reader = tfkeep.load_checkpoint(path)
    return {name: repr(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()}


# For each, what writes a version, and what reads it back if its bytes or names may vary.
WRITERS = {
    "save_checkpoint": (
        lambda version: tfkeep.save_checkpoint("out/c", tensors(version)),
        lambda: values_in("out/c"),
    ),
    "save_tensors": (
        lambda version: tfkeep.save_tensors("out/c.safetensors", tensors(version), replace=True),
        None,
    ),
    "edit_checkpoint": (
        lambda version: tfkeep.save_tensors(
            "out/c.npz", tfkeep.edit_checkpoint(inputs(version, "bundle")), replace=True
        ),
        None,
    ),
    "CheckpointManager": (manage, lambda: values_in("out")),
    "RecordWriter": (write_records, None),
    "write_examples": (write_examples, None),
    "convert_records": (
        lambda version: tfkeep.convert_records(inputs(version, "table.csv"), "out/d", replace=True),
        None,
    ),
    "repair_records": (
        lambda version: tfkeep.repair_records(
            inputs(version, "data.tfrecord"), "out/d", replace=True
        ),
        None,
    ),
    "SummaryWriter": (log, lambda: [each.step for each in tfkeep.read_summaries("out")]),
}
RETURNED, FAILED, INTERRUPTED, BROKEN = range(4)


def in_a_child(write, **fault):
    """How writing version 2 ended; minus the signal if one ended it."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    ending = RETURNED
    try:
        try:
            os.environ.update(
                {f"FAULT_{name.upper()}": str(value) for name, value in fault.items()}
            )
            del os.environ["FAULT_IDLE"]
            write(2)
            os.environ["FAULT_IDLE"] = "1"
        except KeyboardInterrupt:
            ending = INTERRUPTED
        except tfkeep.Error as error:
            assert os.strerror(fault["errno"]) in str(error) and HIDDEN not in str(error), error
            ending = FAILED
        gc.collect(0)
    except BaseException:
        traceback.print_exc()
        ending = BROKEN
    os._exit(ending)


def sweep(name):
    write, read = WRITERS[name]
    scene = Scene(Path.cwd())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    read = read or (lambda: visible(scene.output()))
    write(1)
    before, old = scene.output(), read()
    trace = Path.cwd().with_name("trace")
    assert in_a_child(write, trace=trace) == RETURNED
    new = read()
    assert old != new
    lines = trace.read_text().splitlines()
    operations = [Operation(number, *line.split(" ", 1)) for number, line in enumerate(lines)]
    for fault, ending in [
        ({"errno": errno.ENOSPC}, FAILED),
        ({"signal": int(signal.SIGINT)}, INTERRUPTED),
        ({"signal": int(signal.SIGKILL)}, -signal.SIGKILL),
    ]:
        endings = set()
        for operation in each(operations, CHANGES | {"sync", "close"}):
            scene.lay_out(before)
            got = in_a_child(write, at=operation.number, **fault)
            endings.add(got)
            assert got == ending or (got == RETURNED and ending == FAILED), (operation, got)
            if ending == -signal.SIGKILL or operation.name == "remove":
                tfkeep.save_checkpoint("out/next", tensors(3))  # It clears up, and is no part.
                for path in Path("out").glob("next.*"):
                    path.unlink()
            assert read() in ((new,) if got == RETURNED else (old, new)), (fault, operation)
            litter = [path for path in Path("out").iterdir() if HIDDEN in path.name]
            assert not litter, (fault, operation)
        assert ending in endings


if __name__ == "__main__":
    sweep(sys.argv[1])
