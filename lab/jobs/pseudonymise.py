"""The demo's job: hashes the customer of every order, which keeps the JVM's CPU busy, and totals orders by region.

Its one argument is the number of orders. The total can be worked out by hand, so a lost or repeated task shows.
"""

import sys

from pyspark.sql import SparkSession

ORDERS_PER_TASK = 10_000
HASH_ROUNDS = 600

orders = int(sys.argv[1])
spark = SparkSession.builder.getOrCreate()
regions = spark.sql(
    f"""
    SELECT id % 4 AS region, count(*) AS orders, sum(id) AS amount,
           max(sha2(repeat(md5(string(id)), {HASH_ROUNDS}), 512)) AS last_pseudonym
    FROM range(0, {orders}, 1, {orders // ORDERS_PER_TASK})
    GROUP BY region
    """
).collect()
print(f"RESULT orders={sum(row.orders for row in regions)} amount={sum(row.amount for row in regions)}")
spark.stop()
