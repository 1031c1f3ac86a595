"""Where a run's executors were, and when it asks for each and lets it go, by its progress rather than the clock."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.scheduling.contention import NodeAssignment
from elbowroom.simulation.trace import Trace, TracedStage

IMMEDIATE_SCHEDULING_SECONDS = 3  # A pod that is scheduled within this did not wait for room.
_USUAL_START_SECONDS = 10.0


class ExecutorLifetime(Struct, frozen=True, kw_only=True):
    """One executor as it was recorded."""

    node: str | None
    created: float
    scheduled: float
    added: float
    left: float
    was_placed_at_random: bool = False


class Trigger(NamedTuple):
    tasks: int  # Once this many have ended, or its driver has a node,
    delay: float  # and this much later.


class ExecutorRequest(Struct, frozen=True, kw_only=True):
    """An executor together with the replacements that moves brought."""

    executor: int  # Its place in the trace.
    opens: Trigger
    closes: Trigger | None = None
    is_recorded: bool = True  # Else it borrows that executor's figures.


def _executor_lifetimes(trace: Trace) -> list[ExecutorLifetime]:
    seen = trace.environment
    pods = {one.id: one for one in seen.executors}
    starts = [one.added - pods[one.id].scheduled for one in trace.executors if one.id in pods]
    usual_start = max(median(starts or [_USUAL_START_SECONDS]), 0)
    stays = []
    for one in trace.executors:
        pod = pods.get(one.id)
        scheduled = min(pod.scheduled if pod else max(one.added - usual_start, 0), one.added)
        stay = ExecutorLifetime(
            node=seen.nodes[pod.node].name if pod else None,
            created=min(pod.created, scheduled) if pod else scheduled,
            scheduled=scheduled,
            added=one.added,
            left=max(trace.ended if one.removed is None else min(one.removed, trace.ended), one.added),
            was_placed_at_random=bool(pod and pod.was_placed_at_random),
        )
        stays.append(stay)
    return stays


def _executor_requests(trace: Trace, stays: Sequence[ExecutorLifetime], ends: Vector) -> list[ExecutorRequest]:
    """`ends` are those of the tasks that will be replayed, in order."""
    known = {one.id for one in trace.executors}
    successors = {one.replaces: place for place, one in enumerate(trace.executors) if one.replaces in known}
    successors = {name: place for name, place in successors.items() if place}  # The first replaces none.

    def cue(moment: float) -> Trigger:
        done = int(np.searchsorted(ends, moment, side="right"))
        return Trigger(done, max(moment - (float(ends[done - 1]) if done else trace.environment.driver.waited), 0))

    seats = []
    for place in sorted(set(range(len(stays))).difference(successors.values())):
        last = place
        while successors.get(trace.executors[last].id, last) > last:
            last = successors[trace.executors[last].id]
        left_by_itself = stays[last].left < trace.ended and not trace.executors[last].was_moved
        closes = cue(stays[last].left) if left_by_itself else None
        seats.append(ExecutorRequest(executor=place, opens=cue(stays[place].created), closes=closes))
    return sorted(seats, key=lambda seat: seat.opens)


# MERGED: A run's stages, and what each waits for, without the work that its moves made Spark repeat.


class StagePlan(Struct, kw_only=True):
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


def _stage_plans(trace: Trace, starts: Vector, ends: Vector) -> list[StagePlan]:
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
        StagePlan(stage=stage, tasks=tasks, finished=max(min(float(ends[tasks].max()), done), stage.submitted))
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


def _order(steps: Sequence[StagePlan]) -> None:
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


def _find_readers(steps: Sequence[StagePlan]) -> None:
    """Adaptive execution renames a stage's parents, so the next to read a shuffle stands in for an unknown child."""
    places = {step.stage.id: place for place, step in enumerate(steps)}
    unread: list[StagePlan] = []
    for place, step in enumerate(steps):
        written = [steps[places[parent]] for parent in step.stage.parents if parent in places]
        if step.stage.shuffle_read_bytes and len(written) < max(len(step.stage.parents), 1):
            written += [one for one in unread if one.finished <= step.stage.submitted]
        for one in written:
            one.readers.append(place)
        unread = [one for one in (*unread, step) if one.stage.shuffle_write_bytes and not one.readers]


