"""The webhook process: serves admission reviews over TLS, to the API server alone."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping, Set
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter

from elbowroom.api import names
from elbowroom.api.core import PartialObjectMetadata
from elbowroom.api.features import Feature
from elbowroom.kube.client import connect
from elbowroom.kube.features import disabling
from elbowroom.kube.informer import Informer, decoder_for
from elbowroom.kube.serving import (
    STATE_COLLECTOR,
    collect_garbage,
    run_until_first_exits,
    serving,
    status_routes,
    stop_on_signal,
)
from elbowroom.kube.state import ClusterState
from elbowroom.kube.webhook_config import REVIEWED_RESOURCES, WebhookConfiguration
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.json_patch import value_at
from elbowroom.webhook.application_webhook import review_application
from elbowroom.webhook.driver_webhook import review_driver
from elbowroom.webhook.executor_webhook import review_executor
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse, review_endpoint
from elbowroom.webhook.tls import CertificateReloader, from_folder, from_secret

MAX_REVIEW_BYTES = 8 * 1024**2  # An update carries two objects, of up to 3 MiB each.
_UNAUTHENTICATED = Counter(
    "elbowroom_unauthenticated_reviews_total",
    "Admission requests that were rejected because they lacked the secret path. A few follow each upgrade.",
)

logger = logging.getLogger(__name__)


async def run_webhook(
    namespace: str,
    host: str | None,
    port: int,
    certificates: Path | str,
    status_port: int | None,
    disabled: Set[Feature],
) -> None:
    """Serves until a signal arrives. `certificates` is a directory, or the name of a Secret."""
    async with connect() as cluster, contextlib.AsyncExitStack() as servers:
        state = ClusterState(cluster, namespace, disabling(disabled))
        by_name = f"metadata.name={names.KUEUE_DEFAULT_QUEUE}"
        default_queues = Informer(cluster, names.LOCAL_QUEUE, decoder_for(PartialObjectMetadata), fieldSelector=by_name)
        if Feature.KUEUE not in disabled:
            state.add(default_queues)
        source = from_folder(certificates) if isinstance(certificates, Path) else from_secret(state, certificates)
        tls = CertificateReloader(source)
        configurations = state.watch_webhook_configurations()

        def missing() -> list[str]:
            has_path = any(config.secret_paths for informer in configurations.values() for config in informer.values())
            return ([] if tls.is_loaded else ["a certificate"]) + ([] if has_path else ["a secret path"])

        STATE_COLLECTOR.state = state
        reviews, status = web.Application(client_max_size=MAX_REVIEW_BYTES), web.Application()
        (status if status_port else reviews).add_routes(status_routes(state, missing))
        reviews.router.add_post("/{path:.*}", _route_by_secret_path(state, configurations, default_queues))
        await servers.enter_async_context(serving(reviews, host, port, tls.context))
        if status_port:
            await servers.enter_async_context(serving(status, host, status_port))
        logger.info("Serving admission reviews on port %d", port)
        stop_on_signal(stop := asyncio.Event())
        await run_until_first_exits(state.run(), tls.run(), collect_garbage(state), stop.wait())


def _route_by_secret_path(
    state: ClusterState,
    configurations: Mapping[str, Informer[WebhookConfiguration]],
    default_queues: Informer[PartialObjectMetadata],
) -> Handler:
    """Passes on only requests to a configuration's secret path, which must never appear in a log or a metric.

    Any other request gets an HTTP error and not a denial, so an API server that lacks the path admits the object.
    """
    assessor = Assessor(state)

    def on_application(request: AdmissionRequest) -> AdmissionResponse:
        has_default_queue = bool(default_queues.get(names.KUEUE_DEFAULT_QUEUE, request.namespace))
        return review_application(request, state, assessor, time.time(), has_default_queue=has_default_queue)

    def on_pod(request: AdmissionRequest) -> AdmissionResponse:
        return _review_pod(request, state, assessor, time.time())

    reviews = {names.APPLICATION_WEBHOOK: on_application, names.EXECUTOR_WEBHOOK: on_pod}
    endpoints = {name: review_endpoint(REVIEWED_RESOURCES[name], review) for name, review in reviews.items()}

    async def handle(http: web.Request) -> web.StreamResponse:
        for name, informer in configurations.items():
            if any(configuration.calls(http.path) for configuration in informer.values()):
                return await endpoints[name](http)
        _UNAUTHENTICATED.inc()
        raise web.HTTPNotFound

    return handle


def _review_pod(request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float) -> AdmissionResponse:
    is_driver = value_at(request.object, ("metadata", "labels", names.SPARK_ROLE)) == "driver"
    is_pod = request.object.get("kind") == names.POD.kind
    return (review_driver if is_driver and is_pod else review_executor)(request, state, assessor, now)
