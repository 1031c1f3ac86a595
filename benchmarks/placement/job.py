"""The benchmark's Spark job: `WORKLOAD TASKS`. Each has a shuffle, and a result that is known beforehand."""

import hashlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

ROWS_PER_TASK = 10_000
REMOTE_BYTES = 12 * 2**20
_STORED = "webhdfs://10.200.0.1:9870/blob"
_CUSTOMERS = 100_003


def expected_result(workload: str, tasks: int) -> str:
    rows = tasks * ROWS_PER_TASK
    return _result(tasks, tasks * REMOTE_BYTES) if workload == "remote" else _result(rows, rows * (rows - 1) // 2)


def shuffle(spark: Any, tasks: int) -> str:
    return _totals(spark, spark.range(0, tasks * ROWS_PER_TASK, 1, tasks))


def digest(spark: Any, tasks: int) -> str:
    """Each step of MD5 waits for the last, so its speed depends less on the host's other guests."""
    return _totals(spark, spark.range(0, tasks * ROWS_PER_TASK, 1, tasks), "md5(repeat(md5(string(id)), 600))")


def skewed(spark: Any, tasks: int) -> str:
    """Four keys have half of the rows."""
    orders = spark.range(0, tasks * ROWS_PER_TASK, 1, 4).selectExpr("id", "if(id % 8 < 4, id % 8, id) AS shop")
    return _totals(spark, orders.repartition(tasks, "shop"))


def remote(spark: Any, tasks: int) -> str:
    """Each task reads one file from an object store."""
    files = spark.read.format("binaryFile").load([_STORED] * tasks)
    counts = files.selectExpr("length(content) AS bytes").groupBy("bytes").count().collect()
    return _result(sum(count for _, count in counts), sum(size * count for size, count in counts))


def python(spark: Any, tasks: int) -> str:
    def by_region(task: int) -> Iterator[tuple[int, tuple[int, int]]]:
        for order in range(task * ROWS_PER_TASK, (task + 1) * ROWS_PER_TASK):
            yield hashlib.sha512(b"%032d" % order * 600).digest()[0], (1, order)

    pairs = spark.sparkContext.parallelize(range(tasks), tasks).flatMap(by_region)
    totals = pairs.reduceByKey(lambda left, right: (left[0] + right[0], left[1] + right[1]), 4).values().collect()
    return _result(*map(sum, zip(*totals, strict=True)))


def _totals(spark: Any, orders: Any, pseudonym: str = "sha2(repeat(md5(string(id)), 600), 512)") -> str:
    orders.createTempView("orders")
    query = f"""
        SELECT sum(orders), sum(amount), max(pseudonym) FROM (
            SELECT count(*) AS orders, sum(id) AS amount,
                   max(crc32({pseudonym})) AS pseudonym
            FROM orders GROUP BY id % {_CUSTOMERS})
    """
    return _result(*spark.sql(query).first()[:2])


def _result(*figures: int) -> str:
    return f"RESULT {' '.join(map(str, figures))}"


if __name__ == "__main__":
    session = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()  # Only the image has it.
    print(globals()[sys.argv[1]](session, int(sys.argv[2])))
    session.stop()
