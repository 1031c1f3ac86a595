"""Writes each SparkPolicy's conditions."""

import time

from elbowroom.api import names
from elbowroom.api.policy import STEERING, PolicyStatus, SparkPolicy
from elbowroom.api.resource import with_condition
from elbowroom.controller.context import Context
from elbowroom.kube.client import path_of
from elbowroom.place.rollout import why_steering_should_pause


async def update_status(context: Context, policy: SparkPolicy) -> None:
    before, now, generation = policy.status.conditions if policy.status else [], time.time(), policy.metadata.generation
    after = with_condition(before, "Ready", True, "InForce", f"in force, in mode {policy.spec.mode}", now, generation)
    if not policy.has_paused_itself:
        after = [one for one in after if one.type != STEERING]
        if policy.spec.steers and (why := why_steering_should_pause(policy, context.diagnoses.values())):
            after = with_condition(after, STEERING, False, "WorseThanControls", why, now, generation)
    if after != before:
        status = PolicyStatus(conditions=after).model_dump(mode="json")
        await context.cluster.merge(path_of(names.POLICY, None, policy.metadata.name, "status"), {"status": status})
