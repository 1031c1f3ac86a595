"""What a job asks of the machines that it runs on."""

import re
from collections.abc import Sequence
from statistics import median

from elbowroom.api.schema import Schema
from elbowroom.prediction.numbers import rounded
from elbowroom.spark.records import Run, Task

_PYTHON_OPERATOR = re.compile("Python|Pandas|InArrow")


class Demand(Schema):
    """What one running task uses on average. Multiply by an executor's cores for the executor's demand."""

    cpu_cores: float | None = None
    """Cores kept busy. Absent before Spark 2.1, which did not record CPU time."""
    memory_bytes: int | None = None
    """The peak of the largest executor, not of one task. Absent where Spark did not sample it."""
    disk_bytes_per_second: float
    """Shuffle files and spills, written and read."""
    network_bytes_per_second: float
    """Remote shuffle blocks, input and output. Input and output are taken to be remote."""


def demand_of(run: Run, input_bytes: int) -> Demand | None:
    busy = sum(task.run_seconds for task in run.tasks)
    if busy <= 0:
        return None
    python = {stage.id for stage in run.stages if any(map(_PYTHON_OPERATOR.search, stage.operators))}
    timed = any(task.cpu_seconds is not None for task in run.tasks)
    cpu = sum(_cpu_seconds(task, task.stage in python) for task in run.tasks)
    disk = sum(task.shuffle_write_bytes + task.shuffle_read_bytes + 2 * task.disk_spill_bytes for task in run.tasks)
    network = input_bytes + sum(task.shuffle_remote_bytes + task.output_bytes for task in run.tasks)
    executors = [executor for executor in run.executors if executor.id != "driver"] or run.executors
    peaks = [max(executor.peak_heap_bytes, executor.peak_resident_bytes) for executor in executors]
    return Demand(
        cpu_cores=round(cpu / busy, 3) if timed else None,
        memory_bytes=max(peaks, default=0) or None,
        disk_bytes_per_second=rounded(disk / busy),
        network_bytes_per_second=rounded(network / busy),
    )


def typical_demand(demands: Sequence[Demand]) -> Demand | None:
    """Medians, but the highest memory: it is the peak that has to fit."""
    if not demands:
        return None
    cpu = [demand.cpu_cores for demand in demands if demand.cpu_cores is not None]
    return Demand(
        cpu_cores=rounded(median(cpu)) if cpu else None,
        memory_bytes=max(demand.memory_bytes or 0 for demand in demands) or None,
        disk_bytes_per_second=rounded(median(demand.disk_bytes_per_second for demand in demands)),
        network_bytes_per_second=rounded(median(demand.network_bytes_per_second for demand in demands)),
    )


def _cpu_seconds(task: Task, in_python: bool) -> float:
    if in_python:  # Spark does not time Python workers, so all time that is not a known wait counts.
        return max(0, task.run_seconds - task.fetch_wait_seconds - task.shuffle_write_seconds)
    return task.cpu_seconds or 0
