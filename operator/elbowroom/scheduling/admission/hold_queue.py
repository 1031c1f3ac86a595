"""Decides when, and in which order, held applications are released."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from elbowroom.api.applications.application import Application
from elbowroom.api.policy import AdmissionPolicy
from elbowroom.units import parse_duration


class HeldApplication(Struct, frozen=True):
    application: Application
    since: float
    until: float  # The time at which it is released whatever the risk.
    interval: float  # The minimum number of seconds between the previous release and this one.


def held_application(application: Application, admission: AdmissionPolicy) -> HeldApplication:
    """An application's queue entry. The policy's `maxHold` caps the annotated limit, because users can edit that."""
    since = application.created or 0
    until = min(application.suspension.held_until or 0, since + parse_duration(admission.max_hold))
    return HeldApplication(application, since, until, parse_duration(admission.release_interval))


def due_for_release(queue: Sequence[HeldApplication], last_release: float, now: float) -> list[HeldApplication]:
    """The applications that have reached their hold limit.

    If none has, but several would reach it together, the first is released early so that they start one by one.
    """
    by_limit = sorted(queue, key=lambda held: held.until)
    if overdue := [held for held in by_limit if held.until <= now]:
        return overdue
    is_crowded = any(held.until - now <= ahead * held.interval for ahead, held in enumerate(by_limit))
    return by_limit[:1] if is_crowded and now - last_release >= by_limit[0].interval else []


def release_order(queue: Sequence[HeldApplication], releases: Mapping[str, float], now: float) -> list[HeldApplication]:
    """The applications whose release interval has passed: round-robin across namespaces, oldest first within each.

    `releases` has the time of each namespace's last release.
    """
    ready = (held for held in queue if now - max(releases.values(), default=0) >= held.interval)
    return sorted(
        ready, key=lambda held: (releases.get(held.application.namespace, 0), held.since, held.application.name)
    )
