"""TensorFlow and the C++ library take turns on the same checkpoints."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import BIN, error_of, run, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, load, one_of_each_dtype, save


def program(*arguments):
    return run("checkpoint_program", *arguments).stdout


def build_program(tf, fill):
    """The objects that checkpoint_program.cc has, with every value set to `fill`."""
    import tf_keras

    class Reader(tf.train.experimental.PythonState):
        position = "start"

        def serialize(self):
            return self.position

        def deserialize(self, string_value):
            self.position = string_value

    def variable(*shape):
        return tf.Variable(np.full(shape, fill, np.float32))

    model = tf.Module()
    model.layers = [tf.Module()]
    model.tied = model.layers[0].kernel = variable(2, 3)
    model.named = {"a/b.c": variable(1)}
    model.table = variable(4, 2)
    optimizer = tf_keras.optimizers.legacy.Optimizer("plain")
    optimizer.iterations.assign(0)
    optimizer.add_slot(model.tied, "momentum").assign(variable(2, 3) + 1)
    return tf.train.Checkpoint(model=model, optimizer=optimizer, reader=Reader())


def test_tensorflow_consumes_an_object_based_checkpoint(tf, tmp_path):
    program("save", tmp_path / "ckpt")
    restored = build_program(tf, 0)
    restored.restore(tf.train.latest_checkpoint(tmp_path)).assert_consumed()
    assert restored.model.tied.numpy().tolist() == [[1, 2, 3], [4, 5, 6]]
    assert restored.model.named["a/b.c"].numpy() == [30]
    assert restored.model.table.numpy().ravel().tolist() == list(range(8))
    assert restored.optimizer.get_slot(restored.model.tied, "momentum")[1, 2] == 25
    assert (restored.optimizer.iterations, restored.save_counter) == (9, 1)
    assert restored.reader.position == b"epoch 3"


def test_the_library_consumes_tensorflows_object_based_checkpoint(tf, tmp_path):
    saved = build_program(tf, 7)
    saved.save(tmp_path / "ckpt")
    saved.save(tmp_path / "ckpt")
    expected = ["7 7 7 7 7 7", "8 8 8 8 8 8", "7", "7 7", "start", "2"]
    assert program("restore", tmp_path).splitlines() == expected


def test_two_managers_take_turns_on_one_folder(tf, tmp_path):
    def tensorflow_trains(saves):
        checkpoint = tf.train.Checkpoint(step=tf.Variable(0, dtype=tf.int64))
        manager = tf.train.CheckpointManager(checkpoint, tmp_path, max_to_keep=3)
        manager.restore_or_initialize()
        for _ in range(saves):
            checkpoint.step.assign_add(1)
            manager.save()
        return int(checkpoint.step), [Path(prefix).name for prefix in manager.checkpoints]

    def on_disk():
        return sorted(int(path.stem.split("-")[1]) for path in tmp_path.glob("*.index"))

    tensorflow_trains(2)
    program("manage", tmp_path, 4)
    assert on_disk() == [3, 4, 5, 6]  # The first that had a metric is the best.
    assert tensorflow_trains(2) == (8, ["ckpt-6", "ckpt-7", "ckpt-8"])
    assert on_disk() == [3, 6, 7, 8]

    planned = tfkeep_json("ckpt", "prune", tmp_path, "--keep", 1, "--dry-run")
    assert planned["deleted"] == [str(tmp_path / "ckpt-6"), str(tmp_path / "ckpt-7")]
    assert on_disk() == [3, 6, 7, 8]
    tfkeep("ckpt", "prune", tmp_path, "--keep", 1)
    assert on_disk() == [3, 8]
    assert tensorflow_trains(0) == (8, ["ckpt-8"])
    assert "at least one" in error_of("ckpt", "prune", tmp_path, "--keep", 0)


def test_watch_prints_each_checkpoint_that_tensorflow_saves(tf, tmp_path):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path / "run", max_to_keep=1)
    command = [BIN / "tfkeep", "ckpt", "watch", tmp_path / "run", "--count", "3", "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        for _ in range(3):
            saved = manager.save()
            assert watch.stdout.readline() == saved + "\n"
    assert watch.returncode == 0


def test_several_processes_save_one_checkpoint(tf, tmp_path):
    prefix = tmp_path / "model"
    commands = [[BIN / "checkpoint_program", "work", prefix, str(i), "3"] for i in range(3)]
    assert [worker.wait() for worker in [subprocess.Popen(c) for c in commands]] == [0, 0, 0]
    program("merge", prefix, 3)
    merged = load(tf, prefix)
    assert merged["table"].tolist() == np.arange(18).reshape(6, 3).tolist()
    assert merged["only_here"] == b"text"
    assert not (tmp_path / "model_temp").exists()


def test_tensorflow_loads_whatever_a_power_loss_leaves(tf, tmp_path):
    program("crash", tmp_path)
    found = set()
    for folder in tmp_path.glob("[0-9]*"):
        tensors = load(tf, folder / "c")
        found.add((tensors["a"][0], tensors["b"][0]))
    assert found == {(1, 1), (2, 2)}


@pytest.mark.parametrize("options", [[], ["--shards", 5], ["--shard-size", 4]])
def test_every_dtype_comes_back_from_a_bundle(options, tf, tmp_path):
    original = save(tf, tmp_path / "in", one_of_each_dtype(tf))
    listed = tfkeep_json("ckpt", "ls", original)["tensors"]
    assert len(listed) == 31
    assert all(tensor["name"] == tensor["dtype"] for tensor in listed)
    tfkeep("ckpt", "convert", original, "-o", tmp_path / "out", *options)
    assert bits(load(tf, tmp_path / "out")) == bits(load(tf, original))


def test_a_shard_size_is_kept_to(tf, tmp_path):
    tensors = {"big": np.arange(6000.0).reshape(3, 40, 50), "small": np.int8(1)}
    tfkeep(
        "ckpt",
        "convert",
        save(tf, tmp_path / "in", tensors),
        "-o",
        tmp_path / "out",
        "--shard-size",
        "5kB",
    )
    assert max(path.stat().st_size for path in tmp_path.glob("out.data*")) <= 5000
    assert bits(load(tf, tmp_path / "out")) == bits(tensors)


def test_a_variant_is_copied_so_that_an_iterator_resumes(tf, tmp_path):
    def make():
        return tf.train.Checkpoint(iterator=iter(tf.data.Dataset.range(100).shuffle(10, seed=1)))

    saved = make()
    next(saved.iterator)
    prefix = saved.save(tmp_path / "in")
    assert "variant" in {tensor["dtype"] for tensor in tfkeep_json("ckpt", "ls", prefix)["tensors"]}
    tfkeep("ckpt", "convert", prefix, "-o", tmp_path / "through.safetensors")
    tfkeep("ckpt", "convert", tmp_path / "through.safetensors", "-o", tmp_path / "out")
    restored = make()
    restored.restore(str(tmp_path / "out")).assert_consumed()
    assert list(map(int, restored.iterator)) == list(map(int, saved.iterator))


def test_every_dtype_of_a_v1_checkpoint_is_read(tf, tmp_path):
    names = "float16 float32 float64 complex64 complex128 int8 int16 int32 int64 uint8 uint16"
    tensors = one_of_each_dtype(tf)
    tensors = {
        name: tensors[name] for name in [*names.split(), "qint8", "qint32", "bool", "string"]
    }
    tf.raw_ops.Save(
        filename=str(tmp_path / "v1"), tensor_names=list(tensors), data=list(tensors.values())
    )
    tfkeep("ckpt", "convert", tmp_path / "v1", "-o", tmp_path / "out")
    assert bits(load(tf, tmp_path / "out")) == bits(load(tf, save(tf, tmp_path / "v2", tensors)))


@pytest.mark.parametrize("version", [1, 2])
def test_a_partitioned_variable_appears_whole(version, tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.get_variable("table", [13, 4], partitioner=v1.fixed_size_partitioner(5))
        session.run(v1.global_variables_initializer())
        expected = session.run(tf.convert_to_tensor(table))
        v1.train.Saver(sharded=True, write_version=version).save(session, str(tmp_path / "model"))
    shown = tfkeep_json("ckpt", "show", tmp_path, "table[2:11, 1:]")["values"]
    assert np.array_equal(np.float32(shown), expected[2:11, 1:])
