"""Turns slowdown intervals into findings."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean

from elbowroom.analysis.advice import ManifestFields, manifest_fields
from elbowroom.analysis.finding import INTERFERENCE, Diagnosis, Finding, Reason, SlowdownPeriod, sorted_executors
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.names import ResourceKind
from elbowroom.spark.run import Run
from elbowroom.text import capitalised
from elbowroom.units import format_duration, format_size

# An executor's loss is reported from this share of the time in which tasks ran, within these bounds.
_REPORTED_SHARE = 0.1
_REPORTED_SECONDS = (1.0, 5.0)
_NEGLIGIBLE_SHARE = 0.01
_ONGOING_REPORTED_SECONDS = 4.0  # While the slowdown continues, because it will cost more.
_MAX_NAMED_EXECUTORS = 4
_MAX_PERIODS = 100

_ADVICE = {
    Reason.CPU_CONTENTION: (
        "Request as much CPU as the executors use ({executor.core_request}), limit the neighbour, "
        "or let a Steer policy move them."
    ),
    Reason.MEMORY_CONTENTION: (
        "The node had no memory left to cache files. Raise {executor.memory_overhead}, or have the neighbour "
        "request what it uses."
    ),
    Reason.DISK_CONTENTION: "Give the executors their own disk (a spark-local-dir- volume), or other nodes.",
    Reason.NETWORK_CONTENTION: "Keep the neighbour off the executors' nodes, or cap its bandwidth.",
    Reason.CPU_LIMIT_THROTTLING: "Raise {executor.core_limit} to the executors' cores, or remove it.",
}

FindingKey = tuple[str | None, str | None]


def interference_findings(
    run: Run,
    intervals: Sequence[SlowdownInterval],
    *,
    name_other_namespaces: bool = False,
    application_kind: ResourceKind | None = None,
) -> Diagnosis:
    """Returns the findings, costliest first. A neighbour in another namespace is named only if that is allowed."""
    groups: dict[FindingKey, list[SlowdownInterval]] = defaultdict(list)
    for interval in reportable(run, intervals):
        groups[finding_key(interval)].append(interval)
    fields = manifest_fields(run, application_kind)
    findings = [
        _finding(run, group, Reason(reason), node, name_other_namespaces, fields)
        for (reason, node), group in groups.items()
        if reason
    ]
    findings.sort(key=lambda finding: -finding.lost_seconds)
    return Diagnosis(findings, _inconclusive(run, groups[None, None]))


def reportable(run: Run, intervals: Sequence[SlowdownInterval]) -> list[SlowdownInterval]:
    """Returns the intervals of the executors that lost enough time to be reported."""
    if not intervals:
        return []
    span = max(task.finished for task in run.tasks) - min(task.launched for task in run.tasks)
    threshold = max(min(_REPORTED_SHARE * span, _REPORTED_SECONDS[1]), _REPORTED_SECONDS[0], _NEGLIGIBLE_SHARE * span)
    lost: dict[tuple[str, Reason | None], float] = defaultdict(float)
    for interval in intervals:
        lost[interval.executor, interval.reason] += interval.lost_task_seconds / interval.slots
    ongoing = {(interval.executor, interval.reason) for interval in intervals if interval.is_open and not run.complete}
    reported = {
        key
        for key, seconds in lost.items()
        if seconds >= min(threshold, _ONGOING_REPORTED_SECONDS if key in ongoing else threshold)
    }
    return [interval for interval in intervals if (interval.executor, interval.reason) in reported]


def finding_key(interval: SlowdownInterval) -> FindingKey:
    """Identifies an interval's finding. There is one for each reason and, for interference, each node."""
    evidence = interval.node_evidence
    return interval.reason, evidence.node if evidence and interval.reason in INTERFERENCE else None


def _finding(
    run: Run,
    group: list[SlowdownInterval],
    reason: Reason,
    node: str | None,
    name_other_namespaces: bool,
    fields: ManifestFields,
) -> Finding:
    periods = [_period(run, interval) for interval in sorted(group, key=lambda interval: -interval.lost_task_seconds)]
    lost = sum(period.lost_seconds for period in periods)
    best_evidence = max(
        group, key=lambda interval: (bool(interval.neighbour), interval.is_measured, interval.lost_task_seconds)
    )
    cause, neighbour = _cause(best_evidence, name_other_namespaces)
    return Finding(
        reason=reason,
        executors=_executors(group),
        stages=sorted({stage for interval in group for stage in interval.stages}),
        lost_seconds=round(lost, 1),
        message=f"{capitalised(_ran_slower(group, node))}, which cost about {format_duration(max(lost, 1))}. {cause}",
        advice=_ADVICE[reason].format(executor=fields.executor),
        confidence=round(
            fmean([interval.confidence for interval in group], [interval.task_seconds for interval in group]), 2
        ),
        slowdown=round(_slowdown(group), 2),
        node=node,
        neighbour=neighbour,
        measured=best_evidence.is_measured,
        periods=periods[:_MAX_PERIODS],
    )


