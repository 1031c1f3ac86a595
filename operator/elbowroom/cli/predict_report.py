"""Gathers what `elbowroom predict` reports. These models are its JSON."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from elbowroom.api.meta import Schema
from elbowroom.api.profile import RunOutcome, RunRecord
from elbowroom.api.runtime_model import RuntimeEstimate, RuntimeModel, SizeUnit
from elbowroom.errors import InputError
from elbowroom.prediction.fit import fit_model
from elbowroom.prediction.history import without_least_useful
from elbowroom.prediction.model import caveats, estimate, fewest_cores
from elbowroom.prediction.peridot import MetricSummary, stage_table
from elbowroom.prediction.summary import capacity_of, summarize
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable

_MOST_RUNS = 64


@dataclass(frozen=True)
class Question:
    sizes: list[float]
    cores: list[int]
    deadline: float | None
    executor_cores: int | None
    stages: bool


class Prediction(Schema):
    input_size: int | float | None
    cores: int
    seconds: float
    low: float
    high: float


class Sizing(Schema):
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


class Report(Schema):
    predictions: list[Prediction]
    deadlines: list[Sizing]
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


def report(logs: Sequence[tuple[str, float | None]], question: Question) -> Report:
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
    return Report(
        predictions=[
            Prediction(input_size=_shown(model, size), cores=cores, **estimate(model, size, cores).model_dump())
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
            evidence.executor_cores[record.id] = capacity_of(run).executor_cores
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


def _sizing(model: RuntimeModel, size: float | None, deadline: float, step: int) -> Sizing:
    unmet = Sizing(input_size=_shown(model, size), deadline_seconds=deadline)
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
