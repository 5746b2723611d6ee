"""The Python package and the Spark source, beside their peers and the C++ library."""

import sys

from bench.harness import ROOT

sys.path.extend(map(str, ROOT.glob(".venv/pytorch/lib/python*/site-packages")))

from bench.python.calls import import_time, load_and_save, parse, scalars, small_calls, write
from bench.python.cluster import spark
from bench.python.frameworks import keras_files, pytorch_files
from bench.python.pytorch_runs import pytorch_checkpoints
from bench.python.sparse import sparse_steps
from bench.python.stateful import manager_saves, payloads

BENCHMARKS = [
    import_time,
    load_and_save,
    pytorch_files,
    keras_files,
    parse,
    write,
    manager_saves,
    pytorch_checkpoints,
    payloads,
    scalars,
    small_calls,
    sparse_steps,
    spark,
]
