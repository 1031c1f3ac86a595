"""A command's connection to the cluster, as the user. Whatever goes wrong becomes one line that says what to do."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from kubernetes.aio import client

from elbowroom.api import names
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.errors import InputError
from elbowroom.kube.client import REQUEST_TIMEOUT_SECONDS, ApiError, KubeClient, resource_path
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.kubeconfig import load_configuration
from elbowroom.text import printable

T = TypeVar("T")


class Session(msgspec.Struct, frozen=True):
    cluster: KubeClient
    namespace: str | None  # None for all of them.

    @property
    def where(self) -> str:
        return f"in the namespace {self.namespace}" if self.namespace else "in any namespace"

    async def all_of(self, kind: names.ResourceKind, decode: Callable[[bytes], T], **selectors: str) -> list[T]:
        """Read a page at a time."""
        cache = Informer(self.cluster, kind, decode, self.namespace, **selectors)
        if await cache.fill() is None:
            raise self._not_installed(kind)
        return list(cache.values())

    async def require(self, kind: names.ResourceKind) -> None:
        if await self.cluster.find(resource_path(kind, self.namespace), limit=1) is None:
            raise self._not_installed(kind)

    def _not_installed(self, kind: names.ResourceKind) -> InputError:
        return InputError(
            f"{self.cluster.configuration.host} has no {kind.plural}.{names.GROUP}: Elbowroom is not installed "
            "there. Install its chart, or choose another cluster with --context"
        )

    async def briefs(self, **selectors: str) -> list[DiagnosisSummary]:
        return await self.all_of(names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary), **selectors)


@contextlib.asynccontextmanager
async def open_session(
    namespace: str | None, all_namespaces: bool, context: str | None, kubeconfig: str | None
) -> AsyncIterator[Session]:
    configuration, default = await load_configuration(context, kubeconfig)
    chosen = None if all_namespaces else namespace_name(namespace or default)
    server = f"the API server at {configuration.host}"
    try:
        async with client.ApiClient(configuration) as api:
            api.user_agent = "elbowroom"
            yield Session(KubeClient(api), chosen)
    except ApiError as error:
        raise InputError(_refusal(error, server, chosen)) from None
    except TimeoutError:
        raise InputError(f"{server} did not answer within {REQUEST_TIMEOUT_SECONDS}s") from None
    except aiohttp.ClientError as error:
        raise InputError(f"cannot reach {server}: {error}") from None
    except ssl.SSLError as error:
        raise InputError(f"the kubeconfig's certificates cannot be used: {error}") from None
    except msgspec.DecodeError:
        raise InputError(f"what answers at {configuration.host} is not a Kubernetes API server") from None


def namespace_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name := text.strip().lower()):
        raise InputError(f'"{printable(text, 70)}" is not the name of a namespace')
    return name


def _refusal(error: ApiError, server: str, namespace: str | None) -> str:
    said = printable(error.message, 400)
    if error.status == 401:
        return f"{server} does not accept your credentials; log in again"
    if error.status == 403:
        remedy = f"the role view or elbowroom-view in {namespace}" if namespace else "elbowroom-view, or use -n, not -A"
        return f"not allowed: {said}. Ask for {remedy}"
    return f"{server} answered {error.status}: {said}"


# MERGED: What the commands on live objects share: kubectl's options, and a connection by them.


class Target(NamedTuple):
    namespace: str | None = None
    all_namespaces: bool = False
    context: str | None = None
    kubeconfig: str | None = None


def ask(target: Target, question: Callable[["Session"], Awaitable[T]]) -> T:
    """Raises InputError for whatever keeps the cluster from answering."""

    async def connected() -> T:
        async with open_session(*target) as session:
            return await question(session)

    return asyncio.run(connected())
