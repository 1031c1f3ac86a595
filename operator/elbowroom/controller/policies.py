"""Writes each SparkPolicy's conditions."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from elbowroom.api import names
from elbowroom.api.meta import with_condition
from elbowroom.api.policy import LOG_VOLUMES_CONDITION, STEERING_CONDITION, TUNING_CONDITION, PolicyStatus, SparkPolicy
from elbowroom.controller.context import Context
from elbowroom.kube.client import path_of
from elbowroom.scheduling.placement.rollout import steering_regression
from elbowroom.spark.eventlog.discovery import local_directory_of, readability_error

_PATIENCE_SECONDS = 5
_VOLUME_THREAD = ThreadPoolExecutor(1, "volumes")  # A volume that hangs keeps this one thread, and no other.


async def update_status(context: Context, policy: SparkPolicy) -> None:
    before, now, generation = policy.status.conditions if policy.status else [], time.time(), policy.metadata.generation
    after = with_condition(before, "Ready", True, "InForce", f"in force, in mode {policy.spec.mode}", now, generation)
    if not policy.is_steering_paused:
        after = [one for one in after if one.type != STEERING_CONDITION]
        if policy.spec.steers and (why := steering_regression(policy, context.diagnoses.values())):
            after = with_condition(after, STEERING_CONDITION, False, "WorseThanControls", why, now, generation)
    if folders := sorted({*filter(None, map(local_directory_of, policy.spec.event_logs.allowed_locations))}):
        trouble = await _volume_trouble(folders)
        reason, message = ("Unreadable", trouble) if trouble else ("Readable", f"can read {', '.join(folders)}")
        after = with_condition(after, LOG_VOLUMES_CONDITION, not trouble, reason, message, now, generation)
    else:
        after = [one for one in after if one.type != LOG_VOLUMES_CONDITION]
    if contradiction := policy.spec.validation_error:
        after = with_condition(
            after, TUNING_CONDITION, False, "Contradiction", f"{contradiction}; that is not applied", now, generation
        )
    else:
        after = [one for one in after if one.type != TUNING_CONDITION]
    if after != before:
        status = PolicyStatus(conditions=after).model_dump(mode="json", include={"conditions"})
        await context.cluster.merge(
            path_of(names.SPARK_POLICY, None, policy.metadata.name, "status"), {"status": status}
        )


async def _volume_trouble(folders: list[str]) -> str | None:
    for folder in folders:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                if why := await asyncio.wrap_future(_VOLUME_THREAD.submit(readability_error, folder)):
                    return why
        except TimeoutError:
            return f"{folder}: no answer within {_PATIENCE_SECONDS}s"
    return None
