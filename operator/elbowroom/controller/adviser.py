"""Keeps the advice in each SparkPolicy's status."""

import asyncio
import logging
import time

from elbowroom.api import names
from elbowroom.api.policy import SparkPolicy
from elbowroom.controller.context import Context
from elbowroom.kube.client import TROUBLE, path_of
from elbowroom.kube.workloads import gather_records
from elbowroom.tuning.cluster.advice import advice_for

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
            except TROUBLE as error:
                logger.warning("advising: %r", error)
            except Exception:
                logger.exception("advising")
            rest = _REST_FOR_EACH_SECOND * (time.monotonic() - began)
            await asyncio.sleep(max(LEAST_POLLS * self._context.poll_seconds, min(rest, 6 * 3600)))

    async def _renew(self) -> None:
        policies = list(self._context.state.policies.values())
        grounds = {policy.metadata.uid: self._grounds_of(policy) for policy in policies}
        if outdated := [one for one in policies if self._advised_on.get(one.metadata.uid) != grounds[one.metadata.uid]]:
            records = await gather_records(self._context.cluster, None)
            for policy in outdated:
                name, kind = policy.metadata.name, names.SPARK_POLICY
                advice = await asyncio.to_thread(advice_for, records.workload(name), policy.spec.advice)
                if (advice := advice.truncated(MOST_LISTED)) != (policy.status and policy.status.advice):
                    status = {"advice": advice.model_dump(mode="json", exclude_none=True)}
                    body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}}
                    await self._context.cluster.apply(path_of(kind, None, name, "status"), body | {"status": status})
        self._advised_on = grounds

    def _grounds_of(self, policy: SparkPolicy) -> object:
        statuses = (one.status for one in self._context.diagnoses.values())
        ends = [one.ended for one in statuses if one.ended and one.policy == policy.metadata.name]
        return policy.spec.advice, len(ends), max(ends, default=None)
