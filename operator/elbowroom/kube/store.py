"""Reads and writes Elbowroom's own custom resources."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import ValidationError

from elbowroom.api import names
from elbowroom.api.meta import CustomResource, ObjectMeta, kubernetes_time
from elbowroom.api.profile import ProfileSpec, ProfileStatus, SparkProfile
from elbowroom.errors import InputError
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.retry import Backoff

R = TypeVar("R", bound=CustomResource)

_MAX_CONFLICT_RETRIES = 20


async def load(cluster: KubeClient, model: type[R], namespace: str, name: str) -> R | None:
    """Returns the resource, or None if it does not exist. Raises InputError if it does not match its schema."""
    body = await cluster.find(resource_path(model.KIND, namespace, name))
    try:
        return model.model_validate_json(body) if body else None
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{model.KIND.kind} {namespace}/{name} is invalid at {where}; fix or delete it") from None


async def save(cluster: KubeClient, resource: R) -> R:
    """Creates the resource, or replaces the version that was read. Raises ApiError 409 if it has changed since."""
    metadata, kind = resource.metadata, resource.KIND
    if metadata.resource_version:
        body = await cluster.replace(resource_path(kind, metadata.namespace, metadata.name), resource.manifest())
    else:
        body = await cluster.create(resource_path(kind, metadata.namespace), resource.manifest())
    return resource.model_validate_json(body)


async def update_profile(
    cluster: KubeClient,
    namespace: str,
    job: str,
    change: Callable[[ProfileStatus], Awaitable[ProfileStatus]],
    now: float,
) -> bool:
    """Applies `change` to a job's SparkProfile, retrying on a conflict. Returns whether anything changed."""
    name = names.profile_name(job)
    blank = SparkProfile(
        metadata=ObjectMeta(name=name, namespace=namespace), spec=ProfileSpec(job=job[: names.MAX_JOB_NAME_LENGTH])
    )
    backoff = Backoff(initial=0.02, maximum=0.25, factor=1.3, jitter=2)
    while True:
        profile = await load(cluster, SparkProfile, namespace, name) or blank
        if (after := await change(profile.status)) == profile.status:
            return False
        status = after.model_copy(update={"updated": kubernetes_time(now)})
        try:
            await save(cluster, profile.model_copy(update={"status": status}))
        except ApiError as error:
            if error.status != 409 or backoff.failures == _MAX_CONFLICT_RETRIES:
                raise
            await asyncio.sleep(backoff.next_delay())
        else:
            return True


async def delete(cluster: KubeClient, path: str) -> None:
    """Deletes a resource, unless it is gone already."""
    try:
        await cluster.delete(path)
    except ApiError as error:
        if error.status != 404:
            raise
