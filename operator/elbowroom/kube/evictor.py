"""Evicts executor pods. No other code in Elbowroom removes a pod."""

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata, Pod
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for


async def would_steer_replacement(cluster: KubeClient, pod: Pod) -> bool:
    """Whether the webhook would steer this pod's replacement. It asks through the API server, with a dry run of an
    object that has the pod's labels."""
    kind = names.SPARK_DIAGNOSIS
    probe = {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"generateName": "steering-probe-", "labels": pod.metadata.labels},
        "spec": dict.fromkeys(("application", "applicationUid", "submission", "job"), "probe"),
    }
    try:
        reply = await cluster.create(f"{resource_path(kind, pod.metadata.namespace)}?dryRun=All", probe)
    except TRANSIENT_ERRORS:
        return False
    return names.WOULD_STEER in decoder_for(PartialObjectMetadata)(reply).metadata.labels


async def evict(cluster: KubeClient, pod: Pod) -> str | None:
    """Evicts this exact pod through the Eviction API, which honours disruption budgets. Returns the reason if the
    eviction is refused."""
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
        await cluster.create(resource_path(names.POD, metadata.namespace, metadata.name, "eviction"), eviction)
    except ApiError as error:
        if error.status >= 500:
            raise  # The eviction may still have happened. The pod's state will show it.
        return error.message
    return None
