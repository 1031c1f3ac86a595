"""Decodes a SparkApplication as leniently as the API server and the Spark operators accept it.

A null means that a field is not set, and YAML turns unquoted text into numbers and booleans. Pod templates have no
schema at all, so unreadable parts of one are skipped. Otherwise an application could escape the admission rules.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from elbowroom.api.core import View

T = TypeVar("T")

_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


class Schemaless(View):
    """A part of a manifest that the API server stores without validating it."""


def decode(body: bytes, kind: type[T]) -> T:
    """Decodes JSON into a view. Raises ValueError if it does not match."""
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError:
        return convert(msgspec.json.decode(body), kind)


def convert(body: Mapping[str, Any], kind: type[T]) -> T:
    """Converts a parsed object into a view. Raises ValueError if it does not match."""
    try:
        return msgspec.convert(body, kind, str_keys=True)
    except msgspec.ValidationError:
        return msgspec.convert(_normalized(body, _type_info(kind), is_schemaless=False), kind, str_keys=True)


def _normalized(value: Any, expected: inspect.Type, *, is_schemaless: bool) -> Any:
    """Returns the value without its nulls and with scalars as text where text is expected, or None to skip it."""

    def part(item: Any, kind: inspect.Type) -> Any:
        return None if item is None else _normalized(item, kind, is_schemaless=is_schemaless)

    match expected, value:
        case inspect.UnionType(), _:  # Every union in our views is one type or None.
            return part(value, next(kind for kind in expected.types if not isinstance(kind, inspect.NoneType)))
        case inspect.StructType(), Mapping():
            is_schemaless = is_schemaless or issubclass(expected.cls, Schemaless)
            fields = {field.encode_name: part(value.get(field.encode_name), field.type) for field in expected.fields}
            is_complete = all(fields[field.encode_name] is not None for field in expected.fields if field.required)
            return _without_nulls(fields) if is_complete or not is_schemaless else None
        case inspect.DictType(), Mapping():
            return _without_nulls({str(key): part(item, expected.value_type) for key, item in value.items()})
        case inspect.ListType() | inspect.VarTupleType(), list():
            return [item for item in (part(item, expected.item_type) for item in value) if item is not None]
        case inspect.StrType(), bool() | int() | float():
            return json.dumps(value)
        case (inspect.AnyType(), _) | (inspect.StrType(), str()) | (inspect.BoolType(), bool()):
            return value
        case inspect.IntType(), int() if not isinstance(value, bool):
            return value
    is_in_template = is_schemaless or (
        isinstance(expected, inspect.StructType) and issubclass(expected.cls, Schemaless)
    )
    return None if is_in_template else value


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
