"""Carries what the curves got wrong on earlier runs over to a new one, and says how far that can be trusted.

The curves' relative error is taken to wander like a random walk as the input, the cores, the input per core and time
change. So near runs count most, and doubt grows with distance. This is ordinary kriging with a linear variogram.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from elbowroom.api.runtime_model import NoiseModel
from elbowroom.prediction.numbers import Vector, outlier_weights, rounded

PRIOR_NOISE_MODEL = NoiseModel(noise=0.05, drift=0.05, aging=0.003)
_BELIEF_DOUBT = np.array([0.8, 0.7, 1.5])  # The standard deviation of the logarithm of each of those.
_CANDIDATES = np.array(list(itertools.product(np.arange(-2, 3.1, 0.7), np.arange(-2, 3.1), (-1, 0.5, 1.5, 2.3))))


@dataclass(frozen=True)
class RunCoordinates:
    """Where runs lie."""

    sizes: Vector
    slots: Vector
    ages: Vector  # In runs before the next one.

    def __getitem__(self, which: slice) -> "RunCoordinates":
        return RunCoordinates(self.sizes[which], self.slots[which], self.ages[which])

    def doublings_to(self, others: "RunCoordinates") -> Vector:
        size = np.log2(self.sizes)[:, None] - np.log2(others.sizes)
        slots = np.log2(self.slots)[:, None] - np.log2(others.slots)
        doublings: Vector = np.abs(size) + np.abs(slots) + np.abs(size - slots)
        return doublings

    def runs_to(self, others: "RunCoordinates") -> Vector:
        return np.abs(self.ages[:, None] - others.ages)


def krige(known: RunCoordinates, trust: Vector, wanted: RunCoordinates, scatter: NoiseModel) -> tuple[Vector, Vector]:
    """For each wanted place, the known runs' weights, which sum to 1, and the variance of one run there."""
    towards = np.vstack([_covariance(known, wanted, scatter), np.ones(len(wanted.sizes))])
    solved = np.linalg.solve(_system(known, trust, scatter), towards)
    return solved[:-1].T, scatter.noise**2 + scatter.unseen_noise**2 + np.maximum(0, -(solved * towards).sum(axis=0))


def fit_noise_model(known: RunCoordinates, errors: Vector, freedom: Vector) -> NoiseModel:
    """The scatter that explains these log errors, beyond a covariance `freedom` that is explained already."""
    scatter = PRIOR_NOISE_MODEL
    for _ in range(2):
        trust = leave_one_out(known, errors, scatter)[0]
        scatter = _likely_scatter(known, errors, trust, freedom)
    return scatter


def leave_one_out(known: RunCoordinates, errors: Vector, scatter: NoiseModel) -> tuple[Vector, Vector]:
    """How far each run is trusted not to be an outlier, and by how much it exceeded what the others expect of it."""
    trust, surprise = np.ones(len(errors)), np.zeros(len(errors))
    for _ in range(4 if len(errors) > 1 else 0):
        inverse = np.linalg.inv(_system(known, trust, scatter))[:-1, :-1]
        surprise = inverse @ errors / np.diag(inverse)
        variance = np.maximum(0, 1 / np.diag(inverse) - scatter.noise**2 / trust) + scatter.noise**2
        # Much can slow a run by accident and little can speed it up, so a fast run is doubted half as readily.
        trust = np.maximum(1e-4, outlier_weights(surprise / np.sqrt(variance) / np.where(surprise < 0, 2, 1)))
    return trust, surprise


def _likely_scatter(known: RunCoordinates, errors: Vector, trust: Vector, freedom: Vector) -> NoiseModel:
    """The posterior mean over a grid, from the likelihood of the differences between runs."""
    usual = np.array([PRIOR_NOISE_MODEL.noise, PRIOR_NOISE_MODEL.drift, PRIOR_NOISE_MODEL.aging])
    candidates = np.log(usual) + _CANDIDATES * _BELIEF_DOUBT
    differences = np.diff(np.eye(len(errors)), axis=0)
    sources = np.array([np.diag(1 / trust), -known.doublings_to(known) / 2, -known.runs_to(known) / 2])
    covariances = np.einsum("cs,sij->cij", np.exp(2 * candidates), differences @ sources @ differences.T)
    covariances += differences @ freedom @ differences.T
    seen = differences @ errors
    misfit = (
        np.linalg.solve(covariances, seen) @ seen + np.linalg.slogdet(covariances)[1] + (_CANDIDATES**2).sum(axis=1)
    )
    odds = np.exp((misfit.min() - misfit) / 2)
    noise, drift, aging = np.exp(np.average(candidates, axis=0, weights=odds))
    unseen = np.sqrt(max(0, np.average(np.exp(2 * candidates[:, 0]), weights=odds) - noise**2))
    return NoiseModel(noise=rounded(noise), unseen_noise=rounded(unseen), drift=rounded(drift), aging=rounded(aging))


def _covariance(some: RunCoordinates, others: RunCoordinates, scatter: NoiseModel) -> Vector:
    """Up to a constant, which weights that sum to 1 cancel."""
    return -(scatter.drift**2 * some.doublings_to(others) + scatter.aging**2 * some.runs_to(others)) / 2


def _system(known: RunCoordinates, trust: Vector, scatter: NoiseModel) -> Vector:
    system = np.ones((len(trust) + 1, len(trust) + 1))
    system[:-1, :-1] = _covariance(known, known, scatter) + np.diag(scatter.noise**2 / trust)
    system[-1, -1] = 0
    return system
