"""Convert a table with pyarrow and tfx-bsl's encoder, and print the best time in seconds.

Usage: tfx_peer.py INPUT OUTPUT

TensorFlow's writer is left out, in the peer's favour: the time covers reading, encoding, and
writing and syncing the payloads with no checksums. OUTPUT then gets them as a pickled list.
"""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from tfx_bsl.cc.tfx_bsl_extension.coders import RecordBatchToExamplesEncoder

from bench.harness import best_time, sync


def read(path: Path) -> pa.Table:
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path)
    if path.suffix == ".jsonl":
        return pyarrow.json.read_json(path)
    return pyarrow.csv.read_csv(
        path,
        read_options=pyarrow.csv.ReadOptions(block_size=4 << 20 if "MB" in path.name else None),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values="columns" not in path.name),
        convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True),
    )


def as_lists(column: pa.Array) -> pa.Array:
    """The form that the encoder takes: a list of one value, or null."""
    kinds = {pa.float64(): pa.float32(), pa.string(): pa.large_binary(), pa.null(): pa.int64()}
    values = column.cast(kinds.get(column.type, column.type))
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1), values, mask=values.is_null())


def encode(batch: pa.RecordBatch) -> list[bytes]:
    lists = pa.record_batch([as_lists(column) for column in batch.columns], batch.schema.names)
    payloads: list[bytes] = RecordBatchToExamplesEncoder(b"").Encode(lists)
    return payloads


def convert(source: Path, output: Path) -> list[list[bytes]]:
    table = read(source).combine_chunks()
    batches = []
    with ThreadPoolExecutor(pa.cpu_count()) as pool, output.open("wb") as file:
        for payloads in pool.map(encode, table.to_batches(max(len(table) // 16, 1))):
            file.write(b"".join(payloads))
            batches.append(payloads)
    sync(output)
    return batches


def main() -> None:
    source, output = map(Path, sys.argv[1:])
    results: list[list[list[bytes]]] = []
    seconds = best_time(lambda: results.append(convert(source, output)), 2, results.clear)
    output.write_bytes(pickle.dumps([payload for batch in results[0] for payload in batch]))
    print(seconds)


if __name__ == "__main__":
    main()
