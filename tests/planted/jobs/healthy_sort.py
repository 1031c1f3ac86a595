"""The healthy counterpart of spill, with memory for its sort. It is pre-touched, since page faults are slow."""
# submit: --driver-memory 3g --driver-java-options "-Xms3g -XX:+AlwaysPreTouch"

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    rows = spark.range(0, 12_000_000, 1, 4).selectExpr("xxhash64(id) as key", "repeat(string(id), 8) as text")
    rows.repartition(4, "key").sortWithinPartitions("key").write.format("noop").mode("overwrite").save()
