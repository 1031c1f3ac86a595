"""Events on an application."""

import hashlib

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.meta import kubernetes_time
from elbowroom.kube.client import ApiError, Cluster, path_of
from elbowroom.text import printable

LONGEST_MESSAGE = 1000


class Notice(Struct, frozen=True):
    key: str  # Within one diagnosis, what it is about.
    is_warning: bool
    reason: str
    message: str


async def post_event(cluster: Cluster, application: Application, diagnosis: str, notice: Notice, now: float) -> None:
    """Its name follows from what it is about, so a restarted controller does not say it twice."""
    time = kubernetes_time(now).isoformat()
    event = {
        "metadata": {"name": f"{diagnosis}.{hashlib.sha256(notice.key.encode()).hexdigest()[:12]}"},
        "involvedObject": {
            "apiVersion": application.kind.api_version,
            "kind": application.kind.kind,
            "namespace": application.namespace,
            "name": application.name,
            "uid": application.uid,
        },
        "type": "Warning" if notice.is_warning else "Normal",
        "reason": notice.reason,
        "message": printable(notice.message, LONGEST_MESSAGE),
        "source": {"component": "elbowroom"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    try:
        await cluster.create(path_of(names.EVENT, application.namespace), event)
    except ApiError as error:
        if error.status != 409:
            raise
