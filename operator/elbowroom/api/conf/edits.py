"""Elbowroom's edits to an application's Spark properties, and the annotation that records the old values."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from elbowroom.api.conf.parameters import (
    MEMORY_METRICS_CONF,
    PROPERTY_NAMES,
    Configuration,
    ManifestConf,
    Parameter,
    changed_parameters,
    parse_parameters,
    to_spark_conf,
)
from elbowroom.api.conf.properties import SparkConf
from elbowroom.errors import InputError
from elbowroom.units import parse_quantity

CPU_PROPERTIES = ("spark.kubernetes.executor.request.cores", "spark.kubernetes.executor.limit.cores")
EDITABLE_PROPERTIES = frozenset([*PROPERTY_NAMES.values(), *CPU_PROPERTIES, *MEMORY_METRICS_CONF])

_UNSET = "unset"
_LINE = re.compile(r"^(\S+): (\S.{0,49}?) -> (\S{1,50})$", re.MULTILINE)


class Edit(NamedTuple):
    name: str
    old: str | None
    new: str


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


def _is_parsable(edit: Edit) -> bool:
    try:
        parse_parameters({} if edit.old is None else {edit.name: edit.old})
    except InputError:
        return False
    return True
