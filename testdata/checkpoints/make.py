"""Write this folder's checkpoints with TensorFlow: .venv/test/bin/python make.py"""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def train_small_model() -> None:
    """The checkpoint that the README inspects."""
    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    model = tf_keras.Sequential([tf_keras.Input((4,)), layers.Dense(8, "relu"), layers.Dense(3)])
    model.compile(tf_keras.optimizers.Adam(), "mse")
    model.fit(counting(5, 4), counting(5, 3), epochs=3, verbose=0)
    tf.train.Checkpoint(model=model).save("model/ckpt")


def main() -> None:
    os.chdir(Path(__file__).parent)
    train_small_model()

    plain = {
        "bias": np.array([1, 2], np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "kernel": counting(2, 3),
        "step": np.int64(7),
        "words": np.array([b"ab", b"", b"c"], object),
    }
    tf.raw_ops.SaveV2(
        prefix="plain",
        tensor_names=list(plain),
        shape_and_slices=[""] * len(plain),
        tensors=list(plain.values()),
    )

    # This policy cuts along both axes, and not as a grid.
    policy = tf.train.experimental.MaxShardSizePolicy(40)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(w=tf.Variable(counting(4, 6))).write("uneven", options)

    whole = counting(4, 3)
    for shard, rows in enumerate(["0,1", "1,3"]):
        start, length = map(int, rows.split(","))
        tf.raw_ops.SaveSlices(
            filename=f"v1-{shard:05}-of-00002",
            tensor_names=["w", f"only_in_{shard}"],
            shapes_and_slices=[f"4 3 {rows}:-", ""],
            data=[whole[start : start + length], tf.constant([b"x", b"yz"])],
        )


if __name__ == "__main__":
    main()
