"""Tracks a resize or a move after it was requested: whether it took effect, and whether tasks now run faster."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

from msgspec.structs import replace

from elbowroom.analysis.interference.candidates import MIN_SLOWDOWN
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.core import Pod, ResizeState
from elbowroom.api.diagnosis import DiagnosisPhase, Move, MovePhase, Resize, ResizePhase
from elbowroom.api.diagnosis_digest import DiagnosisDigest
from elbowroom.scheduling import thresholds
from elbowroom.spark.run import Task
from elbowroom.text import printable

_RESIZE_DELAY_SECONDS = 2  # A recorded time is rounded down, and the kubelet takes a moment.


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
    message = printable(f"executor {move.executor} was not evicted from {move.node}: {reason}", 200)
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
    if not _are_enough(warm):
        return move
    speedup = _speedup(move, tasks, warm)
    helped = move.replacement not in still_slowed and (speedup is None or speedup >= thresholds.MIN_HELPFUL_SPEEDUP)
    return move.model_copy(update={"helped": helped, "speedup": speedup})


def advance_resize(resize: Resize, state: ResizeState, now: float, *, has_lenders: bool = False) -> Resize:
    """Brings a requested resize up to date with the kubelet. One that waits for a lender is deferred at first."""
    if resize.phase is not ResizePhase.REQUESTED:
        return resize
    if state is ResizeState.DONE:
        return resize.model_copy(update={"phase": ResizePhase.RESIZED})
    if state is ResizeState.INFEASIBLE:
        return mark_failed(resize, ResizePhase.INFEASIBLE, "the kubelet can never apply it on this node")
    timeout = thresholds.LOAN_TIMEOUT_SECONDS if has_lenders else thresholds.RESIZE_TIMEOUT_SECONDS
    if now - resize.time.timestamp() < timeout:
        return resize
    cause = "has no room for it" if state is ResizeState.DEFERRED else "did not apply it in time"
    return mark_failed(resize, ResizePhase.DEFERRED, f"the kubelet {cause}")


def mark_failed(resize: Resize, phase: ResizePhase, reason: str) -> Resize:
    message = printable(f"the resize for executor {resize.executor} was {phase.lower()}: {reason}", 200)
    return resize.model_copy(update={"phase": phase, "message": message})


def evaluate_resize(resize: Resize, tasks: Sequence[Task], *, is_still_slowed: bool, now: float) -> Resize:
    """Sets `helped` and `speedup` once the executor has run enough tasks since the resize."""
    if resize.phase is not ResizePhase.RESIZED or not resize.is_pending:
        return resize
    after = [task for task in _tasks_since(resize, tasks) if task.succeeded]
    speedup = _speedup(resize, tasks, after) if _are_enough(after) else None
    if speedup is None and now - resize.time.timestamp() < thresholds.RESIZE_EVALUATION_SECONDS:
        return resize
    helped = (speedup or 0) >= thresholds.MIN_HELPFUL_SPEEDUP or not is_still_slowed
    return resize.model_copy(update={"helped": helped, "speedup": speedup})


def slowdown_since(
    slowed: SlowdownInterval, resizes: Sequence[Resize], tasks: Sequence[Task]
) -> SlowdownInterval | None:
    """The part of a slowdown that remains after the executor's last helpful resize, or None if that is negligible."""
    helpful = [resize for resize in resizes if resize.executor == slowed.executor and resize.helped]
    if not helpful or helpful[-1].time.timestamp() < slowed.began:
        return slowed
    if not (after := [task for task in _tasks_since(helpful[-1], tasks) if task.id in slowed.task_losses]):
        return slowed
    remaining = replace(
        slowed,
        began=min(task.launched for task in after),
        task_seconds=sum(task.run_seconds for task in after),
        lost_task_seconds=sum(slowed.task_losses[task.id] for task in after),
    )
    return remaining if remaining.slowdown >= MIN_SLOWDOWN else None


def last_eviction(moves: Sequence[Move]) -> Move | None:
    return next((move for move in reversed(moves) if move.phase is not MovePhase.REFUSED), None)


def failures_after_moves(diagnoses: Iterable[DiagnosisDigest]) -> dict[tuple[str | None, str], str]:
    """For each namespace and job that has failed after an eviction, the name of one SparkDiagnosis that shows it."""
    failed = (run for run in diagnoses if run.status.phase is DiagnosisPhase.FAILED and last_eviction(run.status.moves))
    by_name = sorted(failed, key=lambda run: run.metadata.name)
    return {(run.metadata.namespace, run.spec.job): run.metadata.name for run in by_name}


def is_fresh(slowed: SlowdownInterval, now: float) -> bool:
    return slowed.is_latest and now - slowed.ended <= thresholds.MAX_EVIDENCE_AGE_SECONDS


def is_unfinished(move: Move) -> bool:
    return move.phase in (MovePhase.REQUESTED, MovePhase.EVICTED)


def is_in_progress(move: Move, now: float) -> bool:
    """Whether a replacement may still start. An attempt that ends during a move leaves it unfinished for good."""
    return is_unfinished(move) and now - move.time.timestamp() < thresholds.REPLACEMENT_TIMEOUT_SECONDS


def _tasks_since(resize: Resize, tasks: Sequence[Task]) -> list[Task]:
    since = resize.time.timestamp() + _RESIZE_DELAY_SECONDS
    return [task for task in tasks if task.executor == resize.executor and task.launched >= since]


def _are_enough(tasks: Sequence[Task]) -> bool:
    seconds = sum(task.run_seconds for task in tasks)
    return len(tasks) >= thresholds.MIN_COMPARED_TASKS and seconds >= thresholds.MIN_COMPARED_SECONDS


def _speedup(action: Move | Resize, tasks: Sequence[Task], warm: Sequence[Task]) -> float | None:
    """Compares the slowed executor's last tasks before the action with the later ones of the same stage, if any."""
    own = (task for task in tasks if task.succeeded and task.executor == action.executor)
    before = sorted((task for task in own if task.finished <= action.time.timestamp()), key=lambda task: task.finished)
    if not before:
        return None
    stage = before[-1].stage
    old = [task.run_seconds for task in before[-thresholds.MIN_COMPARED_TASKS :] if task.stage == stage]
    new = [task.run_seconds for task in warm if task.stage == stage]
    return round(mean(old) / max(mean(new), 0.001), 2) if new else None
