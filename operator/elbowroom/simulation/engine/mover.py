"""Watches one replayed run for slowed executors, and asks `decide_move` about each, as the controller does."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api.diagnosis import Move, MovePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.remediation.context import EvictionContext
from elbowroom.scheduling.remediation.decision import NO_BETTER_NODE, decide_move
from elbowroom.scheduling.remediation.outcomes import advance_move, evaluate_move, is_unfinished
from elbowroom.scheduling.thresholds import MIGRATION_BYTES_PER_SECOND, OUTCOME_RETENTION_SECONDS
from elbowroom.simulation.engine import evidence
from elbowroom.simulation.engine.attempt import Attempt
from elbowroom.simulation.engine.clock import Clock
from elbowroom.simulation.engine.fleet import Fleet, Member
from elbowroom.simulation.engine.worker import Worker

POLL_SECONDS = 5
MEASURED_SECONDS = 20  # Until a kubelet's figures show a neighbour.
_LEAVING_SECONDS = 3
_LONGEST_PAUSE = 60
_MOST_WEIGHED = 3
_MOST_DESTINATIONS = 24
_REASONS = {lack: reason for reason, lack in CONTENDED_RESOURCE.items()}


class Ledger:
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


class Mover:
    def __init__(
        self, clock: Clock, fleet: Fleet, ledger: Ledger, attempt: Attempt, random: np.random.Generator
    ) -> None:
        self._clock = clock
        self._fleet = fleet
        self._ledger = ledger
        self._attempt = attempt
        self._random = random
        self._moved: dict[int, Worker] = {}  # By the move's place in the ledger.
        self._is_polling = False
        self._pause = float(POLL_SECONDS)
        attempt.on_slowed = self._notice

    def _notice(self, _: Worker) -> None:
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

    def _follow(self, place: int, left: Worker) -> bool:
        """Whether its outcome is still to come."""
        attempt, move = self._attempt, self._ledger.moves[place]
        was_open, has_ended = is_unfinished(move), attempt.fate.ended is not None
        if move.helped is not None or move.phase is MovePhase.FAILED or left.member is None:
            return False
        newer = [one for one in attempt.workers if one.number > move.newest_executor and one.member]
        move = advance_move(move, {one.number: evidence.pod_of(attempt, one) for one in newer}, self._clock.now)
        if was_open and (has_ended or not is_unfinished(move)):
            left.member.moves_under_way -= 1
            self._fleet.reread(left.member)
        tasks = evidence.latest_tasks(attempt, [left, *newer])
        self._ledger.moves[place] = evaluate_move(move, tasks, {str(one.number): True for one in newer if one.lack})
        return not has_ended

    def _weigh(self, worker: Worker) -> str:
        attempt, subject, now = self._attempt, self._attempt.subject, self._clock.now
        assert worker.lack and worker.member
        subject.note_contention(_REASONS[worker.lack])
        run = evidence.run_of(attempt, worker)
        situation = EvictionContext(
            now=now,
            application=subject.application,
            policy=subject.policy.spec,
            standing=subject.standing,
            appetite=subject.tenant.appetite,
            estimate=subject.estimate,
            slowed=evidence.spell_of(worker, _REASONS[worker.lack], now),
            pod=evidence.pod_of(attempt, worker),
            node=worker.member.node,
            rooms=(),
            loads={},
            moves=[self._ledger.moves[place] for place in self._moved],
            cluster_moves=self._ledger.recent(now),
            leaving=[str(one.number) for one in attempt.workers if one.is_leaving],
            run=run,
            stages=evidence.open_stages(attempt),
            running=evidence.running_tasks(worker),
            driver=evidence.driver_state(attempt, run, now),
        )
        # Nodes and tasks take long to gather, and no earlier refusal depends on them.
        if (verdict := decide_move(situation)).reason == NO_BETTER_NODE:
            situation = self._with_destinations(situation, worker)
            verdict = decide_move(situation)
        if verdict.move:
            self._move(situation, worker)
        return verdict.reason

    def _with_destinations(self, situation: EvictionContext, worker: Worker) -> EvictionContext:
        fleet, guest = self._fleet, worker.guest
        fits = fleet.with_room(self._attempt.script.trace.circumstances.pool, guest.cpu_request, guest.memory_request)
        for need in situation.appetite.needs:  # Only to spend the few that are asked about well.
            fits &= ~fleet.having(need.pressure_label)
        places = self._random.permutation(np.flatnonzero(fits))[:_MOST_DESTINATIONS]
        others: Sequence[Member] = [
            fleet.members[place] for place in places if fleet.members[place] is not worker.member
        ]
        loads = {one.name: one.published() for one in others}
        nodes, constraints = (one.node for one in others), situation.application.constraints
        return replace(
            situation,
            rooms=feasible_nodes(nodes, loads, constraints, guest.cpu_request, guest.memory_request),
            loads=loads,
            run=replace(situation.run, tasks=evidence.latest_tasks(self._attempt, self._attempt.workers, worker)),
        )

    def _move(self, situation: EvictionContext, worker: Worker) -> None:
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
        migrated = 0 if situation.resilience.has_remote_shuffle else (1 - lost) * situation.own.shuffle_write_bytes
        handover = migrated / MIGRATION_BYTES_PER_SECOND
        self._attempt.fate.moves += 1
        self._attempt.replace(worker, _LEAVING_SECONDS + handover, lost)
