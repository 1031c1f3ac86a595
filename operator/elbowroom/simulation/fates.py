"""How one run turned out, as recorded or in one draw. Moments are seconds since the epoch."""

import math

from msgspec import Struct

from elbowroom.simulation.script import Script


class Fate(Struct, kw_only=True):
    arrived: float
    held_seconds: float = 0
    first_task: float = math.inf
    last_task: float = 0
    ended: float | None = None
    is_denied: bool = False
    core_seconds: float = 0
    moves: int = 0
    executors: int = 0
    guessed_executors: int = 0  # Placed where no trace saw the load at that time.

    @property
    def seconds(self) -> float:
        """From its arrival, so with any hold. Not a number if it was denied."""
        return math.nan if self.ended is None else self.ended - self.arrived

    @property
    def task_span(self) -> float:
        return self.last_task - self.first_task


def recorded_fate(script: Script) -> Fate:
    trace, seen = script.trace, script.trace.circumstances
    return Fate(
        arrived=seen.submitted - seen.held_seconds,
        held_seconds=seen.held_seconds,
        first_task=seen.submitted + float(script.start.min()),
        last_task=seen.submitted + float(script.end.max()),
        ended=seen.submitted + trace.ended,
        core_seconds=seen.sizing.cores * sum(stay.left - stay.scheduled for stay in script.stays),
        moves=sum(one.was_moved for one in trace.executors),
        executors=len(script.stays),
    )
