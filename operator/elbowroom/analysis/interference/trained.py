"""Loads the interference detector: the one that ships, or the one that ELBOWROOM_DETECTOR names."""

import os
from functools import cache
from pathlib import Path

import msgspec

from elbowroom.analysis.interference.detector import Detector
from elbowroom.errors import InputError

SHIPPED = Path(__file__).with_name("detector.json")


@cache
def load_detector() -> Detector:
    path = Path(os.environ.get("ELBOWROOM_DETECTOR") or SHIPPED)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Detector)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a detector of this version: {error}") from None
