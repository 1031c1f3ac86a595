"""Finds the spells in which an executor's tasks got much less CPU than they could use.

A task's CPU share is its CPU time over the run time that no measured wait explains. A low share alone proves nothing:
Python workers, input reads and calls to other services all hide there. `causes.py` decides what a spell means.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct

from elbowroom.spark.records import Task

SLOW_FACTOR = 1.5
HEALTHY_SHARE = 0.9  # What JVM work gets on a quiet node, beside its own compiler and collector threads.
LEAST_CPU_BOUND_SHARE = 0.7  # A stage whose best is below this has not shown that CPU is what it needs.
WINDOW_SECONDS = 4.0
WINDOW_TASKS = 2
LEAST_SPELL_SECONDS = 10.0


class Spell(Struct, frozen=True, kw_only=True):
    executor: str
    stage: int
    began: float
    ended: float
    task_seconds: float
    share: float
    usual_share: float
    compared: bool  # The usual share was seen in this stage, not assumed.
    does_io: bool
    ongoing: bool  # The executor's latest tasks, in any stage, are part of it.

    @property
    def slowdown(self) -> float:
        return self.usual_share / self.share

    @property
    def lost_task_seconds(self) -> float:
        return self.task_seconds * (1 - 1 / self.slowdown)


class _Window(Struct):
    began: float = math.inf
    ended: float = 0.0
    tasks: int = 0
    cpu: float = 0.0
    active: float = 0.0
    does_io: bool = False

    @property
    def share(self) -> float:
        return self.cpu / self.active

    @property
    def is_full(self) -> bool:
        return self.tasks >= WINDOW_TASKS and self.ended - self.began >= WINDOW_SECONDS


def find_spells(tasks: Iterable[Task]) -> list[Spell]:
    spells: list[Spell] = []
    stages = _windows(tasks)
    latest: dict[str, float] = defaultdict(float)
    for executors in stages.values():
        for executor, windows in executors.items():
            latest[executor] = max(latest[executor], windows[-1].began)
    for stage, executors in stages.items():
        best = max((window.share for windows in executors.values() for window in windows if window.is_full), default=0)
        compared = best >= LEAST_CPU_BOUND_SHARE
        usual = min(best, HEALTHY_SHARE) if compared else HEALTHY_SHARE
        for executor, windows in executors.items():
            spells += _spells(executor, stage, windows, usual, compared, latest[executor])
    return spells


def _windows(tasks: Iterable[Task]) -> dict[int, dict[str, list[_Window]]]:
    """By stage and executor, without each executor's first wave, which is slow while the JVM warms up."""
    stages: dict[int, dict[str, list[_Window]]] = defaultdict(lambda: defaultdict(list))
    warm_from: dict[str, float] = {}
    for task in sorted(tasks, key=lambda task: task.finished):
        is_warm = task.launched >= warm_from.setdefault(task.executor, task.finished) - 0.1
        active = task.run_seconds - task.gc_seconds - task.fetch_wait_seconds - task.shuffle_write_seconds
        if not (is_warm and task.succeeded and task.cpu_seconds and task.cpu_seconds > 0 and active > 0):
            continue
        windows = stages[task.stage][task.executor]
        if not windows or windows[-1].is_full:
            windows.append(_Window())
        window = windows[-1]
        window.began, window.ended = min(window.began, task.launched), task.finished
        window.tasks += 1
        window.cpu += task.cpu_seconds
        window.active += active
        window.does_io |= task.input_bytes > 0 or task.output_bytes > 0
    return stages


def _spells(
    executor: str, stage: int, windows: list[_Window], usual: float, compared: bool, latest_window: float
) -> Iterator[Spell]:
    for is_slow, group in groupby(windows, lambda window: window.share * SLOW_FACTOR <= usual):
        run = list(group)
        if is_slow and sum(window.tasks for window in run) > WINDOW_TASKS:
            began, active = min(window.began for window in run), sum(window.active for window in run)
            if run[-1].ended - began >= LEAST_SPELL_SECONDS:
                yield Spell(
                    executor=executor,
                    stage=stage,
                    began=began,
                    ended=run[-1].ended,
                    task_seconds=active,
                    share=sum(window.cpu for window in run) / active,
                    usual_share=usual,
                    compared=compared,
                    does_io=any(window.does_io for window in run),
                    ongoing=run[-1] is windows[-1] and run[-1].ended > latest_window,
                )
