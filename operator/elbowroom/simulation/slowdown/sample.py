"""The tasks to learn from: those whose conditions are known, in stages that ran on more than one executor."""

import math
from collections import Counter

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.node_model import Covariate
from elbowroom.simulation.replay_plan import Indices, ReplayPlan
from elbowroom.simulation.trace import Trace, TracedStage

TARGET_SAMPLE_SIZE = 60_000  # About.
RANDOM_TREATMENT = "placed at random"
_MOST_IN_CELL = 200
_DRAWN_WORTH = 10
_SHORTEST_SECONDS = 0.05  # Below this, a task is mostly the driver's delay.


class TaskSample(Struct, frozen=True):
    """By task."""

    time: Vector  # Its logarithm.
    conditions: Vector
    group: Indices  # One stage of one job at one size, in any run. Its tasks' own work is taken to be alike.
    cell: Indices  # That stage on one executor.
    run: Indices
    policy: Indices
    is_drawn: Mask

    def where(self, chosen: Mask | Indices) -> "TaskSample":
        return TaskSample(*(column[chosen] for column in astuple(self)))


def count_treatments(world: InputModel) -> Counter[str]:
    """How many executors each placed."""
    return Counter(_policy(script, at) for script in world.plans for at in range(len(script.stays)))


def sample_tasks(world: InputModel, random: np.random.Generator) -> TaskSample:
    policies, groups = sorted(count_treatments(world)), dict[object, int]()
    sizes = [np.bincount(_cells(script)) for script in world.plans]
    share, parts, cells = TARGET_SAMPLE_SIZE / sum(np.minimum(one, _MOST_IN_CELL).sum() for one in sizes), [], 0
    for run, (script, exposure, size) in enumerate(zip(world.plans, world.exposures, sizes, strict=True)):
        cell, is_drawn = _cells(script), np.array([stay.was_placed_at_random for stay in script.stays])[script.executor]
        # Whole cells, since the mean of a few tasks would say more about those tasks than about their node.
        is_chosen = random.random(len(size))[cell] < share * np.where(is_drawn, _DRAWN_WORTH, 1)
        is_chosen &= random.random(len(cell)) * size[cell] < _MOST_IN_CELL
        seconds = script.end - script.start
        is_known = exposure.of_tasks(script, exposure.guessed) < seconds / 10
        is_fit = script.succeeded & ~script.is_cold & (seconds >= _SHORTEST_SECONDS) & is_known
        at = np.flatnonzero(is_fit & is_chosen)
        executor, stage, start, end = script.executor[at], script.stage[at], script.start[at], script.end[at]
        met = world.conditions[exposure.conditions]
        totals = [exposure.total(met[:, feature], executor, start, end) / seconds[at] for feature in Covariate]
        group = [groups.setdefault(_group(script.trace, one), len(groups)) for one in script.trace.stages]
        policy = [policies.index(_policy(script, one)) for one in range(len(script.stays))]
        part = TaskSample(
            time=np.log(seconds[at]),
            conditions=np.stack(totals, axis=1),
            group=np.array(group)[stage],
            cell=cells + cell[at],
            run=np.full(len(at), run),
            policy=np.array(policy)[executor],
            is_drawn=is_drawn[at],
        )
        parts.append(astuple(part))
        cells += len(size)
    sample = TaskSample(*map(np.concatenate, zip(*parts, strict=True)))
    return sample.where(varies_within(sample.group, sample.cell))


def factorize(*keys: Indices) -> Indices:
    """A number from 0 for each distinct combination."""
    combined = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        combined = np.unique(combined * (key.max(initial=0) + 1) + key, return_inverse=True)[1]
    return combined


def means_by(by: Indices, values: Vector) -> Vector:
    """For each number of `by`."""
    if values.ndim > 1:
        return np.stack([means_by(by, column) for column in values.T], axis=1)
    return np.bincount(by, values) / np.bincount(by)


def varies_within(group: Indices, key: Indices) -> Mask:
    """Whether each one's group has more than one such key."""
    firsts = np.unique(factorize(group, key), return_index=True)[1]
    return np.bincount(group[firsts], minlength=group.max(initial=0) + 1)[group] > 1


def _cells(script: ReplayPlan) -> Indices:
    return factorize(script.stage, script.executor)


def _policy(script: ReplayPlan, executor: int) -> str:
    return RANDOM_TREATMENT if script.stays[executor].was_placed_at_random else script.trace.treatment


def _group(trace: Trace, stage: TracedStage) -> object:
    read = (stage.input_bytes + stage.shuffle_read_bytes) / len(stage.seconds)
    size = read or (trace.input_size or 0) / max(stage.task_count, 1)
    return trace.namespace, trace.job, stage.kind, round(4 * math.log2(size)) if size else None
