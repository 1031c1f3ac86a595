"""`elbowroom compare`: shows what differs between two runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import msgspec
import typer

from elbowroom.analysis.breakdown.time import label_wall_time
from elbowroom.analysis.comparison.runs import RunComparison, RunTotals, StagePair, StageTotals, compare_runs
from elbowroom.analysis.failures.last_error import has_failed
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import Finding
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    application_json,
    duration_change,
    print_json,
    print_notes,
    print_section,
    run_heading,
    warn,
)
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration, format_size

_MAX_STAGES = 10
_MAX_SETTINGS = 40
# Smaller differences are not shown. Repeats of the same run differ by about 5%.
_NOISE_SHARE = 0.05
_NOISE_SECONDS = 1.0

_Formatter = Callable[[float], str]


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="Event log of the baseline run.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Event log of the run to explain.")],
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """It compares their time, data, stages, joins, settings and findings.

    Examples:
      elbowroom compare last-week.zstd today.zstd
    """
    before, after, detector = read_run(first, on_skip=warn), read_run(second, on_skip=warn), load_detector()
    comparison = compare_runs(before, after)
    findings = diagnose_logs(before, detector).findings, diagnose_logs(after, detector, [before]).findings
    if output is OutputFormat.TEXT:
        _print_comparison(before, after, comparison, findings)
        return
    document = msgspec.to_builtins(comparison)
    for side, run, own in zip(("before", "after"), (before, after), findings, strict=True):
        document[side] = {"application": application_json(run), **document[side], "findings": msgspec.to_builtins(own)}
    print_json(document)


def _print_comparison(before: Run, after: Run, comparison: RunComparison, findings: Sequence[list[Finding]]) -> None:
    print(_verdict(before, after), f"A: {_heading(before)}", f"B: {_heading(after)}", sep="\n")
    for letter, own in zip("BA", reversed(findings), strict=True):
        print_notes(f"{finding.reason} in {letter}: {finding.message}" for finding in own)
    print_section(["METRIC", "A", "B", "B / A"], list(_total_rows(comparison.before, comparison.after)))
    stages = [_stage_row(pair) for pair in comparison.stages if abs(pair.added_seconds) >= _NOISE_SECONDS]
    headers = ["STAGE IN A", "IN B", "DURATION (A -> B)", "TASKS", "DATA READ", "LONGEST TASK", "NAME"]
    print_section(headers, stages, _MAX_STAGES)
    settings = [
        [printable(change.name, 80), _setting(change.before), _setting(change.after)] for change in comparison.settings
    ]
    print_section(["SETTING", "A", "B"], settings, _MAX_SETTINGS)


def _verdict(before: Run, after: Run) -> str:
    runtimes = f"{format_duration(after.seconds)} against {format_duration(before.seconds)}"
    if abs(after.seconds - before.seconds) < max(_NOISE_SHARE * before.seconds, _NOISE_SECONDS):
        return f"B took about as long as A: {runtimes}."
    added = round(after.seconds) - round(before.seconds)
    return f"B was {format_duration(abs(added))} {'slower' if added > 0 else 'faster'} than A: {runtimes}."


def _heading(run: Run) -> str:
    if has_failed(run, PodEvidence()):
        return f"{run_heading(run)}, failed"
    return run_heading(run) + (f", partial: {printable(run.partial_reason)}" if run.partial_reason else "")


def _total_rows(before: RunTotals, after: RunTotals) -> Iterator[list[str]]:
    """A row for each metric that differs. Any difference in a count is shown."""
    metrics = _metrics(before), _metrics(after)
    for name, (_, formatter) in (metrics[0] | metrics[1]).items():
        a, b = (side.get(name, (0, formatter))[0] for side in metrics)
        noise = 0 if formatter is _format_count else max(_NOISE_SHARE * a, _NOISE_SECONDS)
        if abs(b - a) > noise:
            yield [printable(name, 60), formatter(a), formatter(b), f"{b / a:,.2f}" if a else "-"]


def _metrics(totals: RunTotals) -> dict[str, tuple[float, _Formatter]]:
    wall_time = label_wall_time(totals.wall_seconds) if totals.wall_seconds else {}
    times = {f"wall time {label}": seconds for label, seconds in wall_time.items()} | {
        "task time": totals.task_seconds,
        "CPU time": totals.cpu_seconds,
        "GC time": totals.gc_seconds,
        "shuffle fetch wait": totals.fetch_wait_seconds,
    }
    sizes = {
        "input": totals.input_bytes,
        "shuffle": totals.shuffle_bytes,
        "spill": totals.spill_bytes,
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
    groups = (times, format_duration), (sizes, _format_bytes), (counts, _format_count)
    return {name: (value, formatter) for values, formatter in groups for name, value in values.items()}


def _stage_row(pair: StagePair) -> list[str]:
    def both(cell: Callable[[StageTotals], str]) -> str:
        return " -> ".join(dict.fromkeys(cell(side) for side in (pair.before, pair.after) if side))

    change = duration_change(*(side.seconds if side else 0 for side in (pair.before, pair.after)))
    return [
        _stage_ids(pair.before),
        _stage_ids(pair.after),
        f"{both(lambda side: format_duration(side.seconds))} ({change})",
        both(lambda side: str(side.tasks)),
        both(lambda side: _format_bytes(side.read_bytes)),
        both(lambda side: format_duration(side.longest_task_seconds)),
        printable(pair.name, 40),
    ]


def _stage_ids(side: StageTotals | None) -> str:
    if not side:
        return "none"
    return ", ".join(map(str, side.stages)) if len(side.stages) <= 2 else counted(len(side.stages), "stage")


def _setting(value: str | None) -> str:
    return "unset" if value is None else printable(value, 60)


def _format_bytes(size: float) -> str:
    return f"{format_size(size)}B"


def _format_count(count: float) -> str:
    return f"{count:,.0f}"
