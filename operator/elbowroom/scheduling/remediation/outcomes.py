"""Tracks a move after its eviction: whether a replacement started, and whether it runs faster."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import DiagnosisDigest, DiagnosisPhase, Move, MovePhase
from elbowroom.scheduling import thresholds
from elbowroom.spark.run import Task
from elbowroom.text import printable


def advance_move(move: Move, executors: Mapping[int, Pod], now: float) -> Move:
    """Brings a move's phase up to date with the attempt's executor pods, which are keyed by executor ID."""
    waited = now - move.time.timestamp()
    if move.phase is MovePhase.REQUESTED:  # The controller stopped before it could record the API server's answer.
        pod = executors.get(int(move.executor))
        if pod is None or pod.metadata.deletion_timestamp:
            return move.model_copy(update={"phase": MovePhase.EVICTED})
        if waited > thresholds.EVICTION_TIMEOUT_SECONDS:
            return mark_refused(move, "the controller was interrupted during the eviction request")
    if move.phase is not MovePhase.EVICTED:
        return move
    evicted = f"executor {move.executor} was evicted from {move.node}"
    for number, pod in sorted(executors.items()):
        if number > move.newest_executor and pod.status.phase == "Running":
            node = pod.spec.node_name
            destination = "the same node" if node == move.node else node
            outcome = {
                "phase": MovePhase.FAILED if node == move.node else MovePhase.MOVED,
                "message": f"{evicted}, and executor {number} replaced it on {destination}",
            }
            return move.model_copy(update=outcome | {"replacement": str(number), "replacement_node": node})
    if waited > thresholds.REPLACEMENT_TIMEOUT_SECONDS:
        return move.model_copy(update={"phase": MovePhase.FAILED, "message": f"{evicted}, but no replacement started"})
    return move


def mark_refused(move: Move, reason: str) -> Move:
    message = printable(f"executor {move.executor} was not evicted from {move.node}: {reason}", 300)
    return move.model_copy(update={"phase": MovePhase.REFUSED, "message": message})


def evaluate_move(move: Move, tasks: Sequence[Task], still_slowed: Mapping[str, bool]) -> Move:
    """Sets `helped` and `speedup` once the replacement has warmed up and run enough tasks.

    `still_slowed` has the executors that seem to suffer contention, and whether node statistics cover it yet.
    """
    after = [task for task in tasks if task.succeeded and task.executor == move.replacement]
    if move.phase is not MovePhase.MOVED or move.helped is not None or not after:
        return move
    if still_slowed.get(move.replacement or "") is False:  # A starting JVM looks contended until it is measured.
        return move
    warm_from = min(task.launched for task in after) + thresholds.REPLACEMENT_WARM_UP_SECONDS
    warm = [task for task in after if task.launched >= warm_from]
    warm_seconds = sum(task.run_seconds for task in warm)
    if len(warm) < thresholds.MIN_COMPARED_TASKS or warm_seconds < thresholds.MIN_COMPARED_SECONDS:
        return move
    speedup = _speedup(move, tasks, warm)
    helped = move.replacement not in still_slowed and (speedup is None or speedup >= thresholds.MIN_HELPFUL_SPEEDUP)
    return move.model_copy(update={"helped": helped, "speedup": speedup})


def last_eviction(moves: Sequence[Move]) -> Move | None:
    return next((move for move in reversed(moves) if move.phase is not MovePhase.REFUSED), None)


def failures_after_moves(diagnoses: Iterable[DiagnosisDigest]) -> dict[tuple[str | None, str], str]:
    """For each namespace and job that has failed after an eviction, the name of one SparkDiagnosis that shows it."""
    failed = (run for run in diagnoses if run.status.phase is DiagnosisPhase.FAILED and last_eviction(run.status.moves))
    by_name = sorted(failed, key=lambda run: run.metadata.name)
    return {(run.metadata.namespace, run.spec.job): run.metadata.name for run in by_name}


def was_ineffective(move: Move) -> bool:
    return move.phase is MovePhase.FAILED or move.helped is False


def is_unfinished(move: Move) -> bool:
    return move.phase in (MovePhase.REQUESTED, MovePhase.EVICTED)


def is_in_progress(move: Move, now: float) -> bool:
    """Whether a replacement may still start. An attempt that ends during a move leaves it unfinished for good."""
    return is_unfinished(move) and now - move.time.timestamp() < thresholds.REPLACEMENT_TIMEOUT_SECONDS


def _speedup(move: Move, tasks: Sequence[Task], warm: Sequence[Task]) -> float | None:
    """Compares the evicted executor's last tasks with the replacement's in the same stage, if it ran any."""
    evicted = (task for task in tasks if task.succeeded and task.executor == move.executor)
    before = sorted((task for task in evicted if task.finished <= move.time.timestamp()), key=lambda t: t.finished)
    if not before:
        return None
    stage = before[-1].stage
    old = [task.run_seconds for task in before[-thresholds.MIN_COMPARED_TASKS :] if task.stage == stage]
    new = [task.run_seconds for task in warm if task.stage == stage]
    return round(mean(old) / max(mean(new), 0.001), 2) if new else None
