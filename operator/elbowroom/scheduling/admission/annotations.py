"""Our annotations on an application, as a JSON patch."""

import textwrap
from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.scheduling.patches import Patch, pointer

# `kubectl describe` cuts each line of an annotation at 138 bytes, and prints any number of lines.
_LINE_CHARACTERS = 110


def wrapped(*paragraphs: str) -> str:
    options: dict[str, Any] = {"width": _LINE_CHARACTERS, "break_on_hyphens": False}
    return "\n".join(textwrap.fill(paragraph, **options) for paragraph in paragraphs)


def kept_annotations(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Those of ours that an update would drop, as `kubectl replace` does."""
    ours = (
        names.PREDICTED_RUNTIME,
        names.INTERFERENCE_RISK,
        names.ADMISSION,
        names.ADDED_SETTINGS,
        names.DIAGNOSIS,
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
        path = pointer("metadata", "annotations", name)
        if text is not None:
            patch.append({"op": "add", "path": path, "value": wrapped(*text.splitlines())})
        elif name in (present or {}):
            patch.append({"op": "remove", "path": path})
    return [{"op": "add", "path": "/metadata/annotations", "value": {}}, *patch] if patch and not present else patch
