"""The caches that both the webhook and the controller decide from."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from elbowroom.api import kubeflow, names
from elbowroom.api.application import Application
from elbowroom.api.load import Heartbeat, NodeLoad, decode_published_load
from elbowroom.api.objects import Named, Node
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.api.profile import ProfileDigest
from elbowroom.kube.cache import Cache, view_of
from elbowroom.kube.client import Cluster
from elbowroom.place.appetite import Appetite, appetite_of
from elbowroom.place.rollout import Standing, standing_of

T = TypeVar("T")
C = TypeVar("C", bound=Cache[Any])


class ClusterState:
    def __init__(self, cluster: Cluster, own_namespace: str) -> None:
        self.cluster = cluster
        self.own_namespace = own_namespace
        self._caches: list[Cache[Any]] = []
        self.policies = self.cache(names.POLICY, SparkPolicy.model_validate_json)
        self.profiles = self.cache(names.PROFILE, ProfileDigest.model_validate_json)
        self.namespaces = self.cache(names.NAMESPACE, view_of(Named))
        self.nodes = self.cache(names.NODE, view_of(Node))
        self.applications = self.cache(names.KUBEFLOW_APPLICATION, kubeflow.decode_application)
        self._crd = self.cache(
            names.CRD, kubeflow.decode_definition, fieldSelector=f"metadata.name={kubeflow.CRD_NAME}"
        )
        self._pause = self.cache(
            names.CONFIG_MAP, view_of(Named), own_namespace, fieldSelector=f"metadata.name={names.PAUSE}"
        )
        ours = f"metadata.name={names.NODE_LOAD}"
        self._load = self.cache(names.CONFIG_MAP, decode_published_load, own_namespace, fieldSelector=ours)
        self._heartbeat = self.cache(names.LEASE, view_of(Heartbeat), own_namespace, fieldSelector=ours)

    def cache(
        self, kind: names.Kind, decode: Callable[[bytes], T], namespace: str | None = None, **selectors: str
    ) -> Cache[T]:
        return self.keep(Cache(self.cluster, kind, decode, namespace, **selectors))

    def keep(self, cache: C) -> C:
        """Adds a cache to those that `run` keeps and the probes watch."""
        self._caches.append(cache)
        return cache

    async def run(self) -> None:
        await asyncio.gather(*(cache.run() for cache in self._caches))

    async def wait_until_synced(self) -> None:
        for cache in self._caches:
            await cache.synced.wait()

    def unsynced(self) -> list[str]:
        return [cache.kind.plural for cache in self._caches if not cache.synced.is_set()]

    def stale(self) -> list[str]:
        return [cache.kind.plural for cache in self._caches if cache.is_stale]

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
        return self.profiles.get(names.profile_name(application.job), application.namespace)

    def appetite(self, application: Application) -> Appetite:
        return appetite_of(application, self.profile(application))

    def standing(self, application: Application, scheduler: str = "") -> Standing:
        return standing_of(
            application, self.policy(application.namespace, application.labels), self.is_paused, scheduler
        )

    def published_loads(self) -> dict[str, NodeLoad] | None:
        published = self._load.get(names.NODE_LOAD, self.own_namespace)
        return published.load.nodes if published else None

    def loads(self, now: float) -> dict[str, NodeLoad] | None:
        """None unless the controller has lately vouched for them."""
        heartbeat = self._heartbeat.get(names.NODE_LOAD, self.own_namespace)
        return self.published_loads() if heartbeat and heartbeat.is_fresh(now) else None
