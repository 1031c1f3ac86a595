"""Tries the webhook through the API server, with a dry run that stores nothing."""

from collections.abc import Iterable
from typing import Any

from elbowroom.api import names
from elbowroom.api.applications.adapters import APACHE, KUBEFLOW, Adapter
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.meta import LabelSelector
from elbowroom.cli.checkup.seen import Probe, Unseen
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for

_TRIES = 2  # A webhook's first answer can take longer than the API server waits.
_OUR_DENIAL = f'admission webhook "applications.{names.GROUP}" denied'
_SPECS = {
    KUBEFLOW.kind: {
        "type": "Python",
        "mode": "cluster",
        "image": "spark",
        "sparkVersion": "3.5.0",
        "mainApplicationFile": "local:///dry-run.py",
        "driver": {},
        "executor": {},
    },
    APACHE.kind: {"pyFiles": "local:///dry-run.py", "runtimeVersions": {"sparkVersion": "3.5.0"}},
}


async def probe_webhook(
    cluster: KubeClient, adapter: Adapter, namespaces: Iterable[str], covered: dict[str, Any]
) -> Probe | Unseen:
    """In the first of the namespaces that allows it. `covered` is the webhook's namespace selector."""
    obstacles = []
    for namespace in namespaces:
        try:
            if LabelSelector.model_validate(covered).matches(await _labels_of(cluster, namespace)):
                return Probe(namespace, await _is_answered(cluster, adapter, namespace))
            obstacles.append(f"the webhook leaves the namespace {namespace} alone")
        except ApiError as error:
            if _OUR_DENIAL in error.message:
                return Probe(namespace, is_answered=True)
            obstacles.append(error.message)
    return Unseen(obstacles[0])


async def _labels_of(cluster: KubeClient, namespace: str) -> dict[str, str]:
    try:
        return decoder_for(PartialObjectMetadata)(
            await cluster.get(resource_path(names.NAMESPACE, name=namespace))
        ).metadata.labels
    except ApiError as error:
        if error.status != 403:
            raise
        return {"kubernetes.io/metadata.name": namespace}


async def _is_answered(cluster: KubeClient, adapter: Adapter, namespace: str) -> bool:
    kind = adapter.kind
    manifest = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"generateName": "elbowroom-doctor-"}}
    for _ in range(_TRIES):
        reply = await cluster.create(f"{resource_path(kind, namespace)}?dryRun=All", manifest | {"spec": _SPECS[kind]})
        if names.PREDICTED_RUNTIME in adapter.decode(reply).annotations:
            return True
    return False
