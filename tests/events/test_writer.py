"""What the C++ writer stores, against what TensorFlow stores for the same input."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.events.logs import loaded, scalars_of
from tests.support import BIN, run


def spread(shape, low, high):
    index = np.arange(np.prod(shape)) * 7919 % 1025
    return (index.astype(np.float32) / 1024 * (high - low) + low).reshape(shape)


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    run("write_summaries", folder)
    return folder


@pytest.fixture(scope="module")
def events(logdir, tf):
    (path,) = (logdir / "all").iterdir()
    return list(tf.compat.v1.train.summary_iterator(str(path)))


@pytest.fixture(scope="module")
def ours(events):
    return {value.tag: value for event in events for value in event.summary.value}


@pytest.fixture
def theirs(tf, tmp_path):
    """The value that a function of tf.summary writes."""

    def write(function, *arguments, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default(step=7):
            function("theirs", *arguments, **options)
        writer.close()
        *_, event = tf.compat.v1.train.summary_iterator(str(next(folder.iterdir())))
        return event.summary.value[0]

    return write


def test_tags_steps_and_times_are_kept_exactly(events):
    assert events[0].file_version == "brain.Event:2"
    points = [
        (e.summary.value[0].tag, e.step, e.summary.value[0].simple_value) for e in events[1:6]
    ]
    steps = [-(2**63), -1, 0, 2**63 - 1]
    expected = [(" é/名前 [1]\n", step, np.float32(0.1)) for step in steps]
    assert points == [*expected, ("t" * 20_000, 1, -np.inf)]
    assert events[1].wall_time == 1234.5
    assert abs(events[5].wall_time - events[0].wall_time) < 60


@pytest.mark.parametrize(
    ("tag", "data"), [("equal", spread(5000, -3, 5)), ("constant", [2.5, 2.5]), ("empty", [])]
)
def test_histograms_are_tensorflow_2s(tf, ours, theirs, tag, data):
    expected = theirs(tf.summary.histogram, data)
    assert ours[tag].metadata == expected.metadata
    rows, expected_rows = tf.make_ndarray(ours[tag].tensor), tf.make_ndarray(expected.tensor)
    assert_array_equal(rows[:, 2], expected_rows[:, 2])
    assert_allclose(rows, expected_rows, rtol=0, atol=1e-14)


def test_exponential_buckets_are_tensorflow_1s(tf, ours):
    summary = tf.raw_ops.HistogramSummary(tag="t", values=spread(5000, -3, 5)).numpy()
    expected = tf.compat.v1.Summary.FromString(summary).value[0].histo
    rows = tf.make_ndarray(ours["exponential"].tensor)
    assert_array_equal(rows[:, 2], expected.bucket[1:-1])
    assert_array_equal(rows[:, 1], [*expected.bucket_limit[1:-2], expected.max])
    assert rows[0, 0] == expected.min


def test_pr_curves_are_tensorboards(tf, ours):
    from tensorboard.plugins.pr_curve.summary import pb

    labels = spread(1000, 0, 1024) % 3 == 0
    (expected,) = pb("c", labels, spread(1000, 0, 1), 11, spread(1000, 1, 3)).value
    assert ours["curve"].metadata.plugin_data == expected.metadata.plugin_data
    assert_allclose(tf.make_ndarray(ours["curve"].tensor), tf.make_ndarray(expected.tensor), 1e-6)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "int8", "complex64"])
def test_any_tensor_is_written_as_tensorflow_writes_it(tf, ours, theirs, dtype):
    metadata = tf.compat.v1.SummaryMetadata(
        plugin_data={"plugin_name": "mine", "content": b"\xff"},
        display_name="Shown",
        summary_description="*Told*",
        data_class="DATA_CLASS_TENSOR",
    )
    expected = theirs(tf.summary.write, tf.cast(spread((2, 3), 0, 8), dtype), metadata=metadata)
    assert (ours[dtype].tensor, ours[dtype].metadata) == (expected.tensor, expected.metadata)


def images_in(tf, value):
    width, height, *files = value.tensor.string_val
    return width, height, [tf.io.decode_png(file).numpy().tolist() for file in files]


def test_images_have_tensorflows_pixels(tf, ours, theirs):
    planes = spread((3, 5, 7), -0.25, 1.25)
    grid = np.block([[planes[0], planes[1]], [planes[2], np.zeros_like(planes[0])]])
    cases = {f"image{count}": spread((2, 5, 7, count), -0.25, 1.25) for count in (1, 2, 3, 4)}
    cases |= {"planes": planes.transpose(1, 2, 0)[None], "grid": grid[None, :, :, None]}
    for tag, pixels in cases.items():
        assert images_in(tf, ours[tag]) == images_in(tf, theirs(tf.summary.image, pixels)), tag


def test_audio_is_tensorflows_byte_for_byte(tf, ours, theirs):
    expected = theirs(tf.summary.audio, spread((2, 100, 2), -1.25, 1.25), 22050)
    assert (ours["audio"].tensor, ours["audio"].metadata) == (expected.tensor, expected.metadata)


def test_layouts_and_hyperparameters_keep_zeros_and_large_integers(ours):
    from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

    band = {"title": "Band", "margin": {"series": [{"value": "v", "lower": "l", "upper": "u"}]}}
    layout = Layout.FromString(ours["custom_scalars__config__"].tensor.string_val[0])
    assert layout == Layout(category=[{"title": "Group", "chart": [band], "closed": True}])
    content = ours["_hparams_/session_start_info"].metadata.plugin_data.content
    hparams = parse_session_start_info_plugin_data(content).hparams
    assert {name: value.ListFields()[0][1] for name, value in hparams.items()} == {
        "seed": str(2**64 - 1),
        "zero": 0,
        "off": False,
        "blank": "",
    }


def test_tensorboard_discards_the_steps_after_a_resumed_checkpoint(logdir):
    points = scalars_of(loaded(logdir / "resumed", purge=True))
    assert [value for *_, value in points] == [0, 1, 2, 33, 34]


def test_the_ten_line_example_logs_and_loads_no_heavy_library(tmp_path):
    run("log_scalars", cwd=tmp_path)
    expected = [("first", "train/loss", step, np.float32(1 / (step + 1))) for step in range(100)]
    assert scalars_of(loaded(tmp_path / "runs")) == expected

    def libraries(program):
        return subprocess.check_output(["ldd", BIN / program], text=True)

    heavy = "protobuf|leveldb|snappy|libz|deflate|cuda|png|jpeg|hwy|json"
    assert not re.findall(heavy, libraries("log_scalars"))
    assert "png" in libraries("log_dashboards")
