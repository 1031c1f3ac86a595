"""A run's stages, and what each waits for, without the work that its moves made Spark repeat."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.trace import Trace, TracedStage


class Step(Struct, kw_only=True):
    """A stage to replay. Others are named by their place in the order of submission."""

    stage: TracedStage
    tasks: list[int]  # Places among all the run's task attempts, in launch order.
    finished: float
    after: list[int] = []
    pause: float = 0  # The driver's, once those have ended.
    readers: list[int] = []  # Of its shuffle files.

    @property
    def bytes_per_task(self) -> int:
        return self.stage.shuffle_write_bytes // len(self.stage.seconds)


def steps_of(trace: Trace, starts: Vector, ends: Vector) -> list[Step]:
    """`starts` and `ends` are those of all task attempts."""
    firsts = accumulate((len(stage.seconds) for stage in trace.stages), initial=0)
    attempts = list(zip(trace.stages, firsts, strict=False))
    if moved := {place for place, one in enumerate(trace.executors) if one.was_moved}:
        chosen = list(_without_moves(attempts, moved))
    else:
        chosen = [
            (stage, (first + np.argsort(starts[first : first + len(stage.seconds)], kind="stable")).tolist())
            for stage, first in attempts
        ]
    steps = [
        Step(stage=stage, tasks=tasks, finished=max(min(float(ends[tasks].max()), done), stage.submitted))
        for stage, tasks in chosen
        for done in [stage.completed if not stage.failed else float("inf")]
    ]
    steps.sort(key=lambda step: (step.stage.submitted, step.finished))
    _order(steps)
    _find_readers(steps)
    return steps


def _without_moves(
    attempts: Sequence[tuple[TracedStage, int]], moved: set[int]
) -> Iterator[tuple[TracedStage, list[int]]]:
    """Each task's last success, in the place of its first attempt, and the failures that were its own."""
    by_id = defaultdict(list)
    for stage, first in attempts:
        by_id[stage.id].append((stage, first))
    for (stage, first), *retries in by_id.values():
        kept: dict[tuple[int, int], int] = {}
        for at, (index, executor, succeeded) in enumerate(
            zip(stage.indices, stage.executors, stage.succeeded, strict=True)
        ):
            if succeeded or not (executor in moved or stage.failed):
                kept[index, -1 if succeeded else at] = first + at
        # A retry numbers its tasks anew.
        later = [start + at for retry, start in retries for at, succeeded in enumerate(retry.succeeded) if succeeded]
        missing = max(stage.task_count - sum(mark < 0 for _, mark in kept), 0)
        yield stage, [*kept.values(), *later[:missing]] or [first]


def _order(steps: Sequence[Step]) -> None:
    """A stage waits for its parents. Without any, it waits for all that had ended, since the driver may have."""
    ended: list[tuple[float, int]] = []  # Of those submitted so far.
    latest: dict[int, int] = {}
    for place, step in enumerate(steps):
        stage = step.stage
        parents = [latest.get(parent, -1) for parent in stage.parents]
        if parents and not stage.attempt and all(at >= 0 and steps[at].finished <= stage.submitted for at in parents):
            step.after = sorted(set(parents))
        else:
            implied = float("-inf")  # Those that ended before this are waited for through another.
            for at in reversed(range(bisect_right(ended, (stage.submitted, place)))):
                if ended[at][0] < implied:
                    break
                step.after.append(ended[at][1])
                implied = max(implied, steps[ended[at][1]].stage.submitted)
        step.pause = stage.submitted - max((steps[at].finished for at in step.after), default=0)
        ended.insert(bisect_right(ended, (step.finished, place)), (step.finished, place))
        latest[stage.id] = place


def _find_readers(steps: Sequence[Step]) -> None:
    """Adaptive execution renames a stage's parents, so the next to read a shuffle stands in for an unknown child."""
    places = {step.stage.id: place for place, step in enumerate(steps)}
    unread: list[Step] = []
    for place, step in enumerate(steps):
        written = [steps[places[parent]] for parent in step.stage.parents if parent in places]
        if step.stage.shuffle_read_bytes and len(written) < max(len(step.stage.parents), 1):
            written += [one for one in unread if one.finished <= step.stage.submitted]
        for one in written:
            one.readers.append(place)
        unread = [one for one in (*unread, step) if one.stage.shuffle_write_bytes and not one.readers]
