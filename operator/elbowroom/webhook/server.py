"""Serves admission reviews over TLS. Any fault of ours admits the object unchanged."""

import asyncio
import base64
import logging
import ssl
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from elbowroom.kube.client import connect
from elbowroom.kube.serving import probes, run_until_signalled, serving
from elbowroom.kube.state import ClusterState
from elbowroom.webhook.reviews import Answer, Request, review_application, review_executor

LARGEST_REVIEW = 8 * 1024**2  # An update carries two objects, of up to 3 MiB each.
CERTIFICATE_CHECK_SECONDS = 5

logger = logging.getLogger(__name__)


class _Review(msgspec.Struct):
    request: Request


def admitting(review: Callable[[Request], Answer]) -> Handler:
    async def handle(http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read(), type=_Review).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
        try:
            answer = review(request)
        except Exception:
            logger.exception("admitting an object in %s unchanged", request.namespace)
            answer = Answer()
        response: dict[str, object] = {"uid": request.uid, "allowed": not answer.denial, "warnings": answer.warnings}
        if answer.denial:
            response["status"] = {"code": 403, "reason": "Forbidden", "message": answer.denial}
        elif answer.patch:
            patch = base64.b64encode(msgspec.json.encode(answer.patch)).decode()
            response |= {"patchType": "JSONPatch", "patch": patch}
        return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    return handle


async def run_webhook(namespace: str, host: str | None, port: int, certificates: Path) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _load_certificate(tls, certificates)
    async with connect() as cluster:
        state = ClusterState(cluster, namespace)
        server = web.Application(client_max_size=LARGEST_REVIEW)
        server.add_routes(probes(state))
        server.router.add_post("/applications", admitting(lambda one: review_application(one, state, time.time())))
        server.router.add_post("/executors", admitting(lambda one: review_executor(one, state, time.time())))
        async with serving(server, host, port, tls):
            logger.info("serving on port %d", port)
            await run_until_signalled(state.run(), _follow_certificate(tls, certificates))


def _load_certificate(tls: ssl.SSLContext, directory: Path) -> None:
    tls.load_cert_chain(directory / "tls.crt", directory / "tls.key")


async def _follow_certificate(tls: ssl.SSLContext, directory: Path) -> None:
    """The kubelet replaces the files when their Secret changes."""
    while True:
        await asyncio.sleep(CERTIFICATE_CHECK_SECONDS)
        try:
            _load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), directory)  # A trial run.
            _load_certificate(tls, directory)
        except OSError as error:
            logger.warning("keeping the old certificate: %s", error)
