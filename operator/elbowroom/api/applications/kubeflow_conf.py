"""Which of a Kubeflow application's settings are its author's, and how to write others in."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications import decoding
from elbowroom.api.applications.identity import program_digest
from elbowroom.api.applications.kubeflow_types import (
    LAST_APPLIED,
    TYPED_FIELDS,
    WEBHOOK_DEFAULTS,
    ApplicationMetadata,
    SparkApplicationSpec,
    effective_settings,
)
from elbowroom.api.conf.edits import (
    CPU_PROPERTIES,
    EDITABLE_PROPERTIES,
    edits_in_effect,
    format_edits,
    parse_edits,
    revert_edits,
)
from elbowroom.api.conf.parameters import (
    DEPRECATED_NAMES,
    PROPERTY_NAMES,
    TUNING_PROPERTIES,
    ManifestConf,
    Parameter,
    initial_heap_in,
    pinned_parameters,
)
from elbowroom.api.conf.properties import SparkConf
from elbowroom.api.core import View

_KEPT = TUNING_PROPERTIES | EDITABLE_PROPERTIES
_NUMBERS = ("instances", "cores")


class _Annotated(View):
    annotations: dict[str, str | None] | None = None


class _Applied(View):
    metadata: _Annotated
    spec: SparkApplicationSpec


def manifest_conf_of(metadata: ApplicationMetadata, spec: SparkApplicationSpec, effective: SparkConf) -> ManifestConf:
    settings = {name: value for name, value in effective.items() if name in _KEPT}
    untuned = _before(names.TUNED, metadata, spec, settings)
    filled = _filled(metadata, spec)
    authored = _before(names.DEFAULTED, metadata, spec, untuned)
    authored = {
        name: value for name, value in authored.items() if not (name in filled and value == WEBHOOK_DEFAULTS[name])
    }
    return ManifestConf(
        settings=settings,
        untuned=untuned,
        authored=authored,
        unset=frozenset(knob for knob in Parameter if not (spec.spark_config_map or _is_decided(knob, authored))),
        pinned=pinned_parameters(effective) | _tied(spec),
        runs_on_jvm=spec.runs_on_jvm,
        program=program_digest(spec.main_class, spec.main_application_file, spec.arguments),
        initial_heap=initial_heap_in(effective),
    )


def with_settings(spec: Mapping[str, Any], values: Mapping[str, str | None]) -> dict[str, Any]:
    """Each goes where it takes effect. None removes one, or leaves what Kubeflow's webhook would put in its place:
    filled at a later update, that would run the job again."""
    changed = dict(spec)

    def put(part: str, field: str, value: str | int | None) -> None:
        fields = {key: old for key, old in (changed.get(part) or {}).items() if key != field}
        if value is not None or changed.get(part):
            changed[part] = fields if value is None else fields | {field: value}

    for name, value in values.items():
        if name in TYPED_FIELDS and name not in (spec.get("sparkConf") or {}):
            (part, field), text = TYPED_FIELDS[name], value or WEBHOOK_DEFAULTS.get(name)
            put(part, field, int(text) if text and field in _NUMBERS else text)
        else:
            put("sparkConf", name, value)
            if name in TYPED_FIELDS:
                put(*TYPED_FIELDS[name], None)
    return changed


def annotations_after_apply(old: Mapping[str, Any], resource: Mapping[str, Any], manager: str) -> dict[str, str | None]:
    """Our annotations that a server-side apply outdates, by stating values that had been our edits."""
    entries = resource["metadata"].get("managedFields") or []
    applies = (one for one in entries if (one.get("manager"), one.get("operation")) == (manager, "Apply"))
    owned = next((one.get("fieldsV1", {}).get("f:spec") for one in applies), None)
    # An applier also tidies up with plain patches, and a review does not say which kind it is of.
    if not owned or _others_marks(old) != _others_marks(resource):
        return {}
    settings, outdated = effective_settings(decoding.convert(resource["spec"], SparkApplicationSpec)), {}
    for annotation in (names.TUNED, names.DEFAULTED):
        text = (resource["metadata"].get("annotations") or {}).get(annotation, "")
        if taken := [one for one in edits_in_effect(text, settings) if _is_owned(one.name, owned)]:
            outdated[annotation] = format_edits(one for one in parse_edits(text) if one not in taken)
    return outdated


def _others_marks(resource: Mapping[str, Any]) -> set[str]:
    metadata = resource["metadata"]
    updaters = {one.get("manager") for one in metadata.get("managedFields") or [] if one.get("operation") != "Apply"}
    return updaters | {*(metadata.get("annotations") or {})}


def _is_owned(name: str, owned: Mapping[str, Any]) -> bool:
    places = [("sparkConf", name), TYPED_FIELDS.get(name, ("", ""))]
    return any(f"f:{field}" in owned.get(f"f:{part}", {}) for part, field in places)


def _before(
    annotation: str, metadata: ApplicationMetadata, spec: SparkApplicationSpec, settings: SparkConf
) -> dict[str, str]:
    if not (edits := edits_in_effect(metadata.annotations.get(annotation, ""), settings)):
        return dict(settings)
    taken_up, typed = _last_applied(metadata, annotation), effective_settings(replace(spec, spark_conf={}))
    hidden = {
        name: value for name, value in spec.spark_conf.items() if name in typed
    }  # Stated since, behind our field.
    return revert_edits(
        settings,
        (one._replace(old=one.old or hidden.get(one.name)) for one in edits if taken_up.get(one.name) != one.new),
    )


def _last_applied(metadata: ApplicationMetadata, annotation: str) -> SparkConf:
    """Nothing if it holds our annotation: then it is our own change, exported and applied again."""
    try:
        manifest = decoding.decode(metadata.annotations.get(LAST_APPLIED, "").encode(), _Applied)
    except (ValueError, RecursionError):
        return {}
    return {} if annotation in (manifest.metadata.annotations or {}) else effective_settings(manifest.spec)


def _filled(metadata: ApplicationMetadata, spec: SparkApplicationSpec) -> set[str]:
    """The settings that no client has written. A field that a webhook set has no manager."""
    owned = [manager.fields_v1.spec for manager in metadata.managed_fields]
    return {
        name
        for name in WEBHOOK_DEFAULTS
        if owned and name not in spec.spark_conf
        if not any(f"f:{TYPED_FIELDS[name][1]}" in getattr(one, TYPED_FIELDS[name][0]) for one in owned)
    }


def _is_decided(knob: Parameter, authored: SparkConf) -> bool:
    """Stated, or implied by another setting."""
    name = PROPERTY_NAMES[knob]
    factors = f"{name}Factor", "spark.kubernetes.memoryOverheadFactor"
    implying = {Parameter.CORES: CPU_PROPERTIES, Parameter.OVERHEAD: factors, Parameter.DRIVER_OVERHEAD: factors}.get(
        knob, ()
    )
    return any(one in authored for one in (name, DEPRECATED_NAMES.get(knob, name), *implying))


def _tied(spec: SparkApplicationSpec) -> frozenset[Parameter]:
    """A limit that is stated elsewhere would not follow."""
    has_template = "spark.kubernetes.executor.podTemplateFile" in spec.spark_conf
    ties = {
        (Parameter.MEMORY, Parameter.OVERHEAD): spec.executor.memory_limit,
        (Parameter.DRIVER_MEMORY, Parameter.DRIVER_OVERHEAD): spec.driver.memory_limit,
        (Parameter.CORES,): has_template or any(one.resources for one in spec.executor.template.spec.containers),
    }
    return frozenset(knob for knobs, is_tied in ties.items() if is_tied for knob in knobs)
