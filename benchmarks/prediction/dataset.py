"""The runs that were recorded in the lab. They are stored as `Run` objects, so scoring needs no Spark."""

from pathlib import Path

import msgspec

from benchmarks.recording import ALL_RECORDS, read_records, record_path, write_record
from elbowroom.spark.run import Run

RECORDS = ALL_RECORDS / "predict"
_KEPT_SETTINGS = ("spark.sql.", "spark.executor.instances", "spark.executor.cores", "spark.executor.memory")


class Recording(msgspec.Struct):
    job: str
    size: int
    cores: int
    recorded: str  # The date, in UTC.
    run: Run
    local: bool = False  # Spark ran in one process, not on the lab's cluster.


def path_of(job: str, size: int, cores: int) -> Path:
    return record_path(RECORDS, _name(job, size, cores))


def save(recording: Recording) -> None:
    settings = {key: value for key, value in recording.run.settings.items() if key.startswith(_KEPT_SETTINGS)}
    slim = msgspec.structs.replace(recording, run=msgspec.structs.replace(recording.run, settings=settings))
    write_record(RECORDS, _name(slim.job, slim.size, slim.cores), slim)


def load_recordings() -> list[Recording]:
    return read_records(RECORDS, Recording)


def _name(job: str, size: int, cores: int) -> str:
    return f"{job}-size{size}-cores{cores}"
