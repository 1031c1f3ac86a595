"""The runs that were recorded in the lab. They are stored as `Run` objects, so scoring needs no Spark."""

from pathlib import Path
from typing import Any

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
    has_ui: bool
    without_log: dict[str, Any]  # The run in its SparkProfile, from a controller that read no log.


def path_of(job: str, size: int, cores: int, has_ui: bool) -> Path:
    return record_path(RECORDS, _name(job, size, cores, has_ui))


def save(recording: Recording) -> None:
    settings = {key: value for key, value in recording.run.settings.items() if key.startswith(_KEPT_SETTINGS)}
    slim = msgspec.structs.replace(recording, run=msgspec.structs.replace(recording.run, settings=settings))
    write_record(RECORDS, _name(slim.job, slim.size, slim.cores, slim.has_ui), slim)


def load_recordings() -> list[Recording]:
    return read_records(RECORDS, Recording)


def _name(job: str, size: int, cores: int, has_ui: bool) -> str:
    return f"{job}-size{size}-cores{cores}" + ("" if has_ui else "-no-ui")
