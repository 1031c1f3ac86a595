"""Replays tasks in launch order, with other durations or on more or fewer slots."""

import heapq
from collections.abc import Sequence

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.slots import slots_of
from elbowroom.analysis.breakdown.warm_up import seconds_on_other_slots
from elbowroom.analysis.finding import SlowdownPeriod
from elbowroom.analysis.stages import order_of
from elbowroom.analysis.tasks import TaskTable


class Replay:
    """A task finds as many slots as it found in the run, so executors come and go with progress, not with the clock."""

    def __init__(self, work: TaskTable) -> None:
        self._work = work
        self._order = order = order_of(work)
        slots = slots_of(work)
        self._slots = np.maximum(slots.at(work.launched), 1)
        self._stalls = np.diff(slots.where_zero().summed_to(work.launched), prepend=np.nan)
        ends = np.append(work.launched[0], order.ended[order.by_end])
        self._driver_gaps = np.maximum(order.submitted - ends[order.awaited], 0)
        self._awaited_tasks = work.finished <= order.ended[work.stage]
        self._unchanged = self._play(work.seconds, 1)

    def span(self, seconds: Vector, slot_factor: float = 1) -> float:
        """From first task to last. A replay of the unchanged run scales it, so that the replay's error cancels."""
        played = self._play(seconds, 1)
        if slot_factor != 1:  # A misjudged warm-up must not make more slots slower, or fewer faster.
            played = (min if slot_factor > 1 else max)(played, self._play(seconds, slot_factor))
        return self._work.span * played / self._unchanged if self._unchanged else 0.0

    def _play(self, seconds: Vector, slot_factor: float) -> float:
        work, order = self._work, self._order
        slots = np.maximum(np.rint(self._slots * slot_factor), 1)
        seconds = seconds if slot_factor == 1 else seconds_on_other_slots(work, seconds, slots, slot_factor)
        free: list[float] = []
        stage_ends, ready = [0.0] * len(work.stages), dict[int, float]()
        awaited_ends = [0.0]  # When the first n stages of `order.by_end` had all ended.
        start = end = 0.0
        columns = work.stage, seconds, slots, self._stalls, self._awaited_tasks
        for stage, duration, count, stall, is_awaited in zip(*(column.tolist() for column in columns), strict=True):
            if stage not in ready:
                for earlier in order.by_end[len(awaited_ends) - 1 : order.awaited[stage]]:
                    awaited_ends.append(max(awaited_ends[-1], stage_ends[earlier]))
                ready[stage] = awaited_ends[order.awaited[stage]] + float(self._driver_gaps[stage])
            if stall > 0:  # There was no executor for a while.
                start = end + stall
            while len(free) >= count:
                start = max(start, heapq.heappop(free))
            start = max(start, ready[stage])
            heapq.heappush(free, start + duration)
            end = max(end, start + duration)
            if is_awaited:
                stage_ends[stage] = max(stage_ends[stage], start + duration)
        return end


def interference_seconds(work: TaskTable, periods: Sequence[SlowdownPeriod]) -> Vector:
    lost, executors = np.zeros(len(work.tasks)), np.array([task.executor for task in work.tasks])
    for period in periods:
        overlap = np.minimum(work.finished, period.ended) - np.maximum(work.launched, period.began)
        lost += (executors == period.executor) * overlap.clip(min=0) * (1 - 1 / period.slowdown)
    return lost
