"""`elbowroom pause`, `resume` and `clean-up`. They need neither the controller nor the webhook."""

import asyncio
import logging
import time
from typing import Annotated

import typer

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.core import Node
from elbowroom.cli.output import OutputFormat, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.kube.applications import lift_hold, release_text
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, connect, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.scheduling.placement.steering import label_changes
from elbowroom.text import counted

# MERGED: Pauses and resumes Elbowroom, as the user.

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


# MERGED: Takes away what an uninstalled Elbowroom has left: holds, node labels, and the objects that it made for itself.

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


Namespace = Annotated[str, typer.Option("--namespace", "-n", help="Where Elbowroom is installed.")]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context.")]


def pause(
    namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = OutputFormat.TEXT
) -> None:
    """Stop every mutation and move, and release every hold."""
    released = _switch(namespace, context, paused=True)
    if output is OutputFormat.JSON:
        print_json({"paused": True, "released": released})
    else:
        print(f"Paused, and released {counted(len(released), 'application')}. `elbowroom resume` undoes the pause.")


def resume(
    namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = OutputFormat.TEXT
) -> None:
    """End a pause."""
    _switch(namespace, context, paused=False)
    if output is OutputFormat.JSON:
        print_json({"paused": False})
    else:
        print("Resumed.")


def clean_up(
    namespace: Namespace = "elbowroom", context: Context = None, output: OutputOption = OutputFormat.TEXT
) -> None:
    """After an uninstall, release every hold and remove the node labels. The chart runs this."""

    released, nodes = asyncio.run(remove_leftovers(namespace, context))
    if output is OutputFormat.JSON:
        print_json({"released": released, "nodes": nodes})
    else:
        print(f"Released {counted(len(released), 'application')}, and took labels off {counted(len(nodes), 'node')}.")


def _switch(namespace: str, context: str | None, *, paused: bool) -> list[str]:

    logging.basicConfig(level=logging.ERROR)  # The Kubernetes client warns of what it goes on to raise.
    return asyncio.run(set_paused(namespace, context, paused=paused))
