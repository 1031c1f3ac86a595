"""`elbowroom bottlenecks`: shows from an event log where a run's time went."""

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
from elbowroom.cli.output import (
    MIN_SHOWN_SECONDS,
    OutputFormat,
    OutputOption,
    abbreviate,
    application_json,
    print_json,
    print_notes,
    print_section,
    print_verdict,
    stage_label,
    warn,
)
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

_MAX_STAGES = 15
_STAGE_HEADERS = ["STAGE", "TASKS", "DURATION", "CPU", "DISK", "NETWORK", "BOTTLENECK", "CRITICAL PATH", "NAME"]


def bottlenecks(log: LogArgument, output: OutputOption = OutputFormat.TEXT) -> None:
    """A stage's CPU, DISK and NETWORK are its tasks' time on that resource, spread evenly over the cores. The command
    also lists straggler tasks by cause.

    Examples:
      elbowroom bottlenecks /mnt/spark-events/spark-4f1c.zstd
    """
    run = read_run(log, on_skip=warn)
    with error_prefix(log):
        breakdown = break_down(task_table(run))
    if output is OutputFormat.JSON:
        print_json({"application": application_json(run), **msgspec.to_builtins(breakdown)})
    else:
        _print_breakdown(run, breakdown)


def _print_breakdown(run: Run, breakdown: RunBreakdown) -> None:
    longest = sorted(breakdown.stages, key=lambda stage: -stage.seconds)[:_MAX_STAGES]
    print_verdict(_verdict(run, longest[0]), run)
    wall_time = label_wall_time(breakdown.wall_seconds)
    print_section(["WALL TIME", "DURATION", "SHARE OF RUNTIME"], _duration_rows(wall_time, run.seconds))
    in_order = sorted(longest, key=lambda stage: (stage.id, stage.attempt))
    print_section(_STAGE_HEADERS, list(map(_stage_row, in_order)))
    if hidden := len(breakdown.stages) - len(longest):
        print(f"{counted(hidden, 'shorter stage')} not shown. Use -o json to see all.")
    savings = {COMPONENT_LABELS[component]: seconds for component, seconds in breakdown.blocked_seconds.items()}
    print_section(["IF TASKS SPENT NO TIME ON", "TIME SAVED", "SHARE OF RUNTIME"], _duration_rows(savings, run.seconds))
    stragglers = [
        [CAUSE_LABELS[group.cause], str(group.tasks), format_duration(group.excess_seconds), abbreviate(group.stages)]
        for group in breakdown.stragglers
        if group.excess_seconds > MIN_SHOWN_SECONDS
    ]
    print_section(["STRAGGLER CAUSE", "TASKS", "EXTRA TASK TIME", "STAGES"], stragglers)
    print_notes(breakdown.unmeasured)


def _verdict(run: Run, longest: StageBreakdown) -> str:
    stage = f"stage {stage_label(longest.id, longest.attempt)} ({format_duration(longest.seconds)})"
    bottleneck = f"is {_bottleneck(longest)}-bound" if longest.bottleneck else "has no known bottleneck"
    return f"The run took {format_duration(run.seconds)}. The longest stage, {stage}, {bottleneck}."


def _duration_rows(durations: dict[str, float], runtime: float) -> list[list[str]]:
    return [
        [label, format_duration(seconds), f"{seconds / runtime:.0%}" if runtime else "-"]
        for label, seconds in durations.items()
        if seconds > MIN_SHOWN_SECONDS
    ]


def _stage_row(stage: StageBreakdown) -> list[str]:
    return [
        stage_label(stage.id, stage.attempt),
        str(stage.tasks),
        format_duration(stage.seconds),
        *(format_duration(stage.ideal_seconds[resource]) for resource in TaskResource),
        _bottleneck(stage),
        "yes" if stage.is_critical else "no",
        printable(stage.description, 80),
    ]


def _bottleneck(stage: StageBreakdown) -> str:
    return (stage.bottleneck or "unknown").replace("cpu", "CPU")
