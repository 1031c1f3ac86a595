"""The SparkDiagnosis with which an attempt begins."""

import asyncio
import contextlib
import logging
import random
import time

from msgspec.structs import replace

from elbowroom.analysis.failures.live import losing_executors, stuck_pods
from elbowroom.analysis.interference.baseline import StageBaselines
from elbowroom.analysis.interference.findings import finding_key, interference_findings, reportable
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.analysis.interference.usage import RETENTION_SECONDS
from elbowroom.analysis.interference.windows import with_running_tasks
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_submission
from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.api.diagnosis import (
    APPLICATION_LABEL,
    DiagnosisPhase,
    DiagnosisSpec,
    DiagnosisStatus,
    FindingState,
    SparkDiagnosis,
    diagnosis_name,
)
from elbowroom.api.meta import ObjectMeta, kubernetes_time
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.attempt_pods import AttemptPods
from elbowroom.controller.context import Context
from elbowroom.controller.ending import Known, conclude, history_of
from elbowroom.controller.events import DiagnosisPublisher
from elbowroom.controller.finding_tracker import FindingTracker
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.controller.remediator import Remediator
from elbowroom.controller.trace_recorder import TraceRecorder
from elbowroom.kube import store
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError
from elbowroom.kube.outlook import outlook_of
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.risk import risk_from_annotations
from elbowroom.scheduling.remediation.outcomes import is_in_progress, last_eviction

_LONGEST_DIRECTORY = 1000


def open_diagnosis(application: Application, state: ClusterState, now: float) -> SparkDiagnosis:
    """The prediction is made afresh, since it will be scored and the annotation is anyone's to write."""
    prediction, risk = None, risk_from_annotations(application.annotations)
    if not application.state.is_final:  # It is too late to predict a run that has ended.
        outlook = outlook_of(application, state, now)
        prediction, risk = outlook.prediction, risk or outlook.risk
    directory = application.event_log_directory
    return SparkDiagnosis(
        metadata=ObjectMeta(
            name=diagnosis_name(application.name, application.uid, application.submission),
            namespace=application.namespace,
            labels={APPLICATION_LABEL: names.to_label_value(application.name)} | application.airflow_labels,
        ),
        spec=DiagnosisSpec(
            application=application.name,
            application_uid=application.uid,
            submission=application.submission[:100],
            job=application.job[: names.MAX_JOB_NAME_LENGTH],
            input_size=application.user_annotations.input_size,
            event_log_directory=directory and directory[:_LONGEST_DIRECTORY],
        ),
        status=diagnosis_status.update(DiagnosisStatus(), prediction=prediction, risk=risk),
    )


# MERGED: Follows one attempt from submission to its end.
# MERGED: Every step can be repeated, and the SparkDiagnosis is marked ended last, so a controller that is killed at any point is
# MERGED: followed by one that finishes the work.

STUCK_POLLS = 6
_OUTCOMES = {
    ApplicationState.SUCCEEDING: DiagnosisPhase.COMPLETED,
    ApplicationState.COMPLETED: DiagnosisPhase.COMPLETED,
    ApplicationState.FAILING: DiagnosisPhase.FAILED,
    ApplicationState.FAILED: DiagnosisPhase.FAILED,
}

logger = logging.getLogger(__name__)


