"""The SparkApplications of either operator: looked up once, or kept in caches."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence

from elbowroom.api.applications.adapters import ADAPTERS
from elbowroom.api.applications.application import Application
from elbowroom.api.names import ResourceKind
from elbowroom.kube.cache import Cache, list_once
from elbowroom.kube.client import ApiError, Cluster, path_of


async def list_applications(cluster: Cluster, namespace: str | None) -> list[Application]:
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


async def read_application(cluster: Cluster, namespace: str, name: str) -> Application | None:
    """None also for a user who may not read it."""
    for adapter in ADAPTERS:
        try:
            if body := await cluster.find(path_of(adapter.kind, namespace, name)):
                return adapter.decode(body)
        except ApiError as error:
            if error.status != 403:
                raise
    return None


class Applications:
    def __init__(self, caches: Sequence[Cache[Application]]) -> None:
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
