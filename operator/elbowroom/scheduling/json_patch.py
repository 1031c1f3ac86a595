"""JSON patches."""

from collections.abc import Mapping, Sequence
from typing import Any

Patch = list[dict[str, Any]]


def json_pointer(*steps: str) -> str:
    return "".join(f"/{step.replace('~', '~0').replace('/', '~1')}" for step in steps)


def value_at(resource: Mapping[str, Any], steps: Sequence[str]) -> Any:
    """None if any step is missing."""
    value: Any = resource
    for step in steps:
        value = (value or {}).get(step)
    return value


def add_patch(resource: Mapping[str, Any], steps: Sequence[str], value: object) -> Patch:
    """Sets a field, and makes those of its parents that are missing."""
    while len(steps) > 1 and value_at(resource, steps[:-1]) is None:
        steps, value = steps[:-1], {steps[-1]: value}
    return [{"op": "add", "path": json_pointer(*steps), "value": value}]
