"""All that is known when a move is weighed, and what that move would gain and cost."""

from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from elbowroom.api.application import Application
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Node, Pod
from elbowroom.api.policy import PolicySpec
from elbowroom.diagnose.causes import Slowed
from elbowroom.place.appetite import Appetite
from elbowroom.place.fit import Room
from elbowroom.place.rollout import Standing
from elbowroom.place.sharing import Guest, suffered
from elbowroom.predict.model import Estimate
from elbowroom.spark.records import Executor, Run, RunningTask, Task
from elbowroom.spark.rest import LiveStage

RESTART_SECONDS = 30.0  # For the old pod to end, and the new one to start and warm up.
HANDOVER_RATE = 50e6  # Bytes a second. Cautious, since its node is contended.
_SAMPLED_TASKS = 50


class Situation(Struct, frozen=True, kw_only=True):
    now: float
    application: Application
    policy: PolicySpec
    standing: Standing
    appetite: Appetite  # What a replacement would be steered by.
    estimate: Estimate | None
    slowed: Slowed
    pod: Pod
    node: Node
    rooms: Sequence[Room]  # For a pod like this one.
    loads: Mapping[str, NodeLoad]
    moves: Sequence[Move]  # Earlier in this attempt.
    cluster_moves: Sequence[Move]  # Lately, of every attempt, oldest first.
    leaving: Sequence[str]  # Executors whose pods are being deleted.
    run: Run
    stages: Sequence[LiveStage]
    running: Sequence[RunningTask]

    @property
    def executors(self) -> list[Executor]:
        return [executor for executor in self.run.executors if executor.removed is None]

    @property
    def own(self) -> Executor:
        return next(one for one in self.executors if one.id == self.slowed.executor)

    @property
    def destinations(self) -> list[Room]:
        """Calm nodes with room, except those that the job has been moved off."""
        left = {move.node for move in self.moves if move.phase is not MovePhase.REFUSED}
        known = (room for room in self.rooms if room.node not in left)
        return [room for room in known if room.short_of is not None and not room.short_of & self.appetite.needs]

    def lost_share(self, migrates: bool) -> float:
        """Of its shuffle files or cached blocks: what no peer can take over before its pod is killed."""
        if not migrates or len(self.executors) == 1:
            return 1
        held = self.own.shuffle_write_bytes + self.own.cached_bytes
        return max(1 - HANDOVER_RATE * self.pod.spec.termination_grace_period_seconds / max(held, 1), 0)


def remaining_tasks(stage: LiveStage) -> int:
    return max(stage.num_tasks - stage.num_complete_tasks, 0)


def gain_and_cost(situation: Situation) -> tuple[float, float]:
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
    return max(here - there, 0), (RESTART_SECONDS + _lost_work(situation) / cores) / executors


def _slowdown_elsewhere(situation: Situation) -> float:
    """A node that is not short may still have little to spare. The scheduler chooses among them."""
    guest = Guest(appetite=situation.appetite, tasks=situation.own.cores, cpu_request=situation.pod.cpu_request)
    return median(suffered(guest, situation.loads[room.node])[0] for room in situation.destinations)


def _remaining_work(situation: Situation) -> float:
    work = 0.0
    for stage in situation.stages:
        done = [task for task in situation.run.tasks if task.succeeded and task.stage == stage.stage_id]
        work += remaining_tasks(stage) * _mean_seconds(done[-_SAMPLED_TASKS:], situation.slowed)
    return work


def _lost_work(situation: Situation) -> float:
    """What would have to be done again: its running tasks, and the blocks that no peer can take over."""
    spell, resilience, own = situation.slowed, situation.application.resilience, situation.own
    done = [task for task in situation.run.tasks if task.succeeded and task.executor == spell.executor]
    running = sum(situation.now - task.launched for task in situation.running if task.executor == spell.executor)
    shuffled = sum(_undisturbed_seconds(task, spell) for task in done if task.shuffle_write_bytes)
    if own.shuffle_write_bytes > sum(task.shuffle_write_bytes for task in done):
        # Only the latest tasks are kept, so any of the others may have written the rest.
        shuffled += max(own.task_seconds - sum(task.finished - task.launched for task in done), 0)
    return (
        running / spell.slowdown
        + situation.lost_share(resilience.migrates_shuffle) * shuffled
        + situation.lost_share(resilience.migrates_cache) * own.cached_blocks * _mean_seconds(done, spell)
    )


def _mean_seconds(tasks: Sequence[Task], spell: Slowed) -> float:
    return sum(_undisturbed_seconds(task, spell) for task in tasks) / max(len(tasks), 1)


def _undisturbed_seconds(task: Task, spell: Slowed) -> float:
    is_slowed = task.executor == spell.executor and task.launched >= spell.began
    return task.run_seconds / (spell.slowdown if is_slowed else 1)
