"""`elbowroom compare`: what differs between two runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.breakdown.time import label_wall_time, signed_duration
from elbowroom.analysis.comparison.runs import RunComparison, RunTotals, StagePair, StageTotals, compare_runs
from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import Finding
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    application_json,
    paragraph,
    print_json,
    print_section,
    run_heading,
)
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration, format_size

# MERGED: Prints the comparison of `elbowroom compare` for people.

_MOST_STAGES = 10
_MOST_SETTINGS = 40
_ALIKE = 0.05  # Repeats of one run differ by about as much.
_LEAST_SECONDS = 1.0

Shown = Callable[[float], str]


def print_comparison(runs: tuple[Run, Run], comparison: RunComparison, findings: Sequence[Sequence[Finding]]) -> None:
    for letter, run in zip("AB", runs, strict=True):
        print(f"{letter}: {run_heading(run)}{_state(run)}")
    print(f"\n{_verdict(*runs)}")
    for letter, found in zip("BA", reversed(findings), strict=True):
        for one in found:
            print("", paragraph(f"In {letter}, {one.reason}: {one.message}"), sep="\n")
    print_section(["WHAT DIFFERS", "A", "B", "B / A"], list(_total_rows(comparison.before, comparison.after)))
    stages = [pair for pair in comparison.stages if abs(pair.added_seconds) >= _LEAST_SECONDS]
    print_section(
        ["STAGE IN A", "IN B", "TIME", "TASKS", "READ", "LONGEST TASK", "NAME"],
        [*map(_stage_row, stages)],
        _MOST_STAGES,
    )
    settings = [
        [
            printable(one.name, 80),
            *("unset" if value is None else printable(value, 60) for value in (one.before, one.after)),
        ]
        for one in comparison.settings
    ]
    print_section(["SETTING", "A", "B"], settings, _MOST_SETTINGS)


def _state(run: Run) -> str:
    if has_failed(run, PodEvidence()):
        return ", failed"
    return f", partial: {printable(run.partial_reason)}" if run.partial_reason else ""


def _verdict(before: Run, after: Run) -> str:
    added = after.seconds - before.seconds
    if abs(added) < max(_ALIKE * before.seconds, _LEAST_SECONDS):
        return "They took about as long."
    return f"B took {format_duration(abs(added))} {'more' if added > 0 else 'less'} than A."


def _total_rows(before: RunTotals, after: RunTotals) -> Iterator[list[str]]:
    earlier, later = _amounts(before), _amounts(after)
    for name, (_, show) in (earlier | later).items():
        one, other = (amounts.get(name, (0, show))[0] for amounts in (earlier, later))
        noise = 0 if show is _count else max(_ALIKE * one, _LEAST_SECONDS)
        if abs(other - one) > noise:
            yield [printable(name, 60), show(one), show(other), f"{other / one:,.2f}" if one else "-"]


def _amounts(totals: RunTotals) -> dict[str, tuple[float, Shown]]:
    wall = label_wall_time(totals.wall_seconds) if totals.wall_seconds else {}
    times = {f"wall time {name}": seconds for name, seconds in wall.items()} | {
        "task time": totals.task_seconds,
        "CPU time": totals.cpu_seconds,
        "garbage collection": totals.gc_seconds,
        "waiting for shuffle blocks": totals.fetch_wait_seconds,
    }
    sizes = {
        "input": totals.input_bytes,
        "shuffled": totals.shuffle_bytes,
        "spilled": totals.spill_bytes,
        "output": totals.output_bytes,
    }
    counts = {
        "input records": totals.input_records,
        "input files": totals.input_files,
        "cores": totals.cores,
        "executors": totals.executors,
        "stages": totals.stages,
        "tasks": totals.tasks,
        "failed tasks": totals.failed_tasks,
    } | totals.joins
    kinds = (times, format_duration), (sizes, _size), (counts, _count)
    return {name: (amount, show) for amounts, show in kinds for name, amount in amounts.items()}


def _stage_row(pair: StagePair) -> list[str]:
    def both(show: Callable[[StageTotals], str]) -> str:
        return " -> ".join(dict.fromkeys(show(side) for side in (pair.before, pair.after) if side))

    return [
        *(_stages(side) for side in (pair.before, pair.after)),
        f"{both(lambda side: format_duration(side.seconds))} ({signed_duration(pair.added_seconds)})",
        both(lambda side: str(side.tasks)),
        both(lambda side: _size(side.read_bytes)),
        both(lambda side: format_duration(side.longest_task_seconds)),
        printable(pair.name, 40),
    ]


def _stages(side: StageTotals | None) -> str:
    if not side:
        return "none"
    return ", ".join(map(str, side.stages)) if len(side.stages) <= 2 else counted(len(side.stages), "stage")


def _size(size: float) -> str:
    return f"{format_size(size)}B"


def _count(count: float) -> str:
    return f"{count:,.0f}"


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="The event log of the usual or earlier run.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The event log of the run to explain.")],
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Show what differs between two runs: time, data, stages, joins, settings and findings."""

    before, after = read_run(first), read_run(second)
    comparison = compare_runs(before, after)
    findings = diagnose_logs(before, load_detector()).findings, diagnose_logs(after, load_detector(), [before]).findings
    if output is OutputFormat.TEXT:
        print_comparison((before, after), comparison, findings)
        return
    document = msgspec.to_builtins(comparison)
    for side, run, found in zip(("before", "after"), (before, after), findings, strict=True):
        document[side] = {
            "application": application_json(run),
            **document[side],
            "findings": msgspec.to_builtins(found),
        }
    print_json(document)
