"""How one run turned out, as recorded or in one draw. Moments are seconds since the epoch."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Vector
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.replay_plan import ReplayPlan


class RunResult(Struct, kw_only=True):
    arrived: float
    held_seconds: float = 0
    first_task: float = math.inf
    last_task: float = 0
    ended: float | None = None
    is_denied: bool = False
    core_seconds: float = 0
    moves: int = 0
    executors: int = 0
    guessed_executors: int = 0  # Placed where no trace saw the load at that time.

    @property
    def seconds(self) -> float:
        """From its arrival, so with any hold. Not a number if it was denied."""
        return math.nan if self.ended is None else self.ended - self.arrived

    @property
    def task_span(self) -> float:
        return self.last_task - self.first_task


def recorded_result(script: ReplayPlan) -> RunResult:
    trace, seen = script.trace, script.trace.environment
    return RunResult(
        arrived=seen.submitted - seen.held_seconds,
        held_seconds=seen.held_seconds,
        first_task=seen.submitted + float(script.start.min()),
        last_task=seen.submitted + float(script.end.max()),
        ended=seen.submitted + trace.ended,
        core_seconds=seen.sizing.cores * sum(stay.left - stay.scheduled for stay in script.stays),
        moves=sum(one.was_moved for one in trace.executors),
        executors=len(script.stays),
    )


class ReplayBias(Struct, frozen=True):
    """The record over the replay."""

    seconds: float = 1  # From its first task to its last.
    core_seconds: float = 1

    def taken_out_of(self, fate: RunResult) -> RunResult:
        if fate.ended is None:
            return fate
        later, core_seconds = fate.task_span * (self.seconds - 1), fate.core_seconds * self.core_seconds
        return replace(fate, last_task=fate.last_task + later, ended=fate.ended + later, core_seconds=core_seconds)


# MERGED: Turns the draws of one scenario into figures with intervals: overall, for each job, and for each run.

_UNRECORDED_DOUBT = 0.5  # Of the time of tasks whose conditions were not recorded, and of a replay's miss.


class ReportRecord(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Statistic(ReportRecord, frozen=True, kw_only=True):
    """`low` and `high` bound a 90% interval for the simulated value."""

    recorded: float
    simulated: float
    change: float
    low: float
    high: float

    @property
    def relative(self) -> list[float]:
        """The change and its interval, as shares of what was recorded."""
        return [value / self.recorded - 1 for value in (self.simulated, self.low, self.high)]


class Statistics(ReportRecord, frozen=True, kw_only=True):
    """Times and core-hours are of the runs that most draws admit, and are absent if there are none."""

    runs: int
    with_deadline: int
    mean_seconds: Statistic | None
    p95_seconds: Statistic | None
    core_hours: Statistic | None
    missed_deadlines: Statistic
    moves: Statistic
    held: Statistic
    denied: Statistic


class JobStatistics(Statistics, frozen=True, kw_only=True):
    namespace: str
    job: str


class RunStatistics(ReportRecord, frozen=True, kw_only=True):
    namespace: str
    name: str
    job: str
    seconds: Statistic | None
    task_span_seconds: Statistic | None
    moves: Statistic


class ResultTable:
    """Each table has a row for what was recorded and then one for each draw, and a column for each run."""

    def __init__(self, world: InputModel, misses: Sequence[ReplayBias], draws: Sequence[Sequence[RunResult]]) -> None:
        def table(value: Callable[[RunResult], float]) -> Vector:
            return np.array([[value(fate) for fate in fates] for fates in (recorded, *draws)], float)

        def of_admitted(value: Callable[[RunResult], float]) -> Vector:
            """A run that only some draws deny is given its mean in the others."""
            values, admissions = table(value), (1 - self._denied[1:]).sum(axis=0)
            return np.where(self._denied, values[1:].sum(axis=0) / np.maximum(admissions, 1), values)

        recorded = [recorded_result(script) for script in world.plans]
        draws = [[miss.taken_out_of(fate) for miss, fate in zip(misses, fates, strict=True)] for fates in draws]
        doubts = _UNRECORDED_DOUBT * (np.array(world.guessed) + np.abs(np.log([one.seconds for one in misses])))
        self._traces = [script.trace for script in world.plans]
        self._denied = table(lambda fate: fate.is_denied)
        self._seconds = of_admitted(lambda fate: 0 if fate.is_denied else fate.seconds)
        self._spans = of_admitted(lambda fate: 0 if fate.is_denied else fate.task_span)
        self._core_hours = of_admitted(lambda fate: fate.core_seconds / 3600)
        self._moves, self._held = table(lambda fate: fate.moves), table(lambda fate: fate.held_seconds >= 1)
        self._deadlines = np.array([trace.environment.deadline_seconds or math.inf for trace in self._traces])
        self._slack = doubts * self._spans[0] / np.maximum(self._seconds[0], 0.001)
        self._is_admitted = self._denied[1:].mean(axis=0) < 0.5

    def overall(self) -> Statistics:
        return Statistics(**self._of(np.arange(len(self._traces))))

    def jobs(self) -> list[JobStatistics]:
        """Those that change most come first."""
        runs = defaultdict(list)
        for place, trace in enumerate(self._traces):
            runs[trace.namespace, trace.job].append(place)
        jobs = [
            JobStatistics(namespace=key[0], job=key[1], **self._of(np.array(its))) for key, its in sorted(runs.items())
        ]
        return sorted(jobs, key=lambda one: -abs(one.mean_seconds.change) * one.runs if one.mean_seconds else -math.inf)

    def runs(self) -> list[RunStatistics]:
        return [
            RunStatistics(
                namespace=trace.namespace,
                name=trace.name,
                job=trace.job,
                seconds=self._amount(self._seconds, np.array([place]), np.mean),
                task_span_seconds=self._amount(self._spans, np.array([place]), np.mean),
                moves=_count(self._moves[:, place]),
            )
            for place, trace in enumerate(self._traces)
        ]

    def mean_task_span(self) -> Statistic | None:
        return self._amount(self._spans, np.arange(len(self._traces)), np.mean)

    def _of(self, runs: np.ndarray) -> dict[str, Any]:
        deadlines, seconds, slack = self._deadlines[runs], self._seconds[:, runs], self._slack[runs]
        is_refused = self._denied[:, runs].astype(bool) & np.isfinite(deadlines)
        missed, fewest, most = (
            ((seconds * (1 + by * slack) > deadlines) | is_refused).sum(axis=1) for by in (0, -1, 1)
        )
        return {
            "runs": len(runs),
            "with_deadline": (with_deadline := int(np.isfinite(deadlines).sum())),
            "mean_seconds": self._amount(self._seconds, runs, np.mean),
            "p95_seconds": self._amount(self._seconds, runs, partial(np.percentile, q=95)),
            "core_hours": self._amount(self._core_hours, runs, np.sum),
            "missed_deadlines": _count(missed, with_deadline, (fewest[1:].mean(), most[1:].mean())),
            "moves": _count(self._moves[:, runs].sum(axis=1)),
            "held": _count(self._held[:, runs].sum(axis=1), len(runs)),
            "denied": _count(self._denied[:, runs].sum(axis=1), len(runs)),
        }

    def _amount(self, table: Vector, runs: np.ndarray, combine: Callable[..., Vector]) -> Statistic | None:
        if not len(runs := runs[self._is_admitted[runs]]):
            return None
        values = np.maximum(combine(table[:, runs], axis=1), 1e-9)
        slack = float(combine(table[:1, runs] * (1 + self._slack[runs]), axis=1)[0] / values[0]) - 1
        # In logarithms, since doubt about a slowdown is a factor, and must not drag the middle upwards.
        logs = np.log(values[1:])
        middle, width = math.exp(logs.mean()), math.exp(_half_width(logs)) * (1 + max(slack, 0))
        return _figure(float(values[0]), middle, middle / width, middle * width)


def _count(values: Vector, most: float = math.inf, at_least: tuple[float, float] = (math.inf, 0)) -> Statistic:
    middle, width = float(values[1:].mean()), _half_width(values[1:])
    low, high = min(middle - width, at_least[0]), max(middle + width, at_least[1])
    return _figure(float(values[0]), middle, max(float(low), 0), min(float(high), most))


def _half_width(draws: Vector) -> float:
    """Of the interval that holds one more draw nine times in ten. Few draws make it wider."""
    freedom = len(draws) - 1
    students_t = 1.645 + 1.52 / freedom + 2 / freedom**2
    return float(students_t * draws.std(ddof=1) * math.sqrt(1 + 1 / len(draws)))


def _figure(recorded: float, simulated: float, low: float, high: float) -> Statistic:
    recorded, simulated, low, high = (float(f"{value:.5g}") for value in (recorded, simulated, low, high))
    return Statistic(recorded=recorded, simulated=simulated, change=round(simulated - recorded, 6), low=low, high=high)
