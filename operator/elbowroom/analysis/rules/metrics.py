"""Runs the rules on task metrics. Each cause is removed from the run in turn, so that no second is counted twice."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.arrays import Mask
from elbowroom.analysis.finding import MAX_LISTED, Finding, Reason, sorted_executors
from elbowroom.analysis.rules.context import SYMPTOMS, RuleContext, RuleMatch, explained_stages
from elbowroom.analysis.rules.driver_time import driver_pauses
from elbowroom.analysis.rules.memory import gc_pressure, spill
from elbowroom.analysis.rules.partitions import few_partitions, large_partitions, tiny_tasks
from elbowroom.analysis.rules.shuffle_fetch import fetch_wait
from elbowroom.analysis.rules.skew import data_skew
from elbowroom.text import capitalised
from elbowroom.units import format_duration

# Causes come before their symptoms. Each rule looks only among the tasks that it is given.
_RULES: dict[Reason, Callable[[RuleContext, Mask], RuleMatch | None]] = {
    Reason.DATA_SKEW: data_skew,
    Reason.GC_PRESSURE: gc_pressure,
    Reason.SPILL: spill,
    Reason.TINY_TASKS: tiny_tasks,
    Reason.SHUFFLE_FETCH_WAIT: fetch_wait,
    Reason.LARGE_PARTITIONS: large_partitions,
    Reason.IDLE_CORES: few_partitions,
}
# These rules match one kind of stage at a time, because each kind needs its own advice.
_MAX_MATCHES = dict.fromkeys((Reason.TINY_TASKS, Reason.LARGE_PARTITIONS, Reason.IDLE_CORES), 3)
# Partitions that are too large for memory also make garbage and leave cores idle, so those findings merge with Spill.
# The merged finding is Spill if spilling has at least this share of the joint cost.
_MIN_SPILL_SHARE = {Reason.GC_PRESSURE: 1 / 3, Reason.LARGE_PARTITIONS: 1 / 4, Reason.IDLE_CORES: 1 / 4}
_MAX_EVIDENCE_LENGTH = 390
_PROBLEMS = {
    Reason.DATA_SKEW: "Data skew",
    Reason.GC_PRESSURE: "Garbage collection",
    Reason.SPILL: "Spilling to disk",
    Reason.TINY_TASKS: "Starting tiny tasks",
    Reason.SHUFFLE_FETCH_WAIT: "Waiting for shuffle blocks",
    Reason.LARGE_PARTITIONS: "Oversized partitions",
    Reason.IDLE_CORES: "Too few partitions",
}

_Costs = list[tuple[RuleMatch, float]]


def metric_findings(context: RuleContext, known: Sequence[Finding], threshold: float) -> list[Finding]:
    """Returns the findings that cost at least `threshold` seconds beyond what `known` explains."""
    table = context.table
    stage_ids = [stage.id for stage in table.stages]
    seconds = table.seconds - context.slowed_seconds
    saved = context.replay.saved(seconds) if context.slowed_seconds.any() else 0
    explained = {reason: np.isin(stage_ids, list(explained_stages(reason, known)))[table.stage] for reason in _RULES}
    # This comes first because a narrow stage does not explain the pause before it.
    pauses = driver_pauses(context, ~explained[Reason.IDLE_CORES], known)
    costs: _Costs = []
    for reason, rule in _RULES.items():
        for _ in range(_MAX_MATCHES.get(reason, 1)):
            if not (match := rule(context, ~explained[reason])):
                break
            fixed = seconds * (1 - match.removable)
            if (lost := context.replay.saved(fixed) - saved) < threshold:
                break
            costs.append((match, lost))
            seconds, saved = fixed, saved + lost
            for symptom in explained.keys() & {reason, *SYMPTOMS.get(reason, ())}:
                explained[symptom] |= match.removable > 0
            if reason is Reason.DATA_SKEW:  # Only for the skewed tasks: the others may lack memory by themselves.
                explained[Reason.GC_PRESSURE] |= match.tasks
                explained[Reason.SPILL] |= match.tasks
    findings = [_to_finding(context, match, lost) for match, lost in _merge_with_spill(context, costs)]
    return [*findings, pauses] if pauses else findings


def _merge_with_spill(context: RuleContext, costs: _Costs) -> _Costs:
    merged = {match.reason: (match, lost) for match, lost in reversed(costs)}
    rest = [(match, lost) for match, lost in costs if merged[match.reason][0] is not match]
    for reason, min_share in _MIN_SPILL_SHARE.items():
        if not {Reason.SPILL, reason} <= merged.keys():
            continue
        (spilling, spill_cost), (other, other_cost) = merged[Reason.SPILL], merged[reason]
        if context.worst_stage(spilling.removable)[0] == context.worst_stage(other.removable)[0]:
            cost = spill_cost + other_cost
            first, second = (spilling, other) if spill_cost >= min_share * cost else (other, spilling)
            evidence = f"{first.evidence} Also, {second.evidence}"
            both = replace(
                first,
                removable=1 - (1 - first.removable) * (1 - second.removable),
                tasks=first.tasks | second.tasks,
                evidence=evidence if len(evidence) <= _MAX_EVIDENCE_LENGTH else first.evidence,
            )
            merged[first.reason] = both, cost
            del merged[second.reason]
    return [*merged.values(), *rest]


def _to_finding(context: RuleContext, match: RuleMatch, lost: float) -> Finding:
    table, losses = context.table, context.stage_savings(match.removable)
    listed = np.argsort(-losses)[: np.count_nonzero(losses > 0)]
    executors = np.unique(table.executor[match.tasks])
    stages = list(dict.fromkeys(table.stages[number].id for number in listed))
    where = f" in {len(stages)} stages" if len(stages) > 1 else ""
    verdict = f"{_PROBLEMS[match.reason]}{where} cost about {format_duration(round(lost, 1))}."
    return Finding(
        reason=match.reason,
        executors=sorted_executors(table.executor_ids[number] for number in executors)[:MAX_LISTED],
        stages=sorted(stages[:MAX_LISTED]),
        lost_seconds=round(lost, 1),
        message=f"{verdict} {capitalised(match.evidence)}",
        advice=match.advice,
        settings=match.settings,
    )
