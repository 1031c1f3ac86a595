"""Weighs, makes and follows up the moves of one running attempt."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisStatus, Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.context import Context
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.kube.client import TRANSIENT_ERRORS
from elbowroom.kube.evictor import evict, would_steer_replacement
from elbowroom.kube.fetch import UnavailableError
from elbowroom.scheduling.placement.node_fit import replacement_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import DRIVER_STATE_UNKNOWN, MoveDecision, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, mark_refused
from elbowroom.spark.driver_state import DriverState
from elbowroom.spark.run import Run

MOST_WEIGHED = 10
_RECHECK_POLLS = 3  # How long a snapshot of the driver is good for refusing a move. Making one takes a new snapshot.
_MAX_SNAPSHOT_SECONDS = 8  # Its greatest age at the eviction. Part of `moves.DETECTION_SECONDS`.

logger = logging.getLogger(__name__)


class Remediator:
    def __init__(
        self,
        context: Context,
        live: AttemptMonitor,
        diagnosis: str,
        save: Callable[[DiagnosisStatus], Awaitable[object]],
    ) -> None:
        self._context = context
        self._live = live
        self._diagnosis = diagnosis
        self._save = save
        self._driver: DriverState | str = ""  # Or why it is not known.
        self._driver_asked = 0.0
        self._can_steer = True  # Until a move depends on it.

    async def step(
        self, application: Application, status: DiagnosisStatus, slowed: Sequence[SlowdownInterval], now: float
    ) -> DiagnosisStatus:
        """`slowed` are the spells that are worth telling."""
        contended = sorted(
            (one for one in slowed if one.reason in CONTENDED_RESOURCE and one.is_open), key=lambda one: -one.slowdown
        )
        for one in contended:
            if one.reason and one.around and one.is_measured and self._live.is_still_slow(one, now):
                self._context.nodes.note_contention(one.around.node, CONTENDED_RESOURCE[one.reason], now)
        run, executors = self._live.driver.run_so_far(), {one.executor: one.is_measured for one in contended}
        moves = [
            evaluate_move(advance_move(move, self._live.executors, now), run.tasks, executors) for move in status.moves
        ]
        status = diagnosis_status.update(status, moves=moves)

        def weigh() -> list[tuple[MoveDecision, EvictionContext]]:
            situations = (self._situation(one, run, application, status, now) for one in contended[:MOST_WEIGHED])
            return [(decide_move(situation), situation) for situation in situations if situation]

        if is_stale := now - self._driver_asked > _RECHECK_POLLS * self._context.poll_seconds:
            self._driver, self._can_steer = "", True
        verdicts = weigh()
        if is_stale and any(verdict.reason == DRIVER_STATE_UNKNOWN for verdict, _ in verdicts):
            await self._read_driver()
            verdicts = weigh()
        if pod := next((situation.pod for verdict, situation in verdicts if verdict.move), None):
            self._can_steer = await would_steer_replacement(self._context.cluster, pod)
            await self._read_driver()  # Last, so that the eviction rests on the newest state.
            verdicts = weigh()
        if not verdicts:
            return status
        verdict, situation = max(verdicts, key=lambda pair: (pair[0].move, pair[0].reason == "WouldMove"))
        said = next((one.reason for one in status.conditions if one.type == diagnosis_status.MOVE), None)
        if verdict.move or verdict.reason not in ("MoveUnderWay", said):  # Figures change with each task.
            status = diagnosis_status.set_condition(
                status, diagnosis_status.MOVE, verdict.move, verdict.reason, verdict.message, now
            )
        stays = [(its.slowed.executor, one.reason, one.message) for one, its in verdicts if not one.move]
        status = diagnosis_status.with_skipped_moves(status, stays, now)
        return await self._move(situation, verdict.message, status) if verdict.move else status

    async def _read_driver(self) -> None:
        try:
            self._driver = await self._live.driver.read_state()
        except UnavailableError as error:
            self._driver = str(error)
        self._driver_asked = time.time()

    def _situation(
        self, slowed: SlowdownInterval, run: Run, application: Application, status: DiagnosisStatus, now: float
    ) -> EvictionContext | None:
        """None if the executor has left already."""
        state, driver, pod = self._context.state, self._live.driver, self._live.pod_of(slowed.executor)
        node = state.nodes.get(pod.spec.node_name) if pod else None
        alive = {executor.id for executor in run.executors if executor.removed is None}
        if not (pod and node and slowed.executor in alive) or pod.metadata.deletion_timestamp:
            return None
        nodes = self._context.nodes
        leaving = {str(number) for number, one in self._live.executors.items() if one.metadata.deletion_timestamp}
        return EvictionContext(
            now=now,
            application=application,
            policy=state.policy(application.namespace, application.labels).spec,
            rollout=state.standing(application, pod.spec.scheduler_name),
            profile=state.appetite(application),
            estimate=status.prediction.estimate if status.prediction else None,
            slowed=slowed,
            pod=pod,
            node=node,
            feasible_nodes=replacement_nodes(pod, state.nodes.values(), nodes.loads, nodes.pods_by_node),
            loads=nodes.loads,
            moves=status.moves,
            cluster_moves=self._context.ledger.moves(now),
            leaving=sorted(leaving & alive),
            run=run,
            stages=driver.stages,
            running=driver.running_tasks,
            driver=self._driver,
            can_steer=self._can_steer,
            starting_executors=len(set(map(str, self._live.executors)) - {executor.id for executor in run.executors}),
            failed_attempt=self._context.ledger.failed_attempt(application.namespace, application.job),
        )

    async def _move(self, situation: EvictionContext, why: str, status: DiagnosisStatus) -> DiagnosisStatus:
        """Recorded first, so that no restart or rival controller can exceed the budget."""
        move = Move(
            phase=MovePhase.REQUESTED,
            time=kubernetes_time(situation.now),
            executor=situation.slowed.executor,
            node=situation.node.metadata.name,
            newest_executor=max(self._live.executors),
            message=why,
        )
        self._context.ledger.claim(situation.application.namespace, self._diagnosis, move)
        try:
            await self._save(diagnosis_status.update(status, moves=[*status.moves, move]))
        except TRANSIENT_ERRORS:  # Nothing is evicted, and if the record was written after all, it counts by itself.
            self._context.ledger.withdraw(situation.application.namespace, self._diagnosis, move)
            raise
        assert isinstance(situation.driver, DriverState)
        if time.time() - situation.driver.read_at > _MAX_SNAPSHOT_SECONDS:
            refusal: str | None = "the driver or the API server answered too slowly to know that it was still safe"
        else:
            refusal = await evict(self._context.cluster, situation.pod)
        move = mark_refused(move, refusal) if refusal else move.model_copy(update={"phase": MovePhase.EVICTED})
        metrics.EVICTIONS.labels(move.phase).inc()
        logger.info("%s/%s: %s", situation.application.namespace, self._diagnosis, move.message)
        return diagnosis_status.update(status, moves=[*status.moves, move])
