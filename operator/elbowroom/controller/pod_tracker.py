"""Tracks the lifecycle of each attempt's pods, because Spark deletes an executor's pod as soon as it dies."""

import re
from collections.abc import Callable
from datetime import datetime

import msgspec
from msgspec import Struct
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
from elbowroom.api.core import Node, quantity
from elbowroom.api.spark_pod import Explained, SparkPod, SparkPodStatus
from elbowroom.kube.clock import Clock

_NORMAL_WAITING_REASONS = ("", "ContainerCreating", "PodInitializing")
_MAX_MESSAGE_LENGTH = 600

MAX_DELETED_PODS = 500  # Per attempt.
_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_NO_SIGNALS = NodeSignals()

AttemptKey = tuple[str, str]  # A namespace, and the attempt id in its pods' labels.


class PodObservation(Struct, frozen=True, gc=False):
    """One watch event's view of a Spark pod."""

    attempt: AttemptKey
    uid: str
    owners: tuple[str, ...]  # Their uids.
    lifecycle: PodLifecycle
    is_terminated: bool  # Its phase is Succeeded or Failed.


class PodTracker:
    """Listens to the pod and node informers. It keeps deleted pods only while their attempt has a subscriber."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._present: dict[AttemptKey, dict[str, PodObservation]] = {}  # By uid.
        self._deleted: dict[AttemptKey, list[PodObservation]] = {}
        self._listeners: dict[AttemptKey, list[Callable[[PodLifecycle], None]]] = {}
        self._nodes: dict[str, NodeSignals] = {}

    def subscribe(self, attempt: AttemptKey, on_driver: Callable[[PodLifecycle], None]) -> None:
        """Starts keeping the attempt's deleted pods, and calls `on_driver` whenever its driver pod changes."""
        self._deleted.setdefault(attempt, [])
        self._listeners.setdefault(attempt, []).append(on_driver)

    def unsubscribe(self, attempt: AttemptKey, on_driver: Callable[[PodLifecycle], None]) -> None:
        """Removes one subscriber. An attempt can have two, because Apache's operator reuses the attempt id of a
        recreated application."""
        self._listeners[attempt].remove(on_driver)
        if not self._listeners[attempt]:
            del self._deleted[attempt], self._listeners[attempt]

    def pods_of(self, attempt: AttemptKey, since: float = 0) -> tuple[PodLifecycle | None, tuple[PodLifecycle, ...]]:
        """The driver and the executors that it owns. Ownership decides, because any pod can carry Spark's labels."""
        pods = [*self._deleted.get(attempt, ()), *self._present.get(attempt, {}).values()]
        drivers = (pod for pod in pods if pod.lifecycle.executor is None and pod.lifecycle.created >= since)
        if not (driver := min(drivers, key=lambda pod: pod.lifecycle.created, default=None)):
            return None, ()
        return driver.lifecycle, tuple(
            pod.lifecycle for pod in pods if driver.uid in pod.owners and pod.lifecycle.executor
        )

    def on_node(self, node: Node, is_deleted: bool) -> None:
        metadata = node.metadata
        if is_deleted:
            self._nodes.pop(metadata.name, None)
            return
        taints = frozenset(taint.key for taint in node.spec.taints)
        was_chosen = self._nodes.get(metadata.name, _NO_SIGNALS).was_chosen or not metadata.deletion_timestamp
        self._nodes[metadata.name] = NodeSignals(
            is_spot=any(metadata.labels.get(name) == value for name, value in _SPOT_LABELS.items()),
            taints=taints,
            was_chosen=was_chosen and bool(taints & KARPENTER_TAINTS),
        )

    def on_pod(self, observation: PodObservation, is_deleted: bool) -> None:
        if not observation.attempt[1]:
            return
        pods = self._present.setdefault(observation.attempt, {})
        earlier = pods.pop(observation.uid, None)
        lifecycle = merge_observations(earlier.lifecycle, observation.lifecycle) if earlier else observation.lifecycle
        if lifecycle.left is None and (is_deleted or observation.is_terminated):
            lifecycle = replace(lifecycle, left=self._clock.now(), was_deleted=not observation.is_terminated)
        if lifecycle.node and not (earlier and earlier.lifecycle.exit):
            lifecycle = replace(lifecycle, node_signals=self._node_signals(lifecycle))
        observation = replace(observation, lifecycle=lifecycle)
        if not is_deleted:
            pods[observation.uid] = observation
        elif observation.attempt in self._deleted:
            _append_bounded(self._deleted[observation.attempt], observation)
        if not pods:
            del self._present[observation.attempt]
        for listener in self._listeners.get(observation.attempt, ()) if lifecycle.executor is None else ():
            listener(lifecycle)

    def _node_signals(self, pod: PodLifecycle) -> NodeSignals:
        old, new = pod.node_signals, self._nodes.get(pod.node)
        if not new:
            return replace(old, is_gone=True) if pod.left else old
        if not (pod.left or pod.disruption):  # Remember this now: the node may be gone when the pod ends.
            return NodeSignals(is_spot=True) if new.is_spot else _NO_SIGNALS
        return replace(new, taints=old.taints | new.taints, was_chosen=old.was_chosen or new.was_chosen)


