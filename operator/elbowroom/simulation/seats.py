"""Where a run's executors were, and when it asks for each and lets it go, by its progress rather than the clock."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.trace import Trace

AT_ONCE_SECONDS = 3  # A pod that is scheduled within this did not wait for room.
_USUAL_START_SECONDS = 10.0


class Stay(Struct, frozen=True, kw_only=True):
    """One executor as it was recorded."""

    node: str | None
    created: float
    scheduled: float
    added: float
    left: float
    was_drawn: bool = False


class Cue(NamedTuple):
    tasks: int  # Once this many have ended, or its driver has a node,
    delay: float  # and this much later.


class Seat(Struct, frozen=True, kw_only=True):
    """An executor together with the replacements that moves brought."""

    executor: int  # Its place in the trace.
    opens: Cue
    closes: Cue | None = None
    is_recorded: bool = True  # Else it borrows that executor's figures.


def stays_of(trace: Trace) -> list[Stay]:
    seen = trace.circumstances
    pods = {one.id: one for one in seen.executors}
    starts = [one.added - pods[one.id].scheduled for one in trace.executors if one.id in pods]
    usual_start = max(median(starts or [_USUAL_START_SECONDS]), 0)
    stays = []
    for one in trace.executors:
        pod = pods.get(one.id)
        scheduled = min(pod.scheduled if pod else max(one.added - usual_start, 0), one.added)
        stay = Stay(
            node=seen.nodes[pod.node].name if pod else None,
            created=min(pod.created, scheduled) if pod else scheduled,
            scheduled=scheduled,
            added=one.added,
            left=max(trace.ended if one.removed is None else min(one.removed, trace.ended), one.added),
            was_drawn=bool(pod and pod.was_drawn),
        )
        stays.append(stay)
    return stays


def seats_of(trace: Trace, stays: Sequence[Stay], ends: Vector) -> list[Seat]:
    """`ends` are those of the tasks that will be replayed, in order."""
    known = {one.id for one in trace.executors}
    successors = {one.replaces: place for place, one in enumerate(trace.executors) if one.replaces in known}
    successors = {name: place for name, place in successors.items() if place}  # The first replaces none.

    def cue(moment: float) -> Cue:
        done = int(np.searchsorted(ends, moment, side="right"))
        return Cue(done, max(moment - (float(ends[done - 1]) if done else trace.circumstances.driver.waited), 0))

    seats = []
    for place in sorted(set(range(len(stays))).difference(successors.values())):
        last = place
        while successors.get(trace.executors[last].id, last) > last:
            last = successors[trace.executors[last].id]
        left_by_itself = stays[last].left < trace.ended and not trace.executors[last].was_moved
        closes = cue(stays[last].left) if left_by_itself else None
        seats.append(Seat(executor=place, opens=cue(stays[place].created), closes=closes))
    return sorted(seats, key=lambda seat: seat.opens)
