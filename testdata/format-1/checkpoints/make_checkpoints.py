"""Writes the files beside this script. Run it with tfkeep 0.2.0, in this folder."""

import ml_dtypes
import numpy as np
import tfkeep

assert tfkeep.__version__ == "0.2.0"

tensors = {
    "half": np.array([1.5, -2], ml_dtypes.bfloat16),
    "words": np.array([b"a\0", b"\xff"], object),
    "count": np.int64(7),
}
tfkeep.save_checkpoint("bundle", tensors, metadata={"author": "é"})
for name in ("arrays.safetensors", "arrays.npz"):
    tfkeep.save_tensors(name, "bundle")

loss = np.zeros(())
manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(loss=loss), "run", 2, keep_best=2)
for metric in (0.3, 0.9, 0.8, 0.2):
    loss[...] = metric
    manager.save(metric=metric)
manager.save()
