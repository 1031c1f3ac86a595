"""The healthy counterpart of one_partition, in 8 tasks."""

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    spark.range(0, 7_000_000, 1, 8).selectExpr("max(sha2(sha2(string(id), 512), 512))").collect()
