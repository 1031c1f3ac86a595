"""Looks at an installation with the user's rights. What the user may not see is marked so, and the rest goes on."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.adapters import ADAPTERS, KUBEFLOW
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.names import APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK
from elbowroom.api.node_load import Heartbeat, decode_published_load
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.checkup.kinds import OWN_KINDS, is_spark_operator
from elbowroom.cli.checkup.seen import Deployment, Seen, Unseen
from elbowroom.cli.cluster.session import Session
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.kube.probe import probe_webhook
from elbowroom.kube.webhook_config import WebhookConfiguration

T = TypeVar("T")

_CONTROLLER, _WEBHOOK = "elbowroom-controller", "elbowroom-webhook"


async def look_at(session: Session, own_namespace: str | None, job_namespace: str | None) -> Seen:
    cluster = session.cluster

    async def one(
        kind: names.ResourceKind, where: str | None, name: str, decode: Callable[[bytes], T]
    ) -> T | Unseen | None:
        body = await _if_allowed(cluster.find(resource_path(kind, where, name)))
        try:
            return decode(body) if isinstance(body, bytes) else body
        except ValueError as error:
            return Unseen(f"the {kind.kind} {name} cannot be read: {error}")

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
    if isinstance(diagnoses, Unseen):
        here = job_namespace or session.namespace
        diagnoses = await _if_allowed(list_once(cluster, names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary), here))
    candidates = [job_namespace] if job_namespace else _job_namespaces(diagnoses, session.namespace)
    adapter = next((one for one in ADAPTERS if served[one.kind.api_version]), KUBEFLOW)
    pause = await one(names.CONFIG_MAP, own, names.PAUSE_CONFIG_MAP, decoder_for(PartialObjectMetadata))
    return Seen(
        namespace=own,
        served=served,
        definitions={name: await one(names.CRD, None, name, decoder_for(dict[str, Any])) for name in crds},
        controller=await one(names.DEPLOYMENT, own, _CONTROLLER, decoder_for(Deployment)),
        webhook=await one(names.DEPLOYMENT, own, _WEBHOOK, decoder_for(Deployment)),
        spark_operators=deployments if isinstance(deployments, Unseen) else [*filter(is_spark_operator, deployments)],
        hooks=hooks,
        probe=await probe_webhook(cluster, adapter, candidates, _coverage(hooks[APPLICATION_WEBHOOK], own)),
        is_paused=pause if isinstance(pause, Unseen) else pause is not None,
        policies=await _if_allowed(list_once(cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json)),
        diagnoses=diagnoses,
        load=await one(names.CONFIG_MAP, own, names.NODE_LOAD, decode_published_load),
        heartbeat=await one(names.LEASE, own, names.NODE_LOAD, decoder_for(Heartbeat)),
        now=time.time(),
    )


async def _if_allowed(request: Awaitable[T]) -> T | Unseen:
    try:
        return await request
    except ApiError as error:
        if error.status == 401:
            raise
        return Unseen(error.message.rpartition(" is forbidden: ")[2])


class _Resource(msgspec.Struct):
    name: str


class _Resources(msgspec.Struct):
    resources: list[_Resource]


async def _resources(cluster: KubeClient, version: str) -> list[str]:
    """From discovery, which every user may read."""
    body = await cluster.find(f"/apis/{version}")
    return [one.name for one in decoder_for(_Resources)(body).resources] if body else []


def _home(deployments: list[Deployment] | Unseen) -> str:
    known = [] if isinstance(deployments, Unseen) else deployments
    return next((one.metadata.namespace for one in known if one.metadata.name == _CONTROLLER), "elbowroom")


def _job_namespaces(diagnoses: list[DiagnosisSummary] | Unseen, of_context: str | None) -> list[str]:
    latest = None if isinstance(diagnoses, Unseen) else max(diagnoses, key=lambda one: one.recency, default=None)
    return list(dict.fromkeys(filter(None, [latest.metadata.namespace if latest else None, of_context, "default"])))


def _coverage(hook: WebhookConfiguration | Unseen | None, own: str) -> dict[str, Any]:
    if isinstance(hook, WebhookConfiguration) and hook.webhooks:
        return hook.webhooks[0].namespace_selector
    as_installed = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [own, "kube-system"]}
    return {"matchExpressions": [as_installed]}
