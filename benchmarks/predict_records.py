"""The runs that were recorded in the lab, kept as Elbowroom's own run records so that no Spark is needed to score."""

from pathlib import Path

import msgspec
import zstandard

from elbowroom.spark.records import Run

RECORDS = Path(__file__).parent / "records" / "predict"
_KEPT_SETTINGS = ("spark.sql.", "spark.executor.instances", "spark.executor.cores", "spark.executor.memory")


class Recording(msgspec.Struct):
    job: str
    size: int
    cores: int
    recorded: str  # The date, in UTC.
    run: Run
    local: bool = False  # Spark ran in one process, not on the lab's cluster.


def path_of(job: str, size: int, cores: int) -> Path:
    return RECORDS / f"{job}-size{size}-cores{cores}.json.zst"


def save(recording: Recording) -> None:
    settings = {key: value for key, value in recording.run.settings.items() if key.startswith(_KEPT_SETTINGS)}
    slim = msgspec.structs.replace(recording, run=msgspec.structs.replace(recording.run, settings=settings))
    RECORDS.mkdir(parents=True, exist_ok=True)
    path_of(slim.job, slim.size, slim.cores).write_bytes(zstandard.compress(msgspec.json.encode(slim), 19))


def load_all() -> list[Recording]:
    files = sorted(RECORDS.glob("*.json.zst"))
    return [msgspec.json.decode(zstandard.decompress(file.read_bytes()), type=Recording) for file in files]
