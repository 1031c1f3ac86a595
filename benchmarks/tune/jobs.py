"""The Spark jobs. The one argument names a function, and `prepare` writes their input.

Two cores cannot keep more tasks computing than that. So the jobs that need many cores wait, as for a service.
"""

import sys
from typing import Any


def _wait(milliseconds: int) -> str:
    return f"java_method('java.lang.Thread', 'sleep', bigint({milliseconds}))"


def _drain(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def prepare(spark: Any) -> None:
    tables = {
        "sales": (4_000_000, 8, "id, pmod(hash(id), 400000) product, pmod(hash(id, 1), 90000) buyer, rand(1) amount"),
        "products": (400_000, 1, "id product, id % 40 category, md5(string(id)) name"),
        "clicks": (1_600_000, 4, "pmod(hash(id), 50000) visitor, id moment, md5(string(id % 5000)) page"),
        "orders": (300_000, 2, "id, id % 2000 shop, rand(2) amount, date_add('2026-01-01', int(id % 30)) day"),
        "shops": (2_000, 1, "id shop, id % 12 region"),
    }
    for name, (rows, files, columns) in tables.items():
        spark.sql(f"SELECT {columns} FROM range(0, {rows}, 1, {files})").write.parquet(name)
    spark.sql("SELECT id, id % 500 town, sha2(string(id), 512) street FROM range(0, 400000, 1, 2)").write.csv("places")


# Tuned one by one.


def join(spark: Any) -> None:
    joined = spark.read.parquet("sales").join(spark.read.parquet("products"), "product")
    joined.groupBy("category").agg({"amount": "sum", "name": "max"}).collect()


def sessions(spark: Any) -> None:
    spark.sql(
        """SELECT page, count(*), avg(gap) FROM (
             SELECT page, moment - lag(moment) OVER (PARTITION BY visitor ORDER BY moment) gap FROM parquet.clicks
           ) GROUP BY page"""
    ).collect()


def geocode(spark: Any) -> None:
    places = spark.read.csv("places", schema="id long, town int, street string")
    found = places.selectExpr("town", f"if(id % 1000 = 0, {_wait(60)}, street) answer")
    found.groupBy("town").agg({"answer": "count"}).collect()


# The mix.


def daily_totals(spark: Any) -> None:
    spark.read.parquet("orders").groupBy("day").sum("amount").orderBy("day").collect()


def regions(spark: Any) -> None:
    spark.read.parquet("orders").join(spark.read.parquet("shops"), "shop").groupBy("region").avg("amount").collect()


def export(spark: Any) -> None:
    spark.read.parquet("orders").where("amount > 0.5").write.mode("overwrite").json("exported")


def top_shops(spark: Any) -> None:
    spark.sql("SELECT *, rank() OVER (PARTITION BY day ORDER BY amount) n FROM parquet.orders").where("n < 4").collect()


def python_scores(spark: Any) -> None:
    spark.sparkContext.range(1_000_000, numSlices=2).map(lambda number: sum(map(int, str(number)))).sum()


def converge(spark: Any) -> None:
    orders, level = spark.read.parquet("orders").cache(), 0.0
    for _ in range(4):
        level = orders.where(f"amount > {level}").selectExpr("avg(amount)").first()[0]


def poll_regions(spark: Any) -> None:
    _drain(spark.sql(f"SELECT {_wait(200)} FROM range(0, 120, 1, 6)"))


def fetch_pages(spark: Any) -> None:
    _drain(spark.sql(f"SELECT {_wait(200)} FROM range(0, 80, 1, 4)"))


def backfill(spark: Any) -> None:
    _drain(spark.sql(f"SELECT {_wait(200)} FROM range(0, 360, 1, 36)"))


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    with SparkSession.builder.getOrCreate() as session:
        globals()[sys.argv[1]](session)
