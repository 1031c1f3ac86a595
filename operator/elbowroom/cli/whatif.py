"""`elbowroom whatif`: how long a run would have taken, had something been different."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.breakdown.time import measurement_caveats, signed_duration
from elbowroom.analysis.finding import INTERFERENCE, Diagnosis
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.tasks import TaskResource, task_table
from elbowroom.cli.options import LogArgument, error_prefix, parse_count, parse_option, parse_speed, split_values
from elbowroom.cli.output import OutputFormat, OutputOption, application_json, print_json, print_table, run_heading
from elbowroom.errors import InputError
from elbowroom.prediction.whatif import Scenario, ScenarioResult, WhatIf
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

# MERGED: Prints the outcomes of `elbowroom whatif` for people.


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


_MOST_COUNTS = 100

Speed = Annotated[str | None, typer.Option(metavar="SPEED", help="2 is twice as fast, and 0.5 half as fast.")]


def whatif(
    log: LogArgument,
    cores: Annotated[list[str] | None, typer.Option(metavar="N[,N...]", help="Executor cores in all.")] = None,
    executors: Annotated[list[str] | None, typer.Option(metavar="N[,N...]", help="Executors of the same size.")] = None,
    cpu: Speed = None,
    disk: Speed = None,
    network: Speed = None,
    cached_input: Annotated[bool, typer.Option("--cached-input", help="The input is in memory.")] = False,
    no_skew: Annotated[bool, typer.Option("--no-skew", help="Each stage's data is spread evenly.")] = False,
    no_interference: Annotated[bool, typer.Option("--no-interference", help="No neighbour slows it.")] = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Replay a run with changes, which combine. With none, try each of the usual ones."""

    counts = _counts(cores, executors)
    typed = {TaskResource.CPU: cpu, TaskResource.DISK: disk, TaskResource.NETWORK: network}
    speeds = {key: parse_option(f"--{key}", parse_speed, text) for key, text in typed.items() if text is not None}
    change = Scenario(speeds=speeds, cached_input=cached_input, no_skew=no_skew, no_interference=no_interference)
    is_survey = not counts and change == Scenario()
    run = read_run(log)
    found = (
        interference_findings(run, find_slowdowns(run, load_detector(), {}, {}))
        if is_survey or no_interference
        else Diagnosis([])
    )
    periods = [period for one in found.findings if one.reason in INTERFERENCE for period in one.periods]
    with error_prefix(log):
        model = WhatIf(work := task_table(run), periods)
        totals = [count * (model.executor_cores if executors else 1) for count in counts]
        asked = [msgspec.structs.replace(change, cores=total) for total in totals] or [change]
        outcomes = list(map(model.outcome, model.usual_changes() if is_survey else asked))
    notes = measurement_caveats(work) + [
        f"Cannot tell whether neighbours slowed it: {why}." for why in [found.inconclusive] if why
    ]
    if output is OutputFormat.JSON:
        measured = {"cores": model.cores, "taskSpanSeconds": round(work.span, 3)}
        application = application_json(run) | measured
        print_json({"application": application, "outcomes": msgspec.to_builtins(outcomes), "unmeasured": notes})
    else:
        print(f"{run_heading(run)} on {counted(model.cores, 'core')}\n")
        print_outcomes(run, outcomes, notes)


def _counts(cores: list[str] | None, executors: list[str] | None) -> list[int]:
    if cores and executors:
        raise InputError("give --cores, which counts those of all executors, or --executors, but not both")
    option, values = ("--cores", cores) if cores else ("--executors", executors)
    if len(parts := split_values(option, values)) > _MOST_COUNTS:
        raise InputError(f"{option} takes at most {_MOST_COUNTS} values")
    return [parse_option(option, parse_count, part) for part in parts]
