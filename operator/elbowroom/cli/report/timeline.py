"""Builds the data that the timeline's script draws. Times are in milliseconds since the run started.

Tasks are laid out as bars, on one track per core, and adjacent bars merge if there are too many. Bars and stages are
stored as columns of integers, which compress well.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Indices, Vector
from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.tasks import TaskResource, TaskTable, TimeComponent
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.cli.report.formatting import title_of
from elbowroom.cli.report.model import Departure, RunReport, ShadedInterval, nodes_of
from elbowroom.spark.run import KILLED_BY_SPARK, Executor, Task
from elbowroom.text import counted

# These limits bound the page's size for any run.
MAX_LANES = 2_000
_MAX_BARS = 120_000
_MAX_TRACKS = 64_000  # Over all lanes.
_MAX_IDLE_TRACKS = 64
_MAX_INTERVALS = 5_000
_MAX_STAGES = 10_000
_MAX_STRINGS = 1_000  # Per string table.
_MAX_NAME_LENGTH = 80
_MAX_MESSAGE_LENGTH = 300

Sanitizer = Callable[[str, int], str]  # Masks the secrets in a text, and truncates it to a length.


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


class Timeline(Struct, frozen=True, kw_only=True):
    data: dict[str, Any]
    shown: set[str]  # The kinds of mark that appear, for the legend.
    notes: list[str]


def timeline_of(
    report: RunReport,
    table: TaskTable | None,
    breakdown: RunBreakdown | None,
    departures: Sequence[Departure],
    sanitize: Sanitizer,
) -> Timeline | None:
    run = report.run
    if not (executors := _shown_executors(report)):
        return None
    lanes, nodes = {executor.id: number for number, executor in enumerate(executors)}, nodes_of(report)
    max_tracks, per_task = _MAX_TRACKS // len(lanes), cores_per_task(run.settings)
    bars = bars_of(table, lanes, max_tracks) if table else None
    tracks = np.array([min(max(executor.cores // per_task, 1), _MAX_IDLE_TRACKS, max_tracks) for executor in executors])
    if bars:
        np.maximum.at(tracks, bars.lane, bars.track + 1)

    def offset(timestamp: float | None) -> int | None:
        return None if timestamp is None else round((timestamp - run.started) * 1000)

    intervals = [interval for interval in report.intervals if interval.period.executor in lanes]
    intervals.sort(key=lambda interval: interval.period.began - interval.period.ended)
    moves = [move for move in departures if move.executor in lanes and move.replacement in lanes]

    def redact(error: str, limit: int) -> str:
        return sanitize(report.redact(error), limit)

    reasons = _StringTable(redact, _MAX_MESSAGE_LENGTH)
    data = {
        "started": round(run.started * 1000),
        "span": max(offset(max(run.ended, table.finished.max() if table else 0)) or 0, 1),
        "lanes": [
            {
                "id": sanitize(executor.id, 24),
                "place": sanitize(nodes.get(executor.id, executor.host), _MAX_NAME_LENGTH),
                "cores": executor.cores,
                "tracks": count,
                "added": offset(executor.added),
                "removed": offset(executor.removed),
                "reason": reasons.number(executor.removal_reason or ""),
            }
            for executor, count in zip(executors, tracks.tolist(), strict=True)
        ],
        "reasons": reasons.all(),
        "intervals": [
            {
                "lane": lanes[interval.period.executor],
                "began": offset(interval.period.began),
                "ended": offset(interval.period.ended),
                **_interval_details(interval, sanitize),
            }
            for interval in intervals[:_MAX_INTERVALS]
        ],
        "moves": [
            {
                "lane": lanes[move.executor],
                "to": lanes[move.replacement or ""],
                "time": offset(move.time),
                "kind": move.kind,
                "text": sanitize(move.text, _MAX_MESSAGE_LENGTH),
            }
            for move in moves
        ],
        "bars": _bar_columns(table, bars, redact) if table and bars else None,
        "stages": _stage_columns(table, breakdown, sanitize) if table and breakdown else None,
    }
    marks = {
        "contention": any(interval.cause for interval in intervals),
        "inconclusive": any(not interval.cause for interval in intervals),
        "move": moves,
        "critical": breakdown,
        "stage": breakdown and not all(stage.is_critical for stage in breakdown.stages),
        "arrival": any(executor.added for executor in executors),
        "removal": any(executor.removed for executor in executors),
    }
    kinds = {BarKind(number).name.lower() for number in np.unique(bars.kind)} if bars else set()
    return Timeline(data=data, shown=kinds | {key for key in marks if marks[key]}, notes=_notes(report, table, bars))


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


def has_failed(task: Task) -> bool:
    return not task.succeeded and not (task.failure and task.failure.kind in KILLED_BY_SPARK)


class _StringTable:
    """Numbers strings so that each is stored once. The number is 0 for an empty string, or if the table is full."""

    def __init__(self, sanitize: Sanitizer, limit: int) -> None:
        self._numbers, self._sanitize, self._limit = {"": 0}, sanitize, limit

    def number(self, text: str) -> int:
        is_full = len(self._numbers) > _MAX_STRINGS
        return self._numbers.get(text, 0) if is_full else self._numbers.setdefault(text, len(self._numbers))

    def all(self) -> list[str]:
        return [self._sanitize(text, self._limit) for text in self._numbers]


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


def _shown_executors(report: RunReport) -> list[Executor]:
    """The executors by id. If there are too many, it keeps those in findings, those with failures, then the busiest."""
    run, busy = report.run, Counter[str]()
    for task in run.tasks:
        busy[task.executor] += round((task.finished - task.launched) * 1000)
    named = {executor for finding in report.findings for executor in finding.executors}
    failing = {task.executor for task in run.tasks if has_failed(task)}
    ranked = sorted(
        run.executors, key=lambda executor: (executor.id not in named, executor.id not in failing, -busy[executor.id])
    )
    return sorted(ranked[:MAX_LANES], key=lambda executor: (len(executor.id), executor.id))


def _interval_details(interval: ShadedInterval, sanitize: Sanitizer) -> dict[str, Any]:
    cause = interval.cause
    return {
        "slowdown": round(interval.period.slowdown, 1),
        "cause": cause and sanitize(title_of(cause.reason), _MAX_NAME_LENGTH),
        "neighbour": cause and cause.neighbour and sanitize(cause.neighbour, _MAX_NAME_LENGTH),
    }


def _notes(report: RunReport, table: TaskTable | None, bars: Bars | None) -> list[str]:
    notes = []
    if (rest := len(report.run.executors) - MAX_LANES) > 0:
        notes.append(f"The timeline omits {counted(rest, 'executor')}, the least busy.")
    if table and (rest := len(table.stages) - _MAX_STAGES) > 0:
        notes.append(f"The row of stages omits the {rest:,} shortest.")
    if bars and bars.count.max() > 1:
        notes.append(f"Consecutive short tasks are merged: {bars.count.sum():,} into {len(bars.row):,} bars.")
    return notes


def _bar_columns(table: TaskTable, bars: Bars, redact: Sanitizer) -> dict[str, Any]:
    tasks, errors = [table.tasks[row] for row in bars.row.tolist()], _StringTable(redact, _MAX_MESSAGE_LENGTH)
    seconds = np.maximum(table.seconds[bars.row], 1e-3)

    def percent(values: list[float]) -> list[int]:
        return _integers((100 * np.array(values) / seconds).clip(-1, 100))

    return {
        # These two are differences from the previous bar, which compress much better.
        "began": np.diff(_milliseconds(bars.began - table.run.started), prepend=0).tolist(),
        "id": np.diff([task.id for task in tasks], prepend=0).tolist(),
        "took": _milliseconds(bars.ended - bars.began),
        "lane": bars.lane.tolist(),
        "track": bars.track.tolist(),
        "count": bars.count.tolist(),
        "kind": bars.kind.tolist(),
        "stage": [task.stage for task in tasks],
        "stageAttempt": [task.stage_attempt for task in tasks],
        "cpu": percent([-np.inf if task.cpu_seconds is None else task.cpu_seconds for task in tasks]),
        "gc": percent([task.gc_seconds for task in tasks]),
        "read": _three_digits(table.read_bytes[bars.row]),
        "spilled": _three_digits(np.array([task.disk_spill_bytes for task in tasks], float)),
        "error": [errors.number(_error(task)) for task in tasks],
        "errors": errors.all(),
    }


def _error(task: Task) -> str:
    if task.failure:
        return f"{task.failure.kind}: {task.failure.message}".removesuffix(": ")
    return "Its output was lost with its executor, so it ran again." if task.output_lost else ""


def _stage_columns(table: TaskTable, breakdown: RunBreakdown, sanitize: Sanitizer) -> dict[str, Any]:
    graph, names = table.graph, _StringTable(sanitize, _MAX_NAME_LENGTH)
    longest = np.argsort(graph.submitted - graph.ended, kind="stable")[:_MAX_STAGES].tolist()
    numbers = {number: names.number(breakdown.stages[number].description) for number in longest}
    shown = sorted(longest, key=graph.submitted.__getitem__)
    stages = [breakdown.stages[number] for number in shown]
    return {
        "id": [stage.id for stage in stages],
        "attempt": [stage.attempt for stage in stages],
        "tasks": [stage.tasks for stage in stages],
        "critical": [int(stage.is_critical) for stage in stages],
        "began": _milliseconds(graph.submitted[shown] - table.run.started),
        "took": _milliseconds((graph.ended - graph.submitted)[shown]),
        "name": [numbers[number] for number in shown],
        "names": names.all(),
    }


def _integers(values: Vector) -> list[int]:
    return [int(value) for value in np.rint(values).tolist()]


def _milliseconds(seconds: Vector) -> list[int]:
    return _integers(seconds * 1000)


def _three_digits(sizes: Vector) -> list[int]:
    step = 10 ** np.maximum(np.floor(np.log10(np.maximum(sizes, 1))) - 2, 0)
    return _integers(np.rint(sizes / step) * step)
