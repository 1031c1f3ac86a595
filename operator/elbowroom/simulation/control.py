"""How far each run's replay is from its record with nothing changed, so that no policy gets the credit or the blame."""

import math
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.simulation.circumstances import Machine
from elbowroom.simulation.engine.play import play
from elbowroom.simulation.exposure import Exposure
from elbowroom.simulation.fates import Fate, recorded_fate
from elbowroom.simulation.host import Load
from elbowroom.simulation.learn.slowdown import PLAIN_REPLAY
from elbowroom.simulation.scenario import Scenario
from elbowroom.simulation.script import Script
from elbowroom.simulation.timelines import Site, Spell
from elbowroom.simulation.world import World

_VAST = Machine(cpu=1e30, allocatable_cpu=1e30, allocatable_memory=1e30)
_FULL = 0.99


class Miss(Struct, frozen=True):
    """The record over the replay."""

    seconds: float = 1  # From its first task to its last.
    core_seconds: float = 1

    def taken_out_of(self, fate: Fate) -> Fate:
        if fate.ended is None:
            return fate
        later, core_seconds = fate.task_span * (self.seconds - 1), fate.core_seconds * self.core_seconds
        return replace(fate, last_task=fate.last_task + later, ended=fate.ended + later, core_seconds=core_seconds)


def misses_of(world: World) -> list[Miss]:
    return [_miss(world, script, exposure) for script, exposure in zip(world.scripts, world.exposures, strict=True)]


def _miss(world: World, script: Script, exposure: Exposure) -> Miss:
    """Alone, with its recorded times and waits. A run that was moved is meant to differ."""
    if any(one.was_moved for one in script.trace.executors) or _is_plain(script):
        return Miss()
    pools, always = frozenset([script.trace.circumstances.pool]), [Spell(-math.inf, math.inf, Load())]
    alone = replace(
        world,
        scripts=[script],
        exposures=[replace(exposure, conditions=exposure.conditions * 0, had_room=[True] * len(exposure.had_room))],
        conditions=world.conditions[:1],
        sites=[Site(name=str(at), machine=_VAST, pools=pools, spells=always) for at in range(len(script.stays))],
        usable={},
    )
    (replayed,), recorded = play(alone, PLAIN_REPLAY, 0, Scenario(policies=()), 0), recorded_fate(script)
    pairs = (recorded.task_span, replayed.task_span), (recorded.core_seconds, replayed.core_seconds)
    return Miss(*(max(real, 0.001) / max(ours, 0.001) for real, ours in pairs))


def _is_plain(script: Script) -> bool:
    """Whether it replays exactly: one stage at a time, on the same executors, with no slot idle while a task waits."""
    if any(seat.opens.tasks or seat.closes for seat in script.seats):
        return False
    if any(second.stage.submitted < first.finished for first, second in pairwise(script.steps)):
        return False
    added, slots = np.array([(one.added, one.slots) for one in script.trace.executors]).T
    for step in script.steps:
        start, end = script.start[step.tasks], script.end[step.tasks]
        offered = slots @ np.maximum(start.max() - np.maximum(added, step.stage.submitted), 0)
        if (np.minimum(end, start.max()) - start).sum() < _FULL * offered:
            return False
    return True
