"""A simulation's figures, for people."""

import contextlib
import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from elbowroom.cli.output import format_moment, paragraph, print_section
from elbowroom.simulation.experiment import Experiment, ScenarioReport
from elbowroom.simulation.options import SlowdownModelKind
from elbowroom.simulation.results import Statistic, Statistics
from elbowroom.simulation.slowdown.selection import ModelSelection
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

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
    (tried, *rivals), world = outcomes, study.world
    first, last = (format_moment(world.scripts[at].origin)[:16] for at in (0, -1))
    what = (
        f"{counted(len(world.scripts), 'run')} of {counted(len(tried.jobs), 'job')} on {counted(world.nodes, 'node')}"
    )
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
    print(f"\n{paragraph(_model(study.choice))}")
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
