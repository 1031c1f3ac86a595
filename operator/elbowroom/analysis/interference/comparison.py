"""How long each task should have taken, judged by like work on other nodes, earlier in its stage, or in earlier runs.

Work is alike if it is in the same stage and of a similar size. A low share of time on a CPU is no evidence by itself,
so a task with nothing to be compared with, and no measured wait for a CPU, has no expected time.
"""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

import numpy as np
from msgspec import Struct

from elbowroom.analysis.arrays import (
    Indices,
    Mask,
    Vector,
    group_median_of_others,
    group_numbers,
    group_quantile,
    group_sum,
    group_sum_before,
)
from elbowroom.analysis.interference.columns import HEALTHY_CPU_SHARE, IO_KINDS, TICK, TaskColumns, task_columns
from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.spark.run import Run

BASELINE_RUNS = 5
# A JVM compiles most in its first seconds, and goes on for a while, so it is compared only with others of its age.
COMPILING_SECONDS, COLD_EXECUTOR_SECONDS = 10, 30
_LONG_SECONDS = 20  # Warm-up is a small part of so long a task, and it is enough of a reference by itself.
_MIN_CPU_SHARE = 0.3  # Below this, tasks mostly wait, and their CPU time says little about how much work they did.
_MIN_EARLIER_TASKS = 3
_MIN_EARLIER_SECONDS = 1.0
_BASELINE_QUANTILE = 0.7  # Stages of one kind differ, so this leans towards those that wait more.
_MAX_RATIO_BETWEEN_RUNS = 20
_MAX_STALL = 0.95
# Deserialising takes this many times its CPU time. On a quiet node of one core, the factor is up to 2.
_STARVED_STRETCH, _MILD_STRETCH = 3.0, 1.5
_STARVED_CPU_SHARE = 0.6  # A warm executor that shares one core with its driver gets more.
_MIN_DESERIALIZED_TASKS = 8
_MILLION = 1e6

# For each second of CPU time: the seconds of running, of waiting for shuffle blocks, and of writing them. Then the
# seconds of running for a million records, in the slowest such stage. Profiles from before that figure lack it.
StageBaseline = list[float]
StageBaselines = Mapping[str, Sequence[StageBaseline]]  # By kind of stage, from each of the latest runs.
_Rate = Callable[[Vector, Vector], Vector]  # Gives each task the ratio of two columns among its reference tasks.


class Expected(Struct, frozen=True, kw_only=True):
    """Each task's expected seconds, or NaN where it has no reference."""

    by_cpu: Vector  # Its run time, given its CPU time. This needs no measure of work, and so is the steadier figure.
    by_work: Vector  # Its run time, given its records or bytes.
    is_cpu_bound: Mask
    cpu: Vector
    fetch: Vector
    write: Vector

    @property
    def busy(self) -> Vector:
        return np.where(self.is_cpu_bound, self.by_cpu, self.by_work)

    def at(self, rows: Indices) -> "Expected":
        return Expected(**{name: getattr(self, name)[rows] for name in self.__struct_fields__})


def from_peers(tasks: TaskColumns) -> Expected:
    """Compares with the median of the other nodes. Speed is compared only between nodes of one instance type."""
    age_class = np.searchsorted((COMPILING_SECONDS, COLD_EXECUTOR_SECONDS), tasks.executor_age)
    like = group_numbers(tasks.stage_wave, tasks.size_class, age_class)
    types = sorted({node.instance_type for node in tasks.nodes.values()})
    instance_type = tasks.by_executor(
        lambda name: types.index(tasks.nodes[name].instance_type) if name in tasks.nodes else -1
    )
    on_like_nodes = group_numbers(like, instance_type.astype(np.intp))
    return _expected(tasks, _median_of_other_nodes(like, tasks.node), _median_of_other_nodes(on_like_nodes, tasks.node))


def from_earlier_tasks(tasks: TaskColumns) -> Expected:
    """Compares with the node's own earlier tasks. Warm-up only makes later tasks faster, so it is never a slowdown."""
    rate = _best_so_far(tasks, group_numbers(tasks.node, tasks.stage, tasks.size_class))
    return _expected(tasks, rate, rate)


def from_earlier_stages(tasks: TaskColumns) -> Vector:
    """Returns the run time expected from the node's earlier stages of the same kind. They may do different work."""
    per_cpu = _best_so_far(tasks, group_numbers(tasks.node, tasks.kind))(tasks.busy, tasks.cpu)
    return np.where(_is_cpu_bound(tasks, per_cpu), per_cpu * tasks.cpu, np.nan)


