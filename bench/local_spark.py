"""A Spark session that stays on loopback, for the benchmarks and the tests."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession


def session(master: str, package: Path, scratch: Path) -> SparkSession:
    """`package` is the folder that executors import tfkeep from."""
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_HOME=pyspark.__path__[0],
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=str(package),
    )
    settings: dict[str, str | int | float | bool | None] = {
        "spark.master": master,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch),
        "spark.sql.shuffle.partitions": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.executorEnv.PYTHONPATH": str(package),
    }
    return SparkSession.builder.config(map=settings).getOrCreate()