def decode_observation(body: bytes) -> PodObservation:
    pod = msgspec.json.decode(body, type=SparkPod)
    metadata, labels, status = pod.metadata, pod.metadata.labels, pod.status
    spark, state = pod.container, pod.container_state
    conditions = {(condition.type, condition.status): condition for condition in status.conditions}
    unschedulable, placed = (conditions.get(("PodScheduled", value)) for value in ("False", "True"))
    disruption = status if status.reason else conditions.get(("DisruptionTarget", "True"))
    created, ran, end = _seconds(metadata.creation_timestamp) or 0, state.running or state.terminated, state.terminated
    finished, deleted = _seconds(end.finished_at if end else None), metadata.deletion_requested
    cores = spark.environment.get("SPARK_EXECUTOR_CORES", "1")
    lifecycle = PodLifecycle(
        name=metadata.name,
        container=spark.name,
        executor=None if labels.get(names.SPARK_ROLE) == "driver" else labels.get(names.SPARK_EXECUTOR_ID, ""),
        node=pod.spec.node_name,
        memory_limit=quantity(spark.resources.limits, "memory"),
        cpu_request=quantity(spark.resources.requests, "cpu"),
        cores=int(cores) if re.fullmatch(r"[1-9][0-9]{0,3}", cores) else 1,
        created=created,
        scheduled=(_seconds(placed.last_transition_time if placed else None) or created)
        if pod.spec.node_name
        else None,
        started=_seconds(ran.started_at if ran else None),
        left=min(filter(None, (finished, deleted)), default=None),
        was_deleted=bool(deleted and deleted <= (finished or deleted)),
        unschedulable=_status_reason(unschedulable),
        waiting=None if ran else _start_blocker(status),  # A sidecar is an init container, and is killed at the end.
        disruption=_status_reason(disruption),
        exit=ContainerExit(end.exit_code, end.reason, end.message) if end else None,
    )
    attempt = metadata.namespace, attempt_id_of_pod(labels)
    owners = tuple(owner.uid for owner in metadata.owner_references)
    return PodObservation(attempt, metadata.uid, owners, lifecycle, status.is_terminated)


def merge_observations(old: PodLifecycle, new: PodLifecycle) -> PodLifecycle:
    """Adds a new observation to the earlier ones, because a pod's status forgets. What happens to a pod after it ends
    is not why it ended."""
    if old.exit and not old.was_deleted:
        return replace(old, disruption=old.disruption or _kubelet_disruption(new))
    had_ended = new.exit and old.left and new.left and new.left < old.left
    return replace(
        new,
        started=old.started or new.started,
        left=min(filter(None, (old.left, new.left)), default=None),
        was_deleted=(old.was_deleted or new.was_deleted) and not had_ended,
        unschedulable=new.unschedulable or old.unschedulable,
        waiting=(old.waiting if _is_backing_off(new) else None) or new.waiting or old.waiting,
        disruption=new.disruption or (old.disruption if old.left else None),
        exit=old.exit or new.exit,
        node_signals=old.node_signals,
    )


def _append_bounded(deleted: list[PodObservation], observation: PodObservation) -> None:
    """Appends a deleted pod. Over the limit it drops an executor, preferably one that ended normally."""
    deleted.append(observation)
    if len(deleted) > MAX_DELETED_PODS:
        executors = [pod for pod in deleted if pod.lifecycle.executor is not None] or deleted
        deleted.remove(next((pod for pod in executors if not termination_cause(pod.lifecycle)), executors[0]))


def _is_backing_off(pod: PodLifecycle) -> bool:
    """Whether the pod is in ImagePullBackOff, in which older kubelets do not repeat why the pull failed."""
    return bool(pod.waiting and pod.waiting.reason == "ImagePullBackOff")


def _kubelet_disruption(pod: PodLifecycle) -> StatusReason | None:
    """The kubelet's own eviction or shutdown of the pod, which it may report after the container's exit."""
    return pod.disruption if pod.disruption and pod.disruption.reason in ("Evicted", "Terminated") else None


def _start_blocker(status: SparkPodStatus) -> StatusReason | None:
    for container in status.init_container_statuses:
        if (end := container.state.terminated) and end.exit_code:
            return StatusReason(end.reason, f"the init container {container.name} exited with code {end.exit_code}")
    waits = (container.state.waiting for container in (*status.init_container_statuses, *status.container_statuses))
    return _status_reason(next((wait for wait in waits if wait and wait.reason not in _NORMAL_WAITING_REASONS), None))


def _status_reason(status: Explained | None) -> StatusReason | None:
    return StatusReason(status.reason, status.message[:_MAX_MESSAGE_LENGTH]) if status else None


def _seconds(moment: datetime | None) -> float | None:
    """A Unix time, or None. A container that never ran is dated 1970."""
    return (moment.timestamp() or None) if moment else None
