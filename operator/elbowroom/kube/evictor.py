"""The one place that evicts a pod."""

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata, Pod
from elbowroom.kube.cache import view_of
from elbowroom.kube.client import TROUBLE, ApiError, Cluster, path_of


async def would_steer_replacement(cluster: Cluster, pod: Pod) -> bool:
    """Asks the executors' webhook through the API server, with a dry run of an object that has the pod's labels."""
    kind = names.SPARK_DIAGNOSIS
    probe = {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"generateName": "steering-probe-", "labels": pod.metadata.labels},
        "spec": dict.fromkeys(("application", "applicationUid", "submission", "job"), "probe"),
    }
    try:
        reply = await cluster.create(f"{path_of(kind, pod.metadata.namespace)}?dryRun=All", probe)
    except TROUBLE:
        return False
    return names.WOULD_STEER in view_of(PartialObjectMetadata)(reply).metadata.labels


async def evict(cluster: Cluster, pod: Pod) -> str | None:
    """Gracefully, within disruption budgets, and only this very pod. Gives the reason if that is refused."""
    metadata = pod.metadata
    if metadata.labels.get(names.SPARK_ROLE) != "executor":
        return "it is not an executor"
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": metadata.name, "namespace": metadata.namespace},
        "deleteOptions": {"preconditions": {"uid": metadata.uid}},
    }
    try:
        await cluster.create(path_of(names.POD, metadata.namespace, metadata.name, "eviction"), eviction)
    except ApiError as error:
        if error.status >= 500:
            raise  # It may have happened all the same; the pod will tell.
        return error.message
    return None
