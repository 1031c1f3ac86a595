"""Builds a Run for an attempt that left no event log, from its driver's REST API and its pods' times.

The driver stops answering as the run ends, so its last seconds are never seen, and only a sample of its tasks is kept.
The tasks that are missing from a stage share what is left of the stage's totals equally.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import median

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.failures.delays import REGISTRATION_SECONDS
from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.api.conf.properties import is_enabled
from elbowroom.api.run_source import RunSource
from elbowroom.spark.imputation import AMOUNTS, SECONDS, missing_tasks, task_slots
from elbowroom.spark.live_record import LiveRecord, StageRecord
from elbowroom.spark.run import Executor, Run, Stage, Task
from elbowroom.units import MIB

MAX_TASKS = 500_000  # A run with more is taken from its pods alone.
_LAUNCH_SECONDS = 0.005  # What a task takes beyond its metrics, where no sample shows it.
_HEARTBEAT_SECONDS = 10
_SHUTDOWN_SECONDS = 10  # An executor that left this close to the end left because of it.


def live_run(
    spark_id: str, record: LiveRecord, pods: PodEvidence, *, has_failed: bool, is_client_mode: bool = False
) -> Run | None:
    """Returns None if the driver was never seen to start."""
    if not (pods.driver and (started := pods.driver.started)):
        return None
    environment = record.environment
    if is_client_mode:  # The pod may be much older than the application.
        started = min((pod.created for pod in pods.executors), default=started)
    started = (environment and environment.started) or started
    ended = max(_end(record, pods, is_client_mode), started, record.read_at)
    run = Run(
        id=spark_id,
        name="",
        started=started,
        ended=ended,
        complete=True,
        failed=has_failed,
        spark_version=environment.spark_version if environment else None,
        settings=environment.settings if environment else _settings_of(pods.executors, ended),
        command=environment.server_class if environment else "",
        executors=_executors(record.executors, pods.executors, ended),
        source=RunSource.PODS,
    )
    if run.executors and record.task_count <= MAX_TASKS:
        ids = count(1 + max((task for sample in record.tasks.values() for task in sample), default=0))
        for key, stage_record in sorted(record.stages.items()):
            stage, tasks = _rebuilt_stage(stage_record, list(record.tasks.get(key, {}).values()), run, ids)
            run.stages += [stage] if tasks else []
            run.tasks += tasks
    if run.tasks:
        return replace(run, source=RunSource.REST_API)
    return replace(run, stages=_stage_of_executors(run))


def _end(record: LiveRecord, pods: PodEvidence, is_client_mode: bool) -> float:
    """Spark deletes its executors as the application ends, a few seconds before the driver exits."""
    settings = record.environment.settings if record.environment else {}
    lefts = [pod.left or math.inf for pod in pods.executors if pod.started]
    may_have_scaled_down = not record.environment or is_enabled(settings, "spark.dynamicAllocation.enabled")
    if lefts and max(lefts) >= record.read_at - 1 and (is_client_mode or not may_have_scaled_down):
        return min(max(lefts) + 0.5, pods.ended)  # Pods' times are rounded down to a second.
    return pods.ended


def _executors(reported: Sequence[Executor], pods: Sequence[PodLifecycle], ended: float) -> list[Executor]:
    """Prefers the driver's times, because an executor takes tasks several seconds after its pod starts."""
    return list(reported) or [
        Executor(
            id=pod.executor,
            cores=pod.cores,
            added=min(pod.started + REGISTRATION_SECONDS, (pod.started + (pod.left or ended)) / 2),
            removed=pod.left if pod.left and pod.left + _SHUTDOWN_SECONDS < ended else None,
        )
        for pod in pods
        if pod.executor and pod.started
    ]


def _settings_of(executors: Sequence[PodLifecycle], ended: float) -> dict[str, str]:
    """The executors' size and number, as their pods show it. All of a pod's memory counts as heap."""
    if not (ran := [pod for pod in executors if pod.started]):
        return {}
    alive = StepFunction.of(*np.array([(pod.started, pod.left or ended) for pod in ran], float).T)
    return {
        "spark.executor.instances": str(max(int(alive.counts.max()), 1)),
        "spark.executor.cores": str(ran[0].cores),
        "spark.kubernetes.executor.request.cores": f"{ran[0].cpu_request:f}",
        "spark.executor.memory": f"{ran[0].memory_limit // MIB:.0f}m",
        "spark.executor.memoryOverhead": "0m",
    }


def _stage_of_executors(run: Run) -> list[Stage]:
    """Without tasks, the time with executors counts as one stage that has a task for each core."""
    if not (arrivals := [executor.added for executor in run.executors if executor.added]):
        return []
    begun = min(max(min(arrivals), run.started), run.ended)
    ended = max(begun, min(max(executor.removed or run.ended for executor in run.executors), run.ended))
    cores = sum(executor.cores for executor in run.executors if not executor.removed) or run.executors[0].cores
    return [Stage(id=0, task_count=cores, submitted=begun, completed=ended)]


def _rebuilt_stage(record: StageRecord, sample: list[Task], run: Run, ids: Iterator[int]) -> tuple[Stage, list[Task]]:
    stage, began = record.stage, record.totals.launched or record.read_at
    slots = task_slots(run, began, stage.completed or record.read_at)
    # A stage that was still active finished if the run did.
    task_count = record.ended_tasks if stage.completed or run.failed else stage.task_count
    missing, typical = task_count - len(sample), _typical_task(record, sample)
    overheads = [task.finished - task.launched - task.run_seconds - task.deserialize_seconds for task in sample]
    seconds = typical.run_seconds + typical.deserialize_seconds + max(median(overheads or [_LAUNCH_SECONDS]), 0)
    if not stage.completed:
        remaining = max(task_count - record.ended_tasks - record.running_tasks / 2, 0)
        expected = record.read_at + remaining * seconds / min(len(slots), max(remaining, 1))
        stage = replace(stage, completed=min(expected, run.ended) if typical.run_seconds else run.ended)
        if not typical.run_seconds:
            seconds = (run.ended - began) / math.ceil(max(task_count, 1) / len(slots))
            typical = replace(typical, run_seconds=seconds, cpu_seconds=None)
    if missing <= 0:
        return stage, sample
    extent = replace(stage, task_count=task_count, submitted=began)
    return stage, [*sample, *missing_tasks(extent, sample, typical, seconds, slots, ids)]


def _typical_task(record: StageRecord, sample: Sequence[Task]) -> Task:
    """The mean of the tasks that are not in the sample."""
    totals, known, tasks = [record.totals], sample, float(record.ended_tasks - len(sample))
    if not record.stage.completed and 0 < record.ended_tasks <= len(sample):
        totals, known, tasks = list(sample), [], len(sample)
    elif not record.stage.completed:  # Heartbeats have added the progress of long tasks to its totals.
        is_long = record.totals.run_seconds >= _HEARTBEAT_SECONDS * record.ended_tasks
        known, tasks = [], record.ended_tasks + is_long * record.running_tasks / 2

    def mean(metric: str) -> float:
        rest = sum(getattr(task, metric) or 0 for task in totals) - sum(getattr(task, metric) or 0 for task in known)
        return float(max(rest, 0) / max(tasks, 1))

    means = {metric: mean(metric) for metric in SECONDS} | {metric: round(mean(metric)) for metric in AMOUNTS}
    return replace(record.totals, **means)
