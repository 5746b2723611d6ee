import numpy as np
import pytest

from tests.support import run


@pytest.mark.parametrize("width", [5, 16, 32, 128])
def test_lookups_and_a_training_step_agree_with_tensorflow(width, tf, tmp_path):
    random = np.random.default_rng(width)
    whole = random.normal(size=(13, width)).astype(np.float32)
    parts = np.array_split(whole, 5)
    starts = np.cumsum([0, *map(len, parts)])
    slices = [
        f"13 {width} {start},{len(part)}:-" for start, part in zip(starts, parts, strict=False)
    ]
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "table"),
        tensor_names=["table"] * 5,
        shape_and_slices=slices,
        tensors=parts,
    )

    present = random.random((6, 4)) < 0.6
    present[[2, 5]] = False
    indices = np.argwhere(present)
    inputs = {
        "ids": random.integers(13, size=(3, 7), dtype=np.int32),
        "indices": indices,
        "values": random.integers(-2, 13, len(indices)),
        "valid_values": random.integers(13, size=len(indices)),
        "weights": random.uniform(-0.3, 2, len(indices)).astype(np.float32),
        "row_splits": np.cumsum([0, *present.sum(axis=1)]),
    }
    np.savez(tmp_path / "inputs.npz", **inputs)
    run("training_program", "look-up", tmp_path)

    def sparse(name):
        return tf.SparseTensor(indices, inputs[name], [6, 4])

    def ragged(name):
        return tf.RaggedTensor.from_row_splits(inputs[name], inputs["row_splits"])

    nn, embedding, ids = tf.compat.v1.nn, tf.tpu.experimental.embedding, inputs["ids"]
    by_mod = nn.embedding_lookup(parts, ids, "mod", max_norm=1.5)
    expected = {
        "div": nn.embedding_lookup(parts, ids, "div"),
        "mod": by_mod,
        "unique": by_mod,
        "repartitioned": by_mod,
    }
    for combiner in ["mean", "sum", "sqrtn"]:
        found = {
            "weighted": nn.safe_embedding_lookup_sparse(
                parts, sparse("values"), sparse("weights"), combiner
            ),
            "default": nn.safe_embedding_lookup_sparse(
                parts, sparse("values"), None, combiner, 3, partition_strategy="mod", max_norm=1.5
            ),
        }
        config = embedding.TableConfig(13, width, combiner=combiner, name="t")
        features = {
            "dense": (tf.constant(ids), None, 0),
            "sparse": (sparse("values"), sparse("weights"), 0),
            "ragged": (ragged("valid_values"), ragged("weights"), 0),
            "sequence": (sparse("valid_values"), None, 3),
            "ragged_sequence": (ragged("valid_values"), None, 2),
        }
        table = tf.Variable(whole)
        with tf.GradientTape() as tape:
            for name, (feature_ids, weights, length) in features.items():
                feature = embedding.FeatureConfig(config, max_sequence_length=length)
                found[name] = embedding.serving_embedding_lookup(
                    feature_ids, weights, {config: table}, feature
                )
            loss = sum(tf.nn.l2_loss(found[name]) for name in features)
        gradient = tf.convert_to_tensor(tape.gradient(loss, table))
        found["trained"] = whole - 0.5 * gradient / np.sqrt(0.1 + gradient**2)
        expected |= {f"{combiner}/{name}": value for name, value in found.items()}

    outputs = np.load(tmp_path / "outputs.npz")
    assert set(outputs) == set(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, 1e-5, 1e-5, err_msg=name, strict=True)
