"""`elbowroom predict`: how long a job will take, from the event logs of its earlier runs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from elbowroom.analysis.cores import core_capacity
from elbowroom.api.meta import Schema
from elbowroom.api.profile import RunOutcome, RunRecord
from elbowroom.api.runtime_model import RuntimeEstimate, RuntimeModel, SizeUnit
from elbowroom.cli.options import parse_count, parse_option, split_values
from elbowroom.cli.output import OutputFormat, OutputOption, print_json, print_table
from elbowroom.errors import InputError
from elbowroom.prediction.fit import fit_model
from elbowroom.prediction.history import without_least_useful
from elbowroom.prediction.model import MAX_CORES, caveats, estimate, fewest_cores
from elbowroom.prediction.peridot import MetricSummary, stage_table
from elbowroom.prediction.summary import summarize
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import counted, printable
from elbowroom.units import format_duration, format_size, parse_duration, parse_size

# MERGED: Gathers what `elbowroom predict` reports. These models are its JSON.

_MOST_RUNS = 64


@dataclass(frozen=True)
class PredictionRequest:
    sizes: list[float]
    cores: list[int]
    deadline: float | None
    executor_cores: int | None
    stages: bool


class PredictionRow(Schema):
    input_size: int | float | None
    cores: int
    seconds: float
    low: float
    high: float


class DeadlineSizing(Schema):
    input_size: int | float | None
    deadline_seconds: float
    executors: int | None = None
    cores: int | None = None
    estimate: RuntimeEstimate | None = None


class StageMetrics(Schema):
    log: str
    stage: int
    attempt: int
    name: str
    group: int
    tasks: int
    task_seconds: dict[str, MetricSummary | None]


class PredictionReport(Schema):
    predictions: list[PredictionRow]
    deadlines: list[DeadlineSizing]
    runs: int
    size_unit: SizeUnit
    notes: list[str]
    stages: list[StageMetrics]


@dataclass
class _Evidence:
    runs: list[RunRecord] = field(default_factory=list)
    executor_cores: dict[str, int] = field(default_factory=dict)  # By run id.
    jobs: set[str] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)
    stages: list[StageMetrics] = field(default_factory=list)


def build_report(logs: Sequence[tuple[str, float | None]], question: PredictionRequest) -> PredictionReport:
    evidence = _gather(logs, question.stages)
    runs: list[RunRecord] = []
    for run in sorted(evidence.runs, key=lambda run: (run.started, run.id)):
        runs = without_least_useful([*runs, run]) if len(runs) == _MOST_RUNS else [*runs, run]
    model = fit_model(runs)
    if model is None:
        raise InputError(f"{evidence.left_out[0]}, and a prediction needs a run that succeeded")
    sizes: Sequence[float | None] = question.sizes or [None]
    configurations = list(itertools.product(sizes, question.cores or [runs[-1].cores]))
    step = question.executor_cores or evidence.executor_cores[runs[-1].id]
    sizings = [] if question.deadline is None else [_sizing(model, size, question.deadline, step) for size in sizes]
    advised = [(sizing.input_size if question.sizes else None, sizing.cores) for sizing in sizings if sizing.cores]
    notes = [f"Left out {reason}." for reason in evidence.left_out]
    if len(evidence.jobs) > 1:
        notes.append(f"These may be logs of different jobs: {printable(', '.join(sorted(evidence.jobs)), 120)}.")
    notes += dict.fromkeys(note for asked in configurations + advised for note in caveats(model, *asked))
    return PredictionReport(
        predictions=[
            PredictionRow(input_size=_shown(model, size), cores=cores, **estimate(model, size, cores).model_dump())
            for size, cores in configurations
        ],
        deadlines=sizings,
        runs=model.runs,
        size_unit=model.size_unit,
        notes=notes,
        stages=evidence.stages,
    )


def _gather(logs: Sequence[tuple[str, float | None]], with_stages: bool) -> _Evidence:
    """Holds one log's tasks at a time."""
    evidence = _Evidence()
    for location, size in logs:
        run = read_run(location)
        record = summarize(run, input_size=size)
        if any((known.id, known.started) == (record.id, record.started) for known in evidence.runs):
            evidence.left_out.append(f"{location}: its run was given before")
            continue
        if with_stages:
            evidence.stages += _stage_metrics(location, run)
        if record.outcome is RunOutcome.CLEAN:
            evidence.runs.append(record)
            evidence.executor_cores[record.id] = core_capacity(run).executor_cores
            evidence.jobs.add(job_of_run(run))
        else:
            evidence.left_out.append(f"{location}: {'the run failed' if run.failed else 'the log is incomplete'}")
    return evidence


