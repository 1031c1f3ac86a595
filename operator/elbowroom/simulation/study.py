"""Tries scenarios on a set of traces, each in several draws, and says what limits the answer."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

from msgspec.structs import replace

from elbowroom.api.policy import DEFAULT_POLICY
from elbowroom.errors import InputError
from elbowroom.simulation.control import misses_of
from elbowroom.simulation.engine.play import StuckError, play
from elbowroom.simulation.fates import Fate
from elbowroom.simulation.figures import Figures, JobFigures, RunFigures, Shown, Tally
from elbowroom.simulation.learn.choice import Choice, choose
from elbowroom.simulation.options import FEWEST_DRAWS, MOST_DRAWS, Model
from elbowroom.simulation.scenario import Scenario
from elbowroom.simulation.trace import Trace
from elbowroom.simulation.world import World, world_of
from elbowroom.text import counted, printable

USUAL_DRAWS = 19
_REPLAYED_TASKS = 3_000_000  # For each scenario, unless the user sets the draws.
_TASKS_PER_EXECUTOR = 40  # As long to replay as one executor.
_MOST_GUESSED, _NOTABLE = 0.5, 0.05
_MAX_NAMED_RUNS = 3
_NO_EXECUTOR_PODS = "no executor's node was recorded"
_NO_LOAD = "the node or its load is missing for most of the tasks' time"


class Outcome(Shown, frozen=True, kw_only=True):
    name: str
    overall: Figures | None  # None for a rival under which some run would never end.
    jobs: list[JobFigures]
    runs: list[RunFigures]
    warnings: list[str]


class Skipped(Shown, frozen=True, kw_only=True):
    namespace: str
    name: str  # Of its SparkDiagnosis.
    reason: str


def _usable_world(traces: Sequence[Trace]) -> World:
    """Where too much would be guessed, leaves out the runs that are mostly guesses. Raises InputError if all are."""
    world = world_of(traces)
    guessed = world.guessed_share
    while world.guessed_share > _MOST_GUESSED:
        shares = zip(world.scripts, world.guessed, strict=True)
        usable = [script.trace for script, share in shares if share <= _MOST_GUESSED]
        if not 0 < len(usable) < len(world.scripts):
            cause = (
                "The controller was down or could not read the kubelets, which `elbowroom doctor` checks, or the runs "
                "used more nodes than a SparkDiagnosis has room for"
                if any(trace.circumstances.executors for trace in traces)
                else "The controller recorded none of their executor pods, so export runs that ended more recently"
            )
            raise InputError(
                f"the traces lack the node or its load for {guessed:.0%} of their tasks' time, which is too much to "
                f"simulate from. {cause}"
            )
        world = world_of(usable)
    return world


def _skipped(trace: Trace) -> Skipped:
    reason = _NO_LOAD if trace.circumstances.executors else _NO_EXECUTOR_PODS
    return Skipped(namespace=trace.namespace, name=trace.name, reason=reason)


def drawn(world: World, choice: Choice, scenario: Scenario, draws: int, seed: int) -> list[list[Fate]]:
    """The slowdowns are spaced evenly, so that even few draws span their doubt."""
    deviations = [NormalDist().inv_cdf((number + 0.5) / draws) for number in range(draws)]
    slowdowns = (replace(choice.slowdown, stretch=choice.doubt * deviation) for deviation in deviations)
    return [play(world, one, choice.noise, scenario, seed * (MOST_DRAWS + 1) + at) for at, one in enumerate(slowdowns)]


class Study:
    def __init__(self, traces: Sequence[Trace], seed: int = 0, draws: int | None = None, model: Model | None = None):
        """Raises InputError where the traces say too little."""
        self.world = world = _usable_world(traces)
        used = {id(script.trace) for script in world.scripts}
        self.skipped = [_skipped(trace) for trace in traces if id(trace) not in used]
        effort = world.tasks + _TASKS_PER_EXECUTOR * sum(len(script.stays) for script in world.scripts)
        self.seed = seed
        self.draws = draws or min(max(_REPLAYED_TASKS // effort, FEWEST_DRAWS), USUAL_DRAWS)
        self.choice = choose(world, seed, model)
        self.misses = misses_of(world)

    @property
    def warnings(self) -> list[str]:
        world, found = self.world, [*self._skip_warnings(), *self.choice.warnings]
        if (guessed := world.guessed_share) >= _NOTABLE / 5:
            found.append(
                f"The traces lack the node or its load for {guessed:.0%} of tasks' time, so intervals are wider."
            )
        if off := sum(abs(one.seconds - 1) > _NOTABLE for one in self.misses):
            found.append(
                f"With nothing changed, {counted(off, 'run')} would replay over {_NOTABLE:.0%} off the record. "
                "That is taken out of the figures, and widens their intervals."
            )
        if any(site.machine.is_elastic for site in world.sites):
            found.append("No autoscaler is simulated: its nodes exist only around the times when a trace saw them.")
        return found

    def fates(self, scenario: Scenario, draws: int, batch: int = 0) -> list[list[Fate]]:
        """Each batch has guesses of its own."""
        return drawn(self.world, self.choice, scenario, draws, 2 * self.seed + batch)

    def outcome(self, scenario: Scenario) -> Outcome:
        tally = Tally(self.world, self.misses, fates := self.fates(scenario, self.draws))
        warnings = self._limits(scenario, [fate for draw in fates for fate in draw])
        return Outcome(
            name=scenario.name, overall=tally.overall(), jobs=tally.jobs(), runs=tally.runs(), warnings=warnings
        )

    def rival_outcome(self, scenario: Scenario) -> Outcome:
        try:
            return self.outcome(scenario)
        except StuckError as error:
            return Outcome(name=scenario.name, overall=None, jobs=[], runs=[], warnings=[f"{error}."])

    def _skip_warnings(self) -> Iterator[str]:
        total = counted(len(self.skipped) + len(self.world.scripts), "run")
        for reason in dict.fromkeys(run.reason for run in self.skipped):
            runs = [printable(f"{run.namespace}/{run.name}", 100) for run in self.skipped if run.reason == reason]
            rest = f" and {len(runs) - _MAX_NAMED_RUNS} more" if len(runs) > _MAX_NAMED_RUNS else ""
            yield f"Skipped {len(runs)} of {total}, because {reason}: {', '.join(runs[:_MAX_NAMED_RUNS])}{rest}."

    def _limits(self, scenario: Scenario, fates: Sequence[Fate]) -> list[str]:
        found, traces = [], [script.trace for script in self.world.scripts]
        guessed = sum(fate.guessed_executors for fate in fates) / max(sum(fate.executors for fate in fates), 1)
        if guessed >= _NOTABLE:
            found.append(
                f"{guessed:.0%} of executors start where no trace saw the load at that time, so it was guessed."
            )
        if scenario.policies and (uncovered := sum(scenario.policy_for(trace) is DEFAULT_POLICY for trace in traces)):
            found.append(f"No policy covers {uncovered} of {counted(len(traces), 'run')}, so those are only observed.")
        if scenario.nodes and scenario.nodes < self.world.nodes:
            found.append("The other pods of the nodes that are taken away are not put on those that remain.")
        if scenario.nodes and any(trace.circumstances.resilience.is_dynamic for trace in traces):
            found.append(
                "Under dynamic allocation, a run asks for the executors that it had, whatever the cluster's size."
            )
        return found
