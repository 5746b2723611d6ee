"""A real TensorBoard, with each of its loaders, serves the log of examples/log_dashboards.cc."""

import gzip
import io
import json
import math
import re
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
import wave

import numpy as np
import pytest
from PIL import Image

from tests.support import run, tfkeep

LOADERS = {
    "rust": ["--load_fast=true", "--extra_data_server_flags=--host=127.0.0.1"],
    "python": ["--load_fast=false"],
}
RUN = "rate-1"


def eventually(attempt):
    """The first true result of `attempt`; TensorBoard loads in the background."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except urllib.error.URLError:
            pass
        time.sleep(0.05)
    return attempt() or pytest.fail("TensorBoard never had the data")


class Board:
    def __init__(self, address):
        self.address = address
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def bytes(self, route, body=None, **query):
        url = f"{self.address}/data/plugin/{route}"
        url += f"?{urllib.parse.urlencode({'run': RUN} | query)}" if query else ""
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with self.opener.open(request, timeout=120) as response:
            is_gzip = response.headers["Content-Encoding"] == "gzip"
            return gzip.decompress(response.read()) if is_gzip else response.read()

    def json(self, route, body=None, **query):
        return json.loads(self.bytes(route, body, **query))


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboards")
    run("log_dashboards", folder / "runs")
    tfkeep("events", "reduce", folder / "runs", "-o", folder / "runs" / "zz")
    return folder / "runs"


@pytest.fixture(scope="module")
def servers(logdir):
    """The output file of each loader's server. They start side by side."""
    processes = []
    for name, flags in LOADERS.items():
        command = [sys.executable, "-m", "tensorboard.main", "--logdir", logdir, *flags]
        with (logdir.parent / name).open("w") as output:
            command += ["--host=127.0.0.1", "--port=0"]
            processes.append(subprocess.Popen(command, stdout=output, stderr=output))
    yield {name: logdir.parent / name for name in LOADERS}
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", params=LOADERS)
def board(request, servers):
    output = servers[request.param]
    board = Board(eventually(lambda: re.search(r"http://127.0.0.1:\d+", output.read_text()))[0])
    for name in ("rate-1", "rate-3", "rate-10", "zz/mean", "zz/std"):
        eventually(lambda name=name: len(losses(board, name)) == 60)
    eventually(lambda: "training" in board.json("graphs/info")[RUN]["tags"])
    return board


def losses(board, name):
    return [value for _, _, value in board.json("scalars/scalars", run=name, tag="train/loss")]


def pictures(board):
    tensor = board.bytes("projector/tensor", name="pictures:00000")
    return np.frombuffer(tensor, np.float32).reshape(200, 8, 8)


def test_scalars_and_their_reduction(board):
    seeds = np.array([losses(board, f"rate-{rate}") for rate in (1, 3, 10)])
    assert seeds[:, 0] == pytest.approx(math.log(2))
    assert (np.diff(seeds) < 0).all()
    assert losses(board, "zz/mean") == pytest.approx(seeds.mean(axis=0))
    assert losses(board, "zz/std") == pytest.approx(seeds.std(axis=0, ddof=1))
    assert board.json("timeseries/tags")["scalars"]["runTagInfo"][RUN] == ["train/loss"]


def test_histograms_and_distributions(board):
    points = board.json("histograms/histograms", tag="train/weights")
    assert [step for _, step, _ in points] == [9, 19, 29, 39, 49, 59]
    buckets = np.array(points[-1][2])
    assert (buckets.shape, buckets[:, 2].sum()) == ((30, 3), 64)
    quantiles = board.json("distributions/distributions", tag="train/weights")[-1][2]
    assert [quantiles[0][1], quantiles[-1][1]] == pytest.approx([buckets[0, 0], buckets[-1, 1]])


def test_images_and_the_projector_show_the_same_pictures(board):
    expected = (pictures(board) * np.float32(255.5)).astype(np.uint8)
    assert expected[1::2, :, 4:].mean() > expected[1::2, :, :4].mean() + 10
    (entry,) = board.json("images/images", tag="pictures", sample=0)
    grid = np.array(Image.open(io.BytesIO(board.bytes(f"images/individualImage?{entry['query']}"))))
    assert (grid.reshape(10, 8, 20, 8).swapaxes(1, 2).reshape(200, 8, 8) == expected).all()

    sprite = Image.open(io.BytesIO(board.bytes("projector/sprite_image", name="pictures:00000")))
    thumbnails = np.array(sprite).reshape(15, 8, 15, 8).swapaxes(1, 2).reshape(225, 8, 8)
    assert (thumbnails[:200] == expected).all()
    assert board.bytes("projector/metadata", name="pictures:00000") == b"left\nright\n" * 100
    (embedding,) = board.json("projector/info", run=RUN)["embeddings"]
    assert (embedding["tensorShape"], embedding["sprite"]["singleImageDim"]) == ([200, 64], [8, 8])


