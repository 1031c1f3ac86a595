"""Prints the outcomes of `elbowroom whatif` for people."""

from collections.abc import Sequence

from elbowroom.analysis.breakdown.time import signed_duration
from elbowroom.analysis.tasks import TaskResource
from elbowroom.cli.output import print_table
from elbowroom.prediction.whatif import Scenario, ScenarioResult
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration


def print_outcomes(run: Run, outcomes: Sequence[ScenarioResult], notes: Sequence[str]) -> None:
    rows = [
        [_told(one.change), format_duration(one.seconds), signed_duration(one.seconds - run.seconds)]
        for one in outcomes
    ]
    print_table(["WITH", "IT WOULD TAKE", "DIFFERENCE"], rows)
    if notes:
        print("", *map(printable, notes), sep="\n")


def _told(change: Scenario) -> str:
    parts = [counted(change.cores, "core")] if change.cores else []
    parts += [f"{'CPU' if key is TaskResource.CPU else key} {speed:g}x as fast" for key, speed in change.speeds.items()]
    switches = {
        "input cached": change.cached_input,
        "no skew": change.no_skew,
        "no interference": change.no_interference,
    }
    return ", ".join(parts + [name for name, is_on in switches.items() if is_on])
