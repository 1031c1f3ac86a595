"""Is it slow? Finds the ranges of a node's tasks that were slower than like work, or were measured to be stalled.

This step uses no model, and asks nothing about the node. `slowdowns` decides what caused each candidate.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.analysis.interference import comparison
from elbowroom.analysis.interference.columns import HEALTHY_CPU_SHARE, TaskColumns
from elbowroom.analysis.interference.comparison import Expected, StageBaselines
from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.analysis.interference.windows import TaskRange, Windows
from elbowroom.api.conf.properties import cpu_limit

MIN_SLOWDOWN = 1.2
_MIN_CPU_INFLATION = 1.3  # Healthy nodes of one type differ more in CPU time than in waiting.
_MIN_COMPARED_SHARE = 0.3  # Of a range's task time, for a reference to count.
_MIN_SLOW_CPU_SECONDS = 15  # A node is slow for longer than this. CPU time also varies in bursts.
_MAX_UNCHECKED_RATIO = 20  # Tasks that seem slower than this by their CPU time alone probably just wait for something.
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
    START_DRAG = auto()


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


def cpu_limits(tasks: TaskColumns) -> Vector:
    """Returns the CPU limit of each task's container, or infinity."""
    stated = cpu_limit(tasks.run.settings)
    return tasks.by_executor(lambda name: (tasks.nodes[name].cpu_limit if name in tasks.nodes else stated) or np.inf)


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
            Reference.START_DRAG: comparison.from_start_drag(tasks),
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
        for found in self._windows.ranges(self._windows.evidence_of(self._at_limit)):
            rows = found.rows
            # Spark does not time another process, so there the limit itself says how much CPU the tasks got.
            share = np.where(tasks.other_process == 0, 0, np.minimum(cpu_limits(tasks) / tasks.cores, 1))
            share = np.maximum(share, tasks.cpu / tasks.busy)[rows]
            lost = tasks.busy[rows] * np.maximum(1 - share / HEALTHY_CPU_SHARE, 0) * self._at_limit[rows]
            if tasks.busy[rows].sum() >= MIN_SLOWDOWN * (tasks.busy[rows] - lost).sum():
                yield Candidate(rows=rows, is_open=found.is_open, symptom=Symptom.THROTTLING, ratios={}, lost=lost)

    def waiting(self) -> Iterator[Candidate]:
        def evidence(expected: Vector) -> Vector:
            return self._windows.evidence(self._tasks.busy, np.where(self._may_be_limited, np.nan, expected))

        by_reference = {name: evidence(expected.busy) for name, expected in self._expected.items()}
        own = [by_reference[Reference.EARLIER_TASKS], by_reference[Reference.EARLIER_RUNS]]
        own += map(evidence, self._unstalled.values())
        # A window that one reference cannot judge is left to the others.
        alone = np.nan_to_num(np.fmax.reduce([np.where(column, column, np.nan) for column in own]))
        searches = [(True, self._windows.ranges(by_reference[Reference.PEERS]))]
        if (alone > 0).any():
            # A stage that starts during a slowdown has no healthy tasks of its own, which must not end the range.
            sustaining = evidence(self._by_earlier_stages)
            searches.append((False, self._windows.ranges(alone, np.where(sustaining, sustaining, alone))))
        for against_peers, ranges in searches:
            for candidate in (self.compare(found, against_peers=against_peers) for found in ranges):
                ratio = candidate.ratios.get(Reference.PEERS, 1) if against_peers else candidate.ratio
                yield from [candidate] * (ratio >= MIN_SLOWDOWN)

    def _slower_cpu(self) -> Iterator[Candidate]:
        tasks = self._tasks
        for name in (Reference.PEERS, Reference.EARLIER_TASKS):
            expected = self._expected[name].cpu
            for found in self._windows.ranges(self._windows.evidence(tasks.cpu, expected)):
                rows = found.rows
                # JVMs warm up at different speeds.
                warm = rows[(tasks.executor_age + tasks.busy / 2)[rows] >= comparison.COMPILING_SECONDS]
                if not warm.size or tasks.finished[warm[-1]] - tasks.launched[warm].min() < _MIN_SLOW_CPU_SECONDS:
                    continue
                if (ratio := _ratio(tasks.cpu[warm], expected[warm])) >= _MIN_CPU_INFLATION:
                    yield Candidate(
                        rows=rows,
                        is_open=found.is_open,
                        symptom=Symptom.CPU_TIME,
                        ratios={name: ratio},
                        against_peers=name is Reference.PEERS,
                        lost=(tasks.cpu + tasks.deserialize_cpu)[rows] * (1 - 1 / ratio),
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
            lost=_share_out(busy.sum() * max(1 - 1 / ratio, 0), weights, limits=busy - tasks.cpu[rows]),
            extra_fetch=_extra_share(tasks.fetch[rows], expected.fetch, busy) if expected else np.nan,
            extra_write=_extra_share(tasks.write[rows], expected.write, busy) if expected else np.nan,
        )


def _share_out(total: float, weights: Vector, limits: Vector) -> Vector:
    """Splits a total in proportion to the weights. What exceeds a task's limit goes to the others."""
    order = np.argsort(limits / weights)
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
    if np.isnan(by_data):
        return ratio if ratio < _MAX_UNCHECKED_RATIO else np.nan
    return by_data if by_data - 1 < (ratio - 1) / 3 else ratio


def _extra_share(actual: Vector, expected: Vector, busy: Vector) -> float:
    is_known = ~np.isnan(expected)
    return float((actual - expected)[is_known].sum() / busy[is_known].sum()) if is_known.any() else np.nan


def _throttling(tasks: TaskColumns) -> tuple[Mask, Mask]:
    """Returns the tasks that their container's own CPU limit held back, and those that the limit could explain."""
    limit, share = cpu_limits(tasks) / tasks.cores, tasks.cpu / tasks.busy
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
