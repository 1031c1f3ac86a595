"""Serves admission reviews over TLS, to the API server alone. Any fault of ours admits the object unchanged."""

import asyncio
import base64
import contextlib
import gc
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import REGISTRY, Counter, Histogram

from elbowroom.api import names
from elbowroom.kube.client import connect
from elbowroom.kube.informer import Informer
from elbowroom.kube.serving import StateCollector, run_until_signalled, serving, status_routes
from elbowroom.kube.state import ClusterState
from elbowroom.kube.webhook_config import REVIEWED_RESOURCES, WebhookConfiguration
from elbowroom.webhook.reviews import AdmissionRequest, AdmissionResponse, review_application, review_executor
from elbowroom.webhook.tls import CertificateReloader, from_folder, from_secret

LARGEST_REVIEW = 8 * 1024**2  # An update carries two objects, of up to 3 MiB each.
_SECONDS = Histogram(
    "elbowroom_review_seconds",
    "Time to decide an admission review.",
    ["resource", "outcome"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2),
)
_UNAUTHENTICATED = Counter(
    "elbowroom_unauthenticated_reviews_total", "Reviews that were refused because they lacked the secret path."
)
_REVIEWS = {names.APPLICATION_WEBHOOK: review_application, names.EXECUTOR_WEBHOOK: review_executor}

logger = logging.getLogger(__name__)


class _Review(msgspec.Struct):
    request: AdmissionRequest


def admitting(resource: str, review: Callable[[AdmissionRequest], AdmissionResponse]) -> Handler:
    async def handle(http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read(), type=_Review).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
        began = time.perf_counter()
        try:
            answer = review(request)
            outcome = "denied" if answer.denial else "patched" if answer.patch else "unchanged"
        except Exception:
            logger.exception("admitting an object in %s unchanged", request.namespace)
            answer, outcome = AdmissionResponse(), "error"
        _SECONDS.labels(resource, outcome).observe(time.perf_counter() - began)
        response: dict[str, object] = {"uid": request.uid, "allowed": not answer.denial, "warnings": answer.warnings}
        if answer.denial:
            response["status"] = {"code": 403, "reason": "Forbidden", "message": answer.denial}
        elif answer.patch:
            patch = base64.b64encode(msgspec.json.encode(answer.patch)).decode()
            response |= {"patchType": "JSONPatch", "patch": patch}
        return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    return handle


def _authenticating(state: ClusterState, configurations: Mapping[str, Informer[WebhookConfiguration]]) -> Handler:
    """Passes on only a review that came to a configuration's secret path, which must reach no log or metric.

    Any other gets an HTTP error and not a denial, so an API server that has no such path yet admits the object.
    """

    def handler_for(name: str) -> Handler:
        return admitting(REVIEWED_RESOURCES[name], lambda request: _REVIEWS[name](request, state, time.time()))

    handlers = {name: handler_for(name) for name in configurations}

    async def handle(http: web.Request) -> web.StreamResponse:
        for name, cache in configurations.items():
            if any(configuration.calls(http.path) for configuration in cache.values()):
                return await handlers[name](http)
        _UNAUTHENTICATED.inc()
        raise web.HTTPNotFound

    return handle


async def run_webhook(
    namespace: str, host: str | None, port: int, certificates: Path | str, status_port: int | None
) -> None:
    """`certificates` is a folder, or a Secret's name."""
    async with connect() as cluster, contextlib.AsyncExitStack() as servers:
        state = ClusterState(cluster, namespace)
        tls = CertificateReloader(
            from_folder(certificates) if isinstance(certificates, Path) else from_secret(state, certificates)
        )
        configurations = state.watch_webhook_configurations()

        def lacking() -> list[str]:
            has_path = any(one.secret_paths for cache in configurations.values() for one in cache.values())
            return tls.lacking() + ([] if has_path else ["a secret path"])

        REGISTRY.register(StateCollector(state))
        reviews, status = web.Application(client_max_size=LARGEST_REVIEW), web.Application()
        (status if status_port else reviews).add_routes(status_routes(state, lacking))
        reviews.router.add_post("/{path:.*}", _authenticating(state, configurations))
        await servers.enter_async_context(serving(reviews, host, port, tls.context))
        if status_port:
            await servers.enter_async_context(serving(status, host, status_port))
        logger.info("serving on port %d", port)
        await run_until_signalled(state.run(), tls.follow(), _spare_the_collector(state))


async def _spare_the_collector(state: ClusterState) -> None:
    """A full collection would walk every cached object, while reviews wait."""
    await state.wait_until_synced()
    gc.freeze()
    await asyncio.Event().wait()
