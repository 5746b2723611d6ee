"""Reading, mending and rewriting TFRecord files."""

import contextlib
import gzip
import hashlib
import os
import pty
import random
import resource
import signal
import subprocess
import zlib

import numpy as np
import pytest

from tests.records.helpers import example, payloads, rows, same, write
from tests.support import (
    BIN,
    TESTDATA,
    corpus_cases,
    error_of,
    expected_of,
    peak_megabytes,
    run,
    tfkeep,
    tfkeep_json,
)

EXAMPLES = TESTDATA / "records" / "examples.tfrecord"
THOUSAND = [b"record %04d" % index for index in range(1000)]
FRAME = 16 + len(THOUSAND[0])


@pytest.fixture
def thousand(tf, tmp_path):
    return write(tf, tmp_path / "thousand", THOUSAND)


@pytest.mark.parametrize("case", corpus_cases("records"))
def test_real_files_agree_with_tensorflow(tf, tmp_path, case):
    for name, expected in expected_of(case)["files"].items():
        assert tfkeep_json("records", "count", case / name)["records"] == expected["count"]
        assert (
            len(tfkeep_json("records", "show", case / name, "--all")["records"])
            == expected["count"]
        )
        assert tfkeep("records", "show", case / name).stdout.startswith(
            "record 0" if expected["count"] else ""
        )
        tfkeep("records", "convert", case / name, "-o", tmp_path / "plain", "--force")
        framed = b"".join(
            len(p).to_bytes(8, "little") + p for p in payloads(tf, tmp_path / "plain")
        )
        assert hashlib.sha256(framed).hexdigest() == expected["sha256"]
        # Protobuf lets a ranking list pass for a SequenceExample, with Examples as its names.
        if expected["message"] == "other" or case.name == "ranking-elwc":
            continue
        schema = tfkeep_json("records", "stats", case / name)
        for key in "records", "values":
            totals = dict.fromkeys(expected["features"], 0)
            for feature in schema["features"]:
                totals[feature["name"]] += feature[key]
            assert totals == {name: feature[key] for name, feature in expected["features"].items()}
        spec = {}
        exec(tfkeep("records", "schema", case / name, "--python").stdout, spec)
        has_kinds = any(feature["kind"] for feature in expected["features"].values())
        for payload in payloads(tf, tmp_path / "plain")[: 20 if has_kinds else 0]:
            assert spec["parse"](payload)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_compression_is_known_by_content_and_tensorflow_reads_ours(tf, tmp_path, compression):
    rng = random.Random(0)
    records = [rng.randbytes(size) * 3 for size in [0, 500_000, *range(2000)]]
    source = write(tf, tmp_path / "data.tfrecord", records, compression)
    assert (
        tfkeep("records", "count", "-", input=source.read_bytes(), text=False).stdout == b"2002\n"
    )
    for level in 1, 6:
        options = ["--compression", compression.lower() or "none", "--level", level, "--force"]
        tfkeep("records", "convert", source, "-o", tmp_path / "copy", *options)
        assert payloads(tf, tmp_path / "copy", compression=compression) == records
        if compression:
            stream = zlib.decompressobj(47)
            stream.decompress((tmp_path / "copy").read_bytes())
            assert stream.eof and not stream.unused_data


@pytest.mark.parametrize("place", [2, 9, 15, FRAME - 1])
def test_one_flipped_bit_costs_one_record(tf, tmp_path, thousand, place):
    data = bytearray(thousand.read_bytes())
    data[500 * FRAME + place] ^= 4
    thousand.write_bytes(data)
    assert f"{thousand}: byte {500 * FRAME}: record 500 fails" in error_of(
        "records", "count", thousand
    )
    assert tfkeep_json("records", "verify", thousand, status=1)["files"][0]["offset"] == 500 * FRAME
    report = tfkeep_json("records", "repair", thousand, "-o", tmp_path / "mended", status=1)
    assert (report["records"], report["skipped_bytes"]) == (999, FRAME)
    assert payloads(tf, tmp_path / "mended") == THOUSAND[:500] + THOUSAND[501:]
    tfkeep("records", "repair", tmp_path / "mended", "-o", tmp_path / "again")


