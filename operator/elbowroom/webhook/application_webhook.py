"""Admission of SparkApplications: applies defaults and tuned settings, predicts, and warns, holds or denies.

The Spark operator reruns a job whose spec changes. So when an update would only undo what the webhook added earlier,
the webhook adds it again.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import RawSpec, adapter_for, adapter_of
from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.api.applications.kubeflow_conf import annotations_after_apply
from elbowroom.api.conf.edits import format_edits
from elbowroom.api.conf.parameters import Configuration
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.policy import AdmissionAction
from elbowroom.errors import InputError
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.admission.decision import AdmissionDecision, Assessment, decide_admission, match_rules
from elbowroom.scheduling.admission.forecast import deadline_warning
from elbowroom.scheduling.admission.mutation import (
    annotation_patch,
    annotations_to_keep,
    settings_to_add,
    settings_to_keep,
)
from elbowroom.scheduling.admission.presets import Preset, conf_changes, current_preset, is_still_applicable, preset_for
from elbowroom.scheduling.admission.risk import risk_annotations, unknown_risk
from elbowroom.scheduling.json_patch import add_patch
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse

_COPIED_HOLD = (
    "this application was created suspended, and stays suspended until you resume it. "
    f"Elbowroom removed {names.HELD_UNTIL}, because it did not set that hold"
)
_HOLD_TAKEN_OVER = "this update took over spec.suspend, so the application stays suspended until you resume it"
_HOLD_ENDED = "no longer held by Elbowroom, because an update ended the hold or took it over"


def review_application(
    request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float
) -> AdmissionResponse:
    return _Review(request, state, assessor, now).respond()


def spec_with_preset(preset: Preset, application: Application, spec: RawSpec) -> RawSpec:
    return adapter_of(application).with_settings(spec, conf_changes(preset, application.manifest_conf))


def preset_annotations(preset: Preset) -> dict[str, str | None]:
    return {
        names.DEFAULTED: format_edits(preset.defaulted),
        names.TUNED: format_edits(preset.tuned),
        names.TUNING: preset.message,
    }


class _Review:
    """One review of a create or an update. Its steps accumulate the changes to the object."""

    def __init__(self, request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float) -> None:
        self._state, self._assessor, self._now = state, assessor, now
        self._new, self._old = new, old = request.object, request.old_object
        self._adapter = adapter_for(new["apiVersion"])
        self._applied_annotations = (
            annotations_after_apply(old, new, request.options.field_manager) if old and request.options else {}
        )
        self._application = self._adapter.read(_with_annotations(new, self._applied_annotations))
        self._before = self._adapter.read(old) if old else None
        self._policy = state.policy(self._application)

        self._spec: RawSpec = new["spec"]
        self._annotations: dict[str, str | None] = {}  # None removes an annotation.
        self._warnings: list[str | None] = []
        self._hold = False
        self._denial = ""

    def respond(self) -> AdmissionResponse:
        # 1. An update keeps what earlier reviews added, even while Elbowroom is paused.
        starts_run = True
        if self._old and self._before:
            self._carry_over(self._before, self._old)
            starts_run = self._would_rerun(self._before, self._old["spec"])
        # Half-filled caches would report "no earlier runs" for a job that has some.
        if not (self._application.user_annotations.ignore or self._state.is_paused or self._state.unsynced()):
            # 2. A new run gets the policy's defaults and the job's tuned settings.
            if starts_run and not self._toggles_suspend():
                self._apply_preset()
            # 3. It is assessed as it will run, and the admission rules are applied.
            if starts_run or self._redescribes_job():
                self._assess()
        return self._response()

    def _carry_over(self, before: Application, old: Mapping[str, Any]) -> None:
        application = self._application
        self._add_spark_conf(settings_to_keep(old, self._new))
        self._annotations |= annotations_to_keep(before.annotations, application.annotations)
        if before.suspension.held_until is not None and application.suspension.held_until is None:
            self._warnings.append(_HOLD_TAKEN_OVER if application.suspension.is_suspended else None)
            self._annotations[names.HELD_UNTIL] = None
            if application.annotations.get(names.ADMISSION) in (None, before.annotations.get(names.ADMISSION)):
                self._annotations[names.ADMISSION] = _HOLD_ENDED
        self._annotations |= self._applied_annotations

    def _would_rerun(self, before: Application, old_spec: RawSpec) -> bool:
        """Whether the update reruns the job. If restoring the earlier preset avoids that, the preset is restored."""
        if not self._adapter.triggers_rerun(old_spec, self._spec):
            return False
        preset = current_preset(before)
        if not ((preset.defaulted or preset.tuned) and is_still_applicable(preset, self._application.manifest_conf)):
            return True
        restored = spec_with_preset(preset, self._application, self._spec)
        if self._adapter.triggers_rerun(old_spec, restored):
            return True
        self._spec = restored
        self._annotations |= preset_annotations(preset)
        return False

    def _apply_preset(self) -> None:
        application, policy, profile = self._application, self._policy, self._state.profile(self._application)
        preset = preset_for(application, policy.spec, profile.status.tuning if profile else None, self._is_on_trial)
        if not self._before and not application.user_annotations.tune:  # A probe run brings its own tuned settings.
            preset = replace(preset, tuned=current_preset(application).tuned)
        self._spec = spec_with_preset(preset, application, self._spec)
        self._annotations |= preset_annotations(preset)
        if application.user_annotations.tune and (contradiction := policy.spec.validation_error):
            self._warnings.append(f"the settings of SparkPolicy {policy.metadata.name} cannot be met: {contradiction}")

    def _is_on_trial(self, configuration: Configuration) -> bool:
        """Whether another unfinished run of the same job is already trying this configuration."""
        own = self._application
        for other in self._state.applications.values():
            if (other.namespace, other.job) == (own.namespace, own.job) and other.name != own.name:
                with suppress(InputError):
                    if not other.state.is_final and other.manifest_conf.configuration == configuration:
                        return True
        return False

    def _assess(self) -> None:
        application, before = self._application, self._before
        if self._spec != self._new["spec"]:
            application = self._adapter.read(self._new | {"spec": self._spec})
        assessment = self._assessor.assess(application, self._now)
        if before and before.state is ApplicationState.RUNNING and before.has_executors:
            risk = unknown_risk("the nodes' load still includes the executors of its previous attempt")
            assessment = replace(assessment, risk=risk)
        decision = self._decide(application, assessment)

        self._annotations |= {
            names.PREDICTED_RUNTIME: assessment.prediction.message,
            **risk_annotations(assessment.risk),
        }
        # These describe an earlier attempt, or were copied from another application.
        self._annotations |= dict.fromkeys((names.DIAGNOSIS, names.DIAGNOSIS_NAME, names.CONTENDED_RESOURCES))
        self._warnings += application.user_annotations.warnings.values()
        self._warnings.append(deadline_warning(application, assessment.model, assessment.prediction))
        self._denial = decision.message if decision.action is AdmissionAction.DENY else ""
        if not before or application.suspension.held_until is None:
            self._annotations |= {names.ADMISSION: decision.message or None, names.WAS_HELD: None}
            self._warnings.append(None if self._denial else decision.message)
        if not before:
            added = settings_to_add(self._new, self._policy.spec)
            self._add_spark_conf(added)
            self._hold = decision.held_until is not None
            self._annotations |= {
                names.HELD_UNTIL: kubernetes_time(decision.held_until).isoformat() if decision.held_until else None,
                names.ADDED_SETTINGS: " ".join(added) or None,
            }
            if application.suspension.is_suspended and names.HELD_UNTIL in application.annotations:
                self._warnings.append(_COPIED_HOLD)

    def _decide(self, application: Application, assessment: Assessment) -> AdmissionDecision:
        match = match_rules(application, assessment, self._policy.spec)
        if match and self._toggles_suspend():
            match = replace(match, action=AdmissionAction.WARN)
        would_hold = match and match.action is AdmissionAction.HOLD
        return decide_admission(
            application,
            assessment,
            self._policy.spec,
            match,
            hold_blocker=self._hold_blocker(application),
            expected_wait=self._assessor.expected_wait(application, self._now) if would_hold else None,
            now=self._now,
        )

    def _hold_blocker(self, application: Application) -> str:
        """Why the application cannot be held, or "" if it can."""
        if self._before:
            return "only a new application can be held"
        if application.suspension.hold_blocker:
            return application.suspension.hold_blocker
        if application.suspension.is_suspended:
            return "it is already suspended"
        if not self._state.can_suspend:
            return "this Spark operator has no spec.suspend"
        if self._state.loads(self._now) is None:
            return "the Elbowroom controller, which would release it, is down"
        return ""

    def _toggles_suspend(self) -> bool:
        """Whether the update suspends or resumes the job, as Kueue does. That is never denied or given a preset."""
        return bool(self._before and self._before.suspension.is_suspended != self._application.suspension.is_suspended)

    def _redescribes_job(self) -> bool:
        """Whether the update changes the job's identity or Elbowroom annotations before its first submission."""
        before, after = self._before, self._application
        if not before or before.submission:
            return False
        return (before.job, before.user_annotations) != (after.job, after.user_annotations)

    def _add_spark_conf(self, settings: Mapping[str, str]) -> None:
        if settings:
            self._spec = {**self._spec, "sparkConf": (self._spec.get("sparkConf") or {}) | dict(settings)}

    def _response(self) -> AdmissionResponse:
        patch = annotation_patch(self._new, self._annotations)
        for field, value in self._spec.items():
            if value != self._new["spec"].get(field):
                patch += add_patch(self._new, ("spec", field), value)
        if self._hold:
            patch += add_patch(self._new, ("spec", "suspend"), True)
        return AdmissionResponse(patch, [f"elbowroom: {text}" for text in self._warnings if text], self._denial)


def _with_annotations(resource: Mapping[str, Any], annotations: Mapping[str, str | None]) -> Mapping[str, Any]:
    merged = (resource["metadata"].get("annotations") or {}) | {name: text or "" for name, text in annotations.items()}
    return {**resource, "metadata": resource["metadata"] | {"annotations": merged}}
