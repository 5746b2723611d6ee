import json
import random
import runpy
import signal
import subprocess
import time

import numpy as np
import pytest

from tests.support import BIN, ROOT, run, tfkeep, tfkeep_json
from tests.support.checkpoints import bits, load
from tests.support.optimizers import (
    IN_ALL_KERAS,
    IN_NEW_KERAS,
    assert_close,
    keras_module,
    make_weights,
    random_tensors,
    step,
)


@pytest.mark.parametrize(("name", "settings"), IN_ALL_KERAS + IN_NEW_KERAS)
def test_training_moves_from_keras_3_to_cpp_and_back(name, settings, tf, tmp_path):
    def program():
        weights, optimizer = (
            make_weights(tf, "keras3"),
            getattr(keras_module("keras3"), name)(0.1, **settings),
        )
        optimizer.build(list(weights.values()))
        return weights, optimizer, tf.train.Checkpoint(optimizer=optimizer, **weights)

    weights, optimizer, checkpoint = program()
    checkpoint.save(tmp_path / "ckpt")
    steps = [random_tensors(seed) for seed in range(1, 5)]
    del steps[1]["b"]
    named = {
        f"{index}/{key}": value for index, one in enumerate(steps) for key, value in one.items()
    }
    np.savez(tmp_path / "gradients.npz", **named)
    (tmp_path / "config.json").write_text(json.dumps(optimizer.get_config()))
    run("training_program", "optimize", tmp_path)

    resumed_weights, resumed_optimizer, resumed = program()
    resumed.restore(tf.train.latest_checkpoint(tmp_path)).assert_consumed()
    step(tf, resumed_optimizer, resumed_weights, random_tensors(9))
    for gradients in [*steps, random_tensors(9)]:
        step(tf, optimizer, weights, gradients)
    checkpoint.save_counter.assign(2)
    assert_close(
        load(tf, resumed.write(str(tmp_path / "a"))),
        load(tf, checkpoint.write(str(tmp_path / "b"))),
    )


def test_digits_end_with_the_same_bits_however_often_training_is_killed(tf, tmp_path, monkeypatch):
    import keras

    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples/digits_to_npz.py")
    tfkeep(
        "records", "convert", "digits.npz", "-o", "digits.tfrecord", "--split", "train=0.8,test=0.2"
    )
    files = [next(tmp_path.glob(f"*{split}*.tfrecord")) for split in ["train", "test"]]
    start = time.monotonic()
    assert float(run("train_digits", *files, "unbroken").stdout.split()[-1]) > 0.95
    duration = time.monotonic() - start

    moments, kills = random.Random(0), 0
    while not (tmp_path / "broken/model.ckpt-1500.index").exists():
        with subprocess.Popen(
            [BIN / "train_digits", *files, "broken"], stdout=subprocess.DEVNULL
        ) as training:
            time.sleep(moments.uniform(0, duration / 10 * 1.02**kills))
            training.send_signal(signal.SIGTERM if kills % 5 == 4 else signal.SIGKILL)
        kills += 1
    run("train_digits", *files, "broken")
    assert kills > 1
    ends = [bits(load(tf, f"{folder}/model.ckpt-1500")) for folder in ["broken", "unbroken"]]
    for end in ends:
        del end["save_counter/.ATTRIBUTES/VARIABLE_VALUE"]  # SIGTERM adds a save.
    assert ends[0] == ends[1]
    losses = [
        [
            row.split(",")[2::2]
            for row in tfkeep("events", "export", folder, "--tag", "loss").stdout.splitlines()
        ]
        for folder in ["broken", "unbroken"]
    ]
    assert losses[0] == losses[1] and len(losses[0]) == 151

    spec = {"pixels": tf.io.FixedLenFeature([64], tf.float32)}
    pixels = tf.io.parse_example(list(tf.data.TFRecordDataset(str(files[1]))), spec)["pixels"]
    layers = {"hidden": keras.layers.Dense(64, "relu"), "output": keras.layers.Dense(10)}
    model = keras.Sequential([keras.Input((64,)), *layers.values()])
    status = tf.train.Checkpoint(**layers).restore(tf.train.latest_checkpoint("broken"))
    status.assert_existing_objects_matched().expect_partial()
    np.testing.assert_allclose(
        model(pixels), np.load("broken/results/held_out.npz")["logits"], atol=1e-4
    )

    info = tfkeep_json("info", "unbroken")
    assert [(part["kind"], part["sound"]) for part in info["parts"]] == [
        ("checkpoint", True),
        ("checkpoint", True),
        ("log", True),
    ]
    assert (info["kind"], info["parts"][0]["step"], info["parts"][0]["parameters"]) == (
        "run folder",
        1500,
        model.count_params(),
    )


