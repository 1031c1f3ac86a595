"""The little that is kept of one run."""

from enum import StrEnum

from pydantic import Field

from elbowroom.analysis.summary.capacity import allocation_limit_of, capacity_of
from elbowroom.analysis.summary.groups import parallel_groups
from elbowroom.analysis.summary.steps import Source, StepRecord, sources_of, steps_of
from elbowroom.api.schema import Schema
from elbowroom.prediction.demand import Demand, demand_of
from elbowroom.prediction.model import AllocationLimit, Estimate
from elbowroom.prediction.numbers import rounded
from elbowroom.prediction.settings import cache_bytes_per_executor, shuffle_partitions
from elbowroom.spark.records import Run
from elbowroom.text import printable


class Outcome(StrEnum):
    """How a run went. Only a clean one teaches the runtime."""

    CLEAN = "Clean"
    CONTENDED = "Contended"
    FAILED = "Failed"
    INCOMPLETE = "Incomplete"


class RunRecord(Schema):
    """One run of the job."""

    id: str
    """The Spark application id."""
    started: float
    """Seconds since the epoch."""
    seconds: float
    """From application start to end."""
    predicted: Estimate | None = None
    """What was predicted before it started."""
    outcome: Outcome
    """Only clean runs teach the runtime."""
    cores: int
    """The most executor cores that it held at once."""
    allocation_limit: AllocationLimit | None = None
    """What kept it from holding more, if it used dynamic allocation."""
    task_cores: int = 1
    """Cores that one task takes."""
    declared_size: float | None = None
    """The input size that the user stated, in the user's unit."""
    input_bytes: int = 0
    """Bytes read, not counting the cache."""
    input_records: int = 0
    """Records read or generated, not counting the cache."""
    task_seconds: float = 0
    """The time of all tasks together."""
    cache_bytes_per_core: float
    """The memory that could hold cached data."""
    shuffle_partitions: int
    """The most partitions that adaptive execution could leave."""
    demand: Demand | None = None
    """What it asked of its machines."""
    steps: list[StepRecord] = Field(default_factory=list)
    """Where its time went. Kept for clean runs only."""


def summarize(
    run: Run, *, input_size: float | None, contended: bool = False, predicted: Estimate | None = None
) -> RunRecord:
    outcome = _outcome(run, contended)
    capacity, groups = capacity_of(run), parallel_groups(run)
    fresh = [
        task
        for group, source in zip(groups, sources_of(groups), strict=True)
        if source is not Source.CACHE
        for task in group.tasks
        if not task.output_lost
    ]
    input_bytes = sum(task.input_bytes for task in fresh)
    return RunRecord(
        id=short_id(run),
        started=round(run.started, 3),
        seconds=round(max(0, run.seconds), 3),
        predicted=predicted,
        outcome=outcome,
        cores=capacity.cores,
        allocation_limit=allocation_limit_of(run, capacity, groups),
        task_cores=capacity.task_cores,
        declared_size=input_size,
        input_bytes=input_bytes,
        input_records=sum(task.input_records for task in fresh),
        task_seconds=rounded(sum(task.finished - task.launched for group in groups for task in group.tasks)),
        cache_bytes_per_core=rounded(cache_bytes_per_executor(run) / capacity.executor_cores),
        shuffle_partitions=shuffle_partitions(run),
        demand=demand_of(run, input_bytes),
        steps=steps_of(run, groups, capacity) if outcome is Outcome.CLEAN else [],
    )


def short_id(run: Run) -> str:
    return printable(run.id, 80)


def _outcome(run: Run, contended: bool) -> Outcome:
    if run.failed:
        return Outcome.FAILED
    if not run.complete or run.compacted or run.seconds < 0.001:
        return Outcome.INCOMPLETE
    return Outcome.CONTENDED if contended else Outcome.CLEAN
