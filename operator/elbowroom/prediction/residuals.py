"""Finds where a job's runtime changed for good, as after a change of code."""

import math

import numpy as np

from elbowroom.prediction.kriging import PRIOR_NOISE_MODEL, RunCoordinates, krige, leave_one_out
from elbowroom.prediction.numbers import Vector

RUNS_TO_CONFIRM = 3
_DEVIATIONS = 2.5  # Three runs this far out on one side are no accident, even with the noise somewhat underrated.
_LEAST_SHIFT = math.log(1.1)  # Smaller shifts are followed by weighing recent runs more.
_LIKE_CORES = 1.5


def latest_shift(places: RunCoordinates, errors: Vector) -> int | None:
    """The first run after the latest shift, given each run's log error against curves fitted to them all."""
    if len(errors) <= RUNS_TO_CONFIRM:
        return None
    scatter = PRIOR_NOISE_MODEL.model_copy(update={"noise": _noise(errors)})
    shift, start = None, 0
    for first in range(1, len(errors) - RUNS_TO_CONFIRM + 1):
        before, after = slice(start, first), slice(first, first + RUNS_TO_CONFIRM)
        if not _on_like_cores(places[before], places[after]):
            continue
        trust, _ = leave_one_out(places[before], errors[before], scatter)
        weights, variances = krige(places[before], trust, places[after], scatter)
        surprises = errors[after] - weights @ errors[before]
        bounds = np.maximum(_LEAST_SHIFT, _DEVIATIONS * np.sqrt(variances))
        if (surprises > bounds).all() or (surprises < -bounds).all():
            shift = start = first
    return shift


def _noise(errors: Vector) -> float:
    """Differences between neighbours show it wherever the level is. The largest quarter are shifts and outliers."""
    steps = np.sort(np.abs(np.diff(errors)))
    usual = steps[: len(steps) * 3 // 4]
    # The smaller three quarters of a normal's differences have a mean square of 0.74 of its variance.
    return math.sqrt((PRIOR_NOISE_MODEL.noise**2 + (usual**2).sum() / 0.74) / (1 + len(usual)))


def _on_like_cores(before: RunCoordinates, after: RunCoordinates) -> bool:
    """On a cluster of a new size, a surprise says that the curves were wrong, not that the job has changed."""
    gaps = np.abs(np.log(after.slots[:, None] / before.slots))
    return bool((gaps.min(axis=1) <= math.log(_LIKE_CORES)).all())
