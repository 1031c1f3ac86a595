"""How recordings are kept: one compressed JSON file for each batch."""

from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard

from elbowroom.spark.run import Run

T = TypeVar("T")

ALL_RECORDS = Path(__file__).parent / "records"
_KEPT_SETTINGS = ("spark.kubernetes.executor.limit.cores", "spark.executor.cores", "spark.executor.instances")


def compact(run: Run) -> Run:
    """Drops what names this machine's paths or takes room."""
    run.settings = {name: value for name, value in run.settings.items() if name in _KEPT_SETTINGS}
    for stage in run.stages:
        stage.name = stage.name.partition(" at ")[0]
        stage.operators = tuple(dict.fromkeys(name[:60] for name in stage.operators))
    return run


def record_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.json.zst"


def write_record(folder: Path, name: str, record: object) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record_path(folder, name).write_bytes(zstandard.compress(msgspec.json.encode(record), 19))


def read_record(folder: Path, name: str, kind: type[T]) -> T:
    return msgspec.json.decode(zstandard.decompress(record_path(folder, name).read_bytes()), type=kind)


def read_records(folder: Path, kind: type[T]) -> list[T]:
    files = sorted(folder.glob("*.json.zst"))
    return [read_record(folder, file.name.removesuffix(".json.zst"), kind) for file in files]
