"""Everything that differs between two runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from elbowroom.analysis.breakdown.time import WallTime, wall_time
from elbowroom.analysis.comparison.settings import SPARK_VERSION, ChangedSetting, changed_settings
from elbowroom.analysis.stages import stage_signature, tasks_by_stage
from elbowroom.analysis.tasks import task_table
from elbowroom.prediction.summary import capacity_of
from elbowroom.spark.run import Run, Stage, Task

# MERGED: Pairs the stages of two runs by what they do, since their numbers differ with the plan and with loops.


class StageTotals(Struct, frozen=True, kw_only=True, rename="camel"):
    """One run's part in a pair: one stage, or all that did the same where the runs had different numbers of them."""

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


Done = tuple[Stage, list[Task], float]  # With its tasks that succeeded, and its seconds.


def pair_stages(before: Run, after: Run) -> list[StagePair]:
    """The greatest difference in time comes first."""
    earlier, later = _by_deed(before), _by_deed(after)
    pairs = [pair for deed in earlier | later for pair in _pairs(earlier.get(deed, []), later.get(deed, []))]
    return sorted(pairs, key=lambda pair: -abs(pair.added_seconds))


def _by_deed(run: Run) -> dict[str, list[Done]]:
    tasks, found = tasks_by_stage(run), defaultdict(list)
    for stage in sorted(run.stages, key=lambda stage: (stage.id, stage.attempt)):
        if stage.submitted is not None:
            seconds = max((stage.completed or run.ended) - stage.submitted, 0)
            found[stage_signature(stage)].append((stage, tasks.get((stage.id, stage.attempt), []), seconds))
    return found


def _pairs(before: list[Done], after: list[Done]) -> Iterator[StagePair]:
    alike = [([one], [other]) for one, other in zip(before, after, strict=False)]
    for earlier, later in alike if len(before) == len(after) else [(before, after)]:
        yield StagePair(name=(later or earlier)[0][0].name, before=_side(earlier), after=_side(later))


def _side(done: Sequence[Done]) -> StageTotals | None:
    if not done:
        return None
    tasks = [task for _, own, _ in done for task in own]
    times = [task.finished - task.launched for task in tasks]
    return StageTotals(
        stages=sorted({stage.id for stage, _, _ in done}),
        seconds=round(sum(seconds for _, _, seconds in done), 3),
        tasks=len(tasks),
        read_bytes=sum(task.input_bytes + task.shuffle_read_bytes for task in tasks),
        spill_bytes=sum(task.disk_spill_bytes for task in tasks),
        task_seconds=round(sum(times), 3),
        longest_task_seconds=round(max(times, default=0), 3),
    )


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


class RunComparison(Struct, frozen=True, kw_only=True):
    before: RunTotals
    after: RunTotals
    stages: list[StagePair]
    settings: list[ChangedSetting]


def compare_runs(before: Run, after: Run) -> RunComparison:
    return RunComparison(
        before=_totals(before),
        after=_totals(after),
        stages=pair_stages(before, after),
        settings=changed_settings(_settings(before), _settings(after)),
    )


def _settings(run: Run) -> dict[str, str]:
    """With what the code set in its session, as far as its queries show."""
    in_session = {name: value for query in run.queries for name, value in query.settings.items()}
    return run.settings | in_session | {SPARK_VERSION: run.spark_version or "unknown"}


def _totals(run: Run) -> RunTotals:
    tasks, nodes = run.tasks, [node for query in run.queries for node in query.plan]
    kept = [task for task in tasks if task.succeeded and not task.output_lost]  # Data that was redone counts once.
    return RunTotals(
        wall_seconds=wall_time(task_table(run)) if tasks else None,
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
