"""The recordings: for each batch, its tasks' metrics, its nodes' counters, and what was done to each run and when."""

from pathlib import Path

from benchmarks.storage import ALL_RECORDS, read_records
from elbowroom.analysis.interference.recordings import (
    Recording,
)

RECORDS = ALL_RECORDS / "interference"


def load_recordings(folder: Path = RECORDS) -> list[Recording]:
    return read_records(folder, Recording)
