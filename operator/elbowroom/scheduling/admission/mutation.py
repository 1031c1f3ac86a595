"""The annotations and decommissioning settings that the webhook adds to an application, and keeps across updates.

The Spark operator reruns a job on any change to its spec, so an added setting must never be dropped.
"""

import textwrap
from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.api.conf.properties import DECOMMISSIONING
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.scheduling.json_patch import Patch, json_pointer, value_at

_SPARK_CONF_PATH = ("spec", "sparkConf")
# `kubectl describe` truncates each line of an annotation at 138 bytes, but prints any number of lines.
_ANNOTATION_WIDTH = 110
_KEPT_ANNOTATIONS = (
    names.PREDICTED_RUNTIME,
    names.INTERFERENCE_RISK,
    names.ADMISSION,
    names.ADDED_SETTINGS,
    names.DIAGNOSIS,
    names.DIAGNOSIS_NAME,
    names.WAS_HELD,
    names.DEFAULTED,
    names.TUNED,
    names.TUNING,
)
# The controller removes a detail when it rewrites the summary, so a detail is kept only if its summary is dropped too.
_SUMMARY_OF_DETAIL = {
    names.EXPECTED_SLOWDOWN: names.INTERFERENCE_RISK,
    names.CAUSED_SLOWDOWN: names.INTERFERENCE_RISK,
    names.CONTENDED_RESOURCES: names.DIAGNOSIS,
}


def annotation_patch(resource: Mapping[str, Any], wanted: Mapping[str, str | None]) -> Patch:
    """The JSON patch that sets these annotations. None removes an annotation."""
    present = resource["metadata"].get("annotations")
    patch: Patch = []
    for name, text in wanted.items():
        path = json_pointer("metadata", "annotations", name)
        if text is not None:
            patch.append({"op": "add", "path": path, "value": wrap_annotation(*text.splitlines())})
        elif name in (present or {}):
            patch.append({"op": "remove", "path": path})
    return [{"op": "add", "path": "/metadata/annotations", "value": {}}, *patch] if patch and not present else patch


def wrap_annotation(*paragraphs: str) -> str:
    return "\n".join(textwrap.fill(paragraph, _ANNOTATION_WIDTH, break_on_hyphens=False) for paragraph in paragraphs)


def annotations_to_keep(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Elbowroom's annotations that an update would drop, as `kubectl replace` does."""
    dropped = old.keys() - new.keys()
    details = [detail for detail, summary in _SUMMARY_OF_DETAIL.items() if summary in dropped]
    return {name: old[name] for name in (*_KEPT_ANNOTATIONS, *details) if name in dropped}


def settings_to_add(resource: Mapping[str, Any], policy: PolicySpec) -> dict[str, str]:
    """The decommissioning settings for a new application. It gets none if it sets any of them itself."""
    is_unset = (value_at(resource, _SPARK_CONF_PATH) or {}).keys().isdisjoint(DECOMMISSIONING)
    is_wanted = policy.mode is Mode.ENFORCE and policy.moves.decommission
    return dict.fromkeys(DECOMMISSIONING, "true") if is_wanted and is_unset else {}


def settings_to_keep(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """The settings that Elbowroom added and that an update would drop."""
    before, after = (value_at(resource, _SPARK_CONF_PATH) or {} for resource in (old, new))
    added = (value_at(old, ("metadata", "annotations", names.ADDED_SETTINGS)) or "").split()
    return {name: before[name] for name in added if name in before and name not in after}
