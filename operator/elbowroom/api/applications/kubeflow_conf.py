"""Tells the author's settings in a Kubeflow application from Elbowroom's edits, and writes new edits into its spec."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications import decoding
from elbowroom.api.applications.identity import program_digest
from elbowroom.api.applications.kubeflow_types import (
    TYPED_FIELDS,
    WEBHOOK_DEFAULTS,
    ApplicationMetadata,
    SparkApplicationSpec,
    effective_settings,
    last_applied_spec,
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

_RELEVANT_PROPERTIES = TUNING_PROPERTIES | EDITABLE_PROPERTIES
_INTEGER_FIELDS = ("instances", "cores")


def manifest_conf_of(metadata: ApplicationMetadata, spec: SparkApplicationSpec, effective: SparkConf) -> ManifestConf:
    settings = {name: value for name, value in effective.items() if name in _RELEVANT_PROPERTIES}
    untuned = _without_edits(names.TUNED, metadata, spec, settings)
    undefaulted = _without_edits(names.DEFAULTED, metadata, spec, untuned)
    filled_in = _unmanaged_defaults(metadata, spec)
    authored = {name: value for name, value in undefaulted.items() if filled_in.get(name) != value}
    unset = [] if spec.spark_config_map else [parameter for parameter in Parameter if not _is_set(parameter, authored)]
    return ManifestConf(
        settings=settings,
        untuned=untuned,
        authored=authored,
        unset=frozenset(unset),
        pinned=pinned_parameters(effective) | _pinned_by_limits(spec),
        runs_on_jvm=spec.runs_on_jvm,
        program=program_digest(spec.main_class, spec.main_application_file, spec.arguments),
        initial_heap=initial_heap_in(effective),
    )


def with_settings(spec: Mapping[str, Any], values: Mapping[str, str | None]) -> dict[str, Any]:
    """Returns the spec with each property written where it takes effect. A value of None removes the property.

    A removed field that Kubeflow's webhook has a default for gets that default. If the webhook filled it in at a later
    update, the changed spec would run the job again.
    """
    changed = dict(spec)

    def put(part: str, field: str, value: str | int | None) -> None:
        fields = {key: old for key, old in (changed.get(part) or {}).items() if key != field}
        if value is not None or changed.get(part):
            changed[part] = fields if value is None else fields | {field: value}

    for name, value in values.items():
        if name in TYPED_FIELDS and name not in (spec.get("sparkConf") or {}):
            (part, field), text = TYPED_FIELDS[name], value or WEBHOOK_DEFAULTS.get(name)
            put(part, field, int(text) if text and field in _INTEGER_FIELDS else text)
        else:
            put("sparkConf", name, value)
            if name in TYPED_FIELDS:
                put(*TYPED_FIELDS[name], None)
    return changed


def annotations_after_apply(old: Mapping[str, Any], new: Mapping[str, Any], manager: str) -> dict[str, str | None]:
    """New values for Elbowroom's annotations, without the edits that a server-side apply has made the author's own."""
    entries = new["metadata"].get("managedFields") or []
    applies = (entry for entry in entries if (entry.get("manager"), entry.get("operation")) == (manager, "Apply"))
    managed = next((entry.get("fieldsV1", {}).get("f:spec") for entry in applies), None)
    # A tool that applies also cleans up with plain patches, and an admission review does not say which this is.
    if not managed or _updaters_and_annotations(old) != _updaters_and_annotations(new):
        return {}
    settings, updated = effective_settings(decoding.convert(new["spec"], SparkApplicationSpec)), {}
    for annotation in (names.TUNED, names.DEFAULTED):
        text = (new["metadata"].get("annotations") or {}).get(annotation, "")
        if adopted := [edit for edit in edits_in_effect(text, settings) if _is_managed(edit.name, managed)]:
            updated[annotation] = format_edits(edit for edit in parse_edits(text) if edit not in adopted)
    return updated


def _updaters_and_annotations(resource: Mapping[str, Any]) -> set[str]:
    entries = resource["metadata"].get("managedFields") or []
    updaters = {entry.get("manager") for entry in entries if entry.get("operation") != "Apply"}
    return updaters | {*(resource["metadata"].get("annotations") or {})}


def _is_managed(name: str, managed: Mapping[str, Any]) -> bool:
    paths = [("sparkConf", name), TYPED_FIELDS.get(name, ("", ""))]
    return any(f"f:{field}" in managed.get(f"f:{part}", {}) for part, field in paths)


def _without_edits(
    annotation: str, metadata: ApplicationMetadata, spec: SparkApplicationSpec, settings: SparkConf
) -> dict[str, str]:
    """Reverts the edits that the annotation records, except those that the author has since adopted."""
    if not (edits := edits_in_effect(metadata.annotations.get(annotation, ""), settings)):
        return dict(settings)
    applied = effective_settings(last_applied_spec(metadata, annotation))
    # The author may have added a value to sparkConf since, which the typed field that Elbowroom set overrides.
    typed = effective_settings(replace(spec, spark_conf={}))
    overridden = {name: value for name, value in spec.spark_conf.items() if name in typed}
    edits = [edit for edit in edits if applied.get(edit.name) != edit.new]
    return revert_edits(settings, (edit._replace(old=edit.old or overridden.get(edit.name)) for edit in edits))


def _unmanaged_defaults(metadata: ApplicationMetadata, spec: SparkApplicationSpec) -> dict[str, str]:
    """The defaults of Kubeflow's webhook for the fields that no client wrote. A webhook is not a field manager."""
    managed = [entry.fields_v1.spec for entry in metadata.managed_fields]
    return {
        name: value
        for name, value in WEBHOOK_DEFAULTS.items()
        if managed and name not in spec.spark_conf
        if not any(f"f:{TYPED_FIELDS[name][1]}" in getattr(fields, TYPED_FIELDS[name][0]) for fields in managed)
    }


def _is_set(parameter: Parameter, authored: SparkConf) -> bool:
    """Whether the author set the parameter, or another property that implies its value."""
    name = PROPERTY_NAMES[parameter]
    properties = [name, DEPRECATED_NAMES.get(parameter, name)]
    if parameter is Parameter.CORES:
        properties += CPU_PROPERTIES
    elif parameter in (Parameter.OVERHEAD, Parameter.DRIVER_OVERHEAD):
        properties += [f"{name}Factor", "spark.kubernetes.memoryOverheadFactor"]
    return any(key in authored for key in properties)


def _pinned_by_limits(spec: SparkApplicationSpec) -> set[Parameter]:
    """The parameters that cannot be tuned, because a limit elsewhere in the manifest would not change with them."""
    pinned = set()
    if spec.executor.memory_limit:
        pinned |= {Parameter.MEMORY, Parameter.OVERHEAD}
    if spec.driver.memory_limit:
        pinned |= {Parameter.DRIVER_MEMORY, Parameter.DRIVER_OVERHEAD}
    has_resources = any(container.resources for container in spec.executor.template.spec.containers)
    if has_resources or "spark.kubernetes.executor.podTemplateFile" in spec.spark_conf:
        pinned.add(Parameter.CORES)
    return pinned
