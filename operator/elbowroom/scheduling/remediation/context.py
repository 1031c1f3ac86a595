"""The facts that an eviction is decided from, and the estimate of its gain and cost."""

import math
from collections.abc import Callable, Mapping, Sequence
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
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.contention import NodeAssignment, ResourceProfile, worst_slowdown
from elbowroom.scheduling.placement.node_fit import FeasibleNode
from elbowroom.scheduling.placement.rollout import RolloutDecision
from elbowroom.spark.driver_state import DriverState, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

_SAMPLED_TASKS = 50


class EvictionContext(Struct, frozen=True, kw_only=True):
    """Everything that is known about one slowed executor when its eviction is considered."""

    now: float
    application: Application
    policy: PolicySpec
    rollout: RolloutDecision
    profile: ResourceProfile  # The profile that the webhook would steer a replacement by.
    estimate: RuntimeEstimate | None
    slowed: SlowdownInterval
    pod: Pod
    node: Node
    # The other nodes that fit a pod like this one. Finding them examines every node, and few decisions get that far.
    feasible_nodes: Callable[[], Sequence[FeasibleNode]]
    loads: Mapping[str, NodeLoad]
    moves: Sequence[Move]  # This attempt's earlier moves.
    cluster_moves: Sequence[Move]  # The recent moves of all attempts, oldest first.
    leaving: Sequence[str]  # Executors whose pods are terminating.
    run: Run
    stages: Sequence[LiveStage]
    running: Sequence[RunningTask]
    driver: DriverState | str  # A string says why the driver's state is not known.
    can_steer: bool = True  # Whether the webhook would steer a replacement now.
    starting_executors: int = 0  # Pods that have not registered with the driver yet.
    failed_attempt: str | None = None  # The SparkDiagnosis of a run of this job that failed after an eviction.

    @property
    def resilience(self) -> Resilience:
        """The settings in effect on the driver, or the manifest's if those are not known."""
        return self.application.resilience if isinstance(self.driver, str) else self.driver.resilience

    @property
    def executors(self) -> list[Executor]:
        return [executor for executor in self.run.executors if executor.removed is None]

    @property
    def candidate(self) -> Executor:
        """The slowed executor."""
        return next(executor for executor in self.executors if executor.id == self.slowed.executor)

    @property
    def destinations(self) -> list[FeasibleNode]:
        """The feasible nodes that are known to be free of pressure, except those that the job has been moved off."""
        vacated = {move.node for move in self.moves if move.phase is not MovePhase.REFUSED}
        return [
            feasible
            for feasible in self.feasible_nodes()
            if feasible.node not in vacated
            and feasible.pressured_resources is not None
            and not feasible.pressured_resources & self.profile.needs
        ]

    @property
    def lost_shuffle_share(self) -> float:
        return 0 if self.resilience.has_remote_shuffle else self.lost_share(self.resilience.migrates_shuffle)

    def lost_share(self, migrates: bool) -> float:
        """The share of the executor's shuffle files or cached blocks that cannot migrate before its pod is killed."""
        if not migrates or len(self.executors) == 1:
            return 1
        migratable = thresholds.MIGRATION_BYTES_PER_SECOND * self.pod.spec.termination_grace_period_seconds
        return max(1 - migratable / max(self.candidate.shuffle_write_bytes + self.candidate.cached_bytes, 1), 0)


def gain_and_cost(context: EvictionContext) -> tuple[float, float]:
    """How many seconds of runtime a move would save, and how many it would add."""
    executors, cores = len(context.executors), context.candidate.cores
    remaining_work = sum(remaining_tasks(stage) * _task_seconds(context, stage.stage_id) for stage in context.stages)
    seconds_left = remaining_work / (cores * executors)  # Without any contention.
    if context.estimate and (submitted := context.application.submitted):
        # Only the prediction knows about later stages, and its low end is the cautious choice.
        seconds_left = max(seconds_left, context.estimate.low - (context.now - submitted))
    if_staying, if_moved = (
        seconds_left * executors / (executors - 1 + 1 / slowdown)
        for slowdown in (context.slowed.slowdown, _slowdown_at_destinations(context))
    )
    rerun_seconds, stage_delay = _interrupted_work(context)
    lost_slot_seconds = thresholds.RESTART_SECONDS + (_recomputation_seconds(context) + rerun_seconds) / cores
    return max(if_staying - if_moved, 0), lost_slot_seconds / executors + stage_delay


