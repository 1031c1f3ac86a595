"""A job's fitted runtime, and the questions that it answers."""

import math

from elbowroom.schema import Schema

MOST_CORES = 4096


class Estimate(Schema):
    """How long one run takes, from application start to end."""

    seconds: float
    """The median."""
    low: float
    """The lower end of a 90% interval, in seconds."""
    high: float
    """The upper end of a 90% interval, in seconds."""


class VariableGroup(Schema):
    """Overlapping stages whose task count follows the input."""

    wave_seconds: float
    """How long one wave of tasks takes."""
    tasks_per_unit: float
    """Tasks for each unit of input."""


class RuntimeModel(Schema):
    """All that is needed to estimate a run."""

    runs: int
    """The clean runs behind it."""
    usual_size: float
    """The input size that is assumed when a run states none."""
    constant_seconds: float
    """Time that does not depend on input or cores."""
    groups: list[VariableGroup]
    """The parts that do."""


def estimate(model: RuntimeModel, input_size: float | None, cores: int) -> Estimate:
    size = model.usual_size if input_size is None else input_size
    seconds = model.constant_seconds + sum(
        group.wave_seconds * math.ceil(group.tasks_per_unit * size / max(cores, 1)) for group in model.groups
    )
    return Estimate(seconds=seconds, low=seconds / 1.5, high=seconds * 1.5)


def fewest_cores(model: RuntimeModel, input_size: float | None, deadline_seconds: float, step: int = 1) -> int | None:
    """The smallest multiple of `step` that is expected to meet the deadline, if any is."""
    counts = range(step, MOST_CORES + 1, step)
    return next((cores for cores in counts if estimate(model, input_size, cores).seconds <= deadline_seconds), None)
