"""The Python package on buckets. The calls run beside TensorFlow, in the process of the tests."""

import os
import pickle
import shutil
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pytest
import tfkeep

from tests.buckets.commands import (
    FLOATS_IN_TWO_PARTS,
    is_copy,
    is_download,
    leftovers,
    output_of,
    run_python,
    start,
    version_of,
    weights,
)
from tests.buckets.servers.faults import Reply
from tests.support import tfkeep as command
from tests.support.checkpoints import VALUE, load


@pytest.fixture
def bucket(quick_bucket, tf, monkeypatch):
    for name, value in quick_bucket.environment.items():
        monkeypatch.setenv(name, value)
    return quick_bucket


def plain(tensors):
    return {name: array.tolist() for name, array in tensors.items()}


def write_records(root):
    with tfkeep.RecordWriter(f"{root}/out/w.gz") as writer:
        writer.write(b"one")
    return list(tfkeep.read_records(f"{root}/out/w.gz"))


def save_and_restore(root):
    saved, restored = tfkeep.Checkpoint(**weights(1)), tfkeep.Checkpoint(**weights(0))
    saved.write(f"{root}/out/written")
    prefix = saved.save(f"{root}/out/saved", shards=2)
    restored.restore(prefix).assert_consumed()
    return prefix, plain(restored.objects), tfkeep.list_variables(f"{root}/out/written")


def write_log(root):
    with tfkeep.SummaryWriter(f"{root}/out/log") as writer:
        writer.add_scalars("loss", {"train": 1, "test": 2}, 1, walltime=1)
        writer.add_hparams({"rate": 0.5}, {"score": 1}, run_name="trial")
        for step in 1, 2:
            writer.add_embedding(np.eye(2), metadata=["a", "b"], global_step=step)
    return writer.get_logdir(), [each[:4] for each in tfkeep.read_summaries(f"{root}/out/log")]


def saved(save, path, tensors):
    save(path, tensors)
    return plain(tfkeep.load_checkpoint(path))


# Each takes the folder or URL of the inputs.
CALLS = {
    "load_checkpoint": lambda r: plain(tfkeep.load_checkpoint(f"{r}/run").read_all()),
    "list_variables": lambda r: tfkeep.list_variables(f"{r}/set.safetensors"),
    "load_variable": lambda r: tfkeep.load_variable(f"{r}/bundle", "w").tolist(),
    "save_checkpoint": lambda r: saved(tfkeep.save_checkpoint, f"{r}/out/c", weights(1)),
    "save_tensors": lambda r: saved(tfkeep.save_tensors, f"{r}/out/c.npz", f"{r}/bundle"),
    "edit_checkpoint": lambda r: plain(tfkeep.edit_checkpoint(f"{r}/bundle", include="u")),
    "average_checkpoints": lambda r: plain(tfkeep.average_checkpoints([f"{r}/bundle"] * 2)),
    "diff_checkpoints": lambda r: tfkeep.diff_checkpoints(f"{r}/bundle", f"{r}/out/c"),
    "apply_to_checkpoint": lambda r: plain(
        tfkeep.apply_to_checkpoint(f"{r}/bundle", f"{r}/model.npz", "sgd", learning_rate=0.5)
    ),
    "Checkpoint": save_and_restore,
    "CheckpointManager": lambda r: tfkeep.CheckpointManager(tfkeep.Checkpoint(), r).directory,
    "latest_checkpoint": lambda r: [tfkeep.latest_checkpoint(f"{r}/{n}") for n in ("run", "no")],
    "checkpoints_iterator": lambda r: list(tfkeep.checkpoints_iterator(f"{r}/run", timeout=0)),
    "checkpoint_history": lambda r: [each[:3] for each in tfkeep.checkpoint_history(f"{r}/run")],
    "prune_checkpoints": lambda r: tfkeep.prune_checkpoints(f"{r}/run", 1),
    "read_records": lambda r: list(tfkeep.read_records(f"{r}/set@2", shard=(1, 3))),
    "count_records": lambda r: tfkeep.count_records([f"{r}/set-*2", f"{r}/data.tfrecord.gz"]),
    "split_records": lambda r: [share.ranges for share in tfkeep.split_records(f"{r}/set@2", 3)],
    "IndexedRecords": lambda r: tfkeep.IndexedRecords(f"{r}/data.tfrecord", f"{r}/data.idx")[3],
    "infer_features": lambda r: tfkeep.infer_features(f"{r}/data.tfrecord"),
    "read_examples": lambda r: pa.table(tfkeep.read_examples(f"{r}/set@2")).to_pydict(),
    "RecordWriter": write_records,
    "write_examples": lambda r: tfkeep.write_examples(f"{r}/out/e@2", {"id": [1, 2]})[:2],
    "convert_records": lambda r: tfkeep.convert_records(
        f"{r}/table.csv", f"{r}/out/split/d.tfrecord", splits={"train": 0.5, "test": 0.5}
    )[:2],
    "dataset_splits": lambda r: tfkeep.dataset_splits(f"{r}/out/split"),
    "repair_records": lambda r: tfkeep.repair_records(f"{r}/data.tfrecord", f"{r}/out/r"),
    "read_scalars": lambda r: tfkeep.read_scalars(f"{r}/log").to_pandas().to_dict(),
    "read_summaries": lambda r: [each[:5] for each in tfkeep.read_summaries(f"{r}/log/a")],
    "SummaryWriter": write_log,
}


