"""Lays out tasks as timeline bars, on one track per core, and merges adjacent bars if there are too many."""

import heapq
from enum import IntEnum

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.run import KILLED_BY_SPARK, Task

_MAX_BARS = 120_000


class BarKind(IntEnum):
    """A bar's colour: what its task spent most time on, or how it ended. static/model.js has the same order."""

    CPU = 0
    DISK = 1
    NETWORK = 2
    UNEXPLAINED = 3
    WASTED = 4  # Killed, or run again because its output was lost.
    FAILED = 5


class Bars(Struct, frozen=True, kw_only=True):
    """Arrays with one element per bar, ordered by lane (executor), track (core) and time."""

    lane: Indices
    track: Indices
    began: Vector
    ended: Vector
    count: Indices
    kind: Indices
    row: Indices  # The TaskTable row of the task that represents the bar: a failed one, or else the longest.


def bars_of(table: TaskTable, lanes: dict[str, int], max_tracks: int, max_bars: int = _MAX_BARS) -> Bars:
    """Lays out the tasks of the executors that `lanes` numbers. `max_bars` must exceed their total of tracks."""
    lane = np.array([lanes.get(task.executor, -1) for task in table.tasks])
    track, kind = np.array(_tracks(table)) % max_tracks, _kinds(table)
    rows = np.lexsort((table.launched, track, lane))
    rows = rows[lane[rows] >= 0]
    starts_track = (np.diff(lane[rows], prepend=-1) != 0) | (np.diff(track[rows], prepend=-1) != 0)
    starts_bar = _bar_starts(table.launched[rows] - table.launched[0], table.seconds[rows], starts_track, max_bars)
    firsts = np.flatnonzero(starts_bar)
    count = np.diff(firsts, append=len(rows))
    representative = rows[
        np.lexsort((-table.seconds[rows], kind[rows] != BarKind.FAILED, np.cumsum(starts_bar)))[firsts]
    ]
    return Bars(
        lane=lane[representative],
        track=track[representative],
        began=table.launched[rows[firsts]],
        ended=np.maximum.reduceat(table.finished[rows], firsts),
        count=count,
        kind=kind[representative],
        row=representative,
    )


def _bar_starts(launched: Vector, seconds: Vector, starts_track: Indices, max_bars: int) -> Indices:
    """Marks the tasks that start a bar. Only short tasks in the same time slice merge, so stragglers stay visible."""
    starts_bar, width = np.ones(len(launched), bool), 0.001
    while np.count_nonzero(starts_bar) > max(max_bars, int(np.count_nonzero(starts_track))):
        width *= 1.5
        starts_bar = starts_track | (np.diff(launched // width, prepend=-1) != 0) | (seconds >= width)
    return starts_bar.astype(np.intp)


def _tracks(table: TaskTable) -> list[int]:
    """Assigns each task to a free track of its executor.

    The driver launches a core's next task before it records the previous one's end, so the task's own run time is used.
    """
    slots = {executor.id: executor.cores // cores_per_task(table.run.settings) for executor in table.run.executors}
    tracks, busy = [], dict[str, list[tuple[float, int]]]()
    for task in table.tasks:
        heap = busy.setdefault(task.executor, [])
        # Unsuccessful tasks may have reported no run time, so they never add tracks beyond the executor's cores.
        is_full = not task.succeeded and len(heap) >= slots.get(task.executor, 1)
        track = heapq.heappop(heap)[1] if heap and (is_full or heap[0][0] <= task.launched) else len(heap)
        worked = task.run_seconds + task.deserialize_seconds
        ended = min(task.launched + worked, task.finished) if task.succeeded or worked else task.finished
        heapq.heappush(heap, (ended, track))
        tracks.append(track)
    return tracks


def _kinds(table: TaskTable) -> Indices:
    spent = [*(table.seconds_on(resource) for resource in TaskResource), table.parts[TimeComponent.UNEXPLAINED]]
    kinds: Indices = np.argmax(spent, axis=0)
    kinds[[task.output_lost or not task.succeeded for task in table.tasks]] = BarKind.WASTED
    kinds[[has_failed(task) for task in table.tasks]] = BarKind.FAILED
    return kinds


def has_failed(task: Task) -> bool:
    return not task.succeeded and not (task.failure and task.failure.kind in KILLED_BY_SPARK)
