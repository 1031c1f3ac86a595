"""Simulates the controller's remedies: it polls a run for slowed executors, and asks the planner about each.

The functions at the end build what the driver's REST API would report.
"""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE, CONTENTION
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.diagnosis import Move, MovePhase, Resize, ResizePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import MoveReason, ResizeReason
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import MoveDecision, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, evaluate_resize, is_unfinished
from elbowroom.scheduling.remediation.planner import Remedy, plan_remedy
from elbowroom.scheduling.remediation.resize import ResizeContext
from elbowroom.scheduling.thresholds import MIGRATION_BYTES_PER_SECOND, OUTCOME_RETENTION_SECONDS
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedExecutor
from elbowroom.simulation.engine.detector import SimulatedDetector
from elbowroom.simulation.engine.driver import SimulatedDriver
from elbowroom.simulation.engine.event_calendar import EventCalendar
from elbowroom.simulation.engine.resizer import SimulatedResizer
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

_Action = TypeVar("_Action", Move, Resize)

POLL_SECONDS = 5
_MAX_POLL_SECONDS = 60
_TERMINATION_SECONDS = 3
_MAX_CANDIDATES = 3
_MAX_DESTINATIONS = 24
_RECENT_TASKS, _RECENT_CANDIDATE_TASKS = 100, 500
_POLL_SOON_AFTER = (MoveReason.PAYS, MoveReason.TOO_SOON, MoveReason.NODE_NOT_LABELLED)
_LASTING_REFUSALS = (ResizeReason.DISABLED, ResizeReason.NOT_SUPPORTED, ResizeReason.AT_MAXIMUM)


class _ActionLog(Generic[_Action]):
    """All actions of one kind in the cluster, oldest first. An action keeps its index, by which it is updated."""

    def __init__(self) -> None:
        self.actions: list[_Action] = []
        self._expired = 0

    def add(self, action: _Action) -> int:
        self.actions.append(action)
        return len(self.actions) - 1

    def recent(self, now: float) -> list[_Action]:
        oldest = now - OUTCOME_RETENTION_SECONDS
        while self._expired < len(self.actions) and self.actions[self._expired].time.timestamp() <= oldest:
            self._expired += 1
        return self.actions[self._expired :]


class RemedyHistory:
    def __init__(self) -> None:
        self.resizes = _ActionLog[Resize]()
        self.moves = _ActionLog[Move]()


