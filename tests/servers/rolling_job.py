"""Ten jobs of two tasks, each with a property so long that the log rolls every few jobs."""

import os

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    for _ in range(10):
        spark.sparkContext.setLocalProperty("padding", os.urandom(2**19).hex())
        spark.range(0, 100, 1, 2).collect()
