"""One run as it is replayed: its driver, and its executors' coming and going."""

from collections import deque
from collections.abc import Callable
from functools import partial

from elbowroom.simulation.efforts import Efforts
from elbowroom.simulation.engine.clock import Clock
from elbowroom.simulation.engine.fleet import Member
from elbowroom.simulation.engine.pods import Pods
from elbowroom.simulation.engine.stages import Stages
from elbowroom.simulation.engine.subject import Subject
from elbowroom.simulation.engine.worker import STARTING, Work, Worker
from elbowroom.simulation.fates import Fate
from elbowroom.simulation.host import use_of
from elbowroom.simulation.script import AWAITED_SECONDS, Script
from elbowroom.simulation.seats import Seat

_ABRUPT_SECONDS = 3  # An executor that left this soon after a task ended was lost, and not let go for idling.


class Attempt:
    stages: Stages  # From its submission.

    def __init__(self, clock: Clock, pods: Pods, script: Script, subject: Subject, efforts: Efforts) -> None:
        self.script = script
        self.subject = subject
        self.fate = Fate(arrived=subject.application.created or 0)
        self.workers: list[Worker] = []  # Pending, starting or working.
        self.created = 0
        self.on_slowed: Callable[[Worker], None] = lambda _: None
        self.on_end: Callable[[Attempt], None] = lambda _: None
        self._clock = clock
        self._pods = pods
        self._efforts = efforts
        self._use = use_of(script.guest)
        self._driver: Member | None = None
        self._added = 0
        self._progress = 0
        self._next_cue = 0.0
        self._coming = 0
        self._seated: dict[Seat, Worker] = {}
        self._unopened = deque(pods.seats_for(script))
        self._unclosed = deque(sorted((one for one in script.seats if one.closes), key=lambda one: one.closes or ()))

    def submit(self) -> None:
        self.fate.held_seconds = self._clock.now - self.fate.arrived
        self._clock.after(float(self._efforts.delays[-1]), partial(self._pods.place_driver, self.script), self._start)

    def replace(self, worker: Worker, seconds: float, lost_share: float) -> None:
        """It is evicted, and its pod takes this long to end."""
        worker.is_leaving, self._coming = True, self._coming + 1
        for work in worker.running:
            self.stages.interrupt(work)
        worker.running.clear()
        self._progress -= self.stages.lose(worker.done[: round(lost_share * len(worker.done))])
        self._hand_out()
        self._clock.after(seconds, self._remove, worker)
        self._clock.after(seconds, self._create, (worker.seat, True))

    def _start(self, driver: Member) -> None:
        self._driver = driver
        self.subject.submit(self._clock.now)
        self.stages = Stages(self._clock, self.script, self._efforts, self._hand_out, self._wind_up)
        if self.script.awaited:
            self._clock.after(self.script.seats[0].opens.delay + AWAITED_SECONDS, Stages.begin, self.stages)
        else:
            self.stages.begin()
        self._follow_cues()

    def _follow_cues(self) -> None:
        while self._unopened and self._unopened[0].opens.tasks <= self._progress:
            self._open(self._unopened.popleft())
        while self._unclosed and (cue := self._unclosed[0].closes) and cue.tasks <= self._progress:
            if cue.tasks and cue.delay < _ABRUPT_SECONDS:
                self._close(self._unclosed.popleft())
            else:
                self._clock.after(cue.delay, self._close, self._unclosed.popleft())
        cues = (self._unopened and self._unopened[0].opens, self._unclosed and self._unclosed[0].closes)
        self._next_cue = min((cue.tasks for cue in cues if isinstance(cue, tuple)), default=float("inf"))

    def _open(self, seat: Seat) -> None:
        self._coming += 1
        self._clock.after(seat.opens.delay + float(self._efforts.delays[seat.executor]), self._create, (seat, False))

    def _create(self, wanted: tuple[Seat, bool]) -> None:
        seat, is_replacement = wanted
        self._coming -= 1
        if self.fate.ended is not None:
            return
        self.created += 1
        slots = self.script.trace.executors[seat.executor].slots
        worker = self._seated[seat] = Worker(
            number=self.created,
            seat=seat,
            guest=self.script.guest,
            use=self._use,
            slots=slots,
            cold_slots=slots * is_replacement,  # The first one's warm-up is in its tasks' times.
            warm_up=float(self._efforts.warm_ups[seat.executor]),
            luck=self._efforts.luck,
            on_done=self._finish,
            on_slowed=self.on_slowed,
            is_replacement=is_replacement,
        )
        self.workers.append(worker)
        self._pods.place_executor(self.script, self.subject, worker, self._boot)

    def _boot(self, worker: Worker) -> None:
        assert worker.member
        self.fate.executors += 1
        self.fate.guessed_executors += worker.member.load.is_guess
        worker.begin(self._clock, STARTING, 0, STARTING, float(self._efforts.starts[worker.seat.executor]))

    def _finish(self, due: tuple[Worker, Work]) -> None:
        worker, work = due
        if work.is_over or work.end > self._clock.now:  # Its pace has changed since this was due.
            return
        work.is_over = True
        worker.running.remove(work)
        if work.step == STARTING:
            self._register(worker)
        else:
            worker.done.append(work)
            self._progress += 1
            if self._progress >= self._next_cue:
                self._follow_cues()
            self.stages.finish(work.step)
            if not worker.is_leaving and self.stages.launch(worker):
                return
        if not worker.running and worker.is_leaving:
            self._remove(worker)
        elif not worker.running and worker.member:
            self._pods.fleet.touch(worker.member)

    def _register(self, worker: Worker) -> None:
        worker.added, self._added = self._clock.now, self._added + 1
        if self._added >= self.script.awaited:
            self.stages.begin()
        self._hand_out([worker])

    def _hand_out(self, workers: list[Worker] | None = None) -> None:
        """In rounds, as Spark does."""
        free = [one for one in workers or self.workers if one.added is not None and not one.is_leaving]
        while free := [one for one in free if len(one.running) < one.slots and self.stages.launch(one)]:
            for worker in free:
                if worker.member and worker.counted is not worker.use:
                    self._pods.fleet.touch(worker.member)

    def _close(self, seat: Seat) -> None:
        worker = self._seated.get(seat)
        if not worker or worker.is_leaving or self.fate.ended is not None:
            return
        if not self._coming and all(one.is_leaving or one is worker for one in self.workers):
            if not self._unopened:  # It is the last, and here the run is not as far on as it was then.
                return
            self._open(self._unopened.popleft())
        idle = (one for one in self.workers if one.added is not None and not (one.running or one.is_leaving))
        if worker.running and (other := next(idle, None)):  # Spark lets the idle one go, whichever that is here.
            worker.seat, self._seated[other.seat], worker = other.seat, worker, other
        worker.is_leaving = True
        if not worker.running:
            self._remove(worker)

    def _remove(self, worker: Worker) -> None:
        if worker.left is not None:
            return
        worker.left, worker.is_leaving = self._clock.now, True
        self.workers.remove(worker)
        for work in worker.running:
            work.is_over = True
        if worker.member:
            self.fate.core_seconds += self.subject.tenant.sizing.cores * (worker.left - worker.scheduled)
        self._pods.remove_executor(worker)

    def _wind_up(self) -> None:
        self.fate.first_task, self.fate.last_task = self.stages.first_launch, self._clock.now
        self._clock.after(self.script.tail, self._end, None)

    def _end(self, _: None) -> None:
        assert self._driver
        self.fate.ended = self._clock.now
        for worker in list(self.workers):
            self._remove(worker)
        self._pods.remove_driver(self.script, self._driver)
        self._seated.clear()
        del self.stages
        self.on_end(self)
