"""How much its neighbours would slow an application, from the present load of the nodes that it could use."""

import re
from collections.abc import Mapping, Sequence

from elbowroom.api.diagnosis import Risk, RiskLevel
from elbowroom.api.load import Bottleneck, NodeLoad
from elbowroom.api.objects import Node
from elbowroom.api.resource import LONGEST_MESSAGE
from elbowroom.place.fit import Room, is_autoscaled, may_run_on
from elbowroom.place.landing import MOST_EXECUTORS, Tenant, after_arrivals, land
from elbowroom.place.pressure import foreseen
from elbowroom.place.sharing import SLOWED, caused, suffered
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

NOTICEABLE = 1.1
NO_ROOM = Risk(level=RiskLevel.UNKNOWN, message="no node has room for an executor at present")


def rate_risk(
    tenant: Tenant,
    nodes: Sequence[Node],
    loads: Mapping[str, NodeLoad] | None,
    arriving: Sequence[Tenant] = (),
    seconds: float | None = None,
) -> Risk:
    """`loads` is None where the controller's summary is missing or stale. `seconds` is its undisturbed runtime."""
    if loads is None:
        return unknown_risk("the controller has published no recent node load")
    later, taken = after_arrivals(arriving, nodes, {name: foreseen(load) for name, load in loads.items()})
    if not (fitting := tenant.rooms(nodes, later)):
        if not any(may_run_on(node, tenant.constraints) for node in nodes):
            return unknown_risk("there is no node yet that its executors could use")
        if is_autoscaled(nodes, tenant.constraints):
            return unknown_risk("its executors would need new nodes")
        return NO_ROOM
    known = [room for room in fitting if room.short_of is not None]
    if len(known) * 2 < len(fitting):
        silent = len(fitting) - len(known)
        return unknown_risk(f"no statistics from {silent} of the {counted(len(fitting), 'node')} with room")
    placed = land(tenant, fitting, nodes, later)
    effects = {node: suffered(tenant.guest(executors), later[node]) for node, executors in placed.items()}
    # Executors that find no room get new nodes to themselves, or else never start.
    wanted = min(tenant.sizing.executors, MOST_EXECUTORS)
    fresh = wanted - placed.total() if is_autoscaled(nodes, tenant.constraints) else 0
    slowdown = round((placed.total() + fresh) / (sum(placed[node] / effects[node][0] for node in placed) + fresh), 2)
    harm = round(max(caused(tenant.guest(executors), later[node]) for node, executors in placed.items()), 2)
    parts = [_shortages(tenant, known, later, is_slowed=slowdown >= NOTICEABLE)]
    if rivals := sum(not theirs.isdisjoint(placed) for theirs in taken):
        parts.append(f"{counted(rivals, 'other application')} will start there too")
    if slowdown >= NOTICEABLE:
        runtime = f" (about {format_duration(seconds * slowdown)})" if seconds else ""
        parts.append(f"expect it {slowdown:.1f}x slower{runtime} for lack of {max(effects.values())[1].noun}")
    if harm >= SLOWED:
        parts.append(f"it would make neighbours {harm:.1f}x slower")
    is_exposed = slowdown >= NOTICEABLE or any(later[room.node].short_of & tenant.appetite.needs for room in known)
    level = RiskLevel.HIGH if slowdown >= SLOWED else RiskLevel.MEDIUM if is_exposed else RiskLevel.LOW
    return _risk(level, "; ".join(parts))


def unknown_risk(why: str) -> Risk:
    return Risk(level=RiskLevel.UNKNOWN, message=why)


def risk_text(risk: Risk) -> str:
    return f"{risk.level}: {risk.message}"


def claimed_risk(text: str) -> Risk | None:
    """The risk in an annotation. Only for show, since users can write it too."""
    level, _, message = " ".join(text.split()).partition(": ")
    if level not in list(RiskLevel):
        return None
    return _risk(RiskLevel(level), printable(message, LONGEST_MESSAGE * 3 // 4))


def _risk(level: RiskLevel, message: str) -> Risk:
    """The figures come from the message, since only that rides on the application."""
    own, theirs = (re.search(rf"{whose} (\d{{1,4}}\.\d)x slower", message) for whose in ("expect it", "neighbours"))
    slowdown, harm = (float(found[1]) if found else None for found in (own, theirs))
    return Risk(level=level, message=message, slowdown=slowdown, caused_slowdown=harm)


def _shortages(tenant: Tenant, known: Sequence[Room], loads: Mapping[str, NodeLoad], *, is_slowed: bool) -> str:
    lacks = [lack for room in known if (lack := loads[room.node].short_of & tenant.appetite.needs)]
    what = " or ".join(one.noun for one in Bottleneck if any(one in lack for lack in lacks)) or "what it needs"
    if is_slowed and not lacks:
        what += " yet, but it would compete with other pods"
    if len(known) == 1:
        return f"the one node that fits is {'' if lacks else 'not '}short of {what}"
    verb = "are" if len(lacks) > 1 else "is"
    return f"{len(lacks) or 'none'} of the {len(known)} nodes that fit {verb} short of {what}"
