"""The one place that lifts a hold."""

from collections.abc import Mapping

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.kube.client import Cluster, path_of
from elbowroom.scheduling.admission.mutation import wrap_annotation
from elbowroom.units import format_duration


def release_text(application: Application, why: str, now: float) -> str:
    return f"released after {format_duration(max(now - (application.created or now), 0))}, since {why}"


async def lift_hold(cluster: Cluster, application: Application, annotations: Mapping[str, str | None]) -> None:
    """Raises ApiError 409 if the application has changed, since its suspension may now be someone else's."""
    assert application.suspension.held_until is not None
    changes = {name: text and wrap_annotation(text) for name, text in annotations.items()} | {names.HELD_UNTIL: None}
    metadata = {"resourceVersion": application.resource_version, "annotations": changes}
    path = path_of(application.kind, application.namespace, application.name)
    await cluster.merge(path, {"metadata": metadata, "spec": {"suspend": None}})
