"""Whether to move a slowed executor."""

from collections.abc import Callable

from msgspec import Struct

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api.diagnosis import MAX_MOVES, MovePhase
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.rollout import is_in_rollout
from elbowroom.scheduling.remediation.context import EvictionContext, gain_and_cost, min_seconds_left, remaining_tasks
from elbowroom.scheduling.remediation.eviction_safety import Refusal, eviction_hazard
from elbowroom.scheduling.remediation.outcomes import is_in_progress, is_unfinished, was_ineffective
from elbowroom.scheduling.thresholds import (
    BUDGET_WINDOW_SECONDS,
    LOSS_DETECTION_SECONDS,
    MAX_EVIDENCE_AGE_SECONDS,
    MIN_SLOWDOWN_SECONDS,
    NODE_SETTLING_SECONDS,
)
from elbowroom.text import counted
from elbowroom.units import format_duration

NO_BETTER_NODE = "NoBetterNode"
DRIVER_STATE_UNKNOWN = "DriverStateUnknown"
_LATEST_OUTCOMES, _MOST_IN_VAIN = 5, 3
_SPARE_FAILURES = 2  # One for the eviction, and one for bad luck.
_OWN_DOING = ("killed by driver", "spark scale down", "exited with code 0", "explicit termination request")


class MoveDecision(Struct, frozen=True):
    move: bool
    reason: str
    message: str


def decide_move(situation: EvictionContext) -> MoveDecision:
    who = f"executor {situation.slowed.executor}"
    for check in _CHECKS:
        if refusal := check(situation):
            return MoveDecision(False, refusal[0], f"{who} stays: {refusal[1]}")
    if why := _why_only_observed(situation):
        return MoveDecision(False, "WouldMove", f"{who} would be moved off {situation.node.metadata.name}, but {why}")
    if not situation.can_steer:
        return MoveDecision(False, "WebhookUnavailable", f"{who} stays: the webhook could not steer its replacement")
    return MoveDecision(True, "Pays", f"moving {who} should {_figures(*gain_and_cost(situation))}")


def _figures(gain: float, cost: float) -> str:
    return f"save {format_duration(gain)} and cost {format_duration(cost)}"


def _why_only_observed(situation: EvictionContext) -> str | None:
    limits = situation.policy.moves
    if not situation.rollout.is_steered:  # The replacement could return to the same node.
        return situation.rollout.message
    if not limits.enabled:
        return "the policy turns moves off"
    if not is_in_rollout(situation.application, limits.percent):
        return f"the policy moves the executors of {limits.percent}% of jobs"
    return None


def _lack(situation: EvictionContext) -> Bottleneck:
    assert situation.slowed.reason
    return CONTENDED_RESOURCE[situation.slowed.reason]


def _evidence(situation: EvictionContext) -> Refusal | None:
    spell, lack = situation.slowed, _lack(situation)
    if not spell.is_latest or situation.now - spell.ended > MAX_EVIDENCE_AGE_SECONDS:
        return "NoFreshEvidence", "its latest tasks do not show the slowdown"
    if spell.ended - spell.began < MIN_SLOWDOWN_SECONDS or lack not in situation.profile.needs:
        return "TooSoon", "the slowdown has only just begun"
    if not spell.is_measured:
        return "NoNodeStatistics", "without node statistics, no other node is known to be better"
    if lack.pressure_label not in situation.node.metadata.labels:
        return "NodeNotLabelled", f"its node is not labelled short of {lack.noun}, so its replacement could land there"
    return None


def _consent(situation: EvictionContext) -> Refusal | None:
    limits = situation.policy.moves
    if situation.failed_attempt:
        return (
            "EarlierRunFailed",
            f"this job once failed after a move; see sparkdiagnosis {situation.failed_attempt}",
        )
    is_streaming = situation.application.resilience.is_streaming or situation.resilience.is_streaming
    is_streaming |= any(stage.is_streaming for stage in situation.stages)
    if is_streaming and not limits.streaming:
        return "Streaming", "it belongs to a streaming job"
    if situation.pod.asks_not_to_be_disrupted and not limits.despite_do_not_disrupt:
        return "DoNotDisrupt", "its pod is annotated not to be disrupted"
    return None


def _attempt_budget(situation: EvictionContext) -> Refusal | None:
    moves, limits, losses = situation.moves, situation.policy.moves, _outside_losses(situation)
    if any(map(is_unfinished, moves)):
        return "MoveUnderWay", "another move is under way"
    if any(map(was_ineffective, moves)):
        return "EarlierMoveFailed", "an earlier move in this attempt failed or did not help"
    if situation.leaving:
        return "ExecutorLeaving", f"executor {situation.leaving[0]} is leaving already"
    if _made(situation) + len(losses) >= limits.max_per_attempt or len(moves) >= MAX_MOVES:
        lost = f", and it has lost {counted(len(losses), 'executor')} otherwise" if losses else ""
        return "BudgetSpent", f"the policy allows {counted(limits.max_per_attempt, 'move')} in an attempt{lost}"
    if situation.now - max([0, *losses, *(move.time.timestamp() for move in moves)]) < limits.cooldown_seconds:
        return "CoolingDown", f"the last move or loss of an executor was less than {limits.cooldown} ago"
    return None


