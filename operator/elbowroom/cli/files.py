"""Reads Kubernetes objects from the user's files, and writes files for them."""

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

from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import PolicySpec, SparkPolicy
from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import format_size

_MAX_MANIFEST_BYTES = 2**20


def read_objects(path: Path, kind: str, how: str) -> list[dict[str, Any]]:
    """From YAML or JSON, as `kubectl get` prints it: one, or a list. `how` says how to come by such a file."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_MANIFEST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > _MAX_MANIFEST_BYTES:
        raise InputError(f"is over {format_size(_MAX_MANIFEST_BYTES)}B, the limit; {how}")
    objects = [one for document in _documents(content, how) for one in _items(document)]
    if not (own := [one for one in objects if isinstance(one, dict) and str(one.get("kind")).lower() == kind.lower()]):
        raise InputError(f"holds no {kind}; {how}")
    return own


def first_validation_error(error: pydantic.ValidationError, *within: str) -> InputError:
    first = error.errors()[0]
    message = first["msg"]
    if first["type"] == "string_pattern_mismatch":  # Whose message is a regular expression.
        message = f'"{printable(first["input"], 40)}" is not of the form that `kubectl explain` gives for it'
    return InputError(f"{printable('.'.join(map(str, (*within, *first['loc']))), 80)}: {message}")


def write_atomically(path: Path, content: bytes) -> None:
    """Whole or not at all, so a failure leaves an earlier file as it was."""
    draft = path.with_name(f".elbowroom-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _documents(content: bytes, how: str) -> list[Any]:
    with suppress(ValueError, RecursionError):  # JSON may be indented by tabs, which YAML forbids.
        return [json.loads(content)]
    try:
        return list(yaml.safe_load_all(content))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = error.problem_mark if isinstance(error, yaml.MarkedYAMLError) else None
        raise InputError(f"is neither YAML nor JSON{f' at line {mark.line + 1}' if mark else ''}; {how}") from None


def _items(document: Any) -> list[Any]:
    items = document.get("items") if isinstance(document, dict) else document
    return items if isinstance(items, list) else [document]


# MERGED: Reads the SparkPolicies to try, and writes the best one.

UNNAMED = "simulated"  # Not "default", or applying it could replace the policy in force.
_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_POLICY_HINT = "save one with: kubectl get sparkpolicy NAME -o yaml"


def read_policies(path: Path) -> tuple[SparkPolicy, ...]:
    """Without their status, so that one which has paused itself is tried as written."""
    return tuple(
        SparkPolicy(metadata=ObjectMeta(name=_name(one)), spec=_spec(_written_spec(one)))
        for one in read_objects(path, SparkPolicy.KIND.kind, _POLICY_HINT)
    )


def manifest_of(policy: SparkPolicy) -> dict[str, Any]:
    """Without the defaults, but for the mode."""
    spec = {"mode": policy.spec.mode.value} | policy.spec.model_dump(mode="json", exclude_defaults=True)
    return policy.manifest() | {"metadata": {"name": policy.metadata.name}, "spec": spec}


def _name(manifest: dict[str, Any]) -> str:
    name = metadata.get("name") if isinstance(metadata := manifest.get("metadata"), dict) else None
    return name if isinstance(name, str) and name else UNNAMED


def _written_spec(manifest: dict[str, Any]) -> Any:
    if stray := [field for field in manifest if field not in _FIELDS]:
        raise InputError(f'"{printable(str(stray[0]), 40)}" is no field of a SparkPolicy; should it be under spec?')
    if manifest.get("spec") is None:
        raise InputError(f"the SparkPolicy {printable(_name(manifest), 60)} has no spec; check its indentation")
    return manifest["spec"]


def _spec(written: Any) -> PolicySpec:
    """An unknown field is refused, or a mistyped setting would be simulated as its default."""
    try:
        try:
            return PolicySpec.model_validate(written, extra="forbid", by_name=False)
        except pydantic.ValidationError as error:
            for mistake in error.errors():
                _mend(written, mistake)
            return PolicySpec.model_validate(written, extra="forbid", by_name=False)
    except pydantic.ValidationError as error:
        raise first_validation_error(error, "spec") from None
    except (LookupError, TypeError):
        raise InputError("spec: is not that of a SparkPolicy") from None


def _mend(written: Any, mistake: Any) -> None:
    """Drops a field that is left empty, as the API server does, and corrects the letter case of a choice."""
    if not mistake["loc"] or mistake["type"] == "missing":
        return
    *parents, field = mistake["loc"]
    holder, choices = (
        reduce(getitem, parents, written),
        re.findall(r"'(\w+)'", mistake.get("ctx", {}).get("expected", "")),
    )
    if mistake["input"] is None and isinstance(holder, dict):
        holder.pop(field, None)
    elif isinstance(typed := mistake["input"], str):
        holder[field] = next((one for one in choices if one.lower() == typed.strip().lower()), typed)
