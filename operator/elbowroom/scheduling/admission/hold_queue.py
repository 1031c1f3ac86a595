"""The order in which held applications are released."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from elbowroom.api.applications.application import Application
from elbowroom.api.policy import AdmissionPolicy
from elbowroom.units import parse_duration


class HeldApplication(Struct, frozen=True):
    application: Application
    since: float
    until: float
    interval: float  # The least time since the last release.


def held_application(application: Application, admission: AdmissionPolicy) -> HeldApplication:
    """The policy's limit counts too, since anyone who may edit the application may edit its annotation."""
    since = application.created or 0
    until = min(application.suspension.held_until or 0, since + parse_duration(admission.max_hold))
    return HeldApplication(application, since, until, parse_duration(admission.release_interval))


def due_for_release(queue: Sequence[HeldApplication], last_release: float, now: float) -> list[HeldApplication]:
    """Those at their limit. Or else the next, if a crowd would otherwise reach its limit all at once."""
    by_limit = sorted(queue, key=lambda one: one.until)
    if overdue := [one for one in by_limit if one.until <= now]:
        return overdue
    is_crowded = any(one.until - now <= ahead * one.interval for ahead, one in enumerate(by_limit))
    return by_limit[:1] if is_crowded and now - last_release >= by_limit[0].interval else []


def release_order(queue: Sequence[HeldApplication], releases: Mapping[str, float], now: float) -> list[HeldApplication]:
    """Those that may go now. Namespaces take turns, by their last release, and within one the oldest leads."""
    ready = (one for one in queue if now - max(releases.values(), default=0) >= one.interval)
    return sorted(ready, key=lambda one: (releases.get(one.application.namespace, 0), one.since, one.application.name))
