"""A live copy of one kind of object, kept by list and watch, holding only a slim record of each."""

import asyncio
import logging
import random
import sys
import time
from collections.abc import Callable, ValuesView
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from elbowroom.api.core import MetadataView, PartialObjectMetadata
from elbowroom.api.names import ResourceKind
from elbowroom.kube.client import TRANSIENT_ERRORS, ApiError, KubeClient, resource_path

T = TypeVar("T")
Key = tuple[str, str]

PAGE_SIZE = 200
WATCH_SECONDS = 60
STALE_AFTER_SECONDS = 3 * WATCH_SECONDS
RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 16
ABSENT_RETRY_SECONDS = 10

logger = logging.getLogger(__name__)


class _PageMeta(Struct, rename="camel"):
    resource_version: str
    next_page: str = field(default="", name="continue")


class _Page(Struct):
    metadata: _PageMeta
    items: list[Raw]


class _Change(Struct):
    type: str
    object: Raw


class Informer(Generic[T]):
    """A kind whose CRD is not installed counts as empty until it is. An object that cannot be decoded is left out."""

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
        self.changes = 0
        self._cluster = cluster
        self._decode = decode
        self._path = resource_path(kind, namespace)
        self._selectors = selectors
        self._records: dict[Key, T] = {}
        self._uids: dict[Key, str] = {}
        self._version: str | None = None  # To watch from.
        self._heard = time.monotonic()
        self._listeners: list[Callable[[T, bool], None]] = []

    def listen(self, listener: Callable[[T, bool], None]) -> None:
        """It is called with each record as it comes, and whether the object has gone."""
        self._listeners.append(listener)

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._records.get((namespace, name))

    def values(self) -> ValuesView[T]:
        return self._records.values()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._heard

    @property
    def is_stale(self) -> bool:
        """A watch can die while the process lives."""
        return self.silent_seconds > STALE_AFTER_SECONDS

    async def run(self) -> None:
        while True:
            try:
                self._version = self._version or await self.fill()
                await (self._follow() if self._version else asyncio.sleep(ABSENT_RETRY_SECONDS))
            except (*TRANSIENT_ERRORS, msgspec.DecodeError) as error:
                logger.warning("watching %s: %r", self.kind.plural, error)
                if isinstance(error, ApiError) and error.status in (404, 410):
                    self._version = None  # After anything else, a list would only add to the server's trouble.
                pause = min(max(self.silent_seconds - WATCH_SECONDS, RETRY_SECONDS), LONGEST_RETRY_SECONDS)
                await asyncio.sleep(pause * random.uniform(1, 2))

    async def fill(self) -> str | None:
        """Lists afresh. Gives the version to watch from, or None if the kind is not installed."""
        unlisted, version = set(self._uids), None
        query: dict[str, str | int] = {"limit": PAGE_SIZE, **self._selectors}
        while not version and (reply := await self._cluster.find(self._path, **query)):
            page = msgspec.json.decode(reply, type=_Page)
            for item in page.items:
                metadata = self._store(bytes(item), is_gone=False)
                unlisted.discard((metadata.namespace, metadata.name))
            query["continue"], self._heard = page.metadata.next_page, time.monotonic()
            version = None if page.metadata.next_page else page.metadata.resource_version
        for key in unlisted:
            self._drop(key)
        self._heard = time.monotonic()
        self.synced.set()
        return version

    async def _follow(self) -> None:
        """One watch, which the server ends after a while, or when our version is too old to go on from."""
        since = {"resourceVersion": self._version or ""}
        async for line in self._cluster.watch(self._path, WATCH_SECONDS, **since, **self._selectors):
            change = msgspec.json.decode(line, type=_Change)
            if change.type == "ERROR":
                self._version = None
                return
            if change.type == "BOOKMARK":
                metadata = msgspec.json.decode(change.object, type=PartialObjectMetadata).metadata
            else:
                metadata = self._store(bytes(change.object), is_gone=change.type == "DELETED")
            self._version, self._heard = metadata.resource_version, time.monotonic()
        self._heard = time.monotonic()

    def _store(self, body: bytes, *, is_gone: bool) -> MetadataView:
        metadata = msgspec.json.decode(body, type=PartialObjectMetadata).metadata
        key = sys.intern(metadata.namespace), metadata.name
        if self._uids.get(key, metadata.uid) != metadata.uid:  # Deleted and made again, while we were not watching.
            self._drop(key)
        try:
            record = self._decode(body)
            self.changes += self._records.get(key) != record
            self._records[key] = record
        except ValueError as error:
            logger.warning("ignoring %s %s/%s: %s", self.kind.kind, *key, error)
            is_gone = True
        self._uids[key] = metadata.uid
        if is_gone:
            self._drop(key)
        else:
            self._tell(record, is_gone=False)
        return metadata

    def _drop(self, key: Key) -> None:
        del self._uids[key]
        self.changes += 1
        if key in self._records:
            self._tell(self._records.pop(key), is_gone=True)

    def _tell(self, record: T, *, is_gone: bool) -> None:
        for listener in self._listeners:
            try:
                listener(record, is_gone)
            except Exception:  # One odd object must not end the watch on all.
                logger.exception("taking in a %s", self.kind.kind)


async def list_once(
    cluster: KubeClient, kind: ResourceKind, decode: Callable[[bytes], T], namespace: str | None = None
) -> list[T]:
    cache = Informer(cluster, kind, decode, namespace)
    await cache.fill()
    return list(cache.values())


def decoder_for(view: type[T]) -> Callable[[bytes], T]:
    return msgspec.json.Decoder(view).decode
