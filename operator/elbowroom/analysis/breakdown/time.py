"""Accounts for a run's wall time, and names what bound each stage."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.breakdown.slots import slots_of
from elbowroom.analysis.breakdown.stragglers import StragglerCause, classify_stragglers
from elbowroom.analysis.stages import StageGraph, order_of
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.units import format_duration

# MERGED: What stock Spark did not measure in a run, for people.

_WORTH_SAYING = 0.05  # Of all task time.


def measurement_caveats(work: TaskTable) -> list[str]:
    def matters(*parts: TimeComponent) -> bool:
        return bool(sum(work.parts[part].sum() for part in parts) > _WORTH_SAYING * work.seconds.sum())

    storage = "the local disk" if TimeComponent.INPUT in work.parts_on(TaskResource.DISK) else "the network"
    notes = {
        "Its last job failed, so this covers only the work up to that failure.": work.run.failed,
        f"This is a partial result: {work.run.partial_reason}.": bool(work.run.partial_reason),
        "The log has no CPU times, which Spark records from 2.1.": not work.has_cpu_times,
        f"Spark does not time input or output. Such tasks' time off the CPU is put down to {storage}.": matters(
            TimeComponent.INPUT, TimeComponent.OUTPUT
        ),
        "Spark does not time spills. Such tasks' time off the CPU is put down to the disk.": matters(
            TimeComponent.SPILL
        ),
        "Spark does not time Python workers or other processes. Waiting for them counts as CPU.": matters(
            TimeComponent.OTHER_PROCESS
        ),
        "Spark does not tell waiting for a CPU from waiting for a lock or another service. That time is unexplained.": (
            work.has_cpu_times and matters(TimeComponent.UNEXPLAINED)
        ),
    }
    return [note for note, holds in notes.items() if holds]


class _Record(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class WallTime(_Record, frozen=True):
    """Seconds, which add up to the run's."""

    tasks: float
    waiting_for_executors: float
    scheduling: float  # A stage was open and there were executors, yet no task ran.
    driver_only: float


class StageBreakdown(_Record, frozen=True):
    id: int
    attempt: int
    name: str
    tasks: int
    seconds: float
    ideal_seconds: dict[TaskResource, float]  # Its tasks' time on each, spread evenly over the slots that there were.
    unexplained_seconds: float  # Spread likewise.
    bottleneck: TaskResource | None  # None where more is unexplained than any resource took.
    is_critical: bool


class StragglerGroup(_Record, frozen=True):
    cause: StragglerCause
    tasks: int
    excess_seconds: float  # Of task time, beyond their stages' medians.
    stages: list[int]


class RunBreakdown(_Record, frozen=True):
    wall_seconds: WallTime
    stages: list[StageBreakdown]
    blocked_seconds: dict[TimeComponent, float]  # How much sooner the run would end, had no task spent time on it.
    stragglers: list[StragglerGroup]
    unmeasured: list[str]


def break_down(work: TaskTable) -> RunBreakdown:
    order, slots, replay = order_of(work), slots_of(work), Replay(work)
    saved = {
        part: round(work.span - replay.span(work.seconds - seconds), 3)
        for part, seconds in work.parts.items()
        if seconds.any()
    }
    return RunBreakdown(
        wall_seconds=wall_time(work),
        stages=_stages(work, order, slots),
        blocked_seconds=dict(sorted(saved.items(), key=lambda item: -item[1])),
        stragglers=sorted(_stragglers(work), key=lambda one: -one.excess_seconds),
        unmeasured=measurement_caveats(work),
    )


