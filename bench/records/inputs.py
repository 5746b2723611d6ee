"""Seeded inputs, made once for each scratch folder."""

import csv
import io
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from bench.harness import TFKEEP, run

Cell = int | float | str | None
Table = dict[str, list[Cell]]
WORDS = ["red", "green", "blue", "north", "south", "pending", "shipped", "returned", "unknown"]


def mixed_table(rows: int, columns: int) -> Table:
    """Integers, decimals and short texts, with a tenth of the cells empty."""
    random = np.random.default_rng(0)
    table: Table = {}
    for index in range(columns):
        if index % 8 < 3:
            cells = random.integers(0, 10 ** (3 + index % 6), rows).tolist()
        elif index % 8 < 6:
            cells = np.round(random.normal(0, 100, rows), 4).tolist()
        else:
            words, numbers = random.choice(WORDS, rows), random.integers(0, 100, rows)
            cells = [f"{word}{number}" for word, number in zip(words, numbers, strict=True)]
        # A row of empty cells is skipped by tfkeep and kept by pyarrow, so there must be none.
        for row in np.flatnonzero(random.random(rows) < (0.1 if index or columns > 8 else 0)):
            cells[row] = None
        table[f"field_{index:02}"] = cells
    return table


def text_table(rows: int, words: int) -> Table:
    """An id, a label, and prose with commas, quotes and line breaks in it."""
    random = np.random.default_rng(0)
    vocabulary = np.array([*WORDS * 8, "so,", "but,", '"this"', "café", "end.\n"])
    return {
        "id": list(range(rows)),
        "label": random.integers(0, 5, rows).tolist(),
        "text": [" ".join(random.choice(vocabulary, words).tolist()) for _ in range(rows)],
    }


TABLES: dict[str, Callable[[], Table]] = {
    "40 columns": lambda: mixed_table(200_000, 40),
    "3 columns": lambda: mixed_table(1_000_000, 3),
    "3,000 columns": lambda: mixed_table(2_500, 3_000),
    "quoted text": lambda: text_table(100_000, 80),
    "100 KB rows": lambda: text_table(1_000, 15_000),
    "1 MB rows": lambda: text_table(100, 150_000),
}


@cache
def table_file(scratch: Path, name: str, suffix: str) -> Path:
    path = scratch / f"{name}.{suffix}"
    if suffix == "tfrecord":
        run(TFKEEP, "records", "convert", table_file(scratch, name, "csv"), "-o", path)
        return path
    table = TABLES[name]()
    if suffix == "parquet":
        pyarrow.parquet.write_table(pa.table(table), path)
        return path
    rows = zip(*table.values(), strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        if suffix == "csv":
            csv.writer(file, lineterminator="\n").writerows([tuple(table), *rows])
        else:
            for row in rows:
                cells = zip(table, row, strict=True)
                print(json.dumps({key: cell for key, cell in cells if cell is not None}), file=file)
    return path


@cache
def image_folder(scratch: Path) -> Path:
    """1,000 JPEG files of about 100 KB, in ten classes."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(50):
        shapes = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8)).resize((640, 480))
        pixels = np.asarray(shapes) + random.normal(0, 9, (480, 640, 1))
        picture = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(picture, "JPEG", quality=88)
        pictures.append(picture.getvalue())
    for index in range(1000):
        path = scratch / "images" / f"class_{index % 10}" / f"{index:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pictures[index % len(pictures)])
    return scratch / "images"
