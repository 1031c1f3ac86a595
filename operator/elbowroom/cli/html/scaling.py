"""The run replayed on fewer and more cores, placed on a chart whose coordinates are percentages."""

import math

from msgspec import Struct

from elbowroom.analysis.tasks import TaskTable
from elbowroom.api.conf.properties import cores_per_task
from elbowroom.prediction.whatif import Scenario, WhatIf

_FACTORS = (0.25, 0.5, 1, 1.5, 2, 4, 8)
_TRUSTED_FACTOR = 2  # See the accuracy in docs/bottlenecks.md.
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)
_MOST_STEPS = 5
_MARGIN = 6


class Point(Struct, frozen=True, kw_only=True):
    cores: int
    seconds: float
    factor: float  # Of the run's own cores.
    core_time: float  # Cores times seconds, over the run's own.
    x: float
    y: float

    @property
    def is_far(self) -> bool:
        return not 1 / _TRUSTED_FACTOR <= self.factor <= _TRUSTED_FACTOR


class Scaling(Struct, frozen=True, kw_only=True):
    cores: int  # The most that the run had at once.
    points: list[Point]
    gridlines: dict[float, float]  # From seconds to y.


def scaling_of(work: TaskTable) -> Scaling:
    model, per_task, measured = WhatIf(work), cores_per_task(work.run.settings), work.run.seconds
    counts = sorted({max(round(model.cores * factor / per_task), 1) * per_task for factor in _FACTORS})
    times = [measured if cores == model.cores else model.outcome(Scenario(cores=cores)).seconds for cores in counts]
    longest = max(*times, _STEPS[0])
    days = 86400 * math.ceil(longest / 86400 / _MOST_STEPS)
    step = next((step for step in _STEPS if longest <= step * _MOST_STEPS), days)
    lines = math.ceil(longest / step)

    def height(seconds: float) -> float:
        return round(100 - 100 * seconds / (lines * step), 2)

    points = [
        Point(
            cores=cores,
            seconds=seconds,
            factor=cores / model.cores,
            core_time=cores * seconds / (model.cores * measured) if measured else 1,
            x=round(_MARGIN + (100 - 2 * _MARGIN) * math.log(cores / counts[0], counts[-1] / counts[0]), 2),
            y=height(seconds),
        )
        for cores, seconds in zip(counts, times, strict=True)
    ]
    return Scaling(cores=model.cores, points=points, gridlines={n * step: height(n * step) for n in range(lines + 1)})
