"""The pod informer, and reading a driver pod's log."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache

import msgspec

from elbowroom.analysis.failures.driver_log import condensed
from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.adapters import ADAPTERS
from elbowroom.api.core import SPARK_COMMANDS, Pod, PodSpec, ResizeState, driver_uid, quantity
from elbowroom.kube.client import KubeClient, resource_path
from elbowroom.kube.informer import Informer, decoder_for

_KEPT_LABELS = (
    names.SPARK_ROLE,
    names.SPARK_EXECUTOR_ID,
    names.SPARK_APPLICATION_ID,
    names.PLACED_AT_RANDOM,
    names.RIGHT_SIZED,
    names.ALLOW_CPU_CAP,
    names.CPU_RESERVE,
    names.KUEUE_MANAGED,
    kubeflow.SUBMISSION_LABEL,
    *(adapter.pod_label for adapter in ADAPTERS),
)
_decode_pod = decoder_for(Pod)
_shared_spec = lru_cache(1024)(decoder_for(PodSpec))


class PodInformer(Informer[Pod]):
    """Caches every pod that has not terminated, by its node too, and each executor by the driver that owns it."""

    def __init__(self, cluster: KubeClient) -> None:
        super().__init__(cluster, names.POD, slim_pod, fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
        self._by_owner: dict[str, dict[str, Pod]] = {}
        self._by_node: dict[str, list[Pod]] = {}  # The lists are replaced and never mutated, because threads read them.
        self.add_listener(self._index)
        self.add_listener(self._index_by_node)

    @property
    def by_node(self) -> Mapping[str, Sequence[Pod]]:
        return self._by_node

    def executors_of(self, driver_uid: str) -> list[Pod]:
        pods = self._by_owner.get(driver_uid, {}).values()
        return [pod for pod in pods if self.get(pod.metadata.name, pod.metadata.namespace) is pod]

    def executor_by_application(self) -> dict[tuple[str, str], Pod]:
        """One executor of each Spark application, by its namespace and Spark's application id."""
        pods = (pod for owned in self._by_owner.values() for pod in owned.values())
        return {(pod.metadata.namespace, pod.metadata.labels.get(names.SPARK_APPLICATION_ID, "")): pod for pod in pods}

    def _index(self, pod: Pod, is_deleted: bool) -> None:
        if names.SPARK_EXECUTOR_ID in pod.metadata.labels and (driver := driver_uid(pod.metadata.owner_references)):
            owned = self._by_owner.setdefault(driver, {})
            owned[pod.metadata.uid] = pod
            if is_deleted:
                del owned[pod.metadata.uid]
            if not owned:
                del self._by_owner[driver]

    def _index_by_node(self, pod: Pod, is_deleted: bool) -> None:
        if node := pod.spec.node_name:
            others = [other for other in self._by_node.pop(node, ()) if other.metadata.uid != pod.metadata.uid]
            if pods := others if is_deleted else [*others, pod]:
                self._by_node[node] = pods


def slim_pod(body: bytes) -> Pod:
    """Decodes a pod into as little memory as possible: unused fields are dropped, and equal specs are shared."""
    pod = _decode_pod(body)
    metadata, node, pod.spec.node_name = pod.metadata, sys.intern(pod.spec.node_name), ""
    pod.status.resize_state = _resize_state(pod)
    _count_resizes(pod)
    pod.status.container_statuses = pod.status.conditions = ()
    for container in (*pod.spec.init_containers, *pod.spec.containers):
        container.args = [argument for argument in container.args if argument in SPARK_COMMANDS]
        container.ports = [port for port in container.ports if port.host_port]
    pod.spec.volumes = [volume for volume in pod.spec.volumes if volume.persistent_volume_claim or volume.ephemeral]
    pod.spec = msgspec.structs.replace(_shared_spec(msgspec.json.encode(pod.spec)), node_name=node)
    metadata.namespace = sys.intern(metadata.namespace)
    metadata.labels = {name: sys.intern(metadata.labels[name]) for name in _KEPT_LABELS if name in metadata.labels}
    return pod


def _resize_state(pod: Pod) -> ResizeState:
    """A kubelet that can resize pods reports each running container's resources."""
    actual = {status.name: status.resources for status in pod.status.container_statuses if status.resources.requests}
    if not actual or pod.spec.has_pod_resources:
        return ResizeState.UNSUPPORTED
    reasons = {condition.type: condition.reason for condition in pod.status.conditions}
    if "PodResizePending" in reasons:
        return ResizeState.INFEASIBLE if reasons["PodResizePending"] == "Infeasible" else ResizeState.DEFERRED
    is_applied = "PodResizeInProgress" not in reasons and all(
        quantity(container.resources.requests, "cpu") == quantity(actual[container.name].requests, "cpu")
        and quantity(container.resources.limits, "cpu") == quantity(actual[container.name].limits, "cpu")
        for container in pod.spec.containers
        if container.name in actual
    )
    return ResizeState.DONE if is_applied else ResizeState.IN_PROGRESS


def _count_resizes(pod: Pod) -> None:
    """While a container is being resized, the scheduler counts the larger of its old and new requests."""
    requests = {container.name: container.resources.requests for container in pod.spec.containers}
    for status in pod.status.container_statuses:
        wanted = requests.get(status.name, {})
        for held in (status.allocated_resources, status.resources.requests):
            wanted |= {name: held[name] for name in held if quantity(held, name) > quantity(wanted, name)}


_TAIL_LINES, _WHOLE_LOG_LINES = 1000, 50_000
_MAX_LOG_BYTES = 8 * 1024**2


async def read_driver_log(cluster: KubeClient, namespace: str, pod: str, container: str, *, whole: bool) -> str:
    """Returns the end of a driver's log, condensed."""
    path = resource_path(names.POD, namespace, pod, "log")
    for lines in (_WHOLE_LOG_LINES, _TAIL_LINES) if whole else (_TAIL_LINES,):
        reply = await cluster.get(path, container=container, tailLines=lines, limitBytes=_MAX_LOG_BYTES)
        if len(reply) < _MAX_LOG_BYTES:  # Otherwise the limit has cut off its end.
            break
    return await asyncio.to_thread(condensed, reply.decode(errors="replace"))
