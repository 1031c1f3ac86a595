"""The labels by which the scheduler tells short nodes from calm ones."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Node
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.policy import PlacementPolicy
from elbowroom.scheduling.contention import ResourceProfile, contended_resources
from elbowroom.scheduling.json_patch import Patch, add_patch, value_at
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool


def label_changes(
    node: Node, short_of: Collection[Bottleneck], spreads: Collection[str], *, places_at_random: bool = False
) -> dict[str, str | None]:
    """None removes a label. `spreads` has each steering policy's `placement.spread`."""
    # Values of each node's own stop the cluster autoscaler from balancing its groups.
    is_spread_over = "Always" in spreads or ("FixedPools" in spreads and not is_in_autoscaled_pool(node))
    own_value = hashlib.sha256(node.metadata.name.encode()).hexdigest()[:12]
    wanted = {names.LOT: own_value if places_at_random else None}
    for one in Bottleneck:
        wanted[one.pressure_label] = "true" if one in short_of else None
        wanted[one.room_label] = own_value if is_spread_over and one not in short_of else None
    return {label: value for label, value in wanted.items() if node.metadata.labels.get(label) != value}


# MERGED: The patch that steers an executor pod. Every part is a preference, so no pod is left Pending by it.

PREFERRED_AFFINITY_PATH = ("spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
TOPOLOGY_SPREAD_PATH = ("spec", "topologySpreadConstraints")
_OUR_LABELS = (names.LOT, *(one.pressure_label for one in Bottleneck))


def steering_patch(pod: Mapping[str, Any], needs: Collection[Bottleneck], spread_by: Bottleneck | None) -> Patch:
    """Adds to what the pod asks for and replaces none of it. Empty for a pod that is steered already."""
    return _avoiding(pod, needs) + (_spreading(pod, spread_by, needs) if spread_by else [])


def random_placement_patch(pod: Mapping[str, Any], lot: str) -> Patch:
    """For the node that has this lot, however busy it is."""
    preference = _preferring(pod, [{"key": names.LOT, "operator": "In", "values": [lot]}])
    return preference and preference + add_patch(pod, ("metadata", "labels", names.PLACED_AT_RANDOM), lot)


def _avoiding(pod: Mapping[str, Any], needs: Collection[Bottleneck]) -> Patch:
    """One term on labels, not one for each node: the scheduler then judges nodes as they are when it places the pod."""
    tests = [{"key": one.pressure_label, "operator": "DoesNotExist"} for one in Bottleneck if one in needs]
    return _preferring(pod, tests)


def _preferring(pod: Mapping[str, Any], tests: Sequence[Mapping[str, object]]) -> Patch:
    present = value_at(pod, PREFERRED_AFFINITY_PATH) or []
    keys = {test.get("key") for term in present for test in value_at(term, ("preference", "matchExpressions")) or []}
    if not tests or not keys.isdisjoint(_OUR_LABELS):
        return []
    # Karpenter launches a node for the heaviest preference alone, which must stay the user's.
    weight = max(max((term.get("weight", 1) for term in present), default=101) - 1, 1)
    return add_patch(
        pod, PREFERRED_AFFINITY_PATH, [*present, {"weight": weight, "preference": {"matchExpressions": tests}}]
    )


def _spreading(pod: Mapping[str, Any], bottleneck: Bottleneck, needs: Collection[Bottleneck]) -> Patch:
    """Over labels that short nodes lack, one for each need. Over host names, an empty short node would win."""
    if value_at(pod, TOPOLOGY_SPREAD_PATH) or value_at(pod, ("spec", "affinity", "podAffinity")):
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
    return add_patch(pod, ("metadata", "labels", names.BOTTLENECK), bottleneck) + add_patch(
        pod, TOPOLOGY_SPREAD_PATH, constraints
    )


# MERGED: What a steered application's new executor pod is made to prefer.


def executor_patch(
    pod: Mapping[str, Any],
    application: Application,
    appetite: ResourceProfile,
    placement: PlacementPolicy,
    *,
    is_autoscaled: Callable[[], bool],
    feasible_nodes: Callable[[], Sequence[Node]],
) -> Patch:
    """The last two are about the nodes that the pod could use. They go through every node, so are asked seldom."""
    executor = pod["metadata"]["labels"].get(names.SPARK_EXECUTOR_ID, "")
    # Not the pod's name or a random source, since the API server may ask twice about one pod.
    ticket = int.from_bytes(hashlib.sha256(f"{application.uid}/{executor}".encode(errors="replace")).digest()[:8])
    if ticket % 100 < placement.random_percent and not _may_replace_a_slowed_one(application, executor):
        lots = sorted(filter(None, (node.metadata.labels.get(names.LOT) for node in feasible_nodes())))
        if lots:
            return random_placement_patch(pod, lots[ticket // 100 % len(lots)])
    spreads = placement.spread == "Always" or (placement.spread == "FixedPools" and not is_autoscaled())
    return steering_patch(pod, appetite.needs, appetite.bottleneck if spreads else None)


def _may_replace_a_slowed_one(application: Application, executor: str) -> bool:
    """Chance must not send it back to the node that its predecessor was moved off."""
    sizing = application.sizing
    if isinstance(sizing, str) or not re.fullmatch(r"[0-9]{1,9}", executor):
        return True
    is_extra = int(executor) > sizing.executors and not application.resilience.is_dynamic
    return is_extra or bool(contended_resources(application))