def from_earlier_runs(tasks: TaskColumns, baselines: StageBaselines) -> Expected:
    """Compares with the job's clean runs. A live driver does not name a stage's operators, so stages match by kind."""
    if not baselines:
        unknown = np.broadcast_to(np.nan, len(tasks))  # It takes no memory.
        never = np.zeros(len(tasks), bool)
        return Expected(by_cpu=unknown, by_work=unknown, is_cpu_bound=never, cpu=unknown, fetch=unknown, write=unknown)
    table = np.full((2 ** len(IO_KINDS), 4), np.nan)
    for kind, figures in enumerate(table):
        for column in range(len(figures)):
            if known := [run[column] for run in baselines.get(_kind_name(kind), []) if len(run) > column]:
                figures[column] = median(known)
    is_warm = ~tasks.is_first_wave & (tasks.executor_age >= COLD_EXECUTOR_SECONDS)  # As most of the earlier tasks were.
    per_cpu, fetch, write, per_million = np.where(is_warm, table[tasks.kind].T, np.nan)
    # A stage whose tasks hardly compute at all is not a starved one, but another stage of the same kind.
    per_cpu = np.where(tasks.busy / tasks.cpu < _MAX_RATIO_BETWEEN_RUNS * per_cpu, per_cpu, np.nan)
    return Expected(
        by_cpu=np.maximum(per_cpu, 1) * tasks.cpu,
        by_work=np.where(tasks.records * per_million > 0, per_million * tasks.records / _MILLION, np.nan),
        is_cpu_bound=_is_cpu_bound(tasks, per_cpu),
        cpu=np.full(len(tasks), np.nan),
        fetch=fetch * tasks.cpu,
        write=write * tasks.cpu,
    )


def from_stall(tasks: TaskColumns) -> Vector:
    """Returns the run time without the time that the container's PSI shows it to have waited for a CPU."""
    stall, share = tasks.container_rate(UsageMetric.CPU_STALL), tasks.cpu / tasks.busy
    if np.isnan(stall).all():
        return stall
    # If the container wanted little CPU, and its tasks used little of that, then mostly other threads were stalled.
    used = tasks.container_rate(UsageMetric.CPU) / tasks.slots
    stall *= np.maximum(used + stall, share / used.clip(min=TICK)).clip(max=1)
    # A task cannot have been stalled while it was on a CPU, and an idle node's own daemons cause a little stall.
    stall = np.minimum(stall, 1 - share).clip(max=_MAX_STALL)
    unstalled: Vector = tasks.busy * np.minimum((1 - stall) / HEALTHY_CPU_SHARE, 1)
    return unstalled


