"""One draw: chooses what is not known, and replays every run under the scenario."""

import math
from random import Random

import numpy as np

from elbowroom.errors import InputError
from elbowroom.simulation.census import resized, with_stand_ins
from elbowroom.simulation.efforts import efforts_of
from elbowroom.simulation.engine.attempt import Attempt
from elbowroom.simulation.engine.clock import Clock
from elbowroom.simulation.engine.fleet import Fleet, Member
from elbowroom.simulation.engine.gate import Gate
from elbowroom.simulation.engine.mover import Ledger, Mover
from elbowroom.simulation.engine.pods import Pods
from elbowroom.simulation.engine.queues import Line
from elbowroom.simulation.engine.scheduler import Placer
from elbowroom.simulation.engine.subject import subject_of
from elbowroom.simulation.fates import Fate
from elbowroom.simulation.learn.slowdown import Slowdown
from elbowroom.simulation.scenario import Scenario
from elbowroom.simulation.world import World
from elbowroom.text import counted

_LEAD_SECONDS = 30  # For the nodes' labels to settle before the first arrival.


class StuckError(InputError):
    pass


def play(world: World, slowdown: Slowdown, noise: float, scenario: Scenario, seed: int) -> list[Fate]:
    """A fate for each script. `noise` is the spread of a run's luck on another node."""
    guesses, chance = Random(seed), np.random.default_rng(seed)
    subjects = [subject_of(script.trace, scenario) for script in world.scripts]
    clock = Clock(min(one.application.created or 0 for one in subjects) - _LEAD_SECONDS)
    known = with_stand_ins(world.sites, world.usable, guesses)
    growth = scenario.nodes - world.nodes if scenario.nodes else 0
    sites = resized(known, growth, guesses) if growth else known
    # A source of chance for each node, so that scenarios with one seed meet the same guesses.
    changes = [world.guesser.changes(site, Random(f"{seed} {site.name}")) for site in sites]
    members = [Member(site, place, changes[place]) for place, site in enumerate(sites)]
    steering = {id(one.policy): one.policy.spec.placement for one in subjects if one.policy.spec.steers}
    fleet = Fleet(clock, members, slowdown, steering.values())
    pods = Pods(clock, fleet, Placer(fleet, scenario.scheduler, chance), scenario, growth)
    gate = Gate(clock, pods, Line(clock, fleet, scenario.queue).join if scenario.queue else Attempt.submit)
    rates, luck = np.exp(-slowdown.logarithms(world.conditions)), chance.normal(0, noise, len(subjects))
    ledger, attempts, unfinished = Ledger(), [], set[Attempt]()

    def end(attempt: Attempt) -> None:
        unfinished.remove(attempt)
        if not unfinished:
            clock.stop()

    for script, exposure, subject, its_luck in zip(world.scripts, world.exposures, subjects, luck, strict=True):
        attempt = Attempt(clock, pods, script, subject, efforts_of(script, exposure, rates, math.exp(its_luck)))
        attempt.on_end = end
        if subject.standing.is_steered and subject.policy.spec.moves.enabled:  # Else no verdict changes anything.
            Mover(clock, fleet, ledger, attempt, chance)
        attempts.append(attempt)
        keeps_its_hold = scenario.policies is None and not scenario.queue
        clock.at(script.origin if keeps_its_hold else attempt.fate.arrived, gate.arrive, attempt)
    unfinished.update(attempts)
    clock.run()
    if unfinished:
        first = next(one for one in attempts if one in unfinished).script.trace
        raise StuckError(
            f"with {scenario.name}, {counted(len(unfinished), 'run')} would never end, such as {first.namespace}/"
            f"{first.application}: no node has room for its executors. Try more --nodes, or --admission fifo, which "
            "keeps drivers from filling the cluster"
        )
    return [attempt.fate for attempt in attempts]
