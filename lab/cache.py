"""The lab's cache of downloads and builds, with its error type and progress output.

A cache entry is used only once it is complete.
"""

import fcntl
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class LabError(Exception):
    """Something that the lab needs is missing or did not start. The message says what to do."""


def log_progress(message: str) -> None:
    print(f"[lab] {message}", file=sys.stderr, flush=True)


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "elbowroom"
    return Path(os.environ.get("ELBOWROOM_CACHE") or default).resolve()


def cached(name: str, recipe: object, build: Callable[[Path], object]) -> Path:
    """Returns the directory that `build` filled for this recipe, and builds it first if needed.

    The `repr` of the recipe is the cache key. The entry is built in place, because conda environments cannot be moved.
    """
    directory = cache_root() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    finished = directory / ".finished"
    if finished.exists():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            log_progress(f"preparing {name} in {directory} (once)")
            began = time.monotonic()
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            finished.touch()
            log_progress(f"{name} is ready after {time.monotonic() - began:.0f}s")
    return directory
