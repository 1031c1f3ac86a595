"""Is it slow? Finds the ranges of a node's tasks that were slower than like work, or were measured to be stalled.

This step uses no model, and asks nothing about the node. `slowdowns` decides what caused each candidate.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.analysis.interference import comparison
from elbowroom.analysis.interference.columns import HEALTHY_CPU_SHARE, TICK, TaskColumns
from elbowroom.analysis.interference.comparison import Expected, StageBaselines
from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.analysis.interference.windows import MIN_TASKS, TaskRange, Windows

MIN_SLOWDOWN = 1.2
_MIN_CPU_INFLATION = 1.3  # Healthy nodes of one type differ more in CPU time than in waiting.
_MIN_COMPARED_SHARE = 0.3  # Of a range's task time, for a reference to count.
_MIN_SLOW_CPU_SECONDS = 15  # A node is slow for longer than this. CPU time also varies in bursts.
_MAX_THROTTLED_CPU_SHARE = 0.8  # Tasks that got more of a CPU than this lost too little to their limit.
_AT_LIMIT, _NEAR_LIMIT = 0.5, 0.2  # Shares of the CFS periods in which the container was throttled.


class Symptom(Enum):
    WAITING = auto()  # Tasks spent more time off the CPU.
    CPU_TIME = auto()  # The same work took more CPU time.
    THROTTLING = auto()


class Reference(Enum):
    PEERS = auto()
    EARLIER_TASKS = auto()
    EARLIER_RUNS = auto()
    STALL = auto()
    DESERIALIZATION = auto()


class Candidate(Struct, frozen=True, kw_only=True):
    """A range of one node's tasks that were slow."""

    rows: Indices
    is_open: bool
    symptom: Symptom
    ratios: dict[Reference, float]  # Actual over expected, for each reference that the tasks have.
    against_peers: bool = False  # The comparison with other nodes found it.
    lost: Vector  # Each task's lost seconds.
    extra_fetch: float = np.nan  # The share of the tasks' time that was more waiting for shuffle blocks than expected.
    extra_write: float = np.nan

    @property
    def ratio(self) -> float:
        return max(self.ratios.values(), default=1)


