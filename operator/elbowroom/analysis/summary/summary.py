"""The little that is kept of one run."""

from elbowroom.analysis.summary.capacity import allocation_limit_of, capacity_of
from elbowroom.analysis.summary.groups import parallel_groups
from elbowroom.analysis.summary.steps import sources_of, steps_of
from elbowroom.api.profile import RunOutcome, RunRecord, StepSource
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.prediction.demand import demand_of
from elbowroom.prediction.numbers import rounded
from elbowroom.prediction.settings import cache_bytes_per_executor, shuffle_partitions
from elbowroom.spark.run import Run
from elbowroom.text import printable


def summarize(
    run: Run, *, input_size: float | None, contended: bool = False, predicted: RuntimeEstimate | None = None
) -> RunRecord:
    outcome = _outcome(run, contended)
    capacity, groups = capacity_of(run), parallel_groups(run)
    fresh = [
        task
        for group, source in zip(groups, sources_of(groups), strict=True)
        if source is not StepSource.CACHE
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
        steps=steps_of(run, groups, capacity) if outcome is RunOutcome.CLEAN else [],
    )


def short_id(run: Run) -> str:
    return printable(run.id, 80)


def _outcome(run: Run, contended: bool) -> RunOutcome:
    if run.failed:
        return RunOutcome.FAILED
    if not run.complete or run.compacted or run.seconds < 0.001:
        return RunOutcome.INCOMPLETE
    return RunOutcome.CONTENDED if contended else RunOutcome.CLEAN
