"""Remembers how the Spark pods of each attempt fared, since Spark deletes an executor's as soon as it has died."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from elbowroom.analysis.failures.pods import KARPENTER_TAINTS, NodeSignals, PodLifecycle, termination_cause
from elbowroom.api.core import Node
from elbowroom.controller.sightings import Attempt, Sighting, merged

MOST_GONE = 500  # For each attempt.

_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_UNMARKED = NodeSignals()


class Fates:
    """Pods that have gone are kept only while their attempt is followed."""

    def __init__(self) -> None:
        self._present: dict[Attempt, dict[str, Sighting]] = {}  # By uid.
        self._gone: dict[Attempt, list[Sighting]] = {}
        self._listeners: dict[Attempt, list[Callable[[PodLifecycle], None]]] = {}
        self._nodes: dict[str, NodeSignals] = {}

    def follow(self, attempt: Attempt, on_driver: Callable[[PodLifecycle], None]) -> None:
        self._gone.setdefault(attempt, [])
        self._listeners.setdefault(attempt, []).append(on_driver)

    def forget(self, attempt: Attempt, on_driver: Callable[[PodLifecycle], None]) -> None:
        """Under Apache's operator, an application that is made again under its name has the same mark."""
        self._listeners[attempt].remove(on_driver)
        if not self._listeners[attempt]:
            del self._gone[attempt], self._listeners[attempt]

    def of(self, attempt: Attempt, since: float = 0) -> tuple[PodLifecycle | None, tuple[PodLifecycle, ...]]:
        """The driver, and the executors that it owns, since any pod can carry Spark's labels."""
        pods = [*self._gone.get(attempt, ()), *self._present.get(attempt, {}).values()]
        drivers = (one for one in pods if one.fate.executor is None and one.fate.created >= since)
        if not (driver := min(drivers, key=lambda one: one.fate.created, default=None)):
            return None, ()
        return driver.fate, tuple(one.fate for one in pods if one.owner == driver.uid and one.fate.executor)

    def see_node(self, node: Node, is_gone: bool) -> None:
        metadata = node.metadata
        if is_gone:
            self._nodes.pop(metadata.name, None)
            return
        taints = frozenset(taint.key for taint in node.spec.taints)
        was_chosen = self._nodes.get(metadata.name, _UNMARKED).was_chosen or not metadata.deletion_timestamp
        self._nodes[metadata.name] = NodeSignals(
            is_spot=any(metadata.labels.get(name) == value for name, value in _SPOT_LABELS.items()),
            taints=taints,
            was_chosen=was_chosen and bool(taints & KARPENTER_TAINTS),
        )

    def see_pod(self, sighting: Sighting, is_gone: bool) -> None:
        if not sighting.attempt[1]:
            return
        pods = self._present.setdefault(sighting.attempt, {})
        earlier = pods.pop(sighting.uid, None)
        fate = merged(earlier.fate, sighting.fate) if earlier else sighting.fate
        if fate.left is None and (is_gone or sighting.is_over):
            fate = replace(fate, left=time.time(), was_deleted=not sighting.is_over)
        if fate.node and not (earlier and earlier.fate.exit):
            fate = replace(fate, signs=self._signs(fate))
        sighting = replace(sighting, fate=fate)
        if not is_gone:
            pods[sighting.uid] = sighting
        elif sighting.attempt in self._gone:
            _keep(self._gone[sighting.attempt], sighting)
        if not pods:
            del self._present[sighting.attempt]
        for listener in self._listeners.get(sighting.attempt, ()) if fate.executor is None else ():
            listener(fate)

    def _signs(self, pod: PodLifecycle) -> NodeSignals:
        old, new = pod.signs, self._nodes.get(pod.node)
        if not new:
            return replace(old, is_gone=True) if pod.left else old
        if not (pod.left or pod.disruption):  # The node may be gone by the time that it matters.
            return NodeSignals(is_spot=True) if new.is_spot else _UNMARKED
        return replace(new, taints=old.taints | new.taints, was_chosen=old.was_chosen or new.was_chosen)


def _keep(gone: list[Sighting], sighting: Sighting) -> None:
    gone.append(sighting)
    if len(gone) > MOST_GONE:
        executors = [one for one in gone if one.fate.executor is not None] or gone
        gone.remove(next((one for one in executors if not termination_cause(one.fate)), executors[0]))
