"""Reads, caches and releases the SparkApplications of both operators."""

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
    """Lists both kinds. Raises ApiError 403 only if both are forbidden, because few users have RBAC permissions for an
    operator that they do not use."""
    found, forbidden = [], []
    for adapter in ADAPTERS:
        try:
            found += await list_once(cluster, adapter.kind, adapter.decode, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            forbidden.append(error)
    if len(forbidden) == len(ADAPTERS):
        raise forbidden[0]
    return found


async def read_application(cluster: KubeClient, namespace: str, name: str) -> Application | None:
    """Gets an application of either kind. Returns None if it does not exist or the user may not read it."""
    for adapter in ADAPTERS:
        try:
            if body := await cluster.find(resource_path(adapter.kind, namespace, name)):
                return adapter.decode(body)
        except ApiError as error:
            if error.status != 403:
                raise
    return None


class ApplicationCache:
    """The informers of both SparkApplication kinds, read as one."""

    def __init__(self, informers: Sequence[Informer[Application]]) -> None:
        self._informers = informers
        self._starting: dict[str, Application] = {}  # By uid. Some may have started since they were last checked.
        self._starting_order: list[tuple[float, str]] = []
        self.add_listener(self._index)

    def add_listener(self, listener: Callable[[Application, bool], None]) -> None:
        for informer in self._informers:
            informer.add_listener(listener)

    def get(self, name: str, namespace: str, kind: ResourceKind | None = None) -> Application | None:
        found = (informer.get(name, namespace) for informer in self._informers if kind in (None, informer.kind))
        return next(filter(None, found), None)

    def values(self) -> Iterator[Application]:
        return (application for informer in self._informers for application in informer.values())

    def starting(self, limit: int, now: float) -> list[Application]:
        """The oldest applications that are starting up. They are indexed, because every admission asks for them."""
        found: list[Application] = []
        while len(found) < min(limit, len(self._starting_order)):
            application = self._starting[self._starting_order[len(found)][1]]
            if application.is_starting_up(now):
                found.append(application)
            else:
                self._unindex(application.uid)
        return found

    def _index(self, application: Application, is_deleted: bool) -> None:
        self._unindex(application.uid)
        if not is_deleted and application.is_starting_up(application.submitted or application.created or 0):
            self._starting[application.uid] = application
            insort(self._starting_order, (application.created or 0, application.uid))

    def _unindex(self, uid: str) -> None:
        if known := self._starting.pop(uid, None):
            del self._starting_order[bisect_left(self._starting_order, (known.created or 0, uid))]


def release_text(application: Application, why: str, now: float) -> str:
    return f"released after {format_duration(max(now - (application.created or now), 0))}, because {why}"


async def lift_hold(cluster: KubeClient, application: Application, annotations: Mapping[str, str | None]) -> None:
    """Resumes a held application. Raises ApiError 409 if it has changed since it was read, because someone else may
    have taken over `spec.suspend`."""
    assert application.suspension.held_until is not None
    changes = {name: text and wrap_annotation(text) for name, text in annotations.items()} | {
        names.HELD_UNTIL: None,
        names.WAS_HELD: "true",
    }
    metadata = {"resourceVersion": application.resource_version, "annotations": changes}
    path = resource_path(application.kind, application.namespace, application.name)
    await cluster.merge(path, {"metadata": metadata, "spec": {"suspend": None}})
