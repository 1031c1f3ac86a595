"""Relieves one running attempt's slowed executors: asks the planner about each, and then resizes or evicts."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import cache

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod
from elbowroom.api.diagnosis import DiagnosisStatus, Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import DiagnosisCondition, MoveReason
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.attempt_resizes import AttemptResizes
from elbowroom.controller.context import Context
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.kube.client import TRANSIENT_ERRORS
from elbowroom.kube.evictor import evict, would_steer_replacement
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.placement.node_fit import replacement_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import MoveDecision, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, mark_refused, slowdown_since
from elbowroom.scheduling.remediation.planner import plan_remedy
from elbowroom.scheduling.remediation.resize import LACK_OF_CPU
from elbowroom.spark.driver_state import DriverState
from elbowroom.spark.run import Run

MAX_CANDIDATES = 10  # Only this many of the slowest executors are considered in one poll.
_RECHECK_POLLS = 3  # How long a snapshot of the driver may be reused to skip a move. A move always takes a new one.
_MAX_SNAPSHOT_SECONDS = 8  # The snapshot's maximum age at the eviction. Part of LOSS_DETECTION_SECONDS.

logger = logging.getLogger(__name__)


class Remediator:
    def __init__(
        self,
        context: Context,
        monitor: AttemptMonitor,
        diagnosis: str,
        save: Callable[[DiagnosisStatus], Awaitable[object]],
    ) -> None:
        self._context = context
        self._monitor = monitor
        self._diagnosis_name = diagnosis
        self._save = save
        self._resizes = AttemptResizes(context, monitor, diagnosis, save)
        self._driver: DriverState | str = ""  # A string says why the state is not known.
        self._driver_read_at = 0.0
        self._can_steer = True  # Assumed until a move depends on it.

    async def reconcile(
        self, application: Application, status: DiagnosisStatus, slowdowns: Sequence[SlowdownInterval], now: float
    ) -> DiagnosisStatus:
        """Follows up earlier actions, and makes any resizes and at most one move. `slowdowns` are reportable."""
        ongoing = [slowdown for slowdown in slowdowns if slowdown.reason and slowdown.is_open]
        if not (ongoing or status.moves or status.resizes):
            return status
        self._report_contention(ongoing, now)
        run = self._monitor.driver.run_so_far()
        contended = {slow.executor: slow.is_measured for slow in ongoing if slow.reason in CONTENDED_RESOURCE}
        moves = [
            evaluate_move(advance_move(move, self._monitor.executors, now), run.tasks, contended)
            for move in status.moves
        ]
        status = diagnosis_status.update(status, moves=moves)
        status = self._resizes.follow_up(status, run.tasks, {slow.executor for slow in ongoing if slow.is_latest}, now)

        candidates = self._candidates(ongoing, run, status)
        starved = [pod for slowed, pod in candidates if slowed.reason in LACK_OF_CPU]
        for pod in starved:
            self._context.resizes.repay(pod)
        # All are gathered first, so that executors on one node share its room evenly.
        contexts = [self._resizes.context_for(slowed, pod, application, starved) for slowed, pod in candidates]
        to_move, resize_decisions = [], []
        for gathered in contexts:
            inputs = self._resizes.with_history(gathered, status)
            remedy = plan_remedy(inputs)
            resize_decisions.append(remedy.resize)
            if remedy.resize.plan:
                status = await self._resizes.apply(inputs, remedy.resize, status)
            elif remedy.may_evict:
                to_move.append((inputs.slowed, inputs.pod))
        status = diagnosis_status.with_resize_condition(status, resize_decisions, now)
        return await self._consider_moves(to_move, run, application, status, now)

    def _report_contention(self, slowdowns: Sequence[SlowdownInterval], now: float) -> None:
        for slowdown in slowdowns:
            resource = CONTENDED_RESOURCE.get(slowdown.reason) if slowdown.reason else None
            is_current = slowdown.is_measured and self._monitor.is_still_slow(slowdown, now)
            if resource and is_current and slowdown.node_evidence:
                self._context.nodes.record_contention(slowdown.node_evidence.node, resource, now)

    def _candidates(
        self, slowdowns: Sequence[SlowdownInterval], run: Run, status: DiagnosisStatus
    ) -> list[tuple[SlowdownInterval, Pod]]:
        """The slowest executors that are still there, with what remains of their slowdown after any resize."""
        alive = {executor.id for executor in run.executors if executor.removed is None}
        latest = {slowdown.executor: slowdown for slowdown in sorted(slowdowns, key=lambda slowdown: slowdown.ended)}
        candidates = []
        for executor in sorted(latest.keys() & alive):
            pod, remaining = (
                self._monitor.executor_pod(executor),
                slowdown_since(latest[executor], status.resizes, run.tasks),
            )
            if pod and remaining and not pod.metadata.deletion_timestamp:
                candidates.append((remaining, pod))
        return sorted(candidates, key=lambda candidate: -candidate[0].slowdown)[:MAX_CANDIDATES]

    async def _consider_moves(
        self,
        candidates: Sequence[tuple[SlowdownInterval, Pod]],
        run: Run,
        application: Application,
        status: DiagnosisStatus,
        now: float,
    ) -> DiagnosisStatus:
        def decide_all() -> list[tuple[MoveDecision, EvictionContext]]:
            contexts = (self._eviction_context(*candidate, run, application, status, now) for candidate in candidates)
            return [(decide_move(inputs), inputs) for inputs in contexts if inputs]

        if is_stale := now - self._driver_read_at > _RECHECK_POLLS * self._context.poll_seconds:
            self._driver, self._can_steer = "", True
        decisions = decide_all()
        if is_stale and any(decision.reason == MoveReason.DRIVER_STATE_UNKNOWN for decision, _ in decisions):
            await self._read_driver()
            decisions = decide_all()
        if pod := next((candidate.pod for decision, candidate in decisions if decision.move), None):
            self._can_steer = await would_steer_replacement(self._context.cluster, pod)
            await self._read_driver()  # Last, so that the eviction rests on the newest state.
            decisions = decide_all()
        if not decisions:
            return status
        decision, candidate = max(decisions, key=lambda pair: (pair[0].move, pair[0].reason == MoveReason.WOULD_MOVE))
        previous = diagnosis_status.find_condition(status, DiagnosisCondition.MOVE)
        if decision.move or decision.reason not in (
            MoveReason.MOVE_UNDER_WAY,
            previous and previous.reason,
        ):  # New figures alone are not worth a write.
            status = diagnosis_status.set_condition(
                status, DiagnosisCondition.MOVE, decision.move, decision.reason, decision.message, now
            )
        skips = [(inputs.slowed.executor, skip.reason, skip.message) for skip, inputs in decisions if not skip.move]
        status = diagnosis_status.with_skipped_moves(status, skips, now)
        return await self._move(candidate, decision.message, status) if decision.move else status

    async def _read_driver(self) -> None:
        try:
            self._driver = await self._monitor.driver.read_state()
        except UnavailableError as error:
            self._driver = str(error)
        self._driver_read_at = self._context.clock.now()

    def _eviction_context(
        self,
        slowed: SlowdownInterval,
        pod: Pod,
        run: Run,
        application: Application,
        status: DiagnosisStatus,
        now: float,
    ) -> EvictionContext | None:
        """The inputs of the decision about one executor, or None if its node has gone."""
        state, driver = self._context.state, self._monitor.driver
        if not (node := state.nodes.get(pod.spec.node_name)):
            return None
        alive = {executor.id for executor in run.executors if executor.removed is None}
        nodes, pods = self._context.nodes, self._context.pods
        leaving = {str(number) for number, pod in self._monitor.executors.items() if pod.metadata.deletion_timestamp}
        return EvictionContext(
            now=now,
            application=application,
            policy=state.policy(application).spec,
            rollout=self._context.assessor.rollout(application, pod.spec.scheduler_name),
            profile=self._context.assessor.resource_profile(application),
            estimate=status.prediction.estimate if status.prediction else None,
            slowed=slowed,
            pod=pod,
            node=node,
            feasible_nodes=cache(lambda: replacement_nodes(pod, state.nodes.values(), nodes.loads, pods.by_node)),
            loads=nodes.loads,
            moves=status.moves,
            cluster_moves=self._context.remedy_budget.moves(now),
            leaving=sorted(leaving & alive),
            run=run,
            stages=driver.stages,
            running=driver.running_tasks,
            driver=self._driver,
            can_steer=self._can_steer,
            starting_executors=len(
                set(map(str, self._monitor.executors)) - {executor.id for executor in run.executors}
            ),
            failed_attempt=self._context.remedy_budget.failed_attempt(application.namespace, application.job),
        )

    async def _move(self, candidate: EvictionContext, why: str, status: DiagnosisStatus) -> DiagnosisStatus:
        """Evicts the executor. The move is saved first, so that no restart or second controller can exceed a budget."""
        move = Move(
            phase=MovePhase.REQUESTED,
            time=kubernetes_time(candidate.now),
            executor=candidate.slowed.executor,
            node=candidate.node.metadata.name,
            newest_executor=max(self._monitor.executors),
            message=why,
        )
        self._context.remedy_budget.claim(candidate.application.namespace, self._diagnosis_name, move)
        try:
            await self._save(diagnosis_status.update(status, moves=[*status.moves, move]))
        except TRANSIENT_ERRORS:  # Nothing was evicted. If the write did succeed, the saved move counts.
            self._context.remedy_budget.unclaim(candidate.application.namespace, self._diagnosis_name, move)
            raise
        assert isinstance(candidate.driver, DriverState)
        if self._context.clock.now() - candidate.driver.read_at > _MAX_SNAPSHOT_SECONDS:
            refusal: str | None = (
                "the driver or the API server responded too slowly to confirm that evicting was still safe"
            )
        else:
            refusal = await evict(self._context.cluster, candidate.pod)
        move = mark_refused(move, refusal) if refusal else move.model_copy(update={"phase": MovePhase.EVICTED})
        metrics.EVICTIONS.labels(move.phase).inc()
        logger.info("Move in attempt %s/%s: %s", candidate.application.namespace, self._diagnosis_name, move.message)
        return diagnosis_status.update(status, moves=[*status.moves, move])
