"""The informer: a cache of one kind, kept current by list and watch, that holds only a few fields of each object."""

import asyncio
import sys
import time
from collections.abc import Callable, ValuesView
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from elbowroom.api.core import MetadataView, PartialObjectMetadata
from elbowroom.api.names import ResourceKind
from elbowroom.errors import InputError
from elbowroom.kube.client import ApiError, KubeClient, resource_path, watch_error
from elbowroom.kube.clock import Clock
from elbowroom.kube.retry import Backoff, report_error, suppress_errors

T = TypeVar("T")
Key = tuple[str, str]  # An object's namespace and name.

PAGE_SIZE = 200
WATCH_SECONDS = 60
MIN_WATCH_SECONDS = 5  # A watch that ends sooner has failed, whatever it brought.
STALE_AFTER_SECONDS = 3 * WATCH_SECONDS
MISSING_CRD_RETRY_SECONDS = 10
# Version 0 would mean the same, but the API server would then ignore the page size.
_ANY_VERSION = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class _PageMeta(Struct, rename="camel"):
    resource_version: str
    next_page: str = field(default="", name="continue")


class _Page(Struct):
    metadata: _PageMeta
    items: list[Raw]


class _WatchEvent(Struct):
    type: str
    object: Raw


class WatchBackoff:
    """Delays a watch request that follows a failed or very short one. Only a watch that lasts resets the delay."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._backoff = Backoff(initial=1, maximum=16, factor=1.25, jitter=1)
        self._opened: float | None = None

    def on_open(self) -> None:
        self._opened = self._clock.now()

    @property
    def has_lasted(self) -> bool:
        return self._opened is not None and self._clock.now() - self._opened >= MIN_WATCH_SECONDS

    async def wait(self, error: Exception | None = None) -> None:
        """Waits for as long as the end of the last watch calls for."""
        has_lasted, was_open, self._opened = self.has_lasted, self._opened is not None, None
        if has_lasted:
            self._backoff.reset()
        if error or (was_open and not has_lasted):
            await self._clock.sleep(self._backoff.next_delay(error))


class Informer(Generic[T]):
    """Caches the objects of one kind, and tells listeners of each change.

    A kind whose CRD is not installed counts as empty until it is. An object that cannot be decoded is left out.
    """

    def __init__(
        self,
        cluster: KubeClient,
        kind: ResourceKind,
        decode: Callable[[bytes], T],
        namespace: str | None = None,
        **selectors: str,
    ) -> None:
        self.kind = kind
        self.label = " ".join([f"{kind.api_version}/{kind.plural}", *selectors.values()])
        self.synced = asyncio.Event()
        self.revision = 0  # Grows whenever a cached object changes.
        self._cluster = cluster
        self._decode = decode
        self._path = resource_path(kind, namespace)
        self._selectors = selectors
        self._objects: dict[Key, T] = {}
        self._uids: dict[Key, str] = {}
        self._resource_version: str | None = None  # Where the next watch starts. None means that it must list first.
        self._needs_list = False
        self._has_tried_list = False
        self._last_contact = time.monotonic()
        self._listeners: list[Callable[[T, bool], None]] = []
        self._backoff = WatchBackoff(Clock())

    def add_listener(self, listener: Callable[[T, bool], None]) -> None:
        """Calls `listener(object, is_deleted)` for every later change."""
        self._listeners.append(listener)

    def relist(self) -> None:
        """Lists again when the current watch ends."""
        self._needs_list = True

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._objects.get((namespace, name))

    def values(self) -> ValuesView[T]:
        return self._objects.values()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_contact

    @property
    def is_stale(self) -> bool:
        """Whether the watch seems dead. That can happen while the process lives, so the liveness probe checks it."""
        return self.silent_seconds > STALE_AFTER_SECONDS

    async def run(self) -> None:
        while True:
            try:
                if self._needs_list or not self._resource_version:
                    self._needs_list, self._resource_version = False, None
                    is_first, self._has_tried_list = not self._has_tried_list, True
                    self._resource_version = await self.fill(from_cache=is_first)  # A later one must not go back.
                if self._resource_version:
                    await self._watch(self._resource_version)
                    await self._backoff.wait()
                else:
                    await asyncio.sleep(MISSING_CRD_RETRY_SECONDS)
            except Exception as error:
                report_error("informer", f"watch {self.label}", error)
                # After any other error, listing again would only add to the server's load.
                if isinstance(error, ApiError) and error.status in (404, 410):
                    self._resource_version = None
                await self._backoff.wait(error)

    async def fill(self, *, from_cache: bool = False) -> str | None:
        """Lists all objects, and returns the resource version to watch from, or None if the CRD is not installed.

        The API server's watch cache may lag a little, but lists custom resources for a sixth of the CPU time.
        """
        unlisted, version = set(self._uids), None
        position = _ANY_VERSION if from_cache else {}
        while not version and (
            reply := await self._cluster.find(self._path, limit=PAGE_SIZE, **self._selectors, **position)
        ):
            page = msgspec.json.decode(reply, type=_Page)
            for item in page.items:
                metadata = self._store(bytes(item), is_deleted=False)
                unlisted.discard((metadata.namespace, metadata.name))
            position, self._last_contact = {"continue": page.metadata.next_page}, time.monotonic()
            version = None if page.metadata.next_page else page.metadata.resource_version
        for key in unlisted:
            self._remove(key)
        self._last_contact = time.monotonic()
        self.synced.set()
        return version

    async def _watch(self, version: str) -> None:
        """Runs one watch request. The server ends it after a while, or at once if `version` has expired."""
        self._backoff.on_open()
        async for line in self._cluster.watch(self._path, WATCH_SECONDS, resourceVersion=version, **self._selectors):
            event = msgspec.json.decode(line, type=_WatchEvent)
            if event.type == "ERROR":
                error = watch_error(bytes(event.object))
                if error.status != 429:  # The same watch would fail again.
                    self._resource_version = None
                if error.status == 410:  # An expired version is routine.
                    return
                raise error
            if event.type == "BOOKMARK":
                metadata = msgspec.json.decode(event.object, type=PartialObjectMetadata).metadata
            else:
                metadata = self._store(bytes(event.object), is_deleted=event.type == "DELETED")
            self._resource_version = metadata.resource_version
            self._mark_alive()
        if self._backoff.has_lasted:
            self._mark_alive()

    def _mark_alive(self) -> None:
        self._last_contact = time.monotonic()

    def _store(self, body: bytes, *, is_deleted: bool) -> MetadataView:
        metadata = msgspec.json.decode(body, type=PartialObjectMetadata).metadata
        key = sys.intern(metadata.namespace), metadata.name
        if self._uids.get(key, metadata.uid) != metadata.uid:  # It was deleted and recreated between two watches.
            self._remove(key)
        try:
            decoded = self._decode(body)
            self.revision += self._objects.get(key) != decoded
            self._objects[key] = decoded
        except ValueError as error:
            report_error("informer", f"decode {self.kind.kind} {'/'.join(key)}", InputError(str(error)))
            is_deleted = True
        self._uids[key] = metadata.uid
        if is_deleted:
            self._remove(key)
        else:
            self._notify(decoded, is_deleted=False)
        return metadata

    def _remove(self, key: Key) -> None:
        del self._uids[key]
        self.revision += 1
        if key in self._objects:
            self._notify(self._objects.pop(key), is_deleted=True)

    def _notify(self, changed: T, *, is_deleted: bool) -> None:
        for listener in self._listeners:
            with suppress_errors("informer", f"handle a change to a {self.kind.kind}"):
                listener(changed, is_deleted)


async def list_once(
    cluster: KubeClient,
    kind: ResourceKind,
    decode: Callable[[bytes], T],
    namespace: str | None = None,
    *,
    from_cache: bool = False,
    **selectors: str,
) -> list[T]:
    informer = Informer(cluster, kind, decode, namespace, **selectors)
    await informer.fill(from_cache=from_cache)
    return list(informer.values())


def decoder_for(view: type[T]) -> Callable[[bytes], T]:
    """Returns a function that decodes only the fields that `view` declares."""
    return msgspec.json.Decoder(view).decode
