"""Releases held applications, one at a time."""

import asyncio
import logging
import time

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.policy import PolicySpec
from elbowroom.controller.events import EventSpec, post_event
from elbowroom.kube.applications import lift_hold, release_text
from elbowroom.kube.client import TRANSIENT_ERRORS
from elbowroom.kube.outlook import outlook_of
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.decision import Assessment, should_stay_held
from elbowroom.scheduling.admission.hold_queue import HeldApplication, due_for_release, held_application, release_order
from elbowroom.scheduling.admission.risk import risk_annotations, unknown_risk

logger = logging.getLogger(__name__)


class HoldReleaser:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._releases: dict[str, float] = {}  # The latest, by namespace.
        self._announced: set[str] = set()

    async def run(self, interval: float) -> None:
        while True:
            await self._review(time.time())
            await asyncio.sleep(interval)

    async def _review(self, now: float) -> None:
        held = [one for one in self._state.applications.values() if one.suspension.held_until is not None]
        queue = [held_application(one, self._policy(one).admission) for one in held]
        await self._announce(held, now)
        if self._state.is_paused:
            await self._release_all(queue, "Elbowroom was paused")
            return
        while due := due_for_release(queue, max(self._releases.values(), default=0), now):
            if await self._release_all(due, "its hold was at or near its time limit"):
                return
            stuck = {one.application.uid for one in due}  # They must not block the others.
            queue = [one for one in queue if one.application.uid not in stuck]
        for one in release_order(queue, self._releases, now):
            if not self._must_wait(one.application) and await self._release(one.application, "no rule holds it now"):
                return
            await asyncio.sleep(0)  # A long queue must not stall the rest of the controller.

    def _policy(self, application: Application) -> PolicySpec:
        return self._state.policy(application.namespace, application.labels).spec

    def _must_wait(self, application: Application) -> bool:
        return should_stay_held(application, self._outlook(application), self._policy(application))

    def _outlook(self, application: Application) -> Assessment:
        try:
            return outlook_of(application, self._state, time.time())
        except Exception:  # As at admission, a fault of ours lets it through.
            logger.exception("assessing %s/%s", application.namespace, application.name)
            return Assessment(prediction=RuntimePrediction(message=""), risk=unknown_risk("it could not be assessed"))

    async def _release_all(self, queue: list[HeldApplication], why: str) -> int:
        return sum([await self._release(one.application, why) for one in queue])

    async def _release(self, application: Application, why: str) -> bool:
        now = time.time()
        text, risk = release_text(application, why, now), self._outlook(application).risk
        try:
            annotations = {names.ADMISSION: text, **risk_annotations(risk)}
            await lift_hold(self._state.cluster, application, annotations)
        except TRANSIENT_ERRORS as error:
            logger.warning("releasing %s/%s: %r", application.namespace, application.name, error)
            return False
        self._releases[application.namespace] = now
        await self._tell(application, "Released", text, now)
        return True

    async def _announce(self, held: list[Application], now: float) -> None:
        for one in held:
            if one.uid not in self._announced:
                await self._tell(one, "Held", " ".join(one.annotations.get(names.ADMISSION, "held").split()), now)
        self._announced = {one.uid for one in held}

    async def _tell(self, application: Application, reason: str, message: str, now: float) -> None:
        about = names.object_name(application.name, application.uid)
        try:
            await post_event(self._state.cluster, application, about, EventSpec(reason, False, reason, message), now)
        except TRANSIENT_ERRORS as error:
            logger.warning("telling %s/%s: %r", application.namespace, application.name, error)
