"""Decides whether to move a slowed executor, by running a list of checks of which any can refuse."""

from msgspec import Struct

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api.diagnosis import MAX_MOVES, MovePhase
from elbowroom.api.reasons import MoveReason
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.placement.rollout import is_in_rollout
from elbowroom.scheduling.remediation.budgets import spent_budget
from elbowroom.scheduling.remediation.context import EvictionContext, gain_and_cost, min_seconds_left, remaining_tasks
from elbowroom.scheduling.remediation.eviction_safety import Refusal, eviction_hazard
from elbowroom.scheduling.remediation.outcomes import is_fresh, is_in_progress, is_unfinished
from elbowroom.text import counted
from elbowroom.units import format_duration

# Parts of the removal reasons that Spark gives when dynamic allocation releases an executor.
_SCALE_DOWN_REASONS = ("killed by driver", "spark scale down", "exited with code 0", "explicit termination request")


class MoveDecision(Struct, frozen=True):
    move: bool
    reason: MoveReason
    message: str


def decide_move(context: EvictionContext) -> MoveDecision:
    """Whether to evict the slowed executor now. The first check that refuses gives the reason."""
    executor = f"executor {context.slowed.executor}"
    for check in (
        _check_evidence,
        _check_consent,
        _check_attempt_budget,
        _check_cluster_budget,
        _check_safety,
        _check_replacement,
        _check_destination,
        _check_gain,  # This needs a destination.
        _check_timing,  # This needs the driver's state, which `_check_safety` requires.
    ):
        if refusal := check(context):
            reason, message = refusal
            return MoveDecision(False, reason, f"{executor} was not moved, because {message}")
    if cause := _dry_run_cause(context):
        message = f"{executor} would be moved off {context.node.metadata.name}, but {cause}"
        return MoveDecision(False, MoveReason.WOULD_MOVE, message)
    if not context.can_steer:
        message = f"{executor} was not moved, because the webhook is not available to steer its replacement"
        return MoveDecision(False, MoveReason.WEBHOOK_UNAVAILABLE, message)
    return MoveDecision(
        True, MoveReason.PAYS, f"moving {executor} is expected to {_format_tradeoff(*gain_and_cost(context))}"
    )


def _check_evidence(context: EvictionContext) -> Refusal | None:
    """The contention must be current, sustained and measured, and the replacement must be steered away from it."""
    slowed = context.slowed
    assert slowed.reason
    resource = CONTENDED_RESOURCE[slowed.reason]
    if not is_fresh(slowed, context.now):
        return MoveReason.NO_FRESH_EVIDENCE, "its latest tasks do not show the slowdown"
    if slowed.ended - slowed.began < thresholds.MIN_SLOWDOWN_SECONDS or resource not in context.profile.needs:
        return MoveReason.TOO_SOON, "the slowdown has only just begun"
    if not slowed.is_measured:
        return MoveReason.NO_NODE_STATISTICS, "node statistics do not cover the slowdown yet"
    if context.rollout.is_steered and resource.pressure_label not in context.node.metadata.labels:
        message = f"its node lacks the label {resource.pressure_label}, so its replacement could return there"
        return MoveReason.NODE_NOT_LABELLED, message
    return None


def _check_consent(context: EvictionContext) -> Refusal | None:
    """The job must be one that may be disrupted."""
    if context.failed_attempt:
        message = f"a run of this job failed after a move (see SparkDiagnosis {context.failed_attempt})"
        return MoveReason.EARLIER_RUN_FAILED, message
    application = context.application
    is_streaming = application.is_server or application.resilience.is_streaming or context.resilience.is_streaming
    is_streaming |= any(stage.is_streaming for stage in context.stages)
    if is_streaming and not context.policy.moves.streaming:
        return MoveReason.STREAMING, "it belongs to a streaming job, and moves.streaming is not set"
    if context.pod.asks_not_to_be_disrupted and not context.policy.moves.despite_do_not_disrupt:
        return MoveReason.DO_NOT_DISRUPT, "its pod is annotated not to be disrupted"
    return None


def _check_attempt_budget(context: EvictionContext) -> Refusal | None:
    moves, limits, losses = context.moves, context.policy.moves, _external_losses(context)
    if any(map(is_unfinished, moves)):
        return MoveReason.MOVE_UNDER_WAY, "another move in this attempt is in progress"
    if any(move.was_ineffective for move in moves):
        return MoveReason.EARLIER_MOVE_FAILED, "an earlier move in this attempt failed or did not help"
    if context.leaving:
        return MoveReason.EXECUTOR_LEAVING, f"executor {context.leaving[0]} is already terminating"
    if _lost_executors(context) >= limits.max_per_attempt or len(moves) >= MAX_MOVES:
        lost = f", which includes {counted(len(losses), 'executor')} lost in other ways" if losses else ""
        message = f"the attempt has reached moves.maxPerAttempt ({limits.max_per_attempt}){lost}"
        return MoveReason.BUDGET_SPENT, message
    if context.now - max([0, *losses, *(move.time.timestamp() for move in moves)]) < limits.cooldown_seconds:
        return MoveReason.COOLING_DOWN, f"an executor was moved or lost within moves.cooldown ({limits.cooldown})"
    return None


