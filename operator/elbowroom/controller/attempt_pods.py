"""Gathers what the cluster says of one attempt's pods."""

import asyncio

from elbowroom.analysis.failures.pods import PodEvidence, PodLifecycle
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, MovePhase
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.pod_tracker import AttemptKey
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError
from elbowroom.kube.pods import read_driver_log


def is_driver_of(application: Application | None, pod: PodLifecycle) -> bool:
    """Whoever may label pods could pass any off as the driver, to have its log quoted."""
    return bool(application and pod.name == application.driver_pod and pod.created >= (application.created or 0))


class AttemptPods:
    def __init__(self, context: Context, attempt: AttemptKey) -> None:
        self._context = context
        self._attempt = attempt
        self._reading: asyncio.Task[None] | None = None
        self._application: Application | None = None
        self._log = ""
        self._verdict: tuple[bool, str, str] | None = None
        context.fates.follow(attempt, self._see_driver)

    def see(self, application: Application) -> None:
        self._application = application

    def close(self) -> None:
        self._context.fates.forget(self._attempt, self._see_driver)

    def story(self, status: DiagnosisStatus, now: float) -> PodEvidence:
        application, (driver, executors) = self._application, self._pods()
        return PodEvidence(
            until=now,
            driver=driver,
            executors=executors,
            moved=frozenset(move.executor for move in status.moves if move.phase is not MovePhase.REFUSED),
            driver_log=self._log,
            application_kind=application.kind if application else None,
            operator_error=application.failure if application else "",
            settings=application.diagnostic_settings if application else {},
        )

    async def outcome(self, seen: DiagnosisPhase | None) -> DiagnosisPhase | None:
        """Airflow deletes an application once its driver has ended, often before the Spark operator says so."""
        driver = self._pods()[0]
        if driver and not driver.left:  # Our watch on pods may be behind another's.
            await asyncio.sleep(self._context.poll_seconds / 2)
            driver = self._pods()[0]
        if driver:
            self._see_driver(driver)
        if self._reading:
            await self._reading
        if seen in (DiagnosisPhase.COMPLETED, DiagnosisPhase.FAILED) or not driver:
            return seen
        if driver.disruption and driver.left:
            return DiagnosisPhase.FAILED
        if driver.exit and not driver.was_deleted:
            return DiagnosisPhase.FAILED if driver.exit.code else DiagnosisPhase.COMPLETED
        return seen

    def noting_driver_log(self, status: DiagnosisStatus, now: float) -> DiagnosisStatus:
        return (
            diagnosis_status.set_condition(status, diagnosis_status.DRIVER_LOG, *self._verdict, now)
            if self._verdict
            else status
        )

    def _pods(self) -> tuple[PodLifecycle | None, tuple[PodLifecycle, ...]]:
        application = self._application
        is_mark_reused = application and application.kind == names.APACHE_APPLICATION
        return self._context.fates.of(self._attempt, (application and is_mark_reused and application.created) or 0)

    def _see_driver(self, driver: PodLifecycle) -> None:
        """At once, since the pod may be deleted within seconds."""
        has_failed = driver.exit and driver.exit.code and not driver.was_deleted
        if has_failed and not self._reading and is_driver_of(self._application, driver):
            self._reading = asyncio.create_task(self._read_log(driver))

    async def _read_log(self, driver: PodLifecycle) -> None:
        try:
            self._log = await read_driver_log(self._context.cluster, self._attempt[0], driver.name, driver.container)
            self._verdict = True, "Read", "the end of the driver's log was read"
        except TRANSIENT_ERRORS as error:
            if isinstance(error, ApiError) and error.status == 403:
                self._verdict = False, "NotAllowed", "the controller may not read pods' logs in this namespace"
            else:
                self._verdict = False, "Unavailable", "the driver's pod had gone, or its kubelet did not answer"
