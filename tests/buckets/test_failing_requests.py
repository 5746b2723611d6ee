"""Fails each request of a task in turn, and judges what the task says and leaves."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import pytest
import tfkeep as library

from tests.buckets.commands import (
    FLOATS_IN_TWO_PARTS,
    attempt,
    is_change,
    version_of,
    weights,
    weights_file,
)
from tests.buckets.servers.faults import Fault, Reply, applies
from tests.faults.scene import STRIDE, Result
from tests.faults.verbs import READERS
from tests.storage.twins import files_below
from tests.support import tfkeep
from tests.support.checkpoints import VALUE, load

OLD, NEW, UNREADABLE = 1, 2, None
PASSING_FAULTS = [
    Fault.UNAVAILABLE,
    Fault.RESET,
    Fault.STALL,
    Fault.LOST_REPLY,
    Fault.ERROR_IN_200,
    Fault.FLIPPED_BIT,
]
# No client repeats a request after these, so the layers above meet them at once.
FULL, FORBIDDEN = Reply(507), Reply(403)


class Task:
    """Turns the files of OLD in a folder into those of NEW."""

    after_failure = (OLD, NEW)

    def __init__(self, scratch, tf):
        self.scratch, self.tf = scratch, tf
        self.old = scratch / "old"
        self.old.mkdir()
        self.prepare()


class ReadCheckpoint(Task):
    def prepare(self):
        self.source = weights_file(self.scratch, NEW)
        tfkeep("ckpt", "convert", self.source, "-o", self.old / "c", "--shards", 2)

    def run(self, bucket, url, timeout):
        return attempt(bucket, "ckpt", "diff", f"{url}/c", self.source, TFKEEP_TIMEOUT=timeout)

    def version_in(self, folder):
        return version_of(load(self.tf, folder / "c"))


class ReplaceCheckpoint(Task):
    floats = 3

    def prepare(self):
        self.source = weights_file(self.scratch, NEW, self.floats)
        tfkeep("ckpt", "convert", weights_file(self.scratch, OLD), "-o", self.old / "c")

    def run(self, bucket, url, timeout):
        words = "ckpt", "convert", self.source, "-o", f"{url}/c", "--force"
        return attempt(bucket, *words, TFKEEP_TIMEOUT=timeout)

    version_in = ReadCheckpoint.version_in


class ReplaceCheckpointInParts(ReplaceCheckpoint):
    floats = FLOATS_IN_TWO_PARTS


class SaveWithRetention(Task):
    @staticmethod
    def save(folder, version):
        checkpoint = library.Checkpoint(**weights(version))
        library.CheckpointManager(checkpoint, folder, max_to_keep=1).save(version)

    def prepare(self):
        self.save(self.old, OLD)

    def run(self, bucket, url, timeout):
        try:
            self.save(url, NEW)
        except library.Error as error:
            return Result(2, b"", str(error))
        assert [key.rpartition("/")[2] for key in bucket.keys(f"{url.split('/')[-1]}/ckpt-")] == [
            "ckpt-2.data-00000-of-00001",
            "ckpt-2.index",
        ]
        return Result(0, b"", "")

    def version_in(self, folder):
        tensors = load(self.tf, self.tf.train.latest_checkpoint(folder))
        return version_of({name: tensors[name + VALUE] for name in "ab"})


class ReplaceShards(Task):
    after_failure = (OLD, NEW, UNREADABLE)

    def prepare(self):
        self.records = {version: [b"%d %d" % (version, n) for n in range(4)] for version in (1, 2)}
        for version, records in self.records.items():
            with self.tf.io.TFRecordWriter(str(self.scratch / f"{version}.tfrecord")) as writer:
                for record in records:
                    writer.write(record)
        tfkeep("records", "convert", self.scratch / "1.tfrecord", "-o", self.old / "d@2")

    def run(self, bucket, url, timeout):
        words = "records", "convert", self.scratch / "2.tfrecord", "-o", f"{url}/d@2", "--force"
        return attempt(bucket, *words, TFKEEP_TIMEOUT=timeout)

    def version_in(self, folder):
        try:
            found = list(library.read_records(folder / "d@2"))
        except library.Error:
            return UNREADABLE
        (version,) = (version for version, records in self.records.items() if records == found)
        return version


class AppendToLog(Task):
    def prepare(self):
        tfkeep("events", "log", self.old, "loss=1", "--step", OLD)

    def run(self, bucket, url, timeout):
        words = "events", "log", url, "loss=2", "--step", NEW
        return attempt(bucket, *words, TFKEEP_TIMEOUT=timeout)

    def version_in(self, folder):
        steps = library.read_scalars(folder, keep_discarded=True)["step"].tolist()
        assert steps in ([OLD], [OLD, NEW])
        return steps[-1]


class Sweep:
    """Gives each trial a folder of its own, so that those that wait can do so together."""

    def __init__(self, bucket, task):
        self.bucket, self.task = bucket, task
        self.numbers = itertools.count()
        self.old_files = files_below(task.old)
        result, version, self.requests, self.names = self.trial(None, ())
        assert result.status == 0 and version == NEW, result

    def trial(self, fault, failing, timeout="10"):
        """Fails the requests whose numbers are in `failing`."""
        name, requests = f"trial{next(self.numbers):04}", []
        for path, content in self.old_files.items():
            self.bucket.put(f"{name}/{path}", content)

        def is_failing(request):
            if name not in request.target:
                return False
            requests.append(request)
            return len(requests) - 1 in failing

        self.bucket.proxy.fail(fault, when=is_failing)
        result = self.task.run(self.bucket, f"{self.bucket.url}/{name}", timeout)
        folder = self.task.old
        if any(map(is_change, requests)):
            folder = self.bucket.download_folder(name, self.task.scratch / name)
        version, names = self.task.version_in(folder), sorted(map(str, files_below(folder)))
        shutil.rmtree(self.task.scratch / name, ignore_errors=True)
        return result, version, requests, names

    def each(self, fault, check):
        numbers = [n for n, request in enumerate(self.requests) if applies(fault, request)]
        with ThreadPoolExecutor(8 if fault is Fault.STALL else 2) as pool:
            list(pool.map(check, numbers[::STRIDE]))


@pytest.fixture(
    params=[
        ReadCheckpoint,
        ReplaceCheckpoint,
        ReplaceCheckpointInParts,
        SaveWithRetention,
        ReplaceShards,
        AppendToLog,
    ]
)
def sweep(request, quick_bucket, tf, tmp_path, monkeypatch):
    for name, value in quick_bucket.environment.items():
        monkeypatch.setenv(name, value)
    return Sweep(quick_bucket, request.param(tmp_path, tf))


def described(requests):
    return [(each.method, unquote(each.target), each.status, each.fault) for each in requests]


def test_one_passing_fault_changes_nothing(sweep, monkeypatch):
    bucket, clean_names = sweep.bucket, sweep.names
    faults_met = set()
    for fault in PASSING_FAULTS:
        if fault is Fault.FLIPPED_BIT and bucket.kind == "moto":
            continue  # It checks no CRC32C.
        timeout = "2" if fault is Fault.STALL else "5"
        monkeypatch.setenv("TFKEEP_TIMEOUT", timeout)

        def check(number, fault=fault, timeout=timeout):
            request = sweep.requests[number]
            if fault is Fault.FLIPPED_BIT and not has_content_in_the_middle(request):
                return
            result, version, requests, names = sweep.trial(fault, [number], timeout)
            assert (result.status, version) == (0, NEW), (result, described(requests))
            assert [name for name in names if "tfevents" not in name] == [
                name for name in clean_names if "tfevents" not in name
            ], described(requests)
            faults_met.update(each.fault for each in requests)

        sweep.each(fault, check)
    assert faults_met >= {Fault.UNAVAILABLE, Fault.RESET, Fault.STALL, Fault.LOST_REPLY}

    # An upload whose id never reached the client cannot be told from another writer's. It is empty.
    begun = [each for each in bucket.proxy.log if "uploads" in each.query and each.status == 200]
    sent = {each.query["uploadId"] for each in bucket.proxy.log if "uploadId" in each.query}
    assert len(bucket.pending_uploads()) == len(begun) - len(sent)


def has_content_in_the_middle(request):
    """Checksums cover the content of an upload. Only TLS protects the rest of a request."""
    if request.query.get("uploadType") == "multipart":
        return request.request_bytes > 1000
    return request.method == "PUT"


def test_a_lasting_fault_is_reported_and_spoils_nothing(sweep, monkeypatch):
    monkeypatch.setenv("TFKEEP_TIMEOUT", "10")
    statuses = []

    def check(number):
        result, version, requests, _ = sweep.trial(FULL, range(number, 1000))
        context = result, described(requests)
        statuses.append(result.status)
        if result.status == 0:  # Only the tidying up has failed.
            assert version == NEW and not isinstance(sweep.task, ReadCheckpoint), context
        else:
            assert result.status == 2 and version in sweep.task.after_failure, context
            assert sweep.bucket.url in result.stderr and "HTTP 507" in result.stderr, context
            assert ".tfkeep-" not in result.stderr, context

    sweep.each(FULL, check)
    assert 2 in statuses


def test_retries_end_in_an_error_that_names_the_status(quick_bucket, tf, tmp_path):
    sweep = Sweep(quick_bucket, ReplaceCheckpoint(tmp_path, tf))
    first_change = list(map(is_change, sweep.requests)).index(True)
    result, version, _, _ = sweep.trial(Fault.UNAVAILABLE, range(first_change, 1000), "1")
    assert (result.status, version) == (2, OLD)
    assert quick_bucket.url in result.stderr and "HTTP 503" in result.stderr


MORE_READERS = [
    "ckpt ls IN/objects",
    "ckpt show IN/pointer b",
    "ckpt history IN/unnumbered",
    "ckpt prune IN/run --keep 1 --dry-run",
    "ckpt verify IN/set.safetensors",
    "info IN/run",
    "events ls IN/log --skip-damage",
    "events repair IN/log/a/events.out.tfevents.1 -o -",
    "records convert IN/images -o - --skip-bad-rows",
    "records convert IN/table.csv -o - --skip-bad-rows",
    "records convert IN/table.parquet -o -",
]


def add_folders_that_need_a_search(folder, url):
    library.Checkpoint(**weights(NEW)).write(folder / "objects")
    for name, step in ("early", 1), ("late", 2):
        library.save_checkpoint(folder / "unnumbered" / name, {"global_step": np.int64(step)})
    # A state file that names a checkpoint elsewhere, with another of that name beside it.
    library.save_checkpoint(folder / "pointer/ckpt-3", weights(OLD))
    state = f"model_checkpoint_path: {json.dumps(f'{url}/run/ckpt-3')}\n"
    (folder / "pointer/checkpoint").write_text(state)


def test_no_reader_takes_a_failed_request_for_damage_or_absence(gcs_bucket, inputs, tmp_path):
    bucket, proxy, url = gcs_bucket, gcs_bucket.proxy, f"{gcs_bucket.url}/new"
    folder = shutil.copytree(inputs / "new", tmp_path / "new")
    add_folders_that_need_a_search(folder, url)
    bucket.upload_folder(folder, "new")
    wrong = []
    for line in [row.line for row in READERS] + MORE_READERS:
        words = line.replace("IN", url).split()
        proxy.clear()
        clean = attempt(bucket, *words)
        assert clean.status == 0, (line, clean)
        targets = list(dict.fromkeys(request.target for request in proxy.log))
        for number, target in list(enumerate(targets))[::STRIDE]:
            # One that fails alone shows a lost error which the next failure would cover up.
            for reply, fails in [
                (FULL, lambda request, target=target: request.target == target),
                (FORBIDDEN, lambda request, sound=targets[:number]: request.target not in sound),
            ]:
                proxy.clear()
                proxy.fail(reply, when=fails)
                result = attempt(bucket, *words)
                is_reported = f"HTTP {reply.status}" in result.stderr and url in result.stderr
                if result != clean and not (result.status == 2 and is_reported):
                    wrong.append(f"{line}: {reply.status} at {unquote(target)}: {result}")
    assert not wrong, "\n".join(wrong)
