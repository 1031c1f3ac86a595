"""Turns slowed executors into findings for people, costliest first."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean

from elbowroom.analysis.finding import INTERFERENCE, Diagnosis, Finding, Reason, SlowdownPeriod
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.names import ResourceKind
from elbowroom.spark.run import Run
from elbowroom.units import format_duration, format_size

# An executor's loss is worth telling from this share of the time in which tasks ran, within these bounds.
_TOLD_SHARE = 0.1
_TOLD_SECONDS = (1.0, 5.0)
_NEGLIGIBLE_SHARE = 0.01
_TOLD_EARLY_SECONDS = 4.0  # While it is going on, since it will cost more.
_NAMED_EXECUTORS = 4
_MOST_PERIODS = 100

_ADVICE = {
    Reason.CPU_CONTENTION: (
        "Request as much CPU as the executors use (spec.executor.coreRequest), limit the neighbour, "
        "or let a Steer policy move them."
    ),
    Reason.MEMORY_CONTENTION: (
        "The node had no memory left to cache files. Raise spec.executor.memoryOverhead, or have the neighbour "
        "request what it uses."
    ),
    Reason.DISK_CONTENTION: "Give the executors a disk of their own (a spark-local-dir- volume), or other nodes.",
    Reason.NETWORK_CONTENTION: "Keep the executors and the neighbour on different nodes, or cap its bandwidth.",
    Reason.CPU_LIMIT_THROTTLING: "Raise spec.executor.coreLimit to the executors' cores, or remove it.",
}

FindingKey = tuple[str | None, str | None]


def finding_key(slowed: SlowdownInterval) -> FindingKey:
    """There is one finding for each reason and, where that is the cause, each node."""
    return slowed.reason, slowed.around.node if slowed.around and slowed.reason in INTERFERENCE else None


def reportable(run: Run, slowed: Sequence[SlowdownInterval]) -> list[SlowdownInterval]:
    if not slowed:
        return []
    span = max(task.finished for task in run.tasks) - min(task.launched for task in run.tasks)
    least = max(min(_TOLD_SHARE * span, _TOLD_SECONDS[1]), _TOLD_SECONDS[0], _NEGLIGIBLE_SHARE * span)
    lost: dict[tuple[str, Reason | None], float] = defaultdict(float)
    for one in slowed:
        lost[one.executor, one.reason] += one.lost_task_seconds / one.slots
    going_on = {(one.executor, one.reason) for one in slowed if one.is_open and not run.complete}
    told = {
        key for key, seconds in lost.items() if seconds >= min(least, _TOLD_EARLY_SECONDS if key in going_on else least)
    }
    return [one for one in slowed if (one.executor, one.reason) in told]


def interference_findings(
    run: Run,
    slowed: Sequence[SlowdownInterval],
    *,
    name_other_namespaces: bool = False,
    application_kind: ResourceKind | None = None,
) -> Diagnosis:
    groups: dict[FindingKey, list[SlowdownInterval]] = defaultdict(list)
    for one in reportable(run, slowed):
        groups[finding_key(one)].append(one)
    findings = [
        _finding(run, group, Reason(reason), node, name_other_namespaces)
        for (reason, node), group in groups.items()
        if reason
    ]
    findings.sort(key=lambda finding: -finding.lost_seconds)
    return Diagnosis(findings, _inconclusive(run, groups[None, None]))


def _finding(
    run: Run, group: list[SlowdownInterval], reason: Reason, node: str | None, name_other_namespaces: bool
) -> Finding:
    periods = [_period(run, one) for one in sorted(group, key=lambda one: -one.lost_task_seconds)]
    lost = sum(period.lost_seconds for period in periods)
    telling = max(group, key=lambda one: (bool(one.neighbour), one.is_measured, one.lost_task_seconds))
    cause, neighbour = _cause(telling, name_other_namespaces)
    return Finding(
        reason=reason,
        executors=_executors(group),
        stages=sorted({stage for one in group for stage in one.stages}),
        lost_seconds=round(lost, 1),
        message=f"{_ran_slower(group, node)} and cost about {format_duration(max(lost, 1))}. {cause}",
        advice=_ADVICE[reason],
        confidence=round(fmean([one.confidence for one in group], [one.task_seconds for one in group]), 2),
        slowdown=round(_slowdown(group), 2),
        node=node,
        neighbour=neighbour,
        measured=telling.is_measured,
        periods=periods[:_MOST_PERIODS],
    )


def _inconclusive(run: Run, group: list[SlowdownInterval]) -> str | None:
    if run.tasks and all(task.cpu_seconds is None for task in run.tasks):
        return "there are no CPU times, which Spark records from 2.1"
    if not group:
        return None
    evidence = "node statistics do not" if any(one.is_measured for one in group) else "task metrics alone cannot"
    return f"{_ran_slower(group, None)}, but {evidence} tell a neighbour from a slow service or the job's own waits"


def _period(run: Run, slowed: SlowdownInterval) -> SlowdownPeriod:
    alive = (one for one in run.executors if (one.added or 0) <= slowed.ended <= (one.removed or slowed.ended))
    cores = {executor.id: executor.cores for executor in alive}
    # Spark spreads tasks over every slot, so the run is later by the lost task time over all of them.
    part = cores[slowed.executor] / sum(cores.values()) if cores.get(slowed.executor) else 1 / (len(cores) or 1)
    return SlowdownPeriod(
        executor=slowed.executor,
        began=round(slowed.began, 3),
        ended=round(slowed.ended, 3),
        confidence=round(slowed.confidence, 2),
        slowdown=round(slowed.slowdown, 2),
        lost_seconds=round(slowed.lost_task_seconds / slowed.slots * part, 2),
    )


def _cause(slowed: SlowdownInterval, name_other_namespaces: bool) -> tuple[str, str | None]:
    around, neighbour = slowed.around, slowed.neighbour
    if slowed.reason is Reason.CPU_LIMIT_THROTTLING:
        return (
            f"Its pod reached its own CPU limit{f' of {slowed.cpu_limit:g} cores' if slowed.cpu_limit else ''}.",
            None,
        )
    if not (around and around.usage and slowed.is_measured):
        lack = "has no statistics for that time yet" if around and around.usage else "gave no statistics"
        why = f"The node {lack}" if around else "A log has no node statistics"
        return f"Tasks were on a CPU {slowed.share:.0%} of the time. {why}, so no neighbour is named.", None
    if not neighbour:
        return "No one pod on the node stands out.", None
    cores = around.usage.cores
    use = {
        Reason.CPU_CONTENTION: f"{neighbour.use:.1f} of the node's {cores:g} {'core' if cores == 1 else 'cores'}",
        Reason.MEMORY_CONTENTION: f"{neighbour.use / around.usage.memory_bytes:.0%} of the node's memory",
        Reason.DISK_CONTENTION: f"{format_size(round(neighbour.use, -5))}B/s of disk traffic",
        Reason.NETWORK_CONTENTION: f"receiving {format_size(round(neighbour.use, -5))}B/s",
    }[slowed.reason or Reason.CPU_CONTENTION]
    if not (name_other_namespaces or neighbour.pod.startswith(f"{around.namespace}/")):
        return f"Likely neighbour: a pod in another namespace ({use}).", None
    return f"Likely neighbour: pod {neighbour.pod} ({use}).", neighbour.pod


def _ran_slower(group: list[SlowdownInterval], node: str | None) -> str:
    executors, began = _executors(group), datetime.fromtimestamp(min(one.began for one in group), UTC)
    who = f"executor{'s' if len(executors) > 1 else ''} {', '.join(executors)}"
    who = f"{len(executors)} executors" if len(executors) > _NAMED_EXECUTORS else who
    return f"{who}{f' on {node}' if node else ''} ran {_slowdown(group):.1f}x slower from {began:%H:%M:%S} UTC"


def _executors(group: list[SlowdownInterval]) -> list[str]:
    return sorted({one.executor for one in group}, key=lambda executor: (len(executor), executor))


def _slowdown(group: list[SlowdownInterval]) -> float:
    return sum(one.task_seconds for one in group) / sum(one.task_seconds - one.lost_task_seconds for one in group)
