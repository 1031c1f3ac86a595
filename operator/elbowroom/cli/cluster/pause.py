"""Pauses and resumes Elbowroom, as the user."""

import asyncio
import time

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.errors import InputError
from elbowroom.kube.cache import list_once
from elbowroom.kube.client import TROUBLE, Cluster, connect, path_of
from elbowroom.kube.holds import lift_hold, release_text

_SETTLE_SECONDS = 1  # For the webhook to hear of the pause, and the admissions in flight to end.
_ROUNDS = 5


async def set_paused(namespace: str, context: str | None, *, paused: bool) -> list[str]:
    """Gives the applications that it released."""
    try:
        async with connect(context) as cluster:
            if not await cluster.find(path_of(names.SERVICE, namespace, names.WEBHOOK_SERVICE)):
                raise InputError(f"Elbowroom is not installed in the namespace {namespace}; name its own with -n")
            path = path_of(names.CONFIG_MAP, namespace, names.PAUSE_CONFIG_MAP)
            if paused:
                await cluster.apply(
                    path, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names.PAUSE_CONFIG_MAP}}
                )
                return await lift_all(cluster, "Elbowroom was paused")
            if await cluster.find(path):
                await cluster.delete(path)
            return []
    except TROUBLE as error:
        raise InputError(str(error) or "the API server timed out") from None


async def lift_all(cluster: Cluster, why: str) -> list[str]:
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
            except TROUBLE as error:
                trouble = f"{one.namespace}/{one.name}: {error}"
    raise InputError(f"{why}, but not every hold could be lifted. {trouble}")
