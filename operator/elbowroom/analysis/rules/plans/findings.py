"""Prices what the checks of plans find: one finding for each reason and kind, told by its worst case."""

from collections import defaultdict

import numpy as np

from elbowroom.analysis.advice import format_seconds
from elbowroom.analysis.arrays import StepFunction
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.plans.joins import cross_joins, large_broadcasts, shuffled_joins
from elbowroom.analysis.rules.plans.match import Interval, PlanMatch, StageTasks
from elbowroom.analysis.rules.plans.small_files import small_files
from elbowroom.text import counted

_CHECKS = (small_files, large_broadcasts, shuffled_joins, cross_joins)
_LEAST_SECONDS = 1.5  # A cold JVM spends as much on a query of any plan.


def plan_findings(case: Case) -> list[Finding]:
    tasks = StageTasks(case.work)
    groups: dict[tuple[Reason, str], list[PlanMatch]] = defaultdict(list)
    for check in _CHECKS:
        for waste in check(tasks):
            groups[waste.reason, waste.kind].append(waste)
    findings = [_priced(case, tasks, group) for group in groups.values()]
    return [one for one in findings if one.lost_seconds >= _LEAST_SECONDS]


def _priced(case: Case, tasks: StageTasks, group: list[PlanMatch]) -> Finding:
    removed = np.zeros(len(tasks.seconds))
    for rows, seconds in (removal for waste in group for removal in waste.removals):
        removed[rows] += seconds
    lost = case.saved(np.maximum(tasks.seconds - removed, 0))
    lost += _held_up(tasks, [pause for waste in group for pause in waste.pauses])
    group = sorted(group, key=lambda waste: -_weight(case, waste))
    worst = group[0]
    cost = f"With {counted(len(group) - 1, f'more such {worst.kind}')}, that" if len(group) > 1 else "That"
    return Finding(
        reason=worst.reason,
        executors=[],
        stages=list(dict.fromkeys(stage for waste in group for stage in waste.stages)),
        lost_seconds=round(lost, 1),
        message=f"{worst.evidence}. {cost} cost about {format_seconds(lost)}.",
        advice=worst.advice,
        subject=worst.subject or None,
    )


def _held_up(tasks: StageTasks, pauses: list[Interval]) -> float:
    """For how long the driver was at any of them, while no task ran."""
    apart, reached = [], tasks.work.run.started
    for began, ended in sorted(pauses):
        if (ended := min(ended, tasks.work.run.ended)) > (began := max(began, reached)):
            apart.append((began, reached := ended))
    if not apart:
        return 0
    beginnings, ends = np.array(apart).T
    running = StepFunction.of(tasks.work.launched, tasks.work.finished)
    busy = StepFunction(running.moments, running.counts.clip(max=1))
    return float((ends - beginnings - busy.summed_to(ends) + busy.summed_to(beginnings)).sum())


def _weight(case: Case, waste: PlanMatch) -> float:
    """Cheaper than a replay for each, and enough to pick the worst."""
    on_tasks = sum(float(seconds.sum() / case.shapes.slots[rows[0]]) for rows, seconds in waste.removals if len(rows))
    return on_tasks + sum(ended - began for began, ended in waste.pauses)
