"""Reconciles applications: starts one AttemptReconciler per attempt, and passes it the application's changes."""

import asyncio

from elbowroom.api import names
from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.api.diagnosis import diagnosis_name
from elbowroom.api.diagnosis_digest import DiagnosisDigest
from elbowroom.api.features import Feature
from elbowroom.controller.attempt import AttemptReconciler
from elbowroom.controller.context import Context
from elbowroom.controller.events import is_annotated_with
from elbowroom.controller.workqueue import WorkQueue
from elbowroom.kube.applications import read_application
from elbowroom.kube.informer import Key
from elbowroom.kube.retry import report_error, suppress_errors
from elbowroom.units import parse_duration

# spark-submit never deletes a driver pod, so a new installation may find thousands that ended long ago.
MAX_PLAIN_POD_AGE_SECONDS = 3600


class ApplicationReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("application", self.reconcile, context.clock, workers=1)
        # Every state is kept until it is reconciled: FAILING, for one, can last only milliseconds before a rerun.
        self._changes: dict[Key, list[tuple[Application, bool]]] = {}
        self._attempts: dict[Key, tuple[AttemptReconciler, asyncio.Task[None]]] = {}  # By their diagnosis's key.
        self._current: dict[str, AttemptReconciler] = {}  # By `_identity`.

    def start(self) -> None:
        """Takes up the cached applications, running ones first, and subscribes to changes."""
        applications = self._context.state.applications
        for application in sorted(applications.values(), key=lambda each: each.state is not ApplicationState.RUNNING):
            self._apply(application, is_deleted=False)
        applications.add_listener(self.enqueue)

    async def run(self) -> None:
        await self._queue.run()

    def enqueue(self, application: Application, is_deleted: bool) -> None:
        key = application.namespace, application.name
        self._changes.setdefault(key, []).append((application, is_deleted))
        self._queue.add(key)

    async def reconcile(self, key: Key) -> None:
        for application, is_deleted in self._changes.pop(key, ()):
            self._apply(application, is_deleted=is_deleted)

    async def resume(self, key: Key, diagnosis: DiagnosisDigest) -> None:
        """Makes sure that an unfinished diagnosis has a reconciler, even if its application is gone or has moved on."""
        if key in self._attempts:
            return
        application = await read_application(self._context.cluster, key[0], diagnosis.spec.application)
        if application and _identity(application) not in self._current:  # Otherwise the watch has a newer state.
            self._apply(application, is_deleted=False)
        if key not in self._attempts:
            self._start_attempt(key)

    def _apply(self, application: Application, *, is_deleted: bool) -> None:
        with suppress_errors("application", f"reconcile application {application.namespace}/{application.name}"):
            attempt = self._attempt_of(application)
            if (previous := self._current.pop(_identity(application), None)) and previous is not attempt:
                (previous.on_delete if is_deleted else previous.on_supersede)()
            if attempt:
                # A watched deletion has a new resource version. One that a list revealed repeats the cached one.
                was_missed = not application.is_plain_pod and attempt.has_seen(application)
                attempt.on_update(application)
                if is_deleted:
                    attempt.on_delete(was_missed=was_missed)
                else:
                    self._current[_identity(application)] = attempt

    def _attempt_of(self, application: Application) -> AttemptReconciler | None:
        """The reconciler of the application's current attempt, which is started if there is work to do."""
        is_covered = not application.user_annotations.ignore and self._context.covers(application.namespace)
        is_submitted = application.state is not ApplicationState.WAITING or application.is_submission_failed
        if not (is_covered and application.submission and is_submitted):
            return None
        key = application.namespace, diagnosis_name(application.name, application.uid, application.submission)
        if key not in self._attempts and self._has_work(application, key[1]):
            self._start_attempt(key)
        return self._attempts[key][0] if key in self._attempts else None

    def _has_work(self, application: Application, name: str) -> bool:
        state, is_annotated = self._context.state, is_annotated_with(application, name)
        if diagnosis := self._context.diagnoses.get(name, application.namespace):
            # A failure is diagnosed before it is safe to annotate the application, which may still have the live text.
            shows_cause = application.annotations.get(names.DIAGNOSIS, "").startswith(diagnosis.status.cause or "")
            awaits_annotation = application.state is ApplicationState.FAILED and not (is_annotated and shows_cause)
            may_annotate = not state.is_paused and Feature.ANNOTATIONS not in self._context.disabled
            return not diagnosis.status.phase.is_final or (awaits_annotation and may_annotate)
        if not application.state.is_final:
            return True
        # A diagnosis that has expired must not be recreated.
        retention = parse_duration(state.policy(application).spec.diagnoses.retention)
        retention = min(retention, MAX_PLAIN_POD_AGE_SECONDS) if application.is_plain_pod else retention
        return self._context.clock.now() - (application.ended or 0) < retention and not is_annotated

    def _start_attempt(self, key: Key) -> None:
        attempt = AttemptReconciler(self._context, *key)
        task = asyncio.create_task(attempt.run())
        self._attempts[key] = attempt, task
        task.add_done_callback(lambda _: self._on_attempt_done(key))

    def _on_attempt_done(self, key: Key) -> None:
        attempt, task = self._attempts.pop(key)
        self._current = {uid: other for uid, other in self._current.items() if other is not attempt}
        if not task.cancelled() and (error := task.exception()):
            report_error("attempt", f"reconcile attempt {'/'.join(key)}, which will be resumed", error)


def _identity(application: Application) -> str:
    """What has one current attempt at a time. A client-mode pod can have several."""
    return f"{application.uid}/{application.spark_id}" if application.is_client_mode else application.uid
