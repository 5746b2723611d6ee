"""A SavedModel's signatures, as TensorFlow's own parser reads them."""

import shutil

import pytest
import tfkeep as library

from tests.support import corpus_cases, tfkeep, tfkeep_json

LAYOUTS = {"name": "dense", "coo_sparse": "sparse", "composite_tensor": "composite"}


def parsed(folder):
    from tensorflow.python.saved_model import loader_impl

    return loader_impl.parse_saved_model(str(folder))


def assert_agrees_with_tensorflow(tf, folder):
    def described(tensors):
        rows = []
        for name, info in sorted(tensors.items()):
            shape = info.tensor_shape
            has_shape = info.dtype and not shape.unknown_rank
            rows.append(
                {
                    "name": name,
                    "layout": LAYOUTS[info.WhichOneof("encoding")],
                    "tensor": info.name or None,
                    "dtype": tf.as_dtype(info.dtype).name if info.dtype else None,
                    "shape": [axis.size for axis in shape.dim] if has_shape else None,
                }
            )
        return rows

    graphs = [
        {
            "tags": list(graph.meta_info_def.tags),
            "signatures": [
                {
                    "name": name,
                    "method": signature.method_name,
                    "inputs": described(signature.inputs),
                    "outputs": described(signature.outputs),
                }
                for name, signature in sorted(graph.signature_def.items())
                if name != "__saved_model_init_op"
            ],
        }
        for graph in parsed(folder).meta_graphs
    ]
    assert tfkeep_json("info", folder)["graphs"] == graphs

    def as_rows(tensors):
        return [{"name": name, **tensor._asdict()} for name, tensor in tensors.items()]

    assert [
        each._asdict() | {"inputs": as_rows(each.inputs), "outputs": as_rows(each.outputs)}
        for each in library.read_signatures(folder)
    ] == [each | {"tags": graph["tags"]} for graph in graphs for each in graph["signatures"]]


@pytest.mark.parametrize("program", corpus_cases("checkpoints", "*/saved_model.pb"))
def test_real_saved_models(program, tf):
    assert_agrees_with_tensorflow(tf, program.parent)
    assert library.read_signatures(program) == library.read_signatures(program.parent)


@pytest.fixture
def model(tf, tmp_path):
    root = tf.train.Checkpoint(w=tf.Variable([1.0, 2.0]))
    specs = [tf.TensorSpec([None, 2], name="x"), tf.TensorSpec(None, tf.string, name="note")]
    serve = tf.function(
        lambda x, note: {"y": x * root.w, "size": tf.size(note)}, specs, autograph=False
    )
    tf.saved_model.save(root, str(tmp_path / "model"), serve)
    return tmp_path / "model"


def test_info_prints_each_input_and_output(model, tf):
    assert_agrees_with_tensorflow(tf, model)
    lines = [" ".join(line.split()) for line in tfkeep("info", model).stdout.splitlines()]
    assert lines[lines.index("tags serve") + 1 : lines.index("state sound")] == [
        "signature serving_default",
        "input note: string of any shape",
        "input x: float32 [-1, 2]",
        "output size: int32 []",
        "output y: float32 [-1, 2]",
    ]


def test_several_graphs_with_sparse_ragged_and_reference_tensors(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        variable = v1.Variable([1.0], use_resource=False)
        session.run(variable.initializer)
        inputs = {
            "sparse": v1.sparse_placeholder(tf.int64, [None, 5]),
            "ragged": v1.ragged.placeholder(tf.float32, 1, []),
            "größe": v1.placeholder(tf.bfloat16, [0, 2**40]),
        }
        signature = v1.saved_model.predict_signature_def(inputs, {"state": variable})
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve", "gpu"], {"predict": signature})
        builder.add_meta_graph(["train"])
        builder.save()
    assert_agrees_with_tensorflow(tf, tmp_path / "model")
    assert "signatures      none" in tfkeep("info", tmp_path / "model").stdout


def test_a_model_without_variables_has_signatures(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None])
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": x * 2})
    assert_agrees_with_tensorflow(tf, tmp_path / "model")


def test_lost_variables_are_damage_but_leave_the_signatures(model):
    shutil.rmtree(model / "variables")
    info = tfkeep_json("info", model, status=1)
    assert info["graphs"][0]["signatures"][0]["name"] == "serving_default"


def test_a_model_in_text_is_described_without_signatures(model):
    (model / "saved_model.pbtxt").write_text(str(parsed(model)))
    (model / "saved_model.pb").unlink()
    assert "graphs" not in tfkeep_json("info", model)
    with pytest.raises(library.Error, match="in text"):
        library.read_signatures(model)


def test_a_damaged_or_huge_signature_is_reported(model):
    program = model / "saved_model.pb"
    message = parsed(model)
    whole = program.read_bytes()
    program.write_bytes(whole.replace(b"\x1a\x1atensorflow/serving", b"\x1a\x7ftensorflow/serving"))
    assert "saved_model.pb" in tfkeep_json("info", model, status=1)["fault"]
    message.meta_graphs[0].signature_def["serving_default"].method_name = "x" * (5 << 20)
    program.write_bytes(message.SerializeToString())
    with pytest.raises(library.Error, match=r"limit of 4\.0 MiB"):
        library.read_signatures(model)
