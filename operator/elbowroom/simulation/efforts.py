"""A run's own work in one draw: its recorded times, with the slowdown that each executor met taken out."""

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.exposure import Exposure
from elbowroom.simulation.script import Script
from elbowroom.simulation.seats import AT_ONCE_SECONDS

_LEAST_WARM_TASKS = 5
_LONGEST_WARM_UP = 15


class Efforts(Struct, frozen=True, kw_only=True):
    """In seconds on an empty node."""

    tasks: Vector
    when_warm: Vector  # Without what an executor's first tasks paid for a cold JVM.
    starts: Vector  # By recorded executor, like the next.
    warm_ups: Vector  # For each slot.
    # Waits for a node that the traces do not explain, such as for an autoscaler. The driver's is last.
    delays: Vector
    luck: float  # A factor for its tasks on any node but the recorded one.


def efforts_of(script: Script, exposure: Exposure, rates: Vector, luck: float) -> Efforts:
    """`rates` has, for each of the world's conditions, the work that gets done in a second."""
    rates = rates[exposure.conditions]
    tasks, slots = exposure.of_tasks(script, rates), [one.slots for one in script.trace.executors]
    created, scheduled, added = np.array([(one.created, one.scheduled, one.added) for one in script.stays]).T
    extra, waits = (
        _paid_when_cold(script, tasks),
        np.append(scheduled - created, script.trace.circumstances.driver.waited),
    )
    return Efforts(
        tasks=tasks,
        when_warm=tasks - extra,
        starts=exposure.total(rates, np.arange(len(added)), scheduled, added),
        warm_ups=np.bincount(script.executor, extra, len(slots)) / slots,
        delays=waits * (np.array(exposure.had_room) | (waits <= AT_ONCE_SECONDS)),
        luck=luck,
    )


def _paid_when_cold(script: Script, seconds: Vector) -> Vector:
    extra = np.zeros(len(seconds))
    for stage in np.unique(script.stage[script.is_cold]):
        own = slice(*np.searchsorted(script.stage, (stage, stage + 1)))
        is_cold = script.is_cold[own]
        if len(warm := seconds[own][~is_cold]) >= _LEAST_WARM_TASKS:
            extra[own] = np.clip(seconds[own] - np.median(warm), 0, _LONGEST_WARM_UP) * is_cold
    return extra
