"""The PERIDOT runtime model (Shah, Amannejad, Krishnamurthy and Wang, CNSM 2019), from descriptions of the method.

It is a baseline for Elbowroom's own model, which builds on its stage groups and waves.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from elbowroom.analysis.cores import core_capacity
from elbowroom.analysis.stages import parallel_groups
from elbowroom.spark.run import Run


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
