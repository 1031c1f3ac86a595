"""Advice for a whole cluster: wasted core-hours, shared problems, slow nodes, namespace quotas and better defaults."""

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
    RightSizingSavings,
    SharedProblem,
    SlowNode,
)
from elbowroom.api.diagnosis import RunUsage
from elbowroom.prediction.numbers import rounded
from elbowroom.text import counted
from elbowroom.tuning.cluster.defaults import best_defaults
from elbowroom.tuning.cluster.history import SECONDS_PER_HOUR, ClusterHistory, JobKey, UsageRecord, runs_by_job
from elbowroom.tuning.job.search_space import MIB_PER_CORE

UNUSED_CORES = "UnusedCores"
_DATA_PROBLEMS = (Reason.SMALL_FILES, Reason.MISSING_STATISTICS)  # Jobs that read the same data share these.

# A node is reported if most jobs there are this much slower than elsewhere, and at least this many. With fewer, the
# fault could be the jobs' own.
_SLOW_NODE_RATIO = 1.2
_MIN_SLOWED_JOBS = 3
_OVERSIZED_SHARE = 0.5  # A run's sizing is a problem if it leaves most of its cores or memory unused.
_MIN_QUOTA_RUNS = 5  # Fewer runs do not show how a namespace's runs overlap.
_QUOTA_HEADROOM = 1.2  # A quota rejects pods, so it stays above the highest demand seen.
_QUEUE_QUANTILE = 0.9  # A queue only delays jobs, so it covers the demand for this share of the busy time.


def advice_for(history: ClusterHistory, policy: AdvicePolicy) -> ClusterAdvice:
    if not (runs := history.runs):
        return ClusterAdvice(message="There is too little history to give advice: no run has finished.")
    prices = policy.prices
    return ClusterAdvice(
        message=f"This advice covers {counted(len(runs), 'run')} of {counted(len({run.job for run in runs}), 'job')}.",
        runs=len(runs),
        since=datetime.fromtimestamp(int(min(run.usage.started for run in runs)), UTC),
        until=datetime.fromtimestamp(int(max(run.usage.started + run.usage.seconds for run in runs)), UTC),
        losses=_waste_by_job(runs),
        defaults=best_defaults(history, policy.max_loss_percent),
        namespaces=_usage_by_namespace(runs, prices),
        right_sizing=RightSizingSavings.total((run.savings for run in runs), prices.core_hour if prices else None),
        slow_nodes=_slow_nodes(runs),
        problems=_shared_problems(runs),
    )


def _waste_by_job(runs: Sequence[UsageRecord]) -> list[JobWaste]:
    wastes = (_job_waste(job, job_runs) for job, job_runs in runs_by_job(runs).items())
    return sorted((waste for waste in wastes if waste.causes), key=lambda waste: -waste.lost_core_hours)


def _job_waste(job: JobKey, runs: list[UsageRecord]) -> JobWaste:
    lost: defaultdict[str, float] = defaultdict(float)
    for run in runs:
        lost[UNUSED_CORES] += run.unexplained_idle()
        for loss, core_seconds in run.core_seconds_lost():
            lost[str(loss.reason)] += core_seconds
    return JobWaste(
        job=str(job),
        runs=len(runs),
        core_hours=_hours(sum(run.usage.core_seconds for run in runs)),
        lost_core_hours=_hours(sum(lost.values())),
        causes={cause: _hours(lost[cause]) for cause in sorted(lost, key=lambda cause: -lost[cause]) if lost[cause]},
    )


