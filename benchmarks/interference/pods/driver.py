"""The Spark driver: runs the workloads that numbered files in `FOLDER` request, and answers each in a `.done` file."""

import importlib
import json
import sys
import time
from itertools import count
from pathlib import Path

if __name__ == "__main__":
    workloads = importlib.import_module("workloads")
    spark = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()
    for number in count():
        order = Path(sys.argv[1], f"{number}.order")
        while not order.exists():
            time.sleep(0.03)
        if not (wanted := json.loads(order.read_text())):
            break
        began, failure = time.time(), ""
        try:
            workloads.WORKLOADS[wanted["workload"]](workloads.Job(spark, wanted["scale"], wanted["twist"]))
        except Exception as error:  # One lost run should not cost the batch.
            failure = f"{type(error).__name__}: {error}"[:600]
        ended = time.time()
        for cached in spark.sparkContext._jsc.getPersistentRDDs().values():
            cached.unpersist(True)
        spark.sparkContext._jvm.System.gc()  # Lets Spark delete the shuffle files.
        order.with_suffix(".part").write_text(json.dumps([began, ended, failure]))
        order.with_suffix(".part").rename(order.with_suffix(".done"))
    spark.stop()
