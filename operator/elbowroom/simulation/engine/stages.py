"""Stands in for Spark's scheduler: opens each stage in its turn, and hands its tasks to free slots."""

import math
from collections import deque
from collections.abc import Callable, Iterable

from elbowroom.simulation.efforts import Efforts
from elbowroom.simulation.engine.clock import Clock
from elbowroom.simulation.engine.worker import Work, Worker
from elbowroom.simulation.script import Script


class Stages:
    def __init__(
        self,
        clock: Clock,
        script: Script,
        efforts: Efforts,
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

    def launch(self, worker: Worker) -> bool:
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

    def interrupt(self, work: Work) -> None:
        work.is_over = True
        self._queues[work.step].appendleft(work.task)

    def lose(self, outputs: Iterable[Work]) -> int:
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
