"""How much its neighbours would slow an application, from the present load of the nodes that it could use."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from elbowroom.api import names
from elbowroom.api.core import Node
from elbowroom.api.diagnosis import InterferenceRisk, RiskLevel
from elbowroom.api.meta import MAX_MESSAGE_LENGTH
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling.contention import neighbour_slowdown, worst_slowdown
from elbowroom.scheduling.placement.pressure import with_imminent_pressure
from elbowroom.scheduling.placement.snapshot import (
    MAX_SIMULATED_EXECUTORS,
    ClusterSnapshot,
    Mask,
    NodeTable,
    ProjectedLoad,
    Workload,
    project_arrivals,
    simulate_placement,
)
from elbowroom.scheduling.thresholds import NOTICEABLE_SLOWDOWN, SIGNIFICANT_SLOWDOWN
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

NO_LOAD = InterferenceRisk(level=RiskLevel.UNKNOWN, message="the controller has published no recent node load")
NO_ROOM = InterferenceRisk(level=RiskLevel.UNKNOWN, message="no node has room for an executor at present")


def risk_on_nodes(
    tenant: Workload,
    nodes: Sequence[Node],
    loads: Mapping[str, NodeLoad] | None,
    arriving: Sequence[Workload] = (),
    seconds: float | None = None,
) -> InterferenceRisk:
    """`loads` is None where the controller's summary is missing or stale. `seconds` is its undisturbed runtime."""
    if loads is None:
        return NO_LOAD
    return assess_risk(project_arrivals(arriving, build_snapshot(NodeTable(nodes), loads)), tenant, seconds)


def build_snapshot(nodes: NodeTable, loads: Mapping[str, NodeLoad]) -> ClusterSnapshot:
    return ClusterSnapshot(nodes, {name: with_imminent_pressure(load) for name, load in loads.items()})


def assess_risk(prospect: ProjectedLoad, tenant: Workload, seconds: float | None) -> InterferenceRisk:
    pool, loads, fits = prospect.pool, prospect.pool.loads, tenant.room(prospect.pool) > 0
    is_autoscaled = pool.nodes.is_autoscaled(tenant.constraints)
    if not (fitting := int(fits.sum())):
        if not pool.nodes.usable(tenant.constraints).any():
            return unknown_risk("there is no node yet that its executors could use")
        return unknown_risk("its executors would need new nodes") if is_autoscaled else NO_ROOM
    known = fits & pool.is_measured
    if (silent := fitting - int(known.sum())) * 2 > fitting:
        return unknown_risk(f"no statistics from {silent} of the {counted(fitting, 'node')} with room")
    landed = simulate_placement(tenant, pool)
    placed = Counter({node: executors for node, executors in landed.items() if known[node]})
    if placed.total() * 2 < landed.total():
        return unknown_risk("no statistics from the nodes that most of its executors would use")
    effects = {node: worst_slowdown(tenant.guest(executors), loads[node]) for node, executors in placed.items()}
    # Executors that find no room get new nodes to themselves, or else never start.
    fresh = min(tenant.sizing.executors, MAX_SIMULATED_EXECUTORS) - landed.total() if is_autoscaled else 0
    slowdown = round((placed.total() + fresh) / (sum(placed[node] / effects[node][0] for node in placed) + fresh), 2)
    harm = round(max(neighbour_slowdown(tenant.guest(executors), loads[node]) for node, executors in placed.items()), 2)
    parts = [_shortages(tenant, known, pool, is_slowed=slowdown >= NOTICEABLE_SLOWDOWN)]
    if rivals := sum(not theirs.isdisjoint(placed) for theirs in prospect.taken):
        parts.append(f"{counted(rivals, 'other application')} will start there too")
    if slowdown >= NOTICEABLE_SLOWDOWN:
        runtime = f" (about {format_duration(seconds * slowdown)})" if seconds else ""
        parts.append(f"expect it {slowdown:.1f}x slower{runtime} for lack of {max(effects.values())[1].noun}")
    if harm >= SIGNIFICANT_SLOWDOWN:
        parts.append(f"it would make neighbours {harm:.1f}x slower")
    is_exposed = slowdown >= NOTICEABLE_SLOWDOWN or pool.is_short_of(tenant.profile.needs)[known].any()
    level = RiskLevel.HIGH if slowdown >= SIGNIFICANT_SLOWDOWN else RiskLevel.MEDIUM if is_exposed else RiskLevel.LOW
    return InterferenceRisk(
        level=level,
        message="; ".join(parts),
        slowdown=round(slowdown, 1) if slowdown >= NOTICEABLE_SLOWDOWN else None,
        caused_slowdown=round(harm, 1) if harm >= SIGNIFICANT_SLOWDOWN else None,
    )


def unknown_risk(why: str) -> InterferenceRisk:
    return InterferenceRisk(level=RiskLevel.UNKNOWN, message=why)


def format_risk(risk: InterferenceRisk) -> str:
    return f"{risk.level}: {risk.message}"


def risk_annotations(risk: InterferenceRisk) -> dict[str, str | None]:
    """The annotations that carry a risk from admission to the SparkDiagnosis. None removes an annotation."""
    return {
        names.INTERFERENCE_RISK: format_risk(risk),
        names.EXPECTED_SLOWDOWN: str(risk.slowdown) if risk.slowdown else None,
        names.CAUSED_SLOWDOWN: str(risk.caused_slowdown) if risk.caused_slowdown else None,
    }


def risk_from_annotations(annotations: Mapping[str, str]) -> InterferenceRisk | None:
    """The inverse of `risk_annotations`. The result is only for display, because users can write annotations too."""
    level, _, message = " ".join(annotations.get(names.INTERFERENCE_RISK, "").split()).partition(": ")
    if level not in list(RiskLevel):
        return None
    return InterferenceRisk(
        level=RiskLevel(level),
        message=printable(message, MAX_MESSAGE_LENGTH * 3 // 4),
        slowdown=_parse_slowdown(annotations.get(names.EXPECTED_SLOWDOWN, "")),
        caused_slowdown=_parse_slowdown(annotations.get(names.CAUSED_SLOWDOWN, "")),
    )


def _parse_slowdown(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[1-9][0-9]{0,3}(\.[0-9]{1,3})?", text) else None


def _shortages(tenant: Workload, known: Mask, pool: ClusterSnapshot, *, is_slowed: bool) -> str:
    needs = [one for one in Bottleneck if one in tenant.profile.needs]
    lacks, fitting = int(pool.is_short_of(needs)[known].sum()), int(known.sum())
    what = " or ".join(one.noun for one in needs if pool.is_short_of([one])[known].any()) or "what it needs"
    if is_slowed and not lacks:
        what += " yet, but it would compete with other pods"
    if fitting == 1:
        return f"the one node that fits is {'' if lacks else 'not '}short of {what}"
    verb = "are" if lacks > 1 else "is"
    return f"{lacks or 'none'} of the {fitting} nodes that fit {verb} short of {what}"
