"""Reads Kubernetes manifests from the user's files, and writes output files atomically."""

import json
import os
import re
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import pydantic
import yaml

from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import PolicySpec, SparkPolicy
from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import format_size

UNNAMED = "simulated"  # Not "default", or applying the printed policy could replace the one in force.
_MAX_MANIFEST_BYTES = 2**20
_TOP_LEVEL_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file through a temporary one, so that a failure leaves any existing file unchanged."""
    temporary = path.with_name(f".elbowroom-{os.urandom(6).hex()}")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            file.write(content)
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def read_diagnoses(path: Path) -> list[SparkDiagnosis]:
    try:
        return [SparkDiagnosis.model_validate(manifest) for manifest in _read_manifests(path, SparkDiagnosis.KIND.kind)]
    except pydantic.ValidationError as error:
        raise first_validation_error(error) from None


def read_policies(path: Path) -> tuple[SparkPolicy, ...]:
    """Reads SparkPolicies without their status, so that a policy that has paused its steering is used as written."""
    return tuple(
        SparkPolicy(metadata=ObjectMeta(name=_policy_name(manifest)), spec=_policy_spec(manifest))
        for manifest in _read_manifests(path, SparkPolicy.KIND.kind)
    )


def first_validation_error(error: pydantic.ValidationError, *parents: str) -> InputError:
    """Reduces a validation error to one line with the field's path. `parents` are the fields above the model."""
    first = error.errors()[0]
    message = first["msg"]
    if first["type"] == "string_pattern_mismatch":  # pydantic's message is the regular expression.
        message = f'"{printable(first["input"], 40)}" has the wrong format; see `kubectl explain` for this field'
    return InputError(f"{printable('.'.join(map(str, (*parents, *first['loc']))), 80)}: {message}")


def _read_manifests(path: Path, kind: str) -> list[dict[str, Any]]:
    """The objects of one kind in a YAML or JSON file, which may hold several documents or a List."""
    hint = f"save one with: kubectl get {kind.lower()} NAME -o yaml"
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_MANIFEST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > _MAX_MANIFEST_BYTES:
        raise InputError(f"is over {format_size(_MAX_MANIFEST_BYTES)}B, the size limit; {hint}")
    try:
        documents = _parse_documents(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"is not UTF-8 text; {hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = error.problem_mark if isinstance(error, yaml.MarkedYAMLError) else None
        raise InputError(f"is neither YAML nor JSON{f' at line {mark.line + 1}' if mark else ''}; {hint}") from None
    objects = (item for document in documents for item in _items(document) if isinstance(item, dict))
    if not (manifests := [item for item in objects if str(item.get("kind")).lower() == kind.lower()]):
        raise InputError(f"contains no {kind}; {hint}")
    return manifests


def _parse_documents(text: str) -> list[Any]:
    with suppress(ValueError):  # JSON may be indented with tabs, which YAML forbids.
        return [json.loads(text)]
    return list(yaml.safe_load_all(text))


def _items(document: Any) -> list[Any]:
    items = document.get("items") if isinstance(document, dict) else document
    return items if isinstance(items, list) else [document]


def _policy_name(manifest: dict[str, Any]) -> str:
    name = metadata.get("name") if isinstance(metadata := manifest.get("metadata"), dict) else None
    return name if isinstance(name, str) and name else UNNAMED


def _policy_spec(manifest: dict[str, Any]) -> PolicySpec:
    """Validates a policy's spec. An unknown field is an error, or a mistyped setting would silently get its default."""
    if unknown := [field for field in manifest if field not in _TOP_LEVEL_FIELDS]:
        raise InputError(f'"{printable(str(unknown[0]), 40)}" is not a field of SparkPolicy; should it be under spec?')
    if (spec := manifest.get("spec")) is None:
        name = printable(_policy_name(manifest), 60)
        raise InputError(f"the SparkPolicy {name} has no spec; check its indentation")
    try:
        try:
            return PolicySpec.model_validate(spec, extra="forbid", by_name=False)
        except pydantic.ValidationError as error:
            for detail in error.errors():
                _normalize_field(spec, detail)
            return PolicySpec.model_validate(spec, extra="forbid", by_name=False)
    except pydantic.ValidationError as error:
        raise first_validation_error(error, "spec") from None
    except (LookupError, TypeError):
        raise InputError("spec: is not a SparkPolicy spec") from None


def _normalize_field(spec: Any, detail: Any) -> None:
    """Drops a rejected field if it is null, as the API server does, or corrects the letter case of an enum value."""
    if not detail["loc"] or detail["type"] == "missing":
        return
    *parents, field = detail["loc"]
    parent = reduce(getitem, parents, spec)
    if detail["input"] is None and isinstance(parent, dict):
        parent.pop(field, None)
    elif isinstance(value := detail["input"], str):
        choices = re.findall(r"'(\w+)'", detail.get("ctx", {}).get("expected", ""))
        parent[field] = next((choice for choice in choices if choice.lower() == value.strip().lower()), value)
