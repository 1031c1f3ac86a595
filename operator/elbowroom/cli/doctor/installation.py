"""Takes a snapshot of an installation with the user's credentials. What the user may not read is marked Unavailable."""

import json
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct, field

from elbowroom.api import names
from elbowroom.api.applications.adapters import ADAPTERS, APACHE, KUBEFLOW
from elbowroom.api.core import MetadataView, PartialObjectMetadata, View
from elbowroom.api.meta import LabelSelector
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.node_load import SHARD_LABEL, Heartbeat, NodeLoad, decode_shard, merge_shards
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.cluster import Session
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.kube.webhook_config import WebhookConfiguration

T = TypeVar("T")

OWN_KINDS = (names.SPARK_POLICY, names.SPARK_DIAGNOSIS, names.SPARK_PROFILE)

_CONTROLLER, _WEBHOOK = "elbowroom-controller", "elbowroom-webhook"
_DOCTOR = "elbowroom-doctor"
_DRY_RUN_TRIES = 2  # A webhook's first answer can take longer than the API server waits.
_DENIED_BY_WEBHOOK = f'admission webhook "applications.{names.GROUP}" denied'  # The API server's own wording.
_DRY_RUN_SPECS: dict[names.ResourceKind, dict[str, Any]] = {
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
    names.POD: {  # A driver as spark-submit creates it, which any Pod Security level admits.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "spark-kubernetes-driver",
                "image": "spark",
                "args": ["driver", "local:///dry-run.py"],
                "env": [{"name": "SPARK_APPLICATION_ID", "value": _DOCTOR}],
                "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
    },
}


class Unavailable(Struct, frozen=True):
    """Stands in for something that the API server would not return."""

    reason: str


class _Container(View):
    image: str = ""
    args: tuple[str, ...] = ()


class _PodSpec(View):
    containers: list[_Container]
    host_network: bool = False


class _Template(View):
    spec: _PodSpec


class _DeploymentSpec(View):
    template: _Template
    replicas: int = 1


class _DeploymentCondition(View):
    type: str
    status: str
    message: str = ""


class _DeploymentStatus(View):
    ready_replicas: int = 0
    conditions: tuple[_DeploymentCondition, ...] = ()


class Deployment(View):
    metadata: MetadataView
    spec: _DeploymentSpec
    status: _DeploymentStatus = field(default_factory=_DeploymentStatus)

    @property
    def container(self) -> _Container:
        return self.spec.template.spec.containers[0]

    def option(self, name: str) -> list[str]:
        """The values of a command-line option, as the chart writes it."""
        return [arg.removeprefix(f"--{name}=") for arg in self.container.args if arg.startswith(f"--{name}=")]

    @property
    def refusal(self) -> str | None:
        """Why the API server refuses to create its pods."""
        failures = (
            entry for entry in self.status.conditions if (entry.type, entry.status) == ("ReplicaFailure", "True")
        )
        return next((entry.message.rpartition(" is forbidden: ")[2] for entry in failures), None)

    @property
    def readiness(self) -> str:
        return f"{self.status.ready_replicas} of {self.spec.replicas} pods ready"


class DryRun(Struct, frozen=True):
    """The result of creating a SparkApplication as a dry run, which calls the webhook but stores nothing."""

    namespace: str
    is_answered: bool


class Installation(Struct, frozen=True, kw_only=True):
    """Everything that the checks look at. None means that the object does not exist."""

    now: float
    namespace: str  # The one that Elbowroom is installed in.
    served: dict[str, list[str] | Unavailable]  # The resources of each API version.
    crds: dict[str, dict[str, Any] | Unavailable | None]  # By name.
    controller: Deployment | Unavailable | None
    webhook: Deployment | Unavailable | None
    spark_operators: list[Deployment] | Unavailable
    webhook_configs: dict[str, WebhookConfiguration | Unavailable | None]  # By name.
    dry_run: DryRun | Unavailable
    is_paused: bool | Unavailable
    heartbeat: Heartbeat | Unavailable | None
    loads: dict[str, NodeLoad] | Unavailable | None  # By node.
    policies: list[SparkPolicy] | Unavailable
    diagnoses: list[DiagnosisSummary] | Unavailable

    def helm_command(self, setting: str) -> str:
        labels = self.controller.metadata.labels if isinstance(self.controller, Deployment) else {}
        release = labels.get("app.kubernetes.io/instance", "elbowroom")
        return (
            f"`helm upgrade {release} charts/elbowroom -n {self.namespace} --reset-then-reuse-values --set {setting}`"
        )

    def logs_command(self, component: str) -> str:
        return f"`kubectl -n {self.namespace} logs deployment/elbowroom-{component}`"


