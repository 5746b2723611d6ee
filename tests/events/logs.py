"""Event files made and read with TensorBoard's own classes."""

import csv
import io

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from tests.support import tfkeep


def scalar(tag, value, step, wall_time=1000.5):
    return Event(
        wall_time=wall_time, step=step, summary={"value": [{"tag": tag, "simple_value": value}]}
    )


def start(step, wall_time=0):
    return Event(wall_time=wall_time, step=step, session_log={"status": SessionLog.START})


def framed(*events):
    """The bytes of a file with these Event messages or payloads."""
    file = io.BytesIO()
    for event in events:
        RecordWriter(file).write(event if isinstance(event, bytes) else event.SerializeToString())
    return file.getvalue()


def write_run(folder, *events, name="events.out.tfevents.1"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(framed(Event(file_version="brain.Event:2"), *events))
    return folder / name


def exported(*arguments, **options):
    """The rows of `events export`, as (run, tag, step, value)."""
    text = tfkeep("events", "export", *arguments, text=False, **options).stdout.decode()
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert header == ["run", "tag", "step", "wall_time", "value"]
    return [(run, tag, int(step), float(value)) for run, tag, step, _, value in rows]


def loaded(logdir, purge=False):
    """All that TensorBoard's Python loader reads: {run: {tag: (plugin, [(step, array)])}}."""
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
    from tensorboard.util.tensor_util import make_ndarray

    loader = EventMultiplexer(size_guidance={"tensors": 0}, purge_orphaned_data=purge)
    loader.AddRunsFromDirectory(str(logdir)).Reload()

    def series(run, tag):
        metadata = loader.GetAccumulator(run).summary_metadata.get(tag)
        points = [(each.step, make_ndarray(each.tensor_proto)) for each in loader.Tensors(run, tag)]
        return metadata.plugin_data.plugin_name if metadata else "", points

    return {
        run: {tag: series(run, tag) for tag in content["tensors"]}
        for run, content in loader.Runs().items()
    }


def scalars_of(runs):
    """loaded()'s scalars as rows like exported()'s, by run and tag."""
    return [
        (run, tag, step, float(value))
        for run, tags in sorted(runs.items())
        for tag, (plugin, points) in sorted(tags.items())
        if plugin == "scalars"
        for step, value in points
    ]
