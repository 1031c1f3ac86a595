"""Accounts for a run's wall time, and names what bound each stage."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.breakdown.order import Order, order_of
from elbowroom.analysis.breakdown.replay import Replay
from elbowroom.analysis.breakdown.slots import Level, slots_of
from elbowroom.analysis.breakdown.stragglers import Cause, stragglers_of
from elbowroom.analysis.breakdown.unmeasured import unmeasured
from elbowroom.analysis.breakdown.work import Part, Resource, Work


class _Record(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class WallTime(_Record, frozen=True):
    """Seconds, which add up to the run's."""

    tasks: float
    waiting_for_executors: float
    scheduling: float  # A stage was open and there were executors, yet no task ran.
    driver_only: float


class StageAccount(_Record, frozen=True):
    id: int
    attempt: int
    name: str
    tasks: int
    seconds: float
    ideal_seconds: dict[Resource, float]  # Its tasks' time on each, spread evenly over the slots that there were.
    unexplained_seconds: float  # Spread likewise.
    bottleneck: Resource | None  # None where more is unexplained than any resource took.
    is_critical: bool


class Stragglers(_Record, frozen=True):
    cause: Cause
    tasks: int
    excess_seconds: float  # Of task time, beyond their stages' medians.
    stages: list[int]


class Account(_Record, frozen=True):
    wall_seconds: WallTime
    stages: list[StageAccount]
    blocked_seconds: dict[Part, float]  # How much sooner the run would end, had no task spent time on it.
    stragglers: list[Stragglers]
    unmeasured: list[str]


def account_of(work: Work) -> Account:
    order, slots, replay = order_of(work), slots_of(work), Replay(work)
    saved = {
        part: round(work.span - replay.span(work.seconds - seconds), 3)
        for part, seconds in work.parts.items()
        if seconds.any()
    }
    return Account(
        wall_seconds=wall_time_of(work),
        stages=_stages(work, order, slots),
        blocked_seconds=dict(sorted(saved.items(), key=lambda item: -item[1])),
        stragglers=sorted(_stragglers(work), key=lambda one: -one.excess_seconds),
        unmeasured=unmeasured(work),
    )


def wall_time_of(work: Work) -> WallTime:
    order, slots = order_of(work), slots_of(work)
    run, running = work.run, Level.of(work.launched, work.finished)
    lives = [(one.submitted, one.completed or run.ended) for one in run.stages if one.submitted]
    open_stages = Level.of(*np.array([*lives, *zip(order.submitted, order.ended, strict=True)]).T)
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


def _stages(work: Work, order: Order, slots: Level) -> list[StageAccount]:
    found = np.maximum(slots.at(work.launched), 1)
    ideal = {resource: np.bincount(work.stage, work.seconds_on(resource) / found) for resource in Resource}
    unexplained = np.bincount(work.stage, work.parts[Part.UNEXPLAINED] / found)
    critical, accounts = set(order.critical_path()), []
    for number, stage in enumerate(work.stages):
        own = {resource: round(float(seconds[number]), 3) for resource, seconds in ideal.items()}
        largest = max(own, key=own.__getitem__)
        account = StageAccount(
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


def _stragglers(work: Work) -> list[Stragglers]:
    return [
        Stragglers(
            cause=cause,
            tasks=int(np.count_nonzero(excess)),
            excess_seconds=round(float(excess.sum()), 3),
            stages=sorted({work.stages[number].id for number in np.unique(work.stage[excess > 0])}),
        )
        for cause, excess in stragglers_of(work).items()
        if excess.any()
    ]