def _check_cluster_budget(context: EvictionContext) -> Refusal | None:
    node = context.node.metadata.name
    if spent := spent_budget(context.cluster_moves, context.policy.moves, node, context.now):
        return MoveReason(spent[0]), spent[1]
    from_node = (move for move in context.cluster_moves if move.node == node and not move.was_refused)
    if any(context.now - move.time.timestamp() < thresholds.NODE_SETTLING_SECONDS for move in from_node):
        return MoveReason.NODE_SETTLING, "another executor has just been moved off its node, which may be enough"
    return None


def _check_safety(context: EvictionContext) -> Refusal | None:
    """Losing the executor must not change the job's output or outcome."""
    if isinstance(driver := context.driver, str):
        return MoveReason.DRIVER_STATE_UNKNOWN, f"the driver's settings and stages are not known: {driver}"
    resilience, executor_id = driver.resilience, context.slowed.executor
    listed = (executor for executor in driver.executors if executor.id == executor_id and not executor.removed)
    if not (executor := next(listed, None)):
        return MoveReason.EXECUTOR_LEAVING, "the driver no longer lists it"
    task_failures = max((task.attempt for task in context.running if task.executor == executor_id), default=0)
    stage_failures = max((stage.attempt for stage in driver.active_stages), default=0)
    failures_left = {
        "spark.executor.maxNumFailures": resilience.max_executor_failures - _lost_executors(context),
        "spark.task.maxFailures": resilience.max_task_failures - task_failures,
        "spark.stage.maxConsecutiveAttempts": resilience.max_stage_attempts - stage_failures,
    }
    for setting, left in failures_left.items():
        if left <= thresholds.SPARE_FAILURES:
            return MoveReason.NEAR_FAILURE_LIMIT, f"losing it would bring the job too close to {setting}"
    return eviction_hazard(driver, executor, despite_cached_blocks=context.policy.moves.despite_cached_blocks)


def _check_replacement(context: EvictionContext) -> Refusal | None:
    """Dynamic allocation replaces an executor only while there is a backlog, taken here as two waves of tasks."""
    slots = sum(executor.cores for executor in context.executors)
    if context.resilience.is_dynamic and sum(map(remaining_tasks, context.stages)) < 2 * slots:
        return MoveReason.NO_REPLACEMENT, "too few tasks are pending for dynamic allocation to replace it"
    return None


def _check_destination(context: EvictionContext) -> Refusal | None:
    if context.pod.spec.depends_on_other_pods:
        message = "its required pod affinity or topology spread may leave its replacement no other node"
        return MoveReason.TIED_TO_OTHER_PODS, message
    if not (room := sum(destination.executors for destination in context.destinations)):
        if context.pod.spec.volume_claims:
            message = "no node with room and without pressure is known to mount its volume claims"
            return MoveReason.NO_BETTER_NODE, message
        message = "every other eligible node is full, under pressure, unmeasured, or one that the job was moved off"
        return MoveReason.NO_BETTER_NODE, message
    if room <= sum(is_in_progress(move, context.now) for move in context.cluster_moves):
        return MoveReason.ROOM_SPOKEN_FOR, "other moves in progress may take the room on the nodes without pressure"
    return None


def _check_gain(context: EvictionContext) -> Refusal | None:
    gain, cost = gain_and_cost(context)
    return (MoveReason.NOT_WORTH_IT, f"a move would {_format_tradeoff(gain, cost)}") if gain <= cost else None


def _check_timing(context: EvictionContext) -> Refusal | None:
    """No other stage may start until the executor has gone, because `_check_safety` examined only the active ones."""
    driver = context.driver
    assert not isinstance(driver, str)
    if not driver.active_stages:
        return MoveReason.STAGE_ENDING, "no stage is running, and the next stage may not survive its loss"
    needed = context.pod.spec.termination_grace_period_seconds + thresholds.LOSS_DETECTION_SECONDS
    for stage in driver.active_stages:
        if min_seconds_left(context, stage) < needed:
            message = f"stage {stage.id} could end within the {format_duration(needed)} that an eviction takes"
            return MoveReason.STAGE_ENDING, message
    return None


def _dry_run_cause(context: EvictionContext) -> str | None:
    """Why a move that passes every check is only reported, or None if it may be made."""
    limits = context.policy.moves
    if not context.rollout.is_steered:  # An unsteered replacement could return to the same node.
        return context.rollout.message
    if not limits.enabled:
        return "the policy sets moves.enabled to false"
    if not is_in_rollout(context.application, limits.percent):
        return f"the job is outside the policy's moves.percent ({limits.percent}%)"
    return None


def _format_tradeoff(gain: float, cost: float) -> str:
    return f"save {format_duration(gain)} of runtime at a cost of {format_duration(cost)}"


def _lost_executors(context: EvictionContext) -> int:
    """How many executors the attempt has lost, to moves or to outside causes."""
    return sum(move.phase is MovePhase.MOVED for move in context.moves) + len(_external_losses(context))


def _external_losses(context: EvictionContext) -> list[float]:
    """The times at which executors were lost to neither a move nor a scale-down, such as to a spot interruption."""
    evicted = {move.executor for move in context.moves if move.phase is not MovePhase.REFUSED}
    may_scale_down = context.resilience.is_dynamic
    return [
        executor.removed
        for executor in context.run.executors
        if executor.removed is not None
        and executor.id not in evicted
        and not (may_scale_down and any(text in (executor.removal_reason or "") for text in _SCALE_DOWN_REASONS))
    ]
