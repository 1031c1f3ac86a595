"""Looks for the best settings of a SparkPolicy, one setting at a time."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api.policy import MAX_RULES, AdmissionAction, AdmissionRule, Mode, PolicySpec, SparkPolicy
from elbowroom.errors import InputError
from elbowroom.simulation.engine.replication import DeadlockError
from elbowroom.simulation.experiment import Experiment
from elbowroom.simulation.options import SearchGoal
from elbowroom.simulation.results import ResultTable, Statistic, Statistics
from elbowroom.simulation.scenario import SimulationScenario

_DRAWS = 5
_ROUNDS = 2
_CLEAR_GAIN = 0.01  # A setting is changed only for this much, since each change lets Elbowroom do more or less.
_HOLD = AdmissionRule(action=AdmissionAction.HOLD, risk="High")

_STEERING: tuple[tuple[str, str, tuple[object, ...]], ...] = (
    ("moves", "enabled", (False, True)),
    ("placement", "spread", ("Never", "FixedPools")),
    ("placement", "percent", (100,)),
)
_MOVING: tuple[tuple[str, str, tuple[object, ...]], ...] = (
    ("moves", "percent", (100,)),
    ("moves", "max_per_attempt", (1, 2, 4)),
    ("moves", "cooldown", ("1m", "2m", "5m")),
    ("moves", "max_per_node", (1, 2, 4)),
    ("moves", "max_per_cluster", (10, 30)),
)


Settings = Iterator[tuple[str, dict[str, Any]]]  # A part of the spec, or none, and new values for it.


class PolicySearchResult(Struct, frozen=True):
    policy: SparkPolicy
    tried: int


def search_policy(
    study: Experiment, scenario: SimulationScenario, start: SparkPolicy, goal: SearchGoal
) -> PolicySearchResult:
    """On draws of its own, so that the winner's luck is no part of the figures that are then reported for it."""
    if goal is SearchGoal.DEADLINES and not any(one.trace.environment.deadline_seconds for one in study.inputs.plans):
        raise InputError("no run has an elbowroom.io/deadline, so choose another --goal")
    scores: dict[str, float] = {}

    def score(spec: PolicySpec) -> float:
        if (key := spec.model_dump_json()) not in scores:
            tried = replace(scenario, policies=(start.model_copy(update={"spec": spec}),))
            try:
                figure = _aimed_at(
                    goal,
                    ResultTable(
                        study.inputs, study.biases, study.fates(tried, min(_DRAWS, study.replications), batch=1)
                    ).overall(),
                )
            except DeadlockError:
                figure = None
            scores[key] = figure.simulated if figure else math.inf
        return scores[key]

    best = start.spec
    for _ in range(_ROUNDS):
        for step in (_modes, _steering, _moving, _enforcing):
            for part, settings in step(best):
                changed = _with(best, part, settings)
                best = changed if score(changed) < (1 - _CLEAR_GAIN) * score(best) else best
    return PolicySearchResult(start.model_copy(update={"spec": best}), len(scores))


def _aimed_at(goal: SearchGoal, figures: Statistics) -> Statistic | None:
    return {
        SearchGoal.MEAN: figures.mean_seconds,
        SearchGoal.P95: figures.p95_seconds,
        SearchGoal.DEADLINES: figures.missed_deadlines,
        SearchGoal.CORE_HOURS: figures.core_hours,
    }[goal]


def _with(spec: PolicySpec, part: str, settings: dict[str, Any]) -> PolicySpec:
    return spec.model_copy(update={part: getattr(spec, part).model_copy(update=settings)} if part else settings)


def _modes(spec: PolicySpec) -> Settings:
    """Never Enforce, which is the administrator's to choose."""
    if spec.mode is not Mode.ENFORCE:
        yield "", {"mode": Mode.OBSERVE}
        steering = {"mode": Mode.STEER, "placement": spec.placement.model_copy(update={"enabled": True})}
        yield "", steering | {"moves": spec.moves.model_copy(update={"enabled": False})}
        yield "", steering
    else:
        yield from (("placement", {"enabled": value}) for value in (False, True))


def _steering(spec: PolicySpec) -> Settings:
    if spec.steers:
        yield from ((part, {name: value}) for part, name, values in _STEERING for value in values)


def _moving(spec: PolicySpec) -> Settings:
    if spec.steers and spec.moves.enabled:
        yield from ((part, {name: value}) for part, name, values in _MOVING for value in values)


def _enforcing(spec: PolicySpec) -> Settings:
    """The policy's own rules stay, and stay first. No denial is tried: it would win by not running the slow jobs."""
    if spec.mode is Mode.ENFORCE:
        rules = spec.admission.rules
        has_enough = len(rules) == MAX_RULES or any(rule.action is AdmissionAction.HOLD for rule in rules)
        holding = rules if has_enough else [*rules, _HOLD]
        yield from (("admission", {"rules": holding, "max_hold": limit}) for limit in ("2m", "5m", "15m", "1h"))
