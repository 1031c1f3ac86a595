"""The simulator's input model: everything that is derived from the traces once, whichever scenario is then run."""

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
    exposures: list[Exposure]  # One for each plan.
    conditions: Vector  # The table of distinct conditions that the exposures refer to.
    imputed_shares: list[float]  # For each plan, the share of its task time whose conditions were not recorded.
    timelines: list[NodeTimeline]  # One for each recorded node.
    pool_sizes: dict[str, int]  # The most nodes that each pool had at once.
    nodes: int  # How many nodes executors could use at once.
    imputer: LoadImputer

    @property
    def tasks(self) -> int:
        return sum(len(plan.end) for plan in self.plans)

    @property
    def imputed_share(self) -> float:
        seconds = [plan.task_seconds for plan in self.plans]
        return sum(map(float.__mul__, self.imputed_shares, seconds)) / max(sum(seconds), 0.001)


def build_input_model(traces: Sequence[Trace]) -> InputModel:
    plans = sorted(map(replay_plan, traces), key=lambda plan: (plan.origin, plan.trace.namespace, plan.trace.name))
    timelines = node_timelines(plans)
    exposures, conditions = compute_exposures(plans, timelines)
    pool_sizes: dict[str, int] = {}
    for environment in (trace.environment for trace in traces):
        pool_sizes[environment.pool] = max(pool_sizes.get(environment.pool, 0), environment.usable_nodes)
    timelines = mark_turnover(timelines, pool_sizes)
    return InputModel(
        plans=plans,
        exposures=exposures,
        conditions=conditions,
        imputed_shares=[
            float(exposure.integrate_tasks(plan, exposure.imputed).sum() / max(plan.task_seconds, 0.001))
            for plan, exposure in zip(plans, exposures, strict=True)
        ],
        timelines=timelines,
        pool_sizes=pool_sizes,
        nodes=cluster_size(impute_unseen_nodes(timelines, pool_sizes, Random(0))),
        imputer=LoadImputer(timelines),
    )
