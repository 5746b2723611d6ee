"""Write the event logs in this folder with TensorFlow. Run it with .venv/test/bin/python."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

HERE = Path(__file__).parent
PIXELS = np.arange(2 * 2 * 3 * 3, dtype=np.uint8).reshape(2, 2, 3, 3) * 7
SAMPLES = np.array([[[0.0], [0.5], [-1.0], [1.0]]], np.float32)


def write_version_2(folder: Path) -> None:
    with tf.summary.create_file_writer(str(folder)).as_default():
        hparams.hparams({"rate": 0.01, "optimizer": "adam", "bias": True})
        for step, loss in enumerate([0.5, 0.25, float("nan"), 0.125]):
            tf.summary.scalar("loss", loss, step)
        scalars = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
        for dtype in ("float64", "float16", "int64"):
            tf.summary.write(dtype, tf.cast(np.float64(100.1), dtype), 2**40, scalars)
        tf.summary.histogram("weights", [1.0, 2.0, 2.0, 5.0], 0, buckets=2)
        tf.summary.image("pictures", PIXELS, 1)
        tf.summary.audio("sound", SAMPLES, 8000, 1)
        tf.summary.text("table", [["a", "b|c"], ["d", "é"]], 2)
        tf.summary.flush()


def write_version_1(folder: Path) -> None:
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        loss = v1.placeholder(tf.float32, name="x")
        scalar = v1.summary.scalar("loss", loss)
        others = v1.summary.merge(
            [
                v1.summary.histogram("weights", [1.0, 1.0, 3.0]),
                v1.summary.image("picture", PIXELS[:1], max_outputs=1),
                v1.summary.audio("sound", SAMPLES, 8000, max_outputs=1),
            ]
        )
        writer = v1.summary.FileWriter(str(folder), graph)
        writer.add_summary(session.run(others), 0)
        for first, last in ((0, 5), (3, 4)):
            writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), first)
            for step in range(first, last + 1):
                writer.add_summary(session.run(scalar, {loss: 10 * first + step}), step)
        writer.close()


def main() -> None:
    for name, write in (("version-1", write_version_1), ("version-2", write_version_2)):
        folder = HERE / name
        shutil.rmtree(folder, ignore_errors=True)
        write(folder)
        (path,) = folder.iterdir()
        path.rename(folder / "events.out.tfevents.1")


if __name__ == "__main__":
    main()
