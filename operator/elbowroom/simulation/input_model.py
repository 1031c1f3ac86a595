"""Everything that the traces say, whatever policy is then tried on it."""

from collections.abc import Sequence
from random import Random

from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.exposure import Exposure, compute_exposures
from elbowroom.simulation.imputation import LoadImputer, cluster_size, impute_unseen_nodes, mark_turnover
from elbowroom.simulation.replay_plan import ReplayPlan, replay_plan
from elbowroom.simulation.timelines import NodeTimeline, node_timelines
from elbowroom.simulation.trace import Trace


class InputModel(Struct, frozen=True, kw_only=True):
    plans: list[ReplayPlan]  # In order of submission.
    exposures: list[Exposure]
    conditions: Vector  # The table that the exposures refer to.
    guessed: list[float]  # For each run, the share of its tasks' time whose conditions were not recorded.
    timelines: list[NodeTimeline]  # Those that some trace saw.
    usable: dict[str, int]  # The most nodes that each pool had.
    nodes: int  # That executors could use at once.
    guesser: LoadImputer

    @property
    def tasks(self) -> int:
        return sum(len(script.end) for script in self.plans)

    @property
    def imputed_share(self) -> float:
        seconds = [float((script.end - script.start).sum()) for script in self.plans]
        return sum(map(float.__mul__, self.guessed, seconds)) / max(sum(seconds), 0.001)


def build_input_model(traces: Sequence[Trace]) -> InputModel:
    scripts = sorted(map(replay_plan, traces), key=lambda one: (one.origin, one.trace.namespace, one.trace.name))
    sites = node_timelines(scripts)
    exposures, conditions = compute_exposures(scripts, sites)
    usable: dict[str, int] = {}
    for seen in (trace.environment for trace in traces):
        usable[seen.pool] = max(usable.get(seen.pool, 0), seen.usable_nodes)
    sites = mark_turnover(sites, usable)
    return InputModel(
        plans=scripts,
        exposures=exposures,
        conditions=conditions,
        guessed=[
            float(its.of_tasks(script, its.guessed).sum() / max((script.end - script.start).sum(), 0.001))
            for script, its in zip(scripts, exposures, strict=True)
        ],
        timelines=sites,
        usable=usable,
        nodes=cluster_size(impute_unseen_nodes(sites, usable, Random(0))),
        guesser=LoadImputer(sites),
    )
