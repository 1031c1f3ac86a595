"""The adversarial form, after CausalSim. It needs the `simulate` extra.

An encoder maps a task's time and conditions to its own work, by taking out a factor that a small network gives, so the
time is rebuilt exactly. A discriminator tries to tell the policy from that work, and the encoder learns to defeat it.
"""

from itertools import pairwise
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.misc import flatten
from autograd.misc.optimizers import adam

from elbowroom.simulation.node_model import Covariate
from elbowroom.simulation.slowdown.linear import PRIOR_STD
from elbowroom.simulation.slowdown.model import (
    FAIR_SHARE_MODEL,
    PRIOR_WEIGHTS,
    Layers,
    SlowdownModel,
    forward,
    log_factor,
)
from elbowroom.simulation.slowdown.sample import TaskSample, factorize, varies_within

_MOST_TASKS = 1000
_MOST_GROUPS = 40
_STEPS = 300
_HEAD_START = 40  # Steps of the discriminator alone.
_HIDDEN = 8
_RATE = 0.02
_ENCODER_PACE = 0.3  # The discriminator must keep up, or the two circle each other.
_DECAY = 0.002


def fit_neural(sample: TaskSample, random: np.random.Generator) -> SlowdownModel:
    sample = _batch(sample, random)
    if not len(sample.time):
        return FAIR_SHARE_MODEL
    group, policy = factorize(sample.group), factorize(sample.policy)
    arm = factorize(group, policy)
    # Each policy weighs the same in each group, so that a job's size or share of a policy gives nothing away.
    weight = 1 / np.bincount(arm)[arm]
    members = np.eye(group.max() + 1)[group]
    averaging = members.T * weight / (members.T @ weight)[:, None]
    truth = np.eye(policy.max() + 1)[policy]
    impossible = np.where(members @ (members.T @ truth), 0, -30.0)  # Policies under which its stage never ran.
    weight /= weight.sum()

    def loss(players: Any) -> Any:
        (offsets, layers), discriminator = players
        factor = log_factor(PRIOR_WEIGHTS + _ENCODER_PACE * offsets * PRIOR_STD, _paced(layers), sample.conditions, anp)
        work = sample.time - factor
        scores = forward(discriminator, 3 * (work - anp.dot(members, anp.dot(averaging, work)))[:, None], anp)
        scores = scores + impossible
        confusion = anp.sum(weight * (anp.log(anp.sum(anp.exp(scores), axis=1)) - anp.sum(scores * truth, axis=1)))
        return confusion + _DECAY * (
            anp.sum(flatten(discriminator)[0] ** 2) / 10 - anp.sum(offsets**2) / 10 - anp.sum(layers[-1][0] ** 2)
        )

    slope = grad(loss)

    def both_ways(players: Any, step: int) -> Any:
        encoder, discriminator = slope(players)
        flat, rebuild = flatten(encoder)
        return rebuild(-flat * (step >= _HEAD_START)), discriminator

    visited = []
    start = (np.zeros(len(Covariate)), _network(len(Covariate), 1, random)), _network(1, truth.shape[1], random)
    adam(both_ways, start, lambda players, *_: visited.append(flatten(players[0])[0]), _STEPS, _RATE, b1=0.5)
    offsets, layers = flatten(start[0])[1](np.mean(visited[_STEPS // 2 :], axis=0))
    return SlowdownModel(PRIOR_WEIGHTS + _ENCODER_PACE * offsets * PRIOR_STD, _paced(layers))


def _batch(sample: TaskSample, random: np.random.Generator) -> TaskSample:
    """Of the largest groups that ran under several policies, with as many tasks from each policy as it can give."""
    sample = sample.where(varies_within(sample.group, sample.policy))
    largest = np.argsort(-np.bincount(sample.group), kind="stable")[:_MOST_GROUPS]
    sample = sample.where(np.isin(sample.group, largest))
    arm = factorize(sample.group, sample.policy)
    sample = sample.where(np.argsort(random.random(len(arm)) * np.bincount(arm)[arm])[:_MOST_TASKS])
    return sample.where(varies_within(sample.group, sample.policy))


def _network(inputs: int, outputs: int, random: np.random.Generator) -> Layers:
    """It gives 0 until it is trained."""
    layers = [(random.normal(size=shape), random.normal(size=shape[1])) for shape in pairwise((inputs, _HIDDEN))]
    return [*layers, (np.zeros((_HIDDEN, outputs)), np.zeros(outputs))]


def _paced(layers: Layers) -> Layers:
    return [*layers[:-1], (_ENCODER_PACE**2 * layers[-1][0], layers[-1][1])]
