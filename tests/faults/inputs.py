"""The files that the rows of verbs.py read."""

import json
import shutil
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tfkeep as library

from tests.support import TESTDATA, tfkeep


def png(shade):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, shade % 256])))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def write_log(folder, values, tag="loss", text="note"):
    with library.SummaryWriter(folder) as writer:
        writer.add_text(tag + "-text", text, 0, walltime=1)
        for step, value in enumerate(values):
            writer.add_scalar(tag, value, step, walltime=1 + step)
    (file,) = folder.glob("*tfevents*")
    file.rename(folder / "events.out.tfevents.1")


def make_inputs(folder, seed, rows=6, images=2):
    """Each seed gives other values under the same names, and so other outputs."""
    folder.mkdir()
    numbers = np.random.default_rng(seed).integers(1, 100 * 100**seed, (3, rows))
    np.savez(folder / "model.npz", **dict(zip("uvw", numbers.astype(np.float32), strict=True)))
    table = [{"id": int(one), "name": f"n{other}"} for one, other in numbers[:2].T]
    (folder / "table.csv").write_text("id,name\n" + "".join(map("{id},{name}\n".format_map, table)))
    (folder / "table.jsonl").write_text("".join(json.dumps(row) + "\n" for row in table))
    pq.write_table(pa.Table.from_pylist(table), folder / "table.parquet")
    (folder / "history.csv").write_text(
        "step,loss\n" + "".join(f"{step},{value}\n" for step, value in enumerate(numbers[0]))
    )
    for index in range(images):
        label = folder / "images" / f"class{seed}{index % 2}"
        label.mkdir(parents=True, exist_ok=True)
        (label / f"{index}.png").write_bytes(png(seed * 16 + index))
    for run, values in zip("ab", numbers[:2], strict=True):
        write_log(folder / "log" / run, values, text=f"{run}{seed}")
    for file in (TESTDATA / "checkpoints").glob("v1-*"):
        shutil.copy(file, folder)
    for name in ["model.keras", "state.pt"]:
        shutil.copy(TESTDATA / "weights" / name, folder)
    np.savez(folder / "keras.npz", **{"layers/dense/vars/1": numbers[0, :2].astype(np.float32)})
    for line in [
        "ckpt convert model.npz -o model.weights.h5",
        "ckpt convert model.npz -o folder/",
        "ckpt convert model.npz -o bundle",
        "ckpt convert model.npz -o model.safetensors",
        "ckpt convert model.npz -o set.safetensors --shards 2",
        *(f"ckpt convert model.npz -o run/ckpt-{number}" for number in (1, 2, 3)),
        "records convert table.csv -o data.tfrecord",
        "records convert table.csv -o data.tfrecord.gz",
        "records convert table.csv -o set@2",
        "records convert images -o images.tfrecord",
    ]:
        tfkeep(*line.split(), cwd=folder)
    (folder / "folder/config.json").write_text(json.dumps({"dtype": "float32", "seed": seed}))
    (folder / "run/checkpoint").write_text(
        'model_checkpoint_path: "ckpt-3"\n'
        + "".join(f'all_model_checkpoint_paths: "ckpt-{number}"\n' for number in (1, 2, 3))
    )
