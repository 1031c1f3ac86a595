"""What polling costs a real driver: the CPU time of the threads that serve its UI, as a share of one core."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

import aiohttp
from yarl import URL

from benchmarks.scale.testbed import POLL_SECONDS, seconds_until
from elbowroom.kube.driver import DriverClient
from lab import local_spark
from lab.cache import LabError
from lab.processes import free_port

POLLS = 12
_SLOTS, _TASK_MILLISECONDS = 20, 1000
_JOB = f"""
import os, pathlib
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
pathlib.Path("started").write_text(f"{{os.getppid()}} {{spark.sparkContext.applicationId}}")
rows = spark.range(0, count := {_SLOTS * (POLLS + 3) * POLL_SECONDS}, 1, count)
slept = rows.selectExpr("java_method('java.lang.Thread', 'sleep', {_TASK_MILLISECONDS}L)")
slept.write.format("noop").mode("append").save()
"""


async def polling_share() -> float:
    """Measures a driver that finishes 20 tasks a second. The first poll loads the UI's classes, and is left out."""
    with tempfile.TemporaryDirectory() as name:
        local_spark.prepare_scratch(scratch := Path(name))
        (scratch / "job.py").write_text(_JOB)
        settings = {"spark.ui.enabled": "true", "spark.ui.port": str(port := free_port())}
        arguments = ["--master", f"local[{_SLOTS}]", *local_spark.as_options(settings), "job.py"]
        job = asyncio.create_task(asyncio.to_thread(local_spark.submit, scratch, arguments, 300))
        await seconds_until(lambda: asyncio.to_thread((scratch / "started").exists), 120)
        await asyncio.sleep(POLL_SECONDS)
        pid, spark_id = (scratch / "started").read_text().split()
        async with aiohttp.ClientSession() as session:
            reader, url = DriverClient(session), URL(f"http://127.0.0.1:{port}/api/v1/applications/{spark_id}")
            await reader.poll(url)
            began, before = time.monotonic(), _ui_seconds(pid)
            for _ in range(POLLS):
                await asyncio.sleep(POLL_SECONDS)
                await reader.poll(url)
            used = sum(seconds - before.get(thread, 0) for thread, seconds in _ui_seconds(pid).items())
            share = used / (time.monotonic() - began)
        await job
    if not (used and len(reader.run_so_far().tasks) > _SLOTS * POLLS):
        raise LabError("the driver's tasks or its UI's threads were not found")
    return share


def _ui_seconds(pid: str) -> dict[str, float]:
    found = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        name, _, fields = (thread / "stat").read_text().rpartition(")")
        if "(SparkUI" in name:
            found[thread.name] = sum(map(int, fields.split()[11:13])) / os.sysconf("SC_CLK_TCK")
    return found
