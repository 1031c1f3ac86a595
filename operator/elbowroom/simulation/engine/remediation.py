"""Simulates the controller's moves: it polls a run for slowed executors, and asks `decide_move` about each.

The functions at the end build what the detector, the API server and the driver's REST API would report.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE, CONTENTION, Reason
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.core import (
    Container,
    DisruptionAnnotations,
    Pod,
    PodMetadata,
    PodSpec,
    PodStatus,
    ResourceRequirements,
    TopologySpreadConstraint,
)
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import MoveReason
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import MoveDecision, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, is_unfinished
from elbowroom.scheduling.thresholds import MIGRATION_BYTES_PER_SECOND, OUTCOME_RETENTION_SECONDS
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedExecutor
from elbowroom.simulation.engine.driver import SimulatedDriver
from elbowroom.simulation.engine.event_calendar import EventCalendar
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

POLL_SECONDS = 5
_MAX_POLL_SECONDS = 60
_DETECTION_SECONDS = 20  # The time until a kubelet's figures show a neighbour.
_TERMINATION_SECONDS = 3
_MAX_CANDIDATES = 3
_MAX_DESTINATIONS = 24
_RECENT_TASKS, _RECENT_CANDIDATE_TASKS = 100, 500
_CONTENTION_REASONS = {CONTENDED_RESOURCE[reason]: reason for reason in CONTENTION}
_POLL_SOON_AFTER = (MoveReason.PAYS, MoveReason.TOO_SOON, MoveReason.NODE_NOT_LABELLED)


class MoveHistory:
    """All moves in the cluster, oldest first. A move keeps its index, by which it is updated."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self._expired = 0

    def recent(self, now: float) -> list[Move]:
        moves = self.moves
        while self._expired < len(moves) and now - moves[self._expired].time.timestamp() >= OUTCOME_RETENTION_SECONDS:
            self._expired += 1
        return moves[self._expired :]


