"""Runs one scenario, saves the driver's REST replies mid-stage, kills an executor, and saves how the job ended."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from pyspark import BarrierTaskContext
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

ROWS, PARTITIONS = 200_000, 10
scenario = sys.argv[1]
builder = SparkSession.builder.config("spark.sql.shuffle.partitions", PARTITIONS)
builder.config("spark.sql.adaptive.coalescePartitions.enabled", "false")
if scenario == "one_task_failure_allowed":
    builder.config("spark.task.maxFailures", "1")
spark = builder.getOrCreate()
source = spark.range(0, ROWS, 1, PARTITIONS)


def slowly(frame):
    """Each task sleeps at its first row."""
    pause = "reflect('java.lang.Thread', 'sleep', 2500L)"
    return frame.where(f"CASE WHEN monotonically_increasing_id() % 8589934592 = 0 THEN {pause} != '' ELSE true END")


def salted():
    shuffled = source.repartition(PARTITIONS, "id")
    return shuffled.withColumn("salt", F.floor(F.rand() * 64)).repartition(PARTITIONS, "salt")


def ids(frame):
    return [row.id for row in frame.collect()]


def first_map_stage():
    shuffled = slowly(source).withColumn("salt", F.floor(F.rand() * 64)).repartition(PARTITIONS, "salt")
    return ids(shuffled)


def map_stage_after_a_finished_query():
    assert source.where("id % 2 = 0").count() == ROWS // 2
    return first_map_stage()


def salted_result_stage():
    return ids(slowly(salted()))


def salted_map_stage():
    return ids(slowly(salted()).repartition(PARTITIONS, (F.col("id") + 1)))


def collect():
    return ids(slowly(source))


def file_write():
    slowly(source).write.parquet("written")
    return ids(spark.read.parquet("written"))


def foreach():
    target = Path("appended").resolve()

    def append(rows):
        with target.open("a") as file:
            file.write("".join(f"{row.id}\n" for row in rows))
        time.sleep(2.5)

    source.foreachPartition(append)
    return [int(line) for line in target.read_text().split()]


def barrier():
    def together(rows):
        time.sleep(30)
        BarrierTaskContext.get().barrier()
        return rows

    return spark.sparkContext.parallelize(range(ROWS), 2).barrier().mapPartitions(together).collect()


def local_checkpoint():
    return ids(slowly(source.localCheckpoint()))


one_task_failure_allowed = collect


def get(path):
    context = spark.sparkContext
    with urlopen(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}{path}") as reply:
        return json.load(reply)


def is_mid_stage():
    """Several of the slow stage's tasks have ended, and both executors have begun others."""
    for stage in get("/stages?status=active"):
        tasks = get(f"/stages/{stage['stageId']}/{stage['attemptId']}/taskList")
        slow = [task for task in tasks if task["status"] == "SUCCESS" and task["duration"] >= 2500]
        if stage["numActiveTasks"] == 2 and (len(slow) >= 4 or scenario == "barrier"):
            return True
    return False


def executor_pid():
    """Of executor 0, among this session's own processes."""
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            pid = int(command.parent.name)
            if os.getsid(pid) == os.getsid(0) and b"--executor-id\x000\x00" in command.read_bytes():
                return pid
    raise LookupError("executor 0 is not running")


while len(get("/executors")) < 3:
    time.sleep(0.5)
with ThreadPoolExecutor(1) as pool:
    job = pool.submit(globals()[scenario])
    while not is_mid_stage():
        assert not job.done(), job.result()
        time.sleep(0.2)
    time.sleep(0.5)
    replies = {path: get(path and f"/{path}") for path in ("", "environment", "stages", "jobs", "allexecutors")}
    os.kill(executor_pid(), signal.SIGKILL)
    outcome = "failed" if job.exception() else "right" if sorted(job.result()) == list(range(ROWS)) else "wrong rows"
Path("recorded.json").write_text(json.dumps({"outcome": outcome, "replies": replies}))
spark.stop()