async def inspect_installation(session: Session, own_namespace: str | None, job_namespace: str | None) -> Installation:
    client = session.client

    async def get(
        kind: names.ResourceKind, namespace: str | None, name: str, decode: Callable[[bytes], T]
    ) -> T | Unavailable | None:
        body = await _if_allowed(client.find(resource_path(kind, namespace, name)))
        try:
            return decode(body) if isinstance(body, bytes) else body
        except ValueError as error:
            return Unavailable(f"the {kind.kind} {name} cannot be read: {error}")

    kinds = names.SPARK_POLICY, names.KUBEFLOW_APPLICATION, names.APACHE_APPLICATION
    served = {kind.api_version: await _if_allowed(_served_resources(client, kind.api_version)) for kind in kinds}
    deployments = await _if_allowed(list_once(client, names.DEPLOYMENT, decoder_for(Deployment)))
    own = own_namespace or _detect_namespace(deployments)
    crd_names = (*(adapter.crd_name for adapter in ADAPTERS), *(f"{kind.plural}.{names.GROUP}" for kind in OWN_KINDS))
    webhook_configs = {
        name: await get(names.MUTATING_WEBHOOK_CONFIGURATION, None, name, decoder_for(WebhookConfiguration))
        for name in (APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK)
    }
    for scope in (None, job_namespace or session.namespace):  # All namespaces if allowed, or else one.
        diagnoses = await _if_allowed(list_once(client, names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary), scope))
        if not isinstance(diagnoses, Unavailable):
            break
    candidates = [job_namespace] if job_namespace else _job_namespaces(diagnoses, session.namespace)
    kind = next((adapter.kind for adapter in ADAPTERS if served[adapter.kind.api_version]), names.POD)
    pause = await get(names.CONFIG_MAP, own, names.PAUSE_CONFIG_MAP, decoder_for(PartialObjectMetadata))
    operators = deployments if isinstance(deployments, Unavailable) else list(filter(is_spark_operator, deployments))
    selector = _namespace_selector(webhook_configs[APPLICATION_WEBHOOK], own)
    return Installation(
        namespace=own,
        served=served,
        crds={name: await get(names.CRD, None, name, decoder_for(dict[str, Any])) for name in crd_names},
        controller=await get(names.DEPLOYMENT, own, _CONTROLLER, decoder_for(Deployment)),
        webhook=await get(names.DEPLOYMENT, own, _WEBHOOK, decoder_for(Deployment)),
        spark_operators=operators,
        webhook_configs=webhook_configs,
        dry_run=await _dry_run(client, kind, candidates, selector),
        is_paused=pause if isinstance(pause, Unavailable) else pause is not None,
        policies=await _if_allowed(list_once(client, names.SPARK_POLICY, SparkPolicy.model_validate_json)),
        diagnoses=diagnoses,
        loads=await _if_allowed(_published_loads(client, own)),
        heartbeat=await get(names.LEASE, own, names.NODE_LOAD, decoder_for(Heartbeat)),
        now=time.time(),
    )


async def _published_loads(client: KubeClient, namespace: str) -> dict[str, NodeLoad] | None:
    """The summary may still list deleted nodes."""
    if not (shards := await list_once(client, names.CONFIG_MAP, decode_shard, namespace, labelSelector=SHARD_LABEL)):
        return None
    loads = merge_shards(shards)
    nodes = await _if_allowed(list_once(client, names.NODE, decoder_for(PartialObjectMetadata)))
    existing = loads.keys() if isinstance(nodes, Unavailable) else {node.metadata.name for node in nodes}
    return {name: load for name, load in loads.items() if name in existing}