class CandidateSearch:
    def __init__(self, tasks: TaskColumns, baselines: StageBaselines) -> None:
        self._tasks, self._windows = tasks, Windows(tasks)
        self._expected = {
            Reference.PEERS: comparison.from_peers(tasks),
            Reference.EARLIER_TASKS: comparison.from_earlier_tasks(tasks),
            Reference.EARLIER_RUNS: comparison.from_earlier_runs(tasks, baselines),
        }
        self._unstalled = {
            Reference.STALL: comparison.from_stall(tasks),
            Reference.DESERIALIZATION: comparison.from_deserialization(tasks),
        }
        self._at_limit, self._may_be_limited = _throttling(tasks)

    @cached_property
    def _by_earlier_stages(self) -> Vector:
        return comparison.from_earlier_stages(self._tasks)

    def candidates(self) -> list[Candidate]:
        """They may overlap, because each kind of evidence is searched by itself."""
        return [*self._throttled(), *self.waiting(), *self._slower_cpu()]

    def _throttled(self) -> Iterator[Candidate]:
        tasks = self._tasks
        if not self._at_limit.any():
            return
        # Spark does not time another process. The kubelet does, and without it the limit says what the tasks got.
        at_most = np.where(tasks.other_process == 0, 0, tasks.cpu_limit / tasks.cores)
        used = np.where(tasks.other_process == 0, np.nan, tasks.container_rate(UsageMetric.CPU) / tasks.slots)
        share = np.maximum(np.fmin(used, at_most), tasks.cpu / tasks.busy)
        unthrottled = np.fmin(tasks.busy * np.minimum(share / HEALTHY_CPU_SHARE, 1), self._unstalled[Reference.STALL])
        lost = (tasks.busy - unthrottled) * self._at_limit
        for found in self._windows.ranges(self._windows.evidence_of(self._at_limit)):
            rows = found.rows
            if tasks.busy[rows].sum() >= MIN_SLOWDOWN * (tasks.busy[rows] - lost[rows]).sum():
                yield Candidate(
                    rows=rows, is_open=found.is_open, symptom=Symptom.THROTTLING, ratios={}, lost=lost[rows]
                )

    def waiting(self) -> Iterator[Candidate]:
        def evidence(expected: Vector) -> Vector:
            return self._windows.evidence(self._tasks.busy, np.where(self._may_be_limited, np.nan, expected))

        by_peers = self._expected[Reference.PEERS].busy
        other_nodes = _OtherNodes(self._tasks, self._tasks.busy, by_peers)
        for found in self._windows.ranges(evidence(by_peers)):
            candidate = self.compare(found, against_peers=True)
            if candidate.ratios.get(Reference.PEERS, 1) >= MIN_SLOWDOWN * other_nodes.ratio(found.rows):
                yield candidate

        own = (self._expected[name].busy for name in (Reference.EARLIER_TASKS, Reference.EARLIER_RUNS))
        by_reference = map(evidence, chain(own, self._unstalled.values()))
        # A window that one reference cannot judge is left to the others.
        alone = np.nan_to_num(np.fmax.reduce([np.where(column, column, np.nan) for column in by_reference]))
        if (alone > 0).any():
            # A stage that starts during a slowdown has no healthy tasks of its own, which must not end the range.
            sustaining = evidence(self._by_earlier_stages)
            ranges = self._windows.ranges(alone, np.where(sustaining, sustaining, alone))
            yield from (candidate for candidate in map(self.compare, ranges) if candidate.ratio >= MIN_SLOWDOWN)

    def _slower_cpu(self) -> Iterator[Candidate]:
        tasks = self._tasks
        for name in (Reference.PEERS, Reference.EARLIER_TASKS):
            expected = self._expected[name].cpu
            other_nodes = _OtherNodes(tasks, tasks.cpu, expected)
            for found in self._windows.ranges(self._windows.evidence(tasks.cpu, expected)):
                rows = found.rows
                # JVMs warm up at different speeds.
                warm = rows[tasks.executor_age[rows] + tasks.busy[rows] / 2 >= comparison.COMPILING_SECONDS]
                if not is_sustained(tasks, warm, _MIN_SLOW_CPU_SECONDS):
                    continue
                ratio = _ratio(tasks.cpu[warm], expected[warm])
                # One skewed task can raise the total, but not the median.
                is_typical = ratio > 0 and np.nanmedian(tasks.cpu[warm] / expected[warm]) >= MIN_SLOWDOWN
                if is_typical and ratio >= max(_MIN_CPU_INFLATION, MIN_SLOWDOWN * other_nodes.ratio(rows)):
                    yield Candidate(
                        rows=rows,
                        is_open=found.is_open,
                        symptom=Symptom.CPU_TIME,
                        ratios={name: ratio},
                        against_peers=name is Reference.PEERS,
                        lost=(tasks.cpu[rows] + tasks.deserialize_cpu[rows]) * (1 - 1 / ratio),
                    )

    def compare(self, found: TaskRange, *, against_peers: bool = False) -> Candidate:
        """Compares the waiting of a range's tasks with every reference."""
        tasks, rows = self._tasks, found.rows
        busy = tasks.busy[rows]
        references = {name: expected.at(rows) for name, expected in self._expected.items()}
        is_later_stage = tasks.stage[rows] > tasks.stage[rows[0]]
        if is_later_stage.any() and (continues := is_later_stage & (self._by_earlier_stages[rows] > 0)).any():
            own = references[Reference.EARLIER_TASKS]
            references[Reference.EARLIER_TASKS] = replace(
                own,
                by_cpu=np.where(continues, self._by_earlier_stages[rows], own.by_cpu),
                by_work=np.where(continues, np.nan, own.by_work),
                is_cpu_bound=own.is_cpu_bound | continues,
            )
        ratios = {name: _waiting_ratio(busy, tasks.work[rows], expected) for name, expected in references.items()}
        ratios |= {name: _ratio(busy, expected[rows]) for name, expected in self._unstalled.items()}
        ratios = {name: ratio for name, ratio in ratios.items() if ratio > 0}
        best = Reference.PEERS if against_peers else max(ratios, key=ratios.__getitem__, default=Reference.PEERS)
        ratio = ratios.get(best, 1)
        expected = references.get(best)
        # Waiting for a CPU lengthens a task in proportion to its CPU time. Other waits are shared out by run time.
        weights = tasks.cpu[rows] if expected and expected.is_cpu_bound @ busy > busy.sum() / 2 else busy
        return Candidate(
            rows=rows,
            is_open=found.is_open,
            symptom=Symptom.WAITING,
            ratios=ratios,
            against_peers=against_peers,
            lost=_apportion(busy.sum() * max(1 - 1 / ratio, 0), weights, limits=busy - tasks.cpu[rows]),
            extra_fetch=_extra_share(tasks.fetch[rows], expected.fetch, busy) if expected else np.nan,
            extra_write=_extra_share(tasks.write[rows], expected.write, busy) if expected else np.nan,
        )