def _inconclusive(run: Run, group: list[SlowdownInterval]) -> str | None:
    if run.tasks and all(task.cpu_seconds is None for task in run.tasks):
        return "there are no CPU times, which Spark records from version 2.1"
    if not group:
        return None
    evidence = "node statistics" if any(interval.is_measured for interval in group) else "task metrics alone"
    return f"{_ran_slower(group, None)}, but {evidence} do not show whether a neighbour or a slow service caused it"


def _period(run: Run, interval: SlowdownInterval) -> SlowdownPeriod:
    ended = interval.ended
    alive = (executor for executor in run.executors if (executor.added or 0) <= ended <= (executor.removed or ended))
    cores = {executor.id: executor.cores for executor in alive}
    # Spark spreads tasks over every slot, so the run is later by the lost task time over all of them.
    part = cores[interval.executor] / sum(cores.values()) if cores.get(interval.executor) else 1 / (len(cores) or 1)
    return SlowdownPeriod(
        executor=interval.executor,
        began=round(interval.began, 3),
        ended=round(interval.ended, 3),
        confidence=round(interval.confidence, 2),
        slowdown=round(interval.slowdown, 2),
        lost_seconds=round(interval.lost_task_seconds / interval.slots * part, 2),
    )


def _cause(interval: SlowdownInterval, name_other_namespaces: bool) -> tuple[str, str | None]:
    node_evidence, neighbour = interval.node_evidence, interval.neighbour
    if interval.reason is Reason.CPU_LIMIT_THROTTLING:
        limit = f" of {interval.cpu_limit:g} cores" if interval.cpu_limit else ""
        return f"Its pod reached its own CPU limit{limit}.", None
    if not (node_evidence and node_evidence.usage and interval.is_measured):
        lack = (
            "has no statistics for that time yet" if node_evidence and node_evidence.usage else "reported no statistics"
        )
        why = f"The node {lack}" if node_evidence else "An event log has no node statistics"
        return f"Tasks spent {interval.share:.0%} of their run time on a CPU. {why}, so no neighbour is named.", None
    if not neighbour:
        return "No single pod on the node stands out.", None
    cores = node_evidence.usage.cores
    use = {
        Reason.CPU_CONTENTION: f"{neighbour.use:.1f} of the node's {cores:g} {'core' if cores == 1 else 'cores'}",
        Reason.MEMORY_CONTENTION: f"{neighbour.use / node_evidence.usage.memory_bytes:.0%} of the node's memory",
        Reason.DISK_CONTENTION: f"{format_size(round(neighbour.use, -5))}B/s of disk traffic",
        Reason.NETWORK_CONTENTION: f"receiving {format_size(round(neighbour.use, -5))}B/s",
    }[interval.reason or Reason.CPU_CONTENTION]
    if not (name_other_namespaces or neighbour.pod.startswith(f"{node_evidence.namespace}/")):
        return f"Likely neighbour: a pod in another namespace ({use}).", None
    return f"Likely neighbour: pod {neighbour.pod} ({use}).", neighbour.pod


def _ran_slower(group: list[SlowdownInterval], node: str | None) -> str:
    executors, began = _executors(group), datetime.fromtimestamp(min(interval.began for interval in group), UTC)
    who = f"executor{'s' if len(executors) > 1 else ''} {', '.join(executors)}"
    who = f"{len(executors)} executors" if len(executors) > _MAX_NAMED_EXECUTORS else who
    return (
        f"{who}{f' on {node}' if node else ''} ran {_slowdown(group):.1f}x slower than normal from {began:%H:%M:%S} UTC"
    )


def _executors(group: list[SlowdownInterval]) -> list[str]:
    return sorted_executors(interval.executor for interval in group)


def _slowdown(group: list[SlowdownInterval]) -> float:
    return sum(interval.task_seconds for interval in group) / sum(
        interval.task_seconds - interval.lost_task_seconds for interval in group
    )