def as_in_bucket(value, folder, url):
    if isinstance(value, os.PathLike | str):
        return os.fspath(value).replace(str(folder), url)
    if type(value) in (list, tuple):
        return type(value)(as_in_bucket(each, folder, url) for each in value)
    return value


def test_every_call_takes_a_url_and_returns_it_as_text(bucket, inputs, tmp_path):
    folder, url = shutil.copytree(inputs / "new", tmp_path / "new"), f"{bucket.url}/new"
    command("records", "index", folder / "data.tfrecord", "-o", folder / "data.idx")
    bucket.upload_folder(folder, "new")
    for name, call in CALLS.items():
        assert call(url) == as_in_bucket(call(folder), folder, url), name
    projector = "out/log/projector_config.pbtxt"
    assert bucket.get(f"new/{projector}") == (folder / projector).read_bytes()
    assert tfkeep.latest_checkpoint(PurePosixPath(url) / "run") == f"{url}/run/ckpt-3"
    assert not leftovers(bucket)


def test_a_saved_model_gives_its_signatures_and_pairs_with_its_checkpoint(bucket, tf, tmp_path):
    model = tf.Module()
    model.w = tf.Variable([2.0])
    scale = tf.function(lambda x: x * model.w, input_signature=[tf.TensorSpec([1])])
    tf.saved_model.save(model, str(tmp_path / "model"), {"scale": scale})
    tf.train.Checkpoint(net=model).write(str(tmp_path / "c"))
    bucket.upload_folder(tmp_path, "run")
    assert [each.name for each in tfkeep.read_signatures(f"{bucket.url}/run/model")] == ["scale"]
    assert tfkeep.diff_checkpoints(f"{bucket.url}/run/c", f"{bucket.url}/run/model") == []


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_manager_keeps_the_last_and_the_best_and_resumes(bucket, tf, tmp_path, asynchronous):
    url, initialized = f"{bucket.url}/run", []

    def new_manager():
        return tfkeep.CheckpointManager(
            tfkeep.Checkpoint(**weights(0)),
            url,
            max_to_keep=2,
            keep_best=1,
            init_fn=lambda: initialized.append(True),
            asynchronous=asynchronous,
        )

    manager = new_manager()
    assert manager.restore_or_initialize() is None
    for number, loss in enumerate([5, 1, 4, 3, 2], start=1):
        manager.checkpoint.objects.update(weights(number))
        assert manager.save(metric=loss) == f"{url}/ckpt-{number}"
    assert manager.checkpoints == [f"{url}/ckpt-4", f"{url}/ckpt-5"]
    assert manager.best_checkpoints == [f"{url}/ckpt-2"]
    assert {key.partition(".")[0] for key in bucket.keys("run/ckpt")} == {
        f"run/ckpt-{number}" for number in (2, 4, 5)
    }
    latest = load(tf, tf.train.latest_checkpoint(bucket.download_folder("run", tmp_path)))
    assert version_of({name: latest[name + VALUE] for name in "ab"}) == 5

    resumed = new_manager()
    assert resumed.restore_or_initialize() == f"{url}/ckpt-5"
    assert version_of(resumed.checkpoint.objects) == 5 and initialized == [True]
    resumed.checkpoint.objects.update(weights(6, FLOATS_IN_TWO_PARTS))
    assert resumed.save(metric=9) == resumed.latest_checkpoint == f"{url}/ckpt-6"
    assert not leftovers(bucket) and not any(map(is_copy, bucket.proxy.log))


