"""Our annotations on an application, as a JSON patch."""

import textwrap
from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.api.conf.properties import DECOMMISSIONING
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.scheduling.json_patch import Patch, json_pointer, value_at

# `kubectl describe` cuts each line of an annotation at 138 bytes, and prints any number of lines.
_LINE_CHARACTERS = 110


def wrap_annotation(*paragraphs: str) -> str:
    options: dict[str, Any] = {"width": _LINE_CHARACTERS, "break_on_hyphens": False}
    return "\n".join(textwrap.fill(paragraph, **options) for paragraph in paragraphs)


def annotations_to_keep(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Those of ours that an update would drop, as `kubectl replace` does."""
    ours = (
        names.PREDICTED_RUNTIME,
        names.INTERFERENCE_RISK,
        names.EXPECTED_SLOWDOWN,
        names.CAUSED_SLOWDOWN,
        names.ADMISSION,
        names.ADDED_SETTINGS,
        names.DIAGNOSIS,
        names.DIAGNOSIS_NAME,
        names.WAS_HELD,
        names.CONTENDED_RESOURCES,
        names.DEFAULTED,
        names.TUNED,
        names.TUNING,
    )
    return {name: old[name] for name in ours if name in old and name not in new}


def annotation_patch(resource: Mapping[str, Any], wanted: Mapping[str, str | None]) -> Patch:
    """None removes an annotation."""
    present = resource["metadata"].get("annotations")
    patch: Patch = []
    for name, text in wanted.items():
        path = json_pointer("metadata", "annotations", name)
        if text is not None:
            patch.append({"op": "add", "path": path, "value": wrap_annotation(*text.splitlines())})
        elif name in (present or {}):
            patch.append({"op": "remove", "path": path})
    return [{"op": "add", "path": "/metadata/annotations", "value": {}}, *patch] if patch and not present else patch


# MERGED: Spark settings that we add to an application. Any change to a spec runs the job again, so they are kept for good.

SETTINGS = ("spec", "sparkConf")


def settings_to_add(resource: Mapping[str, Any], policy: PolicySpec) -> dict[str, str]:
    """For a new application. One that says anything about decommissioning is left as it is."""
    is_unset = (value_at(resource, SETTINGS) or {}).keys().isdisjoint(DECOMMISSIONING)
    is_wanted = policy.mode is Mode.ENFORCE and policy.moves.decommission
    return dict.fromkeys(DECOMMISSIONING, "true") if is_wanted and is_unset else {}


def settings_to_keep(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Those that we added and an update would drop."""
    before, after = (value_at(one, SETTINGS) or {} for one in (old, new))
    added = (value_at(old, ("metadata", "annotations", names.ADDED_SETTINGS)) or "").split()
    return {name: before[name] for name in added if name in before and name not in after}
