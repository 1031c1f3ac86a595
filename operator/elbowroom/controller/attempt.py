"""Reconciles one attempt of an application, from its submission to its final diagnosis.

    OPENING -> STARTING -> RUNNING -> COMPLETING -> PUBLISHING -> DONE

The phase is derived from the SparkDiagnosis and the application on every pass, so any phase can be skipped. Every
step can be repeated, and the diagnosis is marked as ended last, so the next controller finishes whatever a killed one
began.
"""

import asyncio
import contextlib
import logging
import random
from enum import Enum, auto

from msgspec.structs import replace

from elbowroom.analysis.failures.live import losing_executors, refused_executors, stuck_pods
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_submission
from elbowroom.api.applications.application import Application, ApplicationState, with_preset
from elbowroom.api.applications.driver_pod import with_spark_conf
from elbowroom.api.diagnosis import (
    APPLICATION_LABEL,
    DiagnosisPhase,
    DiagnosisSpec,
    DiagnosisStatus,
    SparkDiagnosis,
    diagnosis_name,
)
from elbowroom.api.meta import ObjectMeta, kubernetes_time
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.attempt_pods import AttemptPods
from elbowroom.controller.completion import complete
from elbowroom.controller.context import Context
from elbowroom.controller.events import DiagnosisPublisher
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.controller.remediator import Remediator
from elbowroom.controller.right_sizer import RightSizer
from elbowroom.controller.trace_recorder import TraceRecorder
from elbowroom.controller.worker import EndedAttempt
from elbowroom.kube import store
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError
from elbowroom.kube.retry import report_error
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.admission.risk import risk_from_annotations
from elbowroom.scheduling.remediation.outcomes import last_eviction

STUCK_POLLS = 6  # A pod that has not started after this many polls is reported.
_MAX_DIRECTORY_LENGTH = 1000
_OUTCOMES = {
    ApplicationState.SUCCEEDING: DiagnosisPhase.COMPLETED,
    ApplicationState.COMPLETED: DiagnosisPhase.COMPLETED,
    ApplicationState.FAILING: DiagnosisPhase.FAILED,
    ApplicationState.FAILED: DiagnosisPhase.FAILED,
}

logger = logging.getLogger(__name__)


class AttemptPhase(Enum):
    OPENING = auto()  # The SparkDiagnosis must be loaded or created.
    STARTING = auto()  # The application is not running, so only its pods are checked.
    RUNNING = auto()  # The driver is polled, and slowed executors may be resized or moved.
    COMPLETING = auto()  # The attempt has ended, and must be diagnosed and added to its job's profile.
    PUBLISHING = auto()  # The diagnosis is final, but the application's Events or annotation may be missing.
    DONE = auto()


class Ownership(Enum):
    """How the attempt stands to its application."""

    CURRENT = auto()
    SUPERSEDED = auto()  # The application was suspended, or has started another attempt.
    DELETED = auto()


def attempt_phase(
    diagnosis: SparkDiagnosis | None, application: Application | None, ownership: Ownership
) -> AttemptPhase:
    if not diagnosis:
        return AttemptPhase.OPENING
    if diagnosis.status.phase.is_final:
        return AttemptPhase.PUBLISHING
    if not application or ownership is not Ownership.CURRENT:
        return AttemptPhase.COMPLETING
    # Kubeflow's operator waits out a retry's interval in FAILING, and the retry needs this attempt's repair.
    if application.state.is_final or application.state is ApplicationState.FAILING or application.is_submission_failed:
        return AttemptPhase.COMPLETING
    return AttemptPhase.RUNNING if application.state is ApplicationState.RUNNING else AttemptPhase.STARTING


