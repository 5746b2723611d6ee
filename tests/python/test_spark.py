"""The data source on a real cluster of two executor processes."""

import os
import re
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest
import tfkeep.spark
from pyspark import TaskContext
from pyspark.sql import functions

from bench.local_spark import session
from tests.buckets.servers import s3
from tests.buckets.servers.bucket import fresh_bucket
from tests.buckets.servers.environment import loopback_settings
from tests.buckets.servers.gcs import GcsServer
from tests.buckets.servers.web import WebServer
from tests.support import BUILD, ROOT, TESTDATA


@pytest.fixture(scope="module")
def buckets():
    with (
        s3.minio() if s3.has_minio() else s3.moto() as s3_server,
        GcsServer() as gcs_server,
        fresh_bucket(s3_server, proxied=False) as on_s3,
        fresh_bucket(gcs_server, proxied=False) as on_gcs,
    ):
        yield {"s3": on_s3, "gs": on_gcs}


@pytest.fixture(scope="module")
def spark(tmp_path_factory, buckets):
    before = dict(os.environ)
    # These JVMs end before their optimizing compiler has paid for itself.
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
    os.environ.update(loopback_settings(s3=buckets["s3"].endpoint, gcs=buckets["gs"].endpoint))
    with session(
        "local-cluster[2,1,1024]", BUILD / "python", tmp_path_factory.mktemp("spark")
    ) as spark:
        tfkeep.spark.register(spark)
        yield spark
    os.environ.clear()
    os.environ.update(before)


def ids_in(tf, folder):
    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("part*")))).batch(1 << 20)
    spec = {"id": tf.io.FixedLenFeature([], tf.int64)}
    return [each for batch in records for each in tf.io.parse_example(batch, spec)["id"].numpy()]


def test_retried_tasks_leave_each_row_once(spark, tf, tmp_path):
    class Unlucky(tfkeep.spark.TFRecordDataSource):
        """Task 1 fails once in the middle of its file, and task 2 once after finishing it."""

        @classmethod
        def name(cls):
            return "unlucky"

        def writer(self, schema, overwrite):
            writer = super().writer(schema, overwrite)
            write = writer.write

            def write_and_fail(batches):
                task, attempt = TaskContext.get().partitionId(), TaskContext.get().attemptNumber()
                (tmp_path / f"{task} {attempt} {os.getppid()}").touch()

                def cut_short():
                    yield next(batches)
                    os._exit(1)

                message = write(cut_short() if (task, attempt) == (1, 0) else batches)
                if (task, attempt) == (2, 0):
                    raise RuntimeError("failed on purpose")
                return message

            writer.write = write_and_fail
            return writer

    spark.dataSource.register(Unlucky)
    out = tmp_path / "out"
    spark.range(100_000, numPartitions=4).write.format("unlucky").mode("overwrite").save(str(out))
    attempts = [each.name.split() for each in sorted(tmp_path.glob("* *"))]
    assert [task for task, attempt, _ in attempts if attempt == "1"] == ["1", "2"]
    assert len({executor for *_, executor in attempts}) >= 2
    assert sorted(each.name for each in out.iterdir()) == [
        f"part-0000{i}-of-00004.tfrecord" for i in range(4)
    ]
    assert ids_in(tf, out) == list(range(100_000))

    failing = spark.range(2, numPartitions=2).select(
        functions.array(functions.when(functions.col("id") == 0, 1)).alias("x")
    )
    with pytest.raises(Exception, match="null in a list"):
        failing.write.format("tfkeep").mode("overwrite").save(str(out))
    assert ids_in(tf, out) == list(range(100_000))
    for mode, expected in ("overwrite", [0, 1]), ("append", [0, 0, 1, 1]):
        spark.range(2, numPartitions=3).write.format("tfkeep").mode(mode).save(str(out))
        assert sorted(ids_in(tf, out)) == expected
    assert (
        sorted(row.id for row in spark.read.format("tfkeep").load(str(out)).collect()) == expected
    )


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_executors_write_and_read_a_bucket(spark, buckets, tf, tmp_path, scheme):
    bucket = buckets[scheme]
    url = f"{bucket.url}/out"
    for mode, first, shards, expected in [
        ("overwrite", 0, 2, range(10)),
        ("append", 10, 4, range(20)),
        ("overwrite", 20, 2, range(20, 30)),
    ]:
        rows = spark.range(first, first + 10, numPartitions=2)
        rows.write.format("tfkeep").mode(mode).save(url)
        assert len(bucket.keys()) == shards and not bucket.pending_uploads()
        copy = bucket.download_folder("out", tmp_path / str(first))
        assert sorted(ids_in(tf, copy)) == list(expected)
    table = spark.read.format("tfkeep").load(url, splitSize=0)
    assert [row.id for row in table.collect()] == list(range(20, 30))


def test_executors_read_a_signed_address(spark, tmp_path):
    spark.range(6, numPartitions=2).write.format("tfkeep").save(str(tmp_path), mode="overwrite")
    with WebServer(tmp_path) as web:
        web.required_query = "signature=1"
        table = spark.read.format("tfkeep").load(f"{web.url}/part@2.tfrecord?signature=1")
        assert [row.id for row in table.collect()] == list(range(6))