class SimulatedRemediation:
    """Moves the slowed executors of one run. It polls only while one is slowed or a move awaits its outcome."""

    def __init__(
        self,
        calendar: EventCalendar,
        cluster: SimulatedCluster,
        history: MoveHistory,
        driver: SimulatedDriver,
        random: np.random.Generator,
    ) -> None:
        self._calendar = calendar
        self._cluster = cluster
        self._history = history
        self._driver = driver
        self._random = random
        self._evicted: dict[int, SimulatedExecutor] = {}  # By the move's index in the history.
        self._is_polling = False
        self._interval = float(POLL_SECONDS)

    def start_polling(self) -> None:
        if not self._is_polling:
            self._is_polling, self._interval = True, POLL_SECONDS
            self._calendar.after(_DETECTION_SECONDS + self._random.uniform(0, POLL_SECONDS), self._poll, None)

    def _poll(self, _: None) -> None:
        driver, now = self._driver, self._calendar.now
        slowed = [executor for executor in driver.executors if executor.contended and not executor.is_leaving]
        awaited = [self._update_move(index, evicted) for index, evicted in self._evicted.items()]
        polls_soon = any(awaited)
        if driver.result.ended is not None or not (slowed or polls_soon):
            self._is_polling = False
            return
        busy = (executor for executor in slowed if executor.added is not None and executor.running)
        detected = [executor for executor in busy if now - executor.slowed_since >= _DETECTION_SECONDS]
        for executor in sorted(detected, key=lambda executor: -executor.slowdown)[:_MAX_CANDIDATES]:
            decision = self._consider(executor)
            polls_soon |= decision.reason in _POLL_SOON_AFTER
            if decision.move:
                break
        # Other refusals seldom change from one poll to the next, and deciding is the costly part of a simulation.
        self._interval = POLL_SECONDS if polls_soon or not detected else min(self._interval * 1.5, _MAX_POLL_SECONDS)
        self._calendar.after(self._interval, self._poll, None)

    def _update_move(self, index: int, evicted: SimulatedExecutor) -> bool:
        """Brings a move up to date, and returns whether its outcome is still awaited."""
        driver, move = self._driver, self._history.moves[index]
        was_unfinished, has_ended = is_unfinished(move), driver.result.ended is not None
        if move.helped is not None or move.phase is MovePhase.FAILED or evicted.node is None:
            return False
        newer = [executor for executor in driver.executors if executor.number > move.newest_executor and executor.node]
        move = advance_move(move, {executor.number: _pod(driver, executor) for executor in newer}, self._calendar.now)
        if was_unfinished and (has_ended or not is_unfinished(move)):
            evicted.node.moves_in_progress -= 1
            self._cluster.schedule_reading(evicted.node)
        still_slowed = {str(executor.number): True for executor in newer if executor.contended}
        self._history.moves[index] = evaluate_move(move, _recent_tasks(driver, [evicted, *newer]), still_slowed)
        return not has_ended

    def _consider(self, executor: SimulatedExecutor) -> MoveDecision:
        """Decides about one slowed executor, and evicts it if the decision says so."""
        driver, replayed, now = self._driver, self._driver.replayed, self._calendar.now
        assert executor.contended and executor.node
        replayed.record_contention(executor.contended)
        self._cluster.record_contention(executor.node, executor.contended)
        run = _run_without_tasks(driver, executor)
        context = EvictionContext(
            now=now,
            application=replayed.application,
            policy=replayed.policy.spec,
            rollout=replayed.rollout,
            profile=replayed.workload.profile,
            estimate=replayed.estimate,
            slowed=_slowdown_interval(executor, _CONTENTION_REASONS[executor.contended], now),
            pod=_pod(driver, executor),
            node=executor.node.object,
            feasible_nodes=(),
            loads={},
            moves=[self._history.moves[index] for index in self._evicted],
            cluster_moves=self._history.recent(now),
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
        return replace(
            context,
            feasible_nodes=feasible_nodes((node.object for node in nodes), loads, constraints, cpu, memory),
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
        self._evicted[len(self._history.moves)] = executor
        self._history.moves.append(move)
        executor.node.moves_in_progress += 1
        lost_share = context.lost_shuffle_share
        local_bytes = 0 if context.resilience.has_remote_shuffle else context.candidate.shuffle_write_bytes
        migration_seconds = (1 - lost_share) * local_bytes / MIGRATION_BYTES_PER_SECOND
        self._driver.result.moves += 1
        self._driver.evict(executor, _TERMINATION_SECONDS + migration_seconds, lost_share)


def _slowdown_interval(executor: SimulatedExecutor, reason: Reason, now: float) -> SlowdownInterval:
    began = max(executor.slowed_since, (executor.done or executor.running)[0].launched)
    task_seconds = max(now - began, 0.001) * executor.slots
    return SlowdownInterval(
        executor=str(executor.number),
        reason=reason,
        stages=[],
        began=began,
        ended=now,
        confidence=1,
        slots=executor.slots,
        task_seconds=task_seconds,
        lost_task_seconds=task_seconds * (1 - executor.noise / executor.slowdown),
        share=1 / executor.slowdown,
        is_open=True,
        is_latest=True,
        is_measured=True,
    )


def _pod(driver: SimulatedDriver, executor: SimulatedExecutor) -> Pod:
    environment = driver.plan.trace.environment
    spec = PodSpec(
        node_name=executor.node.name if executor.node else "",
        containers=[Container(ResourceRequirements({"cpu": f"{executor.assignment.cpu_request:f}"}))],
        termination_grace_period_seconds=environment.grace_seconds,
        topology_spread_constraints=(TopologySpreadConstraint("DoNotSchedule"),) * environment.is_tied,
    )
    annotations = DisruptionAnnotations(karpenter="true" * environment.asks_not_to_be_disrupted)
    return Pod(PodMetadata(annotations=annotations), spec, PodStatus(phase="Running"))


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
