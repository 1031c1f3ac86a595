"""Connects a command to the cluster with the user's kubeconfig, and turns every API failure into a one-line error."""

import asyncio
import logging
import re
import ssl
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from kubernetes.aio import client

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.errors import InputError
from elbowroom.kube.applications import list_applications
from elbowroom.kube.client import REQUEST_TIMEOUT_SECONDS, ApiError, KubeClient, resource_path
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.kubeconfig import load_configuration
from elbowroom.text import printable

T = TypeVar("T")


class KubectlOptions(NamedTuple):
    namespace: str | None = None
    all_namespaces: bool = False
    context: str | None = None
    kubeconfig: str | None = None


class Session(msgspec.Struct, frozen=True):
    """An API client and the namespace that the command works in."""

    client: KubeClient
    namespace: str | None  # None means all namespaces.

    @property
    def scope(self) -> str:
        """The namespace as a phrase for messages."""
        return f"in the namespace {self.namespace}" if self.namespace else "in any namespace"

    async def list_all(self, kind: names.ResourceKind, decode: Callable[[bytes], T], **selectors: str) -> list[T]:
        """Lists one of Elbowroom's kinds, a page at a time."""
        informer = Informer(self.client, kind, decode, self.namespace, **selectors)
        if await informer.fill() is None:
            raise self._not_installed(kind)
        return list(informer.values())

    async def list_diagnoses(self, **selectors: str) -> list[DiagnosisSummary]:
        return await self.list_all(names.SPARK_DIAGNOSIS, decoder_for(DiagnosisSummary), **selectors)

    async def list_applications(self, namespace: str | None = None) -> list[Application]:
        """The SparkApplications, or none if the user may not list them."""
        try:
            return await list_applications(self.client, namespace or self.namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            return []

    async def require_crd(self, kind: names.ResourceKind) -> None:
        if await self.client.find(resource_path(kind, self.namespace), limit=1) is None:
            raise self._not_installed(kind)

    def _not_installed(self, kind: names.ResourceKind) -> InputError:
        return InputError(
            f"Elbowroom is not installed at {self.client.configuration.host}: the CRD {kind.plural}.{names.GROUP} is "
            "missing. Install the Helm chart, or choose another cluster with --context"
        )


def with_session(options: KubectlOptions, action: Callable[[Session], Awaitable[T]], *, read_only: bool = True) -> T:
    """Connects, runs `action` and returns its result. Raises InputError for any failure to talk to the API server.

    For a `read_only` action, a permission error names the role that would allow it.
    """
    logging.getLogger("kubernetes").setLevel(logging.ERROR)  # The library warns of errors that it then raises.
    return asyncio.run(_connect_and_run(options, action, read_only))


def parse_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name := text.strip().lower()):
        raise InputError(f'"{printable(text, 70)}" is not a valid namespace name')
    return name


async def _connect_and_run(options: KubectlOptions, action: Callable[[Session], Awaitable[T]], read_only: bool) -> T:
    configuration, default_namespace = await load_configuration(options.context, options.kubeconfig)
    namespace = None if options.all_namespaces else parse_namespace(options.namespace or default_namespace)
    server = f"the API server at {configuration.host}"
    try:
        async with client.ApiClient(configuration) as api:
            api.user_agent = "elbowroom"
            return await action(Session(KubeClient(api), namespace))
    except ApiError as error:
        message = printable(error.message, 400)
        if error.status == 401:
            raise InputError(f"{server} does not accept your credentials; log in again") from None
        if error.status == 403:
            raise InputError(f"not allowed: {message}{_role_hint(namespace) if read_only else ''}") from None
        raise InputError(f"{server} answered {error.status}: {message}") from None
    except TimeoutError:
        raise InputError(f"{server} did not answer within {REQUEST_TIMEOUT_SECONDS}s") from None
    except aiohttp.ClientError as error:
        raise InputError(f"cannot reach {server}: {error}") from None
    except ssl.SSLError as error:
        raise InputError(f"the kubeconfig's certificates cannot be used: {error}") from None
    except msgspec.DecodeError:
        raise InputError(f"the server at {configuration.host} is not a Kubernetes API server") from None


def _role_hint(namespace: str | None) -> str:
    if namespace:
        return f". Ask for a RoleBinding to the ClusterRole view or elbowroom-view in {namespace}"
    return ". Ask for a ClusterRoleBinding to elbowroom-view, or use -n, not -A"
