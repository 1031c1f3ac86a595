"""The SparkApplications of either operator: looked up once, or kept in caches."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Mapping, Sequence

from elbowroom.api import names
from elbowroom.api.applications.adapters import ADAPTERS
from elbowroom.api.applications.application import Application
from elbowroom.api.names import ResourceKind
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import Informer, list_once
from elbowroom.scheduling.admission.mutation import wrap_annotation
from elbowroom.units import format_duration


async def list_applications(cluster: KubeClient, namespace: str | None) -> list[Application]:
    """Raises ApiError 403 only if no kind may be read: few have rights to an operator that they do not use."""
    found, refusals = [], []
    for adapter in ADAPTERS:
        try:
            found += await list_once(cluster, adapter.kind, adapter.decode, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            refusals.append(error)
    if len(refusals) == len(ADAPTERS):
        raise refusals[0]
    return found


async def read_application(cluster: KubeClient, namespace: str, name: str) -> Application | None:
    """None also for a user who may not read it."""
    for adapter in ADAPTERS:
        try:
            if body := await cluster.find(resource_path(adapter.kind, namespace, name)):
                return adapter.decode(body)
        except ApiError as error:
            if error.status != 403:
                raise
    return None


class ApplicationCache:
    def __init__(self, caches: Sequence[Informer[Application]]) -> None:
        self._caches = caches
        self._arriving: dict[str, Application] = {}  # By uid. Some may have been so only when last seen.
        self._order: list[tuple[float, str]] = []
        self.listen(self._index)

    def listen(self, listener: Callable[[Application, bool], None]) -> None:
        for cache in self._caches:
            cache.listen(listener)

    def get(self, name: str, namespace: str, kind: ResourceKind | None = None) -> Application | None:
        found = (cache.get(name, namespace) for cache in self._caches if kind in (None, cache.kind))
        return next(filter(None, found), None)

    def values(self) -> Iterator[Application]:
        return (one for cache in self._caches for one in cache.values())

    def arriving(self, most: int, now: float) -> list[Application]:
        """The oldest. Each admission asks, so it must not take a look at every application."""
        found: list[Application] = []
        while len(found) < min(most, len(self._order)):
            if (one := self._arriving[self._order[len(found)][1]]).is_starting_up(now):
                found.append(one)
            else:
                self._drop(one.uid)
        return found

    def _index(self, application: Application, is_gone: bool) -> None:
        self._drop(application.uid)
        if not is_gone and application.is_starting_up(application.submitted or application.created or 0):
            self._arriving[application.uid] = application
            insort(self._order, (application.created or 0, application.uid))

    def _drop(self, uid: str) -> None:
        if known := self._arriving.pop(uid, None):
            del self._order[bisect_left(self._order, (known.created or 0, uid))]


# MERGED: The one place that lifts a hold.


def release_text(application: Application, why: str, now: float) -> str:
    return f"released after {format_duration(max(now - (application.created or now), 0))}, since {why}"


async def lift_hold(cluster: KubeClient, application: Application, annotations: Mapping[str, str | None]) -> None:
    """Raises ApiError 409 if the application has changed, since its suspension may now be someone else's."""
    assert application.suspension.held_until is not None
    changes = {name: text and wrap_annotation(text) for name, text in annotations.items()} | {names.HELD_UNTIL: None}
    metadata = {"resourceVersion": application.resource_version, "annotations": changes}
    path = resource_path(application.kind, application.namespace, application.name)
    await cluster.merge(path, {"metadata": metadata, "spec": {"suspend": None}})