class SimulatedRemediation:
    """Relieves the slowed executors of one run. It polls only while one is slowed or an action is followed up."""

    def __init__(
        self,
        calendar: EventCalendar,
        cluster: SimulatedCluster,
        history: RemedyHistory,
        resizer: SimulatedResizer,
        driver: SimulatedDriver,
        random: np.random.Generator,
    ) -> None:
        self._calendar = calendar
        self._cluster = cluster
        self._history = history
        self._resizer = resizer
        self._detector = SimulatedDetector(random)
        self._driver = driver
        self._random = random
        self._evicted: dict[int, SimulatedExecutor] = {}  # By the move's index in the history.
        self._resized: dict[int, SimulatedExecutor] = {}
        self._is_polling = False
        self._interval = float(POLL_SECONDS)

    def start_polling(self) -> None:
        if not self._is_polling:
            self._is_polling, self._interval = True, POLL_SECONDS
            self._calendar.after(self._random.uniform(0, POLL_SECONDS), self._poll, None)

    def _poll(self, _: None) -> None:
        driver, now = self._driver, self._calendar.now
        slowed = [executor for executor in driver.executors if executor.cause and not executor.is_leaving]
        awaited = [self._update_move(index, evicted) for index, evicted in self._evicted.items()]
        awaited += [self._update_resize(index, resized) for index, resized in self._resized.items()]
        polls_soon = any(awaited)
        is_raised = any(map(self._resizer.is_active, self._resized.values()))
        if driver.result.ended is not None or not (slowed or polls_soon or is_raised):
            self._is_polling = False
            return
        noticed = [executor for executor in slowed if not self._detector.is_missed(executor)]
        detected = [(executor, found) for executor in noticed if (found := self._detector.detect(executor, now))]
        for executor, interval in sorted(detected, key=lambda pair: -pair[0].slowdown)[:_MAX_CANDIDATES]:
            remedy = self._plan(executor, interval)
            if not remedy.may_evict:
                polls_soon |= remedy.resize.reason not in _LASTING_REFUSALS
                continue
            decision = self._consider_move(executor, interval)
            polls_soon |= decision.reason in _POLL_SOON_AFTER
            if decision.move:
                break
        # Other refusals seldom change from one poll to the next, and deciding is the costly part of a simulation.
        polls_soon |= is_raised or len(noticed) > sum(interval.is_measured for _, interval in detected)
        self._interval = POLL_SECONDS if polls_soon else min(self._interval * 1.5, _MAX_POLL_SECONDS)
        self._calendar.after(self._interval, self._poll, None)

    def _update_move(self, index: int, evicted: SimulatedExecutor) -> bool:
        """Brings a move up to date, and returns whether its outcome is still awaited."""
        driver, move = self._driver, self._history.moves.actions[index]
        was_unfinished, has_ended = is_unfinished(move), driver.result.ended is not None
        if move.helped is not None or move.phase is MovePhase.FAILED or evicted.node is None:
            return False
        newer = [executor for executor in driver.executors if executor.number > move.newest_executor and executor.node]
        move = advance_move(move, {executor.number: executor.pod() for executor in newer}, self._calendar.now)
        if was_unfinished and (has_ended or not is_unfinished(move)):
            evicted.node.moves_in_progress -= 1
            self._cluster.schedule_reading(evicted.node)
        still_slowed = {str(executor.number): True for executor in newer if executor.cause in CONTENTION}
        self._history.moves.actions[index] = evaluate_move(move, _recent_tasks(driver, [evicted, *newer]), still_slowed)
        return not has_ended

    def _update_resize(self, index: int, executor: SimulatedExecutor) -> bool:
        """Evaluates a resize, and restores it once it is not needed. Returns whether its outcome is still awaited."""
        resize, now = self._history.resizes.actions[index], self._calendar.now
        if resize.restored:
            return False
        tasks = _recent_tasks(self._driver, [executor]) if resize.is_pending else []
        resize = evaluate_resize(resize, tasks, is_still_slowed=bool(executor.cause), now=now)
        if self._resizer.is_active(executor) and (
            executor.is_leaving or resize.was_ineffective or not self._resizer.is_wanted(executor, now)
        ):
            self._resizer.restore(executor)
        if not self._resizer.is_active(executor):
            resize = resize.model_copy(update={"restored": kubernetes_time(now)})
        self._history.resizes.actions[index] = resize
        return resize.is_pending

    def _plan(self, executor: SimulatedExecutor, slowed: SlowdownInterval) -> Remedy:
        """Asks the planner about one slowed executor, and resizes it if the plan says so."""
        driver, replayed, now, node = self._driver, self._driver.replayed, self._calendar.now, executor.node
        assert slowed.reason and node
        if resource := CONTENDED_RESOURCE.get(slowed.reason):
            replayed.record_contention(resource)
            if slowed.is_measured:
                self._cluster.record_contention(node, resource)
        others = list(self._resizer.other_pods(executor, now))
        context = ResizeContext(
            now=now,
            application=replayed.application,
            policy=replayed.policy.spec.resizes,
            rollout=replayed.rollout,
            slowed=slowed,
            pod=executor.pod(),
            cores=replayed.workload.sizing.cores,
            free_cpu=node.free_cpu,
            others=others,
            helps_another=self._resizer.is_lender(executor),
            starved_on_node=1 + sum(other.is_starved_peer for other in others),
            resizes=[self._history.resizes.actions[index] for index in self._resized],
            cluster_resizes=self._history.resizes.recent(now),
        )
        remedy = plan_remedy(context)
        if plan := remedy.resize.plan:
            resize = Resize(
                phase=ResizePhase.RESIZED,
                action=plan.action,
                time=kubernetes_time(now),
                executor=str(executor.number),
                node=node.name,
                cpu_request=plan.request,
                message="",
            )
            self._resized[self._history.resizes.add(resize)] = executor
            self._resizer.apply(executor, plan, now)
            driver.result.resizes += 1
            driver.result.first_remedy = min(driver.result.first_remedy, now)
        return remedy

    def _consider_move(self, executor: SimulatedExecutor, slowed: SlowdownInterval) -> MoveDecision:
        """Decides about one slowed executor, and evicts it if the decision says so."""
        driver, replayed, now = self._driver, self._driver.replayed, self._calendar.now
        assert executor.node
        run = _run_without_tasks(driver, executor)
        context = EvictionContext(
            now=now,
            application=replayed.application,
            policy=replayed.policy.spec,
            rollout=replayed.rollout,
            profile=replayed.workload.profile,
            estimate=replayed.estimate,
            slowed=slowed,
            pod=executor.pod(),
            node=executor.node.object,
            feasible_nodes=list,
            loads={},
            moves=[self._history.moves.actions[index] for index in self._evicted],
            cluster_moves=self._history.moves.recent(now),
            leaving=[str(other.number) for other in driver.executors if other.is_leaving],
            run=run,
            stages=_live_stages(driver),
            running=[
                RunningTask(task.task, task.stage, str(executor.number), task.launched) for task in executor.running
            ],
            driver=_driver_state(driver, run, now),
        )
        # Nodes and tasks are costly to gather, and no check before the destination's depends on them.
        if (decision := decide_move(context)).reason is MoveReason.NO_BETTER_NODE:
            context = self._with_nodes_and_tasks(context, executor)
            decision = decide_move(context)
        if decision.move:
            self._evict(context, executor)
        return decision

    def _with_nodes_and_tasks(self, context: EvictionContext, executor: SimulatedExecutor) -> EvictionContext:
        cluster, driver = self._cluster, self._driver
        cpu, memory = executor.assignment.cpu_request, executor.assignment.memory_request
        fits = cluster.feasible(driver.plan.trace.environment.pool, cpu, memory)
        for need in context.profile.needs:  # Only a sample of nodes is passed on, so none should be wasted.
            fits &= ~cluster.has_label(need.pressure_label)
        sampled = self._random.permutation(np.flatnonzero(fits))[:_MAX_DESTINATIONS]
        nodes = [cluster.nodes[index] for index in sampled if cluster.nodes[index] is not executor.node]
        loads, constraints = {node.name: node.published_load() for node in nodes}, context.application.constraints
        feasible = feasible_nodes((node.object for node in nodes), loads, constraints, cpu, memory)
        return replace(
            context,
            feasible_nodes=lambda: feasible,
            loads=loads,
            run=replace(context.run, tasks=_recent_tasks(driver, driver.executors, executor)),
        )

    def _evict(self, context: EvictionContext, executor: SimulatedExecutor) -> None:
        assert executor.node
        move = Move(
            phase=MovePhase.EVICTED,
            time=kubernetes_time(context.now),
            executor=str(executor.number),
            node=executor.node.name,
            newest_executor=self._driver.newest_executor,
            message="",
        )
        self._evicted[self._history.moves.add(move)] = executor
        executor.node.moves_in_progress += 1
        lost_share = context.lost_shuffle_share
        local_bytes = 0 if context.resilience.has_remote_shuffle else context.candidate.shuffle_write_bytes
        migration_seconds = (1 - lost_share) * local_bytes / MIGRATION_BYTES_PER_SECOND
        self._driver.result.moves += 1
        self._driver.result.first_remedy = min(self._driver.result.first_remedy, context.now)
        self._driver.evict(executor, _TERMINATION_SECONDS + migration_seconds, lost_share)


