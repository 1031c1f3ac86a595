"""Stands in for Spark's scheduler: opens each stage in its turn, and hands its tasks to free slots."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from elbowroom.simulation.engine.application import ReplayedApplication
from elbowroom.simulation.engine.cluster import STARTING, Activity, SimulatedExecutor, SimulatedNode
from elbowroom.simulation.engine.event_calendar import EventCalendar
from elbowroom.simulation.engine.scheduler import PodPlacer
from elbowroom.simulation.exposure import ServiceTimes
from elbowroom.simulation.node_model import consumption_of
from elbowroom.simulation.replay_plan import MAX_REGISTRATION_WAIT_SECONDS, ExecutorRequest, ReplayPlan
from elbowroom.simulation.results import RunResult


class TaskScheduler:
    def __init__(
        self,
        clock: EventCalendar,
        script: ReplayPlan,
        efforts: ServiceTimes,
        on_open: Callable[[], None],
        on_end: Callable[[], None],
    ) -> None:
        self.open: list[int] = []
        self.ended: dict[int, float] = {}
        self.left = [len(step.tasks) for step in script.steps]
        self.first_launch = 0.0
        self._clock = clock
        self._script = script
        self._seconds: list[float] = efforts.tasks.tolist()
        self._when_warm = efforts.when_warm
        self._on_open = on_open
        self._on_end = on_end
        self._queues = [deque(step.tasks) for step in script.steps]
        self._sources: dict[int, int] = {}  # Of the tasks that are to run again for another stage.
        self._waits = [len(step.after) for step in script.steps]
        self._followers: list[list[int]] = [[] for _ in script.steps]
        self._unfinished = len(script.steps)
        self._has_begun = False
        for place, step in enumerate(script.steps):
            for earlier in step.after:
                self._followers[earlier].append(place)

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            for place, step in enumerate(self._script.steps):
                if not step.after:
                    self._clock.after(step.pause - self._script.ready, self._open, place)

    def launch(self, worker: SimulatedExecutor) -> bool:
        """False if no task is waiting."""
        for step in self.open if len(self.open) < 2 else sorted(self.open, key=self._turn):
            if queue := self._queues[step]:
                task = queue.popleft()
                seconds = self._seconds[task]
                self.first_launch = self.first_launch or self._clock.now
                if worker.cold_slots:
                    worker.cold_slots -= 1
                    seconds += worker.warm_up
                worker.begin(self._clock, step, task, self._sources.get(task, step), seconds)
                return True
        return False

    def pending(self, step: int) -> int:
        return len(self._queues[step])

    def finish(self, step: int) -> None:
        self.left[step] -= 1
        if self.left[step]:
            return
        self.open.remove(step)
        self.ended[step] = self._clock.now
        self._unfinished -= 1
        for follower in self._followers[step]:
            self._waits[follower] -= 1
            if not self._waits[follower]:
                self._clock.after(self._script.steps[follower].pause, self._open, follower)
        if not self._unfinished:
            self._on_end()

    def interrupt(self, work: Activity) -> None:
        work.is_over = True
        self._queues[work.step].appendleft(work.task)

    def lose(self, outputs: Iterable[Activity]) -> int:
        """Runs again the tasks whose shuffle files are still needed, and says how many those are."""
        lost = 0
        for work in outputs:
            step = self._script.steps[work.source]
            needing = [at for at in (work.source, *step.readers) if self.left[at]]
            if needing and step.stage.shuffle_write_bytes:
                self._queues[needing[0]].appendleft(work.task)
                self._sources[work.task] = work.source
                self._seconds[work.task] = float(self._when_warm[work.task])
                self.left[needing[0]] += 1
                lost += 1
        return lost

    def _turn(self, step: int) -> float:
        """Stages that run at once share the slots as they did, whether Spark's order was FIFO or FAIR."""
        return float(self._script.start[self._queues[step][0]]) if self._queues[step] else math.inf

    def _open(self, step: int) -> None:
        self.open.append(step)
        self._on_open()


# MERGED: One run as it is replayed: its driver, and its executors' coming and going.

