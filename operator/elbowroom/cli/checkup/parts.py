"""Whether the controller and the webhook are at work, and what the pause and the policies let them do."""

from elbowroom.api import names
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.policy import STEERING_CONDITION, SparkPolicy
from elbowroom.cli.checkup.seen import Deployment, Result, Seen, Status, Unseen
from elbowroom.kube.webhook_config import WebhookConfiguration
from elbowroom.units import format_duration

_REINSTALL = "Run `helm upgrade` with Elbowroom's chart, which restores it."


def check_controller(seen: Seen) -> Result:
    deployment, heartbeat = seen.controller, seen.heartbeat
    advice = f"See {seen.logs_command('controller')}, and its pod's Events. Jobs run on, but are not diagnosed."
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        return Result(Status.FAILED, f"it has {deployment.readiness}", advice)
    if isinstance(heartbeat, Unseen):
        return heartbeat.result
    if heartbeat is None or heartbeat.spec.renew_time is None:
        if deployment is None:
            message = f"it is not installed in the namespace {seen.namespace}"
            return Result(Status.FAILED, message, "Install the chart, or name Elbowroom's own namespace with -n.")
        return Result(Status.FAILED, "it has never reported", advice)
    message = f"it last reported {format_duration(max(0, seen.now - heartbeat.spec.renew_time.timestamp()))} ago"
    if heartbeat.is_fresh(seen.now):
        return Result(Status.OK, message)
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {seen.namespace} scale deployment/elbowroom-controller --replicas=1`."
    return Result(Status.FAILED, message, advice)


def check_webhook(seen: Seen) -> Result:
    """It fails open, so only its mark on a dry run shows that the API server reaches it."""
    if absent := [name for name, hook in seen.hooks.items() if _is_absent(hook)]:
        return Result(Status.FAILED, f"there is no MutatingWebhookConfiguration {' or '.join(absent)}", _REINSTALL)
    if pathless := [name for name, hook in seen.hooks.items() if _lacks_secret_path(hook)]:
        message = f"there is no secret path in {' or '.join(pathless)}, so the webhook refuses the API server's reviews"
        advice = (
            f"The controller sets the path: see {seen.logs_command('controller')}. Check that it is as new as the "
            "chart, and that no sync replaces the configuration. Until then, objects are admitted unchanged."
        )
        return Result(Status.FAILED, message, advice)
    deployment, probe = seen.webhook, seen.probe
    if not isinstance(probe, Unseen) and probe.is_answered:
        return _answering(seen, f"it answered a dry run of a SparkApplication in {probe.namespace}")
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        advice = f"See {seen.logs_command('webhook')}, and its pods' Events. Jobs are admitted unchanged."
        return Result(Status.FAILED, f"it has {deployment.readiness}", advice)
    if isinstance(probe, Unseen):
        advice = "Name a namespace in which you may create SparkApplications with --job-namespace."
        return Result(Status.UNKNOWN, f"no dry run could be made: {probe.why}", advice)
    message = f"a dry run of a SparkApplication in {probe.namespace} came back unchanged"
    if seen.is_paused is not False:
        why = "Elbowroom is paused" if seen.is_paused is True else "Elbowroom is paused, which is not known"
        return Result(Status.UNKNOWN, f"{message}, as it also does when {why}")
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {seen.namespace} scale deployment/elbowroom-webhook --replicas=2`."
    else:
        advice = (
            "Let the API server through firewalls and NetworkPolicies to port 8443 of the webhook's pods, and check "
            f"that the caBundle of {APPLICATION_WEBHOOK} is the ca.crt of the webhook's Secret. Pods that are older "
            "than the chart do not serve the secret path."
        )
    return Result(Status.FAILED, f"{message}: the API server does not reach it, and admits jobs without it", advice)


def _is_absent(hook: WebhookConfiguration | Unseen | None) -> bool:
    return hook is None or (isinstance(hook, WebhookConfiguration) and not hook.webhooks)


def _lacks_secret_path(hook: WebhookConfiguration | Unseen | None) -> bool:
    return isinstance(hook, WebhookConfiguration) and len(hook.secret_paths) < len(hook.webhooks)


def _answering(seen: Seen, message: str) -> Result:
    hooks = [one.webhooks[0].client_config for one in seen.hooks.values() if isinstance(one, WebhookConfiguration)]
    if hooks and any(one.server != hooks[0].server for one in hooks):
        message += f", but {EXECUTOR_WEBHOOK} has another address or caBundle, so executors may not be steered"
        return Result(Status.FAILED, message, _REINSTALL)
    if isinstance(seen.webhook, Deployment) and seen.webhook.status.ready_replicas < seen.webhook.spec.replicas:
        advice = f"See `kubectl -n {seen.namespace} describe pods -l app.kubernetes.io/component=webhook`."
        return Result(Status.WARNING, f"{message}, but has {seen.webhook.readiness}", advice)
    return Result(Status.OK, message)


def check_pause(seen: Seen) -> Result:
    if isinstance(seen.is_paused, Unseen):
        return seen.is_paused.result
    if seen.is_paused:
        message = f"paused by the ConfigMap {names.PAUSE_CONFIG_MAP}: nothing is annotated, steered, moved or held"
        return Result(Status.WARNING, message, f"Run `elbowroom resume -n {seen.namespace}`.")
    if seen.controller is None and seen.heartbeat is None:
        return Result(Status.UNKNOWN, f"Elbowroom is not in the namespace {seen.namespace}")
    return Result(Status.OK, "not paused")


def check_policies(seen: Seen) -> Result:
    policies = seen.policies
    if isinstance(policies, Unseen):
        return policies.result
    if not policies:
        message = "there is no SparkPolicy, so jobs are only observed, and no event log is read"
        return Result(Status.WARNING, message, "Name your event logs' location in examples/policy.yaml, and apply it.")
    if unread := [one.metadata.name for one in policies if not _is_in_force(one)]:
        message = f"the controller has not read the latest change to {', '.join(unread)}"
        return Result(Status.WARNING, message, f"If that lasts, see {seen.logs_command('controller')}.")
    for policy in policies:
        if policy.is_steering_paused and policy.status:
            why = next(one.message for one in policy.status.conditions if one.type == STEERING_CONDITION)
            message = f"{policy.metadata.name} has stopped steering: {why}"
            return Result(Status.WARNING, message, "Any change to its spec resumes steering.")
    return Result(Status.OK, "in force: " + ", ".join(f"{one.metadata.name} ({one.spec.mode})" for one in policies))


def _is_in_force(policy: SparkPolicy) -> bool:
    conditions = policy.status.conditions if policy.status else []
    wanted = "Ready", "True", policy.metadata.generation
    return any((one.type, one.status, one.observed_generation) == wanted for one in conditions)
