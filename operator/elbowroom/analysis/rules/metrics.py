"""Findings from task metrics. Causes are taken out of the run one by one, so that no second is counted twice."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.arrays import Mask
from elbowroom.analysis.breakdown.replay import interference_seconds
from elbowroom.analysis.finding import MAX_LISTED, SYMPTOMS, Finding, Reason, explained_stages
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.driver_time import driver_pauses
from elbowroom.analysis.rules.match import RuleMatch, worst_stage
from elbowroom.analysis.rules.memory import gc_pressure, spill
from elbowroom.analysis.rules.partitions import few_partitions, large_partitions, tiny_tasks
from elbowroom.analysis.rules.skew import data_skew
from elbowroom.text import counted
from elbowroom.units import format_duration

# Causes before their symptoms. Each check looks among the tasks that it is given.
_CHECKS: dict[Reason, Callable[[Case, Mask], RuleMatch | None]] = {
    Reason.DATA_SKEW: data_skew,
    Reason.GC_PRESSURE: gc_pressure,
    Reason.SPILL: spill,
    Reason.TINY_TASKS: tiny_tasks,
    Reason.LARGE_PARTITIONS: large_partitions,
    Reason.IDLE_CORES: few_partitions,
}
_NAMED_SHARE = 0.05  # Of the worst stage's loss.
_LONGEST_EVIDENCE = 390
# Partitions too large for memory also make garbage and leave cores idle. From this share, spill names the problem.
_SPILL_LEADS = {Reason.GC_PRESSURE: 1 / 3, Reason.LARGE_PARTITIONS: 1 / 4, Reason.IDLE_CORES: 1 / 4}


def metric_findings(case: Case, known: Sequence[Finding], least_seconds: float) -> list[Finding]:
    """What `known` leaves unexplained."""
    work = case.work
    stage_ids = np.array([one.id for one in work.stages])[work.stage]
    periods = [period for one in known for period in one.periods]
    seconds = (work.seconds - interference_seconds(work, periods)).clip(min=0) if periods else work.seconds
    saved = case.saved(seconds) if periods else 0
    explained = {reason: np.isin(stage_ids, list(explained_stages(reason, known))) for reason in _CHECKS}
    priced: dict[Reason, tuple[RuleMatch, float]] = {}
    for reason, check in _CHECKS.items():
        if not (suspect := check(case, ~explained[reason])):
            continue
        mended = seconds * (1 - suspect.removable)
        if (lost := case.saved(mended) - saved) < least_seconds:
            continue
        priced[reason] = suspect, lost
        seconds, saved = mended, saved + lost
        for symptom in explained.keys() & SYMPTOMS.get(reason, ()):
            explained[symptom] |= suspect.removable > 0
        if reason is Reason.DATA_SKEW:  # The other tasks of its stage may lack memory on their own account.
            explained[Reason.GC_PRESSURE] |= suspect.tasks
            explained[Reason.SPILL] |= suspect.tasks
    found = [_finding(case, suspect, lost) for suspect, lost in _with_spill_told_once(case, priced)]
    # A narrow stage does not explain the pause before it.
    pauses = driver_pauses(case, ~np.isin(stage_ids, list(explained_stages(Reason.IDLE_CORES, known))))
    return [*found, pauses] if pauses else found


def _with_spill_told_once(case: Case, priced: dict[Reason, tuple[RuleMatch, float]]) -> list[tuple[RuleMatch, float]]:
    told = dict(priced)
    for reason, share in _SPILL_LEADS.items():
        if not {Reason.SPILL, reason} <= told.keys():
            continue
        (spilling, spilled), (other, lost) = told[Reason.SPILL], told[reason]
        if worst_stage(case.work, spilling.removable)[0] == worst_stage(case.work, other.removable)[0]:
            first, second = (spilling, other) if spilled >= share * (spilled + lost) else (other, spilling)
            evidence = f"{first.evidence} Also, {second.evidence}"
            both = replace(
                first,
                removable=1 - (1 - first.removable) * (1 - second.removable),
                tasks=first.tasks | second.tasks,
                evidence=evidence if len(evidence) <= _LONGEST_EVIDENCE else first.evidence,
            )
            told[first.reason] = both, spilled + lost
            del told[second.reason]
    return list(told.values())


def _finding(case: Case, suspect: RuleMatch, lost: float) -> Finding:
    work = case.work
    losses = np.bincount(work.stage, suspect.removable * work.seconds)
    telling = [number for number in np.argsort(-losses) if losses[number] >= _NAMED_SHARE * losses.max()]
    at_fault = np.flatnonzero(suspect.tasks & np.isin(work.stage, telling))
    executors = {work.tasks[row].executor for row in at_fault}
    stages = list(dict.fromkeys(work.stages[number].id for number in telling))
    who = f"With {counted(len(stages) - 1, 'other stage')} like it, that" if len(stages) > 1 else "That"
    return Finding(
        reason=suspect.reason,
        executors=sorted(executors, key=lambda executor: (len(executor), executor))[:MAX_LISTED],
        stages=sorted(stages[:MAX_LISTED]),
        lost_seconds=round(lost, 1),
        message=f"{suspect.evidence} {who} cost about {format_duration(round(lost, 1))}.",
        advice=suspect.advice,
    )
