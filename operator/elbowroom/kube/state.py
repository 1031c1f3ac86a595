"""The caches that both the webhook and the controller decide from."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.adapters import ADAPTERS
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Node, PartialObjectMetadata
from elbowroom.api.node_load import Heartbeat, NodeLoad, decode_published_load
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.api.profile import ProfileDigest, pack_profile
from elbowroom.kube.applications import ApplicationCache
from elbowroom.kube.client import KubeClient
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.latest import Latest
from elbowroom.kube.webhook_config import REVIEWED_RESOURCES, WebhookConfiguration
from elbowroom.scheduling.admission.risk import build_snapshot
from elbowroom.scheduling.contention import ResourceProfile, resource_profile_of
from elbowroom.scheduling.placement.rollout import RolloutDecision, decide_rollout
from elbowroom.scheduling.placement.snapshot import ClusterSnapshot, NodeTable, ProjectedLoad

T = TypeVar("T")
C = TypeVar("C", bound=Informer[Any])


class ClusterState:
    def __init__(self, cluster: KubeClient, own_namespace: str) -> None:
        self.cluster = cluster
        self.own_namespace = own_namespace
        self.caches: list[Informer[Any]] = []
        self.policies = self.cache(names.SPARK_POLICY, SparkPolicy.model_validate_json)
        self.profiles = self.cache(names.SPARK_PROFILE, pack_profile)
        self.namespaces = self.cache(names.NAMESPACE, decoder_for(PartialObjectMetadata))
        self.nodes = self.cache(names.NODE, _steady_node)
        self.applications = ApplicationCache([self.cache(one.kind, one.decode) for one in ADAPTERS])
        self._crd = self.cache(names.CRD, kubeflow.decode_crd, fieldSelector=f"metadata.name={kubeflow.CRD_NAME}")
        self._pause = self.cache(
            names.CONFIG_MAP,
            decoder_for(PartialObjectMetadata),
            own_namespace,
            fieldSelector=f"metadata.name={names.PAUSE_CONFIG_MAP}",
        )
        ours = f"metadata.name={names.NODE_LOAD}"
        self._load = self.cache(names.CONFIG_MAP, decode_published_load, own_namespace, fieldSelector=ours)
        self._heartbeat = self.cache(names.LEASE, decoder_for(Heartbeat), own_namespace, fieldSelector=ours)
        self._columns, self._pool, self.prospect = (
            Latest[NodeTable](),
            Latest[ClusterSnapshot](),
            Latest[ProjectedLoad](),
        )

    def cache(
        self, kind: names.ResourceKind, decode: Callable[[bytes], T], namespace: str | None = None, **selectors: str
    ) -> Informer[T]:
        return self.keep(Informer(self.cluster, kind, decode, namespace, **selectors))

    def watch_webhook_configurations(self) -> dict[str, Informer[WebhookConfiguration]]:
        """Adds a cache for each of ours, by name. RBAC permits watching them only one name at a time."""
        return {
            name: self.cache(
                names.MUTATING_WEBHOOK_CONFIGURATION,
                decoder_for(WebhookConfiguration),
                fieldSelector=f"metadata.name={name}",
            )
            for name in REVIEWED_RESOURCES
        }

    def keep(self, cache: C) -> C:
        """Adds a cache to those that `run` keeps and the probes watch."""
        self.caches.append(cache)
        return cache

    async def run(self) -> None:
        await asyncio.gather(*(cache.run() for cache in self.caches))

    async def wait_until_synced(self) -> None:
        for cache in self.caches:
            await cache.synced.wait()

    def unsynced(self) -> list[str]:
        return [cache.kind.plural for cache in self.caches if not cache.synced.is_set()]

    def stale(self) -> list[str]:
        return [cache.kind.plural for cache in self.caches if cache.is_stale]

    @property
    def is_paused(self) -> bool:
        return bool(self._pause.values())

    @property
    def can_suspend(self) -> bool:
        return any(crd.has_suspend for crd in self._crd.values())

    def policy(self, namespace: str, labels: dict[str, str]) -> SparkPolicy:
        known = self.namespaces.get(namespace)
        return policy_for(self.policies.values(), known.metadata.labels if known else {}, labels)

    def profile(self, application: Application) -> ProfileDigest | None:
        packed = self.profiles.get(names.profile_name(application.job), application.namespace)
        return packed.digest if packed else None

    def appetite(self, application: Application) -> ResourceProfile:
        return resource_profile_of(application, self.profile(application))

    def standing(self, application: Application, scheduler: str = "") -> RolloutDecision:
        return decide_rollout(
            application, self.policy(application.namespace, application.labels), self.is_paused, scheduler
        )

    def node_columns(self) -> NodeTable:
        return self._columns.of(self.nodes.changes, lambda: NodeTable(self.nodes.values()))

    def pool(self, now: float) -> ClusterSnapshot | None:
        if (loads := self.loads(now)) is None:
            return None
        return self._pool.of(
            (self.nodes.changes, self._load.changes), lambda: build_snapshot(self.node_columns(), loads)
        )

    def published_loads(self) -> dict[str, NodeLoad] | None:
        published = self._load.get(names.NODE_LOAD, self.own_namespace)
        return published.load.nodes if published else None

    def loads(self, now: float) -> dict[str, NodeLoad] | None:
        """None unless the controller has lately vouched for them."""
        heartbeat = self._heartbeat.get(names.NODE_LOAD, self.own_namespace)
        return self.published_loads() if heartbeat and heartbeat.is_fresh(now) else None


def _steady_node(body: bytes) -> Node:
    """Without its version, so that a kubelet's heartbeat does not count as a change."""
    node = msgspec.json.decode(body, type=Node)
    node.metadata.resource_version = ""
    return node
