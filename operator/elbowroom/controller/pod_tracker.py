"""Reads how a Spark pod is faring from its status. Each sighting adds to the last, since a status forgets."""

import time
from collections.abc import Callable
from datetime import datetime

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from elbowroom.analysis.failures.pods import (
    KARPENTER_TAINTS,
    ContainerExit,
    NodeSignals,
    PodLifecycle,
    StatusReason,
    termination_cause,
)
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod
from elbowroom.api.core import Container, Labels, Node, OwnerReference, View, driver_uid, quantity, spark_container

_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")
_LONGEST_MESSAGE = 600

AttemptKey = tuple[str, str]  # A namespace, and the mark on its pods.


class _Meta(View):
    name: str
    namespace: str
    uid: str
    creation_timestamp: datetime
    labels: Labels = field(default_factory=dict)
    owner_references: list[OwnerReference] = field(default_factory=list)
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0


class _Spec(View):
    containers: list[Container]
    node_name: str = ""


class _Told(View):
    reason: str = ""
    message: str = ""

    @property
    def said(self) -> StatusReason:
        return StatusReason(self.reason, self.message[:_LONGEST_MESSAGE])


class _Condition(_Told):
    type: str = ""
    status: str = ""
    last_transition_time: datetime | None = None


class _Phase(_Told):
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _State(View):
    waiting: _Phase | None = None
    running: _Phase | None = None
    terminated: _Phase | None = None


class _ContainerStatus(View):
    name: str
    state: _State = field(default_factory=_State)


class _Status(_Told):
    phase: str = ""
    conditions: list[_Condition] = field(default_factory=list)
    init_container_statuses: list[_ContainerStatus] = field(default_factory=list)
    container_statuses: list[_ContainerStatus] = field(default_factory=list)


class _Pod(View):
    metadata: _Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class PodObservation(Struct, frozen=True, gc=False):
    attempt: AttemptKey
    uid: str
    owner: str
    fate: PodLifecycle
    is_over: bool  # Its phase is final.


def decode_observation(body: bytes) -> PodObservation:
    pod = msgspec.json.decode(body, type=_Pod)
    metadata, labels, status = pod.metadata, pod.metadata.labels, pod.status
    spark = spark_container(pod.spec.containers)
    state = next((one.state for one in status.container_statuses if one.name == spark.name), _State())
    conditions = {(one.type, one.status): one for one in status.conditions}
    refusal, placed = (conditions.get(("PodScheduled", holds)) for holds in ("False", "True"))
    disruption = status if status.reason else conditions.get(("DisruptionTarget", "True"))
    created, ran, end = metadata.creation_timestamp.timestamp(), state.running or state.terminated, state.terminated
    finished, deleted = _seconds(end.finished_at if end else None), _seconds(metadata.deletion_timestamp)
    deleted = deleted and deleted - metadata.deletion_grace_period_seconds
    fate = PodLifecycle(
        name=metadata.name,
        container=spark.name,
        executor=None if labels.get(names.SPARK_ROLE) == "driver" else labels.get(names.SPARK_EXECUTOR_ID, ""),
        node=pod.spec.node_name,
        memory_limit=quantity(spark.resources.limits, "memory"),
        created=created,
        scheduled=(_seconds(placed.last_transition_time if placed else None) or created)
        if pod.spec.node_name
        else None,
        started=_seconds(ran.started_at if ran else None),
        left=min(filter(None, (finished, deleted)), default=None),
        was_deleted=bool(deleted and deleted <= (finished or deleted)),
        unschedulable=refusal.said if refusal else None,
        obstacle=None if ran else _obstacle(status),  # A sidecar is an init container too, and is killed at the end.
        disruption=disruption.said if disruption else None,
        exit=ContainerExit(end.exit_code, end.reason, end.message) if end else None,
    )
    attempt, owner = (metadata.namespace, attempt_id_of_pod(labels)), driver_uid(metadata.owner_references)
    return PodObservation(attempt, metadata.uid, owner, fate, status.phase in ("Succeeded", "Failed"))


