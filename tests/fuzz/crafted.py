"""Files with sound checksums around content that no writer would make, built from the formats."""

import struct
import zlib

from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c


def crc(data):
    return struct.pack("<I", masked_crc32c(data))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def frame_header(size):
    return struct.pack("<Q", size) + crc(struct.pack("<Q", size))


def record(payload):
    return frame_header(len(payload)) + payload + crc(payload)


def gzip_bomb(start, filler, mebibytes):
    """`start`, and then `filler` over and over, at about a thousandth of the size."""
    piece = zlib.compress(filler * (2**20 // len(filler)), wbits=31)
    return zlib.compress(start, wbits=31) + piece * mebibytes


def entry(key, value, shared=0):
    return varint(shared) + varint(len(key)) + varint(len(value)) + key + value


def block(entries):
    return b"".join(entries) + struct.pack("<II", 0, 1)


def table(stored_block, compression=b"\0", times_listed=1):
    """A sorted table with one block of entries."""

    def sealed(content):
        return content + crc(content)

    first = sealed(stored_block + compression)
    index = block([entry(b"\xff", varint(0) + varint(len(stored_block)))] * times_listed)
    footer = b"\0\0" + varint(len(first)) + varint(len(index))
    return (
        first + sealed(index + b"\0") + footer.ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")
    )


BUNDLE_HEADER = entry(b"", field(1, 1))


def shape(sizes):
    return field(2, b"".join(field(2, field(1, size)) for size in sizes))


def tensor(dtype, sizes, size, checksum=b"\0\0\0\0"):
    return field(1, dtype) + shape(sizes) + field(5, size) + b"\x35" + checksum


def bundle(entries, data=b""):
    index = table(block([BUNDLE_HEADER, *entries]))
    return {"in.index": index, "in.data-00000-of-00001": data}


def graph_bundle(children):
    """A bundle with only an object graph, in which node i has the one child children[i]."""
    graph = b"".join(field(1, field(1, field(1, child) + field(2, b"next"))) for child in children)
    length = struct.pack("<I", len(graph))
    data = varint(len(graph)) + crc(length) + graph
    stored = tensor(7, [], len(data), crc(length + crc(length) + graph))
    return bundle([entry(b"_CHECKPOINTABLE_OBJECT_GRAPH", stored)], data)


def npy(descr, sizes, padding=0):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {sizes}}}" + " " * padding
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def png_chunk(kind, content):
    checksum = struct.pack(">I", zlib.crc32(kind + content))
    return struct.pack(">I", len(content)) + kind + content + checksum
