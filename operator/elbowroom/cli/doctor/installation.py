"""What was seen of an installation, and the result of a check on it."""

import time
from collections.abc import Awaitable, Callable, Iterable
from enum import StrEnum
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.adapters import ADAPTERS, APACHE, KUBEFLOW, Adapter
from elbowroom.api.core import MetadataView, PartialObjectMetadata, View
from elbowroom.api.meta import LabelSelector
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.node_load import Heartbeat, PublishedLoad, decode_published_load
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster import Session
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.kube.webhook_config import WebhookConfiguration


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"


class CheckResult(Struct, frozen=True):
    status: CheckStatus
    message: str
    advice: str | None = None


class Unavailable(Struct, frozen=True):
    """In place of what the API server would not show."""

    why: str

    @property
    def result(self) -> CheckResult:
        return CheckResult(CheckStatus.UNKNOWN, self.why)


class _Container(View):
    image: str = ""
    args: tuple[str, ...] = ()


class _PodSpec(View):
    containers: list[_Container]


class _Template(View):
    spec: _PodSpec


class _DeploymentSpec(View):
    template: _Template
    replicas: int = 1


class _DeploymentStatus(View):
    ready_replicas: int = 0


class Deployment(View):
    metadata: MetadataView
    spec: _DeploymentSpec
    status: _DeploymentStatus = field(default_factory=_DeploymentStatus)

    @property
    def container(self) -> _Container:
        return self.spec.template.spec.containers[0]

    @property
    def readiness(self) -> str:
        return f"{self.status.ready_replicas} of {self.spec.replicas} pods ready"


class DryRun(Struct, frozen=True):
    """A dry run of an application's creation."""

    namespace: str
    is_answered: bool


class Installation(Struct, frozen=True, kw_only=True):
    """None is for what does not exist."""

    now: float
    namespace: str  # Elbowroom's own.
    served: dict[str, list[str] | Unavailable]  # By API version: its resources.
    definitions: dict[str, dict[str, Any] | Unavailable | None]  # CRDs, by name.
    controller: Deployment | Unavailable | None
    webhook: Deployment | Unavailable | None
    spark_operators: list[Deployment] | Unavailable
    hooks: dict[str, WebhookConfiguration | Unavailable | None]
    probe: DryRun | Unavailable
    is_paused: bool | Unavailable
    heartbeat: Heartbeat | Unavailable | None
    load: PublishedLoad | Unavailable | None
    policies: list[SparkPolicy] | Unavailable
    diagnoses: list[DiagnosisSummary] | Unavailable

    def logs_command(self, component: str) -> str:
        return f"`kubectl -n {self.namespace} logs deployment/elbowroom-{component}`"


# MERGED: Tries the webhook through the API server, with a dry run that stores nothing.

_TRIES = 2  # A webhook's first answer can take longer than the API server waits.
_OUR_DENIAL = f'admission webhook "applications.{names.GROUP}" denied'
_SPECS = {
    KUBEFLOW.kind: {
        "type": "Python",
        "mode": "cluster",
        "image": "spark",
        "sparkVersion": "3.5.0",
        "mainApplicationFile": "local:///dry-run.py",
        "driver": {},
        "executor": {},
    },
    APACHE.kind: {"pyFiles": "local:///dry-run.py", "runtimeVersions": {"sparkVersion": "3.5.0"}},
}


async def probe_webhook(
    cluster: KubeClient, adapter: Adapter, namespaces: Iterable[str], covered: dict[str, Any]
) -> DryRun | Unavailable:
    """In the first of the namespaces that allows it. `covered` is the webhook's namespace selector."""
    obstacles = []
    for namespace in namespaces:
        try:
            if LabelSelector.model_validate(covered).matches(await _labels_of(cluster, namespace)):
                return DryRun(namespace, await _is_answered(cluster, adapter, namespace))
            obstacles.append(f"the webhook leaves the namespace {namespace} alone")
        except ApiError as error:
            if _OUR_DENIAL in error.message:
                return DryRun(namespace, is_answered=True)
            obstacles.append(error.message)
    return Unavailable(obstacles[0])


async def _labels_of(cluster: KubeClient, namespace: str) -> dict[str, str]:
    try:
        return decoder_for(PartialObjectMetadata)(
            await cluster.get(resource_path(names.NAMESPACE, name=namespace))
        ).metadata.labels
    except ApiError as error:
        if error.status != 403:
            raise
        return {"kubernetes.io/metadata.name": namespace}


async def _is_answered(cluster: KubeClient, adapter: Adapter, namespace: str) -> bool:
    kind = adapter.kind
    manifest = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"generateName": "elbowroom-doctor-"}}
    for _ in range(_TRIES):
        reply = await cluster.create(f"{resource_path(kind, namespace)}?dryRun=All", manifest | {"spec": _SPECS[kind]})
        if names.PREDICTED_RUNTIME in adapter.decode(reply).annotations:
            return True
    return False


# MERGED: Looks at an installation with the user's rights. What the user may not see is marked so, and the rest goes on.

T = TypeVar("T")

