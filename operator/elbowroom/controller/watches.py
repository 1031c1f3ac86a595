"""Watches SparkApplications and Elbowroom's own kinds with kopf.

Only `on.event` handlers are registered, because kopf's other handlers write annotations and finalizers. A handler
caches the object, and the cache's listener enqueues its key for a reconciler.

Each kind has a kopf operator of its own, so that its CRD can be absent, installed later or removed without disturbing
the others. The operator starts watching where the informer's paged list ended: kopf took 85 s and 275 MB to list
20,000 objects that the informer lists in 9 s and 93 MB.
"""

import asyncio
import itertools
import logging
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import kopf
import msgspec
from kubernetes.aio import client

from elbowroom.api.names import ResourceKind
from elbowroom.kube.client import REQUEST_TIMEOUT_SECONDS, ApiError, KubeClient
from elbowroom.kube.informer import WATCH_SECONDS, Informer, Key
from elbowroom.kube.serving import run_until_first_exits, stop_on_signal

T = TypeVar("T")

_RENEWAL_TIMEOUT_SECONDS = WATCH_SECONDS + REQUEST_TIMEOUT_SECONDS


def _is_unreported(record: logging.LogRecord) -> bool:
    """Three stack traces are logged as a refused watch stops kopf. The informer reports that refusal in one line."""
    is_kopfs = record.name != "asyncio" or "name='watcher for " in record.getMessage()
    return not (is_kopfs and record.exc_info and isinstance(record.exc_info[1], ApiError))


for _logger in ("kopf._core.reactor.orchestration", "kopf._core.reactor.running", "asyncio"):
    logging.getLogger(_logger).addFilter(_is_unreported)


class KopfInformer(Informer[T]):
    """An informer whose watch is run by kopf. `shutdown` is the event that the process's signal handlers set."""

    def __init__(
        self, cluster: KubeClient, kind: ResourceKind, decode: Callable[[bytes], T], *, shutdown: asyncio.Event
    ) -> None:
        super().__init__(cluster, kind, decode)
        self._shutdown = shutdown
        self._held_events: dict[Key, list[kopf.RawEvent]] = {}

    async def on_event(self, event: kopf.RawEvent, **_: Any) -> None:
        """The kopf handler.

        kopf orders events per uid, so a recreated object's events can overtake its predecessor's last ones. They are
        held until the predecessor's deletion has arrived.
        """
        metadata = event["object"]["metadata"]
        key = metadata.get("namespace", ""), metadata["name"]
        if self._uids.get(key, metadata["uid"]) != metadata["uid"]:
            self._held_events.setdefault(key, []).append(event)
            return
        self._store(msgspec.json.encode(event["object"]), is_deleted=event["type"] == "DELETED")
        self._mark_alive()
        if key not in self._uids:
            for held in self._held_events.pop(key, ()):
                await self.on_event(held)

    async def _watch(self, version: str) -> None:
        """Runs kopf until it fails, stops renewing its watch, or needs a new list. The informer then lists again."""
        self._resource_version = None
        self._held_events.clear()
        registry = kopf.OperatorRegistry()
        # The deadline also covers a new CRD that API discovery does not list yet, for which kopf would wait forever.
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS) as deadline:

            async def before_watch() -> None:  # kopf reopens a watch after 0.1 s, however soon it ended.
                if self._backoff.has_lasted:
                    self._mark_alive()
                await self._backoff.wait()

            def extend_deadline() -> None:
                if not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + _RENEWAL_TIMEOUT_SECONDS)

            async def on_event(event: kopf.RawEvent, **_: Any) -> None:
                extend_deadline()  # A backlog of events delays the renewal, and a new list would add to the load.
                await self.on_event(event)

            def on_watch_opened() -> None:
                self._backoff.on_open()
                extend_deadline()
                if self._needs_list or self._held_events:  # A deletion that the previous watch did not bring is lost.
                    transport.expired.set()

            async with (transport := _Transport(self._cluster, version, before_watch, on_watch_opened)).session:
                kopf.on.login(registry=registry)(transport.login)
                kopf.on.event(self.kind.api_version, self.kind.plural, registry=registry)(on_event)
                os.environ.setdefault("POD_ID", "elbowroom")  # Otherwise kopf needs a user name, which a pod may lack.
                # `kopf.operator` would cancel every other task in the process when it stops.
                tasks = await kopf.spawn_tasks(
                    registry=registry, settings=_settings(), clusterwide=True, standalone=True
                )
                stop_on_signal(self._shutdown)  # kopf has just replaced the signal handlers.
                await run_until_first_exits(*tasks, transport.expired.wait())


class _Transport:
    """The HTTP session that kopf uses. It shares the cluster client's server, credentials and request metrics.

    It is read-only, because kopf also runs on a standby and knows nothing of leader election.
    """

    def __init__(
        self,
        cluster: KubeClient,
        version: str,
        before_watch: Callable[[], Awaitable[None]],
        on_watch_opened: Callable[[], None],
    ) -> None:
        self.expired = asyncio.Event()  # Set when only a new list can bring the cache up to date.
        self._cluster = cluster
        self._listed_version: str | None = version
        self._before_watch = before_watch
        self._on_watch_opened = on_watch_opened
        configuration = cluster.configuration
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=client.rest.RESTClientObject(configuration).ssl_context),
            proxy=configuration.proxy,
            middlewares=[self._send],
            **configuration.client_session_kwargs or {},
        )

    async def login(self, **_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=self._cluster.configuration.host, aiohttp_session=self.session)

    async def _send(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if request.method != "GET":  # kopf would retry a PermissionError forever, as a connection error.
            raise RuntimeError(f"kopf may only read, but tried to {request.method} {request.url.path}")
        is_watch = "watch" in request.url.query
        if is_watch and "resourceVersion" not in request.url.query:  # kopf is asking for every existing object.
            if not self._listed_version:
                self.expired.set()
                await asyncio.Future()  # The informer cancels this request, and lists.
            url = request.url.without_query_params("sendInitialEvents", "resourceVersionMatch")
            request.url = url.update_query(resourceVersion=self._listed_version or "")
        if is_watch:
            await self._before_watch()
        request.headers.update(await self._cluster.authorization())
        response = await send(request)
        self._cluster.response_counts[request.method, response.status] += 1
        if response.status == 401 or (is_watch and response.status in (404, 410)):  # Only a restart of kopf helps.
            response.close()
            raise ApiError(response.status, response.reason or "")
        if not (is_watch or response.ok or response.status in (404, 429)):
            # kopf retries a connection error, but would stop at most refusals, and each restart costs a whole list.
            response.close()
            raise aiohttp.ClientConnectionError(f"API discovery answered {response.status}")
        if is_watch and response.ok:
            self._listed_version = None
            self._on_watch_opened()
        return response


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # By default kopf removes the finalizer, and parses the annotations, that other kopf operators put on an object.
    settings.persistence.finalizer = "no finalizer"  # No object has it, because the API server rejects the space.
    settings.persistence.diffbase_storage = kopf.MultiDiffBaseStorage([])
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.scanning.disabled = True  # Scanning needs RBAC permissions on every CRD.
    settings.process.ultimate_exiting_timeout = None  # Otherwise a stopped operator kills the process minutes later.
    settings.networking.error_backoffs = itertools.repeat(1)  # The informer's deadline ends the retries.
    settings.queueing.idle_timeout = 0.1  # kopf keeps a task, and the object's whole body, for this long per event.
    settings.watching.initial_streaming = True  # kopf then makes no list request.
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.connect_timeout = REQUEST_TIMEOUT_SECONDS
    return settings
