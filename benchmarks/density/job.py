"""The benchmark's Spark job: `TASKS ROWS WAIT_MILLISECONDS`. Each task hashes its rows, and waits as for a service."""

import importlib
import sys


def expected_result(tasks: int, rows: int) -> str:
    return f"RESULT {tasks * rows} {tasks * rows * (tasks * rows - 1) // 2}"


if __name__ == "__main__":
    tasks, rows, wait = map(int, sys.argv[1:])
    spark = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()  # Only the image has it.
    query = f"""
        SELECT count(*), sum(id), max(hashed), max(waited) FROM (
            SELECT id, crc32(md5(repeat(md5(string(id)), 600))) AS hashed,
                   if(id % {rows} = 0, java_method('java.lang.Thread', 'sleep', {wait}L), '') AS waited
            FROM range(0, {tasks * rows}, 1, {tasks})
        )
    """
    print("RESULT", *spark.sql(query).first()[:2])
    spark.stop()
