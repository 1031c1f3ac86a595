"""Does all its work in one task, on two cores. Its healthy counterpart is healthy_hashes."""

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    spark.range(0, 7_000_000, 1, 1).selectExpr("max(sha2(sha2(string(id), 512), 512))").collect()
