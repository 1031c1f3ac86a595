"""Writes each SparkPolicy's conditions."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from elbowroom.api import names
from elbowroom.api.meta import with_condition
from elbowroom.api.policy import LOG_VOLUMES_CONDITION, STEERING_CONDITION, TUNING_CONDITION, PolicyStatus, SparkPolicy
from elbowroom.controller.context import Context
from elbowroom.kube.client import TRANSIENT_ERRORS, resource_path
from elbowroom.kube.usage_records import list_usage_records
from elbowroom.scheduling.placement.rollout import steering_regression
from elbowroom.spark.eventlog.discovery import local_directory_of, readability_error
from elbowroom.tuning.cluster.advice import advice_for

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
            resource_path(names.SPARK_POLICY, None, policy.metadata.name, "status"), {"status": status}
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


# MERGED: Keeps the advice in each SparkPolicy's status.

MOST_LISTED = 10
LEAST_POLLS = 12
_REST_FOR_EACH_SECOND = 100  # It reads every diagnosis and profile, so a large cluster's advice is renewed seldom.

logger = logging.getLogger(__name__)


class Adviser:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._advised_on: dict[str | None, object] = {}  # By policy uid.

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                await self._renew()
            except TRANSIENT_ERRORS as error:
                logger.warning("advising: %r", error)
            except Exception:
                logger.exception("advising")
            rest = _REST_FOR_EACH_SECOND * (time.monotonic() - began)
            await asyncio.sleep(max(LEAST_POLLS * self._context.poll_seconds, min(rest, 6 * 3600)))

    async def _renew(self) -> None:
        policies = list(self._context.state.policies.values())
        grounds = {policy.metadata.uid: self._grounds_of(policy) for policy in policies}
        if outdated := [one for one in policies if self._advised_on.get(one.metadata.uid) != grounds[one.metadata.uid]]:
            records = await list_usage_records(self._context.cluster, None)
            for policy in outdated:
                name, kind = policy.metadata.name, names.SPARK_POLICY
                advice = await asyncio.to_thread(advice_for, records.workload(name), policy.spec.advice)
                if (advice := advice.truncated(MOST_LISTED)) != (policy.status and policy.status.advice):
                    status = {"advice": advice.model_dump(mode="json", exclude_none=True)}
                    body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}}
                    await self._context.cluster.apply(
                        resource_path(kind, None, name, "status"), body | {"status": status}
                    )
        self._advised_on = grounds

    def _grounds_of(self, policy: SparkPolicy) -> object:
        statuses = (one.status for one in self._context.diagnoses.values())
        ends = [one.ended for one in statuses if one.ended and one.policy == policy.metadata.name]
        return policy.spec.advice, len(ends), max(ends, default=None)
