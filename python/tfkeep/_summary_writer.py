"""A writer with the methods, parameters and defaults of `torch.utils.tensorboard`'s."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self, SupportsInt, TypeAlias

import numpy as np

from tfkeep import _core, _drawing
from tfkeep._arrays import ArrayLike, on_host
from tfkeep._paths import PathLike, absolute, inside
from tfkeep._process import finish_in_worker, may_be_terminated
from tfkeep.errors import UnsupportedError, warn

Step: TypeAlias = SupportsInt | None


def _moment(step: Step, walltime: float | None = None) -> _core.Moment:
    return _core.Moment(0 if step is None else int(step), walltime)


def _plain(value: Any) -> Any:
    """A Python value from a tensor that holds one."""
    if hasattr(value, "item"):
        return value.item()
    return value if isinstance(value, str | int | float) else on_host(value).item()


def _note(tag: str, count: int, fate: str) -> None:
    # Without the count, so that Python shows it once and not at every step.
    if count:
        warn(f"summary {tag!r}: some values were {fate}")


class SummaryWriter:
    """Logs one run for TensorBoard. Threads may share it, and a forked child gets its own file.

    Events reach the file within a quarter of a second and at exit, so `max_queue` and `flush_secs`
    have no effect. `purge_step` hides what the folder holds from that step on. A call after
    close() starts a new file.
    """

    def __init__(
        self,
        log_dir: PathLike | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        stamp = f"{time.strftime('%b%d_%H-%M-%S')}_{os.uname().nodename}"
        self.log_dir = os.fspath(log_dir or f"runs/{stamp}{comment}")
        self.filename_suffix = filename_suffix
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self._native = _core.SummaryWriter.create(
            self.log_dir, purge_step, filename_suffix, may_be_terminated()
        )
        self._folder = absolute(self.log_dir)
        finish_in_worker()

    def get_logdir(self) -> str:
        """The run's folder."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Step = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number, or a tensor of one element, as float32; float64 with both flags."""
        value = scalar_value if type(scalar_value) is float else float(_plain(scalar_value))
        step = global_step if type(global_step) is int else int(global_step or 0)
        if new_style and double_precision:
            self._native.write(tag, value, "scalars", _moment(step, walltime))
        else:
            self._native.add_scalar(tag, value, step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Step = None,
        walltime: float | None = None,
    ) -> None:
        """Log curves that share one chart, each in a run of its own."""
        values = {name: float(_plain(value)) for name, value in tag_scalar_dict.items()}
        self._native.add_scalars(main_tag, values, _moment(global_step, walltime))

    def add_tensor(
        self, tag: str, tensor: ArrayLike, global_step: Step = None, walltime: float | None = None
    ) -> None:
        """Log a whole tensor, for read_summaries()."""
        self._native.write(tag, on_host(tensor), "tensor", _moment(global_step, walltime))

    def add_histogram(
        self,
        tag: str,
        values: ArrayLike,
        global_step: Step = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log how values are spread. `bins` is also a count, limits, or a rule of NumPy's."""
        values = on_host(values)
        if isinstance(bins, str) and bins != "tensorflow":
            bins = len(np.histogram_bin_edges(values[np.isfinite(values)], bins)) - 1
        if isinstance(bins, int | np.integer):
            buckets = _core.Buckets.equal(min(int(bins), max_bins or int(bins)))
        elif max_bins:
            buckets = _core.Buckets.equal(max_bins)
        elif isinstance(bins, str):
            buckets = _core.Buckets.exponential()
        else:
            buckets = _core.Buckets.at(
                [each for each in on_host(bins).tolist() if abs(each) != np.inf]
            )
        left_out = self._native.add_histogram(tag, values, _moment(global_step, walltime), buckets)
        _note(tag, left_out, "left out for being NaN or infinite")

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: ArrayLike,
        bucket_counts: ArrayLike,
        global_step: Step = None,
        walltime: float | None = None,
    ) -> None:
        """Log buckets that are counted already, each with its upper limit."""
        limits, counts = on_host(bucket_limits).tolist(), on_host(bucket_counts).tolist()
        if len(limits) != len(counts):
            raise ValueError("each bucket needs one limit and one count")
        low, high = _plain(min), _plain(max)
        edges = np.clip([low, *limits[:-1], high], low, high).tolist()
        self._native.add_counted(tag, edges, counts, _moment(global_step, walltime))

    def add_image(
        self,
        tag: str,
        img_tensor: ArrayLike,
        global_step: Step = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of floats from 0 to 1, or integers from 0 to 255."""
        at = _moment(global_step, walltime)
        clamped = self._native.add_images(tag, on_host(img_tensor), at, dataformats.upper())
        _note(tag, clamped, "clamped")

    def add_images(
        self,
        tag: str,
        img_tensor: ArrayLike,
        global_step: Step = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log images side by side, eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: ArrayLike,
        box_tensor: ArrayLike,
        global_step: Step = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
    ) -> None:
        """Log an image with a frame for each row of left, top, right and bottom. Needs Pillow."""
        boxes, labels = on_host(box_tensor), [labels] if isinstance(labels, str) else labels
        labels = labels if labels and len(labels) == len(boxes) else None
        image = _drawing.with_boxes(
            on_host(img_tensor), dataformats.upper(), boxes, labels, rescale
        )
        self.add_image(tag, image, global_step, walltime, "HWC")

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Step = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a Matplotlib figure, or a list of them, as an image."""
        figures = figure if isinstance(figure, list) else [figure]
        images = np.stack([_drawing.rendered(each, close) for each in figures])
        self.add_image(tag, images, global_step, walltime, "NHWC")

    def add_video(
        self,
        tag: str,
        vid_tensor: ArrayLike,
        global_step: Step = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        """Not supported."""
        raise UnsupportedError("tfkeep encodes no video; log its frames with add_images()")

    def add_audio(
        self,
        tag: str,
        snd_tensor: ArrayLike,
        global_step: Step = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log one channel of floats from -1 to 1."""
        samples, at = np.atleast_1d(on_host(snd_tensor).squeeze()), _moment(global_step, walltime)
        if samples.ndim != 1:
            raise ValueError(f"audio has one channel, not the shape {samples.shape}")
        _note(tag, self._native.add_audio(tag, samples, int(sample_rate), at), "clamped")

    def add_text(
        self, tag: str, text_string: str, global_step: Step = None, walltime: float | None = None
    ) -> None:
        """Log Markdown, under the tag that PyTorch gives it: `tag`/text_summary."""
        self._native.add_text(f"{tag}/text_summary", text_string, _moment(global_step, walltime))

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Log a GraphDef, or its bytes. Tracing a PyTorch model is not supported."""
        if type(model).__name__ != "GraphDef" and not isinstance(model, bytes):
            raise UnsupportedError(
                "tfkeep traces no PyTorch model; export it to ONNX for add_onnx_graph()"
            )
        self._native.add_graph_def(model if isinstance(model, bytes) else model.SerializeToString())

    def add_onnx_graph(self, prototxt: PathLike) -> None:
        """Log the graph of an ONNX file. Needs the onnx package."""
        import onnx

        graph = onnx.load(prototxt, load_external_data=False).graph
        nodes = {each.name: ["Variable"] for each in (*graph.input, *graph.initializer)}
        for node in graph.node:
            for output in filter(None, node.output):
                nodes[output] = [node.op_type, *filter(None, node.input)]
        rows = [[word.replace(":", "_") for word in (name, *rest)] for name, rest in nodes.items()]
        self._native.add_graph(rows)

    def add_embedding(
        self,
        mat: ArrayLike,
        metadata: Any = None,
        label_img: ArrayLike = None,
        global_step: Step = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Log vectors for the projector, each with a label or a row of them, and an NCHW image."""
        labels = []
        if metadata is not None:
            rows = metadata.tolist() if hasattr(metadata, "tolist") else metadata
            columns = zip(*rows, strict=True) if metadata_header else [rows]
            named = zip(metadata_header or ["label"], columns, strict=True)
            labels = [(name, [str(cell) for cell in column]) for name, column in named]
        arrays = [on_host(mat), None if label_img is None else on_host(label_img)]
        self._native.add_embedding(tag, arrays, labels, _moment(global_step))

    def add_pr_curve(
        self,
        tag: str,
        labels: ArrayLike,
        predictions: ArrayLike,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: ArrayLike = None,
        walltime: float | None = None,
    ) -> None:
        """Log precision against recall, for predictions from 0 to 1."""
        labels, at = on_host(labels), _moment(global_step, walltime)
        weights = () if weights is None else np.broadcast_to(on_host(weights), labels.shape)
        arrays = [labels, on_host(predictions), weights]
        left_out = self._native.add_pr_curve(tag, arrays, at, num_thresholds)
        _note(tag, left_out, "left out for not being from 0 to 1")

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: ArrayLike,
        false_positive_counts: ArrayLike,
        true_negative_counts: ArrayLike,
        false_negative_counts: ArrayLike,
        precision: ArrayLike,
        recall: ArrayLike,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: ArrayLike = None,
        walltime: float | None = None,
    ) -> None:
        """Log a curve that is computed already."""
        positives = true_positive_counts, false_positive_counts
        rows = *positives, true_negative_counts, false_negative_counts, precision, recall
        curve = np.stack([on_host(row) for row in rows])
        self._native.add_computed_curve(tag, curve, _moment(global_step, walltime))

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts: {category: {title: ["Multiline" or "Margin", tags]}}."""
        categories = []
        for category, charts in layout.items():
            if any(kind == "Margin" and len(tags) != 3 for kind, tags in charts.values()):
                raise ValueError("a margin chart takes three tags: value, lower and upper")
            categories.append(
                (category, [[kind, title, *tags] for title, (kind, tags) in charts.items()])
            )
        self._native.add_custom_scalars(categories)

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart of several curves."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one curve between two others."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_mesh(
        self,
        tag: str,
        vertices: ArrayLike,
        colors: ArrayLike = None,
        faces: ArrayLike = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Step = None,
        walltime: float | None = None,
    ) -> None:
        """Log points or triangles, each array as [batch, count, 3]."""
        import json

        arrays = [None if each is None else on_host(each) for each in (vertices, faces, colors)]
        config = json.dumps(config_dict or {}, sort_keys=True)
        self._native.add_mesh(tag, arrays, config, _moment(global_step, walltime))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Any] | None = None,
        run_name: str | None = None,
        global_step: Step = None,
    ) -> None:
        """Add a row to the HParams dashboard, as a run below this one. Domains are inferred."""
        hparams = {name: _plain(value) for name, value in hparam_dict.items() if value is not None}
        metrics = {name: float(_plain(value)) for name, value in metric_dict.items()}
        with SummaryWriter(inside(self._folder, run_name or str(time.time()))) as trial:
            trial._native.add_hparams(hparams, metrics, _moment(global_step))

    def flush(self) -> None:
        """Return once all that was logged is in the file, where it survives a kill."""
        self._native.flush()

    def close(self) -> None:
        """Flush, and sync the file so that it survives a power loss."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
