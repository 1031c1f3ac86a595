"""How far each run's replay is from its record with nothing changed, so that no policy gets the credit or the blame."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from elbowroom.api.policy import DEFAULT_POLICY
from elbowroom.errors import InputError
from elbowroom.simulation.engine.replication import DeadlockError, run_replication
from elbowroom.simulation.exposure import Exposure
from elbowroom.simulation.input_model import InputModel, build_input_model
from elbowroom.simulation.node_model import BackgroundLoad
from elbowroom.simulation.options import MAX_REPLICATIONS, MIN_REPLICATIONS, SlowdownModelKind
from elbowroom.simulation.replay_plan import ReplayPlan
from elbowroom.simulation.results import (
    JobStatistics,
    ReplayBias,
    ReportRecord,
    ResultTable,
    RunResult,
    RunStatistics,
    Statistics,
    recorded_result,
)
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.slowdown.model import NO_SLOWDOWN
from elbowroom.simulation.slowdown.selection import ModelSelection, select_model
from elbowroom.simulation.timelines import LoadInterval, NodeTimeline
from elbowroom.simulation.trace import NodeCapacity, Trace
from elbowroom.text import counted, printable

_VAST = NodeCapacity(cpu=1e30, allocatable_cpu=1e30, allocatable_memory=1e30)
_FULL = 0.99


def replay_biases(world: InputModel) -> list[ReplayBias]:
    return [_miss(world, script, exposure) for script, exposure in zip(world.plans, world.exposures, strict=True)]


def _miss(world: InputModel, script: ReplayPlan, exposure: Exposure) -> ReplayBias:
    """Alone, with its recorded times and waits. A run that was moved is meant to differ."""
    if any(one.was_moved for one in script.trace.executors) or _is_plain(script):
        return ReplayBias()
    pools, always = frozenset([script.trace.environment.pool]), [LoadInterval(-math.inf, math.inf, BackgroundLoad())]
    alone = replace(
        world,
        plans=[script],
        exposures=[replace(exposure, conditions=exposure.conditions * 0, had_room=[True] * len(exposure.had_room))],
        conditions=world.conditions[:1],
        timelines=[
            NodeTimeline(name=str(at), machine=_VAST, pools=pools, spells=always) for at in range(len(script.stays))
        ],
        usable={},
    )
    (replayed,), recorded = (
        run_replication(alone, NO_SLOWDOWN, 0, SimulationScenario(policies=()), 0),
        recorded_result(script),
    )
    pairs = (recorded.task_span, replayed.task_span), (recorded.core_seconds, replayed.core_seconds)
    return ReplayBias(*(max(real, 0.001) / max(ours, 0.001) for real, ours in pairs))


def _is_plain(script: ReplayPlan) -> bool:
    """Whether it replays exactly: one stage at a time, on the same executors, with no slot idle while a task waits."""
    if any(seat.opens.tasks or seat.closes for seat in script.seats):
        return False
    if any(second.stage.submitted < first.finished for first, second in pairwise(script.steps)):
        return False
    added, slots = np.array([(one.added, one.slots) for one in script.trace.executors]).T
    for step in script.steps:
        start, end = script.start[step.tasks], script.end[step.tasks]
        offered = slots @ np.maximum(start.max() - np.maximum(added, step.stage.submitted), 0)
        if (np.minimum(end, start.max()) - start).sum() < _FULL * offered:
            return False
    return True


# MERGED: Tries scenarios on a set of traces, each in several draws, and says what limits the answer.

DEFAULT_REPLICATIONS = 19
_REPLAYED_TASKS = 3_000_000  # For each scenario, unless the user sets the draws.
_TASKS_PER_EXECUTOR = 40  # As long to replay as one executor.
_MOST_GUESSED, _NOTABLE = 0.5, 0.05
_MAX_NAMED_RUNS = 3
_NO_EXECUTOR_PODS = "no executor's node was recorded"
_NO_LOAD = "the node or its load is missing for most of the tasks' time"


class ScenarioReport(ReportRecord, frozen=True, kw_only=True):
    name: str
    overall: Statistics | None  # None for a rival under which some run would never end.
    jobs: list[JobStatistics]
    runs: list[RunStatistics]
    warnings: list[str]


class SkippedRun(ReportRecord, frozen=True, kw_only=True):
    namespace: str
    name: str  # Of its SparkDiagnosis.
    reason: str


def _usable_world(traces: Sequence[Trace]) -> InputModel:
    """Where too much would be guessed, leaves out the runs that are mostly guesses. Raises InputError if all are."""
    world = build_input_model(traces)
    guessed = world.imputed_share
    while world.imputed_share > _MOST_GUESSED:
        shares = zip(world.plans, world.guessed, strict=True)
        usable = [script.trace for script, share in shares if share <= _MOST_GUESSED]
        if not 0 < len(usable) < len(world.plans):
            cause = (
                "The controller was down or could not read the kubelets, which `elbowroom doctor` checks, or the runs "
                "used more nodes than a SparkDiagnosis has room for"
                if any(trace.environment.executors for trace in traces)
                else "The controller recorded none of their executor pods, so export runs that ended more recently"
            )
            raise InputError(
                f"the traces lack the node or its load for {guessed:.0%} of their tasks' time, which is too much to "
                f"simulate from. {cause}"
            )
        world = build_input_model(usable)
    return world


def _skipped(trace: Trace) -> SkippedRun:
    reason = _NO_LOAD if trace.environment.executors else _NO_EXECUTOR_PODS
    return SkippedRun(namespace=trace.namespace, name=trace.name, reason=reason)


def run_replications(
    world: InputModel, choice: ModelSelection, scenario: SimulationScenario, draws: int, seed: int
) -> list[list[RunResult]]:
    """The slowdowns are spaced evenly, so that even few draws span their doubt."""
    deviations = [NormalDist().inv_cdf((number + 0.5) / draws) for number in range(draws)]
    slowdowns = (replace(choice.slowdown, stretch=choice.relative_std * deviation) for deviation in deviations)
    return [
        run_replication(world, one, choice.noise_std, scenario, seed * (MAX_REPLICATIONS + 1) + at)
        for at, one in enumerate(slowdowns)
    ]


class Experiment:
    def __init__(
        self, traces: Sequence[Trace], seed: int = 0, draws: int | None = None, model: SlowdownModelKind | None = None
    ):
        """Raises InputError where the traces say too little."""
        self.inputs = world = _usable_world(traces)
        used = {id(script.trace) for script in world.plans}
        self.skipped = [_skipped(trace) for trace in traces if id(trace) not in used]
        effort = world.tasks + _TASKS_PER_EXECUTOR * sum(len(script.stays) for script in world.plans)
        self.seed = seed
        self.replications = draws or min(max(_REPLAYED_TASKS // effort, MIN_REPLICATIONS), DEFAULT_REPLICATIONS)
        self.selection = select_model(world, seed, model)
        self.biases = replay_biases(world)

    @property
    def warnings(self) -> list[str]:
        world, found = self.inputs, [*self._skip_warnings(), *self.selection.warnings]
        if (guessed := world.imputed_share) >= _NOTABLE / 5:
            found.append(
                f"The traces lack the node or its load for {guessed:.0%} of tasks' time, so intervals are wider."
            )
        if off := sum(abs(one.seconds - 1) > _NOTABLE for one in self.biases):
            found.append(
                f"With nothing changed, {counted(off, 'run')} would replay over {_NOTABLE:.0%} off the record. "
                "That is taken out of the figures, and widens their intervals."
            )
        if any(site.machine.is_elastic for site in world.timelines):
            found.append("No autoscaler is simulated: its nodes exist only around the times when a trace saw them.")
        return found

    def fates(self, scenario: SimulationScenario, draws: int, batch: int = 0) -> list[list[RunResult]]:
        """Each batch has guesses of its own."""
        return run_replications(self.inputs, self.selection, scenario, draws, 2 * self.seed + batch)

    def report(self, scenario: SimulationScenario) -> ScenarioReport:
        tally = ResultTable(self.inputs, self.biases, fates := self.fates(scenario, self.replications))
        warnings = self._limits(scenario, [fate for draw in fates for fate in draw])
        return ScenarioReport(
            name=scenario.name, overall=tally.overall(), jobs=tally.jobs(), runs=tally.runs(), warnings=warnings
        )

    def baseline_report(self, scenario: SimulationScenario) -> ScenarioReport:
        try:
            return self.report(scenario)
        except DeadlockError as error:
            return ScenarioReport(name=scenario.name, overall=None, jobs=[], runs=[], warnings=[f"{error}."])

    def _skip_warnings(self) -> Iterator[str]:
        total = counted(len(self.skipped) + len(self.inputs.plans), "run")
        for reason in dict.fromkeys(run.reason for run in self.skipped):
            runs = [printable(f"{run.namespace}/{run.name}", 100) for run in self.skipped if run.reason == reason]
            rest = f" and {len(runs) - _MAX_NAMED_RUNS} more" if len(runs) > _MAX_NAMED_RUNS else ""
            yield f"Skipped {len(runs)} of {total}, because {reason}: {', '.join(runs[:_MAX_NAMED_RUNS])}{rest}."

    def _limits(self, scenario: SimulationScenario, fates: Sequence[RunResult]) -> list[str]:
        found, traces = [], [script.trace for script in self.inputs.plans]
        guessed = sum(fate.guessed_executors for fate in fates) / max(sum(fate.executors for fate in fates), 1)
        if guessed >= _NOTABLE:
            found.append(
                f"{guessed:.0%} of executors start where no trace saw the load at that time, so it was guessed."
            )
        if scenario.policies and (uncovered := sum(scenario.policy_for(trace) is DEFAULT_POLICY for trace in traces)):
            found.append(f"No policy covers {uncovered} of {counted(len(traces), 'run')}, so those are only observed.")
        if scenario.nodes and scenario.nodes < self.inputs.nodes:
            found.append("The other pods of the nodes that are taken away are not put on those that remain.")
        if scenario.nodes and any(trace.environment.resilience.is_dynamic for trace in traces):
            found.append(
                "Under dynamic allocation, a run asks for the executors that it had, whatever the cluster's size."
            )
        return found
