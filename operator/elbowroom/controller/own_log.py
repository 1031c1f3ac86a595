"""Finds an ended attempt's event log, waiting a little for it to be closed, or says why there is none."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api.applications.adapters import attempt_id_of_submission
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import PolicySpec
from elbowroom.controller.context import Context
from elbowroom.controller.log_process import ProcessLostError, TooSlowError
from elbowroom.controller.log_reader import OpenLog
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.errors import LogTooLargeError
from elbowroom.spark.run import Run

# Object stores show a log only once it is closed, and a deleted driver takes its grace period to close it.
LOG_RETRY_POLLS = (1, 2, 4, 8)
TOO_SLOW, TOO_LARGE, UNREADABLE = "TooSlow", "TooLarge", "Unreadable"
MENDABLE = (TOO_SLOW, UNREADABLE)
_LATEST_NEWS_SECONDS = 60


class NoLogError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@contextlib.asynccontextmanager
async def own_log(
    context: Context, diagnosis: SparkDiagnosis, policy: PolicySpec, pods: PodEvidence, application: Application | None
) -> AsyncIterator[OpenLog]:
    """Raises NoLogError."""
    directory, spark_id = diagnosis.spec.event_log_directory, diagnosis.status.spark_application_id
    allowed = policy.event_logs.allowed_for(diagnosis.metadata.namespace or "")
    if directory is None:
        raise NoLogError("Disabled", "there is no event log, since spark.eventLog.enabled is not true")
    if not spark_id or (pods.driver and not pods.driver.started):
        raise NoLogError("NeverStarted", "there is no event log, since the driver never started")
    if not is_allowed(directory, allowed):
        raise NoLogError("NotAllowed", f"{directory} is not among the SparkPolicy's spec.eventLogs.allowedLocations")
    since = _earliest_end(diagnosis, application)
    has_exited = diagnosis.status.ended or (pods.driver and pods.driver.exit)  # Then it writes no more.
    for polls in (*LOG_RETRY_POLLS[: 1 if has_exited else None], 0):
        is_given = False
        try:
            async with _opened(context, directory, spark_id, allowed) as log:
                is_complete, ended = await log.call(_end_of)
                if since and ended < since:
                    raise NoLogError("NotFound", f"the event log of {spark_id} under {directory} is an earlier run's")
                if is_given := is_complete or not polls:
                    yield log
                    return
        except NoLogError as error:
            if is_given or not polls or error.reason in (TOO_SLOW, TOO_LARGE):
                raise
        await asyncio.sleep(polls * context.poll_seconds)


@contextlib.asynccontextmanager
async def _opened(context: Context, directory: str, spark_id: str, allowed: list[str]) -> AsyncIterator[OpenLog]:
    try:
        async with context.logs.open(directory, spark_id, allowed) as log:
            if not log:
                raise NoLogError("NotFound", f"the controller sees no event log of {spark_id} under {directory}")
            yield log
    except TooSlowError as error:
        raise NoLogError(TOO_SLOW, str(error)) from None
    except (LogTooLargeError, ProcessLostError) as error:
        raise NoLogError(TOO_LARGE, str(error)) from None
    except InputError as error:
        raise NoLogError(UNREADABLE, str(error)) from None


def _earliest_end(diagnosis: SparkDiagnosis, application: Application | None) -> float | None:
    """Apache's operator repeats an id when a name is used again, and Spark then leaves the old log as it is."""
    if attempt_id_of_submission(diagnosis.spec.submission) == diagnosis.spec.submission:
        return None
    if application:
        return application.submitted
    opened = diagnosis.metadata.creation_timestamp  # A run is predicted only before its end.
    return opened.timestamp() - _LATEST_NEWS_SECONDS if opened and diagnosis.status.prediction else None


def _end_of(run: Run) -> tuple[bool, float]:
    return run.complete, run.ended
