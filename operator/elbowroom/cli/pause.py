"""`elbowroom pause`, `resume` and `clean-up`: the commands that undo Elbowroom's effects on a cluster.

They act with the user's own credentials, so they work while the controller and the webhook are down.
"""

import asyncio
import time
from typing import Annotated

import typer

from elbowroom.api import names
from elbowroom.api.core import Node
from elbowroom.api.node_load import SHARD_NAMES
from elbowroom.cli.cluster import KubectlOptions, Session, with_session
from elbowroom.cli.options import ContextOption, KubeconfigOption
from elbowroom.cli.output import OutputFormat, OutputOption, print_json
from elbowroom.errors import InputError
from elbowroom.kube import resizer
from elbowroom.kube.applications import lift_hold, list_applications, release_text
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.scheduling.placement.steering import label_changes
from elbowroom.text import counted

_SETTLE_SECONDS = 1  # Time for the webhook to see the pause, and for admissions in flight to finish.
_MAX_RELEASE_ROUNDS = 5
# The objects that Elbowroom creates at run time, which Helm does not delete.
_RUNTIME_OBJECTS = (
    *((names.CONFIG_MAP, name) for name in SHARD_NAMES),
    (names.CONFIG_MAP, names.RESIZES_CONFIG_MAP),
    (names.LEASE, names.NODE_LOAD),
    (names.LEASE, names.LEADER_LEASE),
    *((names.SECRET, name) for name in (names.CERTIFICATE_SECRET, "elbowroom-authority", "elbowroom-webhook-issued")),
)

_InstallNamespace = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="Namespace that Elbowroom is installed in.")
]


def pause(
    namespace: _InstallNamespace = "elbowroom",
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """The pause lasts until `elbowroom resume`. It restores resized pods, and works even if the controller is down.

    Examples:
      elbowroom pause
    """
    released = with_session(KubectlOptions(namespace, False, context, kubeconfig), _pause, read_only=False)
    if output is OutputFormat.JSON:
        print_json({"paused": True, "released": released})
    else:
        print(f"Paused. Released {counted(len(released), 'held application')}. Run `elbowroom resume` to resume.")


def resume(
    namespace: _InstallNamespace = "elbowroom",
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Applications that the pause released are not held again.

    Examples:
      elbowroom resume
    """
    with_session(KubectlOptions(namespace, False, context, kubeconfig), _resume, read_only=False)
    if output is OutputFormat.JSON:
        print_json({"paused": False})
    else:
        print("Resumed.")


def clean_up(
    namespace: _InstallNamespace = "elbowroom",
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """It also restores resized pods, and deletes the ConfigMaps, Leases and Secrets that Elbowroom created at run
    time. It refuses to run while Elbowroom is installed.

    Examples:
      elbowroom clean-up -n elbowroom
    """
    released, nodes = with_session(KubectlOptions(namespace, False, context, kubeconfig), _clean_up, read_only=False)
    if output is OutputFormat.JSON:
        print_json({"released": released, "nodes": nodes})
    else:
        applications = counted(len(released), "held application")
        print(f"Released {applications}, and removed the labels from {counted(len(nodes), 'node')}.")


async def _pause(session: Session) -> list[str]:
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": names.PAUSE_CONFIG_MAP}}
    await session.client.apply(await _pause_path(session), config_map)
    try:
        return await _release_holds(session.client, "Elbowroom was paused")
    finally:
        await _restore_resizes(session)


async def _resume(session: Session) -> None:
    await _delete_if_present(session.client, await _pause_path(session))


async def _clean_up(session: Session) -> tuple[list[str], list[str]]:
    """Returns the applications that were released and the nodes whose labels were removed."""
    if await _is_installed(session):
        raise InputError("Elbowroom is still installed, and would undo the clean-up. To stop it, run `elbowroom pause`")
    try:
        released = await _release_holds(session.client, "Elbowroom was uninstalled")
    finally:
        try:
            nodes = await _remove_node_labels(session.client)
        finally:
            await _restore_resizes(session)
    for kind, name in _RUNTIME_OBJECTS:
        await _delete_if_present(session.client, resource_path(kind, session.namespace, name))
    return released, nodes


async def _is_installed(session: Session) -> bool:
    return bool(await session.client.find(resource_path(names.SERVICE, session.namespace, names.WEBHOOK_SERVICE)))


async def _pause_path(session: Session) -> str:
    """The path of the pause ConfigMap. In any namespace but Elbowroom's own, it would silently have no effect."""
    if not await _is_installed(session):
        raise InputError(f"Elbowroom is not installed in the namespace {session.namespace}; give its namespace with -n")
    return resource_path(names.CONFIG_MAP, session.namespace, names.PAUSE_CONFIG_MAP)


async def _delete_if_present(client: KubeClient, path: str) -> None:
    if await client.find(path):
        await client.delete(path)


async def _release_holds(client: KubeClient, reason: str) -> list[str]:
    """Releases held applications until a listing shows none, and returns their names."""
    released: list[str] = []
    last_error = ""
    for _ in range(_MAX_RELEASE_ROUNDS):
        await asyncio.sleep(_SETTLE_SECONDS)
        applications = await list_applications(client, None)
        if not (held := [application for application in applications if application.suspension.held_until is not None]):
            return released
        for application in held:
            name = f"{application.namespace}/{application.name}"
            try:
                await lift_hold(client, application, {names.ADMISSION: release_text(application, reason, time.time())})
                released.append(name)
            except TRANSIENT_ERRORS as error:
                last_error = f"{name}: {error}"
    raise InputError(f"{reason}, but some held applications could not be released. {last_error}")


async def _restore_resizes(session: Session) -> None:
    failures = []
    for entry in (await resizer.load_active(session.client, session.namespace or "")).values():
        try:
            await resizer.restore(session.client, entry, {})
        except TRANSIENT_ERRORS as error:
            failures.append(f"{entry.namespace}/{entry.pod}: {error}")
    if failures:
        raise InputError(f"the resizes for {counted(len(failures), 'executor')} could not be restored. {failures[0]}")


async def _remove_node_labels(client: KubeClient) -> list[str]:
    changed = []
    for node in await list_once(client, names.NODE, decoder_for(Node)):
        if labels := label_changes(node, (), ()):
            try:
                await client.merge(resource_path(names.NODE, name=node.metadata.name), {"metadata": {"labels": labels}})
                changed.append(node.metadata.name)
            except ApiError as error:
                if error.status != 404:
                    raise
    return changed
