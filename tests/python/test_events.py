import inspect
import io

import numpy as np
import onnx
import polars as pl
import pytest
import tfkeep
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout

from tests.events.logs import loaded, scalars_of
from tests.support import TESTDATA


@pytest.fixture(scope="module")
def pytorch_writer(torch):
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter


def test_every_method_has_pytorchs_parameters(pytorch_writer):
    def parameters(method):
        return [(each.name, each.default) for each in inspect.signature(method).parameters.values()]

    names = [name for name in vars(pytorch_writer) if not name.startswith("_")]
    assert len(names) > 20
    for name in ["__init__", *names]:
        assert parameters(getattr(tfkeep.SummaryWriter, name)) == parameters(
            getattr(pytorch_writer, name)
        )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8", "int8", "bool", "complex64"])
def test_pytorchs_tensors_read_back(tmp_path, torch, pytorch_writer, dtype):
    lists = [[0, 1, 2, 100], [0, 0], 3] + [[-0.0, -1.5, 1e-7, np.inf]] * ("float" in dtype)
    tensors = [torch.tensor(values).to(getattr(torch, dtype)) for values in lists]
    with pytorch_writer(str(tmp_path)) as writer:
        for tensor in tensors:
            writer.add_tensor("x", tensor)
    for tensor, summary in zip(tensors, tfkeep.read_summaries(tmp_path), strict=True):
        assert (summary.value.dtype.name, summary.value.shape) == (dtype, tensor.shape)
        assert summary.value.tobytes() == tensor.flatten().view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("who", ["pytorch", "tfkeep"])
@pytest.mark.filterwarnings("ignore:.*a restart discarded")
def test_purge_step_reaches_every_curve_of_its_writer(tmp_path, pytorch_writer, who):
    make_writer = pytorch_writer if who == "pytorch" else tfkeep.SummaryWriter
    with make_writer(str(tmp_path)) as writer, make_writer(str(tmp_path / "eval")) as other:
        for step in range(4):
            writer.add_scalar("loss", 1, step)
            writer.add_scalars("a/b", {"again": 1, "never again": 1}, step)
            other.add_scalar("loss", 1, step)
    with make_writer(str(tmp_path), purge_step=2) as writer:
        writer.add_scalar("loss", 2, 2)
        writer.add_scalars("a/b", {"again": 2}, 2)
    expected = {".": [1, 1, 2], "a_b_again": [1, 1, 2], "a_b_never again": [1, 1], "eval": [1] * 4}
    everything = tfkeep.read_scalars(tmp_path)
    for run, values in expected.items():
        assert everything["value"][everything["run"] == run].tolist() == values
        assert tfkeep.read_scalars(tmp_path, runs=run)["value"].tolist() == values


def log_everything(writer, torch):
    ramp = torch.linspace(0, 1, 48)
    writer.add_scalar("loss", torch.tensor([0.25]), np.int64(3))
    writer.add_scalar("no step", 7)
    writer.add_scalar("exact", 0.1, 1, new_style=True, double_precision=True)
    writer.add_scalars("pair", {"a": 1, "b": np.float32(2)}, 4)
    writer.add_text("note", "*hi*", 2)
    writer.add_tensor("tensor", ramp.reshape(6, 8), 2)
    writer.add_histogram("histogram", ramp, 1)
    writer.add_histogram("histogram/ten", ramp, 1, bins=10)
    writer.add_histogram_raw("histogram/raw", 0, 2, 3, 3, 5, [1, 2], [1, 2], 1)
    writer.add_image("image", (ramp * 255).byte().reshape(3, 4, 4), 1)
    writer.add_images("image/grid", (ramp * 255).byte().reshape(4, 3, 2, 2), 1)
    writer.add_image_with_boxes("boxes", torch.zeros(3, 20, 20), torch.tensor([[2, 2, 15, 15]]))
    writer.add_figure("figure", Figure((1, 0.5), facecolor="teal"))
    writer.add_audio("audio", ramp[None], 1, 8000)
    writer.add_pr_curve("curve", ramp > 0.3, ramp, 1, 11)
    writer.add_pr_curve_raw("curve/raw", *[[3.0, 1.0]] * 6, num_thresholds=2)
    writer.add_mesh("mesh", ramp.reshape(1, 16, 3))
    writer.add_custom_scalars_marginchart(["a", "b", "c"])
    writer.add_embedding(ramp.reshape(2, 24), ["x", "y"], ramp.reshape(2, 3, 8, 1)[:, :, :1])
    writer.close()
    writer.add_hparams({"rate": 0.1, "name": "a"}, {"accuracy": 0.5}, run_name="trial")
    writer.add_scalar("after closing", 1, 1)
    writer.close()


