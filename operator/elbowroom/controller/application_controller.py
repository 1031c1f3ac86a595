"""Keeps one follower for each attempt that has not been concluded."""

import asyncio
import logging
import time

from elbowroom.api import names
from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.api.diagnosis import DiagnosisDigest, diagnosis_name
from elbowroom.controller.attempt import AttemptReconciler
from elbowroom.controller.context import Context
from elbowroom.kube.applications import read_application
from elbowroom.units import parse_duration

Key = tuple[str, str]  # A namespace and a diagnosis's name.

logger = logging.getLogger(__name__)


class Attempts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._followers: dict[Key, tuple[AttemptReconciler, asyncio.Task[None]]] = {}
        self._current: dict[str, AttemptReconciler] = {}  # By application uid.

    def start(self) -> None:
        applications = self._context.state.applications
        for application in sorted(applications.values(), key=lambda one: one.state is not ApplicationState.RUNNING):
            self.observe(application)
        applications.listen(self.observe)

    def observe(self, application: Application, deleted: bool = False) -> None:
        key = application.namespace, diagnosis_name(application.name, application.uid, application.submission)
        follower = None
        is_ours = not application.user_annotations.ignore and self._context.covers(application.namespace)
        has_attempt = application.submission and (
            application.state is not ApplicationState.WAITING or application.is_submission_failed
        )
        if is_ours and has_attempt:
            if key not in self._followers and self._needs_following(application, key[1]):
                self._follow(key)
            follower = self._followers[key][0] if key in self._followers else None
        if (earlier := self._current.pop(application.uid, None)) and earlier is not follower:
            earlier.let_go(is_deleted=deleted)
        if follower:
            follower.see(application)
            if deleted:
                follower.let_go(is_deleted=True)
            else:
                self._current[application.uid] = follower

    async def resume_unfinished(self) -> None:
        """Picks up attempts whose application went, or went on, while no controller was watching."""
        for diagnosis in [one for one in self._context.diagnoses.values() if not one.status.phase.is_final]:
            key = diagnosis.metadata.namespace or "", diagnosis.metadata.name
            if key not in self._followers and self._context.covers(key[0]):
                await self._resume(key, diagnosis)

    async def _resume(self, key: Key, diagnosis: DiagnosisDigest) -> None:
        application = await read_application(self._context.cluster, key[0], diagnosis.spec.application)
        # A follower for this application's present attempt has newer word of it than this reply.
        if application and application.uid not in self._current:
            self.observe(application)
        if key not in self._followers:
            self._follow(key)

    def _needs_following(self, application: Application, name: str) -> bool:
        if known := self._context.diagnoses.get(name, application.namespace):
            # A rejected submission is diagnosed before the application may be annotated.
            is_untold = application.state is ApplicationState.FAILED and name not in application.annotations.get(
                names.DIAGNOSIS, ""
            )
            return not known.status.phase.is_final or (is_untold and not self._context.state.is_paused)
        if not application.state.is_final:
            return True
        # Its diagnosis may have expired, and must not come back.
        retention = self._context.state.policy(application.namespace, application.labels).spec.diagnoses.retention
        is_recent = time.time() - (application.ended or 0) < parse_duration(retention)
        return is_recent and name not in application.annotations.get(names.DIAGNOSIS, "")

    def _follow(self, key: Key) -> None:
        follower = AttemptReconciler(self._context, *key)
        task = asyncio.create_task(follower.run())
        self._followers[key] = follower, task
        task.add_done_callback(lambda _: self._forget(key))

    def _forget(self, key: Key) -> None:
        follower, task = self._followers.pop(key)
        self._current = {uid: other for uid, other in self._current.items() if other is not follower}
        if not task.cancelled() and (error := task.exception()):
            logger.error("following %s/%s failed; it will be resumed", *key, exc_info=error)