def _slow_nodes(runs: Sequence[UsageRecord]) -> list[SlowNode]:
    """Finds the nodes that slow most jobs. Each job counts once, so that one frequent job cannot condemn a node."""
    slowdowns: defaultdict[str, defaultdict[JobKey, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for node, slowdown in run.usage.paces.items():
            slowdowns[node][run.job].append(slowdown)
    nodes = []
    for node, by_job in sorted(slowdowns.items()):
        medians = list(map(median, by_job.values()))
        slowed = sum(slowdown >= _SLOW_NODE_RATIO for slowdown in medians)
        if slowed >= _MIN_SLOWED_JOBS and 2 * slowed > len(medians):
            nodes.append(SlowNode(node=node, slowed_jobs=slowed, jobs=len(medians), slowdown=round(median(medians), 2)))
    return sorted(nodes, key=lambda node: (-node.slowed_jobs, -node.slowdown))


def _shared_problems(runs: Sequence[UsageRecord]) -> list[SharedProblem]:
    lost: defaultdict[tuple[str, str], float] = defaultdict(float)
    affected_runs: defaultdict[tuple[str, str], Counter[JobKey]] = defaultdict(Counter)
    for run in runs:
        costs = list(_problem_costs(run))
        for problem, core_seconds in costs:
            lost[problem] += core_seconds
        for problem in dict(costs):
            affected_runs[problem][run.job] += 1
    problems = [
        SharedProblem(
            reason=reason,
            subject=subject,
            jobs=len(by_job),
            runs=by_job.total(),
            core_hours=_hours(lost[reason, subject]),
            example=str(min(by_job)),
        )
        for (reason, subject), by_job in sorted(affected_runs.items())
    ]
    return sorted(problems, key=lambda problem: (-problem.jobs, -problem.core_hours))


def _problem_costs(run: UsageRecord) -> Iterator[tuple[tuple[str, str], float]]:
    """Yields the reason and subject of each problem that other jobs could share, with its cost in core-seconds."""
    usage = run.usage
    for loss, core_seconds in run.core_seconds_lost():
        if loss.reason in _DATA_PROBLEMS:
            yield (str(loss.reason), loss.subject or f"files of {run.job}"), core_seconds
    if (idle := run.unexplained_idle()) > _OVERSIZED_SHARE * usage.core_seconds:
        yield (UNUSED_CORES, usage.sizing), idle
    if usage.unused_memory_seconds > _OVERSIZED_SHARE * usage.memory_seconds:
        yield (str(Reason.UNUSED_MEMORY), usage.sizing), usage.unused_memory_seconds * 1024 / MIB_PER_CORE


def _usage_by_namespace(runs: Sequence[UsageRecord], prices: Prices | None) -> list[NamespaceUsage]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.job.namespace].append(run.usage)
    totals = (_namespace_usage(namespace, usages, prices) for namespace, usages in sorted(grouped.items()))
    return sorted(totals, key=lambda total: -total.core_hours)


def _namespace_usage(namespace: str, usages: list[RunUsage], prices: Prices | None) -> NamespaceUsage:
    core_hours = sum(usage.core_seconds for usage in usages) / SECONDS_PER_HOUR
    gib_hours = sum(usage.memory_seconds for usage in usages) / SECONDS_PER_HOUR
    quota = queue = None
    if len(usages) >= _MIN_QUOTA_RUNS:
        fields = {"cores": "cores", "memory_gib": "memory", "pods": "pods"}
        demands = {name: _peak_and_typical_demand(usages, field) for name, field in fields.items()}
        quota = ResourceShare(**{name: _ceil(_QUOTA_HEADROOM * peak) for name, (peak, _) in demands.items()})
        queue = ResourceShare(**{name: _ceil(typical) for name, (_, typical) in demands.items()})
    return NamespaceUsage(
        namespace=namespace,
        runs=len(usages),
        core_hours=rounded(core_hours),
        memory_gib_hours=rounded(gib_hours),
        cost=round(core_hours * prices.core_hour + gib_hours * prices.gib_hour, 4) if prices else None,
        quota=quota,
        queue=queue,
    )


def _peak_and_typical_demand(usages: list[RunUsage], field: str) -> tuple[float, float]:
    """Sums concurrent runs, each at its own peak throughout. The typical demand fits at least the largest run."""
    rows = [(usage.started, usage.seconds, getattr(usage, field)) for usage in usages]
    starts, seconds, amounts = np.array(rows, float).T
    ends = starts + np.maximum(seconds, 0.001)
    demand, is_busy = StepFunction.of(starts, ends, amounts), StepFunction.of(starts, ends).counts[:-1] > 0
    levels, durations = demand.counts[:-1][is_busy], np.diff(demand.moments)[is_busy]
    typical = np.quantile(levels, _QUEUE_QUANTILE, weights=durations, method="inverted_cdf")
    return float(levels.max()), float(max(typical, amounts.max()))


def _hours(seconds: float) -> float:
    return rounded(seconds / SECONDS_PER_HOUR)


def _ceil(amount: float) -> int:
    return math.ceil(round(amount, 6))
