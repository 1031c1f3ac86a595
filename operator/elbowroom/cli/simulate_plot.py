"""Plots a simulation's changes with their intervals. It needs matplotlib, from the `simulate` extra."""

import importlib.util
import io
import warnings
from collections.abc import Sequence
from pathlib import Path

from elbowroom.cli.files import write_atomically
from elbowroom.errors import InputError
from elbowroom.simulation.experiment import Experiment, ScenarioReport
from elbowroom.simulation.results import Statistic, Statistics
from elbowroom.text import printable

_FORMATS = ("png", "svg", "pdf")
_MAX_JOBS = 15
_BETTER, _WORSE, _NEUTRAL = "#1a7f64", "#c2410c", "#6b7280"
_PANELS = (  # The title, the field of Statistics, and whether the change is a percentage.
    ("Mean runtime, %", "mean_seconds", True),
    ("p95 runtime, %", "p95_seconds", True),
    ("Missed deadlines", "missed_deadlines", False),
    ("Core-hours, %", "core_hours", True),
    ("Moves", "moves", False),
)


def check_plot_path(path: Path) -> None:
    """Raises InputError if no plot could be written. Call it before the simulation, which can take minutes."""
    if path.suffix.lower()[1:] not in _FORMATS:
        raise InputError("a plot's name must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InputError("cannot be written: its directory does not exist")
    if not importlib.util.find_spec("matplotlib"):
        raise InputError("a plot needs Elbowroom's `simulate` extra")


def draw_plot(path: Path, experiment: Experiment, reports: Sequence[ScenarioReport]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    report, *baselines = reports
    rows: list[tuple[str, Statistics | None]] = [("all runs", report.overall)]
    rows += [(baseline.name, baseline.overall) for baseline in baselines]
    rows += [(f"job {job.namespace}/{job.job}", job) for job in report.jobs[:_MAX_JOBS]]
    # A job's name must not be parsed as a formula, nor cause a warning if the font lacks one of its letters.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(13, 1.7 + 0.32 * len(rows)), layout="constrained")
        panels = figure.subplots(1, len(_PANELS), sharey=True)
        for panel, (title, field, is_relative) in zip(panels, _PANELS, strict=True):
            panel.set_title(title, fontsize=10)
            panel.axvline(0, color="black", linewidth=0.8)
            panel.spines[["top", "right"]].set_visible(False)
            for y, (_, statistics) in enumerate(rows):
                if statistics and (statistic := getattr(statistics, field)):
                    change, low, high = _change(statistic, is_relative=is_relative)
                    color = _NEUTRAL if field == "moves" or low <= 0 <= high else _BETTER if high < 0 else _WORSE
                    panel.errorbar(change, y, xerr=[[change - low], [high - change]], fmt="o", color=color, capsize=3)
            left, right = panel.get_xlim()
            panel.set_xlim(min(left, -1), max(right, 1))
        panels[0].set_yticks(range(len(rows)), [printable(name, 45) for name, _ in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        figure.suptitle(f"With {printable(report.name, 100)}: change from the recorded runs, with 90% intervals")
        selection = experiment.selection
        caveat = "" if selection.is_identified else " The traces do not identify it, so the intervals are wide."
        figure.supxlabel(f"Slowdown model: {selection.model}.{caveat}", fontsize=9)
        figure.savefig(image := io.BytesIO(), format=path.suffix.lower()[1:], dpi=110)
    write_atomically(path, image.getvalue())


def _change(statistic: Statistic, *, is_relative: bool) -> list[float]:
    """The simulated change from the recorded value, and the low and high ends of its interval."""
    if is_relative:
        return [100 * share for share in statistic.relative]
    return [value - statistic.recorded for value in (statistic.simulated, statistic.low, statistic.high)]
