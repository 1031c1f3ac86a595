"""Records batches on one rig, saving each as it ends, so that a recording can be stopped and resumed."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from benchmarks.storage import record_path, write_record
from lab.cache import LabError, say

Rig = TypeVar("Rig")
Batch = TypeVar("Batch")


def record_missing(
    folder: Path,
    batches: Mapping[str, Batch],
    running_rig: Callable[[], AbstractContextManager[Rig]],
    record: Callable[[Rig, Batch], object],
    most: int | None = None,
) -> None:
    """`batches` are by the name of their file."""
    if not (missing := [name for name in batches if not record_path(folder, name).exists()][:most]):
        say(f"{folder} lacks no such batch. Delete one to record it afresh.")
        return
    try:
        with running_rig() as rig:
            for number, name in enumerate(missing, 1):
                say(f"Recording {name}, batch {number} of {len(missing)}")
                write_record(folder, name, record(rig, batches[name]))
    except LabError as error:
        raise SystemExit(f"record: {error}") from None