class AttemptReconciler:
    def __init__(self, context: Context, namespace: str, name: str) -> None:
        """`name` is the SparkDiagnosis's. Until `see` is called, the application counts as gone."""
        self._context = context
        self._namespace = namespace
        self._name = name
        self._live = AttemptMonitor(context)
        self._mover = Remediator(context, self._live, name, self._save)
        self._tracer = TraceRecorder(context)
        self._course = FindingTracker(context.poll_seconds)
        self._habits: StageBaselines | None = None
        self._application: Application | None = None  # As last seen during this attempt.
        self._as_begun: Application | None = None  # An edit to its spec shows before the attempt ends.
        self._is_current = False  # The application still exists, and is still on this attempt.
        self._exists = False
        self._witness: AttemptPods | None = None
        self._outcome: DiagnosisPhase | None = None
        self._diagnosis: SparkDiagnosis | None = None
        self._announcer = DiagnosisPublisher(context.state, context.poll_seconds)
        self._news = asyncio.Event()
        self._is_troubled = False
        self._is_running = False

    def see(self, application: Application) -> None:
        if (begun := self._as_begun) and begun.submission != application.submission:  # Edited for the next attempt.
            application = replace(
                application, submission=begun.submission, spark_id=begun.spark_id, driver_pod=begun.driver_pod
            )
        self._application, self._is_current, self._exists = application, True, True
        self._as_begun = self._as_begun or application
        self._count_as(running=application.state is ApplicationState.RUNNING)
        self._outcome = DiagnosisPhase.FAILED if application.is_submission_failed else _OUTCOMES.get(application.state)
        self._witnessing(application.submission).see(application)
        self._news.set()

    def let_go(self, *, is_deleted: bool) -> None:
        """The application was deleted or suspended, or has gone on to another attempt."""
        self._is_current, self._outcome = False, self._outcome or DiagnosisPhase.STOPPED
        self._exists = not is_deleted
        self._news.set()

    async def run(self) -> None:
        self._context.pace.followed += 1
        try:
            await self._run()
        finally:
            self._context.pace.followed -= 1
            self._count_as(running=False)
            if self._witness:
                self._witness.close()

    async def _run(self) -> None:
        while True:
            self._news.clear()
            try:
                if await self._step() and not self._news.is_set():
                    return
            except TRANSIENT_ERRORS as error:
                logger.warning("%s/%s: %r", self._namespace, self._name, error)
                self._diagnosis = None  # Our copy may be behind.
            await self._rest()

    async def _rest(self) -> None:
        """For one poll, or on a large cluster for several, while nothing is amiss."""
        poll_seconds = self._context.poll_seconds
        for _ in range(
            round(self._context.pace.for_attempt(is_running=self._is_running) + random.uniform(-0.49, 0.49))
        ):
            await asyncio.sleep(poll_seconds / 5)  # A busy application cannot hurry us more than this.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), poll_seconds * 4 / 5)
            is_calm = self._diagnosis and self._is_current and not self._is_troubled
            if self._news.is_set() or not is_calm or self._live.is_newly_pressed(time.time()):
                return

    def _count_as(self, *, running: bool) -> None:
        self._context.pace.running += running - self._is_running
        self._is_running = running

    async def _step(self) -> bool:
        """True once there is nothing more to do."""
        if not self._diagnosis:
            async with self._context.openings:
                self._diagnosis = await self._open(time.time())
        if not (diagnosis := self._diagnosis):
            return True
        application, status, now = self._application, diagnosis.status, time.time()
        if status.phase.is_final:
            return await self._announce(diagnosis, now) or self._announcer.is_hopeless
        policy = self._policy(status)
        status = diagnosis_status.update(status, policy=policy.metadata.name or None)
        if application and application.spark_id:
            status = diagnosis_status.update(status, spark_application_id=application.spark_id[:200])
        if not self._is_current or (application and (application.state.is_final or application.is_submission_failed)):
            return await self._end(await self._save(status), policy, now)
        if application and application.state is ApplicationState.RUNNING:
            status = await self._watch(
                application, policy, diagnosis_status.update(status, phase=DiagnosisPhase.RUNNING), now
            )
        pods = self._witnessing(diagnosis.spec.submission).story(status, now)
        trouble = stuck_pods(pods, STUCK_POLLS * self._context.poll_seconds) or losing_executors(pods)
        status = diagnosis_status.with_pod_problem(status, trouble)
        await self._announce(await self._save(status), now)
        return False

    def _witnessing(self, submission: str) -> AttemptPods:
        self._witness = self._witness or AttemptPods(
            self._context, (self._namespace, attempt_id_of_submission(submission))
        )
        return self._witness

    async def _open(self, now: float) -> SparkDiagnosis | None:
        cluster = self._context.cluster
        diagnosis = await store.load(cluster, SparkDiagnosis, self._namespace, self._name)
        if diagnosis or not self._application:
            return diagnosis
        try:
            return await store.save(cluster, open_diagnosis(self._application, self._context.state, now))
        except ApiError as error:
            if self._is_current or error.status not in (403, 404):  # Else its namespace is going too.
                raise
            return None

    def _policy(self, status: DiagnosisStatus) -> SparkPolicy:
        if self._application:
            return self._context.state.policy(self._namespace, self._application.labels)
        return self._context.state.policies.get(status.policy or "") or DEFAULT_POLICY

    async def _watch(
        self, application: Application, policy: SparkPolicy, status: DiagnosisStatus, now: float
    ) -> DiagnosisStatus:
        status = await self._live.poll(application, status, now)
        schedulers = (pod.spec.scheduler_name for pod in self._live.executors.values())
        standing = self._context.state.standing(application, next(schedulers, ""))
        status = diagnosis_status.with_placement(status, standing, policy.metadata.generation, now)
        driver, surroundings = self._live.driver, self._live.surroundings()
        run = driver.run_so_far(now - RETENTION_SECONDS)
        self._tracer.see(application, standing, self._live.executors, is_working=bool(run.tasks))
        evidence_since = max(min((task.launched for task in run.tasks), default=now), now - RETENTION_SECONDS)
        run = with_running_tasks(run, driver.running_tasks, surroundings, driver.last_read)
        evidence = run, self._context.detector, surroundings, await self._usual()
        slowed = await asyncio.wrap_future(self._context.detecting.submit(find_slowdowns, *evidence))
        self._live.look_closer(slow_now := [one for one in slowed if self._live.is_still_slow(one, now)])
        going_on = set(map(finding_key, reportable(run, slow_now)))
        found = interference_findings(run, slowed, name_other_namespaces=policy.spec.diagnoses.name_other_namespaces)
        status = diagnosis_status.with_live_findings(status, found.findings, final=False, going_on=going_on)
        status = self._course.follow(status, slowed, going_on, evidence_since, now)
        if run.tasks or status.findings:
            status = diagnosis_status.with_interference_condition(
                status, interference_findings(run, slow_now).inconclusive, now, final=False
            )
        is_ongoing = any(one.state is FindingState.ONGOING for one in status.findings)
        self._is_troubled = bool(slow_now) or is_ongoing or any(is_in_progress(one, now) for one in status.moves)
        return await self._mover.step(application, status, reportable(run, slowed), now)

    async def _usual(self) -> StageBaselines:
        if self._habits is None:
            assert self._diagnosis
            async with self._context.openings:
                self._habits = (await history_of(self._context, self._diagnosis)).habits
        return self._habits

    async def _end(self, diagnosis: SparkDiagnosis, policy: SparkPolicy, now: float) -> bool:
        """False if the application is still to be told."""
        witness = self._witnessing(diagnosis.spec.submission)
        outcome = await witness.outcome(self._outcome)
        if outcome is DiagnosisPhase.FAILED and last_eviction(diagnosis.status.moves):
            self._context.ledger.note_failure(diagnosis)
        known = Known(self._live.surroundings(), witness.story(diagnosis.status, now), self._as_begun)
        status = await conclude(self._context, diagnosis, outcome, policy.spec, known, now)
        status = diagnosis_status.close_findings(witness.noting_driver_log(status, now))
        status = diagnosis_status.with_failure_after_move(status, now)
        status = diagnosis_status.fit_to_size(diagnosis_status.update(status, ended=kubernetes_time(now)))
        if self._application:
            as_run = replace(self._application, resilience=self._live.driver.resilience or self._application.resilience)
            status = await self._tracer.traced(status, as_run, known.pods, now)
        self._announcer.start_over()
        is_announced = await self._announce(diagnosis.model_copy(update={"status": status}), now)
        await self._save(status)
        metrics.count_ending(status)
        logger.info("%s/%s: %s", self._namespace, self._name, status.phase)
        return is_announced

    async def _save(self, status: DiagnosisStatus) -> SparkDiagnosis:
        assert self._diagnosis
        if status != self._diagnosis.status:
            self._diagnosis = await store.save(
                self._context.cluster, self._diagnosis.model_copy(update={"status": status})
            )
        return self._diagnosis

    async def _announce(self, diagnosis: SparkDiagnosis, now: float) -> bool:
        if not (self._application and self._exists):
            return True
        return await self._announcer.announce(self._application, diagnosis, now, is_current=self._is_current)
