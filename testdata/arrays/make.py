"""Writes the files beside this script with NumPy and TensorFlow.

Usage: .venv/test/bin/python testdata/arrays/make.py
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent

kernel = np.arange(6, dtype=np.float32).reshape(2, 3)
np.savez(HERE / "plain.npz", kernel=kernel, words=np.array(["a", "é"]))
np.savez_compressed(HERE / "deflated.npz", kernel=kernel.T, step=np.int64(7))

pixels = np.arange(9 * 9 * 3, dtype=np.uint8).reshape(9, 9, 3)
(HERE / "pixels.png").write_bytes(tf.io.encode_png(pixels).numpy())
(HERE / "pixels.jpg").write_bytes(tf.io.encode_jpeg(pixels, progressive=True).numpy())
(HERE / "baseline.jpg").write_bytes(tf.io.encode_jpeg(pixels, optimize_size=True).numpy())
