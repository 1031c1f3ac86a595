"""What the webhook answers about an application or an executor pod."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import kubeflow, names
from elbowroom.api.application import Application, State
from elbowroom.api.objects import Constraints
from elbowroom.api.policy import Action
from elbowroom.api.resource import moment
from elbowroom.kube.outlook import expected_wait, outlook_of
from elbowroom.kube.state import ClusterState
from elbowroom.place.admission import Judgement, Outlook, judge, objection_to
from elbowroom.place.annotations import annotation_patch, kept_annotations
from elbowroom.place.fit import is_autoscaled
from elbowroom.place.forecast import deadline_warning
from elbowroom.place.patches import Patch, adding, value_at
from elbowroom.place.risk import risk_text, unknown_risk
from elbowroom.place.settings import SETTINGS, settings_to_add, settings_to_keep
from elbowroom.place.steer import steering_patch

_FOREIGN_HOLD = f"it was created suspended, so it stays so until you resume it: {names.HELD_UNTIL} was removed"
_TAKEN_OVER = "this update made spec.suspend yours, so it stays suspended until you resume it"


class Request(Struct, rename="camel"):
    uid: str
    namespace: str = ""
    object: dict[str, Any] = {}
    old_object: dict[str, Any] | None = None


class Answer(Struct):
    patch: Patch = []
    warnings: list[str] = []
    denial: str = ""


class _Changes(Struct):
    annotations: dict[str, str | None] = {}  # None removes one.
    settings: dict[str, str] = {}
    warnings: list[str | None] = []
    hold: bool = False
    denial: str = ""


def review_application(request: Request, state: ClusterState, now: float) -> Answer:
    new, old = request.object, request.old_object
    application = kubeflow.read_application(new)
    before, changes, is_news = None, _Changes(), True
    if old:
        before = kubeflow.read_application(old)
        # This much is done even when paused, since dropping a setting would run the job again.
        changes = _carried_over(before, application, settings_to_keep(old, new))
        reruns = kubeflow.reruns(old["spec"], _with_settings(new, changes.settings)["spec"])
        is_news = reruns or _is_described_anew(before, application)
    # Half-filled caches would say "no earlier runs" of a job that has them.
    is_ours = not (application.wishes.ignore or state.is_paused or state.unsynced())
    if is_ours and is_news:
        _assess(request, application, before, state, now, changes)
    patch = annotation_patch(new, changes.annotations)
    if changes.settings:
        patch += adding(new, SETTINGS, value_at(_with_settings(new, changes.settings), SETTINGS))
    if changes.hold:
        patch += adding(new, ("spec", "suspend"), True)
    return Answer(patch, [f"elbowroom: {text}" for text in changes.warnings if text], changes.denial)


def review_executor(request: Request, state: ClusterState, now: float) -> Answer:
    pod = request.object
    labels = pod["metadata"].get("labels") or {}
    application = state.applications.get(labels.get(kubeflow.APPLICATION_LABEL, ""), request.namespace)
    if labels.get(names.SPARK_ROLE) != "executor" or not application or application.wishes.ignore or state.unsynced():
        return Answer()
    # With the controller down, the labels on nodes are old news.
    if state.loads(now) is None or not state.standing(application, pod["spec"].get("schedulerName", "")).is_steered:
        return Answer()
    appetite = state.appetite(application)
    spread = state.policy(request.namespace, application.labels).spec.placement.spread
    spreads = spread == "Always" or (
        spread == "FixedPools" and not is_autoscaled(state.nodes.values(), msgspec.convert(pod["spec"], Constraints))
    )
    return Answer(steering_patch(pod, appetite.needs, appetite.bottleneck if spreads else None))


def _carried_over(before: Application, application: Application, settings: dict[str, str]) -> _Changes:
    annotations: dict[str, str | None] = {**kept_annotations(before.annotations, application.annotations)}
    warnings: list[str | None] = []
    if before.suspension.held_until is not None and application.suspension.held_until is None:
        warnings.append(_TAKEN_OVER if application.suspension.is_suspended else None)
        annotations[names.HELD_UNTIL] = None
        if application.annotations.get(names.ADMISSION) in (None, before.annotations.get(names.ADMISSION)):
            annotations[names.ADMISSION] = "no longer held by Elbowroom: an update ended the hold or took it over"
    return _Changes(annotations, settings, warnings)


def _assess(
    request: Request,
    application: Application,
    before: Application | None,
    state: ClusterState,
    now: float,
    changes: _Changes,
) -> None:
    outlook, is_new = outlook_of(application, state, now), before is None
    if before and before.state is State.RUNNING and before.has_executors:
        outlook = replace(outlook, risk=unknown_risk("its last attempt's executors were still part of the nodes' load"))
    verdict = _verdict(application, before, outlook, state, now)
    changes.annotations |= {
        names.PREDICTED_RUNTIME: outlook.prediction.message,
        names.INTERFERENCE_RISK: risk_text(outlook.risk),
        names.DIAGNOSIS: None,  # Of an earlier attempt, or copied from another application.
    }
    changes.warnings += [*application.wishes.mistakes.values()]
    changes.warnings.append(deadline_warning(application, outlook.model, outlook.prediction))
    changes.denial = verdict.message if verdict.action is Action.DENY else ""
    if is_new or application.suspension.held_until is None:
        changes.annotations[names.ADMISSION] = verdict.message or None
        changes.warnings.append(verdict.message if not changes.denial else None)
    if is_new:
        changes.settings = settings_to_add(request.object, state.policy(request.namespace, application.labels).spec)
        changes.hold = verdict.held_until is not None
        changes.annotations |= {
            names.HELD_UNTIL: moment(verdict.held_until).isoformat() if verdict.held_until else None,
            names.ADDED_SETTINGS: " ".join(changes.settings) or None,
        }
        is_copy_of_held = application.suspension.is_suspended and names.HELD_UNTIL in application.annotations
        changes.warnings.append(_FOREIGN_HOLD if is_copy_of_held else None)


def _verdict(
    application: Application, before: Application | None, outlook: Outlook, state: ClusterState, now: float
) -> Judgement:
    policy = state.policy(application.namespace, application.labels).spec
    objection = objection_to(application, outlook, policy)
    # Kueue edits the spec as it stops or starts a job, and must not be refused.
    is_switched = before and before.suspension.is_suspended != application.suspension.is_suspended
    if objection and is_switched:
        objection = replace(objection, action=Action.WARN)
    obstacles = {
        "only a new application can be": before is not None,
        application.suspension.obstacle: bool(application.suspension.obstacle),
        "it is suspended already": application.suspension.is_suspended,
        "this Spark operator has no spec.suspend": not state.can_suspend,
        "the controller, which would release it, is down": state.loads(now) is None,
    }
    obstacle = next(filter(obstacles.get, obstacles), "")
    wait = expected_wait(application, state, now) if objection and objection.action is Action.HOLD else None
    return judge(application, outlook, policy, objection, obstacle=obstacle, wait=wait, now=now)


def _with_settings(resource: Mapping[str, Any], settings: Mapping[str, str]) -> Mapping[str, Any]:
    merged = (value_at(resource, SETTINGS) or {}) | dict(settings)
    return {**resource, "spec": resource["spec"] | {"sparkConf": merged}}


def _is_described_anew(before: Application, application: Application) -> bool:
    return not before.submission and (before.job, before.wishes) != (application.job, application.wishes)
