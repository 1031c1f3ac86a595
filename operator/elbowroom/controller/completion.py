"""Completes an ended attempt: finds its event log, has it diagnosed, and adds the run to its job's SparkProfile.

This module does the I/O. The analysis itself is in `worker_tasks`, and runs in a worker process.
"""

import contextlib
from collections.abc import AsyncIterator

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_submission
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, SparkDiagnosis
from elbowroom.api.profile import JobHistory, ProfileStatus, SparkProfile
from elbowroom.api.reasons import DiagnosisCondition, EventLogReason
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.context import Context
from elbowroom.controller.log_reader import LoadedLog, LogRequest
from elbowroom.controller.worker import (
    AttemptAnalysis,
    EndedAttempt,
    ProfileUpdate,
    TooSlowError,
    Worker,
    WorkerKilledError,
)
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.retry import Backoff, report_error
from elbowroom.scheduling.admission.presets import tuning_objective
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.errors import LogTooLargeError
from elbowroom.spark.live_record import LiveRecord

# Object stores show a log only once it is closed, and a deleted driver takes its grace period to close it.
MAX_LOG_RETRIES = 4  # After 1, 2, 4 and 8 polls.
RECOVERABLE_REASONS = (EventLogReason.TOO_SLOW, EventLogReason.UNREADABLE)  # The diagnosis reconciler retries these.
MAX_WORKER_KILLS = 3  # While one attempt is completed without its log.
_MAX_WATCH_DELAY_SECONDS = 60