def from_deserialization(tasks: TaskColumns) -> Vector:
    """Returns the run time without its wait for a CPU, where deserialising the stage's tasks shows a large one.

    It stands in for PSI, and so finds a run that was starved from its start. It is too rough for stages that also wait
    for input or output.
    """
    is_usable = ~(tasks.is_first_wave | tasks.is_slice) & (tasks.other_system != 1)
    group, ones = group_numbers(tasks.node, tasks.stage, is_usable), np.ones(len(tasks))
    batch = group_numbers(group, group_sum_before(group, ones).astype(np.intp) // _MIN_DESERIALIZED_TASKS)
    # Waits vary within a stage, so each batch of tasks has a median of its own.
    stretch = np.exp(np.maximum(*(group_quantile(rows, tasks.deserialize_wait, ones, 0.5) for rows in (group, batch))))
    is_starved = _is_starved(tasks, group, is_usable) & (stretch >= _MILD_STRETCH)
    least = tasks.cpu / HEALTHY_CPU_SHARE + tasks.fetch + tasks.write
    return np.where(is_starved, np.maximum(tasks.busy - tasks.cpu * (stretch - 1), least), np.nan)


def update_baselines(baselines: StageBaselines, run: Run) -> dict[str, list[StageBaseline]]:
    """Returns the baselines with a run added. That run must have had no interference."""
    known = {kind: list(recent) for kind, recent in baselines.items()}
    if tasks := task_columns(run, {}):
        busy, cpu, records = (group_sum(tasks.stage, column) for column in (tasks.busy, tasks.cpu, tasks.records))
        parts = busy, group_sum(tasks.stage, tasks.fetch), group_sum(tasks.stage, tasks.write)
        per_cpu = [group_quantile(tasks.kind, part / cpu, tasks.busy, _BASELINE_QUANTILE) for part in parts]
        per_million = np.where(records, busy / records.clip(min=1) * _MILLION, 0)
        for kind, row in zip(*np.unique(tasks.kind, return_index=True), strict=True):
            figures = [*(column[row] for column in per_cpu), per_million[tasks.kind == kind].max()]
            baseline = [float(f"{figure:.4g}") for figure in figures]
            known[_kind_name(kind)] = [*known.get(_kind_name(kind), []), baseline][-BASELINE_RUNS:]
    return known


def _is_starved(tasks: TaskColumns, group: Indices, is_usable: Mask) -> Mask:
    """Whether each task's group, which is one node's part of a stage, lacked CPU.

    That is certain once most of its tasks so far were slow to deserialise, and later tasks cannot undo it. The stage is
    then taken to wait for nothing else, so a low CPU share on another node counts too, once its JVM has warmed up.
    """

    def is_majority(is_counted: Mask, is_slow: Mask) -> Mask:
        count, votes = is_counted.astype(float), np.where(is_slow, 1.0, -1.0) * is_counted.astype(float)
        has_enough = group_sum_before(group, count) + count >= _MIN_DESERIALIZED_TASKS
        so_far = has_enough & (group_sum_before(group, votes) + votes > 0)
        return group_sum(group, so_far.astype(float)) > 0

    is_certain = is_majority(is_usable, tasks.deserialize_wait >= np.log(_STARVED_STRETCH))
    is_warm = is_usable & (tasks.executor_age >= COLD_EXECUTOR_SECONDS)
    is_likely = is_majority(is_warm, tasks.cpu <= _STARVED_CPU_SHARE * tasks.busy)
    return is_certain | (is_likely & (group_sum(tasks.stage, is_certain.astype(float)) > 0))


def _expected(tasks: TaskColumns, rate: _Rate, hardware_rate: _Rate) -> Expected:
    """`hardware_rate` is for the figures that depend on the speed of the node's CPU."""
    per_cpu, work = rate(tasks.busy, tasks.cpu), np.where(tasks.is_slice, np.nan, tasks.work)
    is_cpu_bound = _is_cpu_bound(tasks, per_cpu)
    return Expected(
        by_cpu=per_cpu * tasks.cpu,
        by_work=hardware_rate(tasks.busy, tasks.work) * work,
        is_cpu_bound=is_cpu_bound,
        cpu=np.where(is_cpu_bound, hardware_rate(tasks.cpu, tasks.work) * work, np.nan),
        fetch=rate(tasks.fetch, tasks.work) * work,
        write=rate(tasks.write, tasks.work) * work,
    )


def _is_cpu_bound(tasks: TaskColumns, seconds_per_cpu_second: Vector) -> Mask:
    is_cpu_bound: Mask = (seconds_per_cpu_second <= 1 / _MIN_CPU_SHARE) & (tasks.other_process != 1)
    return is_cpu_bound


def _median_of_other_nodes(groups: Indices, nodes: Indices) -> _Rate:
    cell = group_numbers(groups, nodes)  # One node's tasks in one group.
    cell_group = np.empty(cell.max() + 1, np.intp)
    cell_group[cell] = groups

    def rate(numerator: Vector, denominator: Vector) -> Vector:
        rates = np.bincount(cell, numerator) / np.bincount(cell, denominator)
        return group_median_of_others(cell_group, rates)[cell]

    return rate


def _best_so_far(tasks: TaskColumns, groups: Indices) -> _Rate:
    """The lowest that the mean over a group's earlier tasks has been. A slowdown raises the mean, but not this."""
    order = np.argsort(groups, kind="stable")
    counted = (~tasks.is_first_wave | (tasks.busy >= _LONG_SECONDS)).astype(float)
    seconds = group_sum_before(groups, counted * tasks.busy) / tasks.slots
    has_enough = (group_sum_before(groups, counted) >= _MIN_EARLIER_TASKS * tasks.slots**0.5) | (
        seconds >= _LONG_SECONDS
    )
    has_enough &= seconds >= _MIN_EARLIER_SECONDS

    def rate(numerator: Vector, denominator: Vector) -> Vector:
        totals = [group_sum_before(groups, counted * column) for column in (numerator, denominator)]
        means = np.where(has_enough, totals[0].clip(min=0) / totals[1].clip(min=1e-9), np.inf)[order]
        # Ranks make one running minimum start afresh in each group, and lose no precision.
        distinct, ranks = np.unique(means, return_inverse=True)
        offset = groups[order] * len(distinct)
        best = np.empty(len(order))
        best[order] = distinct[np.minimum.accumulate(ranks - offset) + offset]
        return np.where(np.isfinite(best), best, np.nan)

    return rate


def _kind_name(kind: int) -> str:
    return "-".join(part for bit, part in enumerate(IO_KINDS) if kind >> bit & 1) or "compute"
