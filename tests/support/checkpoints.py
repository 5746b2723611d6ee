"""Writing and reading checkpoints with TensorFlow, the judge of these tests."""

import hashlib
import struct

import numpy as np

GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def save(tf, prefix, tensors):
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=[tf.convert_to_tensor(value) for value in tensors.values()],
    )
    return prefix


def load(tf, prefix):
    """Every tensor but the variants, as NumPy arrays."""
    dtypes = tf.train.load_checkpoint(str(prefix)).get_variable_to_dtype_map()
    dtypes = {name: dtype for name, dtype in sorted(dtypes.items()) if dtype != tf.variant}
    tensors = tf.raw_ops.RestoreV2(
        prefix=str(prefix),
        tensor_names=list(dtypes),
        shape_and_slices=[""] * len(dtypes),
        dtypes=list(dtypes.values()),
    )
    return {
        name: np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
        for name, tensor in zip(dtypes, tensors, strict=True)
    }


def digest(array):
    """The SHA-256 that the corpus records for a tensor."""
    if array.dtype != object:
        return hashlib.sha256(array.tobytes()).hexdigest()
    framed = b"".join(struct.pack("<Q", len(item)) + item for item in array.flat)
    return hashlib.sha256(framed).hexdigest()


def bits(tensors):
    """Equal for tensors that are equal bit for bit."""
    return {name: (str(array.dtype), array.shape, digest(array)) for name, array in tensors.items()}


def one_of_each_dtype(tf):
    """For each dtype that TensorFlow can save, a [2, 3] tensor under the dtype's name."""
    tensors = {"string": tf.constant([[b"", b"a\0", b"\xff\xfe"], [b"\xc3\xa9", b"x" * 300, b","]])}
    for number in [*range(1, 7), *range(8, 20), *range(22, 34)]:
        dtype = tf.as_dtype(number)
        values = np.array([[0, 1, -1], [1, -2, 0]], np.int8)
        if dtype.is_unsigned or dtype.name.startswith(("u", "qu")):
            values = np.abs(values)
        values = values * (1.5 - 0.5j) if dtype.is_complex else values
        values = values * 1.5 if dtype.is_floating else values
        tensors[dtype.name] = tf.constant(values.astype(dtype.as_numpy_dtype), dtype)
    return tensors


def damage(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)
