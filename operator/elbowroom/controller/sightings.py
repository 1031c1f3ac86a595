"""Reads how a Spark pod is faring from its status. Each sighting adds to the last, since a status forgets."""

from datetime import datetime

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from elbowroom.analysis.failures.pods import ContainerExit, PodLifecycle, StatusReason
from elbowroom.api import names
from elbowroom.api.applications.adapters import attempt_id_of_pod
from elbowroom.api.core import Container, Labels, OwnerReference, View, driver_uid, quantity, spark_container

_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")
_LONGEST_MESSAGE = 600

Attempt = tuple[str, str]  # A namespace, and the mark on its pods.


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


class Sighting(Struct, frozen=True, gc=False):
    attempt: Attempt
    uid: str
    owner: str
    fate: PodLifecycle
    is_over: bool  # Its phase is final.


def decode_sighting(body: bytes) -> Sighting:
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
    return Sighting(attempt, metadata.uid, owner, fate, status.phase in ("Succeeded", "Failed"))


def merged(old: PodLifecycle, new: PodLifecycle) -> PodLifecycle:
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