_CONTROLLER, _WEBHOOK = "elbowroom-controller", "elbowroom-webhook"


async def inspect_installation(session: Session, own_namespace: str | None, job_namespace: str | None) -> Installation:
    cluster = session.cluster

    async def one(
        kind: names.ResourceKind, where: str | None, name: str, decode: Callable[[bytes], T]
    ) -> T | Unavailable | None:
        body = await _if_allowed(cluster.find(resource_path(kind, where, name)))
        try:
            return decode(body) if isinstance(body, bytes) else body
        except ValueError as error:
            return Unavailable(f"the {kind.kind} {name} cannot be read: {error}")

    versions = (
        names.SPARK_POLICY.api_version,
        names.KUBEFLOW_APPLICATION.api_version,
        names.APACHE_APPLICATION.api_version,
    )
    served = {version: await _if_allowed(_resources(cluster, version)) for version in versions}
    deployments = await _if_allowed(list_once(cluster, names.DEPLOYMENT, decoder_for(Deployment)))
    own = own_namespace or _home(deployments)
    crds = (kubeflow.CRD_NAME, *(f"{kind.plural}.{names.GROUP}" for kind in OWN_KINDS))
    hooks = {
        name: await one(names.MUTATING_WEBHOOK_CONFIGURATION, None, name, decoder_for(WebhookConfiguration))
        for name in (APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK)
    }
    diagnoses = await _if_allowed(list_once(cluster, names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary)))
    if isinstance(diagnoses, Unavailable):
        here = job_namespace or session.namespace
        diagnoses = await _if_allowed(list_once(cluster, names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary), here))
    candidates = [job_namespace] if job_namespace else _job_namespaces(diagnoses, session.namespace)
    adapter = next((one for one in ADAPTERS if served[one.kind.api_version]), KUBEFLOW)
    pause = await one(names.CONFIG_MAP, own, names.PAUSE_CONFIG_MAP, decoder_for(PartialObjectMetadata))
    return Installation(
        namespace=own,
        served=served,
        definitions={name: await one(names.CRD, None, name, decoder_for(dict[str, Any])) for name in crds},
        controller=await one(names.DEPLOYMENT, own, _CONTROLLER, decoder_for(Deployment)),
        webhook=await one(names.DEPLOYMENT, own, _WEBHOOK, decoder_for(Deployment)),
        spark_operators=deployments
        if isinstance(deployments, Unavailable)
        else [*filter(is_spark_operator, deployments)],
        hooks=hooks,
        probe=await probe_webhook(cluster, adapter, candidates, _coverage(hooks[APPLICATION_WEBHOOK], own)),
        is_paused=pause if isinstance(pause, Unavailable) else pause is not None,
        policies=await _if_allowed(list_once(cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json)),
        diagnoses=diagnoses,
        load=await one(names.CONFIG_MAP, own, names.NODE_LOAD, decode_published_load),
        heartbeat=await one(names.LEASE, own, names.NODE_LOAD, decoder_for(Heartbeat)),
        now=time.time(),
    )


async def _if_allowed(request: Awaitable[T]) -> T | Unavailable:
    try:
        return await request
    except ApiError as error:
        if error.status == 401:
            raise
        return Unavailable(error.message.rpartition(" is forbidden: ")[2])


class _Resource(msgspec.Struct):
    name: str


class _Resources(msgspec.Struct):
    resources: list[_Resource]


async def _resources(cluster: KubeClient, version: str) -> list[str]:
    """From discovery, which every user may read."""
    body = await cluster.find(f"/apis/{version}")
    return [one.name for one in decoder_for(_Resources)(body).resources] if body else []


def _home(deployments: list[Deployment] | Unavailable) -> str:
    known = [] if isinstance(deployments, Unavailable) else deployments
    return next((one.metadata.namespace for one in known if one.metadata.name == _CONTROLLER), "elbowroom")


def _job_namespaces(diagnoses: list[DiagnosisSummary] | Unavailable, of_context: str | None) -> list[str]:
    latest = None if isinstance(diagnoses, Unavailable) else max(diagnoses, key=lambda one: one.recency, default=None)
    return list(dict.fromkeys(filter(None, [latest.metadata.namespace if latest else None, of_context, "default"])))


def _coverage(hook: WebhookConfiguration | Unavailable | None, own: str) -> dict[str, Any]:
    if isinstance(hook, WebhookConfiguration) and hook.webhooks:
        return hook.webhooks[0].namespace_selector
    as_installed = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [own, "kube-system"]}
    return {"matchExpressions": [as_installed]}


OWN_KINDS = (names.SPARK_POLICY, names.SPARK_DIAGNOSIS, names.SPARK_PROFILE)


def is_spark_operator(deployment: Deployment) -> bool:
    """Its chart may be installed under any name, and its webhook runs from the same image."""
    container, labels = deployment.container, deployment.metadata.labels
    is_named = "spark-operator" in container.image or labels.get("app.kubernetes.io/name") == "spark-operator"
    return is_named and container.args[:1] != ("webhook",)
