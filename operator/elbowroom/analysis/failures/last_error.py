"""Whether a run failed, and the last error that it raised."""

import math
import re

from msgspec import Struct

from elbowroom.analysis.failures.catalogue import is_shutdown_error, match_shortage
from elbowroom.analysis.failures.driver_log import UncaughtException, uncaught_exception
from elbowroom.analysis.failures.incident import UNKNOWN_EXECUTOR
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.spark.run import KILLED_BY_SPARK, Run, Task

_CONTINUED_SECONDS = 30  # A driver that runs on for longer after an error has caught it.
_SIGNAL_EXIT_CODES = (137, 143)
_CANCELLED = re.compile(r"(?:\[SPARK_JOB_CANCELLED] )?Job \d+ cancelled(?!.*(?:SparkContext|[Ee]rror|Exception))")
_FROM_A_JOB = re.compile(r"Job aborted|PythonException|Python worker|SparkException|awaitResult")
_FAILED_EXECUTOR = re.compile(
    r"Lost task [^()]{1,60}\(TID \d+[^()]{0,100}?(?:\) \([^()]{0,100}?)?executor (\w{1,20})\)"
)
_STAGE = re.compile(r"(?:in stage|Stage) (\d{1,9})\b")
_RESULT_FETCH_ERROR = "Exception while getting task result"


class LastError(Struct, frozen=True, kw_only=True):
    text: str = ""
    place: str = ""
    trace: str = ""  # With its frames, if the driver printed it.
    moment: float = math.inf
    stages: list[int] = []
    executors: list[str] = []  # Where it was raised. Empty for the driver.
    suspects: frozenset[str] = frozenset()  # Executors whose loss may have caused it.
    is_exit_code_only: bool = False  # No job failed, and the text only states the driver's exit code.


def has_failed(run: Run | None, pods: PodEvidence) -> bool:
    """Whether the run failed.

    Without the pods this is inferred, because Spark may record exit code 0 whether or not the last job's failure was
    caught.
    """
    if pods.outcome or not run:
        return pods.outcome is AttemptOutcome.FAILED
    if run.exit_code:
        return True
    continued = run.complete and run.ended - (run.failure_time or run.ended) > _CONTINUED_SECONDS
    was_cancelled = run.complete and _CANCELLED.match(run.failure or "")
    return bool(_fatal_local_task(run) or _last_query_error(run)) or (run.failed and not (continued or was_cancelled))


def last_error(run: Run | None, pods: PodEvidence) -> LastError:
    driver_exit = pods.driver.exit if pods.driver else None
    uncaught = None
    # If a signal killed the driver, any trace in its log is of something that it survived.
    if not (driver_exit and driver_exit.code in _SIGNAL_EXIT_CODES):
        uncaught = uncaught_exception(pods.driver_log) or uncaught_exception(driver_exit.message if driver_exit else "")
    job_error = (_last_job_error(run) or _last_query_error(run)) if run else None
    if job_error and (not uncaught or _is_same_error(uncaught, job_error)):
        return job_error
    text = uncaught.text if uncaught else ""
    executors = _FAILED_EXECUTOR.findall(text)[-1:]
    return LastError(
        text=text,
        place=uncaught.place if uncaught else "",
        trace=uncaught.trace if uncaught else "",
        moment=pods.ended or (run.ended if run else math.inf),
        stages=[int(stage) for stage in _STAGE.findall(text)[:1]],
        executors=executors or ([UNKNOWN_EXECUTOR] if "from the Python worker" in text else []),
        suspects=frozenset(executors if "ExecutorLostFailure" in text else ()),
    )


def _is_same_error(uncaught: UncaughtException, job_error: LastError) -> bool:
    """Whether the driver died of the job's failure. If not, it caught that and died of something else."""
    return (
        bool(_FROM_A_JOB.search(uncaught.text)) or is_shutdown_error(uncaught.text) or job_error.place == uncaught.place
    )


def _last_job_error(run: Run) -> LastError | None:
    fatal = _fatal_local_task(run)
    if not (fatal or run.failure):
        return None
    moment, text = run.failure_time or run.ended, run.failure or ""
    stage = max((stage for stage in run.stages if stage.failed), key=lambda stage: stage.completed or 0, default=None)
    failed = [task for task in run.tasks if stage and task.stage == stage.id and _is_own_failure(task)]
    is_quoted = run.failure_time is not None and not is_shutdown_error(text) and _RESULT_FETCH_ERROR not in text
    task = fatal or (_aborting_task(failed, moment) if is_quoted else _out_of_resources_task(run, moment))
    if not (task and task.failure):
        return LastError(
            text=text,
            place=run.failure_place,
            moment=moment,
            stages=[stage.id] if stage else [],
            is_exit_code_only=bool(run.exit_code) and run.failure_time is None,
        )
    # The attempts of one task may fail in different ways, and so may the fetches of a stage.
    failures = [(attempt, attempt.failure) for attempt in failed if attempt.failure]
    sources = {failure.source_executor for _, failure in failures if failure.source_executor}
    hosts = {attempt.executor for attempt, failure in failures if failure.kind == "ExecutorLostFailure"}
    is_exception = task.failure.kind == "ExceptionFailure"
    return LastError(
        text=task.failure.message if is_exception else f"{task.failure.kind} Reason: {task.failure.message}",
        place=task.failure.place or run.failure_place,
        moment=moment,
        stages=[task.stage],
        executors=[task.executor],
        suspects=frozenset(sources | hosts),
    )


def _last_query_error(run: Run) -> LastError | None:
    """Returns the error of a query that failed on the driver, in planning or in collecting, with no failed job."""
    query = max(run.queries, key=lambda query: (query.ended or 0, bool(query.error)), default=None)
    if not (query and query.error and query.ended) or _CANCELLED.match(query.error):
        return None
    continued = any((stage.submitted or 0) > query.ended for stage in run.stages)
    if continued or not run.complete or run.ended - query.ended > _CONTINUED_SECONDS:
        return None
    return LastError(text=query.error, place=query.error_place, moment=query.ended)


def _is_own_failure(task: Task) -> bool:
    return bool(task.failure and task.failure.kind not in KILLED_BY_SPARK)


def _aborting_task(failed: list[Task], moment: float) -> Task | None:
    """Returns the task whose failure ended the job. Later ones fail because it did."""
    return max((task for task in failed if task.finished <= moment), key=lambda task: task.finished, default=None)


def _out_of_resources_task(run: Run, moment: float) -> Task | None:
    """Returns a recent task that ran out of a resource, which may be why the job was abandoned."""
    recent = (task for task in reversed(run.tasks) if 0 <= moment - task.finished < _CONTINUED_SECONDS)
    return next((task for task in recent if task.failure and match_shortage(task.failure.message)), None)


def _fatal_local_task(run: Run) -> Task | None:
    """Under a local master, a task that exhausts the heap takes the driver down before any job can fail."""
    for task in run.tasks[-16:]:
        is_fatal = task.executor == "driver" and task.failure and "lang.OutOfMemoryError" in task.failure.message
        if is_fatal and (not run.complete or run.failed):
            return task
    return None