class NoLogError(Exception):
    def __init__(self, reason: EventLogReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def complete(context: Context, attempt: EndedAttempt) -> DiagnosisStatus:
    """Returns the attempt's final status. It is safe to repeat, because a profile counts each run only once."""
    status = diagnosis_status.with_pod_problem(attempt.diagnosis.status, None)
    try:
        async with _open_event_log(context, attempt) as (log, worker):
            history = await load_history(context, attempt.diagnosis)
            analysis: AttemptAnalysis = await worker.call("analyze_attempt", log, attempt, status, history)
            try:
                return await _update_profile(context, worker, log, attempt, analysis)
            except (WorkerKilledError, TooSlowError):
                raise
            except InputError as error:
                return _with_log_condition(analysis.status, True, EventLogReason.NOT_LEARNED, error, attempt.now)
    except NoLogError as error:
        status = _with_log_condition(status, False, error.reason, error, attempt.now)
        will_retry = error.reason in RECOVERABLE_REASONS and attempt.outcome is DiagnosisPhase.COMPLETED
    return await _complete_without_log(context, attempt, status, will_retry=will_retry)


async def load_history(context: Context, diagnosis: SparkDiagnosis) -> JobHistory:
    """The job's history. It is empty if the profile is unreadable, which must not prevent a diagnosis."""
    name = names.profile_name(diagnosis.spec.job)
    with contextlib.suppress(InputError):
        if profile := await store.load(context.cluster, SparkProfile, diagnosis.metadata.namespace or "", name):
            return profile.status
    return JobHistory()


async def _complete_without_log(
    context: Context, attempt: EndedAttempt, status: DiagnosisStatus, *, will_retry: bool
) -> DiagnosisStatus:
    if status.current_findings:
        status = diagnosis_status.with_interference_condition(status, None, attempt.now, final=True)
    status = diagnosis_status.update(status, phase=attempt.outcome or DiagnosisPhase.STOPPED)
    analyzed = diagnosis_status.update(status, notes=[diagnosis_status.ANALYSIS_FAILED_NOTE])
    history = await load_history(context, attempt.diagnosis)
    try:
        async with context.logs.worker_for(attempt.live.task_count) as worker:
            analysis: AttemptAnalysis | None = None
            kills = 0
            while True:
                try:
                    analysis = analysis or await worker.call("analyze_without_log", attempt, status, history)
                    analyzed, analysis = analysis.status, replace(analysis, defers_tuning=will_retry)
                    return await _update_profile(context, worker, None, attempt, analysis)
                except WorkerKilledError:  # Nothing repeats this later, so the run would be lost.
                    if (kills := kills + 1) == MAX_WORKER_KILLS:
                        raise
                    attempt = replace(attempt, live=LiveRecord(attempt.live.environment))
    except InputError as error:  # The worker died, or the profile is unreadable. The attempt must still end.
        report_error("attempt", f"analyze or record attempt {attempt.diagnosis.metadata.name}", error)
        return analyzed


async def _update_profile(
    context: Context, worker: Worker, log: LoadedLog | None, attempt: EndedAttempt, analysis: AttemptAnalysis
) -> DiagnosisStatus:
    """Records the run and its tuning trial in one write. Returns the status with the usage and the recommendation."""
    status, namespace, is_new_run = analysis.status, attempt.diagnosis.metadata.namespace or "", False
    nodes = context.state.nodes.values()
    objective = tuning_objective(attempt.application, attempt.policy, nodes) if attempt.application else None
    peers = context.state.peer_evidence(namespace, attempt.diagnosis.spec.job)
    attempt = replace(attempt, nodes={}, peers=peers)  # The nodes are large, and only the diagnosis needs them.

    async def add_run(profile: ProfileStatus) -> ProfileStatus:
        nonlocal status, is_new_run
        update: ProfileUpdate = await worker.call("add_to_profile", log, attempt, analysis, profile, objective)
        status, is_new_run = update.status, update.is_new_run
        return update.profile

    await store.update_profile(context.cluster, namespace, attempt.diagnosis.spec.job, add_run, attempt.now)
    predicted = status.prediction.estimate if status.prediction else None
    if is_new_run and predicted and status.actual_seconds is not None and status.phase is DiagnosisPhase.COMPLETED:
        metrics.observe_prediction(namespace, predicted, status.actual_seconds, disturbed=analysis.is_disturbed)
    return status


@contextlib.asynccontextmanager
async def _open_event_log(context: Context, attempt: EndedAttempt) -> AsyncIterator[tuple[LoadedLog, Worker]]:
    """Opens the attempt's event log, waiting a little for Spark to close it. Raises NoLogError."""
    request, driver = _log_request(attempt), attempt.pods.driver
    not_before = _earliest_end(attempt)
    has_exited = attempt.diagnosis.status.ended or (driver and driver.exit)  # Then nothing more will be written.
    backoff = Backoff(initial=context.poll_seconds, maximum=8 * context.poll_seconds)
    while True:
        is_last_try, is_accepted = backoff.failures == (1 if has_exited else MAX_LOG_RETRIES), False
        try:
            async with _open_once(context, request) as (log, worker):
                if not_before and log.ended < not_before:
                    message = f"the event log of {request.spark_id} under {request.directory} belongs to an earlier run"
                    raise NoLogError(EventLogReason.NOT_FOUND, message)
                # A retry's driver gets its repair only if this attempt is in the profile by then.
                has_crashed = has_exited and attempt.outcome is DiagnosisPhase.FAILED
                if is_accepted := bool(log.is_complete or is_last_try or has_crashed):
                    yield log, worker
                    return
        except NoLogError as error:
            if is_accepted or is_last_try or error.reason in (EventLogReason.TOO_SLOW, EventLogReason.TOO_LARGE):
                raise
        await context.clock.sleep(backoff.next_delay())


def _log_request(attempt: EndedAttempt) -> LogRequest:
    """Raises NoLogError if the attempt has no event log, or the policy does not allow reading it."""
    diagnosis, driver = attempt.diagnosis, attempt.pods.driver
    directory, spark_id = diagnosis.spec.event_log_directory, diagnosis.status.spark_application_id
    allowed = attempt.policy.event_logs.allowed_for(diagnosis.metadata.namespace or "")
    if directory is None:
        is_known = attempt.live.environment or not diagnosis.spec.application_kind
        why = "spark.eventLog.enabled is not true" if is_known else "the driver's REST API did not report one"
        raise NoLogError(EventLogReason.DISABLED, f"there is no event log, because {why}")
    if not spark_id or (driver and not driver.started):
        raise NoLogError(EventLogReason.NEVER_STARTED, "there is no event log, because the driver never started")
    if not is_allowed(directory, allowed):
        message = f"{directory} is not listed in the SparkPolicy's spec.eventLogs.allowedLocations"
        raise NoLogError(EventLogReason.NOT_ALLOWED, message)
    # A plain pod's author chooses its Spark id, and could name another tenant's log in a shared directory.
    namespace = diagnosis.metadata.namespace if diagnosis.spec.application_kind else None
    return LogRequest(directory, spark_id, allowed, attempt.pods.settings, namespace)


@contextlib.asynccontextmanager
async def _open_once(context: Context, request: LogRequest) -> AsyncIterator[tuple[LoadedLog, Worker]]:
    """Opens the log, and turns any failure to read or analyse it into NoLogError."""
    worker = None
    try:
        async with context.logs.open(request) as (log, worker):
            if not log:
                message = f"the controller found no event log of {request.spark_id} under {request.directory}"
                raise NoLogError(EventLogReason.NOT_FOUND, message)
            yield log, worker
    except InputError as error:
        # Only a worker that had the log to itself can have been killed for the log's size.
        was_killed_by_log = isinstance(error, WorkerKilledError) and worker is not context.worker
        if isinstance(error, LogTooLargeError) or was_killed_by_log:
            raise NoLogError(EventLogReason.TOO_LARGE, str(error)) from None
        reason = EventLogReason.TOO_SLOW if isinstance(error, TooSlowError) else EventLogReason.UNREADABLE
        raise NoLogError(reason, str(error)) from None


def _earliest_end(attempt: EndedAttempt) -> float | None:
    """A log that ended before this time belongs to an earlier run.

    Apache's operator reuses a Spark application id when a name is reused, and Spark then leaves the old log in place.
    """
    diagnosis = attempt.diagnosis
    if attempt_id_of_submission(diagnosis.spec.submission) == diagnosis.spec.submission:
        return None
    if attempt.application:
        return attempt.application.submitted
    created = diagnosis.metadata.creation_timestamp  # A diagnosis with a prediction was created before the run ended.
    return created.timestamp() - _MAX_WATCH_DELAY_SECONDS if created and diagnosis.status.prediction else None


def _with_log_condition(
    status: DiagnosisStatus, was_read: bool, reason: EventLogReason, error: Exception, now: float
) -> DiagnosisStatus:
    return diagnosis_status.set_condition(status, DiagnosisCondition.EVENT_LOG, was_read, reason, str(error), now)
