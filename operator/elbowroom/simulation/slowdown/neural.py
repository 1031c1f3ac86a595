"""Fits the neural slowdown model by adversarial training, after CausalSim. It needs the `simulate` extra.

An encoder recovers a task's service time by dividing its time by the model's slowdown, so the recorded time can be
rebuilt exactly. A discriminator tries to tell the treatment from that service time, and the encoder learns to defeat
it.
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

_MAX_TASKS = 1000
_MAX_GROUPS = 40
_STEPS = 300
_WARM_UP_STEPS = 40  # The discriminator trains alone for this many steps.
_HIDDEN_UNITS = 8
_LEARNING_RATE = 0.02
_ENCODER_RATE_SCALE = 0.3  # The discriminator must keep up, or training oscillates.
_WEIGHT_DECAY = 0.002


def fit_neural(sample: TaskSample, random: np.random.Generator) -> SlowdownModel:
    sample = _training_batch(sample, random)
    if not len(sample.log_seconds):
        return FAIR_SHARE_MODEL
    group, treatment = factorize(sample.group), factorize(sample.treatment)
    arm = factorize(group, treatment)
    # Treatments weigh the same within a group, so that neither a job's size nor its mix of them reveals one.
    weight = 1 / np.bincount(arm)[arm]
    members = np.eye(group.max() + 1)[group]
    averaging = members.T * weight / (members.T @ weight)[:, None]
    labels = np.eye(treatment.max() + 1)[treatment]
    mask = np.where(members @ (members.T @ labels), 0, -30.0)  # Masks treatments that the stage never had.
    weight /= weight.sum()

    def loss(parameters: Any) -> Any:
        (offsets, layers), discriminator = parameters
        factor = log_factor(
            PRIOR_WEIGHTS + _ENCODER_RATE_SCALE * offsets * PRIOR_STD, _scale_output(layers), sample.conditions, anp
        )
        service_time = sample.log_seconds - factor
        logits = forward(
            discriminator, 3 * (service_time - anp.dot(members, anp.dot(averaging, service_time)))[:, None], anp
        )
        logits = logits + mask
        cross_entropy = anp.sum(weight * (anp.log(anp.sum(anp.exp(logits), axis=1)) - anp.sum(logits * labels, axis=1)))
        return cross_entropy + _WEIGHT_DECAY * (
            anp.sum(flatten(discriminator)[0] ** 2) / 10 - anp.sum(offsets**2) / 10 - anp.sum(layers[-1][0] ** 2)
        )

    gradient = grad(loss)

    def minimax_gradient(parameters: Any, step: int) -> Any:
        encoder, discriminator = gradient(parameters)
        flat, unflatten = flatten(encoder)
        return unflatten(-flat * (step >= _WARM_UP_STEPS)), discriminator

    iterates = []
    initial = (
        (np.zeros(len(Covariate)), _initial_network(len(Covariate), 1, random)),
        _initial_network(1, labels.shape[1], random),
    )
    adam(
        minimax_gradient,
        initial,
        lambda parameters, *_: iterates.append(flatten(parameters[0])[0]),
        _STEPS,
        _LEARNING_RATE,
        b1=0.5,
    )
    offsets, layers = flatten(initial[0])[1](np.mean(iterates[_STEPS // 2 :], axis=0))
    return SlowdownModel(PRIOR_WEIGHTS + _ENCODER_RATE_SCALE * offsets * PRIOR_STD, _scale_output(layers))


def _training_batch(sample: TaskSample, random: np.random.Generator) -> TaskSample:
    """Tasks from the largest groups that had several treatments, balanced between the treatments as far as possible."""
    sample = sample.where(varies_within(sample.group, sample.treatment))
    largest = np.argsort(-np.bincount(sample.group), kind="stable")[:_MAX_GROUPS]
    sample = sample.where(np.isin(sample.group, largest))
    arm = factorize(sample.group, sample.treatment)
    sample = sample.where(np.argsort(random.random(len(arm)) * np.bincount(arm)[arm])[:_MAX_TASKS])
    return sample.where(varies_within(sample.group, sample.treatment))


def _initial_network(inputs: int, outputs: int, random: np.random.Generator) -> Layers:
    """A network with one hidden layer, whose output is 0 until it is trained."""
    layers = [(random.normal(size=shape), random.normal(size=shape[1])) for shape in pairwise((inputs, _HIDDEN_UNITS))]
    return [*layers, (np.zeros((_HIDDEN_UNITS, outputs)), np.zeros(outputs))]


def _scale_output(layers: Layers) -> Layers:
    return [*layers[:-1], (_ENCODER_RATE_SCALE**2 * layers[-1][0], layers[-1][1])]
