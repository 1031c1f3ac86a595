"""`elbowroom simulate`: what another policy or cluster would have done to the recorded runs."""

import contextlib
import gc
import io
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
import yaml
from msgspec.structs import replace

from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import SparkPolicy
from elbowroom.cli.files import UNNAMED, manifest_of, read_policies
from elbowroom.cli.options import SinceOption, error_prefix, parse_since
from elbowroom.cli.output import OutputFormat, OutputOption, format_timestamp, paragraph, print_json, print_section
from elbowroom.cli.simulate_plot import check_plot_path, draw_plot
from elbowroom.cli.traces import read_traces
from elbowroom.errors import InputError
from elbowroom.simulation.experiment import Experiment, ScenarioReport
from elbowroom.simulation.options import (
    MAX_NODES,
    MAX_REPLICATIONS,
    MIN_REPLICATIONS,
    QueueDiscipline,
    ScoringStrategy,
    SearchGoal,
    SlowdownModelKind,
)
from elbowroom.simulation.policy_search import search_policy as find_best
from elbowroom.simulation.results import Statistic, Statistics
from elbowroom.simulation.scenario import SimulationScenario, baseline_scenarios
from elbowroom.simulation.slowdown.selection import ModelSelection
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

# MERGED: A simulation's figures, for people.

_MOST_JOBS = 20
_HEADINGS = ["MEAN RUNTIME", "P95 RUNTIME", "MISSED DEADLINES", "CORE-HOURS", "MOVES"]
_MODELS = {
    SlowdownModelKind.SHARING: "sharing, which is untrained and is what admission expects",
    SlowdownModelKind.REPLAY: "replay, which is untrained and takes recorded times as they are",
    SlowdownModelKind.LINEAR: "linear",
    SlowdownModelKind.NEURAL: "neural",
}


def print_study(study: Experiment, outcomes: Sequence[ScenarioReport], best: dict[str, Any] | None) -> None:
    """With a best policy, the figures are comments above it, so that the whole can be saved and applied."""
    if not best:
        _print_figures(study, outcomes)
        return
    with contextlib.redirect_stdout(io.StringIO()) as figures:
        print(f"The best of {counted(best['tried'], 'setting')} for the goal {best['goal']}.")
        _print_figures(study, outcomes)
        if "eventLogs" not in best["policy"]["spec"]:
            print("This policy lets no event log be read. To keep your own settings, start from yours with --policy.")
    print(textwrap.indent(figures.getvalue(), "# ", lambda _: True).replace("# \n", "#\n"), end="")
    print(yaml.safe_dump(best["policy"], sort_keys=False), end="")


def _print_figures(study: Experiment, outcomes: Sequence[ScenarioReport]) -> None:
    (tried, *rivals), world = outcomes, study.inputs
    first, last = (format_timestamp(world.plans[at].origin)[:16] for at in (0, -1))
    what = f"{counted(len(world.plans), 'run')} of {counted(len(tried.jobs), 'job')} on {counted(world.nodes, 'node')}"
    print(paragraph(f"{what}, from {first} to {last} UTC, with {tried.name}:"))
    print_section(
        ["", "RECORDED", "SIMULATED", "90% INTERVAL", "CHANGE"], _overall(tried.overall) if tried.overall else []
    )
    if rivals:
        print_section(
            ["AGAINST THE RECORD", *_HEADINGS], [[printable(one.name, 50), *_changes(one.overall)] for one in outcomes]
        )
    rows = [[printable(f"{one.namespace}/{one.job}", 50), str(one.runs), *_changes(one)] for one in tried.jobs]
    print_section(["JOB", "RUNS", *_HEADINGS], rows, _MOST_JOBS)
    print(f"\n{paragraph(_model(study.selection))}")
    for warning in dict.fromkeys(
        [*study.warnings, *tried.warnings, *(one.warnings[0] for one in rivals if not one.overall)]
    ):
        print(paragraph(f"Warning: {warning}"))


