"""Nine in ten orders are one customer's. Its healthy counterpart is healthy_join."""
# submit: --conf spark.sql.adaptive.enabled=false --conf spark.sql.autoBroadcastJoinThreshold=-1
# submit: --conf spark.sql.shuffle.partitions=16

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    orders = spark.range(0, 4_000_000, 1, 8).selectExpr("if(id % 10 < 9, 7, id % 100000) as customer", "id")
    customers = spark.range(0, 100_000, 1, 2).selectExpr("id as customer", "string(id) as name")
    joined = orders.join(customers, "customer")
    joined.selectExpr("max(sha2(sha2(sha2(concat(name, id), 512), 512), 512))").collect()
