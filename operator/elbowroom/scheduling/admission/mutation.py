"""The annotations that the webhook sets, and keeps across updates."""

import textwrap
from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.scheduling.json_patch import Patch, json_pointer

# `kubectl describe` truncates each line of an annotation at 138 bytes, but prints any number of lines.
_ANNOTATION_WIDTH = 110
_KEPT_ANNOTATIONS = (
    names.PREDICTED_RUNTIME,
    names.INTERFERENCE_RISK,
    names.ADMISSION,
    names.DIAGNOSIS,
    names.DIAGNOSIS_NAME,
    names.WAS_HELD,
)
# The controller removes a detail when it rewrites the summary, so a detail is kept only if its summary is dropped too.
_SUMMARY_OF_DETAIL = {
    names.EXPECTED_SLOWDOWN: names.INTERFERENCE_RISK,
    names.CAUSED_SLOWDOWN: names.INTERFERENCE_RISK,
    names.CONTENDED_RESOURCES: names.DIAGNOSIS,
    **dict.fromkeys((names.ADDED_SETTINGS, names.DEFAULTED, names.TUNED, names.TUNING), names.PREDICTED_RUNTIME),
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
