"""Sorts partitions many times the size of a task's memory. Its healthy counterpart is healthy_sort."""
# submit: --driver-memory 600m --conf spark.memory.fraction=0.3

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    rows = spark.range(0, 12_000_000, 1, 4).selectExpr("xxhash64(id) as key", "repeat(string(id), 8) as text")
    rows.repartition(4, "key").sortWithinPartitions("key").write.format("noop").mode("overwrite").save()
