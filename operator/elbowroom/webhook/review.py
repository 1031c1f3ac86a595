"""The AdmissionReview protocol: decodes a request, calls a handler, and encodes its response."""

import base64
import json
import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct
from prometheus_client import Histogram

from elbowroom.kube.retry import suppress_errors
from elbowroom.scheduling.json_patch import Patch

_REVIEW_SECONDS = Histogram(
    "elbowroom_review_seconds",
    "Seconds taken to decide an admission review, by resource and outcome: patched, unchanged, denied or error.",
    ["resource", "outcome"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2),
)


audit_logger = logging.getLogger("elbowroom.audit")


class _UserInfo(Struct):
    username: str = ""


class AdmissionRequest(Struct, rename="camel"):
    uid: str
    namespace: str = ""
    object: dict[str, Any] = {}
    old_object: dict[str, Any] | None = None
    user_info: _UserInfo | None = None
    dry_run: bool = False


class AdmissionResponse(Struct):
    """A handler's decision. The default admits the object unchanged."""

    patch: Patch = []
    warnings: list[str] = []
    denial: str = ""
    audit: dict[str, str] = {}  # The detail of each action that an administrator must be able to trace.


class _AdmissionReview(Struct):
    request: AdmissionRequest


def review_endpoint(resource: str, review: Callable[[AdmissionRequest], AdmissionResponse]) -> Handler:
    """Serves `review` over HTTP. If it raises, the object is admitted unchanged."""

    async def handle(http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read(), type=_AdmissionReview).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
        started, response, outcome = time.perf_counter(), AdmissionResponse(), "error"
        with suppress_errors("webhook", f"review an object in {request.namespace}, so it was admitted unchanged"):
            response = review(request)
            outcome = "denied" if response.denial else "patched" if response.patch else "unchanged"
        _REVIEW_SECONDS.labels(resource, outcome).observe(time.perf_counter() - started)
        for line in () if request.dry_run else audit_lines(request, response):
            audit_logger.info("%s", line)
        return web.json_response(_encode(request.uid, response))

    return handle


def audit_lines(request: AdmissionRequest, response: AdmissionResponse) -> list[str]:
    """Formats each action as JSON, in which a tenant's text cannot start a line of its own."""
    metadata = request.object.get("metadata") or {}
    subject = {
        "kind": request.object.get("kind"),
        "namespace": request.namespace,
        "name": metadata.get("name") or metadata.get("generateName"),
        "user": request.user_info and request.user_info.username,
    }
    return [json.dumps({"action": action, **subject, "detail": text}) for action, text in response.audit.items()]


def _encode(uid: str, response: AdmissionResponse) -> dict[str, object]:
    body: dict[str, object] = {"uid": uid, "allowed": not response.denial, "warnings": response.warnings}
    if response.audit:
        body["auditAnnotations"] = response.audit
    if response.denial:
        body["status"] = {"code": 403, "reason": "Forbidden", "message": response.denial}
    elif response.patch:
        body |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(response.patch)).decode()}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": body}
