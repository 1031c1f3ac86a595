"""Samples the tasks to learn from: those with recorded conditions, in stages that ran on more than one executor."""

import math
from collections import Counter

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from elbowroom.analysis.arrays import Indices, Mask, Vector
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.replay_plan import ReplayPlan
from elbowroom.simulation.trace import Trace, TracedStage

TARGET_SAMPLE_SIZE = 60_000
RANDOM_TREATMENT = "placed at random"
_MAX_TASKS_PER_CELL = 200
_RANDOM_OVERSAMPLING = 10  # Randomly placed executors are rare, and are the only unconfounded evidence.
_MIN_TASK_SECONDS = 0.05  # A shorter task is mostly scheduler delay.


class TaskSample(Struct, frozen=True):
    """Columns with one entry for each sampled task."""

    log_seconds: Vector
    conditions: Vector
    group: Indices  # One stage of one job at one input size, in any run. Its tasks have similar service times.
    cell: Indices  # One stage of one run on one executor.
    run: Indices
    treatment: Indices
    is_random: Mask  # Whether its executor was placed at random.

    def where(self, rows: Mask | Indices) -> "TaskSample":
        return TaskSample(*(column[rows] for column in astuple(self)))


def count_treatments(inputs: InputModel) -> Counter[str]:
    """How many executors were placed in each way."""
    return Counter(treatment for plan in inputs.plans for treatment in _executor_treatments(plan))


def sample_tasks(inputs: InputModel, random: np.random.Generator) -> TaskSample:
    treatments, groups = sorted(count_treatments(inputs)), dict[object, int]()
    cells = [factorize(plan.stage, plan.executor) for plan in inputs.plans]
    fraction = TARGET_SAMPLE_SIZE / sum(np.minimum(np.bincount(cell), _MAX_TASKS_PER_CELL).sum() for cell in cells)
    parts, first_cell = [], 0
    for run, (plan, exposure, cell) in enumerate(zip(inputs.plans, inputs.exposures, cells, strict=True)):
        sizes, seconds = np.bincount(cell), plan.end - plan.start
        is_random = np.array([lifetime.was_placed_at_random for lifetime in plan.lifetimes])[plan.executor]
        # Whole cells are sampled, because the mean of a few tasks says more about those tasks than about their node.
        is_sampled = random.random(len(sizes))[cell] < fraction * np.where(is_random, _RANDOM_OVERSAMPLING, 1)
        is_sampled &= random.random(len(cell)) * sizes[cell] < _MAX_TASKS_PER_CELL
        is_recorded = exposure.integrate_tasks(plan, exposure.imputed) < seconds / 10
        is_usable = plan.succeeded & ~plan.is_cold & (seconds >= _MIN_TASK_SECONDS) & is_recorded
        rows = np.flatnonzero(is_usable & is_sampled)
        executor, start, end = plan.executor[rows], plan.start[rows], plan.end[rows]
        covariates = inputs.conditions[exposure.conditions].T
        means = [exposure.integrate(covariate, executor, start, end) / seconds[rows] for covariate in covariates]
        stage_groups = [groups.setdefault(_group_key(plan.trace, stage), len(groups)) for stage in plan.trace.stages]
        part = TaskSample(
            log_seconds=np.log(seconds[rows]),
            conditions=np.stack(means, axis=1),
            group=np.array(stage_groups)[plan.stage[rows]],
            cell=first_cell + cell[rows],
            run=np.full(len(rows), run),
            treatment=np.array([treatments.index(name) for name in _executor_treatments(plan)])[executor],
            is_random=is_random[rows],
        )
        parts.append(astuple(part))
        first_cell += len(sizes)
    sample = TaskSample(*map(np.concatenate, zip(*parts, strict=True)))
    return sample.where(varies_within(sample.group, sample.cell))


def factorize(*keys: Indices) -> Indices:
    """Numbers the distinct combinations of the keys from 0."""
    codes = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        codes = np.unique(codes * (key.max(initial=0) + 1) + key, return_inverse=True)[1]
    return codes


def first_rows(codes: Indices) -> Indices:
    """The index of the first row with each code."""
    return np.unique(codes, return_index=True)[1]


def means_by(codes: Indices, values: Vector) -> Vector:
    """The mean of the rows with each code."""
    if values.ndim > 1:
        return np.stack([means_by(codes, column) for column in values.T], axis=1)
    return np.bincount(codes, values) / np.bincount(codes)


def varies_within(group: Indices, key: Indices) -> Mask:
    """For each row, whether its group has more than one value of the key."""
    return np.bincount(group[first_rows(factorize(group, key))], minlength=group.max(initial=0) + 1)[group] > 1


def _executor_treatments(plan: ReplayPlan) -> list[str]:
    return [RANDOM_TREATMENT if lifetime.was_placed_at_random else plan.trace.treatment for lifetime in plan.lifetimes]


def _group_key(trace: Trace, stage: TracedStage) -> object:
    """Identifies a stage across runs. Bytes per task are bucketed, so that more input is not taken for a slowdown."""
    bytes_read = (stage.input_bytes + stage.shuffle_read_bytes) / len(stage.seconds)
    size = bytes_read or (trace.input_size or 0) / max(stage.task_count, 1)
    return trace.namespace, trace.job, stage.kind, round(4 * math.log2(size)) if size else None
