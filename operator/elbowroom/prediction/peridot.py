"""The PERIDOT runtime model (Shah, Amannejad, Krishnamurthy and Wang, CNSM 2019), from descriptions of the method.

Elbowroom's own model builds on its stage groups and waves. PERIDOT is the benchmarks' baseline, and `elbowroom predict`
prints its table of stage metrics.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from elbowroom.analysis.cores import core_capacity
from elbowroom.analysis.stages import parallel_groups, tasks_by_stage
from elbowroom.spark.run import Run, Stage, Task

METRICS: dict[str, Callable[[Task], float | None]] = {
    "run": lambda task: task.run_seconds,
    "cpu": lambda task: task.cpu_seconds,
    "deserialize": lambda task: task.deserialize_seconds,
    "shuffleWrite": lambda task: task.shuffle_write_seconds,
    # Spark's UI defines it likewise, but also subtracts the time to send the result.
    "schedulerDelay": lambda task: max(0, task.finished - task.launched - task.run_seconds - task.deserialize_seconds),
}


@dataclass(frozen=True)
class VariableGroup:
    wave_seconds: float
    tasks_per_unit: float


@dataclass(frozen=True)
class Peridot:
    constant_seconds: float
    variable: dict[int, VariableGroup]  # The key is the group's position in the run.

    def seconds(self, input_size: float, cores: int) -> float:
        return self.constant_seconds + sum(
            group.wave_seconds * math.ceil(round(group.tasks_per_unit * input_size / cores, 9))
            for group in self.variable.values()
        )


@dataclass(frozen=True)
class MetricSummary:
    mean: float
    median: float


@dataclass(frozen=True)
class StageMetrics:
    stage: Stage
    group: int
    metrics: dict[str, MetricSummary | None]  # Seconds for one task, or None if the log lacks the metric.


def fit_peridot(runs: Sequence[Run], sizes: Sequence[float]) -> Peridot:
    """Fits two runs of different sizes. Groups are matched by position, and vary if their task counts differ."""
    slots = [core_capacity(run).slots for run in runs]
    constant, variable = fmean(run.seconds for run in runs), {}
    for position, groups in enumerate(zip(*map(parallel_groups, runs), strict=False)):
        if len({group.task_count for group in groups}) > 1:
            constant -= fmean(group.seconds for group in groups)
            observed = list(zip(groups, slots, sizes, strict=True))
            variable[position] = VariableGroup(
                wave_seconds=fmean(
                    group.seconds / math.ceil(group.task_count / run_slots) for group, run_slots, _ in observed
                ),
                tasks_per_unit=fmean(group.task_count / size for group, _, size in observed),
            )
    return Peridot(constant, variable)


def stage_table(run: Run) -> list[StageMetrics]:
    tasks = tasks_by_stage(run)
    return [
        StageMetrics(
            stage,
            position,
            {name: _summarize_metric(read, tasks[stage.id, stage.attempt]) for name, read in METRICS.items()},
        )
        for position, group in enumerate(parallel_groups(run))
        for stage in group.stages
    ]


def _summarize_metric(read: Callable[[Task], float | None], tasks: Sequence[Task]) -> MetricSummary | None:
    values = [value for value in map(read, tasks) if value is not None]
    return MetricSummary(round(fmean(values), 4), round(median(values), 4)) if values else None
