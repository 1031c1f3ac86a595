"""Puts the parts of the advice together."""

from datetime import UTC, datetime

from elbowroom.api.advice import AdvicePolicy, ClusterAdvice
from elbowroom.text import counted
from elbowroom.tuning.cluster.best_defaults import best_defaults
from elbowroom.tuning.cluster.demand import namespace_uses
from elbowroom.tuning.cluster.losses import job_losses, problems, slow_nodes
from elbowroom.tuning.cluster.workload import Workload


def advice_for(workload: Workload, settings: AdvicePolicy) -> ClusterAdvice:
    if not (runs := workload.runs):
        return ClusterAdvice(message="There is too little history to advise on: no run has ended.")
    return ClusterAdvice(
        message=f"From {counted(len(runs), 'run')} of {counted(len({one.job for one in runs}), 'job')}.",
        runs=len(runs),
        since=datetime.fromtimestamp(int(min(one.usage.started for one in runs)), UTC),
        until=datetime.fromtimestamp(int(max(one.usage.started + one.usage.seconds for one in runs)), UTC),
        losses=job_losses(runs),
        defaults=best_defaults(workload, settings.max_loss_percent),
        namespaces=namespace_uses(runs, settings.prices),
        slow_nodes=slow_nodes(runs),
        problems=problems(runs),
    )
