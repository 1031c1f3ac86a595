"""Jobs that the loss of one executor can break. The arguments are a function's name and a number of tasks.

Each hashes rows in the JVM, in one long stage of that many tasks, and prints how many rows and distinct ids came back.
"""

import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pyspark.sql import SparkSession

ROWS_PER_TASK = 2_000
HASH_ROUNDS = 3_000


def session(**settings: str) -> Any:
    return SparkSession.builder.config(map={"spark.sql.adaptive.enabled": "false"} | settings).getOrCreate()


def hash_rows(rows: Any) -> list[int]:
    """The long stage. Returns the rows' ids."""
    hashed = rows.selectExpr("id", f"crc32(sha2(repeat(md5(string(id)), {HASH_ROUNDS}), 512))")
    print("STARTED the long stage", flush=True)
    return [row.id for row in hashed.collect()]


def salted_shuffle(tasks: int) -> list[int]:
    """A row's salt depends on the order in which the first shuffle's blocks arrive, so a rerun splits rows anew."""
    shuffled = session().range(0, tasks * ROWS_PER_TASK, 1, 8).repartition(8, "id")
    salted = shuffled.selectExpr("id", "floor(rand() * 100000) AS salt").repartition(tasks, "salt")
    return hash_rows(salted)


def barrier(tasks: int) -> list[int]:
    """A barrier task stays connected to the driver, as a training worker does, while other tasks hash rows."""
    spark = session()
    host = spark.conf.get("spark.driver.host")
    with ThreadPoolExecutor() as pool, socket.create_server((host, 0)) as tracker:
        address = tracker.getsockname()

        def wait_for_tracker(partition: Iterator[int]) -> Iterator[int]:
            with socket.create_connection(address) as connection:
                connection.recv(1)
            return partition

        training = pool.submit(
            spark.sparkContext.range(1, numSlices=1).barrier().mapPartitions(wait_for_tracker).collect
        )
        with tracker.accept()[0]:
            ids = hash_rows(spark.range(0, tasks * ROWS_PER_TASK, 1, tasks))
    training.result()
    return ids


def local_checkpoint(tasks: int) -> list[int]:
    """The checkpoint's blocks exist only on the executors, and Spark cannot compute them again."""
    return hash_rows(session().range(0, tasks * ROWS_PER_TASK, 1, tasks).localCheckpoint())


def no_retries(tasks: int) -> list[int]:
    """One failed task fails the job, and the manifest does not show it."""
    return hash_rows(session(**{"spark.task.maxFailures": "1"}).range(0, tasks * ROWS_PER_TASK, 1, tasks))


ids = globals()[sys.argv[1]](int(sys.argv[2]))
print(f"RESULT rows={len(ids)} distinct={len(set(ids))}")
SparkSession.active().stop()
