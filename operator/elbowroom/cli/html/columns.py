"""The timeline's bars and stages as columns of whole numbers, which pack small."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elbowroom.analysis.arrays import Vector
from elbowroom.analysis.breakdown.time import RunBreakdown
from elbowroom.analysis.stages import order_of
from elbowroom.analysis.tasks import TaskTable
from elbowroom.cli.html.bars import Bars
from elbowroom.cli.html.wording import no_folders
from elbowroom.spark.run import Task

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
    order, names = order_of(work), Texts(clean, LONGEST_NAME)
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
