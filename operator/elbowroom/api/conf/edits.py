"""Changes to an application's Spark settings, as lines that record the original values."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from elbowroom.api.conf.asked import Asked
from elbowroom.api.conf.setting import MEASURING, SPARK_NAMES, Knob, Setting, differences, spark_settings, stated_in
from elbowroom.api.conf.settings import Settings
from elbowroom.errors import InputError
from elbowroom.units import parse_quantity

CPU_AMOUNTS = ("spark.kubernetes.executor.request.cores", "spark.kubernetes.executor.limit.cores")
EDITABLE = frozenset([*SPARK_NAMES.values(), *CPU_AMOUNTS, *MEASURING])

_UNSET = "unset"
_LINE = re.compile(r"^(\S+): (\S.{0,49}?) -> (\S{1,50})$", re.MULTILINE)


class Edit(NamedTuple):
    name: str
    was: str | None
    now: str


def edits_text(edits: Iterable[Edit]) -> str | None:
    return "\n".join(f"{name}: {' '.join((was or _UNSET).split())} -> {now}" for name, was, now in edits) or None


def edits_in(text: str) -> list[Edit]:
    """The text is an annotation, which anyone may have written."""
    edits = {name: Edit(name, None if was == _UNSET else was, now) for name, was, now in _LINE.findall(text[:5000])}
    return [one for one in edits.values() if one.name in EDITABLE and _is_sound(one)]


def standing_edits(text: str, settings: Settings) -> list[Edit]:
    """Those that the settings still bear out."""
    return [one for one in edits_in(text) if settings.get(one.name) == one.now]


def _is_sound(edit: Edit) -> bool:
    try:
        stated_in({} if edit.was is None else {edit.name: edit.was})
    except InputError:
        return False
    return True


def applied(settings: Settings, edits: Iterable[Edit]) -> dict[str, str]:
    return dict(settings) | {one.name: one.now for one in edits}


def undone(settings: Settings, edits: Iterable[Edit]) -> dict[str, str]:
    earlier: dict[str, str | None] = {**settings, **{one.name: one.was for one in edits}}
    return {name: value for name, value in earlier.items() if value is not None}


def edits_to(setting: Setting, untuned: Settings, asked: Asked, pinned: Iterable[Knob] = ()) -> list[Edit]:
    """Raises InputError."""
    written, kept = asked.setting_in(untuned), {*asked.pinned, *pinned}
    changes = differences(written, setting | {knob: written[knob] for knob in kept})
    values = spark_settings({knob: value for knob, value in changes.items() if knob not in kept})
    values |= scaled_cpu(cpu_amounts_in(untuned), written, changes)
    return [Edit(name, untuned.get(name), value) for name, value in values.items() if untuned.get(name) != value]


def cpu_amounts_in(settings: Settings) -> dict[str, float]:
    amounts = {}
    for name in CPU_AMOUNTS:
        with suppress(InputError):
            amounts[name] = parse_quantity(settings.get(name, ""))
    return amounts


def scaled_cpu(amounts: Mapping[str, float], written: Setting, changes: Setting) -> dict[str, str]:
    """A stated CPU request and limit keep their ratio to the cores."""
    factor = changes.get(Knob.CORES, written[Knob.CORES]) / written[Knob.CORES]
    return {name: f"{max(round(1000 * cores * factor), 1)}m" for name, cores in amounts.items() if factor != 1}


def filling(values: Mapping[str, str], settings: Settings) -> list[Edit]:
    return [Edit(name, None, value) for name, value in values.items() if name not in settings]
