"""What the webhook answers about an application or an executor pod."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from elbowroom.api import kubeflow, names
from elbowroom.api.application import Application
from elbowroom.kube.cache import Cache
from elbowroom.kube.state import ClusterState
from elbowroom.place.annotations import annotation_patch, kept_annotations
from elbowroom.place.forecast import deadline_warning, forecast
from elbowroom.place.risk import rate_risk, risk_text
from elbowroom.place.steer import Patch, steering_patch


class Request(Struct, rename="camel"):
    uid: str
    namespace: str = ""
    object: dict[str, Any] = {}
    old_object: dict[str, Any] | None = None


class Answer(Struct):
    patch: Patch = []
    warnings: list[str] = []


def review_application(request: Request, state: ClusterState, now: float) -> Answer:
    application = kubeflow.read_application(request.object)
    if application.wishes.ignore:
        return Answer()
    if request.old_object and not _will_run_anew(request.object, request.old_object, application):
        kept = kept_annotations(kubeflow.read_application(request.old_object).annotations, application.annotations)
        return Answer(annotation_patch(request.object, kept))
    profile = state.profile(application)
    prediction = forecast(application, profile, state.policy(request.namespace, application.labels).spec)
    risk = rate_risk(application, state.nodes.values(), state.loads(now))
    annotations = {
        names.PREDICTED_RUNTIME: prediction.message,
        names.INTERFERENCE_RISK: risk_text(risk),
        names.DIAGNOSIS: None,  # Of an earlier attempt, or copied from another application.
    }
    warnings = [*application.wishes.mistakes.values(), deadline_warning(application, profile, prediction)]
    return Answer(annotation_patch(request.object, annotations), [f"elbowroom: {text}" for text in warnings if text])


def review_executor(request: Request, state: ClusterState, applications: Cache[Application], now: float) -> Answer:
    labels = request.object["metadata"].get("labels") or {}
    application = applications.get(labels.get(kubeflow.APPLICATION_LABEL, ""), request.namespace)
    if labels.get(names.SPARK_ROLE) != "executor" or not application or application.wishes.ignore:
        return Answer()
    # With the controller down, the labels on nodes are old news.
    if state.loads(now) is None or not state.policy(request.namespace, application.labels).spec.steers:
        return Answer()
    return Answer(steering_patch(request.object))


def _will_run_anew(new: Mapping[str, Any], old: Mapping[str, Any], application: Application) -> bool:
    before = kubeflow.read_application(old)
    described_anew = (before.job, before.wishes) != (application.job, application.wishes)
    return kubeflow.reruns(old["spec"], new["spec"]) or (described_anew and not before.submission)
