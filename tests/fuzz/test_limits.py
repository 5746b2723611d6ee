"""The limits of docs/formats.md, through the command, under a cap on memory and time."""

import filecmp
import io
import json
import os
import resource
import struct
import zipfile
import zlib

import numpy as np
import pytest

from tests.fuzz import crafted
from tests.fuzz.crafted import block, bundle, entry, field, gzip_bomb, table, tensor
from tests.support import TESTDATA, tfkeep

pytestmark = pytest.mark.skipif(
    "TFKEEP_SANITIZED" in os.environ,
    reason="a sanitizer reserves terabytes of addresses",
)


def capped(folder, words, status=0):
    """Runs the command in 384 MiB of addresses and 10 seconds of processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (384 << 20, 384 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    # Each thread reserves addresses for a stack and a heap that it hardly uses.
    variables = {**os.environ, "TFKEEP_THREADS": "2", "MALLOC_ARENA_MAX": "1"}
    result = tfkeep(*words.split(), status=status, cwd=folder, preexec_fn=cap, env=variables)
    return result.stdout + result.stderr


def put(folder, files):
    for name, content in (files if isinstance(files, dict) else {"in": files}).items():
        (folder / name).write_bytes(content)


def zip_of(name, head, mebibytes):
    archive = io.BytesIO()
    with (
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as members,
        members.open(name, "w") as member,
    ):
        member.write(head)
        for _ in range(mebibytes):
            member.write(bytes(2**20))
    return archive.getvalue()


def zip_with_a_member_listed_often():
    archive = zip_of("a.npy", crafted.npy("|u1", (2**20,)), 1)
    start = archive.rindex(b"PK\1\2")
    listing = archive[start:-22] * 1000
    end = struct.pack("<4s4xHHII2x", b"PK\5\6", 1000, 1000, len(listing), start)
    return archive[:start] + listing + end


def v1_with_a_slice_listed_often():
    listed = field(1, b"w") + crafted.shape([10**6]) + field(3, 7) + field(4, field(1, b"")) * 20000
    return table(block([entry(b"", field(1, field(1, listed)))]))


def v1_with_slices_along_two_edges():
    def cell(row, column):
        return field(4, b"".join(field(1, field(1, at) + field(2, 1)) for at in (row, column)))

    cells = b"".join(cell(0, at) + cell(at, 0) for at in range(1, 40_000))
    listed = field(1, b"w") + crafted.shape([40_000] * 2) + field(3, 1) + cells
    return table(block([entry(b"", field(1, field(1, listed)))]))


def names_with_one_long_prefix():
    empty, size = tensor(1, [0], 0), 100_000
    names = [entry(b"%05d" % number, empty, shared=size) for number in range(10_000)]
    return bundle([entry(b"a" * size, empty), *names])


def progressive_jpeg(side=9, extra_scans=0):
    image = (TESTDATA / "arrays/pixels.jpg").read_bytes()
    at = image.index(b"\xff\xc2") + 5
    first = image.index(b"\xff\xda")
    scan = image[first : image.index(b"\xff\xc4", first)]
    start = image[:at] + struct.pack(">HH", side, side) + image[at + 4 : first]
    # A coefficient whose lowest bit is sent may be sent again.
    whole = scan[:13] + b"\0" + scan[14:]
    return {"in.jpg": start + (whole * extra_scans + b"\xff\xd9" if extra_scans else image[first:])}


def png_with(chunk):
    image = (TESTDATA / "arrays/pixels.png").read_bytes()
    return {"in.png": image[:33] + chunk + image[33:]}


def wide_png():
    header = crafted.png_chunk(b"IHDR", struct.pack(">IIBBxxx", 2**30, 2**30, 8, 2))
    image = (TESTDATA / "arrays/pixels.png").read_bytes()
    return {"in.png": image[:8] + header + image[33:]}


def log_of(event):
    return {"events.out.tfevents.1": crafted.record(event)}


def logged_tensor(sizes):
    stored = field(1, 7) + crafted.shape(sizes) + field(8, b"word")
    metadata = field(9, field(1, field(1, b"text")))
    return log_of(field(5, field(1, field(1, b"t") + metadata + field(8, stored))))


LS = "ckpt ls in"
CONVERT = "records convert in -o out.tfrecord"
REFUSALS = {
    "record length, plain": (lambda: crafted.frame_header(2**40), "records count in", "cut short"),
    "record length, gzip": (
        lambda: gzip_bomb(crafted.frame_header(2**40), b"\0", 4096),
        "records count in",
        "past the limit of 4.0 GiB",
    ),
    "gzipped zeros": (
        lambda: gzip_bomb(b"", b"\0", 4096),
        "records count in",
        "fails its length checksum",
    ),
    "nested groups": (
        lambda: crafted.record(b"\x1b" * 100_000),
        "records schema in",
        "not an Example",
    ),
    "CSV row": (lambda: gzip_bomb(b'a,b\n1,2\n3,"', b"x", 4096), CONVERT, "longer than 64.0 MiB"),
    "CSV header": (lambda: gzip_bomb(b"a,", b"x", 4096), CONVERT, "16.0 MiB"),
    "CSV columns": (lambda: gzip_bomb(b"a", b",", 8), CONVERT, "columns"),
    "JSON row": (lambda: gzip_bomb(b'{"a": "', b"x", 4096), CONVERT, "longer than 64.0 MiB"),
    "JSON nesting": (lambda: b'{"a":' + b"[" * 10**6 + b"]" * 10**6 + b"}", CONVERT, "deep"),
    "IDX size": (lambda: struct.pack(">4I", 0x803, 9, 2**20, 2**20), CONVERT, "ends before"),
    "rows of nothing": (lambda: crafted.npy("<f4", (2**50, 0)), CONVERT, "hold no values"),
    "rank": (lambda: bundle([entry(b"w", tensor(1, [1] * 255, 4))]), LS, "the limit is 254"),
    "elements": (lambda: bundle([entry(b"w", tensor(1, [2**30] * 2, 4))]), LS, "too large"),
    "tensor size": (
        lambda: bundle([entry(b"w", tensor(7, [2**40], 2**40))]),
        "ckpt convert in -o out",
        "the file ends here",
    ),
    "shared data": (
        lambda: bundle([entry(b"%03d" % n, tensor(4, [9], 9)) for n in range(999)], bytes(9)),
        LS,
        "past the limit of 16 times",
    ),
    "shared prefixes": (names_with_one_long_prefix, LS, "past the limit of 256 times"),
    "Snappy block": (
        lambda: {"in.index": table(crafted.varint(2**32 - 1), compression=b"\1")},
        LS,
        "impossible size",
    ),
    "repeated block": (
        lambda: {"in.index": table(block([crafted.BUNDLE_HEADER]), times_listed=2)},
        LS,
        "its blocks overlap",
    ),
    "V1 slices": (v1_with_a_slice_listed_often, LS, "too small to hold"),
    "irregular slices": (v1_with_slices_along_two_edges, "ckpt stats in", "too irregular"),
    "graph depth": (
        lambda: crafted.graph_bundle([*range(1, 30_000), 0]),
        "ckpt stats in",
        "so deep",
    ),
    "state file": (lambda: {"checkpoint": b"#" * (65 << 20)}, "ckpt ls .", "larger than the limit"),
    "safetensors header": (
        lambda: {
            "in.safetensors": struct.pack("<Q", 2**40) + b'{"a"',
            "in.safetensors.index.json": b'{"weight_map": {"a": "in.safetensors"}}',
        },
        "ckpt ls in.safetensors.index.json",
        "more than the format allows",
    ),
    "safetensors nesting": (
        lambda: crafted.safetensors(b'{"a":' + b"[" * 10**7),
        LS,
        "limit of 64 levels",
    ),
    "npy header": (lambda: crafted.npy("<f4", (0,), padding=2**14), LS, "limit of 16.0 KiB"),
    "npy size": (lambda: crafted.npy("<f4", (2**40,)), LS, "do not make"),
    "repeated member": (zip_with_a_member_listed_often, LS, "members overlap"),
    "JPEG size": (
        lambda: progressive_jpeg(side=65_000),
        "records convert in.jpg -o out.tfrecord",
        "536,870,912 samples",
    ),
    "JPEG scans": (
        lambda: progressive_jpeg(extra_scans=501),
        "records convert in.jpg -o out.tfrecord",
        "limit of 500 scans",
    ),
    "PNG size": (wide_png, "records convert in.png -o out.tfrecord", "exceeds user limit"),
    "PNG metadata": (
        lambda: png_with(crafted.png_chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(2**27), 1))),
        "records convert in.png -o out.tfrecord",
        "limit of 64.0 MiB",
    ),
    "logged tensor": (lambda: logged_tensor([2**40, 3]), "events extract . -o out", "repeats one"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_past_a_limit_the_command_refuses_and_says_why(tmp_path, name):
    make, words, cause = REFUSALS[name]
    put(tmp_path, make())
    assert cause in capped(tmp_path, words, status=2)


SURVIVALS = {
    "a gibibyte of gzipped records": (
        lambda: gzip_bomb(b"", crafted.record(bytes(1008)), 1024),
        "records count in",
        "1048576",
    ),
    "an archive of zeros": (
        lambda: zip_of("a.npy", crafted.npy("|u1", (400 << 20,)), 400),
        "ckpt verify in",
        "sound",
    ),
    "metadata of zeros": (
        lambda: zip_of("__metadata__.npy", crafted.npy(f"|S{200 << 20}", ()), 200),
        LS,
        "__metadata__",
    ),
    "a cyclic graph": (lambda: crafted.graph_bundle([*range(1, 1000), 1]), LS, "1 tensor"),
    "a summary in many parts": (
        lambda: log_of(field(5, field(2, bytes(4))) * 400_000),
        "events verify .",
        "no damage",
    ),
}


@pytest.mark.parametrize("name", SURVIVALS)
def test_within_the_limits_memory_and_time_stay_bounded(tmp_path, name):
    make, words, expected = SURVIVALS[name]
    put(tmp_path, make())
    assert expected in capped(tmp_path, words).replace(",", "")


def test_repair_does_not_hold_what_a_false_length_claims(tmp_path):
    put(tmp_path, gzip_bomb(crafted.frame_header(2**40), crafted.record(bytes(1008)), 400))
    report = json.loads(capped(tmp_path, "records repair in -o out.gz --json", status=1))
    assert (report["records"], report["skipped_bytes"]) == (400 * 1024, 12)


def save_v2(tf, prefix, name, values):
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=[name], shape_and_slices=[""], tensors=[values]
    )


def test_a_string_tensor_larger_than_memory_is_read_and_copied(tf, tmp_path):
    words = [b"%d" % number * (number % 30) for number in range(3001)]
    save_v2(tf, tmp_path / "in", "words", tf.tile(words, [2000]))
    assert "sound" in capped(tmp_path, "ckpt verify in")
    assert words[2999].decode() in capped(tmp_path, "ckpt show in words[-2]")
    capped(tmp_path, "ckpt convert in -o out")
    for suffix in (".index", ".data-00000-of-00001"):
        assert filecmp.cmp(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}", shallow=False)


def test_a_large_v1_slice_is_read_in_parts_and_verified(tf, tmp_path):
    values = np.arange(50_000_000, dtype=np.float32)
    tf.raw_ops.Save(filename=str(tmp_path / "in"), tensor_names=["w"], data=[values])
    capped(tmp_path, "ckpt convert in -o out")
    assert np.array_equal(tf.train.load_variable(str(tmp_path / "out"), "w"), values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_damage_around_a_large_v1_slice_is_found(tf, tmp_path, dtype):
    values = np.arange(1, 150_000).astype(dtype)
    tf.raw_ops.Save(filename=str(tmp_path / "in"), tensor_names=["w"], data=[values])
    capped(tmp_path, "ckpt convert in -o out.npz")
    assert np.array_equal(np.load(tmp_path / "out.npz")["w"], values)
    sound = (tmp_path / "in").read_bytes()
    start = sound.index(values.tobytes())
    end = start + values.nbytes
    for at in [start - 30, start - 15, start - 1, start, end - 1, end, end + 8, end + 12]:
        put(tmp_path, sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        assert "checksum" in capped(tmp_path, "ckpt verify in", status=1)


@pytest.mark.parametrize("sizes", [(3000, 3001), (3, 3_000_001), (1_000_001, 3, 3)])
def test_a_fortran_array_of_several_windows_comes_out_in_row_order(tmp_path, sizes):
    values = np.arange(np.prod(sizes), dtype=np.int32).reshape(sizes, order="F")
    np.savez(tmp_path / "in.npz", a=values)
    capped(tmp_path, "ckpt convert in.npz -o out.npz")
    assert np.array_equal(np.load(tmp_path / "out.npz")["a"], values)
