"""Changes to an application's Spark settings, as lines that record the original values."""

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
    return "\n".join(f"{name}: {' '.join((was or _UNSET).split())} -> {now}" for name, was, now in edits) or None


def parse_edits(text: str) -> list[Edit]:
    """The text is an annotation, which anyone may have written."""
    edits = {name: Edit(name, None if was == _UNSET else was, now) for name, was, now in _LINE.findall(text[:5000])}
    return [one for one in edits.values() if one.name in EDITABLE_PROPERTIES and _is_sound(one)]


def edits_in_effect(text: str, settings: SparkConf) -> list[Edit]:
    """Those that the settings still bear out."""
    return [one for one in parse_edits(text) if settings.get(one.name) == one.new]


def _is_sound(edit: Edit) -> bool:
    try:
        parse_parameters({} if edit.old is None else {edit.name: edit.old})
    except InputError:
        return False
    return True


def apply_edits(settings: SparkConf, edits: Iterable[Edit]) -> dict[str, str]:
    return dict(settings) | {one.name: one.new for one in edits}


def revert_edits(settings: SparkConf, edits: Iterable[Edit]) -> dict[str, str]:
    earlier: dict[str, str | None] = {**settings, **{one.name: one.old for one in edits}}
    return {name: value for name, value in earlier.items() if value is not None}


def edits_for(
    setting: Configuration, untuned: SparkConf, asked: ManifestConf, pinned: Iterable[Parameter] = ()
) -> list[Edit]:
    """Raises InputError."""
    written, kept = asked.configuration_of(untuned), {*asked.pinned, *pinned}
    changes = changed_parameters(written, setting | {knob: written[knob] for knob in kept})
    values = to_spark_conf({knob: value for knob, value in changes.items() if knob not in kept})
    values |= scaled_cpu(cpu_amounts_in(untuned), written, changes)
    return [Edit(name, untuned.get(name), value) for name, value in values.items() if untuned.get(name) != value]


def cpu_amounts_in(settings: SparkConf) -> dict[str, float]:
    amounts = {}
    for name in CPU_PROPERTIES:
        with suppress(InputError):
            amounts[name] = parse_quantity(settings.get(name, ""))
    return amounts


def scaled_cpu(amounts: Mapping[str, float], written: Configuration, changes: Configuration) -> dict[str, str]:
    """A stated CPU request and limit keep their ratio to the cores."""
    factor = changes.get(Parameter.CORES, written[Parameter.CORES]) / written[Parameter.CORES]
    return {name: f"{max(round(1000 * cores * factor), 1)}m" for name, cores in amounts.items() if factor != 1}


def edits_for_unset(values: Mapping[str, str], settings: SparkConf) -> list[Edit]:
    return [Edit(name, None, value) for name, value in values.items() if name not in settings]
