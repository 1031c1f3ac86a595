"""Turns slowed executors into findings for people, costliest first."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from elbowroom.diagnose.causes import Slowed
from elbowroom.diagnose.findings import Finding, Reason
from elbowroom.spark.records import Run
from elbowroom.units import format_duration

LEAST_LOST_SECONDS = 5.0
_NAMED_EXECUTORS = 4

_ADVICE = {
    Reason.CPU_CONTENTION: (
        "Request as much CPU as the executors use (spec.executor.coreRequest), limit the neighbour, "
        "or let a Steer policy move them."
    ),
    Reason.CPU_LIMIT_THROTTLING: "Raise spec.executor.coreLimit to the executors' cores, or remove it.",
}


def explain(run: Run, slowed: Sequence[Slowed], *, name_other_namespaces: bool = False) -> list[Finding]:
    """One finding for each reason and, where that is the cause, each node."""
    groups: dict[tuple[Reason, str | None], list[Slowed]] = defaultdict(list)
    for one in slowed:
        groups[one.reason, one.around.node if one.around and one.reason is Reason.CPU_CONTENTION else None].append(one)
    findings = (_finding(run, group, node, name_other_namespaces) for (_, node), group in groups.items())
    worth_telling = (finding for finding in findings if finding.lost_seconds >= LEAST_LOST_SECONDS)
    return sorted(worth_telling, key=lambda finding: -finding.lost_seconds)


def _finding(run: Run, group: list[Slowed], node: str | None, name_other_namespaces: bool) -> Finding:
    spells = [one.spell for one in group]
    worst = max(group, key=lambda one: one.spell.lost_task_seconds)
    executors = sorted({spell.executor for spell in spells}, key=lambda executor: (len(executor), executor))
    # Spark spreads tasks over every slot, so the run is later by the lost task time over all of them.
    lost = sum(spell.lost_task_seconds / _slots_at(run, spell.ended) for spell in spells)
    slowdown = sum(spell.task_seconds for spell in spells) / sum(s.task_seconds / s.slowdown for s in spells)
    began = datetime.fromtimestamp(min(spell.began for spell in spells), UTC)
    cause, neighbour = _cause(worst, name_other_namespaces)
    return Finding(
        reason=worst.reason,
        executors=executors,
        stages=sorted({spell.stage for spell in spells}),
        lost_seconds=round(lost, 1),
        message=(
            f"{_listed(executors)}{f' on {node}' if node else ''} ran {slowdown:.1f}x slower "
            f"from {began:%H:%M:%S} UTC and cost about {format_duration(lost)}. {cause}"
        ),
        advice=_ADVICE[worst.reason],
        node=node,
        neighbour=neighbour,
    )


def _cause(slowed: Slowed, name_other_namespaces: bool) -> tuple[str, str | None]:
    spell, crowd = slowed.spell, slowed.crowding
    if slowed.reason is Reason.CPU_LIMIT_THROTTLING:
        return f"Its pod's own CPU limit is {slowed.cpu_limit:g} cores.", None
    if not (crowd and slowed.around):
        usual = f"{spell.usual_share:.0%} elsewhere in the stage" if spell.compared else "about 90% for such work"
        return (
            f"Tasks were on a CPU {spell.share:.0%} of the time, against {usual}. "
            "Without node statistics, a neighbour is the likely cause but cannot be named."
        ), None
    of_node = f"of the node's {crowd.capacity:g} {'core' if crowd.capacity == 1 else 'cores'}"
    if not (pod := crowd.neighbour):
        return f"Other work took {crowd.other_cores:.1f} {of_node}; no one pod stands out.", None
    if pod.namespace != slowed.around.namespace and not name_other_namespaces:
        return f"Likely neighbour: a pod in another namespace ({pod.cores:.1f} {of_node}).", None
    name = f"{pod.namespace}/{pod.name}"
    return f"Likely neighbour: pod {name} ({pod.cores:.1f} {of_node}).", name


def _slots_at(run: Run, moment: float) -> int:
    alive = (one for one in run.executors if (one.added or 0) <= moment <= (one.removed or moment))
    return sum(executor.cores for executor in alive) or 1


def _listed(executors: list[str]) -> str:
    if len(executors) > _NAMED_EXECUTORS:
        return f"{len(executors)} executors"
    return f"executor{'s' if len(executors) > 1 else ''} {', '.join(executors)}"
