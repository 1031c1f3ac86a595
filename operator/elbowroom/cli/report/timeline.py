"""What the timeline's script draws. Its size is bounded, and its moments are milliseconds since the run began."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.cli.report.bars import BarKind, Bars, bars_of, has_failed
from elbowroom.cli.report.departures import Departure, nodes_of
from elbowroom.cli.report.formatting import no_folders, title_of
from elbowroom.cli.report.model import RunReport, ShadedInterval
from elbowroom.spark.run import Executor, Task
from elbowroom.text import counted

# MERGED: The timeline's bars and stages as columns of whole numbers, which pack small.

MOST_STAGES = 10_000
LONGEST_NAME = 80
LONGEST_MESSAGE = 300
_MOST_TEXTS = 1_000  # Of each kind.

Clean = Callable[[str, int], str]  # Masks a text's secrets, and cuts it to a length.


class Texts:
    """Numbers texts, so that each is stored once. 0 is none, or one too many."""

    def __init__(self, clean: Clean, limit: int) -> None:
        self._numbers, self._clean, self._limit = {"": 0}, clean, limit

    def number(self, text: str) -> int:
        is_full = len(self._numbers) > _MOST_TEXTS
        return self._numbers.get(text, 0) if is_full else self._numbers.setdefault(text, len(self._numbers))

    def all(self) -> list[str]:
        return [self._clean(text, self._limit) for text in self._numbers]


def bar_columns(work: TaskTable, bars: Bars, quote: Clean) -> dict[str, Any]:
    tasks, errors = [work.tasks[row] for row in bars.row.tolist()], Texts(quote, LONGEST_MESSAGE)
    seconds = np.maximum(work.seconds[bars.row], 1e-3)

    def percent(values: list[float]) -> list[int]:
        return _whole((100 * np.array(values) / seconds).clip(-1, 100))

    return {
        # Steps from the bar before, which pack far smaller.
        "began": np.diff(_milliseconds(bars.began - work.run.started), prepend=0).tolist(),
        "id": np.diff([task.id for task in tasks], prepend=0).tolist(),
        "took": _milliseconds(bars.ended - bars.began),
        "lane": bars.lane.tolist(),
        "track": bars.track.tolist(),
        "count": bars.count.tolist(),
        "look": bars.look.tolist(),
        "stage": [task.stage for task in tasks],
        "stageAttempt": [task.stage_attempt for task in tasks],
        "cpu": percent([-np.inf if task.cpu_seconds is None else task.cpu_seconds for task in tasks]),
        "gc": percent([task.gc_seconds for task in tasks]),
        "read": _roughly(work.read_bytes[bars.row]),
        "spilled": _roughly(np.array([task.disk_spill_bytes for task in tasks], float)),
        "error": [errors.number(_error(task)) for task in tasks],
        "errors": errors.all(),
    }


def _error(task: Task) -> str:
    if task.failure:
        return f"{task.failure.kind}: {task.failure.message}".removesuffix(": ")
    return "Its executor left with its output, so it ran again." if task.output_lost else ""


def stage_columns(work: TaskTable, account: RunBreakdown, clean: Clean) -> dict[str, Any]:
    order, names = work.graph, Texts(clean, LONGEST_NAME)
    longest = np.argsort(order.submitted - order.ended, kind="stable")[:MOST_STAGES].tolist()
    numbers = {number: names.number(no_folders(account.stages[number].name)) for number in longest}
    shown = sorted(longest, key=order.submitted.__getitem__)
    stages = [account.stages[number] for number in shown]
    return {
        "id": [one.id for one in stages],
        "attempt": [one.attempt for one in stages],
        "tasks": [one.tasks for one in stages],
        "critical": [int(one.is_critical) for one in stages],
        "began": _milliseconds(order.submitted[shown] - work.run.started),
        "took": _milliseconds((order.ended - order.submitted)[shown]),
        "name": [numbers[number] for number in shown],
        "names": names.all(),
    }


def _whole(values: Vector) -> list[int]:
    return [int(value) for value in np.rint(values).tolist()]


def _milliseconds(seconds: Vector) -> list[int]:
    return _whole(seconds * 1000)


def _roughly(sizes: Vector) -> list[int]:
    """To three digits."""
    step = 10 ** np.maximum(np.floor(np.log10(np.maximum(sizes, 1))) - 2, 0)
    return _whole(np.rint(sizes / step) * step)


MAX_LANES = 2_000
_MOST_TRACKS = 64_000  # Of all lanes together.
_MOST_IDLE_TRACKS = 64
_MOST_SPELLS = 5_000


class Timeline(Struct, frozen=True, kw_only=True):
    data: dict[str, Any]
    shown: set[str]  # The kinds of mark in it, for the legend.
    notes: list[str]


def timeline_of(
    story: RunReport,
    work: TaskTable | None,
    account: RunBreakdown | None,
    departures: Sequence[Departure],
    clean: Clean,
) -> Timeline | None:
    run = story.run
    if not (executors := _shown_executors(story)):
        return None
    lanes, nodes = {one.id: number for number, one in enumerate(executors)}, nodes_of(story)
    most_tracks, per_task = _MOST_TRACKS // len(lanes), cores_per_task(run.settings)
    bars = bars_of(work, lanes, most_tracks) if work else None
    tracks = np.array([min(max(one.cores // per_task, 1), _MOST_IDLE_TRACKS, most_tracks) for one in executors])
    if bars:
        np.maximum.at(tracks, bars.lane, bars.track + 1)

    def since(moment: float | None) -> int | None:
        return None if moment is None else round((moment - run.started) * 1000)

    spells = [one for one in story.spells if one.period.executor in lanes]
    spells.sort(key=lambda one: one.period.began - one.period.ended)
    moves = [one for one in departures if one.executor in lanes and one.replacement in lanes]

    def quote(error: str, limit: int) -> str:
        return clean(story.quoted(error), limit)

    reasons = Texts(quote, LONGEST_MESSAGE)
    data = {
        "started": round(run.started * 1000),
        "span": max(since(max(run.ended, work.finished.max() if work else 0)) or 0, 1),
        "lanes": [
            {
                "id": clean(one.id, 24),
                "place": clean(nodes.get(one.id, one.host), LONGEST_NAME),
                "cores": one.cores,
                "tracks": count,
                "added": since(one.added),
                "removed": since(one.removed),
                "reason": reasons.number(one.removal_reason or ""),
            }
            for one, count in zip(executors, tracks.tolist(), strict=True)
        ],
        "reasons": reasons.all(),
        "spells": [
            {
                "lane": lanes[one.period.executor],
                "began": since(one.period.began),
                "ended": since(one.period.ended),
                **_told(one, clean),
            }
            for one in spells[:_MOST_SPELLS]
        ],
        "moves": [
            {
                "lane": lanes[one.executor],
                "to": lanes[one.replacement or ""],
                "time": since(one.time),
                "kind": one.kind,
                "text": clean(one.text, LONGEST_MESSAGE),
            }
            for one in moves
        ],
        "bars": bar_columns(work, bars, quote) if work and bars else None,
        "stages": stage_columns(work, account, clean) if work and account else None,
    }
    marks = {
        "contention": any(one.cause for one in spells),
        "doubt": any(not one.cause for one in spells),
        "move": moves,
        "critical": account,
        "stage": account and not all(one.is_critical for one in account.stages),
        "arrival": any(one.added for one in executors),
        "removal": any(one.removed for one in executors),
    }
    looks = {BarKind(number).name.lower() for number in np.unique(bars.look)} if bars else set()
    return Timeline(data=data, shown=looks | {key for key in marks if marks[key]}, notes=_notes(story, work, bars))


def _shown_executors(story: RunReport) -> list[Executor]:
    """In the order in which Spark numbers them. Of too many: the named, the failing, then the busiest."""
    run, busy = story.run, Counter[str]()
    for task in run.tasks:
        busy[task.executor] += round((task.finished - task.launched) * 1000)
    named = {executor for one in story.findings for executor in one.executors}
    failing = {task.executor for task in run.tasks if has_failed(task)}
    ranked = sorted(run.executors, key=lambda one: (one.id not in named, one.id not in failing, -busy[one.id]))
    return sorted(ranked[:MAX_LANES], key=lambda one: (len(one.id), one.id))


def _told(spell: ShadedInterval, clean: Clean) -> dict[str, Any]:
    cause = spell.cause
    return {
        "slowdown": round(spell.period.slowdown, 1),
        "cause": cause and clean(title_of(cause.reason), LONGEST_NAME),
        "neighbour": cause and cause.neighbour and clean(cause.neighbour, LONGEST_NAME),
    }


def _notes(story: RunReport, work: TaskTable | None, bars: Bars | None) -> list[str]:
    notes = []
    if (rest := len(story.run.executors) - MAX_LANES) > 0:
        notes.append(f"It leaves out {counted(rest, 'executor')}, the least busy.")
    if work and (rest := len(work.stages) - MOST_STAGES) > 0:
        notes.append(f"The row of stages leaves out the {rest:,} shortest.")
    if bars and bars.count.max() > 1:
        notes.append(
            f"Short tasks that followed each other are merged: {bars.count.sum():,} into {len(bars.row):,} bars."
        )
    return notes
