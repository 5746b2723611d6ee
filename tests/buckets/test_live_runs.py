"""Readers of a run whose writer goes on before each of their requests in turn."""

import itertools
import json

import numpy as np
import pytest
import tfkeep

from tests.buckets.commands import attempt, leftovers, run_python, succeed
from tests.buckets.servers.faults import Reply

TRAIN = """
    import sys, numpy, tfkeep
    step = int(sys.argv[2])
    checkpoint = tfkeep.Checkpoint(w=numpy.full(3, step))
    tfkeep.CheckpointManager(checkpoint, sys.argv[1], max_to_keep=1).save(step)
"""


def resume(bucket, url):
    w = np.zeros(3, np.int64)
    tfkeep.CheckpointManager(tfkeep.Checkpoint(w=w), url, max_to_keep=1).restore_or_initialize()
    return w[0]


def latest(bucket, url):
    return int(tfkeep.latest_checkpoint(url)[-1])


def watch(bucket, url):
    return int(succeed(bucket, "ckpt", "watch", url, "--count", 1).strip()[-1])


def history(bucket, url):
    printed = succeed(bucket, "ckpt", "history", url)
    assert "damaged" not in printed and "missing" not in printed
    return int(printed.rpartition("ckpt-")[2][0])


def with_a_change_at_each_request(bucket, prepare, change, read):
    results = []
    for moment in itertools.count():
        requests = itertools.count()
        bucket.proxy.clear()
        prepare(str(moment))
        bucket.proxy.one_at_a_time = True
        bucket.proxy.before = lambda _, n=requests, at=moment: next(n) == at and change(str(at))
        results.append(read(f"{bucket.url}/{moment}"))
        if next(requests) <= moment:
            return results


@pytest.mark.parametrize("read", [resume, latest, watch, history])
def test_a_reader_keeps_up_with_a_trainer(quick_bucket, tmp_path, monkeypatch, read):
    bucket = quick_bucket
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    for step in 1, 2:
        checkpoint = tfkeep.Checkpoint(w=np.full(3, step))
        tfkeep.CheckpointManager(checkpoint, tmp_path / str(step), max_to_keep=1).save(step)

    def save(folder):
        bucket.upload_folder(tmp_path / "2", folder)
        for key in bucket.keys(f"{folder}/ckpt-1"):
            bucket.delete(key)

    steps = with_a_change_at_each_request(
        bucket,
        lambda folder: bucket.upload_folder(tmp_path / "1", folder),
        save,
        lambda url: read(bucket, url),
    )
    assert set(steps) == {1, 2}


@pytest.mark.parametrize("name", ["", "/events.out.tfevents.1"])
def test_a_growing_log_is_verified(gcs_bucket, tmp_path, name):
    bucket, contents = gcs_bucket, []
    with tfkeep.SummaryWriter(tmp_path) as writer:
        for step in range(2):
            writer.add_scalar("loss", 1, step)
            writer.flush()
            contents.append(next(tmp_path.iterdir()).read_bytes())
    reports = with_a_change_at_each_request(
        bucket,
        lambda folder: bucket.put(f"{folder}/events.out.tfevents.1", contents[0]),
        lambda folder: bucket.put(f"{folder}/events.out.tfevents.1", contents[1]),
        lambda url: json.loads(succeed(bucket, "events", "verify", url + name, "--json")),
    )
    assert {report["files"][0]["events"] for report in reports} == {2, 3}


def test_a_step_that_is_saved_again_after_a_kill_expires_as_usual(gcs_bucket):
    bucket, url = gcs_bucket, f"{gcs_bucket.url}/run"
    bucket.proxy.fail(Reply(507), when=lambda request: request.method == "DELETE")
    run_python(bucket, TRAIN, url, 1)
    assert leftovers(bucket)
    bucket.proxy.clear()
    for step in 1, 2:
        run_python(bucket, TRAIN, url, step)
    assert bucket.keys("run/ckpt-1") == leftovers(bucket) == []
    assert attempt(bucket, "ckpt", "verify", url).status == 0
