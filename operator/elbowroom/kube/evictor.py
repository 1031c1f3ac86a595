"""The one place that evicts a pod."""

from elbowroom.api import names
from elbowroom.api.objects import Pod
from elbowroom.kube.client import ApiError, Cluster, path_of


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
