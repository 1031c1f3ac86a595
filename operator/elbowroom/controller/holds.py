"""Releases the applications that the webhook has held, one at a time."""

import asyncio

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import RuntimePrediction
from elbowroom.api.reasons import EventReason
from elbowroom.controller.context import Context
from elbowroom.controller.events import EventSpec, post_event
from elbowroom.controller.workqueue import run_periodically
from elbowroom.kube.applications import lift_hold, release_text
from elbowroom.kube.retry import suppress_errors
from elbowroom.scheduling.admission.decision import Assessment, should_stay_held
from elbowroom.scheduling.admission.hold_queue import HeldApplication, due_for_release, held_application, release_order
from elbowroom.scheduling.admission.risk import risk_annotations, unknown_risk


class HoldReleaser:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state
        self._last_release: dict[str, float] = {}  # By namespace.
        self._reported: set[str] = set()  # The uids of the held applications that have their Held Event.

    async def run(self) -> None:
        await run_periodically("hold", self.reconcile, self._context.clock, lambda: self._context.poll_seconds)

    async def reconcile(self) -> None:
        """Releases the holds that are near their time limit, or else the first that no admission rule keeps."""
        now, applications = self._context.clock.now(), self._state.applications.values()
        held = [application for application in applications if application.suspension.held_until is not None]
        queue = [held_application(application, self._state.policy(application).spec.admission) for application in held]
        await self._report_holds(held, now)
        if self._state.is_paused:
            await self._release_all(queue, "Elbowroom was paused")
            return
        while due := due_for_release(queue, max(self._last_release.values(), default=0), now):
            if await self._release_all(due, "its hold reached or was near its time limit"):
                return
            failed = {entry.application.uid for entry in due}  # They must not block the others.
            queue = [entry for entry in queue if entry.application.uid not in failed]
        for entry in release_order(queue, self._last_release, now):
            application, policy = entry.application, self._state.policy(entry.application).spec
            may_start = not should_stay_held(application, self._assess(application), policy)
            if may_start and await self._release(application, "no admission rule holds it any longer"):
                return
            await asyncio.sleep(0)  # A long queue must not stall the rest of the controller.

    def _assess(self, application: Application) -> Assessment:
        """Assesses the application. As at admission, an error in Elbowroom lets it through."""
        assessor = self._context.assessor
        with suppress_errors("hold", f"assess {application.namespace}/{application.name}"):
            return assessor.assess(assessor.with_preset(application), self._context.clock.now())
        return Assessment(prediction=RuntimePrediction(message=""), risk=unknown_risk("it could not be assessed"))

    async def _release_all(self, queue: list[HeldApplication], why: str) -> int:
        return sum([await self._release(entry.application, why) for entry in queue])

    async def _release(self, application: Application, why: str) -> bool:
        now = self._context.clock.now()
        with suppress_errors("hold", f"release {application.namespace}/{application.name}"):
            message, risk = release_text(application, why, now), self._assess(application).risk
            await lift_hold(self._state.cluster, application, {names.ADMISSION: message, **risk_annotations(risk)})
            self._last_release[application.namespace] = now
            await self._post_event(application, EventReason.RELEASED, message, now)
            return True
        return False

    async def _report_holds(self, held: list[Application], now: float) -> None:
        for application in held:
            if application.uid not in self._reported:
                message = " ".join(application.annotations.get(names.ADMISSION, "held").split())
                await self._post_event(application, EventReason.HELD, message, now)
        self._reported = {application.uid for application in held}

    async def _post_event(self, application: Application, reason: EventReason, message: str, now: float) -> None:
        prefix = names.object_name(application.name, application.uid)
        with suppress_errors("hold", f"post an Event on {application.namespace}/{application.name}"):
            await post_event(self._state.cluster, application, prefix, EventSpec(reason, False, reason, message), now)
