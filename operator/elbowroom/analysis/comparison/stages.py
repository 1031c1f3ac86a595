"""Pairs the stages of two runs by what they do, since their numbers differ with the plan and with loops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from elbowroom.analysis.summary.groups import tasks_by_stage
from elbowroom.analysis.summary.steps import deed_of
from elbowroom.spark.run import Run, Stage, Task


class Side(Struct, frozen=True, kw_only=True, rename="camel"):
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
    before: Side | None
    after: Side | None

    @property
    def added_seconds(self) -> float:
        return (self.after.seconds if self.after else 0) - (self.before.seconds if self.before else 0)


Done = tuple[Stage, list[Task], float]  # With its tasks that succeeded, and its seconds.


def paired_stages(before: Run, after: Run) -> list[StagePair]:
    """The greatest difference in time comes first."""
    earlier, later = _by_deed(before), _by_deed(after)
    pairs = [pair for deed in earlier | later for pair in _pairs(earlier.get(deed, []), later.get(deed, []))]
    return sorted(pairs, key=lambda pair: -abs(pair.added_seconds))


def _by_deed(run: Run) -> dict[str, list[Done]]:
    tasks, found = tasks_by_stage(run), defaultdict(list)
    for stage in sorted(run.stages, key=lambda stage: (stage.id, stage.attempt)):
        if stage.submitted is not None:
            seconds = max((stage.completed or run.ended) - stage.submitted, 0)
            found[deed_of(stage)].append((stage, tasks.get((stage.id, stage.attempt), []), seconds))
    return found


def _pairs(before: list[Done], after: list[Done]) -> Iterator[StagePair]:
    alike = [([one], [other]) for one, other in zip(before, after, strict=False)]
    for earlier, later in alike if len(before) == len(after) else [(before, after)]:
        yield StagePair(name=(later or earlier)[0][0].name, before=_side(earlier), after=_side(later))


def _side(done: Sequence[Done]) -> Side | None:
    if not done:
        return None
    tasks = [task for _, own, _ in done for task in own]
    times = [task.finished - task.launched for task in tasks]
    return Side(
        stages=sorted({stage.id for stage, _, _ in done}),
        seconds=round(sum(seconds for _, _, seconds in done), 3),
        tasks=len(tasks),
        read_bytes=sum(task.input_bytes + task.shuffle_read_bytes for task in tasks),
        spill_bytes=sum(task.disk_spill_bytes for task in tasks),
        task_seconds=round(sum(times), 3),
        longest_task_seconds=round(max(times, default=0), 3),
    )
