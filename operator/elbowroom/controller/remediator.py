"""Moves one running attempt's contended executors: gathers the inputs of `decide_move`, evicts, and follows up."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisStatus, Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import DiagnosisCondition, MoveReason
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.context import Context
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.kube.client import TRANSIENT_ERRORS
from elbowroom.kube.evictor import evict, would_steer_replacement
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.placement.node_fit import replacement_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import MoveDecision, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, mark_refused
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
        self._driver: DriverState | str = ""  # A string says why the state is not known.
        self._driver_read_at = 0.0
        self._can_steer = True  # Assumed until a move depends on it.

    async def reconcile(
        self, application: Application, status: DiagnosisStatus, slowdowns: Sequence[SlowdownInterval], now: float
    ) -> DiagnosisStatus:
        """Advances earlier moves, and makes at most one new one. `slowdowns` are the reportable intervals."""
        contended = sorted(
            (slowdown for slowdown in slowdowns if slowdown.reason in CONTENDED_RESOURCE and slowdown.is_open),
            key=lambda slowdown: -slowdown.slowdown,
        )
        for slowdown in contended:
            if (
                slowdown.reason
                and slowdown.node_evidence
                and slowdown.is_measured
                and self._monitor.is_still_slow(slowdown, now)
            ):
                self._context.nodes.record_contention(
                    slowdown.node_evidence.node, CONTENDED_RESOURCE[slowdown.reason], now
                )
        run, executors = (
            self._monitor.driver.run_so_far(),
            {slowdown.executor: slowdown.is_measured for slowdown in contended},
        )
        moves = [
            evaluate_move(advance_move(move, self._monitor.executors, now), run.tasks, executors)
            for move in status.moves
        ]
        status = diagnosis_status.update(status, moves=moves)

        def decide_all() -> list[tuple[MoveDecision, EvictionContext]]:
            candidates = (self._eviction_context(slowdown, run, application, status, now) for slowdown in contended)
            return [(decide_move(found), found) for found in islice(filter(None, candidates), MAX_CANDIDATES)]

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
        self, slowed: SlowdownInterval, run: Run, application: Application, status: DiagnosisStatus, now: float
    ) -> EvictionContext | None:
        """The inputs of the decision about one executor, or None if it has already left."""
        state, driver, pod = self._context.state, self._monitor.driver, self._monitor.executor_pod(slowed.executor)
        node = state.nodes.get(pod.spec.node_name) if pod else None
        alive = {executor.id for executor in run.executors if executor.removed is None}
        if not (pod and node and slowed.executor in alive) or pod.metadata.deletion_timestamp:
            return None
        nodes = self._context.nodes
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
            feasible_nodes=replacement_nodes(pod, state.nodes.values(), nodes.loads, nodes.pods_by_node),
            loads=nodes.loads,
            moves=status.moves,
            cluster_moves=self._context.eviction_budget.moves(now),
            leaving=sorted(leaving & alive),
            run=run,
            stages=driver.stages,
            running=driver.running_tasks,
            driver=self._driver,
            can_steer=self._can_steer,
            starting_executors=len(
                set(map(str, self._monitor.executors)) - {executor.id for executor in run.executors}
            ),
            failed_attempt=self._context.eviction_budget.failed_attempt(application.namespace, application.job),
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
        self._context.eviction_budget.claim(candidate.application.namespace, self._diagnosis_name, move)
        try:
            await self._save(diagnosis_status.update(status, moves=[*status.moves, move]))
        except TRANSIENT_ERRORS:  # Nothing was evicted. If the write did succeed, the saved move counts.
            self._context.eviction_budget.unclaim(candidate.application.namespace, self._diagnosis_name, move)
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
