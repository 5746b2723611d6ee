"""A SavedModel is its graph too, as TensorFlow's loader judges it."""

import numpy as np
import pytest
import tfkeep as library

from tests.support import error_of, tfkeep


@pytest.fixture
def model(tf, tmp_path):
    import tf_keras

    root = tf.train.Checkpoint(w=tf.Variable([1.0]), optimizer=tf_keras.optimizers.legacy.Adam())
    root.optimizer.apply_gradients([(tf.zeros(1), root.w)])
    tf.saved_model.save(root, str(tmp_path / "model"))
    return tmp_path / "model"


def test_a_cut_graph_is_damage_but_leaves_the_variables_readable(model):
    whole = (model / "saved_model.pb").read_bytes()
    assert "sound" in tfkeep("ckpt", "verify", model).stdout
    for size in [0, 2, 3, len(whole) // 2, len(whole) - 1]:
        (model / "saved_model.pb").write_bytes(whole[:size])
        result = tfkeep("ckpt", "verify", model, status=1)
        assert "damaged" in result.stdout and "saved_model.pb" in result.stderr
    assert "saved_model.pb" in tfkeep("info", model, status=1).stdout
    tfkeep("ckpt", "show", model, "w")


def test_only_values_can_be_replaced_in_a_saved_model(model, tf, tmp_path):
    prefix = model / "variables" / "variables"
    copy = tmp_path / "copy"
    tfkeep("ckpt", "convert", model, "-o", copy)
    for edit in ["--strip-optimizer", "--readable-names", "--cast=float64", "--rename=w=v"]:
        for dry_run in [[], ["--dry-run"]]:
            assert "no longer load" in error_of(
                "ckpt", "convert", copy, edit, "-o", prefix, "--force", *dry_run
            )
    with pytest.raises(ValueError, match="no longer load"):
        library.save_checkpoint(prefix, {"w": np.float32([2])})
    assert tf.saved_model.load(str(model)).w.numpy() == [1]

    np.savez(tmp_path / "g.npz", w=np.float32([1]))
    step = ["--gradients", tmp_path / "g.npz", "--optimizer", "adam"]
    tfkeep("ckpt", "apply", copy, *step, "-o", prefix, "--force")
    assert tf.saved_model.load(str(model)).w.numpy() < [1]