def merge_observations(old: PodLifecycle, new: PodLifecycle) -> PodLifecycle:
    """What is done to a pod after it has ended is not why it ended."""
    if old.exit and not old.was_deleted:
        return replace(old, disruption=old.disruption or _own(new))
    had_ended = new.exit and old.left and new.left and new.left < old.left
    return replace(
        new,
        started=old.started or new.started,
        left=min(filter(None, (old.left, new.left)), default=None),
        was_deleted=(old.was_deleted or new.was_deleted) and not had_ended,
        unschedulable=new.unschedulable or old.unschedulable,
        obstacle=(old.obstacle if _is_backing_off(new) else None) or new.obstacle or old.obstacle,
        disruption=new.disruption or (old.disruption if old.left else None),
        exit=old.exit or new.exit,
        signs=old.signs,
    )


def _is_backing_off(pod: PodLifecycle) -> bool:
    """Older kubelets do not repeat why the pull failed."""
    return bool(pod.obstacle and pod.obstacle.reason == "ImagePullBackOff")


def _own(pod: PodLifecycle) -> StatusReason | None:
    """A kubelet may report the container's end before it says that it evicted the pod."""
    return pod.disruption if pod.disruption and pod.disruption.reason in ("Evicted", "Terminated") else None


def _obstacle(status: _Status) -> StatusReason | None:
    for one in status.init_container_statuses:
        if (end := one.state.terminated) and end.exit_code:
            return StatusReason(end.reason, f"the init container {one.name} exited with code {end.exit_code}")
    waits = (one.state.waiting for one in (*status.init_container_statuses, *status.container_statuses))
    return next((wait.said for wait in waits if wait and wait.reason not in _ORDINARY_WAITS), None)


def _seconds(moment: datetime | None) -> float | None:
    """A container that never ran is dated 1970."""
    return (moment.timestamp() or None) if moment else None


# MERGED: Remembers how the Spark pods of each attempt fared, since Spark deletes an executor's as soon as it has died.

MAX_DELETED_PODS = 500  # For each attempt.

_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_UNMARKED = NodeSignals()


class PodTracker:
    """Pods that have gone are kept only while their attempt is followed."""

    def __init__(self) -> None:
        self._present: dict[AttemptKey, dict[str, PodObservation]] = {}  # By uid.
        self._gone: dict[AttemptKey, list[PodObservation]] = {}
        self._listeners: dict[AttemptKey, list[Callable[[PodLifecycle], None]]] = {}
        self._nodes: dict[str, NodeSignals] = {}

    def follow(self, attempt: AttemptKey, on_driver: Callable[[PodLifecycle], None]) -> None:
        self._gone.setdefault(attempt, [])
        self._listeners.setdefault(attempt, []).append(on_driver)

    def forget(self, attempt: AttemptKey, on_driver: Callable[[PodLifecycle], None]) -> None:
        """Under Apache's operator, an application that is made again under its name has the same mark."""
        self._listeners[attempt].remove(on_driver)
        if not self._listeners[attempt]:
            del self._gone[attempt], self._listeners[attempt]

    def of(self, attempt: AttemptKey, since: float = 0) -> tuple[PodLifecycle | None, tuple[PodLifecycle, ...]]:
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

    def see_pod(self, sighting: PodObservation, is_gone: bool) -> None:
        if not sighting.attempt[1]:
            return
        pods = self._present.setdefault(sighting.attempt, {})
        earlier = pods.pop(sighting.uid, None)
        fate = merge_observations(earlier.fate, sighting.fate) if earlier else sighting.fate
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


def _keep(gone: list[PodObservation], sighting: PodObservation) -> None:
    gone.append(sighting)
    if len(gone) > MAX_DELETED_PODS:
        executors = [one for one in gone if one.fate.executor is not None] or gone
        gone.remove(next((one for one in executors if not termination_cause(one.fate)), executors[0]))
