"""Prints the report of `elbowroom predict` for people."""

import itertools

from elbowroom.api.runtime_model import SizeUnit
from elbowroom.cli.output import print_table
from elbowroom.cli.predict_report import Report, Sizing, StageMetrics
from elbowroom.prediction.model import MAX_CORES
from elbowroom.prediction.peridot import MetricSummary
from elbowroom.text import counted, printable
from elbowroom.units import format_duration, format_size


def print_report(report: Report) -> None:
    rows = [
        [
            _size(row.input_size, report.size_unit),
            str(row.cores),
            format_duration(row.seconds),
            _span(row.low, row.high),
        ]
        for row in report.predictions
    ]
    print_table(["INPUT", "CORES", "RUNTIME", "90% BETWEEN"], rows)
    print()
    for sizing in report.deadlines:
        print(_advice(sizing, report.size_unit))
    print(f"From {counted(report.runs, 'earlier run')}.")
    for note in report.notes:
        print(printable(note))
    for log, stages in itertools.groupby(report.stages, key=lambda stage: stage.log):
        print(f"\n{printable(log)}: seconds for one task, mean/median")
        headings = ["STAGE", "GROUP", "TASKS", "RUN", "CPU", "DESERIALIZE", "SHUFFLE WRITE", "SCHEDULER DELAY", "NAME"]
        print_table(headings, list(map(_stage_row, stages)))


def _advice(sizing: Sizing, unit: SizeUnit) -> str:
    subject = f"To finish {'' if sizing.input_size is None else _size(sizing.input_size, unit) + ' '}"
    subject += f"within {format_duration(sizing.deadline_seconds)}"
    if sizing.executors is None or sizing.cores is None or sizing.estimate is None:
        return f"{subject}: no number of executors is enough (tried up to {MAX_CORES} cores)."
    expected = sizing.estimate
    return (
        f"{subject}: {counted(sizing.executors, 'executor')} of {counted(sizing.cores // sizing.executors, 'core')}, "
        f"{format_duration(expected.seconds)} expected (90% between {_span(expected.low, expected.high)})."
    )


def _stage_row(stage: StageMetrics) -> list[str]:
    number = f"{stage.stage}.{stage.attempt}" if stage.attempt else str(stage.stage)
    metrics = map(_mean_and_median, stage.task_seconds.values())
    return [number, str(stage.group), str(stage.tasks), *metrics, printable(stage.name, 40)]


def _mean_and_median(centre: MetricSummary | None) -> str:
    return f"{centre.mean:.3f}/{centre.median:.3f}" if centre else "-"


def _span(low: float, high: float) -> str:
    return f"{format_duration(low)} and {format_duration(high)}"


def _size(size: float | None, unit: SizeUnit) -> str:
    """A size in the user's own unit may be a count of rows, so it gets a binary suffix only where that is exact."""
    if size is None:
        return "usual"
    return format_size(size) if unit is SizeUnit.BYTES or size % 2**19 == 0 else f"{size:.15g}"
