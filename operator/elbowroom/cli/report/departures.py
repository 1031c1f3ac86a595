"""Lists the executors that left before the run ended, each with its replacement if it had one."""

from collections import deque

from msgspec import Struct

from elbowroom.analysis.failures.patterns import FailureKind, match_removal_reason
from elbowroom.api.diagnosis import Move, MovePhase, SkippedMove
from elbowroom.cli.report.formatting import capitalised, precise_duration
from elbowroom.cli.report.model import RunReport
from elbowroom.scheduling.thresholds import REPLACEMENT_TIMEOUT_SECONDS
from elbowroom.spark.run import Executor

_MOVE_LABELS = {MovePhase.MOVED: "Moved", MovePhase.FAILED: "Move failed", MovePhase.REFUSED: "Move refused"}


class Departure(Struct, frozen=True, kw_only=True):
    time: float
    executor: str
    kind: str  # A label for a move, "Replaced" or "Removed".
    text: str
    replacement: str | None = None


def departures_of(report: RunReport) -> list[Departure]:
    """Elbowroom's moves and other executor losses, in order of time. Executors that Spark released are left out."""
    run, moves = report.run, report.status.moves if report.status else []
    executors = {executor.id: executor for executor in run.executors}
    departures = [_from_move(move, executors.get(move.executor)) for move in moves]
    moved = {move.executor for move in moves if move.phase is not MovePhase.REFUSED}
    replacements = {move.replacement for move in moves}
    unpaired = (executor for executor in run.executors if executor.id not in replacements)
    arrivals = deque(sorted((executor.added, executor.id) for executor in unpaired if executor.added))
    last_task = max((task.finished for task in run.tasks), default=run.ended)
    for removed, name in sorted((executor.removed, executor.id) for executor in run.executors if executor.removed):
        reason = executors[name].removal_reason or ""
        is_shutdown = removed > last_task and run.complete and not run.failed
        if name in moved or is_shutdown or not (failure := match_removal_reason(reason)):
            continue
        while arrivals and arrivals[0][0] < removed:
            arrivals.popleft()
        text = f"Spark's reason: {report.redact(reason)}" if reason else "Spark gave no reason."
        if failure.kind is FailureKind.DELETED and arrivals and arrivals[0][0] <= removed + REPLACEMENT_TIMEOUT_SECONDS:
            added, replacement = arrivals.popleft()
            delay = precise_duration(added - removed)
            text = f"Executor {replacement} arrived {delay} later. The log does not show who removed the pod. {text}"
            departures.append(
                Departure(time=removed, executor=name, kind="Replaced", text=text, replacement=replacement)
            )
        else:
            departures.append(Departure(time=removed, executor=name, kind="Removed", text=text))
    return sorted(departures, key=lambda departure: departure.time)


def last_skipped_move(report: RunReport) -> SkippedMove | None:
    """The latest decision not to move an executor that was never moved afterwards."""
    if not report.status:
        return None
    moved = {move.executor for move in report.status.moves}
    return next((skipped for skipped in reversed(report.status.stays) if skipped.executor not in moved), None)


def nodes_of(report: RunReport) -> dict[str, str]:
    """Maps executors to their nodes, as far as the SparkDiagnosis records them."""
    nodes = {executor: finding.node for finding in report.findings if finding.node for executor in finding.executors}
    for move in report.status.moves if report.status else []:
        nodes[move.executor] = move.node
        if move.replacement and move.replacement_node:
            nodes[move.replacement] = move.replacement_node
    return nodes


def _from_move(move: Move, executor: Executor | None) -> Departure:
    removed = executor.removed if executor and move.phase is not MovePhase.REFUSED else None
    return Departure(
        time=removed or move.time.timestamp(),
        executor=move.executor,
        kind=_MOVE_LABELS.get(move.phase, "Move started"),
        text=f"By Elbowroom. {capitalised(move.message).removesuffix('.')}. {move.effect}".rstrip(),
        replacement=move.replacement,
    )
