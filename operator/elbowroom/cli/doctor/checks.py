"""Every check, in the order in which to mend them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.crds import crd_files
from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.node_load import Heartbeat
from elbowroom.api.policy import LOG_VOLUMES_CONDITION, STEERING_CONDITION, SparkPolicy
from elbowroom.api.summaries import ConditionSummary, DiagnosisSummary
from elbowroom.cli.doctor.installation import OWN_KINDS, CheckResult, CheckStatus, Deployment, Installation, Unavailable
from elbowroom.kube.webhook_config import WebhookConfiguration
from elbowroom.text import counted
from elbowroom.units import format_duration

# MERGED: Whether Elbowroom's CRDs, and the Spark operator with its own, are there and new enough.


_FIRST_WITH_SUSPEND = (2, 4, 0)
_APPLY = "Run `kubectl apply --server-side --force-conflicts -f crds/`."
_VERSION = re.compile(r"(?:v1beta\d-|v)?(\d{1,3})\.(\d{1,3})\.(\d{1,3})")  # Also as in v1beta2-1.6.2-3.5.0.


def check_crds(seen: Installation) -> CheckResult:
    served = seen.served[names.SPARK_POLICY.api_version]
    if isinstance(served, Unavailable):
        return served.result
    if missing := [kind.kind for kind in OWN_KINDS if kind.plural not in served]:
        advice = _APPLY if len(missing) < len(OWN_KINDS) else "Install the chart, or choose a cluster with --context."
        return CheckResult(CheckStatus.FAILED, f"the cluster has no {', '.join(missing)}", advice)
    lacking = []
    for wanted in map(yaml.safe_load, crd_files().values()):
        installed = seen.definitions[wanted["metadata"]["name"]]
        if isinstance(installed, Unavailable):
            return CheckResult(CheckStatus.UNKNOWN, f"all three are served, but may be out of date: {installed.why}")
        absent = sorted(_fields(wanted) - _fields(installed or {}))
        lacking += [wanted["spec"]["names"]["kind"] + field for field in absent]
    if lacking:
        message = f"they lack {counted(len(lacking), 'field')} of this version, such as {lacking[0]}"
        return CheckResult(
            CheckStatus.WARNING, f"{message}, which the API server drops", f"Helm does not upgrade CRDs. {_APPLY}"
        )
    return CheckResult(CheckStatus.OK, "all three are served, with every field of this version")


def check_spark_operator(seen: Installation) -> CheckResult:
    served = seen.served[names.KUBEFLOW_APPLICATION.api_version]
    if isinstance(served, Unavailable):
        return served.result
    if names.KUBEFLOW_APPLICATION.plural not in served:
        apaches = names.APACHE_APPLICATION
        if isinstance(found := seen.served[apaches.api_version], list) and apaches.plural in found:
            return CheckResult(
                CheckStatus.OK, "Apache's SparkApplication is served. It has no spec.suspend, so nothing is held"
            )
        message = (
            f"the cluster has no SparkApplication of {names.KUBEFLOW_APPLICATION.api_version} or {apaches.api_version}"
        )
        return CheckResult(
            CheckStatus.FAILED, message, "Install Kubeflow's Spark operator, 2.4.0 or later, or Apache's."
        )
    definition = seen.definitions[kubeflow.CRD_NAME]
    has_suspend = None
    if isinstance(definition, dict):
        has_suspend = kubeflow.decode_crd(msgspec.json.encode(definition)).has_suspend
    operators = seen.spark_operators
    if isinstance(operators, Unavailable) or not operators:
        why = operators.why if isinstance(operators, Unavailable) else "no Deployment has its image or its labels"
        if has_suspend is False:
            return _too_old(f"its CRD is older than 2.4.0, and its own version is not known: {why}")
        return CheckResult(CheckStatus.UNKNOWN, f"its CRD is served, but whether it runs is not known: {why}")
    results = [_judge_operator(one, has_suspend) for one in operators]
    order = (CheckStatus.WARNING, CheckStatus.OK, CheckStatus.UNKNOWN, CheckStatus.FAILED)  # One that runs is enough.
    return min(results, key=lambda result: order.index(result.status))


def _judge_operator(deployment: Deployment, has_suspend: bool | None) -> CheckResult:
    metadata = deployment.metadata
    tag = deployment.container.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    match = _VERSION.match(tag) or _VERSION.match(metadata.labels.get("app.kubernetes.io/version", ""))
    where = f"{metadata.namespace}/{metadata.name}"
    if not deployment.status.ready_replicas:
        advice = f"No job starts until it runs: see `kubectl -n {metadata.namespace} describe deploy {metadata.name}`."
        return CheckResult(CheckStatus.FAILED, f"{where} has {deployment.readiness}", advice)
    if not match:
        said = f"{where} runs, but neither its image's tag nor its labels give a version"
        return (
            _too_old(f"{said}. Its CRD is older than 2.4.0")
            if has_suspend is False
            else CheckResult(CheckStatus.UNKNOWN, said)
        )
    said = f"{where} runs version {'.'.join(match.groups())}"
    if tuple(map(int, match.groups())) < _FIRST_WITH_SUSPEND:
        return _too_old(said)
    if has_suspend is False:
        message = f"{said}, but its CRD is older and has no spec.suspend, so nothing can be held"
        return CheckResult(
            CheckStatus.WARNING, message, "Helm does not upgrade CRDs: apply those of the Spark operator's chart."
        )
    return CheckResult(CheckStatus.OK, said)


def _too_old(said: str) -> CheckResult:
    message = f"{said}. Before 2.4.0 there is no spec.suspend, so nothing can be held"
    return CheckResult(CheckStatus.WARNING, message, "To use Hold rules, upgrade it and its CRDs to 2.4.0 or later.")


def _fields(definition: Mapping[str, Any]) -> set[str]:
    versions = (one for one in definition.get("spec", {}).get("versions", []) if one["name"] == names.VERSION)
    return {path for one in versions for path in _paths(one.get("schema", {}).get("openAPIV3Schema", {}), "")}


def _paths(schema: Mapping[str, Any], path: str) -> Iterator[str]:
    yield path
    for name, inner in schema.get("properties", {}).items():
        yield from _paths(inner, f"{path}.{name}")
    if "items" in schema:
        yield from _paths(schema["items"], path)


# MERGED: Whether the controller and the webhook are at work, and what the pause and the policies let them do.

_REINSTALL = "Run `helm upgrade` with Elbowroom's chart, which restores it."


def check_controller(seen: Installation) -> CheckResult:
    deployment, heartbeat = seen.controller, seen.heartbeat
    advice = f"See {seen.logs_command('controller')}, and its pod's Events. Jobs run on, but are not diagnosed."
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        return CheckResult(CheckStatus.FAILED, f"it has {deployment.readiness}", advice)
    if isinstance(heartbeat, Unavailable):
        return heartbeat.result
    if heartbeat is None or heartbeat.spec.renew_time is None:
        if deployment is None:
            message = f"it is not installed in the namespace {seen.namespace}"
            return CheckResult(
                CheckStatus.FAILED, message, "Install the chart, or name Elbowroom's own namespace with -n."
            )
        return CheckResult(CheckStatus.FAILED, "it has never reported", advice)
    message = f"it last reported {format_duration(max(0, seen.now - heartbeat.spec.renew_time.timestamp()))} ago"
    if heartbeat.is_fresh(seen.now):
        return CheckResult(CheckStatus.OK, message)
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {seen.namespace} scale deployment/elbowroom-controller --replicas=1`."
    return CheckResult(CheckStatus.FAILED, message, advice)


def check_webhook(seen: Installation) -> CheckResult:
    """It fails open, so only its mark on a dry run shows that the API server reaches it."""
    if absent := [name for name, hook in seen.hooks.items() if _is_absent(hook)]:
        return CheckResult(
            CheckStatus.FAILED, f"there is no MutatingWebhookConfiguration {' or '.join(absent)}", _REINSTALL
        )
    if pathless := [name for name, hook in seen.hooks.items() if _lacks_secret_path(hook)]:
        message = f"there is no secret path in {' or '.join(pathless)}, so the webhook refuses the API server's reviews"
        advice = (
            f"The controller sets the path: see {seen.logs_command('controller')}. Check that it is as new as the "
            "chart, and that no sync replaces the configuration. Until then, objects are admitted unchanged."
        )
        return CheckResult(CheckStatus.FAILED, message, advice)
    deployment, probe = seen.webhook, seen.probe
    if not isinstance(probe, Unavailable) and probe.is_answered:
        return _answering(seen, f"it answered a dry run of a SparkApplication in {probe.namespace}")
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        advice = f"See {seen.logs_command('webhook')}, and its pods' Events. Jobs are admitted unchanged."
        return CheckResult(CheckStatus.FAILED, f"it has {deployment.readiness}", advice)
    if isinstance(probe, Unavailable):
        advice = "Name a namespace in which you may create SparkApplications with --job-namespace."
        return CheckResult(CheckStatus.UNKNOWN, f"no dry run could be made: {probe.why}", advice)
    message = f"a dry run of a SparkApplication in {probe.namespace} came back unchanged"
    if seen.is_paused is not False:
        why = "Elbowroom is paused" if seen.is_paused is True else "Elbowroom is paused, which is not known"
        return CheckResult(CheckStatus.UNKNOWN, f"{message}, as it also does when {why}")
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {seen.namespace} scale deployment/elbowroom-webhook --replicas=2`."
    else:
        advice = (
            "Let the API server through firewalls and NetworkPolicies to port 8443 of the webhook's pods, and check "
            f"that the caBundle of {APPLICATION_WEBHOOK} is the ca.crt of the webhook's Secret. Pods that are older "
            "than the chart do not serve the secret path."
        )
    return CheckResult(
        CheckStatus.FAILED, f"{message}: the API server does not reach it, and admits jobs without it", advice
    )


def _is_absent(hook: WebhookConfiguration | Unavailable | None) -> bool:
    return hook is None or (isinstance(hook, WebhookConfiguration) and not hook.webhooks)


def _lacks_secret_path(hook: WebhookConfiguration | Unavailable | None) -> bool:
    return isinstance(hook, WebhookConfiguration) and len(hook.secret_paths) < len(hook.webhooks)


def _answering(seen: Installation, message: str) -> CheckResult:
    hooks = [one.webhooks[0].client_config for one in seen.hooks.values() if isinstance(one, WebhookConfiguration)]
    if hooks and any(one.server != hooks[0].server for one in hooks):
        message += f", but {EXECUTOR_WEBHOOK} has another address or caBundle, so executors may not be steered"
        return CheckResult(CheckStatus.FAILED, message, _REINSTALL)
    if isinstance(seen.webhook, Deployment) and seen.webhook.status.ready_replicas < seen.webhook.spec.replicas:
        advice = f"See `kubectl -n {seen.namespace} describe pods -l app.kubernetes.io/component=webhook`."
        return CheckResult(CheckStatus.WARNING, f"{message}, but has {seen.webhook.readiness}", advice)
    return CheckResult(CheckStatus.OK, message)


def check_pause(seen: Installation) -> CheckResult:
    if isinstance(seen.is_paused, Unavailable):
        return seen.is_paused.result
    if seen.is_paused:
        message = f"paused by the ConfigMap {names.PAUSE_CONFIG_MAP}: nothing is annotated, steered, moved or held"
        return CheckResult(CheckStatus.WARNING, message, f"Run `elbowroom resume -n {seen.namespace}`.")
    if seen.controller is None and seen.heartbeat is None:
        return CheckResult(CheckStatus.UNKNOWN, f"Elbowroom is not in the namespace {seen.namespace}")
    return CheckResult(CheckStatus.OK, "not paused")


def check_policies(seen: Installation) -> CheckResult:
    policies = seen.policies
    if isinstance(policies, Unavailable):
        return policies.result
    if not policies:
        message = "there is no SparkPolicy, so jobs are only observed, and no event log is read"
        return CheckResult(
            CheckStatus.WARNING, message, "Name your event logs' location in examples/policy.yaml, and apply it."
        )
    if unread := [one.metadata.name for one in policies if not _is_in_force(one)]:
        message = f"the controller has not read the latest change to {', '.join(unread)}"
        return CheckResult(CheckStatus.WARNING, message, f"If that lasts, see {seen.logs_command('controller')}.")
    for policy in policies:
        if policy.is_steering_paused and policy.status:
            why = next(one.message for one in policy.status.conditions if one.type == STEERING_CONDITION)
            message = f"{policy.metadata.name} has stopped steering: {why}"
            return CheckResult(CheckStatus.WARNING, message, "Any change to its spec resumes steering.")
    return CheckResult(
        CheckStatus.OK, "in force: " + ", ".join(f"{one.metadata.name} ({one.spec.mode})" for one in policies)
    )


def _is_in_force(policy: SparkPolicy) -> bool:
    conditions = policy.status.conditions if policy.status else []
    wanted = "Ready", "True", policy.metadata.generation
    return any((one.type, one.status, one.observed_generation) == wanted for one in conditions)


# MERGED: Whether the controller gets its evidence. Its own reports decide, since the user's rights and routes are not its.

_RECENT_SECONDS = 86400
_MAX_NAMED = 5
_BUCKET_ACCESS = "Give the controller an identity with serviceAccount.annotations, or keys with controller.env."
_VOLUME_ACCESS = (
    "Mount the volume at the drivers' path with controller.volumes and controller.volumeMounts, and put the logs' "
    "group in controller.supplementalGroups."
)
_KUBELET_ACCESS = (
    "The controller needs a route to the kubelets' port, and the cluster's CA must have signed their certificates. "
    "Otherwise choose another controller.kubeletAccess."
)

_Report = tuple[DiagnosisSummary, ConditionSummary]


def check_event_logs(seen: Installation) -> CheckResult:
    policies = [] if isinstance(seen.policies, Unavailable) else seen.policies
    if not isinstance(seen.policies, Unavailable) and not any(
        one.spec.event_logs.allowed_locations for one in policies
    ):
        message = "no SparkPolicy allows a location, so no log is read and no runtime is learned"
        return CheckResult(
            CheckStatus.WARNING, message, "List where jobs write them under spec.eventLogs.allowedLocations."
        )
    volumes = [
        (policy.metadata.name, one)
        for policy in policies
        for one in (policy.status.conditions if policy.status else [])
        if (one.type, one.observed_generation) == (LOG_VOLUMES_CONDITION, policy.metadata.generation)
    ]
    if closed := [f"{one.message} (in the policy {name})" for name, one in volumes if one.status == "False"]:
        return CheckResult(CheckStatus.FAILED, f"the controller cannot read {closed[0]}", _VOLUME_ACCESS)
    if result := _judge_runs_logs(seen):
        return result
    if volumes:
        return CheckResult(CheckStatus.OK, f"the controller {volumes[0][1].message}; no run has ended yet")
    return CheckResult(CheckStatus.UNKNOWN, "no run has ended yet, so the controller has not tried to read one")


def _judge_runs_logs(seen: Installation) -> CheckResult | None:
    if isinstance(seen.diagnoses, Unavailable):
        return seen.diagnoses.result
    # A driver that failed may never have written a log.
    telling = (
        (brief, log)
        for brief, log in _reports(seen.diagnoses, "EventLog")
        if log.reason != "NeverStarted" and (log.reason != "NotFound" or brief.status.phase is DiagnosisPhase.COMPLETED)
    )
    latest = _latest(telling, lambda brief: brief.spec.event_log_directory)
    if broken := [one for one in latest if one[1].reason in ("Unreadable", "NotFound", "TooSlow", "TooLarge")]:
        is_volume = (broken[0][0].spec.event_log_directory or "").lower().startswith(("/", "file:"))
        advice = _VOLUME_ACCESS if is_volume else _BUCKET_ACCESS
        return CheckResult(
            CheckStatus.FAILED, _describe(broken[0], seen.now), f"{advice} The next run there checks it again."
        )
    read = [brief for brief, log in latest if log.status == "True"]
    if barred := [one for one in latest if one[1].reason == "NotAllowed"]:
        advice = "Add it to the policy that covers that application. The next run there checks it again."
        return CheckResult(CheckStatus.WARNING if read else CheckStatus.FAILED, _describe(barred[0], seen.now), advice)
    if read:
        places = _abbreviate([brief.spec.event_log_directory or "" for brief in read])
        return CheckResult(CheckStatus.OK, f"the controller read the latest log under {places}")
    if latest:
        advice = "Set spark.eventLog.enabled and spark.eventLog.dir in the jobs' sparkConf."
        return CheckResult(CheckStatus.WARNING, _describe(latest[0], seen.now), advice)
    return None


def check_node_statistics(seen: Installation) -> CheckResult:
    for part in (seen.heartbeat, seen.load):
        if isinstance(part, Unavailable):
            return part.result
    is_vouched_for = isinstance(seen.heartbeat, Heartbeat) and seen.heartbeat.is_fresh(seen.now)
    if not is_vouched_for or seen.load is None or isinstance(seen.load, Unavailable):
        return CheckResult(CheckStatus.UNKNOWN, "the controller, which reads them, is not reporting")
    if isinstance(seen.controller, Deployment) and "--kubelet-access=off" in seen.controller.container.args:
        message = "they are turned off: there is no risk rating, steering or move, and no neighbour is named"
        return CheckResult(CheckStatus.WARNING, message, "Set controller.kubeletAccess to direct.")
    if not (nodes := seen.load.load.nodes):
        return CheckResult(CheckStatus.UNKNOWN, "the cluster has no nodes")
    if not (silent := sorted(name for name, load in nodes.items() if not load.usage_by_resource)):
        return CheckResult(CheckStatus.OK, f"fresh from {len(nodes)} of {counted(len(nodes), 'node')}")
    message = f"none from {len(silent)} of {counted(len(nodes), 'node')}: {_abbreviate(silent)}"
    advice = f"{seen.logs_command('controller')} says why. {_KUBELET_ACCESS}"
    return CheckResult(CheckStatus.FAILED if len(silent) == len(nodes) else CheckStatus.WARNING, message, advice)


def check_drivers(seen: Installation) -> CheckResult:
    if isinstance(seen.diagnoses, Unavailable):
        return seen.diagnoses.result
    # A driver stops answering as it ends, so one that was read speaks for its whole namespace.
    reports = _recent(_reports(seen.diagnoses, "LiveMetrics"))
    reached = {brief.metadata.namespace for brief, live in reports if live.status == "True"}
    if unreached := [one for one in reports if one[0].metadata.namespace not in reached]:
        advice = "Leave the Spark UI on, and let the controller through NetworkPolicies to its port, 4040 by default."
        return CheckResult(CheckStatus.WARNING, _describe(unreached[0], seen.now), advice)
    if reached:
        return CheckResult(CheckStatus.OK, f"the controller has read running drivers in {_abbreviate(sorted(reached))}")
    return CheckResult(CheckStatus.UNKNOWN, "no driver has been seen running yet")


def _reports(briefs: Iterable[DiagnosisSummary], type_: str) -> list[_Report]:
    return [(brief, condition) for brief in briefs if (condition := brief.condition(type_))]


def _recent(reports: Iterable[_Report]) -> list[_Report]:
    """Latest first, back to a day before the latest: a place that is no longer used stops counting."""
    ordered = sorted(reports, key=lambda one: one[0].recency, reverse=True)
    return [one for one in ordered if ordered[0][0].began - one[0].began <= _RECENT_SECONDS]


def _latest(reports: Iterable[_Report], place_of: Callable[[DiagnosisSummary], str | None]) -> list[_Report]:
    by_place: dict[str | None, _Report] = {}
    for report in _recent(reports):
        by_place.setdefault(place_of(report[0]), report)
    return list(by_place.values())


def _describe(report: _Report, now: float) -> str:
    brief, condition = report
    age = format_duration(max(0, now - brief.began))
    return f"for {brief.metadata.namespace}/{brief.spec.application}, begun {age} ago: {condition.message}"


def _abbreviate(items: Sequence[str]) -> str:
    rest = len(items) - _MAX_NAMED
    return ", ".join(items[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


CHECKS = {
    "crds": check_crds,
    "spark-operator": check_spark_operator,
    "controller": check_controller,
    "webhook": check_webhook,
    "pause": check_pause,
    "policies": check_policies,
    "event-logs": check_event_logs,
    "node-statistics": check_node_statistics,
    "drivers": check_drivers,
}
