"""Whether a run failed, and the error with which it did."""

import math
import re

from msgspec import Struct

from elbowroom.analysis.failures import patterns
from elbowroom.analysis.failures.driver_log import UncaughtException, uncaught_exception
from elbowroom.analysis.failures.incident import UNKNOWN_EXECUTOR
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.spark.run import KILLED_BY_SPARK, Run, Task

_CARRIED_ON_SECONDS = 30
_SIGNALLED = (137, 143)
_CANCELLED = re.compile(r"(?:\[SPARK_JOB_CANCELLED] )?Job \d+ cancelled(?!.*(?:SparkContext|[Ee]rror|Exception))")
_FROM_A_JOB = re.compile(r"Job aborted|PythonException|Python worker|SparkException|awaitResult")
_RAISER = re.compile(r"Lost task [^()]{1,60}\(TID \d+[^()]{0,100}?(?:\) \([^()]{0,100}?)?executor (\w{1,20})\)")
_STAGE = re.compile(r"(?:in stage|Stage) (\d{1,9})\b")
_ON_THE_DRIVER = "Exception while getting task result"


class LastError(Struct, frozen=True, kw_only=True):
    text: str = ""
    place: str = ""
    moment: float = math.inf
    stages: list[int] = []
    executors: list[str] = []  # Where it was raised. Empty for the driver.
    suspects: frozenset[str] = frozenset()  # Executors whose loss it may follow from.


def has_failed(run: Run | None, pods: PodEvidence) -> bool:
    """A log does not say whether the last job's failure was caught: Spark may record exit code 0 either way."""
    if pods.outcome or not run:
        return pods.outcome is AttemptOutcome.FAILED
    if run.exit_code:
        return True
    carried_on = run.complete and run.ended - (run.failure_time or run.ended) > _CARRIED_ON_SECONDS
    was_let_go = run.complete and _CANCELLED.match(run.failure or "")
    return bool(_died_of(run) or _of_last_query(run)) or (run.failed and not (carried_on or was_let_go))


def last_error(run: Run | None, pods: PodEvidence) -> LastError:
    end = pods.driver.exit if pods.driver else None
    was_killed = end and end.code in _SIGNALLED  # Then any trace in its log is of something that it survived.
    thrown = (
        None if was_killed else uncaught_exception(pods.driver_log) or uncaught_exception(end.message if end else "")
    )
    of_job = (_of_last_job(run) or _of_last_query(run)) if run else None
    if of_job and (not thrown or _is_same(thrown, of_job)):
        return of_job
    text = thrown.text if thrown else ""
    raisers = _RAISER.findall(text)[-1:]
    return LastError(
        text=text,
        place=thrown.place if thrown else "",
        moment=pods.ended or (run.ended if run else math.inf),
        stages=[int(stage) for stage in _STAGE.findall(text)[:1]],
        executors=raisers or ([UNKNOWN_EXECUTOR] if "from the Python worker" in text else []),
        suspects=frozenset(raisers if "ExecutorLostFailure" in text else ()),
    )


def _is_same(thrown: UncaughtException, of_job: LastError) -> bool:
    """Else the driver caught the job's failure, and died of something else."""
    return (
        bool(_FROM_A_JOB.search(thrown.text)) or patterns.is_shutdown_error(thrown.text) or of_job.place == thrown.place
    )


def _of_last_job(run: Run) -> LastError | None:
    fatal = _died_of(run)
    if not (fatal or run.failure):
        return None
    moment, text = run.failure_time or run.ended, run.failure or ""
    stage = max((one for one in run.stages if one.failed), key=lambda one: one.completed or 0, default=None)
    own = [task for task in run.tasks if stage and task.stage == stage.id and _is_own_failure(task)]
    is_quoted = run.failure_time is not None and not patterns.is_shutdown_error(text) and _ON_THE_DRIVER not in text
    task = fatal or (_quoted(own, moment) if is_quoted else _exhausted(run, moment))
    if not (task and task.failure):
        return LastError(text=text, place=run.failure_place, moment=moment, stages=[stage.id] if stage else [])
    # The attempts of one task may fail in different ways, and so may the fetches of a stage.
    failures = [(one, one.failure) for one in own if one.failure]
    sources = {failure.source_executor for _, failure in failures if failure.source_executor}
    hosts = {one.executor for one, failure in failures if failure.kind == "ExecutorLostFailure"}
    is_exception = task.failure.kind == "ExceptionFailure"
    return LastError(
        text=task.failure.message if is_exception else f"{task.failure.kind} Reason: {task.failure.message}",
        place=task.failure.place or run.failure_place,
        moment=moment,
        stages=[task.stage],
        executors=[task.executor],
        suspects=frozenset(sources | hosts),
    )


def _of_last_query(run: Run) -> LastError | None:
    """A query fails on the driver, with no job failing, as it is planned or as its rows arrive."""
    query = max(run.queries, key=lambda one: (one.ended or 0, bool(one.error)), default=None)
    if not (query and query.error and query.ended) or _CANCELLED.match(query.error):
        return None
    went_on = any((stage.submitted or 0) > query.ended for stage in run.stages)
    if went_on or not run.complete or run.ended - query.ended > _CARRIED_ON_SECONDS:
        return None
    return LastError(text=query.error, place=query.error_place, moment=query.ended)


def _is_own_failure(task: Task) -> bool:
    return bool(task.failure and task.failure.kind not in KILLED_BY_SPARK)


def _quoted(failed: list[Task], moment: float) -> Task | None:
    """The task whose failure ended the job. Those after it fail because it did."""
    return max((task for task in failed if task.finished <= moment), key=lambda task: task.finished, default=None)


def _exhausted(run: Run, moment: float) -> Task | None:
    """A job may be given up because its tasks keep running out of something."""
    recent = (task for task in reversed(run.tasks) if 0 <= moment - task.finished < _CARRIED_ON_SECONDS)
    return next((task for task in recent if task.failure and patterns.match_error(task.failure.message)), None)


def _died_of(run: Run) -> Task | None:
    """Under a local master, a task that exhausts the heap takes the driver down before any job can fail."""
    for task in run.tasks[-16:]:
        is_fatal = task.executor == "driver" and task.failure and "lang.OutOfMemoryError" in task.failure.message
        if is_fatal and (not run.complete or run.failed):
            return task
    return None