def min_seconds_left(context: EvictionContext, stage: StageState) -> float:
    """A cautious lower bound on an active stage's remaining time, if the other executors run faster than so far."""
    slowed, cores, margin = context.slowed, context.candidate.cores, thresholds.PEER_SPEEDUP_MARGIN
    seconds = sorted(_uncontended_seconds(task, slowed) for task in _latest_tasks(context, stage.id))
    if not seconds:
        return 0
    lower_quartile = seconds[len(seconds) // 4]
    peer_cores = sum(executor.cores for executor in context.executors) - cores + context.starting_executors * cores
    for_pending = stage.pending_tasks * lower_quartile / (margin * peer_cores + cores / slowed.slowdown)
    last_launch = max((task.launched for task in context.running if task.stage == stage.id), default=-math.inf)
    return max(for_pending, last_launch + lower_quartile / margin - context.now)


def remaining_tasks(stage: LiveStage) -> int:
    return max(stage.num_tasks - stage.num_complete_tasks, 0)


def _slowdown_at_destinations(context: EvictionContext) -> float:
    """The median slowdown over the nodes that the scheduler may choose, since even those may have little to spare."""
    cores, request = context.candidate.cores, context.pod.cpu_request
    assignment = NodeAssignment(profile=context.profile, tasks=cores, cpu_request=request)
    return median(worst_slowdown(assignment, context.loads[feasible.node])[0] for feasible in context.destinations)


def _interrupted_work(context: EvictionContext) -> tuple[float, float]:
    """The cost of rerunning the executor's running tasks: task time that all slots share, and a delay of the stage.

    In a stage's last wave there is nothing else to run, so the stage waits for the whole of the longest rerun.
    """
    in_last_wave = {stage.stage_id for stage in context.stages if not stage.pending_tasks}
    rerun_seconds = stage_delay = 0.0
    for task in context.running:
        if task.executor == context.slowed.executor:
            progress = (context.now - task.launched) / context.slowed.slowdown
            if task.stage in in_last_wave:
                stage_delay = max(stage_delay, progress, _task_seconds(context, task.stage))
            else:
                rerun_seconds += progress
    return rerun_seconds, stage_delay


def _recomputation_seconds(context: EvictionContext) -> float:
    """The task time to recompute the shuffle files and cached blocks that no peer or shuffle service keeps."""
    slowed, executor = context.slowed, context.candidate
    done = [task for task in context.run.tasks if task.succeeded and task.executor == slowed.executor]
    shuffle = sum(_uncontended_seconds(task, slowed) for task in done if task.shuffle_write_bytes)
    if executor.shuffle_write_bytes > sum(task.shuffle_write_bytes for task in done):
        # Only the latest tasks are kept, so any of the others may have written the rest.
        shuffle += max(executor.task_seconds - sum(task.finished - task.launched for task in done), 0)
    cache = executor.cached_blocks * _mean_seconds(done, slowed)
    return context.lost_shuffle_share * shuffle + context.lost_share(context.resilience.migrates_cache) * cache


def _latest_tasks(context: EvictionContext, stage: int) -> list[Task]:
    return [task for task in context.run.tasks if task.succeeded and task.stage == stage][-_SAMPLED_TASKS:]


def _task_seconds(context: EvictionContext, stage: int) -> float:
    """The mean time of one of the stage's tasks, without contention."""
    return _mean_seconds(_latest_tasks(context, stage), context.slowed)


def _mean_seconds(tasks: Sequence[Task], slowed: SlowdownInterval) -> float:
    return sum(_uncontended_seconds(task, slowed) for task in tasks) / max(len(tasks), 1)


def _uncontended_seconds(task: Task, slowed: SlowdownInterval) -> float:
    is_slowed = task.executor == slowed.executor and task.launched >= slowed.began
    return task.run_seconds / (slowed.slowdown if is_slowed else 1)