def test_tensorboard_sees_what_pytorchs_writer_gives_it(torch, pytorch_writer, tmp_path):
    log_everything(tfkeep.SummaryWriter(tmp_path / "ours"), torch)
    log_everything(pytorch_writer(tmp_path / "theirs"), torch)
    our_runs, their_runs = loaded(tmp_path / "ours"), loaded(tmp_path / "theirs")
    assert scalars_of(our_runs) == scalars_of(their_runs)
    ours, theirs = our_runs["."], their_runs["."]
    assert ours.keys() == theirs.keys() and "_hparams_/session_start_info" in our_runs["trial"]
    for tag, (plugin, ((step, expected),)) in theirs.items():
        our_plugin, ((our_step, value),) = ours[tag]
        assert (our_plugin, our_step) == (plugin, step)
        if plugin == "images":
            pixels, wanted = (
                np.asarray(Image.open(io.BytesIO(each[2]))) for each in (value, expected)
            )
            assert pixels.shape == wanted.shape and pixels.any()
            assert tag == "boxes" or np.array_equal(pixels, wanted)
        elif plugin == "histograms":
            assert (
                value[:, 2][value[:, 2] > 0].tolist() == expected[:, 2][expected[:, 2] > 0].tolist()
            )
        elif plugin == "custom_scalars":
            assert Layout.FromString(value.item()) == Layout.FromString(expected.item())
        elif plugin == "text":
            assert value.item() == expected.item()
        elif plugin != "audio":
            np.testing.assert_allclose(value, expected, 1e-6, err_msg=tag)
    labels = [
        (tmp_path / side / "00000/default/metadata.tsv").read_text() for side in ("ours", "theirs")
    ]
    assert labels[0] == labels[1]


def test_an_onnx_graph_has_the_nodes_that_pytorchs_writer_gives_it(pytorch_writer, tmp_path):
    text = "<ir_version: 8> g (float[2] x) => (float[2] z) { y = Relu(x) z = Add(x, y) }"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    graphs = []
    for number, writer_class in enumerate([tfkeep.SummaryWriter, pytorch_writer]):
        with writer_class(tmp_path / str(number)) as writer:
            writer.add_onnx_graph(tmp_path / "m.onnx")
        nodes = EventAccumulator(str(tmp_path / str(number))).Reload().Graph().node
        graphs.append({node.name: (node.op, list(node.input)) for node in nodes})
    assert graphs[0] == graphs[1] and len(graphs[0]) == 3


def test_tracing_and_video_say_that_they_are_absent(torch, tmp_path):
    with tfkeep.SummaryWriter(tmp_path) as writer:
        with pytest.raises(NotImplementedError, match="traces no PyTorch model"):
            writer.add_graph(torch.nn.Linear(1, 1), torch.zeros(1))
        with pytest.raises(NotImplementedError, match="video"):
            writer.add_video("v", np.zeros((1, 1, 3, 2, 2)))
        with pytest.warns(tfkeep.Notice, match="NaN"):
            writer.add_histogram("h", [1, np.nan])


def test_logs_become_dataframes():
    logdir = TESTDATA / "events"
    expected = sorted(scalars_of(loaded(logdir)))
    with pytest.warns(tfkeep.Notice, match="discarded 3 points; keep_discarded=True keeps them"):
        tfkeep.read_scalars(logdir)
    scalars = tfkeep.read_scalars(logdir, keep_discarded=True)
    columns = ["run", "tag", "step", "value"]
    assert len(expected) == len(scalars) > 0
    for rows in (
        scalars.to_pandas()[columns].itertuples(index=False, name=None),
        pl.DataFrame(scalars)[columns].rows(),
        zip(*(scalars[name] for name in columns), strict=True),
    ):
        np.testing.assert_equal(sorted(rows), expected)
    histograms = tfkeep.read_summaries(logdir, runs="version-2", plugins="histograms")
    _, points = loaded(logdir)["version-2"][histograms[0].tag]
    np.testing.assert_array_equal(histograms[0].value, points[0][1])


def test_arguments_that_pytorch_takes_do_not_end_the_run(tmp_path):
    with tfkeep.SummaryWriter(tmp_path) as writer:
        points = np.full((1, 3, 3), 7.5)
        writer.add_mesh("mesh", points, colors=points, faces=[[[0, 1, 2], [-1, -1, -1]]])
        writer.add_histogram("spread", np.array([1.0, 3, 4]), bins=[-np.inf, 2, np.inf])
        writer.add_image_with_boxes("boxes", np.full((3, 8, 8), 100), np.zeros((0, 4)))
    values = {tag: points[0][1] for tag, (_, points) in loaded(tmp_path)["."].items()}
    assert (values["mesh_COLOR"] == 7).all() and values["mesh_FACE"].min() == -1
    assert values["spread"][:, 2].tolist() == [1, 2]
    assert Image.open(io.BytesIO(values["boxes"][2])).getpixel((4, 4)) == (100, 100, 100)


def test_a_run_whose_name_is_not_utf8_is_read(tmp_path):
    with tfkeep.SummaryWriter(tmp_path / "caf\udce9") as writer:
        writer.add_scalar("x", 1, 0)
    assert tfkeep.read_scalars(tmp_path)["run"].tolist() == ["caf\\xe9"]
    assert tfkeep.read_summaries(tmp_path)[0].run == "caf\\xe9"