def test_a_manager_that_is_denied_does_not_start_afresh(bucket):
    checkpoint, url = tfkeep.Checkpoint(**weights(1)), f"{bucket.url}/run"
    manager = tfkeep.CheckpointManager(checkpoint, url)
    manager.save()
    bucket.proxy.fail(Reply(403))
    for call in [
        manager.restore_or_initialize,
        lambda: manager.latest_checkpoint,
        lambda: tfkeep.latest_checkpoint(url),
        lambda: list(tfkeep.checkpoints_iterator(url, timeout=0)),
    ]:
        with pytest.raises(tfkeep.Error, match="denied"):
            call()


def test_watchers_see_each_new_checkpoint(bucket):
    url = f"{bucket.url}/run"
    watcher = start(bucket, "ckpt", "watch", url, "--count", 2, "--timeout", 120)
    iterator = tfkeep.checkpoints_iterator(url, timeout=120)
    manager = tfkeep.CheckpointManager(tfkeep.Checkpoint(**weights(1)), url, max_to_keep=1)
    for number in 1, 2:
        manager.save()
        assert next(iterator) == f"{url}/ckpt-{number}"
        assert watcher.stdout.readline().decode() == f"{url}/ckpt-{number}\n"
    assert output_of(watcher) == ""


def test_each_call_sees_what_another_program_has_just_changed(bucket, inputs):
    url = f"{bucket.url}/data"
    with pytest.raises(tfkeep.errors.NotFoundError):
        tfkeep.count_records(url)
    for version, rows in ("old", 5), ("new", 6):
        bucket.put("data/a.tfrecord", (inputs / version / "data.tfrecord").read_bytes())
        assert tfkeep.count_records(url) == rows
        bucket.put("model.safetensors", (inputs / version / "model.safetensors").read_bytes())
        read = tfkeep.load_checkpoint(f"{bucket.url}/model.safetensors")
        assert plain(read) == plain(np.load(inputs / version / "model.npz"))
    bucket.put("data/b.tfrecord", (inputs / "old/data.tfrecord").read_bytes())
    assert tfkeep.count_records(url) == 11
    bucket.delete("data/a.tfrecord")
    assert tfkeep.count_records(url) == 5


def test_workers_read_what_their_parent_has_opened(bucket, tf, tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "d")) as writer:
        for number in range(100):
            writer.write(bytes([number]) * 50_000)
    bucket.put("d", (tmp_path / "d").read_bytes())
    (tmp_path / "pickled").write_bytes(pickle.dumps(tfkeep.IndexedRecords(f"{bucket.url}/d")))
    code = """
        import multiprocessing, pickle, sys, tfkeep
        records = pickle.load(open(sys.argv[1], "rb"))
        under_way = tfkeep.read_records(url + "/d")
        next(under_way)

        def work(number):
            assert records[number] == bytes([number]) * 50_000
            share = [each[0] for each in tfkeep.read_records(url + "/d", shard=(number, 2))]
            with tfkeep.RecordWriter(f"{url}/from-{number}") as writer:
                writer.write(b"child")
            return share

        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert sum(pool.map(work, range(2), chunksize=1), []) == list(range(100))
        assert [each[0] for each in under_way] == list(range(1, 100))
    """
    run_python(bucket, code, tmp_path / "pickled")
    assert bucket.keys() == ["d", "from-0", "from-1"]


def test_a_writer_that_waits_lets_other_threads_run(bucket):
    """The server is a thread of the same program, as in a user's own tests."""
    code = """
        import os, tfkeep
        from tests.buckets.servers.bucket import fresh_bucket
        from tests.buckets.servers.gcs import GcsServer
        with GcsServer() as server, fresh_bucket(server) as own:
            os.environ.update(own.environment, TFKEEP_TIMEOUT="5")
            writer = tfkeep.SummaryWriter(own.url + "/log")
            writer.close()
            writer.add_scalar("loss", 0.5, 7)
            del writer
            print(*tfkeep.read_scalars(own.url + "/log").to_pandas()["step"])
    """
    assert run_python(bucket, code) == "7\n"


def test_the_first_record_costs_a_small_part_of_a_dataset(bucket):
    with tfkeep.RecordWriter(f"{bucket.url}/d-0") as writer:
        for _ in range(100):
            writer.write(bytes(50_000))
    for shard in range(1, 4):
        bucket.put(f"d-{shard}", bucket.get("d-0"))
    bucket.proxy.clear()
    assert next(tfkeep.read_records(f"{bucket.url}/d-*")) == bytes(50_000)
    ranges = [each.headers["Range"] for each in bucket.proxy.log if is_download(each)]
    ends = [map(int, each.removeprefix("bytes=").split("-")) for each in ranges]
    assert 0 < sum(last - first for first, last in ends) < 5_000_000
