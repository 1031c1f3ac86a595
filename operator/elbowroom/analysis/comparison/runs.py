"""Everything that differs between two runs."""

from collections import Counter

from msgspec import Struct

from elbowroom.analysis.breakdown.account import WallTime, wall_time_of
from elbowroom.analysis.breakdown.work import work_of
from elbowroom.analysis.comparison.settings import ChangedSetting, changed_settings
from elbowroom.analysis.comparison.stages import StagePair, paired_stages
from elbowroom.analysis.summary.capacity import capacity_of
from elbowroom.analysis.summary.tuning import SPARK_VERSION
from elbowroom.spark.run import Run


class Totals(Struct, frozen=True, kw_only=True, rename="camel"):
    wall_seconds: WallTime | None  # None for a run without tasks.
    cores: int
    executors: int
    stages: int
    tasks: int
    failed_tasks: int
    task_seconds: float
    cpu_seconds: float
    gc_seconds: float
    fetch_wait_seconds: float
    input_bytes: int
    input_records: int
    input_files: int
    shuffle_bytes: int
    spill_bytes: int
    output_bytes: int
    joins: dict[str, int]  # By strategy.


class Comparison(Struct, frozen=True, kw_only=True):
    before: Totals
    after: Totals
    stages: list[StagePair]
    settings: list[ChangedSetting]


def compare_runs(before: Run, after: Run) -> Comparison:
    return Comparison(
        before=_totals(before),
        after=_totals(after),
        stages=paired_stages(before, after),
        settings=changed_settings(_settings(before), _settings(after)),
    )


def _settings(run: Run) -> dict[str, str]:
    """With what the code set in its session, as far as its queries show."""
    in_session = {name: value for query in run.queries for name, value in query.settings.items()}
    return run.settings | in_session | {SPARK_VERSION: run.spark_version or "unknown"}


def _totals(run: Run) -> Totals:
    tasks, nodes = run.tasks, [node for query in run.queries for node in query.plan]
    kept = [task for task in tasks if task.succeeded and not task.output_lost]  # Data that was redone counts once.
    return Totals(
        wall_seconds=wall_time_of(work_of(run)) if tasks else None,
        cores=capacity_of(run).cores,
        executors=sum(one.cores > 0 for one in run.executors),
        stages=len(run.stages),
        tasks=len(tasks),
        failed_tasks=sum(bool(task.failure and task.failure.kind != "TaskKilled") for task in tasks),
        task_seconds=round(sum(task.finished - task.launched for task in tasks), 3),
        cpu_seconds=round(sum(task.cpu_seconds or 0 for task in tasks), 3),
        gc_seconds=round(sum(task.gc_seconds for task in tasks), 3),
        fetch_wait_seconds=round(sum(task.fetch_wait_seconds for task in tasks), 3),
        input_bytes=sum(task.input_bytes for task in kept),
        input_records=sum(task.input_records for task in kept),
        input_files=sum(node.files or 0 for node in nodes if not node.children),
        shuffle_bytes=sum(task.shuffle_write_bytes for task in kept),
        spill_bytes=sum(task.disk_spill_bytes for task in tasks),
        output_bytes=sum(task.output_bytes for task in kept),
        joins=dict(Counter(node.name for node in nodes if node.join_type)),
    )
