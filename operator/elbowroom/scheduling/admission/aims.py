"""What a job is tuned for, by its annotations, its policy and its nodes."""

from collections.abc import Iterable

from elbowroom.api.applications.application import Application
from elbowroom.api.core import Node, quantity
from elbowroom.api.policy import PolicySpec
from elbowroom.api.tuning import Objective
from elbowroom.scheduling.placement.fit import may_run_on
from elbowroom.units import MIB

_LEFT_BY_DAEMONS = 0.9


def aim_of(application: Application, policy: PolicySpec, nodes: Iterable[Node] = ()) -> Objective:
    usable = [node.status.allocatable for node in nodes if may_run_on(node, application.constraints)]
    cpus, memory = (max((quantity(one, of) for one in usable), default=0) for of in ("cpu", "memory"))
    sizing = application.sizing
    request_per_core = 1 if isinstance(sizing, str) else max(sizing.cpu_request / sizing.cores, 0.001)
    return Objective(
        goal=application.user_annotations.goal or policy.tuning.goal,
        deadline_seconds=application.user_annotations.deadline_seconds or None,
        bounds=policy.tuning.bounds,
        max_trials=policy.tuning.max_trials,
        node_cores=round(_LEFT_BY_DAEMONS * cpus / request_per_core, 1) or None,
        node_memory=round(_LEFT_BY_DAEMONS * memory / MIB) or None,
    )
