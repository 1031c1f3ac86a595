"""Reads, caches and releases applications: both operators' SparkApplications, and driver pods that have none."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Mapping, Sequence

from elbowroom.api import names
from elbowroom.api.applications.adapters import ADAPTERS, application_of_pod, attempt_id_of_submission
from elbowroom.api.applications.application import Application, with_preset
from elbowroom.api.applications.driver_pod import DriverPod
from elbowroom.api.conf.edits import Preset
from elbowroom.api.names import ResourceKind
from elbowroom.kube.client import ApiError, KubeClient, resource_path
from elbowroom.kube.informer import Informer, Key, list_once
from elbowroom.kube.retry import suppress_errors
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
    """Every application. A SparkApplication is joined with the preset of its current attempt's driver pod."""

    def __init__(self, informers: Sequence[Informer[Application]], drivers: Informer[DriverPod]) -> None:
        self._informers = {informer.kind: informer for informer in informers}
        self._joined: dict[ResourceKind, dict[Key, Application]] = {kind: {} for kind in self._informers}
        self._presets: dict[Key, Preset] = {}  # By namespace and attempt id.
        self._plain_pods: dict[Key, Application] = {}  # By namespace and Spark's application id.
        self._listeners: list[Callable[[Application, bool], None]] = [self._index]
        self._starting: dict[str, Application] = {}  # By uid. Some may have started since they were last checked.
        self._starting_order: list[tuple[float, str]] = []
        for informer in informers:
            informer.add_listener(self._on_application)
        drivers.add_listener(self._on_driver)

    def add_listener(self, listener: Callable[[Application, bool], None]) -> None:
        self._listeners.append(listener)

    def get(self, name: str, namespace: str, kind: ResourceKind | None = None) -> Application | None:
        """Finds a SparkApplication."""
        found = (cached.get((namespace, name)) for each, cached in self._joined.items() if kind in (None, each))
        return next(filter(None, found), None)

    def as_submitted(self, name: str, namespace: str, kind: ResourceKind) -> Application | None:
        return self._informers[kind].get(name, namespace)

    def of_pod(self, namespace: str, labels: Mapping[str, str]) -> Application | None:
        """The application that a pod's labels name. They can be forged, but only within the namespace."""
        if owner := application_of_pod(labels):
            return self.get(owner[0], namespace, owner[1])
        return self.plain_pod(namespace, labels.get(names.SPARK_APPLICATION_ID, ""))

    def plain_pod(self, namespace: str, spark_id: str) -> Application | None:
        return self._plain_pods.get((namespace, spark_id))

    def values(self) -> Iterator[Application]:
        return (each for cached in (*self._joined.values(), self._plain_pods) for each in cached.values())

    def update_plain_pod(self, application: Application, is_deleted: bool = False) -> None:
        """Of two pods with one Spark id, the newer is kept, and both are passed on to the listeners."""
        key = application.namespace, application.spark_id
        known = self._plain_pods.get(key, application)
        if is_deleted and known.uid == application.uid:
            self._plain_pods.pop(key, None)
        elif not is_deleted and (known.created or 0) <= (application.created or 0):
            self._plain_pods[key] = application
        self._notify(application, is_deleted)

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

    def _on_application(self, application: Application, is_deleted: bool) -> None:
        namespace, joined = application.namespace, self._joined[application.kind]
        if preset := self._presets.get((namespace, attempt_id_of_submission(application.submission))):
            application = with_preset(application, preset)
        joined[namespace, application.name] = application
        if is_deleted:
            del joined[namespace, application.name]
        self._notify(application, is_deleted)

    def _on_driver(self, driver: DriverPod, is_deleted: bool) -> None:
        key = driver.namespace, driver.attempt_id
        if driver.application:
            self.update_plain_pod(driver.application, is_deleted)
        elif is_deleted:
            self._presets.pop(key, None)
        elif driver.owner and driver.attempt_id and self._presets.get(key) != driver.preset:
            self._presets[key] = driver.preset
            if application := self.as_submitted(driver.owner[0], driver.namespace, driver.owner[1]):
                self._on_application(application, is_deleted=False)

    def _notify(self, application: Application, is_deleted: bool) -> None:
        for listener in self._listeners:
            with suppress_errors("informer", "handle a change to an application"):
                listener(application, is_deleted)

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
