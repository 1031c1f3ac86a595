"""Estimates how many executors a run will get under dynamic allocation, from what its job got before."""

import math

from msgspec import Struct

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.runtime_model import AllocationLimit, RuntimeModel
from elbowroom.prediction.model import input_growth, useful_cores


class ExecutorCounts(Struct, frozen=True, kw_only=True):
    """Three estimates within the application's own bounds. Without dynamic allocation they are equal."""

    usual: int  # The latest run suggests this many. The application's load on the nodes is judged by it.
    expected: int  # The runtime is predicted for this many.
    best: int  # It could get and use at most this many. It is held or denied only if even these are too few.


def executor_counts(sizing: ExecutorSizing, model: RuntimeModel | None, input_size: float | None) -> ExecutorCounts:
    if (initial := sizing.initial_executors) is None:
        return ExecutorCounts(usual=sizing.executors, expected=sizing.executors, best=sizing.executors)
    ceiling = sizing.executors if sizing.has_ceiling else math.inf

    def bounded(cores: float) -> int:
        return int(min(max(math.ceil(cores / sizing.cores), initial), ceiling))

    if model is None:
        return ExecutorCounts(usual=bounded(0), expected=bounded(0), best=bounded(0))
    latest_cores, limit = model.slots[-1] * model.task_cores, model.allocation_limit
    if limit is AllocationLimit.CLUSTER:  # More input or a higher ceiling would only lengthen its backlog of tasks.
        granted = bounded(latest_cores)
        return ExecutorCounts(usual=granted, expected=granted, best=granted)
    useful = bounded(useful_cores(model, input_size, ceiling * sizing.cores, sizing.cores))
    best = max(useful, bounded(latest_cores))
    # Spark asks for executors by the number of tasks, which grows with the input.
    usual = bounded(round(latest_cores * max(input_growth(model, input_size), 1)))
    # Without a limit on record, the latest run's cores were a fixed count or a ceiling, which may be more than it used.
    usual = min(usual, best if limit else useful)
    # A run that was held to a count says nothing against a higher ceiling, so it is assumed to reach that.
    may_reach_ceiling = sizing.has_ceiling and limit is not AllocationLimit.TASKS
    return ExecutorCounts(usual=usual, expected=best if may_reach_ceiling else usual, best=best)
