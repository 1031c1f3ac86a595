"""Whether to move a slowed executor, and how a move turned out."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.diagnosis import MOST_MOVES, Move, MovePhase
from elbowroom.api.objects import Node, Pod
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.diagnose.causes import Slowed
from elbowroom.place.fit import Room
from elbowroom.spark.records import Task
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

RESTART_SECONDS = 30.0  # For the old pod to end, and the new one to start and warm up.
FRESH_SECONDS = 30.0
SUSTAINED_SECONDS = 10.0
REPLACEMENT_PATIENCE_SECONDS = 300.0
UNANSWERED_SECONDS = 60.0

Refusal = tuple[str, str]  # A reason and a message.


class Situation(Struct, frozen=True, kw_only=True):
    now: float
    policy: PolicySpec
    slowed: Slowed
    pod: Pod
    node: Node
    rooms: Sequence[Room]  # For a pod like this one.
    moves: Sequence[Move]  # Earlier in this attempt.
    executors: int
    cores: int  # For each executor.
    tasks: Sequence[Task]
    remaining_tasks: Mapping[int, int]  # By running stage.
    migrates_shuffle: bool


class Verdict(Struct, frozen=True):
    move: bool
    reason: str
    message: str


def decide_move(situation: Situation) -> Verdict:
    who = f"executor {situation.slowed.executor}"
    for check in _CHECKS:
        if refusal := check(situation):
            return Verdict(False, refusal[0], f"{who} stays: {refusal[1]}")
    gain, cost = gain_and_cost(situation)
    if gain <= cost:
        return Verdict(False, "NotWorthIt", f"{who} stays: too little known work is left for a move to pay")
    policy = situation.policy
    if policy.mode is Mode.OBSERVE or not policy.moves.enabled:
        why = "the mode is Observe" if policy.mode is Mode.OBSERVE else "the policy turns moves off"
        return Verdict(False, "WouldMove", f"{who} would be moved off {situation.node.metadata.name}, but {why}")
    return Verdict(True, "Pays", f"moving {who} should save {format_duration(gain)} and cost {format_duration(cost)}")


def gain_and_cost(situation: Situation) -> tuple[float, float]:
    """In seconds of the run. Only running stages count: what comes after them is not known."""
    spell, executors, cores = situation.slowed, situation.executors, situation.cores
    done = [task for task in situation.tasks if task.succeeded]

    def undisturbed_seconds(tasks: list[Task]) -> float:
        return sum(task.cpu_seconds or 0 for task in tasks) / min(spell.share * spell.slowdown, 1)

    work = 0.0
    for stage, remaining in situation.remaining_tasks.items():
        if latest := [task for task in done if task.stage == stage][-50:]:
            work += remaining * undisturbed_seconds(latest) / len(latest)
    gain = work / (cores * (executors - 1 + 1 / spell.slowdown)) - work / (cores * executors)
    keeps_output = situation.migrates_shuffle and executors > 1
    lost = (
        [] if keeps_output else [task for task in done if task.executor == spell.executor and task.shuffle_write_bytes]
    )
    return gain, (RESTART_SECONDS + undisturbed_seconds(lost) / cores) / executors


def follow_up(move: Move, executors: Mapping[int, Pod], now: float) -> Move:
    """The move, brought up to date with the attempt's executor pods, which are by id."""
    waited = now - move.time.timestamp()
    if move.phase is MovePhase.REQUESTED:  # The controller ended before it could record the answer.
        pod = executors.get(int(move.executor))
        if pod is None or pod.metadata.deletion_timestamp:
            return move.model_copy(update={"phase": MovePhase.EVICTED})
        if waited > UNANSWERED_SECONDS:
            return refused(move, "the request was interrupted")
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
    if waited > REPLACEMENT_PATIENCE_SECONDS:
        return move.model_copy(update={"phase": MovePhase.FAILED, "message": f"{left}; no replacement started"})
    return move


def refused(move: Move, why: str) -> Move:
    message = printable(f"executor {move.executor} was not evicted from {move.node}: {why}", 300)
    return move.model_copy(update={"phase": MovePhase.REFUSED, "message": message})


def _evidence(situation: Situation) -> Refusal | None:
    spell = situation.slowed
    if not spell.is_latest or situation.now - spell.ended > FRESH_SECONDS:
        return "NoFreshEvidence", "its latest tasks do not show the slowdown"
    if spell.ended - spell.began < SUSTAINED_SECONDS:
        return "TooSoon", "the slowdown has only just begun"
    if not spell.is_measured:
        return "NoNodeStatistics", "without node statistics, no other node is known to be better"
    if names.CPU_PRESSURE not in situation.node.metadata.labels:
        return "NodeNotLabelled", "its node is not yet labelled short of CPU, so the replacement could return there"
    return None


def _budget(situation: Situation) -> Refusal | None:
    moves, limits = situation.moves, situation.policy.moves
    if any(move.phase in (MovePhase.REQUESTED, MovePhase.EVICTED) for move in moves):
        return "MoveUnderWay", "another move is under way"
    if any(move.phase is MovePhase.FAILED for move in moves):
        return "EarlierMoveFailed", "an earlier move in this attempt failed"
    if sum(move.phase is MovePhase.MOVED for move in moves) >= limits.max_per_attempt or len(moves) >= MOST_MOVES:
        return "BudgetSpent", f"the policy allows {counted(limits.max_per_attempt, 'move')} in an attempt"
    if moves and situation.now - moves[-1].time.timestamp() < limits.cooldown_seconds:
        return "CoolingDown", f"the last move was less than {limits.cooldown} ago"
    return None


def _destination(situation: Situation) -> Refusal | None:
    if situation.pod.asks_not_to_be_disrupted:
        return "DoNotDisrupt", "its pod is annotated not to be disrupted"
    if not situation.policy.placement.enabled:
        return "PlacementOff", "the policy turns placement off, so the replacement could return to the same node"
    if not any(room.short_of_cpu is False for room in situation.rooms):
        return "NoBetterNode", "no node that it could use is calm and has room"
    return None


_CHECKS: tuple[Callable[[Situation], Refusal | None], ...] = (_evidence, _budget, _destination)
