"""All that is known when a move is weighed, and what that move would gain and cost."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.properties import Resilience
from elbowroom.api.core import Node, Pod
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.node_load import NodeLoad
from elbowroom.api.policy import PolicySpec
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.contention import NodeAssignment, ResourceProfile, worst_slowdown
from elbowroom.scheduling.placement.node_fit import FeasibleNode
from elbowroom.scheduling.placement.rollout import RolloutDecision
from elbowroom.scheduling.thresholds import MIGRATION_BYTES_PER_SECOND, RESTART_SECONDS
from elbowroom.spark.driver_state import DriverState, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

_SAMPLED_TASKS = 50
_PEER_SPEEDUP = 2  # Allows for shorter tasks, and for executors that dynamic allocation is about to add.


class EvictionContext(Struct, frozen=True, kw_only=True):
    now: float
    application: Application
    policy: PolicySpec
    rollout: RolloutDecision
    profile: ResourceProfile  # What a replacement would be steered by.
    estimate: RuntimeEstimate | None
    slowed: SlowdownInterval
    pod: Pod
    node: Node
    feasible_nodes: Sequence[FeasibleNode]  # For a pod like this one.
    loads: Mapping[str, NodeLoad]
    moves: Sequence[Move]  # Earlier in this attempt.
    cluster_moves: Sequence[Move]  # Lately, of every attempt, oldest first.
    leaving: Sequence[str]  # Executors whose pods are being deleted.
    run: Run
    stages: Sequence[LiveStage]
    running: Sequence[RunningTask]
    driver: DriverState | str  # Or why it is not known.
    can_steer: bool = True  # The webhook would steer a replacement now.
    starting_executors: int = 0  # Pods that have not registered with the driver yet.
    failed_attempt: str | None = None  # The diagnosis of a run of this job that failed after an eviction.

    @property
    def resilience(self) -> Resilience:
        return self.application.resilience if isinstance(self.driver, str) else self.driver.resilience

    @property
    def executors(self) -> list[Executor]:
        return [executor for executor in self.run.executors if executor.removed is None]

    @property
    def own(self) -> Executor:
        return next(one for one in self.executors if one.id == self.slowed.executor)

    @property
    def destinations(self) -> list[FeasibleNode]:
        """Calm nodes with room, except those that the job has been moved off."""
        left = {move.node for move in self.moves if move.phase is not MovePhase.REFUSED}
        known = (room for room in self.feasible_nodes if room.node not in left)
        return [
            room
            for room in known
            if room.pressured_resources is not None and not room.pressured_resources & self.profile.needs
        ]

    @property
    def lost_shuffle_share(self) -> float:
        return 0 if self.resilience.has_remote_shuffle else self.lost_share(self.resilience.migrates_shuffle)

    def lost_share(self, migrates: bool) -> float:
        """Of its shuffle files or cached blocks: what no peer can take over before its pod is killed."""
        if not migrates or len(self.executors) == 1:
            return 1
        held = self.own.shuffle_write_bytes + self.own.cached_bytes
        return max(1 - MIGRATION_BYTES_PER_SECOND * self.pod.spec.termination_grace_period_seconds / max(held, 1), 0)


def remaining_tasks(stage: LiveStage) -> int:
    return max(stage.num_tasks - stage.num_complete_tasks, 0)


def gain_and_cost(situation: EvictionContext) -> tuple[float, float]:
    """In seconds of the run."""
    executors, cores = len(situation.executors), situation.own.cores
    undisturbed = _remaining_work(situation) / (cores * executors)
    if situation.estimate and (submitted := situation.application.submitted):
        # Later stages are known only through the prediction, so its low end stands for them.
        undisturbed = max(undisturbed, situation.estimate.low - (situation.now - submitted))
    here, there = (
        undisturbed * executors / (executors - 1 + 1 / slowdown)
        for slowdown in (situation.slowed.slowdown, _slowdown_elsewhere(situation))
    )
    shared, alone = _interrupted_work(situation)
    return max(here - there, 0), (RESTART_SECONDS + (_lost_blocks(situation) + shared) / cores) / executors + alone


def min_seconds_left(situation: EvictionContext, stage: StageState) -> float:
    """A cautious bound on when an active stage can end, if the slowed executor went on as it is and its peers raced."""
    spell, cores = situation.slowed, situation.own.cores
    seconds = sorted(_undisturbed_seconds(task, spell) for task in _latest_tasks(situation, stage.id))
    if not seconds:
        return 0
    quick = seconds[len(seconds) // 4]
    peers = sum(executor.cores for executor in situation.executors) - cores + situation.starting_executors * cores
    queued = stage.pending_tasks * quick / (_PEER_SPEEDUP * peers + cores / spell.slowdown)
    newest = max((task.launched for task in situation.running if task.stage == stage.id), default=-math.inf)
    return max(queued, newest + quick / _PEER_SPEEDUP - situation.now)


def _slowdown_elsewhere(situation: EvictionContext) -> float:
    """A node that is not short may still have little to spare. The scheduler chooses among them."""
    guest = NodeAssignment(profile=situation.profile, tasks=situation.own.cores, cpu_request=situation.pod.cpu_request)
    return median(worst_slowdown(guest, situation.loads[room.node])[0] for room in situation.destinations)


def _remaining_work(situation: EvictionContext) -> float:
    return sum(remaining_tasks(stage) * _usual_seconds(situation, stage.stage_id) for stage in situation.stages)


def _interrupted_work(situation: EvictionContext) -> tuple[float, float]:
    """For its running tasks: the task time that other slots can share, and the delay that they cannot.

    In a stage's last wave there is nothing else to run, so the stage waits for the whole of the longest rerun.
    """
    spell = situation.slowed
    last_wave = {stage.stage_id for stage in situation.stages if not stage.pending_tasks}
    shared = alone = 0.0
    for task in situation.running:
        if task.executor == spell.executor:
            spent = (situation.now - task.launched) / spell.slowdown
            if task.stage in last_wave:
                alone = max(alone, spent, _usual_seconds(situation, task.stage))
            else:
                shared += spent
    return shared, alone


def _lost_blocks(situation: EvictionContext) -> float:
    """The task time to recompute the shuffle files and cached blocks that no peer or shuffle service keeps."""
    spell, resilience, own = situation.slowed, situation.resilience, situation.own
    done = [task for task in situation.run.tasks if task.succeeded and task.executor == spell.executor]
    shuffled = sum(_undisturbed_seconds(task, spell) for task in done if task.shuffle_write_bytes)
    if own.shuffle_write_bytes > sum(task.shuffle_write_bytes for task in done):
        # Only the latest tasks are kept, so any of the others may have written the rest.
        shuffled += max(own.task_seconds - sum(task.finished - task.launched for task in done), 0)
    cached = own.cached_blocks * _mean_seconds(done, spell)
    return situation.lost_shuffle_share * shuffled + situation.lost_share(resilience.migrates_cache) * cached


def _latest_tasks(situation: EvictionContext, stage: int) -> list[Task]:
    return [task for task in situation.run.tasks if task.succeeded and task.stage == stage][-_SAMPLED_TASKS:]


def _usual_seconds(situation: EvictionContext, stage: int) -> float:
    return _mean_seconds(_latest_tasks(situation, stage), situation.slowed)


def _mean_seconds(tasks: Sequence[Task], spell: SlowdownInterval) -> float:
    return sum(_undisturbed_seconds(task, spell) for task in tasks) / max(len(tasks), 1)


def _undisturbed_seconds(task: Task, spell: SlowdownInterval) -> float:
    is_slowed = task.executor == spell.executor and task.launched >= spell.began
    return task.run_seconds / (spell.slowdown if is_slowed else 1)
