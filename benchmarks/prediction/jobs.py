"""The Spark SQL jobs that the prediction benchmark records. It runs in the lab's image: `JOB SIZE ORDERS_FOLDER`."""

import importlib
import sys
from typing import Any


def report(spark: Any, size: int, folder: str) -> None:
    """Scans files, joins a small table and totals by customer, with adaptive execution as Spark ships it."""
    files = [f"{folder}/{part}.csv" for part in range(size)]
    spark.read.csv(files, schema="id long, customer long, product int, cents long").createTempView("orders")
    query = """
        SELECT customer, category, sum(cents) AS cents
        FROM orders JOIN (SELECT id AS product, id % 3 AS category FROM range(1000)) USING (product)
        GROUP BY customer, category ORDER BY cents DESC LIMIT 10
    """
    spark.sql(query).collect()


def sessions(spark: Any, size: int, _: str) -> None:
    """Sorts each visitor's events in a fixed number of partitions, so tasks grow longer and then spill."""
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    spark.conf.set("spark.sql.shuffle.partitions", "4")
    query = f"""
        SELECT max(gap), max(page) FROM (
            SELECT page, at - lag(at) OVER (PARTITION BY visitor ORDER BY at) AS gap
            FROM (SELECT id % 50000 AS visitor, hash(id) % 86400 AS at, md5(string(id)) AS page
                  FROM range(0, {size * 800_000}, 1, 4))
        )
    """
    spark.sql(query).collect()


if __name__ == "__main__":
    session = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()  # Only the image has it.
    {job.__name__: job for job in (report, sessions)}[sys.argv[1]](session, int(sys.argv[2]), sys.argv[3])
    session.stop()
