"""A trace made ready to replay. Moments are seconds after its submission."""

import math
from itertools import chain

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.scheduling.contention import NodeAssignment
from elbowroom.simulation.seats import Seat, Stay, seats_of, stays_of
from elbowroom.simulation.steps import Step, steps_of
from elbowroom.simulation.trace import Trace

Places = NDArray[np.intp]

# Spark on Kubernetes starts no job until this share of its first executors has come, or this long has passed.
AWAITED_SHARE, AWAITED_SECONDS = 0.8, 30.0
_COLD_WAVES = 4


class Script(Struct, frozen=True, kw_only=True):
    trace: Trace
    guest: NodeAssignment  # One executor at work.
    stays: list[Stay]
    seats: list[Seat]
    steps: list[Step]
    awaited: int  # How many executors its first stages wait for, if any.
    ready: float  # When those had come, or else its driver had a node.
    # By task attempt:
    executor: Places
    stage: Places
    start: Vector  # When its slot was free for it, so that the driver's delay counts as part of it.
    end: Vector
    is_cold: Mask  # Among its executor's first.
    succeeded: Mask

    @property
    def origin(self) -> float:
        return self.trace.circumstances.submitted

    @property
    def tail(self) -> float:
        return max(self.trace.ended - max(step.finished for step in self.steps), 0)


def script_of(trace: Trace) -> Script:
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
    stays, steps = stays_of(trace), steps_of(trace, start, end)
    seats = seats_of(trace, stays, np.sort(end[[task for step in steps for task in step.tasks]]))
    first = sorted(stays[seat.executor].added for seat in seats if stays[seat.executor].created < steps[0].pause)
    awaited = math.ceil(AWAITED_SHARE * len(first))
    sizing, waited = trace.circumstances.sizing, trace.circumstances.driver.waited
    ready = min(first[awaited - 1], waited + seats[0].opens.delay + AWAITED_SECONDS) if first else math.inf
    return Script(
        trace=trace,
        guest=NodeAssignment(
            appetite=replace(trace.appetite, slowed_by=frozenset()),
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
