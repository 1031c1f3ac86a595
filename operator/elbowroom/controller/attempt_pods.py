"""Gathers the evidence from one attempt's pods: how each ended, and the end of a failed driver's log."""

import asyncio

from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, MovePhase
from elbowroom.api.reasons import DiagnosisCondition, DriverLogReason
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.pod_tracker import AttemptKey
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError
from elbowroom.kube.pods import read_driver_log
from elbowroom.kube.retry import Backoff


def is_driver_of(application: Application | None, pod: PodLifecycle) -> bool:
    """Whether the application names this pod as its driver. Labels are not enough, because anyone who may label pods
    could have another pod's log quoted. Nothing but an executor's word makes a client-mode pod a driver."""
    if not application or application.is_client_mode:
        return False
    return pod.name == application.driver_pod and pod.created >= (application.created or 0)


class AttemptPods:
    def __init__(self, context: Context, attempt: AttemptKey) -> None:
        self._context = context
        self._attempt = attempt
        self._log_task: asyncio.Task[None] | None = None
        self.application: Application | None = None
        self._log = ""
        self._log_condition: tuple[bool, str, str] | None = None
        self._refusal_backoff = Backoff(initial=2 * context.poll_seconds, maximum=60 * context.poll_seconds)
        context.pod_tracker.subscribe(attempt, self._on_driver)

    def close(self) -> None:
        self._context.pod_tracker.unsubscribe(self._attempt, self._on_driver)

    def evidence(self, status: DiagnosisStatus, now: float) -> PodEvidence:
        application, (driver, executors) = self.application, self._pods()
        return PodEvidence(
            until=now,
            driver=driver,
            executors=executors,
            moved=frozenset(move.executor for move in status.moves if move.phase is not MovePhase.REFUSED),
            wanted_executors=self._wanted_executors,
            driver_log=self._log,
            application_kind=application.kind if application else None,
            operator_error=application.failure if application else "",
            settings=application.diagnostic_settings if application else {},
        )

    async def look_for_refusal(self, grace_seconds: float, now: float) -> None:
        """Reads a running driver's log while executor pods are missing. Only that log says why they were refused."""
        driver, executors = self._pods()
        if self._log_task or not (driver and driver.started and is_driver_of(self.application, driver)):
            return
        has_all = sum(pod.left is None for pod in executors) >= max(self._wanted_executors, 1)
        if has_all or now - max([driver.started, *(pod.left or pod.created for pod in executors)]) < grace_seconds:
            self._log = ""
            self._refusal_backoff.reset()
        elif self._refusal_backoff.is_due(now):
            self._refusal_backoff.postpone(now)
            await self._read_log(driver, whole=False)

    async def outcome(self, reported: DiagnosisPhase | None) -> DiagnosisPhase | None:
        """How the attempt ended: as the Spark operator `reported`, or else by its driver pod. Airflow often deletes an
        application before the operator has reported its end."""
        driver = self._pods()[0]
        if driver and not driver.left:  # The pod watch may lag behind the application watch.
            await self._context.clock.sleep(self._context.poll_seconds / 2)
            driver = self._pods()[0]
        if driver:
            self._on_driver(driver)
        if self._log_task:
            await self._log_task
        if reported in (DiagnosisPhase.COMPLETED, DiagnosisPhase.FAILED) or not driver:
            return reported
        if driver.disruption and driver.left:
            return DiagnosisPhase.FAILED
        if driver.exit and not driver.was_deleted:
            return DiagnosisPhase.FAILED if driver.exit.code else DiagnosisPhase.COMPLETED
        return reported

    def with_driver_log_condition(self, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        if not self._log_condition:
            return status
        return diagnosis_status.set_condition(status, DiagnosisCondition.DRIVER_LOG, *self._log_condition, now)

    @property
    def _wanted_executors(self) -> int:
        application = self.application
        if not application or isinstance(application.sizing, str) or application.resilience.is_dynamic:
            return 0
        return application.sizing.executors

    def _pods(self) -> tuple[PodLifecycle | None, tuple[PodLifecycle, ...]]:
        created = None
        if self.application and self.application.kind != names.KUBEFLOW_APPLICATION:
            created = self.application.created  # Older pods with this attempt id belong to a deleted namesake.
        return self._context.pod_tracker.pods_of(self._attempt, since=created or 0)

    def _on_driver(self, driver: PodLifecycle) -> None:
        """Starts reading a failed driver's log at once, because the pod may be deleted within seconds."""
        has_failed = driver.exit and driver.exit.code and not driver.was_deleted
        if has_failed and not self._log_task and is_driver_of(self.application, driver):
            self._log_task = asyncio.create_task(self._read_log(driver))

    async def _read_log(self, driver: PodLifecycle, *, whole: bool = True) -> None:
        try:
            cluster, namespace = self._context.cluster, self._attempt[0]
            async with self._context.driver_log_reads:
                self._log = await read_driver_log(cluster, namespace, driver.name, driver.container, whole=whole)
            self._log_condition = True, DriverLogReason.READ, "the controller read the end of the driver's log"
        except TRANSIENT_ERRORS as error:
            if isinstance(error, ApiError) and error.status == 403:
                reason, message = DriverLogReason.NOT_ALLOWED, "the controller has no RBAC permission to get pods/log"
            else:
                reason, message = DriverLogReason.UNAVAILABLE, "the driver pod was gone, or its kubelet did not respond"
            self._log_condition = False, reason, message
