"""The cached view of the cluster that both the webhook and the controller read."""

import asyncio
import heapq
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from elbowroom.api import names
from elbowroom.api.applications.adapters import ADAPTERS, InstalledCRD
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.driver_pod import decode_driver
from elbowroom.api.core import LimitRange, Node, PartialObjectMetadata
from elbowroom.api.node_load import SHARD_LABEL, Heartbeat, NodeLoad, decode_shard, merge_shards
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.api.profile import ProfileDigest, pack_profile
from elbowroom.api.runtime_model import ScalingEvidence
from elbowroom.kube.applications import ApplicationCache
from elbowroom.kube.client import KubeClient
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.webhook_config import REVIEWED_RESOURCES, WebhookConfiguration

T = TypeVar("T")
InformerT = TypeVar("InformerT", bound=Informer[Any])
InformerFactory = Callable[[KubeClient, names.ResourceKind, Callable[[bytes], Any]], Informer[Any]]


class ClusterState:
    """A process's informers, and lookups across them.

    `custom_informer` makes the informers of SparkApplications and of Elbowroom's own kinds.
    """

    def __init__(self, cluster: KubeClient, own_namespace: str, custom_informer: InformerFactory = Informer) -> None:
        self.cluster = cluster
        self.own_namespace = own_namespace
        self.informers: list[Informer[Any]] = []
        self._custom_informer = custom_informer
        self.policies = self.watch_custom(names.SPARK_POLICY, SparkPolicy.model_validate_json)
        self.profiles = self.watch_custom(names.SPARK_PROFILE, pack_profile)
        spark_applications = [self.watch_custom(adapter.kind, adapter.decode) for adapter in ADAPTERS]
        self.applications = ApplicationCache(
            spark_applications,
            self.add(Informer(cluster, names.POD, decode_driver, labelSelector=f"{names.SPARK_ROLE}=driver")),
        )
        self.namespaces = self.add(Informer(cluster, names.NAMESPACE, decoder_for(PartialObjectMetadata)))
        self.nodes = self.add(Informer(cluster, names.NODE, _decode_node))
        self._limit_ranges = self.add(Informer(cluster, names.LIMIT_RANGE, decoder_for(LimitRange)))
        self._crds = {each.kind: self.watch_named(names.CRD, each.decode_crd, each.crd_name) for each in ADAPTERS}
        for informer in spark_applications:
            self._crds[informer.kind].add_listener(_relist_when_suspend_is_added(informer))
        self._pause = self.watch_named(
            names.CONFIG_MAP, decoder_for(PartialObjectMetadata), names.PAUSE_CONFIG_MAP, own_namespace
        )
        self.load_shards = self.add(
            Informer(cluster, names.CONFIG_MAP, decode_shard, own_namespace, labelSelector=SHARD_LABEL)
        )
        self._merged_loads: tuple[int, dict[str, NodeLoad] | None] = 0, None  # With the revision that they are from.
        self._heartbeat = self.watch_named(names.LEASE, decoder_for(Heartbeat), names.NODE_LOAD, own_namespace)

    def add(self, informer: InformerT) -> InformerT:
        """Adds an informer to those that `run` starts and the probes check."""
        self.informers.append(informer)
        return informer

    def watch_custom(self, kind: names.ResourceKind, decode: Callable[[bytes], T]) -> Informer[T]:
        return self.add(self._custom_informer(self.cluster, kind, decode))

    def watch_named(
        self, kind: names.ResourceKind, decode: Callable[[bytes], T], name: str, namespace: str | None = None
    ) -> Informer[T]:
        """Watches a single object, which RBAC can permit by its name."""
        return self.add(Informer(self.cluster, kind, decode, namespace, fieldSelector=f"metadata.name={name}"))

    def watch_webhook_configurations(self) -> dict[str, Informer[WebhookConfiguration]]:
        kind, decode = names.MUTATING_WEBHOOK_CONFIGURATION, decoder_for(WebhookConfiguration)
        return {name: self.watch_named(kind, decode, name) for name in REVIEWED_RESOURCES}

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self.informers))

    async def wait_until_synced(self) -> None:
        for informer in self.informers:
            await informer.synced.wait()

    def unsynced(self) -> list[str]:
        return [informer.kind.plural for informer in self.informers if not informer.synced.is_set()]

    def stale(self) -> list[str]:
        return [informer.kind.plural for informer in self.informers if informer.is_stale]

    @property
    def is_paused(self) -> bool:
        return bool(self._pause.values())

    def can_suspend(self, application: Application) -> bool:
        """Whether the installed version of the application's CRD has `spec.suspend`."""
        return any(crd.has_suspend for crd in self._crds[application.kind].values())

    @property
    def load_revision(self) -> int:
        return self.load_shards.revision

    @property
    def policy_revision(self) -> int:
        """Grows whenever `policy` or `profile` may give a different answer."""
        return self.policies.revision + self.profiles.revision + self.namespaces.revision

    def policy(self, application: Application) -> SparkPolicy:
        namespace = self.namespaces.get(application.namespace)
        policy = policy_for(self.policies.values(), namespace.metadata.labels if namespace else {}, application.labels)
        return policy.for_plain_pods if application.is_plain_pod else policy

    def profile(self, application: Application) -> ProfileDigest | None:
        packed = self.profiles.get(names.profile_name(application.job), application.namespace)
        return packed.digest if packed else None

    def similar_profiles(self, application: Application, limit: int) -> list[ProfileDigest]:
        """The latest profiles in the application's namespace that have a model of the code that it starts."""
        wanted = application.namespace, application.entry_point
        similar = (each for each in self.profiles.values() if (each.namespace, each.entry_point) == wanted)
        latest = heapq.nlargest(limit, similar, key=lambda each: each.updated.timestamp() if each.updated else 0)
        return [each.digest for each in latest]

    def peer_evidence(self, namespace: str, job: str) -> list[ScalingEvidence]:
        """What the namespace's other jobs show about the cluster. No tenant's runs affect another's predictions."""
        own = names.profile_name(job)
        peers = (each for each in self.profiles.values() if each.namespace == namespace and each.name != own)
        return [each.evidence for each in peers if each.evidence]

    def limit_ranges_of(self, namespace: str) -> list[LimitRange]:
        return [found for found in self._limit_ranges.values() if found.metadata.namespace == namespace]

    def loads(self, now: float) -> dict[str, NodeLoad] | None:
        """The published node loads, or None if the controller's heartbeat has expired."""
        if self._merged_loads[0] != self.load_revision:
            shards = self.load_shards.values()
            self._merged_loads = self.load_revision, merge_shards(shards) if shards else None
        heartbeat = self._heartbeat.get(names.NODE_LOAD, self.own_namespace)
        return self._merged_loads[1] if heartbeat and heartbeat.is_fresh(now) else None


def _relist_when_suspend_is_added(applications: Informer[Application]) -> Callable[[InstalledCRD, bool], None]:
    """Until the API server closes it, an open watch prunes by the old schema, so it can hide a hold."""
    had_suspend = True

    def on_crd(crd: InstalledCRD, is_deleted: bool) -> None:
        nonlocal had_suspend
        if crd.has_suspend and not had_suspend:
            applications.relist()
        had_suspend = crd.has_suspend

    return on_crd


def _decode_node(body: bytes) -> Node:
    """Decodes a node without its resource version, so that a kubelet's heartbeat does not count as a change."""
    node = msgspec.json.decode(body, type=Node)
    node.metadata.resource_version = ""
    return node
