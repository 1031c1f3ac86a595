"""Runs the rules on SQL plans, and estimates the cost of what they find. The worst match describes a finding."""

from collections import defaultdict

import numpy as np

from elbowroom.analysis.finding import Finding, Reason
from elbowroom.analysis.rules.context import Interval, PlanMatch, RuleContext
from elbowroom.analysis.rules.plans.commits import slow_commits
from elbowroom.analysis.rules.plans.exploding_joins import exploding_joins
from elbowroom.analysis.rules.plans.joins import cross_joins, large_broadcasts, shuffled_joins
from elbowroom.analysis.rules.plans.repeated_scans import repeated_scans
from elbowroom.analysis.rules.plans.small_files import small_files
from elbowroom.analysis.tasks import TaskTable
from elbowroom.units import format_duration

_RULES = (small_files, large_broadcasts, shuffled_joins, cross_joins, exploding_joins, repeated_scans, slow_commits)
_MIN_SECONDS = 1.5  # A cold JVM spends as much on a query with any plan.
_MIN_NAMED_SHARE = 0.01  # Of the worst match's cost.
_PROBLEMS = {
    Reason.SMALL_FILES: "Small files",
    Reason.LARGE_BROADCAST: "Broadcasting too much data",
    Reason.MISSED_BROADCAST: "Shuffling instead of broadcasting",
    Reason.MISSING_STATISTICS: "Missing table statistics",
    Reason.CROSS_JOIN: "Cross-joining",
    Reason.EXPLODING_JOIN: "Multiplying rows",
    Reason.REPEATED_SCAN: "Reading the same input again",
    Reason.SLOW_COMMIT: "Committing",
}


def plan_findings(context: RuleContext) -> list[Finding]:
    groups: dict[tuple[Reason, str], list[PlanMatch]] = defaultdict(list)
    for rule in _RULES:
        for match in rule(context):
            groups[match.reason, match.operation].append(match)
    findings = [_to_finding(context, matches) for matches in groups.values()]
    return [finding for finding in findings if finding.lost_seconds >= _MIN_SECONDS]


def _to_finding(context: RuleContext, matches: list[PlanMatch]) -> Finding:
    table = context.table
    saved = np.zeros(len(table.tasks))
    for rows, seconds in (savings for match in matches for savings in match.savings):
        saved[rows] += seconds
    lost = context.replay.saved(np.maximum(table.seconds - saved, 0)) if saved.any() else 0
    lost += _seconds_without_tasks(table, [interval for match in matches for interval in match.driver_work])
    ranked = sorted(((_rough_cost(table, match), match) for match in matches), key=lambda pair: -pair[0])
    highest, worst = ranked[0]
    matches = [match for cost, match in ranked if cost >= _MIN_NAMED_SHARE * highest]
    where = f" in {len(matches)} {worst.operation}s" if len(matches) > 1 else ""
    return Finding(
        reason=worst.reason,
        executors=[],
        stages=list(dict.fromkeys(stage for match in matches for stage in match.stages)),
        lost_seconds=round(lost, 1),
        message=f"{_PROBLEMS[worst.reason]}{where} cost about {format_duration(round(lost, 1))}. {worst.evidence}.",
        advice=worst.advice,
        settings=worst.settings,
        subject=worst.subject or None,
    )


def _seconds_without_tasks(table: TaskTable, intervals: list[Interval]) -> float:
    """Returns the time within any of the intervals during which no task ran."""
    disjoint, reached = [], table.run.started
    for began, ended in sorted(intervals):
        if (ended := min(ended, table.run.ended)) > (began := max(began, reached)):
            disjoint.append((began, reached := ended))
    if not disjoint:
        return 0
    begins, ends = np.array(disjoint).T
    return float((ends - begins - table.running.where_positive().integral(begins, ends)).sum())


def _rough_cost(table: TaskTable, match: PlanMatch) -> float:
    """Estimates a cost without a replay, which is good enough to pick the worst match."""
    in_tasks = sum(float(seconds.sum() / table.stage_slots[rows[0]]) for rows, seconds in match.savings if len(rows))
    return in_tasks + sum(ended - began for began, ended in match.driver_work)
