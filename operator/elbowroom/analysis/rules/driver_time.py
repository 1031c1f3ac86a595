"""Long stretches in which the driver worked alone while it held executors."""

import numpy as np

from elbowroom.analysis import advice
from elbowroom.analysis.arrays import Mask, StepFunction
from elbowroom.analysis.breakdown.slots import slots_of
from elbowroom.analysis.finding import ALWAYS_REPORTED_SECONDS, MAX_LISTED, Finding, Reason
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.spark_conf import is_interactive_or_streaming
from elbowroom.analysis.stages import order_of
from elbowroom.api.conf.properties import is_enabled
from elbowroom.text import counted

# What Spark itself takes: before the first stage to start up and load classes, and otherwise to plan or commit.
_START_UP_SECONDS = 30
_PLANNING_SECONDS = 3
_LEAST_SECONDS = 10
_LEAST_SHARE = 0.3  # Of the run.


def driver_pauses(case: Case, among: Mask) -> Finding | None:
    """A pause belongs to the stage that follows it. The last belongs to the last stage."""
    run, work, order, slots = case.run, case.work, order_of(case.work), slots_of(case.work)
    by_start = np.argsort(order.submitted, kind="stable")
    unfinished = [one.submitted for one in run.stages if one.submitted and not one.completed]
    ends = np.minimum(np.append(order.submitted[by_start], run.ended), min(unfinished, default=np.inf))
    begins = np.append(run.started, np.maximum.accumulate(order.ended[by_start]))
    held = StepFunction(slots.moments, (slots.counts > 0).astype(float))
    lengths = (held.summed_to(ends) - held.summed_to(begins)).clip(min=0)
    stages = np.append(by_start, order.by_end[-1])
    lost = (lengths - np.append(_START_UP_SECONDS, np.full(len(by_start), _PLANNING_SECONDS))).clip(min=0)
    lost *= np.bincount(work.stage, among)[stages] > 0
    if lost.sum() < max(
        _LEAST_SECONDS, min(_LEAST_SHARE * run.seconds, ALWAYS_REPORTED_SECONDS)
    ) or is_interactive_or_streaming(run):
        return None
    longest = [int(pause) for pause in np.argsort(-lost)[:MAX_LISTED] if lost[pause]]
    worst, seconds, cost = longest[0], lengths[lost > 0].sum(), round(float(lost.sum()), 1)
    place = (
        f"{'after' if worst == len(by_start) else 'before'} {advice.stage_of_task(work, work.rows[stages[worst]][0])}"
    )
    idle = (slots.summed_to(ends) - slots.summed_to(begins))[lost > 0].sum() / seconds
    when = f"the longest stretch was {advice.format_seconds(lengths[worst])}, {place}" if len(longest) > 1 else place
    release = (
        ""
        if is_enabled(run.settings, "spark.dynamicAllocation.enabled")
        else (" If it must stay, set spec.dynamicAllocation.enabled to give the executors back meanwhile.")
    )
    return Finding(
        reason=Reason.IDLE_CORES,
        executors=[],
        stages=sorted({work.stages[stages[pause]].id for pause in longest}),
        lost_seconds=cost,
        message=f"the driver worked alone for {advice.format_seconds(seconds)} of {advice.format_seconds(run.seconds)}, with "
        f"{counted(round(idle), 'task slot')} idle: {when}. That cost up to {advice.format_seconds(cost)}.",
        advice="Move the driver's work there into tasks or out of the job: look for loops over collected rows, "
        f"toPandas, sleeps, calls to other services, and listing or renaming files.{release}",
    )
