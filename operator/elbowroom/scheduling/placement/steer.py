"""The patch that steers an executor pod. Every part is a preference, so no pod is left Pending by it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from elbowroom.api import names
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.patches import Patch, adding, value_at

PREFERRED = ("spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
SPREAD = ("spec", "topologySpreadConstraints")
_OUR_LABELS = (names.LOT, *(one.pressure_label for one in Bottleneck))


def steering_patch(pod: Mapping[str, Any], needs: Collection[Bottleneck], spread_by: Bottleneck | None) -> Patch:
    """Adds to what the pod asks for and replaces none of it. Empty for a pod that is steered already."""
    return _avoiding(pod, needs) + (_spreading(pod, spread_by, needs) if spread_by else [])


def drawing_patch(pod: Mapping[str, Any], lot: str) -> Patch:
    """For the node that has this lot, however busy it is."""
    preference = _preferring(pod, [{"key": names.LOT, "operator": "In", "values": [lot]}])
    return preference and preference + adding(pod, ("metadata", "labels", names.PLACED_AT_RANDOM), lot)


def _avoiding(pod: Mapping[str, Any], needs: Collection[Bottleneck]) -> Patch:
    """One term on labels, not one for each node: the scheduler then judges nodes as they are when it places the pod."""
    tests = [{"key": one.pressure_label, "operator": "DoesNotExist"} for one in Bottleneck if one in needs]
    return _preferring(pod, tests)


def _preferring(pod: Mapping[str, Any], tests: Sequence[Mapping[str, object]]) -> Patch:
    present = value_at(pod, PREFERRED) or []
    keys = {test.get("key") for term in present for test in value_at(term, ("preference", "matchExpressions")) or []}
    if not tests or not keys.isdisjoint(_OUR_LABELS):
        return []
    # Karpenter launches a node for the heaviest preference alone, which must stay the user's.
    weight = max(max((term.get("weight", 1) for term in present), default=101) - 1, 1)
    return adding(pod, PREFERRED, [*present, {"weight": weight, "preference": {"matchExpressions": tests}}])


def _spreading(pod: Mapping[str, Any], bottleneck: Bottleneck, needs: Collection[Bottleneck]) -> Patch:
    """Over labels that short nodes lack, one for each need. Over host names, an empty short node would win."""
    if value_at(pod, SPREAD) or value_at(pod, ("spec", "affinity", "podAffinity")):
        return []
    constraints = [
        {
            "maxSkew": 1,
            "topologyKey": one.room_label,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {names.BOTTLENECK: bottleneck}},
        }
        for one in Bottleneck
        if one is bottleneck or one in needs
    ]
    return adding(pod, ("metadata", "labels", names.BOTTLENECK), bottleneck) + adding(pod, SPREAD, constraints)
