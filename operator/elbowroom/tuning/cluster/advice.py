"""Puts the parts of the advice together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import median

import numpy as np

from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.finding import Reason
from elbowroom.api.advice import (
    AdvicePolicy,
    ClusterAdvice,
    JobWaste,
    NamespaceUsage,
    Prices,
    ResourceShare,
    SharedProblem,
    SlowNode,
)
from elbowroom.api.diagnosis import RunUsage
from elbowroom.prediction.numbers import rounded
from elbowroom.text import counted
from elbowroom.tuning.cluster.defaults import best_defaults
from elbowroom.tuning.cluster.history import HOUR, ClusterHistory, JobKey, UsageRecord, runs_by_job
from elbowroom.tuning.job.search_space import MIB_PER_CORE

# MERGED: Where core-hours were lost: by job, by node, and by problems that jobs share.

UNUSED_CORES = "UnusedCores"
_SLOW = 1.2
_LEAST_JOBS = 3
_MOSTLY = 0.5
_OF_DATA = (Reason.SMALL_FILES, Reason.MISSING_STATISTICS)


def _waste_by_job(runs: Sequence[UsageRecord]) -> list[JobWaste]:
    found = (_job_loss(job, its) for job, its in runs_by_job(runs).items())
    return sorted((one for one in found if one.causes), key=lambda one: -one.lost_core_hours)


def _job_loss(job: JobKey, runs: list[UsageRecord]) -> JobWaste:
    lost: defaultdict[str, float] = defaultdict(float)
    for run in runs:
        lost[UNUSED_CORES] += run.unexplained_idle()
        for loss, seconds in run.core_seconds_lost():
            lost[str(loss.reason)] += seconds
    return JobWaste(
        job=str(job),
        runs=len(runs),
        core_hours=rounded(sum(one.usage.core_seconds for one in runs) / HOUR),
        lost_core_hours=rounded(sum(lost.values()) / HOUR),
        causes={name: rounded(lost[name] / HOUR) for name in sorted(lost, key=lambda one: -lost[one]) if lost[name]},
    )


def _slow_nodes(runs: Sequence[UsageRecord]) -> list[SlowNode]:
    """Each job has one voice, or a frequent job with a fault of its own would condemn a node."""
    paces: defaultdict[str, defaultdict[JobKey, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for node, pace in run.usage.paces.items():
            paces[node][run.job].append(pace)
    found = []
    for node, its in sorted(paces.items()):
        usual = [median(one) for one in its.values()]
        if (slowed := sum(pace >= _SLOW for pace in usual)) >= _LEAST_JOBS and slowed > _MOSTLY * len(usual):
            found.append(SlowNode(node=node, slowed_jobs=slowed, jobs=len(usual), slowdown=round(median(usual), 2)))
    return sorted(found, key=lambda one: (-one.slowed_jobs, -one.slowdown))


def _shared_problems(runs: Sequence[UsageRecord]) -> list[SharedProblem]:
    lost: defaultdict[tuple[str, str], float] = defaultdict(float)
    reached: defaultdict[tuple[str, str], Counter[JobKey]] = defaultdict(Counter)
    for run in runs:
        costs = list(_problems_of(run))
        for problem, seconds in costs:
            lost[problem] += seconds
        for problem in dict(costs):
            reached[problem][run.job] += 1
    found = [
        SharedProblem(
            reason=reason,
            subject=subject,
            jobs=len(jobs),
            runs=jobs.total(),
            core_hours=rounded(lost[reason, subject] / HOUR),
            example=str(min(jobs)),
        )
        for (reason, subject), jobs in sorted(reached.items())
    ]
    return sorted(found, key=lambda one: (-one.jobs, -one.core_hours))


def _problems_of(run: UsageRecord) -> Iterator[tuple[tuple[str, str], float]]:
    usage = run.usage
    for loss, seconds in run.core_seconds_lost():
        if loss.reason in _OF_DATA:
            yield (str(loss.reason), loss.subject or f"files of {run.job}"), seconds
    if (idle := run.unexplained_idle()) > _MOSTLY * usage.core_seconds:
        yield (UNUSED_CORES, usage.sizing), idle
    if usage.unused_memory_seconds > _MOSTLY * usage.memory_seconds:
        yield (str(Reason.UNUSED_MEMORY), usage.sizing), usage.unused_memory_seconds * 1024 / MIB_PER_CORE


# MERGED: What each namespace used, and the quota and queue that its demand over time calls for.

_MIN_QUOTA_RUNS = 5
_HEADROOM = 1.2
_QUEUED_SHARE = 0.9
_AMOUNTS = {"cores": "cores", "memory_gib": "memory", "pods": "pods"}


def _usage_by_namespace(runs: Sequence[UsageRecord], prices: Prices | None) -> list[NamespaceUsage]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.job.namespace].append(run.usage)
    uses = (_use(namespace, usages, prices) for namespace, usages in sorted(grouped.items()))
    return sorted(uses, key=lambda one: -one.core_hours)


def _use(namespace: str, usages: list[RunUsage], prices: Prices | None) -> NamespaceUsage:
    cores, memory = sum(one.core_seconds for one in usages) / HOUR, sum(one.memory_seconds for one in usages) / HOUR
    quota = queue = None
    if len(usages) >= _MIN_QUOTA_RUNS:
        demands = {name: _peak_and_usual(usages, field) for name, field in _AMOUNTS.items()}
        quota = ResourceShare(**{name: _whole(_HEADROOM * peak) for name, (peak, _) in demands.items()})
        queue = ResourceShare(**{name: _whole(usual) for name, (_, usual) in demands.items()})
    return NamespaceUsage(
        namespace=namespace,
        runs=len(usages),
        core_hours=rounded(cores),
        memory_gib_hours=rounded(memory),
        cost=round(cores * prices.core_hour + memory * prices.gib_hour, 4) if prices else None,
        quota=quota,
        queue=queue,
    )


def _peak_and_usual(usages: list[RunUsage], field: str) -> tuple[float, float]:
    """A run counts at its own peak from start to end."""
    began, seconds, amounts = np.array([(one.started, one.seconds, getattr(one, field)) for one in usages], float).T
    ended = began + np.maximum(seconds, 0.001)
    demand, is_busy = StepFunction.of(began, ended, amounts), StepFunction.of(began, ended).counts[:-1] > 0
    levels, spans = demand.counts[:-1][is_busy], np.diff(demand.moments)[is_busy]
    usual = np.quantile(levels, _QUEUED_SHARE, weights=spans, method="inverted_cdf")
    return float(levels.max()), float(max(usual, amounts.max()))


def _whole(amount: float) -> int:
    return math.ceil(round(amount, 6))


def advice_for(workload: ClusterHistory, settings: AdvicePolicy) -> ClusterAdvice:
    if not (runs := workload.runs):
        return ClusterAdvice(message="There is too little history to advise on: no run has ended.")
    return ClusterAdvice(
        message=f"From {counted(len(runs), 'run')} of {counted(len({one.job for one in runs}), 'job')}.",
        runs=len(runs),
        since=datetime.fromtimestamp(int(min(one.usage.started for one in runs)), UTC),
        until=datetime.fromtimestamp(int(max(one.usage.started + one.usage.seconds for one in runs)), UTC),
        losses=_waste_by_job(runs),
        defaults=best_defaults(workload, settings.max_loss_percent),
        namespaces=_usage_by_namespace(runs, settings.prices),
        slow_nodes=_slow_nodes(runs),
        problems=_shared_problems(runs),
    )
