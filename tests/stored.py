"""What an earlier release stored, for the upgrade tests."""

import json
from pathlib import Path

import zstandard

STORED = Path(__file__).parent / "data/stored-9ad592b"
UNORDERED = ("appetite.needs", "appetite.slowed_by")  # These are sets.


def stored_bytes(path):
    with zstandard.open(path) as file:
        return file.read()


def stored_objects(kind=None):
    items = json.loads(stored_bytes(STORED / "objects.json.zst"))["items"]
    return [item for item in items if kind in (None, item["kind"])]


def lost_fields(before, after, path=""):
    """Returns the paths of the fields that `after` lacks or has changed. Added fields are allowed."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [lost for key in before for lost in lost_fields(before[key], after.get(key), f"{path}.{key}")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        if path.endswith(UNORDERED):
            before, after = sorted(before), sorted(after)
        return [lost for at, item in enumerate(before) for lost in lost_fields(item, after[at], f"{path}[{at}]")]
    return [] if before == after else [path]
