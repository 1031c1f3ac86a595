"""Rates an application's interference risk: how much the load of the nodes that it would use would slow it.

It simulates the placement of the executors, and applies the contention model to each node that gets one.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from elbowroom.analysis.arrays import Mask
from elbowroom.api import names
from elbowroom.api.core import Node
from elbowroom.api.diagnosis import InterferenceRisk, RiskLevel
from elbowroom.api.meta import MAX_MESSAGE_LENGTH
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.contention import neighbour_slowdown, worst_slowdown
from elbowroom.scheduling.placement.pressure import with_imminent_pressure
from elbowroom.scheduling.placement.snapshot import (
    MAX_SIMULATED_EXECUTORS,
    ClusterSnapshot,
    NodeTable,
    ProjectedLoad,
    Workload,
    project_arrivals,
    simulate_placement,
)
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

NO_LOAD = InterferenceRisk(level=RiskLevel.UNKNOWN, message="the controller has published no recent node load")
NO_ROOM = InterferenceRisk(level=RiskLevel.UNKNOWN, message="no eligible node has room for an executor now")


def assess_risk(projected: ProjectedLoad, workload: Workload, seconds: float | None) -> InterferenceRisk:
    """The risk of a workload that starts now. `seconds` is its predicted runtime without interference."""
    snapshot = projected.snapshot
    is_feasible, is_autoscaled = workload.capacity_in(snapshot) > 0, snapshot.nodes.is_autoscaled(workload.constraints)
    if not (feasible := int(is_feasible.sum())):
        if not snapshot.nodes.eligible(workload.constraints).any():
            return unknown_risk("no node matches its executors' selectors, affinity and tolerations yet")
        reason = "its executors would run on nodes that the autoscaler has not added yet"
        return unknown_risk(reason) if is_autoscaled else NO_ROOM

    # A node without statistics must not count as idle, so at least half of the nodes and executors need them.
    is_measured = is_feasible & snapshot.is_measured
    if (unmeasured := feasible - int(is_measured.sum())) * 2 > feasible:
        return unknown_risk(f"statistics are missing for {unmeasured} of {counted(feasible, 'eligible node')}")
    placement = simulate_placement(workload, snapshot)
    placed = Counter({node: executors for node, executors in placement.items() if is_measured[node]})
    if placed.total() * 2 < placement.total():
        return unknown_risk("statistics are missing for the nodes that most of its executors would use")

    by_count = {executors: workload.assignment(executors) for executors in set(placed.values())}
    assignments = {node: by_count[executors] for node, executors in placed.items()}
    slowdowns = {node: worst_slowdown(assignments[node], snapshot.loads[node]) for node in placed}
    # Executors that do not fit get new, idle nodes on an autoscaled pool. Elsewhere they never start.
    on_new_nodes = min(workload.sizing.executors, MAX_SIMULATED_EXECUTORS) - placement.total() if is_autoscaled else 0
    throughput = sum(placed[node] / slowdowns[node][0] for node in placed) + on_new_nodes
    executors = placed.total() + on_new_nodes
    slowdown = round(1 + thresholds.SLOWDOWN_CALIBRATION * (executors / throughput - 1), 2)
    is_pressured = snapshot.is_under_pressure(workload.profile.needs)
    exposed = sum(count for node, count in placed.items() if is_pressured[node])
    caused = round(max(neighbour_slowdown(assignments[node], snapshot.loads[node]) for node in placed), 2)

    is_slowed = slowdown >= thresholds.NOTICEABLE_SLOWDOWN
    if slowdown >= thresholds.SIGNIFICANT_SLOWDOWN:
        level = RiskLevel.HIGH
    elif is_slowed or exposed >= thresholds.MIN_EXPOSED_SHARE * executors:
        level = RiskLevel.MEDIUM
    else:
        level = RiskLevel.LOW
    pressure = _describe_pressure(workload, snapshot, is_measured)
    if is_slowed:
        runtime = f", about {format_duration(seconds * slowdown)} in all" if seconds else ""
        cause = f"because it would compete for {max(slowdowns.values())[1].noun}"
        parts = [f"expected to run {slowdown:.1f}x slower than on idle nodes{runtime}, {cause}", pressure]
    else:
        parts = [f"no slowdown is expected, {'but' if is_pressured[is_measured].any() else 'and'} {pressure}"]
    if arrivals := sum(not nodes.isdisjoint(placed) for nodes in projected.arrival_nodes):
        parts.append(f"{counted(arrivals, 'other application')} will start on the same nodes")
    if slows_neighbours := caused >= thresholds.SIGNIFICANT_SLOWDOWN:
        parts.append(f"it would make other pods {caused:.1f}x slower than they are now")
    return InterferenceRisk(
        level=level,
        message="; ".join(parts),
        slowdown=round(slowdown, 1) if is_slowed else None,
        caused_slowdown=round(caused, 1) if slows_neighbours else None,
    )


def risk_on_nodes(
    workload: Workload,
    nodes: Sequence[Node],
    loads: Mapping[str, NodeLoad] | None,
    arriving: Sequence[Workload] = (),
    seconds: float | None = None,
) -> InterferenceRisk:
    """`assess_risk` for a caller that caches no snapshot. `loads` is None if the published load is missing or stale."""
    if loads is None:
        return NO_LOAD
    return assess_risk(project_arrivals(arriving, build_snapshot(NodeTable(nodes), loads)), workload, seconds)


def build_snapshot(nodes: NodeTable, loads: Mapping[str, NodeLoad]) -> ClusterSnapshot:
    """The nodes as a new application's executors will find them."""
    return ClusterSnapshot(nodes, {name: with_imminent_pressure(load) for name, load in loads.items()})


def unknown_risk(reason: str) -> InterferenceRisk:
    return InterferenceRisk(level=RiskLevel.UNKNOWN, message=reason)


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


def _describe_pressure(workload: Workload, snapshot: ClusterSnapshot, is_counted: Mask) -> str:
    needs = [resource for resource in Bottleneck if resource in workload.profile.needs]
    pressured, nodes = int(snapshot.is_under_pressure(needs)[is_counted].sum()), int(is_counted.sum())
    scarce = (need for need in needs if snapshot.is_under_pressure([need])[is_counted].any())
    resources = " or ".join("CPU" if resource is Bottleneck.CPU else resource for resource in scarce)
    pressure = f"{resources} pressure" if pressured else "pressure on a resource that it needs"
    if nodes == 1:
        return f"its only eligible node has {'' if pressured else 'no '}{pressure}"
    return f"{pressured or 'none'} of its {nodes} eligible nodes {'have' if pressured > 1 else 'has'} {pressure}"