@pytest.mark.parametrize(
    ("pack", "cut", "whole"), [(bytes, 6, 999), (bytes, FRAME - 5, 999), (gzip.compress, 3, 1000)]
)
def test_every_cut_is_reported_with_the_whole_records(tf, tmp_path, thousand, pack, cut, whole):
    thousand.write_bytes(pack(thousand.read_bytes())[:-cut])
    message = error_of("records", "convert", thousand, "-o", tmp_path / "out")
    assert "cut short" in message and f"{whole:,} whole records" in message
    assert list(tmp_path.iterdir()) == [thousand]
    assert tfkeep_json("records", "verify", thousand, status=1)["files"][0]["truncated"]
    tfkeep("records", "repair", thousand, "-o", tmp_path / "out", status=1)
    assert payloads(tf, tmp_path / "out") == THOUSAND[:whole]


@pytest.mark.parametrize("verb", ["count", "show", "schema", "stats", "verify", "index", "repair"])
def test_a_missing_or_foreign_file_is_an_error(tmp_path, verb):
    (tmp_path / "table.csv").write_text("id,name,label\n1,a,0\n")
    output = ["-o", tmp_path / "out"] if verb == "repair" else []
    assert "check the path" in error_of("records", verb, tmp_path / "absent", *output)
    assert "tfkeep info" in error_of("records", verb, tmp_path / "table.csv", *output)


def test_shards_keep_the_order_and_are_found_as_a_set(tf, tmp_path, thousand):
    tfkeep("records", "convert", thousand, "-o", tmp_path / "set" / "d.gz", "--shards", 3)
    shards = sorted((tmp_path / "set").iterdir())
    assert [path.name for path in shards] == [f"d-0000{index}-of-00003.gz" for index in range(3)]
    assert [len(payloads(tf, path, compression="GZIP")) for path in shards] == [334, 333, 333]
    assert payloads(tf, *shards, compression="GZIP") == THOUSAND
    names = ["set", "set/d@3.gz", "set/d-*", "set/d.gz"]
    for name in names:
        assert tfkeep("records", "count", tmp_path / name).stdout == "1000\n"
    shards[1].rename(tmp_path / "set" / "d-00000-of-00001.gz")
    assert "mixed" in error_of("records", "count", tmp_path / "set")
    (tmp_path / "set" / "d-00000-of-00001.gz").unlink()
    for name in names:
        assert "d-00001-of-00003.gz: this shard is missing" in error_of(
            "records", "count", tmp_path / name
        )
    assert "missing" in tfkeep("records", "count", shards[0], shards[2]).stderr


def test_replacing_a_set_removes_the_old_one_and_nothing_else(tf, tmp_path, thousand):
    tfkeep("records", "convert", thousand, "-o", tmp_path / "d@7")
    arguments = [
        "records",
        "convert",
        tmp_path / "d@7",
        "-o",
        tmp_path / "d",
        "--shard-size",
        400 * FRAME,
    ]
    assert "already exists" in error_of(*arguments)
    report = tfkeep_json(*arguments, "--force")
    assert [file["records"] for file in report["files"]] == [400, 400, 200]
    shards = [tmp_path / f"d-0000{index}-of-00003" for index in range(3)]
    assert sorted(tmp_path.iterdir()) == [*shards, thousand]
    assert payloads(tf, *shards) == THOUSAND