def _stage_metrics(location: str, run: Run) -> list[StageMetrics]:
    return [
        StageMetrics(
            log=location,
            stage=row.stage.id,
            attempt=row.stage.attempt,
            name=printable(row.stage.name, 200),
            group=row.group,
            tasks=row.stage.task_count,
            task_seconds=row.metrics,
        )
        for row in stage_table(run)
    ]


def _sizing(model: RuntimeModel, size: float | None, deadline: float, step: int) -> DeadlineSizing:
    unmet = DeadlineSizing(input_size=_shown(model, size), deadline_seconds=deadline)
    if (cores := fewest_cores(model, size, deadline, step)) is None:
        return unmet
    return unmet.model_copy(
        update={"executors": cores // step, "cores": cores, "estimate": estimate(model, size, cores)}
    )


def _shown(model: RuntimeModel, size: float | None) -> int | float | None:
    """The size asked for, or the trend's where that is in a unit that the user knows."""
    if size is not None:
        return int(size) if size.is_integer() else size
    if model.size_unit not in (SizeUnit.DECLARED, SizeUnit.BYTES):
        return None
    return round(model.usual_size) if model.usual_size >= 1000 else float(f"{model.usual_size:.4g}")


# MERGED: Prints the report of `elbowroom predict` for people.


def print_report(report: PredictionReport) -> None:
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


def _advice(sizing: DeadlineSizing, unit: SizeUnit) -> str:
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


def predict(
    logs: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG[=SIZE]...",
            help="Event logs of earlier runs. SIZE replaces the bytes read, in any unit that all sizes share.",
        ),
    ],
    input_size: Annotated[
        list[str] | None,
        typer.Option(metavar="SIZE[,SIZE...]", help="Input sizes.", show_default="the trend of the runs"),
    ] = None,
    cores: Annotated[
        list[str] | None,
        typer.Option(metavar="N[,N...]", help="Executor cores in all.", show_default="those of the latest run"),
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Also find the fewest executors that finish within this.")
    ] = None,
    executor_cores: Annotated[
        str | None,
        typer.Option(metavar="N", help="Cores of one executor, for --deadline.", show_default="as in the latest run"),
    ] = None,
    stages: Annotated[bool, typer.Option("--stages", help="Also show each stage's task metrics.")] = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Predict a job's runtime from the event logs of its earlier runs."""

    question = PredictionRequest(
        sizes=[parse_option("--input-size", _parse_size, part) for part in split_values("--input-size", input_size)],
        cores=[parse_option("--cores", parse_count, part) for part in split_values("--cores", cores)],
        deadline=None if deadline is None else parse_option("--deadline", parse_duration, deadline),
        executor_cores=None
        if executor_cores is None
        else parse_option("--executor-cores", parse_count, executor_cores),
        stages=stages,
    )
    answer = build_report([_location_and_size(log) for log in logs], question)
    if output is OutputFormat.JSON:
        print_json(answer.model_dump(mode="json"))
    else:
        print_report(answer)


def _parse_size(text: str) -> float:
    if not (size := parse_size(text)):
        raise InputError("a size must be above zero")
    return size


def _location_and_size(argument: str) -> tuple[str, float | None]:
    """Locations hold "=" too, as in `day=2026-01-31/`, so only what can be nothing else is taken for a size."""
    location, _, size = argument.rpartition("=")
    if not location or "/" in size or _exists(argument):
        return argument, None
    try:
        return location, parse_option(location, _parse_size, size)
    except InputError:
        if _exists(location):
            raise
        return argument, None


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False