def _run_without_tasks(driver: SimulatedDriver, candidate: SimulatedExecutor) -> Run:
    stages, done = driver.plan.stages, candidate.done
    bytes_per_task = {stage: stages[stage].bytes_per_task for stage in {task.original_stage for task in done}}
    detailed = Executor(
        id=str(candidate.number),
        cores=candidate.slots,
        added=candidate.added,
        cached_blocks=sum(stages[task.original_stage].traced.caches for task in done),
        task_seconds=sum(task.end - task.launched for task in done),
        shuffle_write_bytes=sum(bytes_per_task[task.original_stage] for task in done),
    )
    peers = (executor for executor in driver.executors if executor is not candidate and executor.added is not None)
    executors = [detailed, *(Executor(id=str(peer.number), cores=peer.slots) for peer in peers)]
    return Run(id="", name="", started=0, ended=0, complete=False, executors=executors)


def _recent_tasks(
    driver: SimulatedDriver, executors: Sequence[SimulatedExecutor], candidate: SimulatedExecutor | None = None
) -> list[Task]:
    stages, per_executor = driver.plan.stages, max(_RECENT_TASKS // max(len(executors), 1), 1)
    tasks = [
        Task(
            id=task.task,
            stage=task.stage,
            executor=str(executor.number),
            launched=task.launched,
            finished=task.end,
            run_seconds=task.end - task.launched,
            shuffle_write_bytes=stages[task.original_stage].bytes_per_task,
        )
        for executor in executors
        for task in executor.done[-(_RECENT_CANDIDATE_TASKS if executor is candidate else per_executor) :]
    ]
    return sorted(tasks, key=lambda task: task.finished)


def _live_stages(driver: SimulatedDriver) -> list[LiveStage]:
    scheduler, stages = driver.scheduler, []
    for stage in scheduler.active:
        remaining = scheduler.remaining[stage]
        total = max(len(driver.plan.stages[stage].tasks), remaining)
        stages.append(LiveStage(stage, 0, "ACTIVE", total, total - remaining, remaining - scheduler.pending(stage)))
    return stages


def _driver_state(driver: SimulatedDriver, run: Run, now: float) -> DriverState:
    """A trace does not say what a result stage writes, so each is assumed to be safe to rerun."""
    scheduler, resilience = driver.scheduler, driver.replayed.application.resilience
    slots = sum(executor.cores for executor in run.executors)

    def stage_state(index: int) -> StageState:
        stage = driver.plan.stages[index]
        is_map, is_active = bool(stage.traced.shuffle_write_bytes), index not in scheduler.ended
        return StageState(
            id=index,
            kind=StageKind.MAP if is_map else StageKind.READ_ONLY,
            pending_tasks=scheduler.pending(index),
            ended=scheduler.ended.get(index),
            reads_shuffle=bool(stage.traced.shuffle_read_bytes),
            may_be_barrier=len(stage.tasks) <= slots and not resilience.is_dynamic,
            is_query_stage=is_map,
            is_in_active_job=is_active or any(reader not in scheduler.ended for reader in stage.shuffle_readers),
        )

    stages = [stage_state(index) for index in (*scheduler.ended, *scheduler.active)]
    return DriverState(read_at=now, resilience=resilience, executors=run.executors, stages=stages)
