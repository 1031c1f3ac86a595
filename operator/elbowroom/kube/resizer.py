"""Resizes pods' CPU in place, and stores the record from which they are restored. No other code changes a pod."""

from collections.abc import Mapping

import msgspec

from elbowroom.api import names
from elbowroom.api.core import Pod
from elbowroom.api.resizes import (
    RESIZES_KEY,
    ActiveResize,
    ActiveResizes,
    ContainerResize,
    CpuResources,
    decode_active_resizes,
)
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for
from elbowroom.scheduling.remediation.restoration import restored_resources
from elbowroom.units import format_cores


async def load_active(cluster: KubeClient, namespace: str) -> dict[str, ActiveResize]:
    reply = await cluster.find(resource_path(names.CONFIG_MAP, namespace, names.RESIZES_CONFIG_MAP))
    return decode_active_resizes(reply) if reply else {}


async def save_active(cluster: KubeClient, namespace: str, active: Mapping[str, ActiveResize]) -> None:
    data = {RESIZES_KEY: msgspec.json.encode(ActiveResizes(executors=dict(active))).decode()}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names.RESIZES_CONFIG_MAP}, "data": data}
    await cluster.apply(resource_path(names.CONFIG_MAP, namespace, names.RESIZES_CONFIG_MAP), body)


async def read_resources(cluster: KubeClient, change: ContainerResize) -> CpuResources | None:
    """The container's CPU as the API server has it now, or None if its pod has gone."""
    reply = await cluster.find(_path(change))
    return change.current(decoder_for(Pod)(reply)) if reply else None


async def resize(cluster: KubeClient, change: ContainerResize, resources: CpuResources) -> None:
    """Sets the container's CPU. The uid makes the request fail if the pod has been replaced."""
    wanted = {"requests": {"cpu": format_cores(resources.request)}}
    wanted |= {"limits": {"cpu": format_cores(resources.limit)}} if resources.limit else {}
    spec = {"containers": [{"name": change.container, "resources": wanted}]}
    await cluster.strategic_merge(_path(change), {"metadata": {"uid": change.uid}, "spec": spec})


async def restore(cluster: KubeClient, entry: ActiveResize, remaining: Mapping[str, ActiveResize]) -> None:
    """Undoes one executor's changes. It is safe to repeat, and raises if it should be, as when a quota refuses.

    Lenders go first, so that the scheduler never sees the freed room. If one is refused, the rest are still restored.
    """
    refusal = None
    for change in sorted(entry.changes, key=lambda change: not change.borrowed):
        try:
            pod = decoder_for(Pod)(await cluster.get(_path(change)))
            current = None if pod.status.phase in ("Succeeded", "Failed") else change.current(pod)
            if current and (wanted := restored_resources(remaining, change, current, entry.node_cores)) != current:
                await resize(cluster, change, wanted)
        except ApiError as error:
            refusal = refusal if error.status == 404 else error
    if refusal:
        raise refusal


def _path(change: ContainerResize) -> str:
    return resource_path(names.POD, change.namespace, change.pod, "resize")
