"""What the timeline's script draws. Its size is bounded, and its moments are milliseconds since the run began."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.cli.html.bars import Bars, Look, bars_of, has_failed
from elbowroom.cli.html.columns import (
    LONGEST_MESSAGE,
    LONGEST_NAME,
    MOST_STAGES,
    Clean,
    Texts,
    bar_columns,
    stage_columns,
)
from elbowroom.cli.html.departures import Departure, nodes_of
from elbowroom.cli.html.story import Spell, Story
from elbowroom.cli.html.wording import title_of
from elbowroom.spark.run import Executor
from elbowroom.text import counted

MOST_LANES = 2_000
_MOST_TRACKS = 64_000  # Of all lanes together.
_MOST_IDLE_TRACKS = 64
_MOST_SPELLS = 5_000


class Timeline(Struct, frozen=True, kw_only=True):
    data: dict[str, Any]
    shown: set[str]  # The kinds of mark in it, for the legend.
    notes: list[str]


def timeline_of(
    story: Story, work: TaskTable | None, account: RunBreakdown | None, departures: Sequence[Departure], clean: Clean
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
    looks = {Look(number).name.lower() for number in np.unique(bars.look)} if bars else set()
    return Timeline(data=data, shown=looks | {key for key in marks if marks[key]}, notes=_notes(story, work, bars))


def _shown_executors(story: Story) -> list[Executor]:
    """In the order in which Spark numbers them. Of too many: the named, the failing, then the busiest."""
    run, busy = story.run, Counter[str]()
    for task in run.tasks:
        busy[task.executor] += round((task.finished - task.launched) * 1000)
    named = {executor for one in story.findings for executor in one.executors}
    failing = {task.executor for task in run.tasks if has_failed(task)}
    ranked = sorted(run.executors, key=lambda one: (one.id not in named, one.id not in failing, -busy[one.id]))
    return sorted(ranked[:MOST_LANES], key=lambda one: (len(one.id), one.id))


def _told(spell: Spell, clean: Clean) -> dict[str, Any]:
    cause = spell.cause
    return {
        "slowdown": round(spell.period.slowdown, 1),
        "cause": cause and clean(title_of(cause.reason), LONGEST_NAME),
        "neighbour": cause and cause.neighbour and clean(cause.neighbour, LONGEST_NAME),
    }


def _notes(story: Story, work: TaskTable | None, bars: Bars | None) -> list[str]:
    notes = []
    if (rest := len(story.run.executors) - MOST_LANES) > 0:
        notes.append(f"It leaves out {counted(rest, 'executor')}, the least busy.")
    if work and (rest := len(work.stages) - MOST_STAGES) > 0:
        notes.append(f"The row of stages leaves out the {rest:,} shortest.")
    if bars and bars.count.max() > 1:
        notes.append(
            f"Short tasks that followed each other are merged: {bars.count.sum():,} into {len(bars.row):,} bars."
        )
    return notes
