"""How a move turned out: whether a replacement came, and whether it helped."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import DiagnosisDigest, DiagnosisPhase, Move, MovePhase
from elbowroom.scheduling.thresholds import EVICTION_TIMEOUT_SECONDS, REPLACEMENT_TIMEOUT_SECONDS
from elbowroom.spark.run import Task
from elbowroom.text import printable

FAILED_AFTER_MOVE = "FailedAfterMove"
_WARM_UP_SECONDS = 10
_TRIAL_SECONDS = 15
_COMPARED_TASKS = 3
_LEAST_SPEEDUP = 1.1


def advance_move(move: Move, executors: Mapping[int, Pod], now: float) -> Move:
    """The move, brought up to date with the attempt's executor pods, which are by id."""
    waited = now - move.time.timestamp()
    if move.phase is MovePhase.REQUESTED:  # The controller ended before it could record the answer.
        pod = executors.get(int(move.executor))
        if pod is None or pod.metadata.deletion_timestamp:
            return move.model_copy(update={"phase": MovePhase.EVICTED})
        if waited > EVICTION_TIMEOUT_SECONDS:
            return mark_refused(move, "the request was interrupted")
    if move.phase is not MovePhase.EVICTED:
        return move
    left = f"executor {move.executor} left {move.node}"
    for number, pod in sorted(executors.items()):
        if number > move.newest_executor and pod.status.phase == "Running":
            node = pod.spec.node_name
            outcome = {
                "phase": MovePhase.FAILED if node == move.node else MovePhase.MOVED,
                "message": f"{left}; executor {number} started on {'the same node' if node == move.node else node}",
            }
            return move.model_copy(update=outcome | {"replacement": str(number), "replacement_node": node})
    if waited > REPLACEMENT_TIMEOUT_SECONDS:
        return move.model_copy(update={"phase": MovePhase.FAILED, "message": f"{left}; no replacement started"})
    return move


def mark_refused(move: Move, why: str) -> Move:
    message = printable(f"executor {move.executor} was not evicted from {move.node}: {why}", 300)
    return move.model_copy(update={"phase": MovePhase.REFUSED, "message": message})


def evaluate_move(move: Move, tasks: Sequence[Task], still_slowed: Mapping[str, bool]) -> Move:
    """Once the replacement has warmed up and worked a while.

    `still_slowed` are executors that a neighbour seems to slow, and whether node statistics bear that out yet.
    """
    theirs = [task for task in tasks if task.succeeded and task.executor == move.replacement]
    if move.phase is not MovePhase.MOVED or move.helped is not None or not theirs:
        return move
    if still_slowed.get(move.replacement or "") is False:  # A starting JVM looks like that until it is measured.
        return move
    warm = [task for task in theirs if task.launched >= min(one.launched for one in theirs) + _WARM_UP_SECONDS]
    if len(warm) < _COMPARED_TASKS or sum(task.run_seconds for task in warm) < _TRIAL_SECONDS:
        return move
    ended = (task for task in tasks if task.succeeded and task.executor == move.executor)
    before = sorted((task for task in ended if task.finished <= move.time.timestamp()), key=lambda task: task.finished)
    last = [task.run_seconds for task in before[-_COMPARED_TASKS:] if task.stage == before[-1].stage]
    alike = [task.run_seconds for task in warm if before and task.stage == before[-1].stage]
    speedup = round(mean(last) / max(mean(alike), 0.001), 2) if last and alike else None
    helped = move.replacement not in still_slowed and (speedup is None or speedup >= _LEAST_SPEEDUP)
    return move.model_copy(update={"helped": helped, "speedup": speedup})


def last_eviction(moves: Sequence[Move]) -> Move | None:
    return next((move for move in reversed(moves) if move.phase is not MovePhase.REFUSED), None)


def failures_after_moves(diagnoses: Iterable[DiagnosisDigest]) -> dict[tuple[str | None, str], str]:
    """The name of one diagnosis that shows a failure after an eviction, for each namespace and job that has any."""
    failed = (one for one in diagnoses if one.status.phase is DiagnosisPhase.FAILED and last_eviction(one.status.moves))
    by_name = sorted(failed, key=lambda one: one.metadata.name)
    return {(one.metadata.namespace, one.spec.job): one.metadata.name for one in by_name}


def was_ineffective(move: Move) -> bool:
    return move.phase is MovePhase.FAILED or move.helped is False


def is_unfinished(move: Move) -> bool:
    return move.phase in (MovePhase.REQUESTED, MovePhase.EVICTED)


def is_in_progress(move: Move, now: float) -> bool:
    """Of any attempt. One that ended meanwhile never follows its move up."""
    return is_unfinished(move) and now - move.time.timestamp() < REPLACEMENT_TIMEOUT_SECONDS