def _overall(figures: Statistics) -> list[list[str]]:
    def row(
        name: str, figure: Statistic | None, shown: Callable[[float], str], change: Callable[[Statistic], str]
    ) -> list[str]:
        if not figure:
            return [name, "-", "-", "-", "-"]
        interval = f"{shown(figure.low)} to {shown(figure.high)}"
        return [name, shown(figure.recorded), shown(figure.simulated), interval, change(figure)]

    rows = [
        row("Mean runtime", figures.mean_seconds, format_duration, _relative),
        row("p95 runtime", figures.p95_seconds, format_duration, _relative),
        row(f"Missed deadlines (of {figures.with_deadline})", figures.missed_deadlines, _count, _absolute),
        row(
            "Core-hours", figures.core_hours, lambda hours: f"{hours:.3g}" if hours < 100 else f"{hours:.0f}", _relative
        ),
        row("Moves", figures.moves, _count, _absolute),
    ]
    gated = {"Held or queued": figures.held, "Denied, and not counted above": figures.denied}
    return rows + [row(name, one, _count, _absolute) for name, one in gated.items() if one.recorded or one.high]


def _changes(figures: Statistics | None) -> list[str]:
    if not figures:
        return ["never ends", *"-" * (len(_HEADINGS) - 1)]
    missed = _absolute(figures.missed_deadlines) if figures.with_deadline else "-"
    times = map(_relative, (figures.mean_seconds, figures.p95_seconds))
    return [*times, missed, _relative(figures.core_hours), _absolute(figures.moves)]


def _relative(figure: Statistic | None) -> str:
    if not figure:
        return "denied"
    middle, low, high = (round(100 * share) for share in figure.relative)
    return f"{middle:+}% ({low:+} to {high:+})" if low != high else f"{middle:+}%"


def _absolute(figure: Statistic) -> str:
    middle, low, high = (
        f"{round(one - figure.recorded, 1) + 0:+g}" for one in (figure.simulated, figure.low, figure.high)
    )
    return f"{middle} ({low} to {high})" if low != high else middle


def _count(number: float) -> str:
    return f"{round(number, 1):g}"


def _model(choice: ModelSelection) -> str:
    errors = ", ".join(f"{name} {error:.1%}" for name, error in sorted(choice.errors.items(), key=lambda pair: pair[1]))
    how = f"Errors on held-out runs: {errors}." if errors else "Too few runs are alike to compare the models."
    return f"Model of slowdowns: {_MODELS[choice.model]}. {how}"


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
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Replay recorded runs under another policy or on another cluster, and say what would change."""

    if goal and not search:
        raise InputError("--goal is for --search")
    with error_prefix(str(plot)):
        check_plot_path(plot)
    with error_prefix(str(policy)):
        policies = read_policies(policy) if policy else None
        start = _to_search_from(policies) if search else None
    study = Experiment(read_traces(traces, parse_since(since, time.time()) if since else 0), seed, draws, model)
    gc.freeze()  # Or each collection would go through every recorded task again.
    scenario = SimulationScenario(policies=policies, scheduler=placement, queue=admission, nodes=nodes)
    found = find_best(study, scenario, start, goal or SearchGoal.MEAN) if start else None
    if found:
        scenario = replace(scenario, policies=(found.policy,))
    outcomes = [study.report(scenario), *map(study.baseline_report, baseline_scenarios(scenario) if rivals else ())]
    best = (
        {"goal": goal or SearchGoal.MEAN, "tried": found.tried, "policy": manifest_of(found.policy)} if found else None
    )
    if output is OutputFormat.JSON:
        print_json(_document(study, outcomes) | ({"search": best} if best else {}))
    else:
        print_study(study, outcomes, best)
    if plot:
        with error_prefix(str(plot)):
            draw_plot(plot, study, outcomes)


def _to_search_from(policies: "tuple[SparkPolicy, ...] | None") -> "SparkPolicy":

    if policies and len(policies) > 1:
        raise InputError(f"holds {len(policies)} SparkPolicies, and --search starts from one")
    return policies[0] if policies else SparkPolicy(metadata=ObjectMeta(name=UNNAMED))


def _document(study: "Experiment", outcomes: "list[ScenarioReport]") -> dict[str, Any]:

    world, choice, (tried, *rivals) = study.inputs, study.selection, msgspec.to_builtins(outcomes)
    return {
        "traces": {
            "runs": len(world.plans),
            "tasks": world.tasks,
            "nodes": world.nodes,
            "executorsByPolicy": choice.treatments,
            "unrecordedShare": round(world.imputed_share, 3),
            "skipped": msgspec.to_builtins(study.skipped),
        },
        "model": {
            "name": choice.model,
            "identified": choice.is_identified,
            "heldOutErrors": {name: round(error, 4) for name, error in choice.errors.items()},
        },
        "seed": study.seed,
        "draws": study.replications,
        **tried,
        "warnings": [*study.warnings, *tried["warnings"]],
        "rivals": [{key: one[key] for key in ("name", "overall", "warnings")} for one in rivals],
    }