def test_splits_and_shuffles_are_seeded_and_lose_nothing(tf, tmp_path, thousand):
    def output(*options):
        tfkeep("records", "convert", thousand, "-o", tmp_path / "d.tfrecord", "--force", *options)
        return tmp_path / "d.tfrecord"

    first, again, other = (payloads(tf, output("--shuffle", "--seed", seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == THOUSAND != first
    output("--split", "train=0.9,test=0.1")
    train, test = (payloads(tf, tmp_path / f"d-{name}.tfrecord") for name in ("train", "test"))
    assert (len(test), sorted(train + test)) == (100, THOUSAND)
    assert 30 < sum(record in THOUSAND[:500] for record in test) < 70


def test_merging_selecting_renaming_and_a_range(tf, tmp_path):
    options = ["--select", "id,pair", "--rename", "pair=a", "--skip", 2, "--take", 2]
    tfkeep("records", "convert", EXAMPLES, f"{EXAMPLES}.gz", "-o", tmp_path / "out", *options)
    same(
        rows(tf, tmp_path / "out"),
        [{"a": [2.5, -1.25], "id": [1]}, {"a": [0.5, -1.25], "id": [-1]}],
    )


def test_show_cuts_long_values_and_escapes_text(tf, tmp_path):
    record = example(tf, long=list(range(100)), text=[b"\x1b[2J"], x=[0.620390625])
    path = write(tf, tmp_path / "r", [record, b"\x08\x96\x01\x12\x04\x1a\x02hi", b"\xff"])
    assert tfkeep("records", "show", path).stdout.splitlines() == [
        "record 0",
        "  long  int64  [0, 1, 2, 3, 4, 5, 6, 7, ...] (100 values)",
        '  text  bytes  "\\x1b[2J"',
        "  x     float  0.62039065",
        "record 1", "  1: 150", "  2 {", '    3: "hi"', "  }",
        "record 2", '  "\\xff"',
    ]  # fmt: skip


def test_stats_agree_with_numpy(tf, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000).astype(np.float32)
    words = [b"often" if n % 4 == 0 else b"%d" % n for n in range(len(x))]
    records = [
        example(tf, x=[float(v)], word=[w], n=[2**62 + len(w) % 2])
        for v, w in zip(x, words, strict=True)
    ]
    path = write(tf, tmp_path / "r", [*records, example(tf, x=[float("nan")])])
    n, word, floats = tfkeep_json("records", "stats", path)["features"]
    assert (n["missing"], n["min"], n["max"], n["distinct"]) == (1, 2**62, 2**62 + 1, 2)
    assert n["top"][0] == {"value": 2**62 + 1, "count": sum(len(w) % 2 for w in words)}
    assert (word["distinct"], word["top"][0]["value"]) == (None, "often")
    assert (floats["missing"], floats["nan"], np.float32(floats["max"])) == (0, 1, x.max())
    assert floats["mean"] == pytest.approx(x.mean(dtype=np.float64))
    assert floats["histogram"]["counts"] == np.histogram(x.astype(np.float64), 10)[0].tolist()
    assert "1 NaN" in tfkeep("records", "stats", path).stdout


def test_the_index_is_dalis(thousand):
    assert tfkeep("records", "index", thousand).stdout == "".join(
        f"{n * FRAME} {FRAME}\n" for n in range(1000)
    )
    assert "compressed" in error_of("records", "index", f"{EXAMPLES}.gz")


def test_a_full_disk_leaves_the_old_output(tmp_path, thousand):
    (tmp_path / "out").write_text("old")
    arguments = ["records", "convert", thousand, "-o", tmp_path / "out", "--force"]
    message = error_of(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    )
    assert f"{tmp_path / 'out'}: cannot write" in message
    assert {path.name for path in tmp_path.iterdir()} == {"out", "thousand"}
    assert (tmp_path / "out").read_text() == "old"


@pytest.fixture(scope="module")
def large_table(tmp_path_factory):
    """Gives 300 MB of records."""
    path = tmp_path_factory.mktemp("large") / "table.csv"
    path.write_text(
        ",".join(f"a_rather_long_name_{n:02}" for n in range(20))
        + "\n"
        + ("1," * 19 + "x\n") * 450_000
    )
    return path


@pytest.mark.parametrize(
    "options", [["--shuffle", "--shards", 100], ["--format", "parquet"], ["--format", "jsonl"]]
)
def test_memory_does_not_grow_with_the_data(tmp_path, large_table, options):
    assert peak_megabytes("records", "convert", large_table, "-o", tmp_path / "out", *options) < 256
    for path in tmp_path.iterdir():
        path.unlink()


def test_a_terminal_sees_progress_and_an_interrupt_leaves_nothing(tmp_path, large_table):
    ours, theirs = pty.openpty()
    command = [BIN / "tfkeep", "records", "convert", *[large_table] * 20, "-o", tmp_path / "out.gz"]
    with (
        subprocess.Popen(command, stderr=theirs) as process,
        contextlib.closing(os.fdopen(ours, "rb", 0)) as terminal,
    ):
        os.close(theirs)
        assert b"converting" in terminal.read(4096)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not list(tmp_path.iterdir())


def test_the_example_program(tf, tmp_path):
    assert (
        run("write_and_parse_records", cwd=tmp_path).stdout == "64 rows from 0\n36 rows from 64\n"
    )
    assert rows(tf, tmp_path / "squares.tfrecord")[9] == {"n": [9], "square": [81.0]}


def test_memory_does_not_grow_by_a_buffer_for_each_shard(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("id,name\n" + "".join(f"{row},abc\n" for row in range(100_000)))
    peaks = []
    for shards in 20, 2000:
        tfkeep("records", "convert", table, "-o", tmp_path / f"{shards}/t", "--shards", shards)
        peaks.append(peak_megabytes("records", "count", tmp_path / str(shards)))
    assert peaks[1] < peaks[0] + 6
