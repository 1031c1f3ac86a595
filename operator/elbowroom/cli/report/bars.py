"""Lays tasks out as bars, on one track for each core, and merges neighbours where there are too many."""

import heapq
from enum import IntEnum

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.spark.run import KILLED_BY_SPARK, Task

MAX_BARS = 120_000


class BarKind(IntEnum):
    """What colours a bar. The first four are what a task spent most on. Of a merged bar's tasks, a failure shows."""

    CPU = 0
    DISK = 1
    NETWORK = 2
    UNEXPLAINED = 3
    WASTED = 4  # Killed, or run again since its output was lost.
    FAILED = 5


class Bars(Struct, frozen=True, kw_only=True):
    """By bar, in order of lane, track and time."""

    lane: Indices
    track: Indices
    began: Vector
    ended: Vector
    count: Indices
    look: Indices
    row: Indices  # In `Work`, of the task that stands for it: a failed one, or else the longest.


def bars_of(work: TaskTable, lanes: dict[str, int], most_tracks: int, most: int = MAX_BARS) -> Bars:
    """`lanes` numbers the executors that are shown. `most` must exceed their tracks in all."""
    lane = np.array([lanes.get(task.executor, -1) for task in work.tasks])
    track, look = np.array(_tracks(work)) % most_tracks, _looks(work)
    rows = np.lexsort((work.launched, track, lane))
    rows = rows[lane[rows] >= 0]
    opens_track = (np.diff(lane[rows], prepend=-1) != 0) | (np.diff(track[rows], prepend=-1) != 0)
    opens = _openings(work.launched[rows] - work.launched[0], work.seconds[rows], opens_track, most)
    firsts = np.flatnonzero(opens)
    count = np.diff(firsts, append=len(rows))
    telling = rows[np.lexsort((-work.seconds[rows], look[rows] != BarKind.FAILED, np.cumsum(opens)))[firsts]]
    return Bars(
        lane=lane[telling],
        track=track[telling],
        began=work.launched[rows[firsts]],
        ended=np.maximum.reduceat(work.finished[rows], firsts),
        count=count,
        look=look[telling],
        row=telling,
    )


def _openings(launched: Vector, seconds: Vector, opens_track: Indices, most: int) -> Indices:
    """Which tasks begin a bar. Short ones that began in the same slice of time share one, so stragglers stay apart."""
    opens, width = np.ones(len(launched), bool), 0.001
    while np.count_nonzero(opens) > max(most, int(np.count_nonzero(opens_track))):
        width *= 1.5
        opens = opens_track | (np.diff(launched // width, prepend=-1) != 0) | (seconds >= width)
    return opens.astype(np.intp)


def _tracks(work: TaskTable) -> list[int]:
    """The driver hands a core its next task before it notes the end of the last, so a task's own time is used."""
    slots = {one.id: one.cores // cores_per_task(work.run.settings) for one in work.run.executors}
    tracks, busy = [], dict[str, list[tuple[float, int]]]()
    for task in work.tasks:
        heap = busy.setdefault(task.executor, [])
        # Beyond its cores, an executor's tasks that never reported their time share tracks.
        is_full = not task.succeeded and len(heap) >= slots.get(task.executor, 1)
        track = heapq.heappop(heap)[1] if heap and (is_full or heap[0][0] <= task.launched) else len(heap)
        worked = task.run_seconds + task.deserialize_seconds
        ended = min(task.launched + worked, task.finished) if task.succeeded or worked else task.finished
        heapq.heappush(heap, (ended, track))
        tracks.append(track)
    return tracks


def _looks(work: TaskTable) -> Indices:
    spent = [*(work.seconds_on(resource) for resource in TaskResource), work.parts[TimeComponent.UNEXPLAINED]]
    looks: Indices = np.argmax(spent, axis=0)
    looks[[task.output_lost or not task.succeeded for task in work.tasks]] = BarKind.WASTED
    looks[[has_failed(task) for task in work.tasks]] = BarKind.FAILED
    return looks


def has_failed(task: Task) -> bool:
    return not task.succeeded and not (task.failure and task.failure.kind in KILLED_BY_SPARK)
