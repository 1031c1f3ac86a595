"""The defaults that cost least for all jobs together, and slow none of them by more than a cap."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Mask
from elbowroom.api.advice import DefaultsAdvice, DefaultsEffect
from elbowroom.api.conf.parameters import PROPERTY_NAMES, Configuration, Parameter, total_cores
from elbowroom.api.cost_model import CostModel
from elbowroom.api.tuning import LimitationReason, TuningState, defaults_of
from elbowroom.prediction.numbers import Mask, Vector, rounded
from elbowroom.text import counted
from elbowroom.tuning.cluster.history import HOUR, ClusterHistory, JobKey, UsageRecord, runs_by_job
from elbowroom.tuning.job.cost_model import log_runtime_estimates
from elbowroom.tuning.job.memory import min_heap, min_overhead, proven_trials, round_up_memory
from elbowroom.tuning.job.safety import MAX_STEP, is_safe
from elbowroom.tuning.job.search import CORE_COUNTS, EXECUTOR_COUNTS
from elbowroom.tuning.job.search_space import MIB_PER_CORE, Grid, grid_cores, grid_memory, grid_of, select_rows

# MERGED: One job under defaults that it has not had: its setting, whether that is safe, and its estimated runtime.

_UNCHANGED = 0  # In a grid of defaults: this one stays as it is.


class _Impact(Struct, frozen=True):
    """By row, as multiples of what the job has now."""

    runtime: Vector
    worst_runtime: Vector
    core_hours: Vector
    memory_hours: Vector
    is_safe: Mask

    def is_within(self, cap: float) -> Mask:
        return self.is_safe & (self.worst_runtime <= cap + 1e-9)


class _JobModel:
    def __init__(self, tuning: TuningState, sketch: CostModel, common: Configuration) -> None:
        """A job that states the `common` value of a setting is taken to have it from a template."""
        self._tuning, self._sketch, written = tuning, sketch, tuning.written
        self.copied = {knob for knob, value in common.items() if written[knob] == value} - {
            *tuning.unset,
            *tuning.pinned,
        }
        self.follows = self.copied | ({*tuning.unset} - {*tuning.pinned})

    def least_memory(self, defaults: Grid) -> tuple[Vector, Vector]:
        """The heap and the overhead that it needs of the defaults. 0 where it needs none."""
        tuning, grid = self._tuning, self._under(defaults, self.follows)
        heap = min_heap(tuning, grid) * (Parameter.MEMORY in self.follows)
        grid = self._under(defaults | {Parameter.MEMORY: heap}, self.follows)
        return heap, min_overhead(tuning, grid) * (Parameter.OVERHEAD in self.follows)

    def outlook(self, defaults: Grid) -> _Impact:
        """A policy's defaults arrive before a template is changed, and must be safe then too."""
        whole = self._outlook(self._under(defaults, self.follows))
        if not self.copied:
            return whole
        meanwhile = self._outlook(self._under(defaults, self.follows - self.copied))
        worst_runtime = np.maximum(whole.worst_runtime, meanwhile.worst_runtime)
        return replace(whole, worst_runtime=worst_runtime, is_safe=whole.is_safe & meanwhile.is_safe)

    def _outlook(self, grid: Grid) -> _Impact:
        tuning, sketch, now = self._tuning, self._sketch, grid_of([self._tuning.written])
        size = tuning.volume.ratio_to(tuning.sketch_volume)
        changes = np.array(log_runtime_estimates(sketch, grid, size)) - np.array(
            log_runtime_estimates(sketch, now, size)
        )
        runtime = np.exp(changes.mean(axis=0))
        return _Impact(
            runtime=runtime,
            worst_runtime=np.exp(changes.max(axis=0)),
            core_hours=runtime * (grid_cores(grid) + 1) / (grid_cores(now) + 1),
            memory_hours=runtime * grid_memory(grid) / grid_memory(now),
            is_safe=is_safe(tuning, grid),
        )

    def _under(self, defaults: Grid, reached: set[Parameter]) -> Grid:
        written, factor = self._tuning.written, self._tuning.overhead_factor
        grid = {knob: np.full(len(defaults[Parameter.CORES]), float(value)) for knob, value in written.items()}
        for knob in (one for one in Parameter if one in reached and one in defaults):  # The heap before its overhead.
            # Admission leaves an implied overhead that is larger than the default.
            least = grid[knob] if knob is Parameter.OVERHEAD and factor is not None else 0
            grid[knob] = np.where(defaults[knob] == _UNCHANGED, grid[knob], np.maximum(defaults[knob], least))
            if knob is Parameter.MEMORY and factor is not None and Parameter.OVERHEAD not in self._tuning.pinned:
                grid[Parameter.OVERHEAD] = np.maximum(np.floor(factor * grid[knob]), self._tuning.min_overhead)
        return grid


