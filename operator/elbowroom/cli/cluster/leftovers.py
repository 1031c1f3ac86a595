"""Takes away what an uninstalled Elbowroom has left: holds, node labels, and the objects that it made for itself."""

from elbowroom.api import names
from elbowroom.api.core import Node
from elbowroom.cli.cluster.pause import lift_all
from elbowroom.errors import InputError
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, connect, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.scheduling.placement.steering import label_changes

_OWN_OBJECTS = (
    (names.CONFIG_MAP, names.NODE_LOAD),
    (names.LEASE, names.NODE_LOAD),
    (names.LEASE, names.LEADER_LEASE),
    *((names.SECRET, name) for name in (names.CERTIFICATE_SECRET, "elbowroom-authority", "elbowroom-webhook-issued")),
)


async def remove_leftovers(namespace: str, context: str | None) -> tuple[list[str], list[str]]:
    """Gives the applications that it released, and the nodes that it took labels from."""
    try:
        async with connect(context) as cluster:
            if await cluster.find(resource_path(names.SERVICE, namespace, names.WEBHOOK_SERVICE)):
                raise InputError("Elbowroom is still installed, and would undo this. `elbowroom pause` stops it")
            try:
                released = await lift_all(cluster, "Elbowroom was uninstalled")
            finally:
                nodes = await _unlabel(cluster)
            for kind, name in _OWN_OBJECTS:
                if await cluster.find(path := resource_path(kind, namespace, name)):
                    await cluster.delete(path)
            return released, nodes
    except TRANSIENT_ERRORS as error:
        raise InputError(str(error) or "the API server timed out") from None


async def _unlabel(cluster: KubeClient) -> list[str]:
    changed = []
    for node in await list_once(cluster, names.NODE, decoder_for(Node)):
        if labels := label_changes(node, (), ()):
            try:
                await cluster.merge(
                    resource_path(names.NODE, name=node.metadata.name), {"metadata": {"labels": labels}}
                )
                changed.append(node.metadata.name)
            except ApiError as error:
                if error.status != 404:
                    raise
    return changed
