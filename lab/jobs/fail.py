"""A job that goes wrong in the way that its one argument names."""

import os
import sys
import time
from pathlib import Path
from typing import Any

MIB = 1024**2


def session() -> Any:
    from pyspark.sql import SparkSession

    return SparkSession.builder.getOrCreate()


def raise_in_driver() -> None:
    rates = {"EUR": 1.0}
    print(rates["CHF"])


def fill_container() -> None:
    hoard = []
    while True:
        hoard.append(os.urandom(MIB) * 20)


def fill_driver_heap() -> None:
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    gateway = SparkContext._gateway
    gateway.new_array(gateway.jvm.long, 200 * MIB)


def fill_driver_disk() -> None:
    Path("/scratch/rows").write_bytes(os.urandom(MIB) * 20)
    idle()


def idle() -> None:
    time.sleep(900)


def fill_executor_heap() -> None:
    session().sql("SELECT size(collect_list(repeat(md5(string(id)), 1000))) FROM range(0, 100000, 1, 1)").collect()


def fill_python_worker() -> None:
    session().sparkContext.range(1, numSlices=1).foreach(lambda _: fill_container())


def collect_list() -> None:
    session().sql("SELECT size(collect_list(repeat(md5(string(id)), 100))) FROM range(0, 200000, 1, 1)").collect()


def hold_in_python_worker() -> None:
    session().sparkContext.range(1, numSlices=1).foreach(lambda _: len(os.urandom(MIB) * 750))


def hash_join() -> None:
    session().sql(
        """SELECT /*+ SHUFFLE_HASH(texts) */ max(hash(text, numbers.id)) FROM range(0, 2000000, 1, 2) numbers
           JOIN (SELECT id + 1 id, repeat(md5(string(id)), 6) text FROM range(0, 2000000, 1, 2)) texts USING (id)"""
    ).collect()


def shuffle() -> None:
    spark = session()
    hashes = spark.sql("SELECT id, sha2(repeat(md5(string(id)), 600), 512) AS hash FROM range(0, 300000, 1, 30)")
    hashes.repartition(4).write.format("noop").mode("overwrite").save()
    spark.stop()


globals()[sys.argv[1]]()
