"""Executors that left before the end, and those that took their place."""

from collections import deque

from msgspec import Struct

from elbowroom.analysis.failures.patterns import FailureKind, match_removal_reason
from elbowroom.api.diagnosis import Move, MovePhase, SkippedMove
from elbowroom.cli.report.formatting import capitalised, duration
from elbowroom.cli.report.model import RunReport
from elbowroom.scheduling.thresholds import REPLACEMENT_TIMEOUT_SECONDS
from elbowroom.spark.run import Executor


class Departure(Struct, frozen=True, kw_only=True):
    time: float
    executor: str
    kind: str  # "Moved", "Move failed", "Move refused", "Replaced" or "Removed".
    text: str
    replacement: str | None = None


def departures_of(story: RunReport) -> list[Departure]:
    """In order of time, without those that Spark itself let go."""
    run, moves = story.run, story.status.moves if story.status else []
    executors = {one.id: one for one in run.executors}
    ours = [_of_move(move, executors.get(move.executor)) for move in moves]
    told = {move.executor for move in moves if move.phase is not MovePhase.REFUSED}
    taken = {move.replacement for move in moves}
    arrivals = deque(sorted((one.added, one.id) for one in run.executors if one.added and one.id not in taken))
    last_task = max((task.finished for task in run.tasks), default=run.ended)
    others = []
    for removed, name in sorted((one.removed, one.id) for one in run.executors if one.removed):
        reason = executors[name].removal_reason or ""
        is_shutdown = removed > last_task and run.complete and not run.failed
        if name in told or is_shutdown or not (cause := match_removal_reason(reason)):
            continue
        while arrivals and arrivals[0][0] < removed:
            arrivals.popleft()
        text = f"Spark's reason: {story.quoted(reason)}" if reason else "Spark gave no reason."
        if cause.kind is FailureKind.DELETED and arrivals and arrivals[0][0] <= removed + REPLACEMENT_TIMEOUT_SECONDS:
            added, heir = arrivals.popleft()
            text = f"Executor {heir} arrived {duration(added - removed)} later. The log does not say who asked. {text}"
            others.append(Departure(time=removed, executor=name, kind="Replaced", text=text, replacement=heir))
        else:
            others.append(Departure(time=removed, executor=name, kind="Removed", text=text))
    return sorted([*ours, *others], key=lambda one: one.time)


def last_stay(story: RunReport) -> SkippedMove | None:
    """Why Elbowroom did not move a slowed executor, in the end."""
    if not story.status:
        return None
    moved = {move.executor for move in story.status.moves}
    return next((stay for stay in reversed(story.status.stays) if stay.executor not in moved), None)


def nodes_of(story: RunReport) -> dict[str, str]:
    """By executor, as far as the SparkDiagnosis tells."""
    nodes = {executor: one.node for one in story.findings if one.node for executor in one.executors}
    for move in story.status.moves if story.status else []:
        nodes[move.executor] = move.node
        if move.replacement and move.replacement_node:
            nodes[move.replacement] = move.replacement_node
    return nodes


def _of_move(move: Move, executor: Executor | None) -> Departure:
    kinds = {MovePhase.MOVED: "Moved", MovePhase.FAILED: "Move failed", MovePhase.REFUSED: "Move refused"}
    left = executor.removed if executor and move.phase is not MovePhase.REFUSED else None
    return Departure(
        time=left or move.time.timestamp(),
        executor=move.executor,
        kind=kinds.get(move.phase, "Move begun"),
        text=f"By Elbowroom. {capitalised(move.message).removesuffix('.')}. {move.effect}".rstrip(),
        replacement=move.replacement,
    )