def test_audio_and_text(board):
    (entry,) = board.json("audio/audio", tag="tone", sample=0)
    assert entry["contentType"] == "audio/wav"
    with wave.open(io.BytesIO(board.bytes(f"audio/individualAudio?{entry['query']}"))) as sound:
        assert sound.getframerate() == 8000
        samples = np.frombuffer(sound.readframes(9999), np.int16) / 32768
    assert samples == pytest.approx(np.sin(np.arange(4000) * 0.35) / 2, abs=1e-3)
    assert "<strong>half</strong>" in board.json("text/text", tag="task")[0]["text"]


def test_pr_curves_and_custom_scalars(board):
    curve = board.json("pr_curves/pr_curves", tag="train/right half")[RUN][-1]
    assert (curve["true_positives"][0], curve["precision"][0], curve["recall"][0]) == (100, 0.5, 1)
    assert curve["thresholds"][100] == 0.5 and curve["precision"][100] > 0.8
    (category,) = board.json("custom_scalars/layout")["category"]
    (pattern,) = category["chart"][0]["multiline"]["tag"]
    lines = board.json("custom_scalars/scalars", tag=pattern)["tag_to_events"]
    assert [value for *_, value in lines["train/loss"]] == losses(board, RUN)


def test_hparams(board):
    query = {"experimentName": "", "sliceSize": 9, "allowedStatuses": ["STATUS_UNKNOWN"]}
    groups = board.json("hparams/session_groups", query)["sessionGroups"]
    assert {
        group["name"]: (group["hparams"], group["metricValues"][0]["value"]) for group in groups
    } == {
        f"rate-{rate}": (
            {"learning_rate": rate, "optimizer": "sgd", "bias": False},
            losses(board, f"rate-{rate}")[-1],
        )
        for rate in (1, 3, 10)
    }


def test_mesh(board):
    def part(name, dtype):
        data = board.bytes("mesh/data", tag="tetrahedron", content_type=name, step=0, sample=0)
        return np.frombuffer(data, dtype).tolist()

    parts = board.json("mesh/meshes", tag="tetrahedron")
    assert [each["data_shape"] for each in parts] == [[1, 4, 3]] * 3
    assert part("VERTEX", np.float32) == [1, 1, 1, -1, -1, 1, 1, -1, -1, -1, 1, -1]
    assert part("FACE", np.int32) == [0, 1, 2, 0, 3, 1, 0, 2, 3, 1, 3, 2]
    assert part("COLOR", np.uint8) == [255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 0]


def test_the_models_graph_and_the_graph_of_what_ran(board):
    from google.protobuf.text_format import Parse
    from tensorboard.compat.proto.graph_pb2 import GraphDef

    model = Parse(board.bytes("graphs/graph", run=RUN), GraphDef()).node
    assert [(node.name, node.op, node.input) for node in model][2:] == [
        ("dense/logits", "MatMul", ["pixels", "dense/weights"]),
        ("predictions", "Sigmoid", ["dense/logits"]),
    ]
    assert [axis.size for axis in model[0].attr["_output_shapes"].list.shape[0].dim] == [200, 64]
    ran = Parse(board.bytes("graphs/graph", tag="training"), GraphDef()).node
    assert [(node.name, node.input, node.attr["calls"].s) for node in ran] == [
        ("step", [], b"60"),
        ("step/forward", ["step"], b"60"),
        ("step/update", ["step/forward"], b"60"),
        ("step/tfkeep histogram", ["step/update"], b"6"),
    ]


def spans_in(trace):
    return sorted(
        (event["ts"], -event["dur"], event["name"])
        for event in json.loads(trace)["traceEvents"]
        if event.get("ph") == "X"
    )


def test_the_profile_plugins_converter_agrees_with_our_chrome_trace(board, logdir):
    (session,) = board.json("profile/runs")
    (host,) = board.json("profile/hosts", run=session, tag="trace_viewer")
    theirs = spans_in(
        board.bytes("profile/data", run=session, tag="trace_viewer", host=host["hostname"])
    )
    (path,) = logdir.glob("**/*.trace.json")
    ours = spans_in(path.read_text())
    assert [name for *_, name in ours[:3]] == ["step", "forward", "update"]
    assert len(ours) == 186
    assert ours == theirs
