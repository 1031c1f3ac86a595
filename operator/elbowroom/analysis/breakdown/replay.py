"""Replays a run's tasks in launch order, with other durations or on more or fewer slots.

Both the cost of a finding and a what-if come from this replay.
"""

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.warm_up import seconds_on_other_slots
from elbowroom.analysis.tasks import TaskTable


class Replay:
    """A task finds as many slots as it found in the run, so executors come and go with progress, not with the clock."""

    def __init__(self, table: TaskTable) -> None:
        self._table = table
        graph = table.graph
        self._slots = np.maximum(table.slots.at(table.launched), 1)
        self._stalls = np.diff(table.slots.where_zero().summed_to(table.launched), prepend=np.nan)
        ends = np.append(table.launched[0], graph.ended[graph.by_end])
        self._driver_gaps = np.maximum(graph.submitted - ends[graph.predecessors], 0)
        self._blocks_stage = table.finished <= graph.ended[table.stage]
        self._baseline = self._play(table.seconds, 1)

    def span(self, seconds: Vector, slot_factor: float = 1) -> float:
        """Returns the time from the first task to the last, had the tasks taken `seconds`.

        The result is scaled by a replay of the unchanged run, so that the replay's own error cancels.
        """
        span = self._play(seconds, 1)
        if slot_factor != 1:  # A misjudged warm-up must not make more slots slower, or fewer faster.
            span = (min if slot_factor > 1 else max)(span, self._play(seconds, slot_factor))
        return self._table.span * span / self._baseline if self._baseline else 0.0

    def saved(self, seconds: Vector) -> float:
        """Returns how much sooner the run would have ended, had the tasks taken `seconds`."""
        return max(self._table.span - self.span(seconds), 0)

    def _play(self, seconds: Vector, slot_factor: float) -> float:
        table, graph = self._table, self._table.graph
        slots = np.maximum(np.rint(self._slots * slot_factor), 1)
        seconds = seconds if slot_factor == 1 else seconds_on_other_slots(table, seconds, slots, slot_factor)
        busy_until: list[float] = []
        stage_ends, ready = [0.0] * len(table.stages), dict[int, float]()
        all_ended = [0.0]  # When the first n stages of `graph.by_end` had all ended.
        start = end = 0.0
        # A memory view yields Python's numbers, which are faster than NumPy's, and without a list of them all.
        columns: list[Any] = [column.data for column in (table.stage, seconds, slots, self._stalls, self._blocks_stage)]
        for stage, duration, count, stall, blocks_stage in zip(*columns, strict=True):
            if stage not in ready:
                for earlier in graph.by_end[len(all_ended) - 1 : graph.predecessors[stage]]:
                    all_ended.append(max(all_ended[-1], stage_ends[earlier]))
                ready[stage] = all_ended[graph.predecessors[stage]] + float(self._driver_gaps[stage])
            if stall > 0:  # There was no executor for a while.
                start = end + stall
            while len(busy_until) >= count:
                start = max(start, heapq.heappop(busy_until))
            start = max(start, ready[stage])
            heapq.heappush(busy_until, start + duration)
            end = max(end, start + duration)
            if blocks_stage:
                stage_ends[stage] = max(stage_ends[stage], start + duration)
        return end


def lost_seconds(table: TaskTable, *losses: Mapping[int, float]) -> Vector:
    """Returns the seconds that each task lost to slowdowns, given by task id."""
    by_id = {task: seconds for loss in losses for task, seconds in loss.items()}
    if not by_id:
        return np.zeros(len(table.tasks))
    lost: Vector = np.minimum([by_id.get(task.id, 0) for task in table.tasks], table.seconds)
    return lost