def test_a_server_def_is_tensorflows_message(tf, tmp_path):
    cluster = tf.train.ClusterSpec({"ps": ["p:1"], "worker": {0: "w:1", 7: "w:2"}}).as_cluster_def()
    server = tf.train.ServerDef(cluster=cluster, job_name="worker", protocol="grpc", port=9)
    (tmp_path / "server").write_bytes(server.SerializeToString())
    server.task_index = 7
    assert (
        tf.train.ServerDef.FromString(
            run("training_program", "next-task", tmp_path / "server", text=False).stdout
        )
        == server
    )


def node(graph, name):
    return next(node for node in graph.node if node.name == name)


def as_short_list(graph):
    tensor = node(graph, "c").attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val[:] = [1, 2]


def rename_saver(graph):
    node(graph, "s").attr["value"].tensor.string_val[0] = b"_temp_" + b"f" * 32 + b"/part"


CHANGES = {
    "order": lambda graph: graph.node.reverse(),
    "version": lambda graph: setattr(graph.versions, "producer", 1),
    "hidden attribute": lambda graph: setattr(node(graph, "y").attr["_note"], "i", 1),
    "output 0": lambda graph: node(graph, "y").input.__setitem__(0, "x:0"),
    "control order": lambda graph: node(graph, "y").input.__setitem__(
        slice(2, 4), node(graph, "y").input[:1:-1]
    ),
    "encoding": as_short_list,
    "saver": rename_saver,
    "swapped inputs": lambda graph: node(graph, "y").input.__setitem__(slice(0, 2), ["c", "x"]),
    "lost control": lambda graph: node(graph, "y").input.pop(),
    "op": lambda graph: setattr(node(graph, "y"), "op", "Mul"),
    "device": lambda graph: setattr(node(graph, "y"), "device", "/cpu:1"),
    "value": lambda graph: setattr(
        node(graph, "c").attr["value"].tensor, "tensor_content", bytes(12)
    ),
    "negative zero": lambda graph: setattr(node(graph, "z").attr["alpha"], "f", -0.0),
    "lost node": lambda graph: graph.node.pop(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_graphs_are_equal_where_tensorflow_finds_them_so(change, tf, tmp_path):
    with tf.Graph().as_default() as graph:
        x, c = tf.compat.v1.placeholder(tf.float32, name="x"), tf.constant([1.0, 2, 2], name="c")
        with tf.control_dependencies(
            [tf.no_op(), tf.constant("_temp_" + "0" * 32 + "/part", name="s")]
        ):
            y = tf.subtract(x, c, name="y")
        tf.nn.leaky_relu(y, 0.0, name="z")
    expected, actual = graph.as_graph_def(), graph.as_graph_def()
    CHANGES[change](actual)
    (tmp_path / "expected").write_bytes(expected.SerializeToString())
    (tmp_path / "actual").write_bytes(actual.SerializeToString())
    try:
        tf.test.assert_equal_graph_def(expected, actual)
        status = 0
    except AssertionError:
        status = 2
    run(
        "training_program",
        "compare-graphs",
        tmp_path / "expected",
        tmp_path / "actual",
        status=status,
    )
