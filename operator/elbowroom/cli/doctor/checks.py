"""The checks of `elbowroom doctor`. Each is a pure function of an Installation snapshot.

Event logs, node statistics and drivers are checked from what the controller has reported. The user's own permissions
and network routes differ from the controller's, so trying them from here would prove nothing.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

import msgspec
import yaml

from elbowroom.api import names
from elbowroom.api.applications.adapters import APACHE, KUBEFLOW, Adapter
from elbowroom.api.crds import crd_files
from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.features import requested_features
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.reasons import DiagnosisCondition, EventLogReason, PolicyCondition
from elbowroom.api.summaries import ConditionSummary, DiagnosisSummary
from elbowroom.cli.doctor.installation import OWN_KINDS, Deployment, Installation, Unavailable
from elbowroom.cli.output import abbreviate
from elbowroom.kube.webhook_config import WebhookConfiguration
from elbowroom.scheduling.placement.rollout import label_refusal
from elbowroom.text import counted, printable
from elbowroom.units import format_duration

_FIRST_VERSION_WITH_SUSPEND = (2, 4, 0)
_VERSION = re.compile(r"(?:v1beta\d-|v)?(\d{1,3})\.(\d{1,3})\.(\d{1,3})")  # Also matches v1beta2-1.6.2-3.5.0.
_RECENT_SECONDS = 86400
_OPEN_PORT = "10250"  # Every control plane reaches the kubelet's port.
_LOG_ERRORS = (EventLogReason.UNREADABLE, EventLogReason.NOT_FOUND, EventLogReason.TOO_SLOW, EventLogReason.TOO_LARGE)

_APPLY_CRDS = "Run `kubectl apply --server-side --force-conflicts -f crds/`."
_REINSTALL = "Run `helm upgrade` with Elbowroom's chart to restore it."
_RECHECK = "The next run that logs there updates this check."
_BUCKET_ACCESS = "Give the controller an identity with serviceAccount.annotations, or keys with logStores."
_VOLUME_ACCESS = (
    "Mount the volume at the drivers' path with controller.volumes and controller.volumeMounts, and add the logs' "
    "group to controller.supplementalGroups."
)


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"


class CheckResult(msgspec.Struct, frozen=True):
    status: CheckStatus
    message: str
    advice: str | None = None


_ok = partial(CheckResult, CheckStatus.OK)
_warning = partial(CheckResult, CheckStatus.WARNING)
_failed = partial(CheckResult, CheckStatus.FAILED)
_unknown = partial(CheckResult, CheckStatus.UNKNOWN)


def run_checks(installation: Installation) -> dict[str, CheckResult]:
    """Runs every check, in the order in which their problems should be fixed."""
    return {
        "crds": check_crds(installation),
        "spark-operator": check_spark_operator(installation),
        "controller": check_controller(installation),
        "webhook": check_webhook(installation),
        "pause": check_pause(installation),
        "policies": check_policies(installation),
        "event-logs": check_event_logs(installation),
        "node-statistics": check_node_statistics(installation),
        "drivers": check_drivers(installation),
    }


def check_crds(installation: Installation) -> CheckResult:
    served = installation.served[names.SPARK_POLICY.api_version]
    if isinstance(served, Unavailable):
        return _unknown(served.reason)
    if missing := [kind.kind for kind in OWN_KINDS if kind.plural not in served]:
        is_absent = len(missing) == len(OWN_KINDS)
        advice = "Install the Helm chart, or choose another cluster with --context." if is_absent else _APPLY_CRDS
        return _failed(f"the cluster has no {', '.join(missing)}", advice)
    missing_fields = []
    for expected in map(yaml.safe_load, crd_files().values()):
        installed = installation.crds[expected["metadata"]["name"]]
        if isinstance(installed, Unavailable):
            return _unknown(f"all three CRDs are served, but they may be out of date: {installed.reason}")
        paths = sorted(_field_paths(expected) - _field_paths(installed or {}))
        missing_fields += [expected["spec"]["names"]["kind"] + path for path in paths]
    if missing_fields:
        message = f"the CRDs lack {counted(len(missing_fields), 'field')} of this version, such as {missing_fields[0]}"
        return _warning(f"{message}, which the API server drops", f"Helm does not upgrade CRDs. {_APPLY_CRDS}")
    return _ok("all three CRDs are served and up to date")


def _field_paths(crd: Mapping[str, Any]) -> set[str]:
    def walk(schema: Mapping[str, Any], path: str) -> Iterator[str]:
        yield path
        for name, child in schema.get("properties", {}).items():
            yield from walk(child, f"{path}.{name}")
        if "items" in schema:
            yield from walk(schema["items"], path)

    versions = (version for version in crd.get("spec", {}).get("versions", []) if version["name"] == names.VERSION)
    return {path for version in versions for path in walk(version.get("schema", {}).get("openAPIV3Schema", {}), "")}


def _lacks_suspend(installation: Installation, adapter: Adapter) -> bool:
    crd = installation.crds.get(adapter.crd_name)
    return isinstance(crd, dict) and not adapter.decode_crd(msgspec.json.encode(crd)).has_suspend


def check_spark_operator(installation: Installation) -> CheckResult:
    kubeflow_kind, apache_kind = names.KUBEFLOW_APPLICATION, names.APACHE_APPLICATION
    served = installation.served[kubeflow_kind.api_version]
    if isinstance(served, Unavailable):
        return _unknown(served.reason)
    if kubeflow_kind.plural not in served:
        if isinstance(served := installation.served[apache_kind.api_version], list) and apache_kind.plural in served:
            has_suspend = not _lacks_suspend(installation, APACHE)
            caveat = "" if has_suspend else ". It has no spec.suspend, so Hold rules only warn"
            return _ok(f"Apache's SparkApplication is served{caveat}")
        return _ok("the cluster has no Spark operator, so only driver pods from spark-submit are followed")
    operators, is_crd_old = installation.spark_operators, _lacks_suspend(installation, KUBEFLOW)
    if isinstance(operators, Unavailable) or not operators:
        reason = operators.reason if isinstance(operators, Unavailable) else "no Deployment has its image or its labels"
        if is_crd_old:
            return _too_old(f"its CRD is older than 2.4.0, and its own version is not known: {reason}")
        return _unknown(f"its CRD is served, but it is not known whether the operator runs: {reason}")
    # One that runs is enough.
    precedence = CheckStatus.WARNING, CheckStatus.OK, CheckStatus.UNKNOWN, CheckStatus.FAILED
    results = (_check_operator(operator, is_crd_old) for operator in operators)
    return min(results, key=lambda result: precedence.index(result.status))


def _check_operator(deployment: Deployment, is_crd_old: bool) -> CheckResult:
    metadata = deployment.metadata
    tag = deployment.container.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    version = _VERSION.match(tag) or _VERSION.match(metadata.labels.get("app.kubernetes.io/version", ""))
    name = f"{metadata.namespace}/{metadata.name}"
    if not deployment.status.ready_replicas:
        advice = f"No job starts until it runs. See `kubectl -n {metadata.namespace} describe deploy {metadata.name}`."
        return _failed(f"{name} has {deployment.readiness}", advice)
    if not version:
        message = f"{name} runs, but neither its image tag nor its labels give a version"
        return _too_old(f"{message}. Its CRD is older than 2.4.0") if is_crd_old else _unknown(message)
    message = f"{name} runs version {'.'.join(version.groups())}"
    if tuple(map(int, version.groups())) < _FIRST_VERSION_WITH_SUSPEND:
        return _too_old(message)
    if is_crd_old:
        message += ", but its CRD is older and has no spec.suspend, so Hold rules only warn"
        return _warning(message, "Helm does not upgrade CRDs. Apply those of the Spark operator's chart.")
    return _ok(message)


def _too_old(message: str) -> CheckResult:
    message += ". Before 2.4.0 there is no spec.suspend, so Hold rules only warn"
    return _warning(message, "To use Hold rules, upgrade the Spark operator and its CRDs to 2.4.0 or later.")


def check_controller(installation: Installation) -> CheckResult:
    deployment, heartbeat = installation.controller, installation.heartbeat
    advice = f"See {installation.logs_command('controller')} and the pod's Events. Jobs still run, undiagnosed."
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        return _check_refused_pods(installation, deployment) or _failed(f"it has {deployment.readiness}", advice)
    if isinstance(heartbeat, Unavailable):
        return _unknown(heartbeat.reason)
    if heartbeat is None or heartbeat.spec.renew_time is None:
        if deployment is None:
            message = f"it is not installed in the namespace {installation.namespace}"
            return _failed(message, "Install the Helm chart, or give Elbowroom's namespace with -n.")
        return _failed("it has never sent a heartbeat", advice)
    age = format_duration(max(0, installation.now - heartbeat.spec.renew_time.timestamp()))
    message = f"its last heartbeat was {age} ago"
    if heartbeat.is_fresh(installation.now):
        return _ok(message)
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {installation.namespace} scale deployment/elbowroom-controller --replicas=1`."
    return _failed(message, advice)


def check_webhook(installation: Installation) -> CheckResult:
    """The webhook fails open, so only its annotation on a dry run proves that the API server reaches it."""
    if problem := _check_webhook_configs(installation):
        return problem
    deployment, dry_run = installation.webhook, installation.dry_run
    if not isinstance(dry_run, Unavailable) and dry_run.is_answered:
        return _check_answering_webhook(installation, dry_run.namespace)
    if isinstance(deployment, Deployment) and deployment.spec.replicas and not deployment.status.ready_replicas:
        advice = f"See {installation.logs_command('webhook')} and the pods' Events. Jobs are admitted unchanged."
        return _check_refused_pods(installation, deployment) or _failed(f"it has {deployment.readiness}", advice)
    if isinstance(dry_run, Unavailable):
        advice = "Use --job-namespace with a namespace in which you may submit jobs."
        return _unknown(f"no dry run could be made: {dry_run.reason}", advice)
    message = f"a dry run of a job in {dry_run.namespace} came back unchanged"
    if installation.is_paused is not False:
        caveat = "" if installation.is_paused is True else ", and you may not check whether it is"
        return _unknown(f"{message}, which is expected when Elbowroom is paused{caveat}")
    if isinstance(deployment, Deployment) and not deployment.spec.replicas:
        advice = f"Run `kubectl -n {installation.namespace} scale deployment/elbowroom-webhook --replicas=2`."
    else:
        advice = (
            f"{_route_advice(installation)} Also check that the caBundle of {APPLICATION_WEBHOOK} is the ca.crt of the "
            "webhook's Secret. Pods that are older than the chart do not serve the secret path."
        )
    return _failed(f"{message}: the API server does not reach the webhook, and admits jobs without it", advice)


def _route_advice(installation: Installation) -> str:
    deployment = installation.webhook
    if not isinstance(deployment, Deployment):
        return "Allow the API server through firewalls and NetworkPolicies to the webhook's pods."
    port = next(iter(deployment.option("port")), "8443")
    if deployment.spec.template.spec.host_network:
        return f"Allow the API server through firewalls to port {port} of the nodes."
    advice = f"Allow the API server through firewalls and NetworkPolicies to port {port} of the webhook's pods."
    if port != _OPEN_PORT:
        advice += f" On a private GKE cluster, run {installation.helm_command(f'webhook.port={_OPEN_PORT}')}."
    else:
        advice += f" On EKS Fargate, where that is the kubelet's, run {installation.helm_command('webhook.port=8443')}."
    command = installation.helm_command("webhook.hostNetwork=true")
    return f"{advice} If it has no route to pods, as on EKS with an overlay network, run {command}."


def _check_refused_pods(installation: Installation, deployment: Deployment) -> CheckResult | None:
    if not (refusal := deployment.refusal):
        return None
    namespace, name = installation.namespace, deployment.metadata.name
    if not deployment.spec.template.spec.host_network:
        advice = f"Remove what refuses them. The chart sets no user id, so check any patches to the Deployment {name}."
    elif "security context constraint" in refusal:
        advice = f"Run `oc adm policy add-scc-to-user hostnetwork-v2 -z {name} -n {namespace}`."
    else:
        label = "pod-security.kubernetes.io/enforce=privileged"
        advice = f"webhook.hostNetwork needs `kubectl label namespace {namespace} {label} --overwrite`."
    return _failed(f"its pods are refused: {printable(refusal, 300)}", advice)


def _check_webhook_configs(installation: Installation) -> CheckResult | None:
    absent, pathless = [], []
    for name, config in installation.webhook_configs.items():
        if isinstance(config, Unavailable):
            continue
        if config is None or not config.webhooks:
            absent.append(name)
        elif len(config.secret_paths) < len(config.webhooks):
            pathless.append(name)
    if absent:
        return _failed(f"there is no MutatingWebhookConfiguration {' or '.join(absent)}", _REINSTALL)
    if pathless:
        return _failed(
            f"there is no secret path in {' or '.join(pathless)}, so the webhook rejects the API server's reviews",
            f"The controller sets the path: see {installation.logs_command('controller')}. Check that it is as new as "
            "the chart, and that no GitOps sync replaces the configuration. Until then, jobs are admitted unchanged.",
        )
    return None


def _check_answering_webhook(installation: Installation, job_namespace: str) -> CheckResult:
    message, deployment = f"it answered a dry run of a job in {job_namespace}", installation.webhook
    configs = (config for config in installation.webhook_configs.values() if isinstance(config, WebhookConfiguration))
    servers = [config.webhooks[0].client_config.server for config in configs]
    if any(server != servers[0] for server in servers):
        message += f", but {EXECUTOR_WEBHOOK} has another address or caBundle, so executors may not be steered"
        return _failed(message, _REINSTALL)
    if isinstance(deployment, Deployment) and (refused := _check_refused_pods(installation, deployment)):
        return refused
    if isinstance(deployment, Deployment) and deployment.status.ready_replicas < deployment.spec.replicas:
        advice = f"See `kubectl -n {installation.namespace} describe pods -l app.kubernetes.io/component=webhook`."
        return _warning(f"{message}, but has {deployment.readiness}", advice)
    return _ok(message)


def check_pause(installation: Installation) -> CheckResult:
    if isinstance(installation.is_paused, Unavailable):
        return _unknown(installation.is_paused.reason)
    if installation.is_paused:
        message = f"paused by the ConfigMap {names.PAUSE_CONFIG_MAP}: nothing is annotated, steered, moved or held"
        return _warning(message, f"Run `elbowroom resume -n {installation.namespace}`.")
    if installation.controller is None and installation.heartbeat is None:
        return _unknown(f"Elbowroom is not installed in the namespace {installation.namespace}")
    return _ok("not paused")


def check_policies(installation: Installation) -> CheckResult:
    policies = installation.policies
    if isinstance(policies, Unavailable):
        return _unknown(policies.reason)
    if not policies:
        return _ok("there is no SparkPolicy, so jobs are only observed")
    if stale := [policy.metadata.name for policy in policies if not _is_ready(policy)]:
        message = f"the controller has not read the latest change to {', '.join(stale)}"
        return _warning(message, f"If this persists, see {installation.logs_command('controller')}.")
    controller = installation.controller
    disabled = controller.option("disable") if isinstance(controller, Deployment) else []
    for policy in policies:
        if blocked := [feature for feature in requested_features(policy.spec) if feature in disabled]:
            command = installation.helm_command(
                ",".join(["observeOnly=false", *(f"features.{name}=true" for name in blocked)])
            )
            message = f"{policy.metadata.name} asks for {', '.join(blocked)}, which the chart turns off"
            return _warning(message, f"Turn that off in the policy too, or run {command}.")
        if refusal := label_refusal(policy):
            advice = (
                "Allow the controller to set elbowroom.io/ labels on nodes. GKE Autopilot never does: there, run "
                f"{installation.helm_command('features.steering=false')} and use Observe."
            )
            return _warning(f"{policy.metadata.name} steers, resizes and moves nothing: {refusal}", advice)
        if policy.is_steering_paused and policy.status:
            steering = next(item for item in policy.status.conditions if item.type == PolicyCondition.STEERING)
            message = f"{policy.metadata.name} has stopped steering: {steering.message}"
            return _warning(message, "Any change to its spec resumes steering.")
    return _ok("in force: " + ", ".join(f"{policy.metadata.name} ({policy.spec.mode})" for policy in policies))


def _is_ready(policy: SparkPolicy) -> bool:
    conditions = policy.status.conditions if policy.status else []
    ready = PolicyCondition.READY, "True", policy.metadata.generation
    return any((condition.type, condition.status, condition.observed_generation) == ready for condition in conditions)


def check_event_logs(installation: Installation) -> CheckResult:
    policies = installation.policies
    if isinstance(policies, Unavailable):
        policies = []
    elif not any(policy.spec.event_logs.allowed_locations for policy in policies):
        message = "no SparkPolicy allows an event log location, so no log is read and most tuning is unavailable"
        return _warning(message, "List the jobs' event log locations in a SparkPolicy, as examples/policy.yaml does.")
    volumes = [
        (policy.metadata.name, condition)
        for policy in policies
        for condition in (policy.status.conditions if policy.status else [])
        if (condition.type, condition.observed_generation) == (PolicyCondition.LOG_VOLUMES, policy.metadata.generation)
    ]
    for name, condition in volumes:
        if condition.status == "False":
            return _failed(f"SparkPolicy {name} has an unreadable location: {condition.message}", _VOLUME_ACCESS)
    if isinstance(installation.diagnoses, Unavailable):
        return _unknown(installation.diagnoses.reason)
    if result := _check_logs_of_runs(installation.diagnoses, installation.now):
        return result
    if volumes:
        return _ok("the controller can read the policies' log volumes; no run has finished yet")
    return _unknown("no run has finished yet, so the controller has not tried to read an event log")


def _check_logs_of_runs(diagnoses: list[DiagnosisSummary], now: float) -> CheckResult | None:
    """Checks the latest run in each event log directory. Returns None if no run has finished."""
    # A driver that failed may never have written a log, so a missing log counts only for a run that completed.
    informative = (
        report
        for report in _reports(diagnoses, DiagnosisCondition.EVENT_LOG)
        if (reason := report.condition.reason) != EventLogReason.NEVER_STARTED
        and (reason != EventLogReason.NOT_FOUND or report.diagnosis.status.phase is DiagnosisPhase.COMPLETED)
    )
    latest: dict[str, _Report] = {}
    for report in _recent(informative):
        latest.setdefault(report.diagnosis.spec.event_log_directory or "", report)
    for directory, report in latest.items():
        if report.condition.reason in _LOG_ERRORS:
            advice = _VOLUME_ACCESS if directory.lower().startswith(("/", "file:")) else _BUCKET_ACCESS
            return _failed(report.describe(now), f"{advice} {_RECHECK}")
    readable = [directory for directory, report in latest.items() if report.condition.status == "True"]
    if forbidden := [report for report in latest.values() if report.condition.reason == EventLogReason.NOT_ALLOWED]:
        advice = f"Add the location to the SparkPolicy that covers that application. {_RECHECK}"
        return (_warning if readable else _failed)(forbidden[0].describe(now), advice)
    if readable:
        return _ok(f"the controller read the latest log under {abbreviate(readable)}")
    if latest:
        advice = "Set spark.eventLog.enabled and spark.eventLog.dir in the jobs' sparkConf."
        return _warning(next(iter(latest.values())).describe(now), advice)
    return None


def check_node_statistics(installation: Installation) -> CheckResult:
    heartbeat, nodes, controller = installation.heartbeat, installation.loads, installation.controller
    if isinstance(heartbeat, Unavailable):
        return _unknown(heartbeat.reason)
    if isinstance(nodes, Unavailable):
        return _unknown(nodes.reason)
    if heartbeat is None or not heartbeat.is_fresh(installation.now):
        return _unknown("the controller, which reads them, is not reporting")
    access = controller.option("kubelet-access") if isinstance(controller, Deployment) else []
    use_auto = installation.helm_command("controller.kubeletAccess=auto")
    if "off" in access:
        message = "they are turned off, so Elbowroom does not rate risk, steer, move executors or name neighbours"
        return _warning(message, f"Run {use_auto}.")
    if nodes is None:
        return _unknown("the node summary is missing, or the controller is older than this command")
    if not nodes:
        return _unknown("the cluster has no nodes")
    total = counted(len(nodes), "node")
    if not (silent := sorted(name for name, load in nodes.items() if not load.usage_by_resource)):
        return _ok(f"fresh from {len(nodes)} of {total}")
    advice = f"See {installation.logs_command('controller')} for the cause. "
    if "direct" in access:
        advice += f"If certificates are not trusted, as on kubeadm and kind, run {use_auto}. "
    if "proxy" not in access:
        advice += (
            "Allow the controller through firewalls and NetworkPolicies to port 10250 of the nodes. If there can be no "
            "such route, controller.kubeletAccess=proxy needs none, but grants nodes/proxy."
        )
    result = _failed if len(silent) == len(nodes) else _warning
    return result(f"missing from {len(silent)} of {total}: {abbreviate(silent)}", advice.strip())


def check_drivers(installation: Installation) -> CheckResult:
    if isinstance(installation.diagnoses, Unavailable):
        return _unknown(installation.diagnoses.reason)
    # A driver stops answering as it exits, so one successful read counts for its whole namespace.
    reports = _recent(_reports(installation.diagnoses, DiagnosisCondition.LIVE_METRICS))
    reached = {report.diagnosis.metadata.namespace for report in reports if report.condition.status == "True"}
    if unreached := [report for report in reports if report.diagnosis.metadata.namespace not in reached]:
        advice = (
            "Leave the Spark UI on, and allow the controller through NetworkPolicies to its port (4040 by default)."
        )
        return _warning(unreached[0].describe(installation.now), advice)
    if reached:
        return _ok(f"the controller has read running drivers in {abbreviate(sorted(reached))}")
    return _unknown("no driver has been seen running yet")


class _Report(NamedTuple):
    """A condition that the controller set on a diagnosis."""

    diagnosis: DiagnosisSummary
    condition: ConditionSummary

    def describe(self, now: float) -> str:
        name = f"{self.diagnosis.metadata.namespace}/{self.diagnosis.spec.application}"
        return f"{name}, started {format_duration(max(0, now - self.diagnosis.began))} ago: {self.condition.message}"


def _reports(diagnoses: Iterable[DiagnosisSummary], condition_type: str) -> list[_Report]:
    return [_Report(diagnosis, found) for diagnosis in diagnoses if (found := diagnosis.condition(condition_type))]


def _recent(reports: Iterable[_Report]) -> list[_Report]:
    """The reports within a day of the newest, newest first. A location that has gone out of use thus stops counting."""
    ordered = sorted(reports, key=lambda report: report.diagnosis.recency, reverse=True)
    return [report for report in ordered if ordered[0].diagnosis.began - report.diagnosis.began <= _RECENT_SECONDS]
