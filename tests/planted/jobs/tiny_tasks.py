"""Cuts a second's work into 3,000 tasks. Its healthy counterpart is healthy_sum."""

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    spark.range(0, 20_000_000, 1, 3000).selectExpr("sum(hash(id))").collect()
