"""Memory does not grow with the data, and the bytes do not depend on the thread count."""

import hashlib
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tfkeep as library

from tests.faults.inputs import make_inputs, png, write_log
from tests.faults.verbs import LOG, READERS, WRITERS
from tests.support import peak_megabytes, tfkeep

# Whatever is held whole shows in the growth from one size to the other. Try larger ones by hand.
MEGABYTES = int(os.environ.get("TFKEEP_TEST_MEGABYTES", "96"))
SMALL = 4 if os.environ.get("TFKEEP_SANITIZED") else 12
# These fill a buffer that is larger than the inputs here; tests of their own go past it.
BUFFERING = ("--shuffle", "reduce")


def make_large_inputs(folder, megabytes):
    """The files of make_inputs(), most of them of about that size."""
    make_inputs(folder, 1)
    random = np.random.default_rng(1)
    size = megabytes << 20
    np.savez(folder / "model.npz", **{n: random.random(size // 12, np.float32) for n in "uvw"})
    ids = pa.array(random.integers(1 << 60, size=size // 200))
    names = pa.array(["word " * 34] * len(ids))
    table = pa.table({"id": ids, "name": names})
    pyarrow.csv.write_csv(table, folder / "table.csv")
    pq.write_table(table, folder / "table.parquet", compression="none", use_dictionary=False)
    steps = np.arange(size // 100)
    history = pa.table({"step": steps, "loss": random.random(len(steps))})
    pyarrow.csv.write_csv(history, folder / "history.csv")
    for index in range(megabytes * 2):
        image = png(index) + bytes(1 << 19)
        (folder / "images/class10" / f"large{index}.png").write_bytes(image)
    shutil.rmtree(folder / "log")
    for run in "ab":
        write_log(folder / "log" / run, [])
        tfkeep("events", "log", folder / "log" / run, "-i", folder / "history.csv")
    for line in [
        "ckpt convert model.npz -o bundle",
        "ckpt convert model.npz -o model.safetensors",
        "ckpt convert model.npz -o set.safetensors --shards 2",
        "ckpt convert model.npz -o run/ckpt-3",
        "records convert table.csv -o table.jsonl",
        "records convert table.csv -o data.tfrecord",
        "records convert table.csv -o data.tfrecord.gz --level 1",
        "records convert table.csv -o set@2",
        "records convert images -o images.tfrecord",
    ]:
        tfkeep(*line.split(), "--force", cwd=folder)
    assert library.count_records(folder / "set@2") == len(ids)


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    """A function that gives a folder with inputs of that many megabytes in `new`."""
    root = tmp_path_factory.mktemp("sized")

    def of(megabytes):
        folder = root / str(megabytes)
        if not folder.exists():
            folder.mkdir()
            make_large_inputs(folder / "new", megabytes)
        shutil.rmtree(folder / "out", ignore_errors=True)
        return folder

    yield of
    shutil.rmtree(root)


def words_for_large_inputs(row):
    return ["3MB" if word == "200" else word for word in row.words()]


@pytest.mark.parametrize("row", WRITERS, ids=str)
def test_the_thread_count_changes_no_byte(sized, row):
    outputs = []
    for threads in (1, 2, 7):
        folder = sized(SMALL)
        environment = os.environ | {"TFKEEP_THREADS": str(threads)}
        tfkeep(*words_for_large_inputs(row), cwd=folder, env=environment)
        files = [path for path in (folder / "out").rglob("*") if path.is_file()]
        outputs.append({path: hashlib.sha1(path.read_bytes()).digest() for path in files})
    assert outputs[0] and outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("row", READERS, ids=str)
def test_the_thread_count_changes_no_report(sized, row):
    one, seven = (
        tfkeep(
            *row.words(), cwd=sized(SMALL), env=os.environ | {"TFKEEP_THREADS": count}, text=False
        )
        for count in "17"
    )
    assert one.stdout and one.stdout == seven.stdout


@pytest.mark.parametrize("row", [*WRITERS, *READERS, LOG], ids=str)
def test_memory_stays_bounded(sized, row):
    environment = os.environ | {"TFKEEP_THREADS": "2"}
    small, large = (
        peak_megabytes(*words_for_large_inputs(row), cwd=sized(size), env=environment)
        for size in (SMALL, MEGABYTES)
    )
    print(f"{small:.0f} MB, then {large:.0f} MB: {row}")
    assert large < 256
    assert large - small < (MEGABYTES - SMALL) * 0.7 or set(BUFFERING) & set(row.words())
