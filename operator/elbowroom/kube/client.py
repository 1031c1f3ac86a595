"""The API server client. It returns responses as bytes, so that callers decode only the fields they need."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from kubernetes.aio import client
from kubernetes.aio.utils.retry import retry_after_seconds

from elbowroom.api.names import ResourceKind
from elbowroom.kube.kubeconfig import load_configuration

REQUEST_TIMEOUT_SECONDS = 20
TLS_BUFFER_BYTES = 16 * 1024


class ApiError(Exception):
    """The API server answered with an error status."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.status = status
        self.message = message
        self.retry_after = retry_after  # The seconds for which the server asked not to be called again.


class NotLeaderError(Exception):
    """A write was not sent, because this replica is not the leader."""


# What a request raises when the server is down or slow, or rejects it.
TRANSIENT_ERRORS = (ApiError, NotLeaderError, aiohttp.ClientError, TimeoutError)


def resource_path(
    kind: ResourceKind, namespace: str | None = None, name: str | None = None, subresource: str = ""
) -> str:
    root = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return "/".join(filter(None, [root + scope, kind.plural, quote(name or "", safe=""), subresource]))


class KubeClient:
    """Makes requests by resource path. Every write is checked against `may_write` first."""

    def __init__(self, api: Any) -> None:
        self.configuration = api.configuration
        self.may_write: Callable[[], bool] = lambda: True
        self.response_counts: Counter[tuple[str, int]] = Counter()  # By method and status.
        self._api = api

    async def authorization(self) -> dict[str, str]:
        """Returns the Authorization header. The Kubernetes library keeps its token fresh."""
        settings = await self.configuration.auth_settings()
        return {setting["key"]: setting["value"] for setting in settings.values()}

    async def get(self, path: str, **query: str | int) -> bytes:
        return await self._read("GET", path, query=query)

    async def find(self, path: str, **query: str | int) -> bytes | None:
        """Like `get`, but returns None for 404 Not Found."""
        try:
            return await self.get(path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, path: str, body: Mapping[str, Any]) -> bytes:
        return await self._read("POST", path, body)

    async def replace(self, path: str, body: Mapping[str, Any]) -> bytes:
        return await self._read("PUT", path, body)

    async def merge(self, path: str, body: Mapping[str, Any]) -> bytes:
        return await self._read("PATCH", path, body, "application/merge-patch+json")

    async def strategic_merge(self, path: str, body: Mapping[str, Any]) -> bytes:
        """Sends a strategic merge patch, which merges lists by key. Only built-in kinds support it."""
        return await self._read("PATCH", path, body, "application/strategic-merge-patch+json")

    async def apply(self, path: str, body: Mapping[str, Any]) -> bytes:
        """Sends a server-side apply, forcing any conflict."""
        query = {"fieldManager": "elbowroom", "force": "true"}
        return await self._read("PATCH", path, body, "application/apply-patch+yaml", query)

    async def delete(self, path: str) -> None:
        await self._read("DELETE", path)

    async def watch(self, path: str, seconds: int, **query: str | int) -> AsyncIterator[bytes]:
        """Yields one JSON line per watch event, until the server ends the watch after `seconds`."""
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        async with self._request("GET", path, query=query, seconds=seconds + REQUEST_TIMEOUT_SECONDS) as response:
            partial_line = b""
            async for chunk in response.content.iter_any():  # Lines can be longer than aiohttp's `readline` allows.
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                for line in lines:
                    yield line

    async def _read(self, *arguments: Any, **options: Any) -> bytes:
        async with self._request(*arguments, **options) as response:
            return await response.read()

    @contextlib.asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        content_type: str = "application/json",
        query: Mapping[str, str | int] | None = None,
        seconds: float = REQUEST_TIMEOUT_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if method != "GET" and not self.may_write():
            raise NotLeaderError("this controller does not hold the leader lease")
        _, url, headers, _, _ = await self._api.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Content-Type": content_type, "Accept": "application/json"},
            auth_settings=["BearerToken"],
        )
        reply = await self._api.call_api(method, url, headers, body, None, aiohttp.ClientTimeout(total=seconds))
        async with reply.response as response:
            self.response_counts[method, response.status] += 1
            if response.status >= 300:
                message = _error_message(await response.text(errors="replace"))
                raise ApiError(response.status, message, retry_after_seconds(response) or 0)
            yield response


class _StatusDetails(msgspec.Struct, frozen=True, rename="camel"):
    retry_after_seconds: float = 0


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _StatusDetails | None = None


def watch_error(status_object: bytes) -> ApiError:
    """The error that a watch's ERROR event carries."""
    status = msgspec.json.decode(status_object, type=_Status)
    return ApiError(status.code, status.message, status.details.retry_after_seconds if status.details else 0)


def _error_message(body: str) -> str:
    """The message of a Status object, or else the whole body, because a proxy may answer with anything."""
    try:
        return msgspec.json.decode(body, type=_Status).message
    except ValueError:
        return body.strip()


@contextlib.asynccontextmanager
async def connect(context: str | None = None) -> AsyncIterator[KubeClient]:
    """Connects as kubectl would: with the kubeconfig, or else with the pod's service account."""
    configuration, _ = await load_configuration(context, None)
    async with client.ApiClient(configuration) as api:
        api.user_agent, api.rest_client = "elbowroom", _RestClient(configuration)
        api.set_default_header("Accept-Encoding", "identity")  # Compressing a list doubles the API server's CPU time.
        yield KubeClient(api)


class SmallBufferConnector(aiohttp.TCPConnector):
    """Shrinks the 256 KiB read buffer that asyncio gives each TLS connection, because up to 100 stay open. asyncio has
    no public setting for the size."""

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        if (tls := getattr(connection.transport, "_ssl_protocol", None)) and tls.max_size > TLS_BUFFER_BYTES:
            tls.max_size, tls._ssl_buffer = TLS_BUFFER_BYTES, bytearray(TLS_BUFFER_BYTES)
            tls._ssl_buffer_view = memoryview(tls._ssl_buffer)
        return connection


class _RestClient(client.rest.RESTClientObject):  # type: ignore[misc]
    def _create_connector(self) -> aiohttp.TCPConnector:
        return SmallBufferConnector(limit=self.maxsize, ssl=self.ssl_context)
