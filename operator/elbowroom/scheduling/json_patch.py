"""Builds the JSON patches (RFC 6902) that the webhook returns."""

from collections.abc import Mapping, Sequence
from typing import Any

Patch = list[dict[str, Any]]


def json_pointer(*path: str) -> str:
    return "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in path)


def value_at(resource: Mapping[str, Any], path: Sequence[str]) -> Any:
    """The value of a nested field, or None if it or any parent is missing."""
    value: Any = resource
    for key in path:
        value = (value or {}).get(key)
    return value


def add_patch(resource: Mapping[str, Any], path: Sequence[str], value: object) -> Patch:
    """The patch that sets a nested field and creates its missing parents."""
    while len(path) > 1 and value_at(resource, path[:-1]) is None:
        path, value = path[:-1], {path[-1]: value}
    return [{"op": "add", "path": json_pointer(*path), "value": value}]