class AttemptReconciler:
    """`name` is the SparkDiagnosis's. Until `on_update` is called, the application counts as deleted."""

    def __init__(self, context: Context, namespace: str, name: str) -> None:
        self._context = context
        self._namespace = namespace
        self._name = name
        self._diagnosis: SparkDiagnosis | None = None
        self._application: Application | None = None  # As last seen during this attempt.
        self._submitted: Application | None = None  # As first seen. A spec edit shows before the attempt ends.
        self._ownership = Ownership.DELETED
        self._outcome: DiagnosisPhase | None = None  # What the Spark operator reported, if anything.
        self._has_environment = False
        self._load_limiter = context.poll_queue.load_limiter
        self._changed = asyncio.Event()
        self._pods: AttemptPods | None = None
        self._monitor = AttemptMonitor(context)
        self._remediator = Remediator(context, self._monitor, name, self._save)
        self._trace = TraceRecorder(context)
        self._right_sizer = RightSizer(context)
        self._publisher = DiagnosisPublisher(context.state, context.poll_seconds, context.disabled)

    def on_update(self, application: Application) -> None:
        if (first := self._submitted) and first.submission != application.submission:  # Edited for the next attempt.
            application = replace(
                application, submission=first.submission, spark_id=first.spark_id, driver_pod=first.driver_pod
            )
        self._context.poll_budget.running += (application.state is ApplicationState.RUNNING) - self._is_running
        # Its driver pod, which has the preset, may be seen after the application and deleted before it.
        self._submitted = self._submitted or application
        if preset := self._submitted.preset or application.preset:
            self._submitted, application = with_preset(self._submitted, preset), with_preset(application, preset)
        self._application, self._ownership = self._as_reported(application), Ownership.CURRENT
        self._outcome = DiagnosisPhase.FAILED if application.is_submission_failed else _OUTCOMES.get(application.state)
        self._pods_of(application.submission).application = self._application
        self._changed.set()

    def on_supersede(self) -> None:
        self._detach(Ownership.SUPERSEDED)

    def on_delete(self, *, was_missed: bool = False) -> None:
        """If the watch missed the deletion, it may have missed the attempt's end too, so the event log decides."""
        reported = self._outcome
        self._detach(Ownership.DELETED)
        if was_missed:
            self._outcome = reported

    def has_seen(self, application: Application) -> bool:
        return bool(self._application and self._application.resource_version == application.resource_version)

    async def run(self) -> None:
        """Reconciles once per poll, and after each change to the application, until the attempt is done."""
        budget = self._context.poll_budget
        budget.attempts += 1
        try:
            while True:
                self._changed.clear()
                try:
                    if await self.reconcile() is AttemptPhase.DONE and not self._changed.is_set():
                        return
                except TRANSIENT_ERRORS as error:
                    report_error("attempt", f"reconcile attempt {self._namespace}/{self._name}", error)
                    self._diagnosis = None  # The copy may be stale.
                    self._load_limiter = self._context.poll_queue.reload_limiter
                await self._wait()
        finally:
            budget.attempts -= 1
            budget.running -= self._is_running
            if self._pods:
                self._pods.close()

    async def reconcile(self) -> AttemptPhase:
        """Does the work of the current phase, and returns the phase that the attempt is left in."""
        if self._phase is AttemptPhase.OPENING:
            async with self._load_limiter:
                self._diagnosis = await self._open()
        if not (diagnosis := self._diagnosis):
            return AttemptPhase.DONE
        phase, application, now = self._phase, self._application, self._context.clock.now()
        if phase is AttemptPhase.PUBLISHING:
            is_done = await self._publish(diagnosis, now) or self._publisher.has_given_up
            return AttemptPhase.DONE if is_done else phase

        policy = self._policy(diagnosis.status)
        status = diagnosis_status.update(diagnosis.status, policy=policy.metadata.name or None)
        if application and application.spark_id:
            status = diagnosis_status.update(status, spark_application_id=application.spark_id[:200])
        if phase is AttemptPhase.COMPLETING:
            return await self._complete(await self._save(status), policy, now)
        if phase is AttemptPhase.RUNNING:
            assert application
            status = await self._poll(application, diagnosis, status, policy, now)
        attempt_pods, grace_seconds = self._pods_of(diagnosis.spec.submission), STUCK_POLLS * self._context.poll_seconds
        await attempt_pods.look_for_refusal(grace_seconds, now)
        pods = attempt_pods.evidence(status, now)
        problem = stuck_pods(pods, grace_seconds) or losing_executors(pods) or refused_executors(pods)
        await self._publish(await self._save(diagnosis_status.with_pod_problem(status, problem)), now)
        return phase

    async def _open(self) -> SparkDiagnosis | None:
        context = self._context
        diagnosis = await store.load(context.cluster, SparkDiagnosis, self._namespace, self._name)
        if diagnosis or not self._application:
            return diagnosis
        diagnosis = new_diagnosis(self._application, context.assessor, context.clock.now())
        try:
            return await store.save(context.cluster, diagnosis)
        except ApiError as error:
            if self._ownership is Ownership.CURRENT or error.status not in (403, 404):
                raise
            return None  # The namespace is being deleted with the application.

    async def _poll(
        self,
        application: Application,
        diagnosis: SparkDiagnosis,
        status: DiagnosisStatus,
        policy: SparkPolicy,
        now: float,
    ) -> DiagnosisStatus:
        """Gathers evidence, updates the findings, and relieves slowed executors."""
        monitor = self._monitor
        status = await monitor.poll(application, diagnosis_status.update(status, phase=DiagnosisPhase.RUNNING), now)
        if monitor.driver.record.environment and not self._has_environment:
            self._has_environment = True
            application, status = self._adopt_environment(self._application or application, status)
        scheduler = next((pod.spec.scheduler_name for pod in monitor.executors.values()), "")
        rollout = self._context.assessor.rollout(application, scheduler)
        status = diagnosis_status.with_placement(status, rollout, policy.metadata.generation, now)
        status = self._right_sizer.observe(application, monitor.executors, status, now)
        working = {executor.id for executor in monitor.driver.executors if executor.task_seconds > 0}
        await self._right_sizer.lower_started(application, monitor.executors, working, now)
        self._trace.observe(application, rollout, monitor.executors, is_working=monitor.has_recent_tasks(now))
        status, slowdowns = await monitor.detect(application, diagnosis, status, policy.spec, now)
        return await self._remediator.reconcile(application, status, slowdowns, now)

    def _as_reported(self, application: Application) -> Application:
        if not (environment := self._monitor.driver.record.environment):
            return application
        application = with_spark_conf(application, environment.settings, environment.secrets)
        return replace(application, is_server=application.is_server or bool(environment.server_class))

    def _adopt_environment(
        self, application: Application, status: DiagnosisStatus
    ) -> tuple[Application, DiagnosisStatus]:
        """Takes up the driver's own settings. They replace those that were assumed for a plain pod's prediction."""
        application = self._application = self._as_reported(application)
        self._pods_of(application.submission).application = application
        self._submitted = self._submitted and self._as_reported(self._submitted)
        if application.is_plain_pod:
            status = diagnosis_status.update(status, prediction=self._context.assessor.forecast(application))
        return application, status

    async def _complete(self, diagnosis: SparkDiagnosis, policy: SparkPolicy, now: float) -> AttemptPhase:
        pods = self._pods_of(diagnosis.spec.submission)
        outcome = await pods.outcome(self._outcome)
        if outcome is DiagnosisPhase.FAILED and last_eviction(diagnosis.status.moves):
            self._context.remedy_budget.record_failure(diagnosis)
        cpu_use = None
        if self._submitted:
            has_completed, was_read = outcome is DiagnosisPhase.COMPLETED, self._monitor.driver.last_read > 0
            cpu_use = self._right_sizer.measured_run(self._submitted, has_completed=has_completed, was_read=was_read)
        attempt = EndedAttempt(
            diagnosis=diagnosis,
            outcome=outcome,
            policy=policy.spec,
            application=self._submitted,
            pods=pods.evidence(diagnosis.status, now),
            nodes=self._monitor.node_evidence(),
            now=now,
            cpu_use=cpu_use,
            live=self._monitor.driver.record,
        )
        status = diagnosis_status.update(await complete(self._context, attempt), savings=self._right_sizer.savings)
        status = diagnosis_status.close_findings(pods.with_driver_log_condition(status, now))
        status = diagnosis_status.with_failure_after_move(status, now)
        status = diagnosis_status.fit_to_size(diagnosis_status.update(status, ended=kubernetes_time(now)))
        if application := self._application:
            application = replace(application, resilience=self._monitor.driver.resilience or application.resilience)
            status = await self._trace.add_to(status, application, attempt.pods, now)
        self._publisher.reset_backoff()
        is_published = await self._publish(diagnosis.model_copy(update={"status": status}), now)
        await self._save(status)
        metrics.observe_attempt_end(status, policy.spec.advice.prices)
        logger.info("Attempt %s/%s ended in phase %s", self._namespace, self._name, status.phase)
        return AttemptPhase.DONE if is_published else AttemptPhase.PUBLISHING

    async def _wait(self) -> None:
        """Waits for one poll. On a large cluster it waits for several, unless the attempt needs attention."""
        clock, poll_seconds = self._context.clock, self._context.poll_seconds
        polls = self._context.poll_budget.polls_per_attempt(is_running=self._is_running)
        for _ in range(round(polls + random.uniform(-0.49, 0.49))):
            await clock.sleep(poll_seconds / 5)  # Limits how often a frequently updated application is reconciled.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(poll_seconds * 4 / 5):
                    await self._changed.wait()
            is_steady = self._diagnosis and self._ownership is Ownership.CURRENT
            if self._changed.is_set() or not is_steady or self._monitor.needs_attention(clock.now()):
                return
        await self._wait_for_turn()

    async def _wait_for_turn(self) -> None:
        """Waits in the queue of routine polls, and leaves it early if the attempt changes or needs attention."""
        context = self._context
        waits = [asyncio.create_task(context.poll_queue.wait_for_turn()), asyncio.create_task(self._changed.wait())]
        try:
            while not (any(wait.done() for wait in waits) or self._monitor.needs_attention(context.clock.now())):
                await asyncio.wait(waits, timeout=context.poll_seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    @property
    def _phase(self) -> AttemptPhase:
        return attempt_phase(self._diagnosis, self._application, self._ownership)

    @property
    def _is_running(self) -> bool:
        return bool(self._application and self._application.state is ApplicationState.RUNNING)

    def _detach(self, ownership: Ownership) -> None:
        self._ownership, self._outcome = ownership, self._outcome or DiagnosisPhase.STOPPED
        self._changed.set()

    def _pods_of(self, submission: str) -> AttemptPods:
        self._pods = self._pods or AttemptPods(self._context, (self._namespace, attempt_id_of_submission(submission)))
        return self._pods

    def _policy(self, status: DiagnosisStatus) -> SparkPolicy:
        if self._application:
            return self._context.state.policy(self._application)
        return self._context.state.policies.get(status.policy or "") or DEFAULT_POLICY

    async def _save(self, status: DiagnosisStatus) -> SparkDiagnosis:
        """Writes the status and the event log's directory, unless nothing has changed."""
        assert self._diagnosis
        spec = self._diagnosis.spec
        if self._has_environment and self._application:
            spec = spec.model_copy(update={"event_log_directory": _log_directory(self._application)})
        if (spec, status) != (self._diagnosis.spec, self._diagnosis.status):
            changed = self._diagnosis.model_copy(update={"spec": spec, "status": status})
            self._diagnosis = await store.save(self._context.cluster, changed)
        return self._diagnosis

    async def _publish(self, diagnosis: SparkDiagnosis, now: float) -> bool:
        if not (application := self._application):
            return True
        # A client-mode application is deleted as it ends, but its pod may remain.
        has_pod = application.state.is_final or self._context.pods.get(application.name, application.namespace)
        if self._ownership is Ownership.DELETED and not (application.is_client_mode and has_pod):
            return True
        is_current = self._ownership is not Ownership.SUPERSEDED
        is_published = await self._publisher.publish(application, diagnosis, now, is_current=is_current)
        # Its annotation cannot be written until the Spark operator has decided against a retry.
        return is_published and not (
            self._ownership is Ownership.CURRENT and application.state is ApplicationState.FAILING
        )


def new_diagnosis(application: Application, assessor: Assessor, now: float) -> SparkDiagnosis:
    """An attempt's first SparkDiagnosis. It predicts again, because anyone can edit the prediction's annotation."""
    prediction, risk = None, risk_from_annotations(application.annotations)
    if not application.state.is_final:  # It is too late to predict a run that has ended.
        assessment = assessor.assess(application, now)
        prediction, risk = assessment.prediction, risk or assessment.risk
    return SparkDiagnosis(
        metadata=ObjectMeta(
            name=diagnosis_name(application.name, application.uid, application.submission),
            namespace=application.namespace,
            labels={APPLICATION_LABEL: names.to_label_value(application.name)} | application.airflow_labels,
        ),
        spec=DiagnosisSpec(
            application=application.name,
            application_uid=application.uid,
            application_kind="Pod" if application.is_plain_pod else None,
            submission=application.submission[:100],
            job=application.job[: names.MAX_JOB_NAME_LENGTH],
            input_size=application.user_annotations.input_size,
            event_log_directory=_log_directory(application),
        ),
        status=diagnosis_status.update(DiagnosisStatus(), prediction=prediction, risk=risk),
    )


def _log_directory(application: Application) -> str | None:
    return application.event_log_directory and application.event_log_directory[:_MAX_DIRECTORY_LENGTH]
