"""A job's demand for CPU, memory, disk and network, as measured from its tasks."""

import re
from collections.abc import Sequence
from statistics import median

from elbowroom.api.profile import ResourceDemand
from elbowroom.prediction.numbers import rounded
from elbowroom.spark.run import Run, Task

_PYTHON_OPERATOR = re.compile("Python|Pandas|InArrow")


def demand_of(run: Run, input_bytes: int) -> ResourceDemand | None:
    """Returns the rates of one running task and the peak memory of one executor, or None if no task ran."""
    task_seconds = sum(task.run_seconds for task in run.tasks)
    if task_seconds <= 0:
        return None
    python_stages = {stage.id for stage in run.stages if any(map(_PYTHON_OPERATOR.search, stage.operators))}
    has_cpu_times = any(task.cpu_seconds is not None for task in run.tasks)
    cpu = sum(_cpu_seconds(task, task.stage in python_stages) for task in run.tasks)
    disk = sum(task.shuffle_write_bytes + task.shuffle_read_bytes + 2 * task.disk_spill_bytes for task in run.tasks)
    network = input_bytes + sum(task.shuffle_remote_bytes + task.output_bytes for task in run.tasks)
    executors = [executor for executor in run.executors if executor.id != "driver"] or run.executors
    peaks = [max(executor.peak_heap_bytes, executor.peak_resident_bytes) for executor in executors]
    return ResourceDemand(
        cpu_cores=round(cpu / task_seconds, 3) if has_cpu_times else None,
        memory_bytes=max(peaks, default=0) or None,
        disk_bytes_per_second=rounded(disk / task_seconds),
        network_bytes_per_second=rounded(network / task_seconds),
    )


def typical_demand(demands: Sequence[ResourceDemand]) -> ResourceDemand | None:
    """Returns the median rates and the highest memory, because it is the peak that has to fit."""
    if not demands:
        return None
    cpu = [demand.cpu_cores for demand in demands if demand.cpu_cores is not None]
    return ResourceDemand(
        cpu_cores=rounded(median(cpu)) if cpu else None,
        memory_bytes=max(demand.memory_bytes or 0 for demand in demands) or None,
        disk_bytes_per_second=rounded(median(demand.disk_bytes_per_second for demand in demands)),
        network_bytes_per_second=rounded(median(demand.network_bytes_per_second for demand in demands)),
    )


def _cpu_seconds(task: Task, in_python: bool) -> float:
    if in_python:  # Spark does not time Python workers, so all time that is not a known wait counts.
        return max(0, task.run_seconds - task.fetch_wait_seconds - task.shuffle_write_seconds)
    return task.cpu_seconds or 0
