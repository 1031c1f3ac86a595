"""What a driver, a kubelet and the detector would tell the controller of a replayed run."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE, Reason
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
from elbowroom.scheduling.remediation.decision import decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, is_unfinished
from elbowroom.scheduling.thresholds import MIGRATION_BYTES_PER_SECOND, OUTCOME_RETENTION_SECONDS
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedExecutor, SimulatedNode
from elbowroom.simulation.engine.driver import SimulatedDriver
from elbowroom.simulation.engine.event_calendar import EventCalendar
from elbowroom.spark.driver_state import DriverState, StageKind, StageState
from elbowroom.spark.rest import LiveStage
from elbowroom.spark.run import Executor, Run, RunningTask, Task

_LATEST_TASKS = 100
_LATEST_OWN_TASKS = 500


def _slowdown_of(worker: SimulatedExecutor, reason: Reason, now: float) -> SlowdownInterval:
    first = (worker.done or worker.running)[0].launched
    began = max(worker.slowed_since, first)
    seconds = max(now - began, 0.001) * worker.slots
    return SlowdownInterval(
        executor=str(worker.number),
        reason=reason,
        stages=[],
        began=began,
        ended=now,
        confidence=1,
        slots=worker.slots,
        task_seconds=seconds,
        lost_task_seconds=seconds * (1 - worker.luck / worker.factor),
        share=1 / worker.factor,
        is_open=True,
        is_latest=True,
        is_measured=True,
    )


def _pod_of(attempt: SimulatedDriver, worker: SimulatedExecutor) -> Pod:
    seen = attempt.script.trace.environment
    spec = PodSpec(
        node_name=worker.member.name if worker.member else "",
        containers=[Container(ResourceRequirements({"cpu": f"{worker.guest.cpu_request:f}"}))],
        termination_grace_period_seconds=seen.grace_seconds,
        topology_spread_constraints=(TopologySpreadConstraint("DoNotSchedule"),) * seen.is_tied,
    )
    marks = DisruptionAnnotations(karpenter="true" * seen.asks_not_to_be_disrupted)
    return Pod(PodMetadata(annotations=marks), spec, PodStatus(phase="Running"))


def _run_of(attempt: SimulatedDriver, slowed: SimulatedExecutor) -> Run:
    """Without tasks."""
    steps = attempt.script.steps
    sizes = {source: steps[source].bytes_per_task for source in {work.source for work in slowed.done}}
    own = Executor(
        id=str(slowed.number),
        cores=slowed.slots,
        added=slowed.added,
        cached_blocks=sum(steps[work.source].stage.caches for work in slowed.done),
        task_seconds=sum(work.end - work.launched for work in slowed.done),
        shuffle_write_bytes=sum(sizes[work.source] for work in slowed.done),
    )
    others = (one for one in attempt.workers if one is not slowed and one.added is not None)
    executors = [own, *(Executor(id=str(one.number), cores=one.slots) for one in others)]
    return Run(id="", name="", started=0, ended=0, complete=False, executors=executors)


def _latest_tasks(
    attempt: SimulatedDriver, workers: Sequence[SimulatedExecutor], slowed: SimulatedExecutor | None = None
) -> list[Task]:
    steps, each = attempt.script.steps, max(_LATEST_TASKS // max(len(workers), 1), 1)
    tasks = [
        Task(
            id=work.task,
            stage=work.step,
            executor=str(worker.number),
            launched=work.launched,
            finished=work.end,
            run_seconds=work.end - work.launched,
            shuffle_write_bytes=steps[work.source].bytes_per_task,
        )
        for worker in workers
        for work in worker.done[-(_LATEST_OWN_TASKS if worker is slowed else each) :]
    ]
    return sorted(tasks, key=lambda task: task.finished)


def _running_tasks(worker: SimulatedExecutor) -> list[RunningTask]:
    return [RunningTask(work.task, work.step, str(worker.number), work.launched) for work in worker.running]


def _live_stages(attempt: SimulatedDriver) -> list[LiveStage]:
    stages = attempt.stages
    sizes = {step: max(len(attempt.script.steps[step].tasks), stages.left[step]) for step in stages.open}
    return [
        LiveStage(step, 0, "ACTIVE", size, size - stages.left[step], stages.left[step] - stages.pending(step))
        for step, size in sizes.items()
    ]


def _driver_state(attempt: SimulatedDriver, run: Run, now: float) -> DriverState:
    """A trace does not say what a result stage writes, so each is taken to be safe to rerun."""
    stages, resilience = attempt.stages, attempt.subject.application.resilience
    slots = sum(executor.cores for executor in run.executors)

    def state_of(place: int) -> StageState:
        step = attempt.script.steps[place]
        is_map, is_active = bool(step.stage.shuffle_write_bytes), place not in stages.ended
        return StageState(
            id=place,
            kind=StageKind.MAP if is_map else StageKind.READ_ONLY,
            pending_tasks=stages.pending(place),
            ended=stages.ended.get(place),
            reads_shuffle=bool(step.stage.shuffle_read_bytes),
            may_be_barrier=len(step.tasks) <= slots and not resilience.is_dynamic,
            is_query_stage=is_map,
            is_in_active_job=is_active or any(reader not in stages.ended for reader in step.readers),
        )

    started = [state_of(place) for place in (*stages.ended, *stages.open)]
    return DriverState(read_at=now, resilience=resilience, executors=run.executors, stages=started)


# MERGED: Watches one replayed run for slowed executors, and asks `decide_move` about each, as the controller does.

POLL_SECONDS = 5
MEASURED_SECONDS = 20  # Until a kubelet's figures show a neighbour.
_LEAVING_SECONDS = 3
_LONGEST_PAUSE = 60
_MOST_WEIGHED = 3
_MOST_DESTINATIONS = 24
_REASONS = {lack: reason for reason, lack in CONTENDED_RESOURCE.items()}


class MoveHistory:
    """The cluster's moves, oldest first. Each can be brought up to date by its place."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self._first = 0

    def recent(self, now: float) -> list[Move]:
        while (
            self._first < len(self.moves)
            and now - self.moves[self._first].time.timestamp() >= OUTCOME_RETENTION_SECONDS
        ):
            self._first += 1
        return self.moves[self._first :]


