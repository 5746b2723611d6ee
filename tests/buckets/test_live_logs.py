"""A SummaryWriter on a bucket, and those who follow it."""

import json
import signal
import threading

import pytest
import tfkeep

from tests.buckets.commands import is_change, output_of, run_python, start, start_python, succeed
from tests.buckets.servers.bucket import fresh_bucket
from tests.faults.scene import finish
from tests.support import tfkeep as command

MEBIBYTE = 1 << 20

# Writes the same to each folder: for each line of its input, one step with 300 kB of text.
WRITER = """
    import sys, time, tfkeep
    resume = int(sys.argv[1]) or None
    writers = [tfkeep.SummaryWriter(folder, purge_step=resume) for folder in sys.argv[2:]]
    for line in sys.stdin:
        step, now = int(line), time.time()
        for writer in writers:
            writer.add_scalar("loss", step + (resume or 0) / 8, step, walltime=now)
            writer.add_text("ballast", "x" * 300_000, step, walltime=now)
            writer.flush()
        print(flush=True)
"""


def log_step(writer, step):
    writer.stdin.write(b"%d\n" % step)
    writer.stdin.flush()
    assert writer.stdout.readline(), finish(writer)


def test_tensorboard_and_tail_follow_a_log_from_object_to_object(quick_bucket, tmp_path):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    bucket, url, mirror = quick_bucket, f"{quick_bucket.url}/run", tmp_path / "mirror"
    bucket.put("run/", b"")
    tail = start(bucket, "events", "tail", url, "--from-start", "--json", "--idle", 120)
    tensorboard = EventAccumulator(str(mirror), tensor_size_guidance={"scalars": 0})

    def seen_by_tensorboard():
        bucket.download_folder("run", mirror)
        return [event.step for event in tensorboard.Reload().Tensors("loss")]

    def next_in_tail():
        line = tail.stdout.readline()
        assert line, finish(tail)
        return json.loads(line)["step"]

    writer = start_python(bucket, WRITER, 0, url, tmp_path / "disk")
    # A step may come again without a restart, also in an object that is not the first.
    steps = [0, 1, 2, 3, 4, 2, 5, 6]
    for count, step in enumerate(steps, start=1):
        log_step(writer, step)
        if count != 3:  # So that one look finds both the end of an object and the next one.
            assert seen_by_tensorboard() == steps[:count]
        if count == 2:
            assert [next_in_tail() for _ in range(2)] == steps[:2]
    assert [next_in_tail() for _ in steps[2:]] == steps[2:]
    output_of(writer)
    assert len(bucket.keys("run/events")) == 3

    resumed = start_python(bucket, WRITER, 4, url, tmp_path / "disk")
    for step in 4, 5, 6, 7, 8:
        log_step(resumed, step)
    output_of(resumed)
    assert seen_by_tensorboard() == [0, 1, 2, 3, 2, 4, 5, 6, 7, 8]
    assert [next_in_tail() for _ in range(5)] == [4, 5, 6, 7, 8]
    tail.send_signal(signal.SIGINT)
    assert finish(tail).stdout == b""

    assert max(request.request_bytes for request in bucket.proxy.log) < MEBIBYTE + 1000
    words = "events", "export", "--tag", "loss"
    assert succeed(bucket, *words, url) == command(*words, tmp_path / "disk").stdout


def test_events_arrive_without_a_flush(gcs_bucket, tmp_path):
    bucket, has_arrived = gcs_bucket, threading.Event()
    bucket.proxy.after = lambda request: (
        is_change(request) and b"unflushed" in request.body and has_arrived.set()
    )
    code = """
        import sys, tfkeep
        writer = tfkeep.SummaryWriter(url)
        writer.add_scalar("unflushed", 1, 1)
        sys.stdin.read()
    """
    writer = start_python(bucket, code)
    assert has_arrived.wait(60)
    writer.kill()
    finish(writer)
    assert tfkeep.read_scalars(bucket.download_folder("", tmp_path))["step"].tolist() == [1]


@pytest.mark.parametrize("server", ["minio_tls_server", "gcs_server"])
def test_events_arrive_at_exit(server, request, tmp_path):
    """OpenSSL tears itself down at exit, and Python may have started it before tfkeep did."""
    code = """
        import ssl, hashlib, sys, threading, tfkeep
        ssl.create_default_context(), hashlib.sha256(b"").digest()
        writer = tfkeep.SummaryWriter(url + "/kept")
        writer.add_scalar("loss", 1, 1)

        def hold(writer):
            threading.Event().wait()

        # This one is never destroyed.
        held = tfkeep.SummaryWriter(url + "/held")
        held.add_scalar("loss", 2, 2)
        threading.Thread(target=hold, args=[held], daemon=True).start()
    """
    with fresh_bucket(request.getfixturevalue(server), proxied=False) as bucket:
        run_python(bucket, code)
        scalars = tfkeep.read_scalars(bucket.download_folder("", tmp_path))
    assert dict(zip(scalars["run"], scalars["step"], strict=True)) == {"kept": 1, "held": 2}
