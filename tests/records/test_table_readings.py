"""Random tables, written by five libraries, come back exactly or with the option that was asked."""

import csv
import json
import random
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv

from tests.records.helpers import f32
from tests.support import BIN

Cell = str | int | float | None

ORDINARY_NAMES = ["id", "name", "label", "text", "price", "x1", "Unit price", "größe", "a/b", "F1"]
ODD_NAMES = ["#", "#id", "# of items", "Report 2024", "Sales, net", "a;b", "x|y", "2019", "2020"]
ODD_NAMES += ["0", "1", "0.5", "25%", "2024-01-01", "NA", "---", 'say "hi"', "Total:"]
WORDS = ["cat", "dog", "Ann Lee", "a.jpg", "Zoë", "new york", "yes", "it's", "x_1", "B"]
ODD_TEXT = ["#ai", "# note", "Report 2024", "Smith, John", "a,b", "a;b", "Action|Comedy", "A|B|C"]
ODD_TEXT += ["a\tb", "1999", "007", "3.5", "8,20", "2024-01-01", "---", "(3 rows)", "NA", " "]
ODD_TEXT += ['5" disk', '"quoted"', '"open', 'close"', "two\nlines", "C:\\dir\\", " led", "id"]


@dataclass
class Table:
    names: list[str]
    columns: list[list[Cell]]
    delimiter: str
    has_header: bool
    decimal: str = "."

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*self.columns, strict=True))


def random_column(rng: random.Random, kind: str, size: int) -> list[Cell]:
    makers = {
        "int": lambda: rng.randint(-3, 300),
        "year": lambda: rng.randint(1990, 2025),
        "float": lambda: rng.randint(-999, 99999) / 10 ** rng.randint(1, 4),
        "words": lambda: rng.choice(WORDS),
        "odd": lambda: rng.choice(rng.choice([WORDS, ODD_TEXT])),
    }
    gaps = rng.choice([0, 0, 0.2])
    column = [None if rng.random() < gaps else makers[kind]() for _ in range(size)]
    # The last cell shows the kind: a column of nothing but "1999" is rightly one of numbers.
    return [*column[:-1], makers["words" if kind == "odd" else kind]()]


def random_table(rng: random.Random, names: list[str], kinds: list[str], has_header: bool) -> Table:
    names = rng.sample(names, rng.randint(1, 5))
    size = rng.choice([2, 3, 5, 10, 30, 80])
    columns = [random_column(rng, rng.choice(kinds), size) for _ in names]
    if not has_header:
        # Without a number, the first row is the header by convention.
        names = [f"column_{number + 1}" for number in range(len(names))]
        columns[rng.randrange(len(names))] = [rng.randint(0, 2025) for _ in range(size)]
    return Table(names, columns, rng.choice(",,,;\t|"), has_header)


def by_csv(rng: random.Random, table: Table, path: Path) -> None:
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    with path.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        writer = csv.writer(file, delimiter=table.delimiter, quoting=quoting)
        writer.writerows([table.names] * table.has_header + table.rows)


def by_pandas(rng: random.Random, table: Table, path: Path) -> None:
    frame = pd.DataFrame(dict(zip(table.names, table.columns, strict=True)))
    has_index = table.has_header and rng.random() < 0.5
    table.decimal = rng.choice(".,") if table.delimiter == ";" else "."
    frame.to_csv(
        path, sep=table.delimiter, index=has_index, header=table.has_header, decimal=table.decimal
    )
    if has_index:
        table.names = ["column_1", *table.names]
        table.columns = [list(range(len(frame))), *table.columns]


def by_polars(rng: random.Random, table: Table, path: Path) -> None:
    pl.DataFrame(dict(zip(table.names, table.columns, strict=True))).write_csv(
        path,
        separator=table.delimiter,
        include_header=table.has_header,
        include_bom=rng.random() < 0.2,
        quote_style=rng.choice(["necessary", "necessary", "always", "non_numeric"]),
    )


def by_pyarrow(rng: random.Random, table: Table, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(
        include_header=table.has_header,
        delimiter=table.delimiter,
        quoting_style=rng.choice(["needed", "all_valid"]),
    )
    pyarrow.csv.write_csv(pa.table(table.columns, table.names), path, options)


def by_numpy(rng: random.Random, table: Table, path: Path) -> None:
    """savetxt writes only numbers, and quotes nothing."""
    table.delimiter = rng.choice([" ", table.delimiter])
    for mark in table.delimiter, '"', "#":
        table.names = [name.replace(mark, "_") for name in table.names]
    values = np.array([[rng.randint(-999, 9999) / 8 for _ in table.names] for _ in table.rows])
    table.columns = values.T.tolist()
    # After "# ", other names are a question, and its answer takes the line as it stands.
    has_plain_names = all(name.isidentifier() for name in table.names)
    may_comment = has_plain_names or (table.delimiter == " " and len(table.names) > 1)
    np.savetxt(
        path,
        values,
        rng.choice(["%.18e", "%.4f", "%g" if values.max() < 999 else "%f", "%12.4f"]),
        table.delimiter,
        header=table.delimiter.join(table.names) if table.has_header else "",
        comments=rng.choice(["# ", ""]) if may_comment else "",
        encoding="utf-8",
    )


def read_back(table: Table, path: Path) -> tuple[list[dict[str, Cell]], list[str]]:
    """The rows, and the options that refusals asked for, answered as the file was written."""
    answers = {
        "--delimiter": [table.delimiter],
        "--decimal": [table.decimal],
        "--quotes": [],
        **({"--header-line": ["1"]} if table.has_header else {"--no-header": []}),
    }
    options: list[str] = []
    while True:
        command = [BIN / "tfkeep", "records", "convert", path, "-o", "-", "--format", "jsonl"]
        done = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return [json.loads(line) for line in done.stdout.splitlines()], options
        asked = [each for each in answers if each in done.stderr and each not in options]
        assert done.returncode == 2 and asked, (path.read_text(), options, done.stderr)
        options += [word for each in asked for word in (each, *answers[each])]


def as_float32(rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
    """Without missing cells, and without the rows that have no others."""
    kept = [
        {
            name: cell if isinstance(cell, str) else f32(cell)
            for name, cell in row
            if cell is not None
        }
        for row in map(dict.items, rows)
    ]
    return [row for row in kept if row]


def test_a_table_comes_back_exactly_or_with_the_option_that_its_refusal_names(tmp_path):
    kinds = ["int", "year", "float", "words", "odd"]
    groups = {
        "ordinary header": (1000, ORDINARY_NAMES, True),
        "odd header": (400, ORDINARY_NAMES + ODD_NAMES, True),
        "no header": (100, ORDINARY_NAMES, False),
    }
    refused: Counter[str] = Counter()
    for group, (count, names, has_header) in groups.items():
        for seed in range(count):
            rng = random.Random(f"{group} {seed}")
            table = random_table(rng, names, kinds, has_header)
            path = tmp_path / ("t.tsv" if table.delimiter == "\t" and seed % 2 else "t.csv")
            rng.choice([by_csv, by_pandas, by_polars, by_pyarrow, by_numpy])(rng, table, path)
            found, options = read_back(table, path)
            written = [dict(zip(table.names, row, strict=True)) for row in table.rows]
            assert as_float32(found) == as_float32(written), (path.read_text(), options)
            refused[group] += bool(options)
        print(f"{group}: {refused[group]} of {count} refused")
    assert refused["ordinary header"] < groups["ordinary header"][0] / 100
