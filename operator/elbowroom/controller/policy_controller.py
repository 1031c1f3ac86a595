"""Reconciles SparkPolicies: keeps the conditions and the cluster advice in their status current."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from elbowroom.api import names
from elbowroom.api.advice import ClusterAdvice
from elbowroom.api.meta import Condition, with_condition
from elbowroom.api.policy import PolicyStatus, SparkPolicy
from elbowroom.api.reasons import PolicyCondition, PolicyReason
from elbowroom.controller.context import Context
from elbowroom.controller.workqueue import RESYNC_POLLS, WorkQueue, run_periodically
from elbowroom.kube.client import resource_path
from elbowroom.kube.retry import suppress_errors
from elbowroom.kube.serving import run_until_first_exits
from elbowroom.kube.usage_records import UsageRecords, list_usage_records
from elbowroom.scheduling.placement.regression import scores_to_test
from elbowroom.scheduling.placement.rollout import label_refusal
from elbowroom.spark.eventlog.discovery import local_directory_of, readability_error

# Advice reads every diagnosis and profile, so it is limited to 1% of the time, and renewed rarely on a large cluster.
_ADVICE_DUTY_CYCLE = 0.01
_MAX_ADVICE_INTERVAL_SECONDS = 6 * 3600
_ADVICE_DELAY_PER_DIAGNOSIS = 0.01  # Seconds. A new leader of a large cluster first takes up its running attempts.
_VOLUME_TIMEOUT_SECONDS = 5
_VOLUME_THREAD = ThreadPoolExecutor(1, "volumes")  # A volume that hangs blocks only this thread.


def policy_conditions(
    policy: SparkPolicy,
    regression: str | None,
    refusal: str | None,
    volumes: list[str],
    volume_error: str | None,
    now: float,
) -> list[Condition]:
    """The conditions that a policy should have.

    `regression` says how steered runs fared worse than controls, and `refusal` why nodes cannot be labelled.
    """
    conditions = policy.status.conditions if policy.status else []

    def put(type_: PolicyCondition, is_true: bool, reason: PolicyReason, message: str) -> None:
        nonlocal conditions
        conditions = with_condition(conditions, type_, is_true, reason, message, now, policy.metadata.generation)

    def remove(type_: PolicyCondition) -> None:
        nonlocal conditions
        conditions = [condition for condition in conditions if condition.type != type_]

    put(PolicyCondition.READY, True, PolicyReason.IN_FORCE, f"the policy is active in {policy.spec.mode} mode")
    if label_refusal(policy) or not policy.is_steering_paused:  # A regression's pause lasts until the policy is edited.
        if regression:
            put(PolicyCondition.STEERING, False, PolicyReason.WORSE_THAN_CONTROLS, regression)
        elif refusal:
            put(PolicyCondition.STEERING, False, PolicyReason.CANNOT_LABEL_NODES, refusal)
        else:
            remove(PolicyCondition.STEERING)
    if not volumes:
        remove(PolicyCondition.LOG_VOLUMES)
    elif volume_error:
        put(PolicyCondition.LOG_VOLUMES, False, PolicyReason.UNREADABLE, volume_error)
    else:
        put(PolicyCondition.LOG_VOLUMES, True, PolicyReason.READABLE, f"the controller can read {', '.join(volumes)}")
    if contradiction := policy.spec.validation_error:
        put(
            PolicyCondition.TUNING,
            False,
            PolicyReason.CONTRADICTION,
            f"{contradiction}, so Elbowroom does not apply these settings",
        )
    else:
        remove(PolicyCondition.TUNING)
    return conditions


class PolicyReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("policy", self.reconcile, context.clock)
        self._advice_inputs: dict[str | None, object] = {}  # By policy uid: what its advice was last computed from.
        self._advice_seconds = 0.0  # How long the last renewal took.

    async def run(self) -> None:
        clock, interval = self._context.clock, RESYNC_POLLS * self._context.poll_seconds

        def advice_interval() -> float:
            return max(interval, min(self._advice_seconds / _ADVICE_DUTY_CYCLE, _MAX_ADVICE_INTERVAL_SECONDS))

        async def advise() -> None:
            await clock.sleep(len(self._context.diagnoses.values()) * _ADVICE_DELAY_PER_DIAGNOSIS)
            await run_periodically("advice", self.renew_advice, clock, advice_interval)

        self._context.state.policies.add_listener(lambda policy, _: self._queue.add(policy.metadata.name))
        await run_until_first_exits(
            self._queue.run(),
            run_periodically("policy", self.resync, clock, lambda: interval),
            advise(),
        )

    async def resync(self) -> None:
        for policy in self._context.state.policies.values():
            self._queue.add(policy.metadata.name)

    async def reconcile(self, name: str) -> None:
        context = self._context
        if not (policy := context.state.policies.get(name)):
            return
        scores = scores_to_test(policy, context.diagnoses.values()) if policy.is_steering else None
        regression = await context.worker.call("check_steering", scores) if scores and scores.are_suspect else None
        volumes = sorted({*filter(None, map(local_directory_of, policy.spec.event_logs.allowed_locations))})
        refusal = await context.label_probe.refusal() if policy.spec.steers else None
        volume_error = await _volume_error(volumes)
        conditions = policy_conditions(policy, regression, refusal, volumes, volume_error, context.clock.now())
        if scores or conditions != (policy.status.conditions if policy.status else []):
            changed = PolicyStatus(conditions=conditions, rollout_test=scores.test if scores else None)
            status = changed.model_dump(mode="json", exclude_none=True)
            await context.cluster.merge(resource_path(names.SPARK_POLICY, None, name, "status"), {"status": status})

    async def renew_advice(self) -> None:
        """Recomputes the advice of each policy whose settings or finished runs have changed."""
        policies = {policy.metadata.uid: policy for policy in self._context.state.policies.values()}
        inputs = {uid: self._advice_inputs_of(policy) for uid, policy in policies.items()}
        self._advice_inputs = {uid: known for uid, known in self._advice_inputs.items() if inputs.get(uid) == known}
        self._advice_seconds = 0
        if outdated := [uid for uid in policies if uid not in self._advice_inputs]:
            await self._context.poll_queue.wait_for_turn()
            started = self._context.clock.now()
            try:
                records = await list_usage_records(self._context.cluster, None, from_cache=True)
            finally:  # A list that failed after a long time must not be repeated at once.
                self._advice_seconds = self._context.clock.now() - started
            for uid in outdated:
                with suppress_errors("advice", f"renew the advice of SparkPolicy {policies[uid].metadata.name}"):
                    await self._write_advice(policies[uid], records)
                    self._advice_inputs[uid] = inputs[uid]

    async def _write_advice(self, policy: SparkPolicy, records: UsageRecords) -> None:
        name, kind = policy.metadata.name, names.SPARK_POLICY
        advice: ClusterAdvice
        advice, seconds = await self._context.worker.call("compute_advice", records, name, policy.spec)
        self._advice_seconds += seconds
        if advice != (policy.status and policy.status.advice):
            status = {"advice": advice.model_dump(mode="json", exclude_none=True)}
            body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "status": status}
            await self._context.cluster.apply(resource_path(kind, None, name, "status"), body)

    def _advice_inputs_of(self, policy: SparkPolicy) -> object:
        statuses = (diagnosis.status for diagnosis in self._context.diagnoses.values())
        ends = [status.ended for status in statuses if status.ended and status.policy == policy.metadata.name]
        return policy.spec.advice, len(ends), max(ends, default=None)


async def _volume_error(directories: list[str]) -> str | None:
    """Why the first unreadable directory cannot be read, or None if all can."""
    for directory in directories:
        try:
            async with asyncio.timeout(_VOLUME_TIMEOUT_SECONDS):
                if error := await asyncio.wrap_future(_VOLUME_THREAD.submit(readability_error, directory)):
                    return error
        except TimeoutError:
            return f"{directory} did not respond within {_VOLUME_TIMEOUT_SECONDS}s"
    return None