def test_it_reads_tensorflows_files(spark):
    reader, records = spark.read.format("tfkeep"), TESTDATA / "records"
    examples = reader.load(
        [str(records / "examples.tfrecord.gz"), str(records / "sequences.tfrecord")]
    )
    assert examples.schema.simpleString() == (
        "struct<id:bigint,name:string,pair:array<float>,steps:bigint,words:array<binary>,"
        "xy:array<array<float>>>"
    )
    assert [tuple(row) for row in examples.collect()[1:4]] == [
        (0, None, [1.5, -1.25], None, [b"a"], None),
        (1, "row 2", [2.5, -1.25], None, [b"a", b"\xff\0"], None),
        (None, None, None, 2, None, [[0, 0.5], [1, 0.5]]),
    ]
    chosen = reader.schema("pair array<double>, id int").load(str(records / "examples.tfrecord"))
    assert tuple(chosen.collect()[0]) == ([0.5, -1.25], -1)


def test_one_large_file_is_split_between_tasks(spark, tmp_path):
    tfkeep.write_examples(tmp_path / "t", {"id": range(50_000), "other": ["x"] * 50_000})
    size = (tmp_path / "t").stat().st_size
    table = spark.read.format("tfkeep").load(
        str(tmp_path / "t"), splitSize=size // 3 + 1, columns="id"
    )
    read = table.withColumn("task", functions.spark_partition_id()).toArrow().to_pydict()
    assert list(read) == ["id", "task"] and read["id"] == list(range(50_000))
    assert set(read["task"]) == {0, 1, 2}


@pytest.mark.parametrize("values", ["123456789d", "array(1700000000.123d, 1700000003.5d)"])
def test_doubles_that_float32_would_merge_are_refused(spark, tmp_path, values):
    with pytest.raises(Exception, match="'x' has large doubles"):
        spark.sql(f"select {values} x").write.format("tfkeep").save(str(tmp_path), mode="append")


def test_a_table_reads_back_under_its_own_schema_or_not_at_all(spark, tmp_path):
    table = spark.sql(
        "select 2 n, true flag, 1.50 price, array(date'2020-01-02') days,"
        " timestamp_ntz'2020-01-02 03:04:05' time"
    )
    table.write.format("tfkeep").mode("overwrite").save(str(tmp_path))
    reader = spark.read.format("tfkeep")
    assert reader.schema(table.schema).load(str(tmp_path)).collect() == table.collect()
    with pytest.raises(Exception, match="other than 0 and 1"):
        reader.schema("n boolean").load(str(tmp_path)).collect()


def test_a_frame_never_reads_a_part_of_what_replaced_its_files(spark, tmp_path):
    def write(rows):
        spark.range(rows, numPartitions=1).write.format("tfkeep").save(
            str(tmp_path), mode="overwrite"
        )

    write(100)
    table = spark.read.format("tfkeep").load(f"file:{tmp_path}")
    assert table.count() == 100
    write(1000)
    with pytest.raises(Exception, match="replaced or changed"):
        table.count()


def test_it_refuses_an_unknown_url_and_a_folder_with_other_records(spark, tmp_path):
    writer = spark.range(1).write.format("tfkeep").mode("overwrite")
    with pytest.raises(Exception, match="knows only the URLs"):
        writer.save("dbfs:/data/x")
    tfkeep.write_examples(tmp_path / "part-r-00000", {"id": [1]})
    with pytest.raises(Exception, match="would be read with the new ones"):
        writer.save(str(tmp_path))


def test_a_folder_with_splits_needs_the_option(spark, tmp_path):
    tfkeep.write_examples(tmp_path / "train.tfrecord", {"id": [1, 2]})
    tfkeep.write_examples(tmp_path / "test.tfrecord", {"id": [3]})
    table = spark.read.format("tfkeep").option("split", "train").load(str(tmp_path))
    assert [row.id for row in table.collect()] == [1, 2]
    with pytest.raises(Exception, match="test, train"):
        spark.read.format("tfkeep").load(str(tmp_path)).collect()


def test_the_manuals_example_and_command(spark, tf, tmp_path, monkeypatch):
    page = (ROOT / "docs/spark.md").read_text().replace("/data/", f"{tmp_path}/")
    (tmp_path / "parquet").mkdir()
    rows = pa.table({"id": [5, 6], "steps": [[[1], [2, 3]], []]})
    pyarrow.parquet.write_table(rows, tmp_path / "parquet/a.parquet")
    names = {"spark": spark}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert names["table"].toArrow().to_pydict() == rows.to_pydict()

    # Last, because the job takes over this session and stops it.
    words = re.search(r"python -m tfkeep.spark (.*)", page)[1].split()
    words[words.index("--master") + 1] = spark.sparkContext.master
    monkeypatch.setattr(sys, "argv", ["tfkeep.spark", *words])
    tfkeep.spark.main()
    assert ids_in(tf, tmp_path / "records") == [5, 6]
    with pytest.raises(SystemExit, match="2"):
        tfkeep.spark.main()
