"""Steers executor pods away from nodes under pressure, with node labels and scheduling preferences on those labels.

Every addition to a pod is a preference, so steering never leaves a pod Pending.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Node, NodeAffinity
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.policy import PlacementPolicy
from elbowroom.scheduling.contention import ResourceProfile, contended_resources
from elbowroom.scheduling.json_patch import Patch, add_patch, value_at
from elbowroom.scheduling.placement.node_fit import is_in_autoscaled_pool, own_preferences, steering_weight

PREFERRED_AFFINITY_PATH = ("spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
TOPOLOGY_SPREAD_PATH = ("spec", "topologySpreadConstraints")


def label_changes(
    node: Node, pressured: Collection[Bottleneck], spreads: Collection[str], *, places_at_random: bool = False
) -> dict[str, str | None]:
    """The changes that bring a node's labels up to date. None removes a label.

    `spreads` has the `placement.spread` of each policy that steers.
    """
    # Labels with a different value on each node stop the cluster autoscaler from balancing its node groups.
    is_spread_target = "Always" in spreads or ("FixedPools" in spreads and not is_in_autoscaled_pool(node))
    unique_value = hashlib.sha256(node.metadata.name.encode()).hexdigest()[:12]
    wanted = {names.LOT: unique_value if places_at_random else None}
    for resource in Bottleneck:
        wanted[resource.pressure_label] = "true" if resource in pressured else None
        wanted[resource.room_label] = unique_value if is_spread_target and resource not in pressured else None
    return {label: value for label, value in wanted.items() if node.metadata.labels.get(label) != value}


def executor_patch(
    pod: Mapping[str, Any],
    application: Application,
    profile: ResourceProfile,
    placement: PlacementPolicy,
    *,
    is_autoscaled: Callable[[], bool],
    feasible_nodes: Callable[[], Sequence[Node]],
) -> Patch:
    """The patch for a steered application's new executor pod. `placement.randomPercent` of them get a random node.

    `is_autoscaled` and `feasible_nodes` examine every node, so they are callables that run only when needed.
    """
    executor = pod["metadata"]["labels"].get(names.SPARK_EXECUTOR_ID, "")
    # The API server may ask twice about one pod, so the draw depends on neither its name nor a random source.
    draw = int.from_bytes(hashlib.sha256(f"{application.uid}/{executor}".encode(errors="replace")).digest()[:8])
    if draw % 100 < placement.random_percent and not _may_be_replacement(application, executor):
        lots = sorted(filter(None, (node.metadata.labels.get(names.LOT) for node in feasible_nodes())))
        if lots:
            return random_placement_patch(pod, lots[draw // 100 % len(lots)])
    spreads = placement.spread == "Always" or (placement.spread == "FixedPools" and not is_autoscaled())
    return steering_patch(pod, profile.needs, profile.bottleneck if spreads else None)


def steering_patch(pod: Mapping[str, Any], needs: Collection[Bottleneck], spread_by: Bottleneck | None) -> Patch:
    """Makes a pod avoid pressure on the resources that it needs. It replaces nothing, and is idempotent.

    The affinity term tests labels and names no node, so the scheduler sees nodes as they are when it places the pod.
    """
    unlabelled = [{"key": need.pressure_label, "operator": "DoesNotExist"} for need in Bottleneck if need in needs]
    return _affinity_patch(pod, unlabelled) + (_spread_patch(pod, spread_by, needs) if spread_by else [])


def random_placement_patch(pod: Mapping[str, Any], lot: str) -> Patch:
    """Makes a pod prefer the node with this `elbowroom.io/lot` label, however busy that node is."""
    affinity = _affinity_patch(pod, [{"key": names.LOT, "operator": "In", "values": [lot]}])
    return affinity and affinity + add_patch(pod, ("metadata", "labels", names.PLACED_AT_RANDOM), lot)


def _may_be_replacement(application: Application, executor: str) -> bool:
    """Whether the executor may replace a slowed one. A random draw must not send it back to the same node."""
    sizing = application.sizing
    if isinstance(sizing, str) or not re.fullmatch(r"[0-9]{1,9}", executor):
        return True
    is_extra = int(executor) > sizing.executors and not application.resilience.is_dynamic
    return is_extra or bool(contended_resources(application))


def _node_affinity(pod: Mapping[str, Any]) -> NodeAffinity:
    return msgspec.convert(value_at(pod, PREFERRED_AFFINITY_PATH[:-1]) or {}, NodeAffinity)


def _affinity_patch(pod: Mapping[str, Any], expressions: Sequence[Mapping[str, object]]) -> Patch:
    affinity = _node_affinity(pod)
    own = own_preferences(affinity)
    if not (expressions and (weight := steering_weight(own))) or len(own) < len(affinity.preferred):
        return []
    term = {"weight": weight, "preference": {"matchExpressions": expressions}}
    return add_patch(pod, PREFERRED_AFFINITY_PATH, [*(value_at(pod, PREFERRED_AFFINITY_PATH) or []), term])


def _spread_patch(pod: Mapping[str, Any], bottleneck: Bottleneck, needs: Collection[Bottleneck]) -> Patch:
    """Spreads executors with the same bottleneck, unless that would compete with the pod's own spread or affinity.

    The topology keys are labels that nodes under pressure lack. With hostnames, such a node would attract executors
    whenever it had none.
    """
    has_affinity = value_at(pod, ("spec", "affinity", "podAffinity")) or own_preferences(_node_affinity(pod))
    if has_affinity or value_at(pod, TOPOLOGY_SPREAD_PATH):
        return []
    constraints = [
        {
            "maxSkew": 1,
            "topologyKey": resource.room_label,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {names.BOTTLENECK: bottleneck}},
        }
        for resource in Bottleneck
        if resource is bottleneck or resource in needs
    ]
    label = add_patch(pod, ("metadata", "labels", names.BOTTLENECK), bottleneck)
    return label + add_patch(pod, TOPOLOGY_SPREAD_PATH, constraints)
