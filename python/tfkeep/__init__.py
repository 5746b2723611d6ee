"""TensorFlow's checkpoints, TFRecord datasets and TensorBoard logs, without TensorFlow.

Tensors are NumPy arrays; wherever one is read or updated, a DLPack tensor will do. Calls release
the GIL, and Ctrl-C stops those that work on files.
"""

from tfkeep import _core, errors, ops, optimizers, raw_ops
from tfkeep._checkpoint_edits import (
    Difference,
    apply_to_checkpoint,
    average_checkpoints,
    diff_checkpoints,
    edit_checkpoint,
)
from tfkeep._checkpoint_objects import (
    Checkpoint,
    CheckpointManager,
    RestoreReport,
    checkpoints_iterator,
    latest_checkpoint,
    prune_checkpoints,
)
from tfkeep._checkpoints import (
    CheckpointReader,
    list_variables,
    load_checkpoint,
    load_variable,
    save_checkpoint,
    save_tensors,
)
from tfkeep._core import gpu_count, is_built_with_cuda, set_thread_count, thread_count
from tfkeep._examples import (
    Batch,
    ExampleReader,
    Ragged,
    infer_features,
    parse_examples,
    read_examples,
)
from tfkeep._features import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from tfkeep._inspection import (
    Growth,
    HistoryEntry,
    Signature,
    SignatureTensor,
    checkpoint_history,
    read_signatures,
)
from tfkeep._logs import Scalars, Summary, read_scalars, read_summaries
from tfkeep._record_writing import (
    Conversion,
    RecordWriter,
    convert_records,
    repair_records,
    write_examples,
)
from tfkeep._records import (
    IndexedRecords,
    Share,
    count_records,
    dataset_splits,
    read_records,
    split_records,
)
from tfkeep._summary_writer import SummaryWriter
from tfkeep.errors import Error, Notice

__version__ = _core.version()

__all__ = [
    "Batch",
    "Checkpoint",
    "CheckpointManager",
    "CheckpointReader",
    "Conversion",
    "Difference",
    "Error",
    "ExampleReader",
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "Growth",
    "HistoryEntry",
    "IndexedRecords",
    "Notice",
    "Ragged",
    "RecordWriter",
    "RestoreReport",
    "Scalars",
    "Share",
    "Signature",
    "SignatureTensor",
    "Summary",
    "SummaryWriter",
    "VarLenFeature",
    "apply_to_checkpoint",
    "average_checkpoints",
    "checkpoint_history",
    "checkpoints_iterator",
    "convert_records",
    "count_records",
    "dataset_splits",
    "diff_checkpoints",
    "edit_checkpoint",
    "errors",
    "gpu_count",
    "infer_features",
    "is_built_with_cuda",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
    "ops",
    "optimizers",
    "parse_examples",
    "prune_checkpoints",
    "raw_ops",
    "read_examples",
    "read_records",
    "read_scalars",
    "read_signatures",
    "read_summaries",
    "repair_records",
    "save_checkpoint",
    "save_tensors",
    "set_thread_count",
    "split_records",
    "thread_count",
    "write_examples",
]
