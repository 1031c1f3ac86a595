"""Puts a diagnosis on its application, as Events and an annotation."""

import logging

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.controller.report import annotation_text, notices
from elbowroom.kube.client import TROUBLE, path_of
from elbowroom.kube.events import post_event
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.contention import contention_annotations

PATIENCE_TRIES = 7

logger = logging.getLogger(__name__)


class Announcer:
    """A quota or another webhook may refuse these writes for good, so it backs off, and never raises."""

    def __init__(self, state: ClusterState, poll_seconds: float) -> None:
        self._state = state
        self._cluster = state.cluster
        self._poll_seconds = poll_seconds
        self._said: set[str] = set()
        self._failures = 0
        self._next_try = 0.0

    @property
    def is_hopeless(self) -> bool:
        return self._failures >= PATIENCE_TRIES

    def start_over(self) -> None:
        self._failures, self._next_try = 0, 0.0

    async def announce(
        self, application: Application, diagnosis: SparkDiagnosis, now: float, *, is_current: bool
    ) -> bool:
        """True once everything has been said. An application that has left this attempt behind gets only Events."""
        if now < self._next_try:
            return False
        is_done = True
        for write in (self._post_events, self._annotate) if is_current else (self._post_events,):
            try:
                await write(application, diagnosis, now)
            except TROUBLE as error:
                logger.warning("writing to %s/%s: %r", application.namespace, application.name, error)
                is_done = False
        if is_done:
            self.start_over()
        else:
            self._next_try = now + self._poll_seconds * (2 ** min(self._failures, PATIENCE_TRIES) - 1)
            self._failures += 1
        return is_done

    async def _post_events(self, application: Application, diagnosis: SparkDiagnosis, now: float) -> None:
        for notice in notices(diagnosis.status):
            if notice.key not in self._said:
                await post_event(self._cluster, application, diagnosis.metadata.name, notice, now)
                self._said.add(notice.key)

    async def _annotate(self, application: Application, diagnosis: SparkDiagnosis, _: float) -> None:
        reasons = [finding.reason for finding in diagnosis.status.current_findings]
        wanted = {names.DIAGNOSIS: annotation_text(diagnosis), **contention_annotations(reasons)}
        may_write = application.state.is_safe_to_annotate and not self._state.is_paused
        if may_write and any(application.annotations.get(name) != text for name, text in wanted.items()):
            # The version makes this fail if the state has changed since we saw it.
            metadata = {"resourceVersion": application.resource_version, "annotations": wanted}
            path = path_of(application.kind, application.namespace, application.name)
            await self._cluster.merge(path, {"metadata": metadata})