_ABRUPT_SECONDS = 3  # An executor that left this soon after a task ended was lost, and not let go for idling.


class SimulatedDriver:
    stages: TaskScheduler  # From its submission.

    def __init__(
        self,
        clock: EventCalendar,
        pods: PodPlacer,
        script: ReplayPlan,
        subject: ReplayedApplication,
        efforts: ServiceTimes,
    ) -> None:
        self.script = script
        self.subject = subject
        self.fate = RunResult(arrived=subject.application.created or 0)
        self.workers: list[SimulatedExecutor] = []  # Pending, starting or working.
        self.created = 0
        self.on_slowed: Callable[[SimulatedExecutor], None] = lambda _: None
        self.on_end: Callable[[SimulatedDriver], None] = lambda _: None
        self._clock = clock
        self._pods = pods
        self._efforts = efforts
        self._use = consumption_of(script.guest)
        self._driver: SimulatedNode | None = None
        self._added = 0
        self._progress = 0
        self._next_cue = 0.0
        self._coming = 0
        self._seated: dict[ExecutorRequest, SimulatedExecutor] = {}
        self._unopened = deque(pods.seats_for(script))
        self._unclosed = deque(sorted((one for one in script.seats if one.closes), key=lambda one: one.closes or ()))

    def submit(self) -> None:
        self.fate.held_seconds = self._clock.now - self.fate.arrived
        self._clock.after(float(self._efforts.delays[-1]), partial(self._pods.place_driver, self.script), self._start)

    def replace(self, worker: SimulatedExecutor, seconds: float, lost_share: float) -> None:
        """It is evicted, and its pod takes this long to end."""
        worker.is_leaving, self._coming = True, self._coming + 1
        for work in worker.running:
            self.stages.interrupt(work)
        worker.running.clear()
        self._progress -= self.stages.lose(worker.done[: round(lost_share * len(worker.done))])
        self._hand_out()
        self._clock.after(seconds, self._remove, worker)
        self._clock.after(seconds, self._create, (worker.seat, True))

    def _start(self, driver: SimulatedNode) -> None:
        self._driver = driver
        self.subject.submit(self._clock.now)
        self.stages = TaskScheduler(self._clock, self.script, self._efforts, self._hand_out, self._wind_up)
        if self.script.awaited:
            self._clock.after(
                self.script.seats[0].opens.delay + MAX_REGISTRATION_WAIT_SECONDS, TaskScheduler.begin, self.stages
            )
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

    def _open(self, seat: ExecutorRequest) -> None:
        self._coming += 1
        self._clock.after(seat.opens.delay + float(self._efforts.delays[seat.executor]), self._create, (seat, False))

    def _create(self, wanted: tuple[ExecutorRequest, bool]) -> None:
        seat, is_replacement = wanted
        self._coming -= 1
        if self.fate.ended is not None:
            return
        self.created += 1
        slots = self.script.trace.executors[seat.executor].slots
        worker = self._seated[seat] = SimulatedExecutor(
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

    def _boot(self, worker: SimulatedExecutor) -> None:
        assert worker.member
        self.fate.executors += 1
        self.fate.guessed_executors += worker.member.load.is_guess
        worker.begin(self._clock, STARTING, 0, STARTING, float(self._efforts.starts[worker.seat.executor]))

    def _finish(self, due: tuple[SimulatedExecutor, Activity]) -> None:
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

    def _register(self, worker: SimulatedExecutor) -> None:
        worker.added, self._added = self._clock.now, self._added + 1
        if self._added >= self.script.awaited:
            self.stages.begin()
        self._hand_out([worker])

    def _hand_out(self, workers: list[SimulatedExecutor] | None = None) -> None:
        """In rounds, as Spark does."""
        free = [one for one in workers or self.workers if one.added is not None and not one.is_leaving]
        while free := [one for one in free if len(one.running) < one.slots and self.stages.launch(one)]:
            for worker in free:
                if worker.member and worker.counted is not worker.use:
                    self._pods.fleet.touch(worker.member)

    def _close(self, seat: ExecutorRequest) -> None:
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

    def _remove(self, worker: SimulatedExecutor) -> None:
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
