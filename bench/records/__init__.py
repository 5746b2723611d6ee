"""TFRecord datasets, beside TensorFlow, and pyarrow with tfx-bsl."""

from bench.records import converting, reading

BENCHMARKS = [
    converting.csv_beside_tensorflow,
    converting.ten_times_the_table,
    converting.formats_beside_tfx,
    converting.long_rows_beside_tfx,
    converting.other_shapes_beside_tfx,
    converting.images,
    reading.verify,
    reading.verify_large,
    reading.parse,
    reading.gzip,
]