def is_sustained(tasks: TaskColumns, rows: Indices, seconds: float) -> bool:
    """Whether enough tasks ended, over long enough, that their node is a likelier cause than their data."""
    ended = rows[~tasks.is_slice[rows]]
    return len(ended) >= MIN_TASKS and bool(tasks.finished[rows[-1]] - tasks.launched[rows].min() >= seconds)


class _OtherNodes:
    """How the other nodes fared during a range. What changes on all of them at once is not one node's fault."""

    def __init__(self, tasks: TaskColumns, actual: Vector, expected: Vector) -> None:
        self._tasks, self._actual, self._expected = tasks, actual, expected

    def ratio(self, rows: Indices) -> float:
        """Returns actual over expected for the other nodes' tasks that ended during the range, and at least 1."""
        tasks, (ends, totals, columns) = self._tasks, self._running_totals
        first, last = np.searchsorted(ends, (tasks.finished[rows[0]] - TICK, tasks.finished[rows[-1]] + TICK))
        actual, expected = totals[last] - totals[first] - columns[rows].sum(axis=0)
        return max(float(actual / expected), 1) if expected > TICK else 1

    @cached_property
    def _running_totals(self) -> tuple[Vector, Vector, Vector]:
        columns = np.where(self._expected > 0, (self._actual, self._expected), 0).T
        order = np.argsort(self._tasks.finished, kind="stable")
        return self._tasks.finished[order], np.cumsum(np.vstack([(0, 0), columns[order]]), axis=0), columns


def _apportion(total: float, weights: Vector, limits: Vector) -> Vector:
    """Splits a total in proportion to the weights. What exceeds a task's limit goes to the others."""
    order = np.argsort(limits / weights, kind="stable")
    at_limit, weight_left = np.cumsum(limits[order]) - limits[order], np.cumsum(weights[order][::-1])[::-1]
    shares: Vector = np.minimum(weights * ((total - at_limit) / weight_left).max(), limits)
    return shares


def _ratio(actual: Vector, expected: Vector) -> float:
    """Returns the ratio of the sums over the tasks that have an expected value, or NaN if too few have."""
    is_known = expected > 0
    if actual[is_known].sum() < _MIN_COMPARED_SHARE * actual.sum():
        return np.nan
    return float(actual[is_known].sum() / expected[is_known].sum())


def _waiting_ratio(busy: Vector, work: Vector, expected: Expected) -> float:
    """Tasks must also have taken longer for their data. A JVM that computes less as it warms up only seems to wait."""
    ratio, by_data = _ratio(busy, expected.busy), _ratio(busy, np.where(work > 1, expected.by_work, np.nan))
    return by_data if by_data - 1 < (ratio - 1) / 3 else ratio


def _extra_share(actual: Vector, expected: Vector, busy: Vector) -> float:
    is_known = ~np.isnan(expected)
    return float((actual - expected)[is_known].sum() / busy[is_known].sum()) if is_known.any() else np.nan


def _throttling(tasks: TaskColumns) -> tuple[Mask, Mask]:
    """Returns the tasks that their container's own CPU limit held back, and those that the limit could explain."""
    limit, share = tasks.cpu_limit / tasks.cores, tasks.cpu / tasks.busy
    periods = tasks.container_rate(UsageMetric.PERIODS)
    throttled = np.nan_to_num(tasks.container_rate(UsageMetric.THROTTLED)) / np.where(periods > 0, periods, np.nan)
    is_low, is_measured = limit < HEALTHY_CPU_SHARE, ~np.isnan(throttled)
    computing = tasks.cpu / np.maximum(tasks.busy - tasks.fetch, tasks.cpu)
    from_tasks = is_low & (computing >= limit / 1.5) & (computing <= limit * 1.25) & (tasks.other_process != 1)
    at_limit = np.where(is_measured, throttled >= _AT_LIMIT, from_tasks) & (share < _MAX_THROTTLED_CPU_SHARE)
    # Python workers and a warming JVM use up a limit unseen.
    unseen = (
        (share >= limit / 3) | (tasks.other_process != 0) | (tasks.executor_age < 2 * comparison.COLD_EXECUTOR_SECONDS)
    )
    return at_limit, at_limit | np.where(is_measured, throttled >= _NEAR_LIMIT, is_low & unseen)