class SimulatedRemediation:
    def __init__(
        self,
        clock: EventCalendar,
        fleet: SimulatedCluster,
        ledger: MoveHistory,
        attempt: SimulatedDriver,
        random: np.random.Generator,
    ) -> None:
        self._clock = clock
        self._fleet = fleet
        self._ledger = ledger
        self._attempt = attempt
        self._random = random
        self._moved: dict[int, SimulatedExecutor] = {}  # By the move's place in the ledger.
        self._is_polling = False
        self._pause = float(POLL_SECONDS)
        attempt.on_slowed = self._notice

    def _notice(self, _: SimulatedExecutor) -> None:
        if not self._is_polling:
            self._is_polling, self._pause = True, POLL_SECONDS
            self._clock.after(MEASURED_SECONDS + self._random.uniform(0, POLL_SECONDS), self._poll, None)

    def _poll(self, _: None) -> None:
        attempt = self._attempt
        slowed = [one for one in attempt.workers if one.lack and not one.is_leaving]
        is_following = [self._follow(place, left) for place, left in self._moved.items()]
        if attempt.fate.ended is not None or not (slowed or any(is_following)):
            self._is_polling = False
            return
        now, is_soon = self._clock.now, any(is_following)
        seen = (one for one in slowed if one.added is not None and one.running)
        measured = [one for one in seen if now - one.slowed_since >= MEASURED_SECONDS]
        for worker in sorted(measured, key=lambda one: -one.factor)[:_MOST_WEIGHED]:
            if (reason := self._weigh(worker)) in ("Pays", "TooSoon", "NodeNotLabelled"):
                is_soon = True
            if reason == "Pays":
                break
        # Other refusals seldom change from one poll to the next, and asking is what takes the time.
        self._pause = POLL_SECONDS if is_soon or not measured else min(self._pause * 1.5, _LONGEST_PAUSE)
        self._clock.after(self._pause, self._poll, None)

    def _follow(self, place: int, left: SimulatedExecutor) -> bool:
        """Whether its outcome is still to come."""
        attempt, move = self._attempt, self._ledger.moves[place]
        was_open, has_ended = is_unfinished(move), attempt.fate.ended is not None
        if move.helped is not None or move.phase is MovePhase.FAILED or left.member is None:
            return False
        newer = [one for one in attempt.workers if one.number > move.newest_executor and one.member]
        move = advance_move(move, {one.number: _pod_of(attempt, one) for one in newer}, self._clock.now)
        if was_open and (has_ended or not is_unfinished(move)):
            left.member.moves_under_way -= 1
            self._fleet.reread(left.member)
        tasks = _latest_tasks(attempt, [left, *newer])
        self._ledger.moves[place] = evaluate_move(move, tasks, {str(one.number): True for one in newer if one.lack})
        return not has_ended

    def _weigh(self, worker: SimulatedExecutor) -> str:
        attempt, subject, now = self._attempt, self._attempt.subject, self._clock.now
        assert worker.lack and worker.member
        subject.note_contention(_REASONS[worker.lack])
        run = _run_of(attempt, worker)
        situation = EvictionContext(
            now=now,
            application=subject.application,
            policy=subject.policy.spec,
            rollout=subject.rollout,
            profile=subject.tenant.profile,
            estimate=subject.estimate,
            slowed=_slowdown_of(worker, _REASONS[worker.lack], now),
            pod=_pod_of(attempt, worker),
            node=worker.member.node,
            feasible_nodes=(),
            loads={},
            moves=[self._ledger.moves[place] for place in self._moved],
            cluster_moves=self._ledger.recent(now),
            leaving=[str(one.number) for one in attempt.workers if one.is_leaving],
            run=run,
            stages=_live_stages(attempt),
            running=_running_tasks(worker),
            driver=_driver_state(attempt, run, now),
        )
        # Nodes and tasks take long to gather, and no earlier refusal depends on them.
        if (verdict := decide_move(situation)).reason is MoveReason.NO_BETTER_NODE:
            situation = self._with_destinations(situation, worker)
            verdict = decide_move(situation)
        if verdict.move:
            self._move(situation, worker)
        return verdict.reason

    def _with_destinations(self, situation: EvictionContext, worker: SimulatedExecutor) -> EvictionContext:
        fleet, guest = self._fleet, worker.guest
        fits = fleet.with_room(self._attempt.script.trace.environment.pool, guest.cpu_request, guest.memory_request)
        for need in situation.profile.needs:  # Only to spend the few that are asked about well.
            fits &= ~fleet.having(need.pressure_label)
        places = self._random.permutation(np.flatnonzero(fits))[:_MOST_DESTINATIONS]
        others: Sequence[SimulatedNode] = [
            fleet.members[place] for place in places if fleet.members[place] is not worker.member
        ]
        loads = {one.name: one.published() for one in others}
        nodes, constraints = (one.node for one in others), situation.application.constraints
        return replace(
            situation,
            feasible_nodes=feasible_nodes(nodes, loads, constraints, guest.cpu_request, guest.memory_request),
            loads=loads,
            run=replace(situation.run, tasks=_latest_tasks(self._attempt, self._attempt.workers, worker)),
        )

    def _move(self, situation: EvictionContext, worker: SimulatedExecutor) -> None:
        assert worker.member
        move = Move(
            phase=MovePhase.EVICTED,
            time=kubernetes_time(situation.now),
            executor=str(worker.number),
            node=worker.member.name,
            newest_executor=self._attempt.created,
            message="",
        )
        self._moved[len(self._ledger.moves)] = worker
        self._ledger.moves.append(move)
        worker.member.moves_under_way += 1
        lost = situation.lost_shuffle_share
        migrated = (
            0 if situation.resilience.has_remote_shuffle else (1 - lost) * situation.candidate.shuffle_write_bytes
        )
        handover = migrated / MIGRATION_BYTES_PER_SECOND
        self._attempt.fate.moves += 1
        self._attempt.replace(worker, _LEAVING_SECONDS + handover, lost)
