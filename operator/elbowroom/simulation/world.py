"""Everything that the traces say, whatever policy is then tried on it."""

from collections.abc import Sequence
from random import Random

from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.census import size_of, with_stand_ins, with_turnover
from elbowroom.simulation.exposure import Exposure, exposures_of
from elbowroom.simulation.guesses import Guesser
from elbowroom.simulation.script import Script, script_of
from elbowroom.simulation.timelines import Site, sites_of
from elbowroom.simulation.trace import Trace


class World(Struct, frozen=True, kw_only=True):
    scripts: list[Script]  # In order of submission.
    exposures: list[Exposure]
    conditions: Vector  # The table that the exposures refer to.
    guessed: list[float]  # For each run, the share of its tasks' time whose conditions were not recorded.
    sites: list[Site]  # Those that some trace saw.
    usable: dict[str, int]  # The most nodes that each pool had.
    nodes: int  # That executors could use at once.
    guesser: Guesser

    @property
    def tasks(self) -> int:
        return sum(len(script.end) for script in self.scripts)

    @property
    def guessed_share(self) -> float:
        seconds = [float((script.end - script.start).sum()) for script in self.scripts]
        return sum(map(float.__mul__, self.guessed, seconds)) / max(sum(seconds), 0.001)


def world_of(traces: Sequence[Trace]) -> World:
    scripts = sorted(map(script_of, traces), key=lambda one: (one.origin, one.trace.namespace, one.trace.name))
    sites = sites_of(scripts)
    exposures, conditions = exposures_of(scripts, sites)
    usable: dict[str, int] = {}
    for seen in (trace.circumstances for trace in traces):
        usable[seen.pool] = max(usable.get(seen.pool, 0), seen.usable_nodes)
    sites = with_turnover(sites, usable)
    return World(
        scripts=scripts,
        exposures=exposures,
        conditions=conditions,
        guessed=[
            float(its.of_tasks(script, its.guessed).sum() / max((script.end - script.start).sum(), 0.001))
            for script, its in zip(scripts, exposures, strict=True)
        ],
        sites=sites,
        usable=usable,
        nodes=size_of(with_stand_ins(sites, usable, Random(0))),
        guesser=Guesser(sites),
    )
