"""Reads the SparkPolicies to try, and writes the best one."""

import re
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import pydantic

from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import PolicySpec, SparkPolicy
from elbowroom.cli.files import first_mistake, read_objects
from elbowroom.errors import InputError
from elbowroom.text import printable

UNNAMED = "simulated"  # Not "default", or applying it could replace the policy in force.
_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_HOW = "save one with: kubectl get sparkpolicy NAME -o yaml"


def read_policies(path: Path) -> tuple[SparkPolicy, ...]:
    """Without their status, so that one which has paused itself is tried as written."""
    return tuple(
        SparkPolicy(metadata=ObjectMeta(name=_name(one)), spec=_spec(_written_spec(one)))
        for one in read_objects(path, SparkPolicy.KIND.kind, _HOW)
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
        raise first_mistake(error, "spec") from None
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
