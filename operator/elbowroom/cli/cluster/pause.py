"""Pauses and resumes Elbowroom, as the user."""

import asyncio
import time

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.errors import InputError
from elbowroom.kube.applications import lift_hold, release_text
from elbowroom.kube.client import TRANSIENT_ERRORS, KubeClient, connect, resource_path
from elbowroom.kube.informer import list_once

_SETTLE_SECONDS = 1  # For the webhook to hear of the pause, and the admissions in flight to end.
_ROUNDS = 5


async def set_paused(namespace: str, context: str | None, *, paused: bool) -> list[str]:
    """Gives the applications that it released."""
    try:
        async with connect(context) as cluster:
            if not await cluster.find(resource_path(names.SERVICE, namespace, names.WEBHOOK_SERVICE)):
                raise InputError(f"Elbowroom is not installed in the namespace {namespace}; name its own with -n")
            path = resource_path(names.CONFIG_MAP, namespace, names.PAUSE_CONFIG_MAP)
            if paused:
                await cluster.apply(
                    path, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names.PAUSE_CONFIG_MAP}}
                )
                return await lift_all(cluster, "Elbowroom was paused")
            if await cluster.find(path):
                await cluster.delete(path)
            return []
    except TRANSIENT_ERRORS as error:
        raise InputError(str(error) or "the API server timed out") from None


async def lift_all(cluster: KubeClient, why: str) -> list[str]:
    released: list[str] = []
    trouble = ""
    for _ in range(_ROUNDS):
        await asyncio.sleep(_SETTLE_SECONDS)
        applications = await list_once(cluster, names.KUBEFLOW_APPLICATION, kubeflow.decode_application)
        if not (held := [one for one in applications if one.suspension.held_until is not None]):
            return released
        for one in held:
            try:
                await lift_hold(cluster, one, {names.ADMISSION: release_text(one, why, time.time())})
                released.append(f"{one.namespace}/{one.name}")
            except TRANSIENT_ERRORS as error:
                trouble = f"{one.namespace}/{one.name}: {error}"
    raise InputError(f"{why}, but not every hold could be lifted. {trouble}")
