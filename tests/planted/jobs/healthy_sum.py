"""The healthy counterpart of tiny_tasks, in 4 tasks."""

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    spark.range(0, 20_000_000, 1, 4).selectExpr("sum(hash(id))").collect()
