"""Gives an application its defaults and tuned settings, and keeps them through updates."""

from contextlib import suppress

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import RawSpec, adapter_of
from elbowroom.api.applications.application import Application
from elbowroom.api.conf.edits import format_edits
from elbowroom.api.conf.parameters import Configuration
from elbowroom.errors import InputError
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.presets import Preset, conf_changes, current_preset, is_still_applicable, preset_for


def kept_spec(before: Application, old: RawSpec, application: Application, new: RawSpec) -> RawSpec | None:
    """None for an update that runs the job again. One that only writes back what we replaced must not."""
    reruns = adapter_of(application).triggers_rerun
    if not reruns(old, new):
        return new
    preset = current_preset(before)
    if not ((preset.defaulted or preset.tuned) and is_still_applicable(preset, application.manifest_conf)):
        return None
    restored = spec_with(preset, application, new)
    return None if reruns(old, restored) else restored


def new_preset(application: Application, state: ClusterState, *, is_new: bool) -> Preset:
    def is_on_trial(setting: Configuration) -> bool:
        own = application.namespace, application.job
        others = (one for one in state.applications.values() if (one.namespace, one.job) == own)
        return any(_has(one, setting) for one in others if one.name != application.name and not one.state.is_final)

    policy, profile = state.policy(application.namespace, application.labels).spec, state.profile(application)
    preset = preset_for(application, policy, profile.status.tuning if profile else None, is_on_trial)
    if is_new and not application.user_annotations.tune:  # Such as a probe, which comes with its own.
        return replace(preset, tuned=current_preset(application).tuned)
    return preset


def spec_with(preset: Preset, application: Application, spec: RawSpec) -> RawSpec:
    return adapter_of(application).with_settings(spec, conf_changes(preset, application.manifest_conf))


def annotations_of(preset: Preset) -> dict[str, str | None]:
    edits = {names.DEFAULTED: format_edits(preset.defaulted), names.TUNED: format_edits(preset.tuned)}
    return edits | {names.TUNING: preset.message}


def _has(application: Application, setting: Configuration) -> bool:
    with suppress(InputError):
        return application.manifest_conf.configuration == setting
    return False