# MERGED: A trace made ready to replay. Moments are seconds after its submission.

Indices = NDArray[np.intp]

# Spark on Kubernetes starts no job until this share of its first executors has come, or this long has passed.
MIN_REGISTERED_RATIO, MAX_REGISTRATION_WAIT_SECONDS = 0.8, 30.0
_COLD_WAVES = 4


class ReplayPlan(Struct, frozen=True, kw_only=True):
    trace: Trace
    guest: NodeAssignment  # One executor at work.
    stays: list[ExecutorLifetime]
    seats: list[ExecutorRequest]
    steps: list[StagePlan]
    awaited: int  # How many executors its first stages wait for, if any.
    ready: float  # When those had come, or else its driver had a node.
    # By task attempt:
    executor: Indices
    stage: Indices
    start: Vector  # When its slot was free for it, so that the driver's delay counts as part of it.
    end: Vector
    is_cold: Mask  # Among its executor's first.
    succeeded: Mask

    @property
    def origin(self) -> float:
        return self.trace.environment.submitted

    @property
    def tail(self) -> float:
        return max(self.trace.ended - max(step.finished for step in self.steps), 0)


def replay_plan(trace: Trace) -> ReplayPlan:
    def column(name: str, kind: type) -> Vector:
        return np.fromiter(chain.from_iterable(getattr(stage, name) for stage in trace.stages), kind)

    executor, launched = column("executors", np.intp).astype(np.intp), column("launched", float)
    stage = np.repeat(np.arange(len(trace.stages)), [len(one.seconds) for one in trace.stages])
    submitted, completed = np.array([(one.submitted, one.completed) for one in trace.stages])[stage].T
    end = np.maximum(np.minimum(launched + column("seconds", float), completed), launched)
    start, is_cold = launched.copy(), np.zeros(len(end), bool)
    order = np.lexsort((launched, executor))
    for own in np.split(order, np.flatnonzero(np.diff(executor[order])) + 1):
        traced = trace.executors[executor[own[0]]]
        free = np.concatenate([np.full(traced.slots, traced.added), np.sort(end[own])])[: len(own)]
        start[own] = np.minimum(np.maximum(free, submitted[own]), end[own])
        is_cold[own[: _COLD_WAVES * traced.slots]] = True
    stays, steps = _executor_lifetimes(trace), _stage_plans(trace, start, end)
    seats = _executor_requests(trace, stays, np.sort(end[[task for step in steps for task in step.tasks]]))
    first = sorted(stays[seat.executor].added for seat in seats if stays[seat.executor].created < steps[0].pause)
    awaited = math.ceil(MIN_REGISTERED_RATIO * len(first))
    sizing, waited = trace.environment.sizing, trace.environment.driver.waited
    ready = (
        min(first[awaited - 1], waited + seats[0].opens.delay + MAX_REGISTRATION_WAIT_SECONDS) if first else math.inf
    )
    return ReplayPlan(
        trace=trace,
        guest=NodeAssignment(
            profile=replace(trace.profile, slowed_by=frozenset()),
            tasks=max(one.slots for one in trace.executors),
            cpu_request=sizing.cpu_request,
            memory_request=sizing.memory_request,
        ),
        stays=stays,
        seats=seats,
        steps=steps,
        awaited=awaited if ready <= steps[0].pause else 0,
        ready=ready if ready <= steps[0].pause else waited,
        executor=executor,
        stage=stage,
        start=start,
        end=end,
        is_cold=is_cold,
        succeeded=column("succeeded", bool).astype(bool),
    )