def wall_time(work: TaskTable) -> WallTime:
    order, slots = order_of(work), slots_of(work)
    run, running = work.run, StepFunction.of(work.launched, work.finished)
    lives = [(one.submitted, one.completed or run.ended) for one in run.stages if one.submitted]
    open_stages = StepFunction.of(*np.array([*lives, *zip(order.submitted, order.ended, strict=True)]).T)
    edges = np.concatenate([[run.started, run.ended], running.moments, open_stages.moments, slots.moments])
    edges = np.unique(edges.clip(run.started, run.ended))
    moments, lengths = edges[:-1], np.diff(edges)
    is_busy, is_open = running.at(moments) > 0, open_stages.at(moments) > 0
    # On Kubernetes the driver's own code does not begin until executors have registered.
    lacks_executors = ~is_busy & (slots.at(moments) == 0) & (is_open | (moments < slots.moments[0]))
    is_idle = ~is_busy & ~lacks_executors
    return WallTime(
        tasks=round(float(lengths @ is_busy), 3),
        waiting_for_executors=round(float(lengths @ lacks_executors), 3),
        scheduling=round(float(lengths @ (is_idle & is_open)), 3),
        driver_only=round(float(lengths @ (is_idle & ~is_open)), 3),
    )


def _stages(work: TaskTable, order: StageGraph, slots: StepFunction) -> list[StageBreakdown]:
    found = np.maximum(slots.at(work.launched), 1)
    ideal = {resource: np.bincount(work.stage, work.seconds_on(resource) / found) for resource in TaskResource}
    unexplained = np.bincount(work.stage, work.parts[TimeComponent.UNEXPLAINED] / found)
    critical, accounts = set(order.critical_path()), []
    for number, stage in enumerate(work.stages):
        own = {resource: round(float(seconds[number]), 3) for resource, seconds in ideal.items()}
        largest = max(own, key=own.__getitem__)
        account = StageBreakdown(
            id=stage.id,
            attempt=stage.attempt,
            name=stage.name,
            tasks=len(work.rows[number]),
            seconds=round(float(order.ended[number] - order.submitted[number]), 3),
            ideal_seconds=own,
            unexplained_seconds=round(float(unexplained[number]), 3),
            bottleneck=largest if own[largest] > unexplained[number] else None,
            is_critical=number in critical,
        )
        accounts.append(account)
    return accounts


def _stragglers(work: TaskTable) -> list[StragglerGroup]:
    return [
        StragglerGroup(
            cause=cause,
            tasks=int(np.count_nonzero(excess)),
            excess_seconds=round(float(excess.sum()), 3),
            stages=sorted({work.stages[number].id for number in np.unique(work.stage[excess > 0])}),
        )
        for cause, excess in classify_stragglers(work).items()
        if excess.any()
    ]


# MERGED: What the parts of an account are called, in a terminal and on a page.

COMPONENT_LABELS = {
    TimeComponent.CPU: "computing",
    TimeComponent.GC: "garbage collection",
    TimeComponent.LAUNCH: "launching tasks",
    TimeComponent.OTHER_PROCESS: "Python or other processes",
    TimeComponent.SHUFFLE_FETCH: "fetching shuffle blocks",
    TimeComponent.SHUFFLE_WRITE: "writing shuffle files",
    TimeComponent.SPILL: "spilling",
    TimeComponent.INPUT: "reading input",
    TimeComponent.OUTPUT: "writing output",
    TimeComponent.UNEXPLAINED: "unexplained waits",
}
CAUSE_LABELS = {
    StragglerCause.DATA_SKEW: "more data",
    StragglerCause.WARM_UP: "warm-up",
    StragglerCause.GC: COMPONENT_LABELS[TimeComponent.GC],
    StragglerCause.LAUNCH: "a slow launch",
    StragglerCause.DISK: "the disk",
    StragglerCause.NETWORK: "the network",
    StragglerCause.WAITING: COMPONENT_LABELS[TimeComponent.UNEXPLAINED],
    StragglerCause.UNKNOWN: "no one cause",
}


def label_wall_time(wall: WallTime) -> dict[str, float]:
    return {
        "running tasks": wall.tasks,
        "waiting for executors": wall.waiting_for_executors,
        "scheduling": wall.scheduling,
        "on the driver alone": wall.driver_only,
    }


def signed_duration(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{format_duration(abs(seconds))}" if round(seconds) else "none"