MIN_JOBS = 3
_LEAST_SAVING = 0.02
_PRICE_OF_A_CHANGE = 0.004
_PRICE_OF_PARTITIONS = 0.03  # They also decide how many files a job writes.
_SHAPE = (Parameter.EXECUTORS, Parameter.CORES, Parameter.PARTITIONS)
_ADVISED = (*_SHAPE, Parameter.MEMORY, Parameter.OVERHEAD)
_NOTICED_PERCENT = 0.5


def best_defaults(workload: ClusterHistory, max_loss_percent: float) -> DefaultsAdvice:
    grouped, cap = runs_by_job(workload.runs), 1 + max_loss_percent / 100
    used = {
        job: (sum(one.usage.core_seconds for one in runs), sum(one.usage.memory_seconds for one in runs))
        for job, runs in grouped.items()
    }
    written = {job: tuning.written for job in used if (tuning := workload.tunings.get(job)) and _can_judge(tuning)}
    if len(written) < MIN_JOBS:
        known = f"{counted(len(written), 'job')} succeeded with an event log, and {MIN_JOBS} are needed"
        return DefaultsAdvice(message=f"There is too little history to advise defaults: {known}.")
    largest_first = sorted(written, key=lambda job: -used[job][0])  # They rule out most.
    jobs = _Jobs(workload.tunings, list(written.values()), {job: grouped[job] for job in largest_first})
    grid = _with_memory(_shapes(list(written.values())), jobs)
    saved = _weigh(grid, jobs, used, cap)
    whole = sum(_cost(*its) for its in used.values()) or 1
    changes = sum((grid[knob] != _UNCHANGED) * _PRICE_OF_A_CHANGE for knob in grid)
    worth = saved / whole - changes - _PRICE_OF_PARTITIONS * (grid[Parameter.PARTITIONS] != _UNCHANGED)
    held_back_by = _holding_back(grid, row := int(worth.argmax()), jobs, cap)
    if worth[row] < _LEAST_SAVING:
        message = (
            f"Keep the defaults: no others save {_LEAST_SAVING:.0%} and slow no job by over {max_loss_percent:g}%."
        )
        return DefaultsAdvice(message=message, held_back_by=held_back_by)
    unjudged = [str(job) for job in used if job not in written]
    advice = _advice(select_rows(grid, np.array([row])), jobs, used, max_loss_percent)
    return advice.model_copy(update={"held_back_by": held_back_by, "unjudged": unjudged})


class _Jobs:
    """Makes each follower afresh when asked, since thousands of tunings would not fit in the controller's memory."""

    def __init__(
        self,
        tunings: Mapping[JobKey, TuningState],
        settings: Sequence[Configuration],
        runs: dict[JobKey, list[UsageRecord]],
    ) -> None:
        self._tunings = tunings
        self._runs = runs
        self.usual = {knob: float(np.median([one[knob] for one in settings])) for knob in _SHAPE}
        commonest = {knob: Counter(one[knob] for one in settings).most_common(1)[0] for knob in _ADVISED}
        least = max(MIN_JOBS, len(settings) / 2)
        self._common = {knob: value for knob, (value, count) in commonest.items() if count >= least}

    def __iter__(self) -> Iterator[tuple[JobKey, _JobModel]]:
        for job, runs in self._runs.items():
            tuning = _with_highest_peaks(self._tunings[job], runs)
            assert tuning.sketch
            yield job, _JobModel(tuning, tuning.sketch, self._common)


def _with_highest_peaks(tuning: TuningState, runs: list[UsageRecord]) -> TuningState:
    """A tuning keeps only the latest runs, and a default must also serve the month's end."""
    peaks = {name: max(getattr(one.usage, name) or 0 for one in runs) for name in ("peak_heap", "peak_overhead")}
    trials = [
        one.model_copy(update={name: max(peak, own) for name, peak in peaks.items() if (own := getattr(one, name))})
        for one in tuning.trials
    ]
    return tuning.model_copy(update={"trials": trials})


def _can_judge(tuning: TuningState) -> bool:
    is_endless = any(one.reason is LimitationReason.STREAMING for one in tuning.limits)
    return bool(tuning.sketch and proven_trials(tuning)) and not is_endless


def _cost(core_seconds: float, memory_seconds: float) -> float:
    return core_seconds + memory_seconds * 1024 / MIB_PER_CORE


def _shapes(settings: Sequence[Configuration]) -> Grid:
    """No executor has more cores than some job's have had, which are known to fit a node."""
    usual, widest = (
        float(np.median([total_cores(one) for one in settings])),
        max(one[Parameter.CORES] for one in settings),
    )
    partitions = float(np.median([one[Parameter.PARTITIONS] for one in settings]))
    ladders = (
        [count for count in EXECUTOR_COUNTS if usual / 64 <= count <= 2 * usual],
        [count for count in CORE_COUNTS if count <= widest],
        sorted({math.ceil(partitions * factor) for factor in (1 / MAX_STEP, 1 / 2, MAX_STEP)}),
    )
    rows = np.array(list(itertools.product(*([_UNCHANGED, *ladder] for ladder in ladders))), float)
    return dict(zip(_SHAPE, rows[rows[:, 0] * rows[:, 1] <= 2 * usual].T, strict=True))