def _shared_budget(situation: EvictionContext) -> Refusal | None:
    limits, made = (
        situation.policy.moves,
        [one for one in situation.cluster_moves if one.phase is not MovePhase.REFUSED],
    )
    recent = [move for move in made if situation.now - move.time.timestamp() < BUDGET_WINDOW_SECONDS]
    from_here = [move for move in recent if move.node == situation.node.metadata.name]
    if len(from_here) >= limits.max_per_node:
        return "NodeBudgetSpent", f"the policy allows {counted(limits.max_per_node, 'move')} off a node in 10m"
    if len(recent) >= limits.max_per_cluster:
        return "ClusterBudgetSpent", f"the policy allows {counted(limits.max_per_cluster, 'move')} in all in 10m"
    if any(situation.now - move.time.timestamp() < NODE_SETTLING_SECONDS for move in from_here):
        return "NodeSettling", "another executor has just been moved off its node, which may be enough"
    outcomes = [was_ineffective(move) for move in made if move.helped or was_ineffective(move)][-_LATEST_OUTCOMES:]
    if sum(outcomes) > _MOST_IN_VAIN:
        return "MovesDoNotHelp", f"{sum(outcomes)} of the cluster's last {len(outcomes)} moves did not help"
    return None


def _safety(situation: EvictionContext) -> Refusal | None:
    if isinstance(driver := situation.driver, str):
        return DRIVER_STATE_UNKNOWN, f"the driver's settings and stages are not known: {driver}"
    resilience, executor = driver.resilience, situation.slowed.executor
    if not (own := next((one for one in driver.executors if one.id == executor and not one.removed), None)):
        return "ExecutorLeaving", "the driver no longer lists it"
    margins = {
        "spark.executor.maxNumFailures": (
            resilience.max_executor_failures - _made(situation) - len(_outside_losses(situation))
        ),
        "spark.task.maxFailures": resilience.max_task_failures
        - max((task.attempt for task in situation.running if task.executor == executor), default=0),
        "spark.stage.maxConsecutiveAttempts": resilience.max_stage_attempts
        - max((stage.attempt for stage in driver.active_stages), default=0),
    }
    if setting := next((name for name, margin in margins.items() if margin <= _SPARE_FAILURES), None):
        return "NearFailureLimit", f"losing it would bring the job too near {setting}"
    return eviction_hazard(driver, own, despite_cached_blocks=situation.policy.moves.despite_cached_blocks)


def _replacement(situation: EvictionContext) -> Refusal | None:
    slots = sum(one.cores for one in situation.executors)
    if situation.resilience.is_dynamic and sum(map(remaining_tasks, situation.stages)) < 2 * slots:
        return "NoReplacement", "under dynamic allocation, too few tasks are waiting for Spark to replace it"
    return None


def _gain(situation: EvictionContext) -> Refusal | None:
    gain, cost = gain_and_cost(situation)
    return ("NotWorthIt", f"a move would {_figures(gain, cost)}") if gain <= cost else None


def _timing(situation: EvictionContext) -> Refusal | None:
    """What `_safety` found must still hold when the executor has gone, so no other stage may start until then."""
    driver = situation.driver
    assert not isinstance(driver, str)
    if not driver.active_stages:
        return "StageEnding", "no stage is running, and the next may not survive its loss"
    needed = situation.pod.spec.termination_grace_period_seconds + LOSS_DETECTION_SECONDS
    for stage in driver.active_stages:
        if min_seconds_left(situation, stage) < needed:
            return (
                "StageEnding",
                f"stage {stage.id} could end before its pod has gone, in {format_duration(needed)}",
            )
    return None


def _destination(situation: EvictionContext) -> Refusal | None:
    if situation.pod.spec.depends_on_other_pods:
        return "TiedToOtherPods", "its required pod affinity or spread may leave its replacement no other node"
    if not (slots := sum(room.executors for room in situation.destinations)):
        if situation.pod.spec.volume_claims:
            return NO_BETTER_NODE, "no calm node with room is known to be able to mount its persistent volumes"
        return NO_BETTER_NODE, "no node that it could use is calm and has room, except any that the job has left"
    if slots <= sum(is_in_progress(move, situation.now) for move in situation.cluster_moves):
        return "RoomSpokenFor", "other moves that are under way may take the room on calm nodes"
    return None


def _made(situation: EvictionContext) -> int:
    return sum(move.phase is MovePhase.MOVED for move in situation.moves)


def _outside_losses(situation: EvictionContext) -> list[float]:
    """When executors went that neither we nor Spark itself let go, such as those on a reclaimed spot node."""
    ours = {move.executor for move in situation.moves if move.phase is not MovePhase.REFUSED}
    may_scale_down = situation.resilience.is_dynamic
    return [
        one.removed
        for one in situation.run.executors
        if one.removed is not None
        and one.id not in ours
        and not (may_scale_down and any(mark in (one.removal_reason or "") for mark in _OWN_DOING))
    ]


_CHECKS: tuple[Callable[[EvictionContext], Refusal | None], ...] = (
    *(_evidence, _consent, _attempt_budget, _shared_budget),
    *(_safety, _replacement, _destination, _gain, _timing),
)