def is_spark_operator(deployment: Deployment) -> bool:
    """Whether this is the controller of Kubeflow's Spark operator, whose chart can be installed under any name."""
    container, labels = deployment.container, deployment.metadata.labels
    is_named = "spark-operator" in container.image or labels.get("app.kubernetes.io/name") == "spark-operator"
    return is_named and container.args[:1] != ("webhook",)  # Its webhook runs from the same image.


async def _if_allowed(request: Awaitable[T]) -> T | Unavailable:
    try:
        return await request
    except ApiError as error:
        if error.status == 401:
            raise
        return Unavailable(error.message.rpartition(" is forbidden: ")[2])


class _APIResource(Struct):
    name: str


class _APIResourceList(Struct):
    resources: list[_APIResource]


async def _served_resources(client: KubeClient, api_version: str) -> list[str]:
    """Lists an API version's resources through discovery, which every user may read."""
    body = await client.find(f"/apis/{api_version}")
    return [resource.name for resource in decoder_for(_APIResourceList)(body).resources] if body else []


def _detect_namespace(deployments: list[Deployment] | Unavailable) -> str:
    visible = [] if isinstance(deployments, Unavailable) else [deployment.metadata for deployment in deployments]
    return next((metadata.namespace for metadata in visible if metadata.name == _CONTROLLER), "elbowroom")


def _job_namespaces(diagnoses: list[DiagnosisSummary] | Unavailable, context_namespace: str | None) -> list[str]:
    """The namespaces to try a dry run in, most promising first."""
    visible = [] if isinstance(diagnoses, Unavailable) else diagnoses
    latest = max(visible, key=lambda diagnosis: diagnosis.recency, default=None)
    candidates = [latest.metadata.namespace if latest else None, context_namespace, "default"]
    return list(dict.fromkeys(filter(None, candidates)))


def _namespace_selector(config: WebhookConfiguration | Unavailable | None, own_namespace: str) -> dict[str, Any]:
    """The webhook's namespaceSelector, or the chart's default if it cannot be read."""
    if isinstance(config, WebhookConfiguration) and config.webhooks:
        return config.webhooks[0].namespace_selector
    excluded = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [own_namespace, "kube-system"]}
    return {"matchExpressions": [excluded]}


async def _dry_run(
    client: KubeClient, kind: names.ResourceKind, namespaces: Iterable[str], selector: dict[str, Any]
) -> DryRun | Unavailable:
    """Makes a dry run in the first namespace that the webhook selects and the user may create applications in."""
    obstacles = []
    for namespace in namespaces:
        try:
            if LabelSelector.model_validate(selector).matches(await _namespace_labels(client, namespace)):
                return DryRun(namespace, await _webhook_answers(client, kind, namespace))
            obstacles.append(f"the webhook's namespaceSelector excludes {namespace}")
        except ApiError as error:
            if _DENIED_BY_WEBHOOK in error.message:
                return DryRun(namespace, is_answered=True)
            obstacles.append(error.message)
    return Unavailable(obstacles[0])


async def _namespace_labels(client: KubeClient, namespace: str) -> dict[str, str]:
    try:
        body = await client.get(resource_path(names.NAMESPACE, name=namespace))
    except ApiError as error:
        if error.status != 403:
            raise
        return {"kubernetes.io/metadata.name": namespace}
    return decoder_for(PartialObjectMetadata)(body).metadata.labels


async def _webhook_answers(client: KubeClient, kind: names.ResourceKind, namespace: str) -> bool:
    labels = {names.SPARK_ROLE: "driver", names.SPARK_APPLICATION_ID: _DOCTOR} if kind == names.POD else {}
    metadata = {"generateName": f"{_DOCTOR}-", "labels": labels}
    manifest = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": _DRY_RUN_SPECS[kind]}
    for _ in range(_DRY_RUN_TRIES):
        reply = await client.create(f"{resource_path(kind, namespace)}?dryRun=All", manifest)
        if names.PREDICTED_RUNTIME in json.loads(reply)["metadata"].get("annotations", {}):
            return True
    return False
