"""What the webhook answers about an application or an executor pod."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import RawSpec, adapter_for, application_of_pod
from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.api.applications.kubeflow_conf import annotations_after_apply
from elbowroom.api.core import Node, Pod, PodMetadata, PodSpec
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.policy import AdmissionAction
from elbowroom.kube.outlook import expected_wait, outlook_of
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.decision import AdmissionDecision, Assessment, decide_admission, match_rules
from elbowroom.scheduling.admission.forecast import deadline_warning
from elbowroom.scheduling.admission.mutation import (
    annotation_patch,
    annotations_to_keep,
    settings_to_add,
    settings_to_keep,
)
from elbowroom.scheduling.admission.presets import current_preset
from elbowroom.scheduling.admission.risk import risk_annotations, unknown_risk
from elbowroom.scheduling.json_patch import Patch, add_patch
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.placement.steering import executor_patch
from elbowroom.webhook.presets import annotations_of, kept_spec, new_preset, spec_with

_FOREIGN_HOLD = f"it was created suspended, so it stays so until you resume it: {names.HELD_UNTIL} was removed"
_TAKEN_OVER = "this update made spec.suspend yours, so it stays suspended until you resume it"


class _Options(Struct, rename="camel"):
    field_manager: str = ""


class AdmissionRequest(Struct, rename="camel"):
    uid: str
    namespace: str = ""
    object: dict[str, Any] = {}
    old_object: dict[str, Any] | None = None
    options: _Options | None = None


class AdmissionResponse(Struct):
    patch: Patch = []
    warnings: list[str] = []
    denial: str = ""


class _Changes(Struct):
    spec: RawSpec
    annotations: dict[str, str | None] = {}  # None removes one.
    warnings: list[str | None] = []
    hold: bool = False
    denial: str = ""


def review_application(request: AdmissionRequest, state: ClusterState, now: float) -> AdmissionResponse:
    new, old, read = request.object, request.old_object, adapter_for(request.object["apiVersion"]).read
    outdated = annotations_after_apply(old, new, request.options.field_manager) if old and request.options else {}
    application = read(_annotated(new, outdated))
    before, changes, kept = None, _Changes(new["spec"]), None
    if old:
        before = read(old)
        # This much is done even when paused, since dropping a setting would run the job again.
        changes = _carried_over(before, application, _with_added(new["spec"], settings_to_keep(old, new)))
        changes.annotations |= outdated
        kept = kept_spec(before, old["spec"], application, changes.spec)
        if kept and kept is not changes.spec:
            changes.spec, changes.annotations = kept, changes.annotations | annotations_of(current_preset(before))
    # Half-filled caches would say "no earlier runs" of a job that has them.
    is_ours = not (application.user_annotations.ignore or state.is_paused or state.unsynced())
    if is_ours and not kept and not _is_switched(before, application):
        _preset(application, state, changes, is_new=not old)
    if is_ours and (not kept or (before and _is_described_anew(before, application))):
        as_run = application if changes.spec == new["spec"] else read(new | {"spec": changes.spec})
        _assess(request, as_run, before, state, now, changes)
    patch = annotation_patch(new, changes.annotations)
    for part, fields in changes.spec.items():
        patch += add_patch(new, ("spec", part), fields) if fields != new["spec"].get(part) else []
    if changes.hold:
        patch += add_patch(new, ("spec", "suspend"), True)
    return AdmissionResponse(patch, [f"elbowroom: {text}" for text in changes.warnings if text], changes.denial)


def review_executor(request: AdmissionRequest, state: ClusterState, now: float) -> AdmissionResponse:
    pod = request.object
    labels = pod["metadata"].get("labels") or {}
    named = application_of_pod(labels)
    application = state.applications.get(named[0], request.namespace, named[1]) if named else None
    if (
        labels.get(names.SPARK_ROLE) != "executor"
        or not application
        or application.user_annotations.ignore
        or state.unsynced()
    ):
        return AdmissionResponse()
    # With the controller down, the labels on nodes are old news.
    loads = state.loads(now)
    if loads is None or not state.standing(application, pod["spec"].get("schedulerName", "")).is_steered:
        return AdmissionResponse()
    if pod.get("kind") == names.SPARK_DIAGNOSIS.kind:
        return AdmissionResponse(add_patch(pod, ("metadata", "labels", names.WOULD_STEER), "true"))

    def spec() -> PodSpec:
        return msgspec.convert(pod["spec"], PodSpec)

    def with_room() -> list[Node]:
        whole = Pod(PodMetadata(), spec())
        fitting = feasible_nodes(state.nodes.values(), loads, whole.spec, whole.cpu_request, whole.memory_request)
        return [node for room in fitting if (node := state.nodes.get(room.node))]

    patch = executor_patch(
        pod,
        application,
        state.appetite(application),
        state.policy(request.namespace, application.labels).spec.placement,
        is_autoscaled=lambda: state.node_columns().is_autoscaled(spec()),
        feasible_nodes=with_room,
    )
    return AdmissionResponse(patch)


def _carried_over(before: Application, application: Application, spec: RawSpec) -> _Changes:
    annotations: dict[str, str | None] = {**annotations_to_keep(before.annotations, application.annotations)}
    warnings: list[str | None] = []
    if before.suspension.held_until is not None and application.suspension.held_until is None:
        warnings.append(_TAKEN_OVER if application.suspension.is_suspended else None)
        annotations[names.HELD_UNTIL] = None
        if application.annotations.get(names.ADMISSION) in (None, before.annotations.get(names.ADMISSION)):
            annotations[names.ADMISSION] = "no longer held by Elbowroom: an update ended the hold or took it over"
    return _Changes(spec, annotations, warnings)


def _preset(application: Application, state: ClusterState, changes: _Changes, *, is_new: bool) -> None:
    preset, policy = (
        new_preset(application, state, is_new=is_new),
        state.policy(application.namespace, application.labels),
    )
    changes.spec = spec_with(preset, application, changes.spec)
    changes.annotations |= annotations_of(preset)
    if application.user_annotations.tune and (contradiction := policy.spec.validation_error):
        changes.warnings.append(f"the SparkPolicy {policy.metadata.name} cannot be met: {contradiction}")


def _assess(
    request: AdmissionRequest,
    application: Application,
    before: Application | None,
    state: ClusterState,
    now: float,
    changes: _Changes,
) -> None:
    outlook, is_new = outlook_of(application, state, now), before is None
    if before and before.state is ApplicationState.RUNNING and before.has_executors:
        outlook = replace(outlook, risk=unknown_risk("its last attempt's executors were still part of the nodes' load"))
    verdict = _verdict(application, before, outlook, state, now)
    changes.annotations |= {
        names.PREDICTED_RUNTIME: outlook.prediction.message,
        **risk_annotations(outlook.risk),
        names.DIAGNOSIS: None,  # Of an earlier attempt, or copied from another application.
        names.CONTENDED_RESOURCES: None,
    }
    changes.warnings += [*application.user_annotations.warnings.values()]
    changes.warnings.append(deadline_warning(application, outlook.model, outlook.prediction))
    changes.denial = verdict.message if verdict.action is AdmissionAction.DENY else ""
    if is_new or application.suspension.held_until is None:
        changes.annotations[names.ADMISSION] = verdict.message or None
        changes.warnings.append(verdict.message if not changes.denial else None)
    if is_new:
        added = settings_to_add(request.object, state.policy(request.namespace, application.labels).spec)
        changes.spec = _with_added(changes.spec, added)
        changes.hold = verdict.held_until is not None
        changes.annotations |= {
            names.HELD_UNTIL: kubernetes_time(verdict.held_until).isoformat() if verdict.held_until else None,
            names.ADDED_SETTINGS: " ".join(added) or None,
        }
        is_copy_of_held = application.suspension.is_suspended and names.HELD_UNTIL in application.annotations
        changes.warnings.append(_FOREIGN_HOLD if is_copy_of_held else None)


def _verdict(
    application: Application, before: Application | None, outlook: Assessment, state: ClusterState, now: float
) -> AdmissionDecision:
    policy = state.policy(application.namespace, application.labels).spec
    objection = match_rules(application, outlook, policy)
    if objection and _is_switched(before, application):
        objection = replace(objection, action=AdmissionAction.WARN)
    obstacles = {
        "only a new application can be": before is not None,
        application.suspension.hold_blocker: bool(application.suspension.hold_blocker),
        "it is suspended already": application.suspension.is_suspended,
        "this Spark operator has no spec.suspend": not state.can_suspend,
        "the controller, which would release it, is down": state.loads(now) is None,
    }
    obstacle = next(filter(obstacles.get, obstacles), "")
    wait = expected_wait(application, state, now) if objection and objection.action is AdmissionAction.HOLD else None
    return decide_admission(application, outlook, policy, objection, hold_blocker=obstacle, expected_wait=wait, now=now)


def _is_switched(before: Application | None, application: Application) -> bool:
    """Kueue edits the spec as it stops or starts a job. That must not be refused, or change what it has admitted."""
    return bool(before and before.suspension.is_suspended != application.suspension.is_suspended)


def _annotated(resource: Mapping[str, Any], annotations: Mapping[str, str | None]) -> Mapping[str, Any]:
    merged = (resource["metadata"].get("annotations") or {}) | {name: text or "" for name, text in annotations.items()}
    return {**resource, "metadata": resource["metadata"] | {"annotations": merged}}


def _with_added(spec: RawSpec, settings: Mapping[str, str]) -> RawSpec:
    return {**spec, "sparkConf": (spec.get("sparkConf") or {}) | dict(settings)} if settings else spec


def _is_described_anew(before: Application, application: Application) -> bool:
    return not before.submission and (before.job, before.user_annotations) != (
        application.job,
        application.user_annotations,
    )
