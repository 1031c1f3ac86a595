"""Reads Kubernetes objects from the user's files, and writes files for them."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydantic
import yaml

from elbowroom.errors import InputError
from elbowroom.text import printable
from elbowroom.units import format_size

_LARGEST_MANIFEST = 2**20


def read_objects(path: Path, kind: str, how: str) -> list[dict[str, Any]]:
    """From YAML or JSON, as `kubectl get` prints it: one, or a list. `how` says how to come by such a file."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_MANIFEST + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > _LARGEST_MANIFEST:
        raise InputError(f"is over {format_size(_LARGEST_MANIFEST)}B, the limit; {how}")
    objects = [one for document in _documents(content, how) for one in _items(document)]
    if not (own := [one for one in objects if isinstance(one, dict) and str(one.get("kind")).lower() == kind.lower()]):
        raise InputError(f"holds no {kind}; {how}")
    return own


def first_mistake(error: pydantic.ValidationError, *within: str) -> InputError:
    first = error.errors()[0]
    message = first["msg"]
    if first["type"] == "string_pattern_mismatch":  # Whose message is a regular expression.
        message = f'"{printable(first["input"], 40)}" is not of the form that `kubectl explain` gives for it'
    return InputError(f"{printable('.'.join(map(str, (*within, *first['loc']))), 80)}: {message}")


def write_whole(path: Path, content: bytes) -> None:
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