def _with_memory(shapes: Grid, jobs: _Jobs) -> Grid:
    """Each shape with the least that every job needs, with more, and with what it has now."""
    left = np.full(len(shapes[Parameter.CORES]), float(_UNCHANGED))
    needs = np.array([left, left])
    for _, follower in jobs:
        needs = np.maximum(needs, follower.least_memory(shapes))
    heap, overhead = np.where(needs > 0, round_up_memory(needs), _UNCHANGED)
    heaps, overheads = zip(*itertools.product((left, heap, 2 * heap), (left, overhead)), strict=True)
    grid = {knob: np.tile(values, len(heaps)) for knob, values in shapes.items()}
    return grid | {Parameter.MEMORY: np.concatenate(heaps), Parameter.OVERHEAD: np.concatenate(overheads)}


def _weigh(grid: Grid, jobs: _Jobs, used: Mapping[JobKey, tuple[float, float]], cap: float) -> Vector:
    """By row, what it saves. Minus infinity where some job rules it out."""
    saved = np.zeros(len(grid[Parameter.CORES]))
    for job, follower in jobs:
        rows = np.flatnonzero(np.isfinite(saved))
        outlook, (cores, memory) = follower.outlook(select_rows(grid, rows)), used[job]
        saved[rows] += _cost(cores, 0) * (1 - outlook.core_hours) + _cost(0, memory) * (1 - outlook.memory_hours)
        saved[rows[~outlook.is_within(cap)]] = -np.inf
    return saved


def _holding_back(grid: Grid, row: int, jobs: _Jobs, cap: float) -> list[str]:
    """The jobs that every shape with the next fewer cores would slow too much."""
    cores = np.prod([np.where(grid[knob] == _UNCHANGED, jobs.usual[knob], grid[knob]) for knob in _SHAPE[:2]], axis=0)
    is_alike = (grid[Parameter.PARTITIONS] == grid[Parameter.PARTITIONS][row]) & (grid[Parameter.MEMORY] == _UNCHANGED)
    fewer = is_alike & (grid[Parameter.OVERHEAD] == _UNCHANGED) & (cores < cores[row])
    if not fewer.any():
        return []
    nearest = select_rows(grid, np.flatnonzero(fewer & (cores == cores[fewer].max())))
    return [str(job) for job, follower in jobs if follower.outlook(nearest).worst_runtime.min() > cap]


def _advice(
    chosen: Grid, jobs: _Jobs, used: Mapping[JobKey, tuple[float, float]], cap_percent: float
) -> DefaultsAdvice:
    setting = {knob: int(values[0]) for knob, values in chosen.items() if values[0] != _UNCHANGED}
    effects, saved = [], np.zeros(2)
    for job, follower in jobs:
        outlook = follower.outlook(chosen)
        savings = np.array(used[job]) * [1 - outlook.core_hours[0], 1 - outlook.memory_hours[0]]
        saved += savings
        if follower.follows & setting.keys():
            effects.append(
                DefaultsEffect(
                    job=str(job),
                    runtime_change_percent=round(100 * float(outlook.runtime[0] - 1), 1),
                    core_hours_change_percent=round(100 * float(outlook.core_hours[0] - 1), 1),
                    core_hours_saved=rounded(float(savings[0]) / HOUR),
                    stated=[PROPERTY_NAMES[knob] for knob in setting if knob in follower.copied],
                )
            )
    losers = [one for one in effects if _loses(one)]
    cores, memory = 100 * saved / np.maximum(np.sum(list(used.values()), axis=0), 1e-9)
    message = f"Estimated: {-cores:+.0f}% core-hours and {-memory:+.0f}% memory-hours, with no job over "
    message += f"{cap_percent:g}% slower. They reach {counted(len(effects), 'job')}, of which {len(losers)} would lose."
    message += " Add these to the defaults that you have."
    if stating := sum(bool(one.stated) for one in effects):
        message += f" {stating} state the usual values themselves, which no default reaches: change their template."
    return DefaultsAdvice(
        message=message,
        defaults=defaults_of(setting),
        core_hours_saved_percent=round(cores, 1),
        memory_hours_saved_percent=round(memory, 1),
        gainers=sorted((one for one in effects if not _loses(one)), key=lambda one: -one.core_hours_saved),
        losers=sorted(losers, key=lambda one: -one.runtime_change_percent),
    )


def _loses(effect: DefaultsEffect) -> bool:
    return max(effect.runtime_change_percent, effect.core_hours_change_percent) > _NOTICED_PERCENT
