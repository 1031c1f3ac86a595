"""`elbowroom bottlenecks`: where a run's time went, from its event log."""

import msgspec

from elbowroom.analysis.breakdown.time import (
    CAUSE_LABELS,
    COMPONENT_LABELS,
    RunBreakdown,
    StageBreakdown,
    break_down,
    label_wall_time,
)
from elbowroom.analysis.tasks import TaskResource, task_table
from elbowroom.cli.options import LogArgument, error_prefix
from elbowroom.cli.output import OutputFormat, OutputOption, application_json, print_json, print_section, run_heading
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

# MERGED: Prints the account of `elbowroom bottlenecks` for people.

_MOST_STAGES = 15
_MOST_NAMED = 6
_LEAST_SECONDS = 0.5  # Less is shown as 0s.


def print_account(account: RunBreakdown) -> None:
    print_section(["WALL TIME", ""], _durations(label_wall_time(account.wall_seconds)))
    longest = sorted(account.stages, key=lambda stage: -stage.seconds)[:_MOST_STAGES]
    print_section(
        ["STAGE", "TASKS", "TOOK", "IDEAL CPU", "DISK", "NETWORK", "BOUND BY", "CRITICAL", "NAME"],
        [_stage_row(stage) for stage in sorted(longest, key=lambda stage: (stage.id, stage.attempt))],
    )
    if rest := len(account.stages) - len(longest):
        print(f"And {counted(rest, 'shorter stage')}, which -o json lists.")
    print_section(
        ["WITHOUT", "IT WOULD SAVE"],
        _durations({COMPONENT_LABELS[key]: one for key, one in account.blocked_seconds.items()}),
    )
    stragglers = [
        [CAUSE_LABELS[one.cause], str(one.tasks), format_duration(one.excess_seconds), _some(one.stages)]
        for one in account.stragglers
        if one.excess_seconds > _LEAST_SECONDS
    ]
    print_section(["STRAGGLERS FROM", "TASKS", "EXTRA TASK TIME", "STAGES"], stragglers)
    if account.unmeasured:
        print("", *map(printable, account.unmeasured), sep="\n")


def _durations(seconds: dict[str, float]) -> list[list[str]]:
    return [[name, format_duration(spent)] for name, spent in seconds.items() if spent > _LEAST_SECONDS]


def _stage_row(stage: StageBreakdown) -> list[str]:
    return [
        f"{stage.id}.{stage.attempt}" if stage.attempt else str(stage.id),
        str(stage.tasks),
        format_duration(stage.seconds),
        *(format_duration(stage.ideal_seconds[resource]) for resource in TaskResource),
        stage.bottleneck or "not known",
        "yes" if stage.is_critical else "no",
        printable(stage.name, 40),
    ]


def _some(stages: list[int]) -> str:
    return ", ".join(map(str, stages[:_MOST_NAMED])) + (", ..." if len(stages) > _MOST_NAMED else "")


def bottlenecks(log: LogArgument, output: OutputOption = OutputFormat.TEXT) -> None:
    """Account for a run's time, and say what bound each stage."""

    run = read_run(log)
    with error_prefix(log):
        account = break_down(task_table(run))
    if output is OutputFormat.JSON:
        print_json({"application": application_json(run), **msgspec.to_builtins(account)})
    else:
        print(run_heading(run))
        print_account(account)
