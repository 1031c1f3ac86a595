"""Leaves one policy out: learns from the others' runs, and predicts each of its runs from each of theirs."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.simulation.experiment import DEFAULT_REPLICATIONS, replay_biases, run_replications
from elbowroom.simulation.input_model import InputModel, build_input_model
from elbowroom.simulation.options import SlowdownModelKind
from elbowroom.simulation.results import ResultTable, Statistic
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.slowdown.model import NO_SLOWDOWN
from elbowroom.simulation.slowdown.selection import ModelSelection, select_model
from elbowroom.simulation.trace import Trace

MIN_CHANGE = 0.2  # Two real runs that differ by less may differ by noise alone.


class PolicyRun(Struct, frozen=True):
    """One scene under one policy."""

    scene: str
    policy: str
    traces: list[Trace]

    @property
    def seconds(self) -> float:
        """From first task to last."""
        return fmean(
            max(one.completed for one in trace.stages) - min(min(one.launched) for one in trace.stages)
            for trace in self.traces
        )


class Pair(Struct, frozen=True):
    source: PolicyRun
    target: PolicyRun
    model: SlowdownModelKind
    simulated: Statistic
    replayed: float
    whole: float  # Simulated, from arrival to end.

    @property
    def whole_error(self) -> float:
        real = fmean(trace.environment.held_seconds + trace.ended for trace in self.target.traces)
        return abs(self.whole / real - 1)

    @property
    def is_changed(self) -> bool:
        return abs(self.source.seconds / self.target.seconds - 1) > MIN_CHANGE

    @property
    def errors(self) -> tuple[float, ...]:
        """Of the simulator, of copying the source run, and of plain replay."""
        predictions = self.simulated.simulated, self.source.seconds, self.replayed
        return tuple(abs(one / self.target.seconds - 1) for one in predictions)


def pairs_of(
    runs: Sequence[PolicyRun], scenarios: dict[str, SimulationScenario], only: SlowdownModelKind | None = None
) -> Iterator[Pair]:
    for policy, scenario in scenarios.items():
        others = [one for one in runs if one.policy != policy]
        choice = select_model(build_input_model([trace for one in others for trace in one.traces]), only=only)
        plain = replace(choice, slowdown=NO_SLOWDOWN, relative_std=0, noise_std=0)
        for target in (one for one in runs if one.policy == policy):
            for source in (one for one in others if one.scene == target.scene):
                # A policy's own coin is an input to it, and is tossed from the application's uid.
                traces = zip(source.traces, target.traces, strict=True)
                world = build_input_model([replace(trace, uid=theirs.uid) for trace, theirs in traces])
                (span, whole), (replayed, _) = (_times(world, one, scenario) for one in (choice, plain))
                yield Pair(source, target, choice.model, span, replayed.simulated, whole.simulated)


def _times(world: InputModel, choice: ModelSelection, scenario: SimulationScenario) -> tuple[Statistic, Statistic]:
    tally = ResultTable(world, replay_biases(world), run_replications(world, choice, scenario, DEFAULT_REPLICATIONS, 0))
    span, whole = tally.mean_task_span(), tally.overall().mean_seconds
    assert span and whole
    return span, whole
