"""One draw: chooses what is not known, and replays every run under the scenario."""

import math
from random import Random

import numpy as np

from elbowroom.errors import InputError
from elbowroom.simulation.engine.admission import AdmissionQueue, SimulatedAdmission
from elbowroom.simulation.engine.application import replayed_application
from elbowroom.simulation.engine.cluster import SimulatedCluster, SimulatedNode
from elbowroom.simulation.engine.driver import SimulatedDriver
from elbowroom.simulation.engine.event_calendar import EventCalendar
from elbowroom.simulation.engine.remediation import MoveHistory, SimulatedRemediation
from elbowroom.simulation.engine.scheduler import KubeScheduler, PodPlacer
from elbowroom.simulation.exposure import service_times
from elbowroom.simulation.imputation import impute_unseen_nodes, resize_cluster
from elbowroom.simulation.input_model import InputModel
from elbowroom.simulation.results import RunResult
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.slowdown.model import SlowdownModel
from elbowroom.text import counted

_LEAD_SECONDS = 30  # For the nodes' labels to settle before the first arrival.


class DeadlockError(InputError):
    pass


def run_replication(
    world: InputModel, slowdown: SlowdownModel, noise: float, scenario: SimulationScenario, seed: int
) -> list[RunResult]:
    """A fate for each script. `noise` is the spread of a run's luck on another node."""
    guesses, chance = Random(seed), np.random.default_rng(seed)
    subjects = [replayed_application(script.trace, scenario) for script in world.plans]
    clock = EventCalendar(min(one.application.created or 0 for one in subjects) - _LEAD_SECONDS)
    known = impute_unseen_nodes(world.timelines, world.usable, guesses)
    growth = scenario.nodes - world.nodes if scenario.nodes else 0
    sites = resize_cluster(known, growth, guesses) if growth else known
    # A source of chance for each node, so that scenarios with one seed meet the same guesses.
    changes = [world.guesser.changes(site, Random(f"{seed} {site.name}")) for site in sites]
    members = [SimulatedNode(site, place, changes[place]) for place, site in enumerate(sites)]
    steering = {id(one.policy): one.policy.spec.placement for one in subjects if one.policy.spec.steers}
    fleet = SimulatedCluster(clock, members, slowdown, steering.values())
    pods = PodPlacer(clock, fleet, KubeScheduler(fleet, scenario.scheduler, chance), scenario, growth)
    gate = SimulatedAdmission(
        clock, pods, AdmissionQueue(clock, fleet, scenario.queue).join if scenario.queue else SimulatedDriver.submit
    )
    rates, luck = np.exp(-slowdown.logarithms(world.conditions)), chance.normal(0, noise, len(subjects))
    ledger, attempts, unfinished = MoveHistory(), [], set[SimulatedDriver]()

    def end(attempt: SimulatedDriver) -> None:
        unfinished.remove(attempt)
        if not unfinished:
            clock.stop()

    for script, exposure, subject, its_luck in zip(world.plans, world.exposures, subjects, luck, strict=True):
        attempt = SimulatedDriver(
            clock, pods, script, subject, service_times(script, exposure, rates, math.exp(its_luck))
        )
        attempt.on_end = end
        if subject.rollout.is_steered and subject.policy.spec.moves.enabled:  # Else no verdict changes anything.
            SimulatedRemediation(clock, fleet, ledger, attempt, chance)
        attempts.append(attempt)
        keeps_its_hold = scenario.policies is None and not scenario.queue
        clock.at(script.origin if keeps_its_hold else attempt.fate.arrived, gate.arrive, attempt)
    unfinished.update(attempts)
    clock.run()
    if unfinished:
        first = next(one for one in attempts if one in unfinished).script.trace
        raise DeadlockError(
            f"with {scenario.name}, {counted(len(unfinished), 'run')} would never end, such as {first.namespace}/"
            f"{first.application}: no node has room for its executors. Try more --nodes, or --admission fifo, which "
            "keeps drivers from filling the cluster"
        )
    return [attempt.fate for attempt in attempts]
