"""Elbowroom's edits to a run's Spark properties, and the annotations that record the old values."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.conf.parameters import (
    DEPRECATED_NAMES,
    MEMORY_METRICS_CONF,
    PROPERTY_NAMES,
    TUNING_PROPERTIES,
    Configuration,
    ManifestConf,
    Parameter,
    changed_parameters,
    initial_heap_in,
    parse_parameters,
    pinned_parameters,
    to_spark_conf,
)
from elbowroom.api.conf.properties import DECOMMISSIONING, SparkConf
from elbowroom.errors import InputError
from elbowroom.units import parse_quantity

CPU_PROPERTIES = ("spark.kubernetes.executor.request.cores", "spark.kubernetes.executor.limit.cores")
EDITABLE_PROPERTIES = frozenset([*PROPERTY_NAMES.values(), *CPU_PROPERTIES, *MEMORY_METRICS_CONF])
MANIFEST_PROPERTIES = TUNING_PROPERTIES | EDITABLE_PROPERTIES

_UNSET = "unset"
_LINE = re.compile(r"^(\S+): (\S.{0,49}?) -> (\S{1,50})$", re.MULTILINE)


class Edit(NamedTuple):
    name: str
    old: str | None
    new: str


class Preset(Struct, frozen=True, kw_only=True):
    """The Spark properties that Elbowroom sets for one run."""

    defaulted: list[Edit] = []
    tuned: list[Edit] = []  # These apply on top of the defaults.
    decommissions: bool = False
    message: str | None = None  # Why the run is or is not tuned.

    @property
    def settings(self) -> dict[str, str]:
        added = dict.fromkeys(DECOMMISSIONING, "true") if self.decommissions else {}
        return apply_edits(added, [*self.defaulted, *self.tuned])

    @property
    def annotations(self) -> dict[str, str | None]:
        return {
            names.DEFAULTED: format_edits(self.defaulted),
            names.TUNED: format_edits(self.tuned),
            names.ADDED_SETTINGS: " ".join(DECOMMISSIONING) if self.decommissions else None,
            names.TUNING: self.message,
        }


def recorded_preset(annotations: Mapping[str, str], settings: SparkConf) -> Preset:
    """The preset that the annotations record, as far as the settings bear it out. Anyone may have written them."""
    tuned = edits_in_effect(annotations.get(names.TUNED, ""), settings)
    return Preset(
        defaulted=edits_in_effect(annotations.get(names.DEFAULTED, ""), revert_edits(settings, tuned)),
        tuned=tuned,
        decommissions=names.ADDED_SETTINGS in annotations and all(name in settings for name in DECOMMISSIONING),
        message=annotations.get(names.TUNING, "")[:500] or None,
    )


def manifest_conf_of(
    effective: SparkConf, preset: Preset, *, runs_on_jvm: bool, program: str | None, filled_in: Iterable[str] = ()
) -> ManifestConf:
    """`effective` includes the preset, and the properties that an operator has `filled_in` with its own defaults."""
    settings = {name: value for name, value in effective.items() if name in MANIFEST_PROPERTIES}
    untuned = revert_edits(settings, preset.tuned)
    authored = {name: value for name, value in revert_edits(untuned, preset.defaulted).items() if name not in filled_in}
    has_template = "spark.kubernetes.executor.podTemplateFile" in effective  # It may hold a CPU limit.
    return ManifestConf(
        settings=settings,
        untuned=untuned,
        authored=authored,
        unset=frozenset(parameter for parameter in Parameter if not _is_set(parameter, authored)),
        pinned=pinned_parameters(effective) | ({Parameter.CORES} if has_template else set()),
        runs_on_jvm=runs_on_jvm,
        program=program,
        initial_heap=initial_heap_in(effective),
        sets_decommissioning=any(name in effective for name in DECOMMISSIONING),
    )


def format_edits(edits: Iterable[Edit]) -> str | None:
    """Formats edits as lines of `name: old -> new`. None if there are none."""
    return "\n".join(f"{name}: {' '.join((old or _UNSET).split())} -> {new}" for name, old, new in edits) or None


def parse_edits(text: str) -> list[Edit]:
    """Parses an annotation. Anyone may have written it, so lines that are not valid edits are ignored."""
    edits = {name: Edit(name, None if old == _UNSET else old, new) for name, old, new in _LINE.findall(text[:5000])}
    return [edit for edit in edits.values() if edit.name in EDITABLE_PROPERTIES and _is_parsable(edit)]


def edits_in_effect(text: str, settings: SparkConf) -> list[Edit]:
    """The recorded edits whose new values the settings still have."""
    return [edit for edit in parse_edits(text) if settings.get(edit.name) == edit.new]


def apply_edits(settings: SparkConf, edits: Iterable[Edit]) -> dict[str, str]:
    return dict(settings) | {edit.name: edit.new for edit in edits}


def revert_edits(settings: SparkConf, edits: Iterable[Edit]) -> dict[str, str]:
    reverted: dict[str, str | None] = {**settings, **{edit.name: edit.old for edit in edits}}
    return {name: value for name, value in reverted.items() if value is not None}


def edits_for(
    target: Configuration, untuned: SparkConf, conf: ManifestConf, pinned: Iterable[Parameter] = ()
) -> list[Edit]:
    """The edits that turn `untuned` into the target configuration, pinned parameters aside. Raises InputError."""
    current, fixed = conf.configuration_of(untuned), {*conf.pinned, *pinned}
    changes = changed_parameters(current, target | {parameter: current[parameter] for parameter in fixed})
    values = to_spark_conf({parameter: value for parameter, value in changes.items() if parameter not in fixed})
    values |= scaled_cpu(cpu_amounts_in(untuned), current, changes)
    return [Edit(name, untuned.get(name), value) for name, value in values.items() if untuned.get(name) != value]


def cpu_amounts_in(settings: SparkConf) -> dict[str, float]:
    """The executors' CPU request and limit in cores, where they are set and valid."""
    amounts = {}
    for name in CPU_PROPERTIES:
        with suppress(InputError):
            amounts[name] = parse_quantity(settings.get(name, ""))
    return amounts


def scaled_cpu(amounts: Mapping[str, float], current: Configuration, changes: Configuration) -> dict[str, str]:
    """Scales the CPU request and limit, so that they keep their ratio to the executor's cores."""
    factor = changes.get(Parameter.CORES, current[Parameter.CORES]) / current[Parameter.CORES]
    return {name: f"{max(round(1000 * cores * factor), 1)}m" for name, cores in amounts.items() if factor != 1}


def edits_for_unset(values: Mapping[str, str], settings: SparkConf) -> list[Edit]:
    """The edits that add those of the values that the settings lack."""
    return [Edit(name, None, value) for name, value in values.items() if name not in settings]


def _is_set(parameter: Parameter, authored: SparkConf) -> bool:
    """Whether the author set the parameter, or another property that implies its value."""
    name = PROPERTY_NAMES[parameter]
    properties = [name, DEPRECATED_NAMES.get(parameter, name)]
    if parameter is Parameter.CORES:
        properties += CPU_PROPERTIES
    elif parameter in (Parameter.OVERHEAD, Parameter.DRIVER_OVERHEAD):
        properties += [f"{name}Factor", "spark.kubernetes.memoryOverheadFactor"]
    return any(key in authored for key in properties)


def _is_parsable(edit: Edit) -> bool:
    try:
        parse_parameters({} if edit.old is None else {edit.name: edit.old})
    except InputError:
        return False
    return True
