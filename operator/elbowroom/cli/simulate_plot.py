"""A simulation's changes and their intervals, as a picture. It needs the `simulate` extra."""

import importlib.util
import io
import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib import figure, rc_context

from elbowroom.cli.files import write_atomically
from elbowroom.errors import InputError
from elbowroom.simulation.experiment import Experiment, ScenarioReport
from elbowroom.simulation.results import Statistic, Statistics
from elbowroom.text import printable

_FORMATS = ("png", "svg", "pdf")
_MOST_JOBS = 15
_BETTER, _WORSE, _UNSURE = "#1a7f64", "#c2410c", "#6b7280"
_PANELS = (  # A title, a field, and whether the change is shown in percent.
    ("Mean runtime, %", "mean_seconds", True),
    ("p95 runtime, %", "p95_seconds", True),
    ("Missed deadlines", "missed_deadlines", False),
    ("Core-hours, %", "core_hours", True),
    ("Moves", "moves", False),
)


def check_plot_path(path: Path | None) -> None:
    """Before the simulation, which may take minutes."""
    if path and path.suffix.lower()[1:] not in _FORMATS:
        raise InputError("a plot's name must end in .png, .svg or .pdf")
    if path and not path.parent.is_dir():
        raise InputError("cannot be written: its folder does not exist")
    if path and not importlib.util.find_spec("matplotlib"):
        raise InputError("a plot needs Elbowroom's `simulate` extra")


def draw_plot(path: Path, study: Experiment, outcomes: Sequence[ScenarioReport]) -> None:

    tried, *rivals = outcomes
    rows: list[tuple[str, Statistics | None]] = [
        ("all runs", tried.overall),
        *((one.name, one.overall) for one in rivals),
    ]
    rows += [(f"job {one.namespace}/{one.job}", one) for one in tried.jobs[:_MOST_JOBS]]
    # Names are not formulas, and one with a letter that the font lacks is no cause for a warning.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        page = figure.Figure(figsize=(13, 1.7 + 0.32 * len(rows)), layout="constrained")
        panels = page.subplots(1, len(_PANELS), sharey=True)
        for panel, (title, field, is_relative) in zip(panels, _PANELS, strict=True):
            panel.set_title(title, fontsize=10)
            panel.axvline(0, color="black", linewidth=0.8)
            panel.spines[["top", "right"]].set_visible(False)
            for height, (_, figures) in enumerate(rows):
                if figures and (one := getattr(figures, field)):
                    middle, low, high = _change(one, is_relative=is_relative)
                    colour = _UNSURE if field == "moves" or low <= 0 <= high else _BETTER if high < 0 else _WORSE
                    panel.errorbar(
                        middle, height, xerr=[[middle - low], [high - middle]], fmt="o", color=colour, capsize=3
                    )
            left, right = panel.get_xlim()
            panel.set_xlim(min(left, -1), max(right, 1))
        panels[0].set_yticks(range(len(rows)), [printable(name, 45) for name, _ in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        page.suptitle(f"With {printable(tried.name, 100)}: change from the record, and 90% intervals")
        caveat = "" if study.selection.is_identified else " The traces do not identify it, so the intervals are wide."
        page.supxlabel(f"Model of slowdowns: {study.selection.model}.{caveat}", fontsize=9)
        page.savefig(picture := io.BytesIO(), format=path.suffix.lower()[1:], dpi=110)
    write_atomically(path, picture.getvalue())


def _change(figure: Statistic, *, is_relative: bool) -> list[float]:
    if is_relative:
        return [100 * share for share in figure.relative]
    return [value - figure.recorded for value in (figure.simulated, figure.low, figure.high)]
