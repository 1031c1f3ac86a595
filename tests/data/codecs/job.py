"""One small job for each codec: 4 map tasks read 1000 rows and write 12 shuffle records, which 2 reduce tasks read."""

import sys

from pyspark.sql import SparkSession

for codec in ("zstd", "lz4", "snappy", "lzf"):
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": sys.argv[1],
        "spark.eventLog.compress": "true",
        "spark.eventLog.compression.codec": codec,
        "spark.eventLog.rolling.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    with SparkSession.builder.master("local[2]").appName(f"codec-{codec}").config(map=settings).getOrCreate() as spark:
        spark.range(0, 1000, 1, 4).selectExpr("id % 3 as k").groupBy("k").count().collect()
