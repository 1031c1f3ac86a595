"""What is remembered of a recurring job."""

import math
from statistics import fmean

from pydantic import Field

from elbowroom.predict.model import Estimate, RuntimeModel, VariableGroup
from elbowroom.schema import Schema
from elbowroom.spark.records import Run

KEPT_RUNS = 20
KEPT_GROUPS = 40


class GroupRecord(Schema):
    """Stages that overlapped in time."""

    tasks: int
    """Their tasks."""
    seconds: float
    """From the first one's start to the last one's end."""


class RunRecord(Schema):
    """One run."""

    id: str
    """The Spark application id."""
    started: float
    """Seconds since the epoch."""
    seconds: float
    """From application start to end."""
    size: float
    """Its input size."""
    cores: int
    """Its executors' cores."""
    clean: bool
    """Whether it succeeded undisturbed."""
    predicted: Estimate | None = None
    """What was predicted before it started."""
    groups: list[GroupRecord] = Field(default_factory=list)
    """Its stages."""


class JobHistory(Schema):
    """A bounded summary of a job's runs, and the model fitted to them."""

    run_count: int = 0
    """Every run counted so far."""
    runs: list[RunRecord] = Field(default_factory=list)
    """The latest runs, oldest first."""
    model: RuntimeModel | None = None
    """Absent until a run has succeeded undisturbed."""


def remember(
    history: JobHistory, run: Run, *, input_size: float | None, contended: bool, predicted: Estimate | None = None
) -> JobHistory:
    if any((known.id, known.started) == (run.id[:64], run.started) for known in history.runs):
        return history
    record = RunRecord(
        id=run.id[:64],
        started=run.started,
        seconds=run.seconds,
        size=input_size or sum(task.input_bytes for task in run.tasks) or 1,
        cores=sum(executor.cores for executor in run.executors if executor.id != "driver") or 1,
        clean=run.complete and not run.failed and not contended,
        predicted=predicted,
        groups=_groups(run)[:KEPT_GROUPS],
    )
    runs = sorted([*history.runs, record], key=lambda known: known.started)[-KEPT_RUNS:]
    clean = [known for known in runs if known.clean]
    return JobHistory(run_count=history.run_count + 1, runs=runs, model=_fit(clean) if clean else history.model)


def _groups(run: Run) -> list[GroupRecord]:
    spans: list[tuple[float, float, int]] = Field(default_factory=list)
    for start, end, tasks in sorted(
        (stage.submitted, stage.completed, stage.task_count)
        for stage in run.stages
        if stage.submitted is not None and stage.completed is not None
    ):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]), spans[-1][2] + tasks)
        else:
            spans.append((start, end, tasks))
    return [GroupRecord(tasks=max(tasks, 1), seconds=round(end - start, 3)) for start, end, tasks in spans]


def _fit(runs: list[RunRecord]) -> RuntimeModel:
    pair = min(runs, key=lambda run: run.size), max(runs, key=lambda run: run.size)
    constant, groups = fmean(run.seconds for run in pair), []
    for both in zip(pair[0].groups, pair[1].groups, strict=False):
        if both[0].tasks != both[1].tasks:
            seen = list(zip(pair, both, strict=True))
            constant -= fmean(group.seconds for group in both)
            groups.append(
                VariableGroup(
                    wave_seconds=fmean(group.seconds / math.ceil(group.tasks / run.cores) for run, group in seen),
                    tasks_per_unit=fmean(group.tasks / run.size for run, group in seen),
                )
            )
    return RuntimeModel(runs=len(runs), usual_size=runs[-1].size, constant_seconds=constant, groups=groups)
