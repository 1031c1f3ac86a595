"""The rule for long pauses, in which the driver worked alone while it held executors."""

from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.advice import format_seconds, format_stage
from elbowroom.analysis.arrays import Mask, StepFunction, Vector
from elbowroom.analysis.cores import has_dynamic_allocation
from elbowroom.analysis.finding import ALWAYS_REPORTED_SECONDS, MAX_LISTED, Finding, Reason
from elbowroom.analysis.rules.context import Interval, RuleContext
from elbowroom.analysis.rules.plans.commits import commits
from elbowroom.analysis.spark_conf import is_interactive_or_streaming, is_streaming
from elbowroom.analysis.stages import has_operator
from elbowroom.text import counted
from elbowroom.units import format_duration

# Spark itself takes this long to start up and load classes before the first stage, and to plan or commit later on.
_STARTUP_SECONDS = 30
_PLANNING_SECONDS = 3
_MIN_SECONDS = 10
_MIN_SHARE = 0.3  # Of the run.


def driver_pauses(context: RuleContext, among: Mask, known: Sequence[Finding]) -> Finding | None:
    """Each pause belongs to the stage that follows it, and the final pause to the last stage."""
    run, table, graph = context.run, context.table, context.table.graph
    unfinished = [stage.submitted for stage in run.stages if stage.submitted and not stage.completed]
    begins = np.append(run.started, np.maximum.accumulate(graph.ended[graph.by_start]))
    ends = np.minimum(np.append(graph.submitted[graph.by_start], run.ended), min([run.ended, *unfinished]))
    stages = np.append(graph.by_start, graph.by_end[-1])
    lengths = table.slots.where_positive().integral(begins, ends).clip(min=0)
    if is_interactive_or_streaming(run):  # It waits for work, except within a query.
        queries = [] if is_streaming(run) else [(query.started, query.ended) for query in run.queries if query.ended]
        lengths = np.minimum(lengths, _overlap(queries, begins, ends))
    if any(finding.reason is Reason.SLOW_COMMIT for finding in known):
        lengths -= _overlap([interval for _, interval in commits(table)], begins, ends)
    lost = (lengths - np.append(_STARTUP_SECONDS, np.full(len(table.stages), _PLANNING_SECONDS))).clip(min=0)
    lost *= np.bincount(table.stage, among)[stages] > 0
    if lost.sum() < max(_MIN_SECONDS, min(_MIN_SHARE * run.seconds, ALWAYS_REPORTED_SECONDS)):
        return None
    longest = [int(pause) for pause in np.argsort(-lost)[:MAX_LISTED] if lost[pause]]
    worst, seconds, cost = longest[0], lengths[lost > 0].sum(), round(float(lost.sum()), 1)
    where = f"{'after' if worst == len(table.stages) else 'before'} {format_stage(table.stages[stages[worst]])}"
    idle_slots = table.slots.integral(begins, ends)[lost > 0].sum() / (ends - begins)[lost > 0].sum()
    when = f"The longest pause was {format_seconds(lengths[worst])}," if len(longest) > 1 else "The pause came"
    advice = (
        "Move the driver's work into tasks or out of the job. Look for loops over collected rows, toPandas, "
        "sleeps, calls to other services, and listing or renaming files."
    )
    is_rdd_write = has_operator(table.stages[stages[worst]], "saveAs")  # It commits after its last task.
    has_returned = (
        run.complete
        and not is_rdd_write
        and all((query.ended or np.inf) < (begins[-1] + ends[-1]) / 2 for query in run.queries)
    )
    if worst == len(table.stages) and has_returned:
        advice = (
            "Call spark.stop() straight after the last action, to release the executors. Then let the program exit: a "
            "thread that is not a daemon keeps it alive. If it still has work to do, move that into tasks."
        )
    elif not has_dynamic_allocation(run):
        advice += f" If it must stay, set {context.fields.dynamic_allocation} to release idle executors."
    return Finding(
        reason=Reason.IDLE_CORES,
        executors=[],
        stages=sorted({table.stages[stages[pause]].id for pause in longest}),
        lost_seconds=cost,
        message=f"Work on the driver cost up to {format_duration(cost)}. The driver worked alone for "
        f"{format_seconds(seconds)} of the run's {format_duration(run.seconds)}, with "
        f"{counted(round(idle_slots), 'task slot')} idle. {when} {where}.",
        advice=advice,
    )


def _overlap(intervals: list[Interval], begins: Vector, ends: Vector) -> Vector:
    """Returns how much of each pause is within the intervals."""
    if not intervals:
        return np.zeros(len(begins))
    return StepFunction.of(*np.array(intervals).T).where_positive().integral(begins, ends).clip(min=0)
