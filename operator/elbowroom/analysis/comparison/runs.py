"""Compares two runs: their totals, their stages and their settings. Field names here are JSON keys."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from elbowroom.analysis.breakdown.time import WallTime, wall_time
from elbowroom.analysis.comparison.settings import SPARK_VERSION, ChangedSetting, changed_settings
from elbowroom.analysis.cores import core_capacity
from elbowroom.analysis.stages import stage_signature, tasks_by_stage
from elbowroom.analysis.tasks import task_table
from elbowroom.spark.run import Run, Stage, Task

_StageRun = tuple[Stage, list[Task], float]  # A stage, its tasks that succeeded, and its duration.


class RunTotals(Struct, frozen=True, kw_only=True, rename="camel"):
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


class StageTotals(Struct, frozen=True, kw_only=True, rename="camel"):
    """One run's side of a pair. It covers several stages if the runs had different numbers of that kind."""

    stages: list[int]
    seconds: float
    tasks: int
    read_bytes: int
    spill_bytes: int
    task_seconds: float
    longest_task_seconds: float


class StagePair(Struct, frozen=True, kw_only=True):
    name: str
    before: StageTotals | None
    after: StageTotals | None

    @property
    def added_seconds(self) -> float:
        return (self.after.seconds if self.after else 0) - (self.before.seconds if self.before else 0)


class RunComparison(Struct, frozen=True, kw_only=True):
    before: RunTotals
    after: RunTotals
    stages: list[StagePair]
    settings: list[ChangedSetting]


def compare_runs(before: Run, after: Run) -> RunComparison:
    return RunComparison(
        before=_run_totals(before),
        after=_run_totals(after),
        stages=pair_stages(before, after),
        settings=changed_settings(_settings(before), _settings(after)),
    )


def pair_stages(before: Run, after: Run) -> list[StagePair]:
    """Pairs stages by what they do, with the greatest difference in time first.

    Stage ids are no guide, because they change with the plan and with loops.
    """
    earlier, later = _by_signature(before), _by_signature(after)
    pairs = [
        pair for signature in earlier | later for pair in _pairs(earlier.get(signature, []), later.get(signature, []))
    ]
    return sorted(pairs, key=lambda pair: -abs(pair.added_seconds))


def _by_signature(run: Run) -> dict[str, list[_StageRun]]:
    tasks, found = tasks_by_stage(run), defaultdict(list)
    for stage in sorted(run.stages, key=lambda stage: (stage.id, stage.attempt)):
        if stage.submitted is not None:
            seconds = max((stage.completed or run.ended) - stage.submitted, 0)
            found[stage_signature(stage)].append((stage, tasks.get((stage.id, stage.attempt), []), seconds))
    return found


def _pairs(before: list[_StageRun], after: list[_StageRun]) -> Iterator[StagePair]:
    in_order = [([first], [second]) for first, second in zip(before, after, strict=False)]
    for earlier, later in in_order if len(before) == len(after) else [(before, after)]:
        yield StagePair(name=(later or earlier)[0][0].name, before=_stage_totals(earlier), after=_stage_totals(later))


def _stage_totals(stage_runs: Sequence[_StageRun]) -> StageTotals | None:
    if not stage_runs:
        return None
    tasks = [task for _, stage_tasks, _ in stage_runs for task in stage_tasks]
    times = [task.finished - task.launched for task in tasks]
    return StageTotals(
        stages=sorted({stage.id for stage, _, _ in stage_runs}),
        seconds=round(sum(seconds for _, _, seconds in stage_runs), 3),
        tasks=len(tasks),
        read_bytes=sum(task.input_bytes + task.shuffle_read_bytes for task in tasks),
        spill_bytes=sum(task.disk_spill_bytes for task in tasks),
        task_seconds=round(sum(times), 3),
        longest_task_seconds=round(max(times, default=0), 3),
    )


def _settings(run: Run) -> dict[str, str]:
    """Returns the run's settings, with those that its queries show the code to have set."""
    in_session = {name: value for query in run.queries for name, value in query.settings.items()}
    return run.settings | in_session | {SPARK_VERSION: run.spark_version or "unknown"}


def _run_totals(run: Run) -> RunTotals:
    tasks, nodes = run.tasks, [node for query in run.queries for node in query.plan]
    # Data that was processed again counts once.
    kept = [task for task in tasks if task.succeeded and not task.output_lost]
    return RunTotals(
        wall_seconds=wall_time(task_table(run)) if tasks else None,
        cores=core_capacity(run).cores,
        executors=sum(executor.cores > 0 for executor in run.executors),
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
