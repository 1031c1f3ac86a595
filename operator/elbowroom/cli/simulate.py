"""`elbowroom simulate`: what another policy or cluster would have done to the recorded runs."""

import gc
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from elbowroom.cli.options import SinceOption, naming
from elbowroom.cli.output import Format, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.simulation.options import (
    MAX_NODES,
    MAX_REPLICATIONS,
    MIN_REPLICATIONS,
    QueueDiscipline,
    ScoringStrategy,
    SearchGoal,
    SlowdownModelKind,
)

if TYPE_CHECKING:
    from elbowroom.api.policy import SparkPolicy
    from elbowroom.simulation.experiment import Experiment, ScenarioReport


def _choice(text: str, default: str) -> Any:
    return typer.Option(case_sensitive=False, help=text, show_default=default)


def simulate(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACES", help="What `elbowroom export` wrote.")],
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The SparkPolicies to try.", show_default="as recorded")
    ] = None,
    since: SinceOption = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, max=MAX_NODES, help="The cluster's size.", show_default="as recorded")
    ] = None,
    placement: Annotated[ScoringStrategy | None, _choice("How the scheduler chooses a node.", "as recorded")] = None,
    admission: Annotated[QueueDiscipline | None, _choice("A queue that waits for room.", "none")] = None,
    rivals: Annotated[bool, typer.Option("--rivals", help="Also try every placement and admission, alone.")] = False,
    search: Annotated[bool, typer.Option("--search", help="Try the policy's settings, and print the best.")] = False,
    goal: Annotated[SearchGoal | None, _choice("What --search makes smallest.", "mean")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the changes: .png, .svg or .pdf.")] = None,
    model: Annotated[SlowdownModelKind | None, _choice("Of slowdowns.", "the best on held-out runs")] = None,
    draws: Annotated[
        int | None,
        typer.Option(
            min=MIN_REPLICATIONS, max=MAX_REPLICATIONS, help="Replays of each.", show_default="19, or fewer if large"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="The same seed gives the same result.")] = 0,
    output: OutputOption = Format.TEXT,
) -> None:
    """Replay recorded runs under another policy or on another cluster, and say what would change."""
    from msgspec.structs import replace

    from elbowroom.cli import simulate_plot, simulate_text
    from elbowroom.cli.backfilling.choices import parse_since
    from elbowroom.cli.traces.files import read_traces
    from elbowroom.cli.traces.policies import manifest_of, read_policies
    from elbowroom.simulation.experiment import Experiment
    from elbowroom.simulation.policy_search import search_policy as find_best
    from elbowroom.simulation.scenario import SimulationScenario, baseline_scenarios

    if goal and not search:
        raise InputError("--goal is for --search")
    with naming(str(plot)):
        simulate_plot.check(plot)
    with naming(str(policy)):
        policies = read_policies(policy) if policy else None
        start = _to_search_from(policies) if search else None
    study = Experiment(read_traces(traces, parse_since(since, time.time()) if since else 0), seed, draws, model)
    gc.freeze()  # Or each collection would go through every recorded task again.
    scenario = SimulationScenario(policies=policies, scheduler=placement, queue=admission, nodes=nodes)
    found = find_best(study, scenario, start, goal or SearchGoal.MEAN) if start else None
    if found:
        scenario = replace(scenario, policies=(found.policy,))
    outcomes = [study.outcome(scenario), *map(study.rival_outcome, baseline_scenarios(scenario) if rivals else ())]
    best = (
        {"goal": goal or SearchGoal.MEAN, "tried": found.tried, "policy": manifest_of(found.policy)} if found else None
    )
    if output is Format.JSON:
        print_json(_document(study, outcomes) | ({"search": best} if best else {}))
    else:
        simulate_text.print_study(study, outcomes, best)
    if plot:
        with naming(str(plot)):
            simulate_plot.draw(plot, study, outcomes)


def _to_search_from(policies: "tuple[SparkPolicy, ...] | None") -> "SparkPolicy":
    from elbowroom.api.meta import ObjectMeta
    from elbowroom.api.policy import SparkPolicy
    from elbowroom.cli.traces.policies import UNNAMED

    if policies and len(policies) > 1:
        raise InputError(f"holds {len(policies)} SparkPolicies, and --search starts from one")
    return policies[0] if policies else SparkPolicy(metadata=ObjectMeta(name=UNNAMED))


def _document(study: "Experiment", outcomes: "list[ScenarioReport]") -> dict[str, Any]:
    import msgspec

    world, choice, (tried, *rivals) = study.world, study.choice, msgspec.to_builtins(outcomes)
    return {
        "traces": {
            "runs": len(world.scripts),
            "tasks": world.tasks,
            "nodes": world.nodes,
            "executorsByPolicy": choice.policies,
            "unrecordedShare": round(world.guessed_share, 3),
            "skipped": msgspec.to_builtins(study.skipped),
        },
        "model": {
            "name": choice.model,
            "identified": choice.is_identified,
            "heldOutErrors": {name: round(error, 4) for name, error in choice.errors.items()},
        },
        "seed": study.seed,
        "draws": study.draws,
        **tried,
        "warnings": [*study.warnings, *tried["warnings"]],
        "rivals": [{key: one[key] for key in ("name", "overall", "warnings")} for one in rivals],
    }
