"""Tries a folder of event logs before any run has needed it."""

import os
from itertools import islice

from elbowroom.spark.eventlog.failures import LogError, errors_at
from elbowroom.spark.eventlog.location import parse_location
from elbowroom.spark.eventlog.names import is_hidden

_SAMPLE = 20


def local_directory_of(allowed: str) -> str | None:
    """The local folder that a policy's location is, or is under. None for a bucket or a server."""
    fixed, placeholder, _ = allowed.partition("{namespace}")
    try:
        place = parse_location(fixed.rpartition("/")[0] + "/" if placeholder else fixed)
    except LogError:
        return None
    return place.path if place.scheme == "file" else None


def readability_error(folder: str) -> str | None:
    """One log that its owner has closed to others is no fault of the volume's."""
    try:
        with errors_at(folder), os.scandir(folder) as entries:
            sample = list(islice((one.path for one in entries if not is_hidden(one.name)), _SAMPLE))
    except LogError as error:
        return str(error)
    if sample and not any(os.access(path, os.R_OK, effective_ids=True) for path in sample):
        return f"{folder}: nothing in it may be read"
    return None
