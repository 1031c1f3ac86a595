"""`elbowroom train`: retrains the interference detector from recordings, or a schedule of the user's own event logs."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer
import zstandard
from msgspec import Struct

from elbowroom.analysis.interference.recordings import (
    SMALL,
    ExecutorPod,
    InjectedLoad,
    Injection,
    RecordedRun,
    Recording,
    RunSpec,
    label_runs,
)
from elbowroom.api.conf.properties import cpu_limit
from elbowroom.cli.files import write_atomically
from elbowroom.cli.options import error_prefix
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.text import counted, printable

_Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]
_LOADED_NODE = "loaded"  # A schedule names executors, not nodes, so the loaded executors all share this made-up node.

_DEFAULT_OUTPUT = Path("detector.json")


class _ScheduledLoad(Struct, forbid_unknown_fields=True):
    resource: Literal["cpu", "memory", "disk", "network"]
    began: _Timestamp
    ended: _Timestamp
    executors: list[int] = []  # The executors that shared a node with the load. Empty means all of them.

    def __post_init__(self) -> None:
        if self.ended <= self.began:
            raise ValueError("a load must end after it began")


class _ScheduleEntry(Struct, forbid_unknown_fields=True):
    log: str
    workload: str
    load: _ScheduledLoad | None = None


def train(
    folder: Annotated[
        Path | None, typer.Argument(metavar="FOLDER", help="A directory of recordings (*.json.zst).")
    ] = None,
    own_runs: Annotated[
        Path | None,
        typer.Option(metavar="SCHEDULE", help="A YAML list of your own event logs and the loads that ran beside them."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The detector file to write.")
    ] = _DEFAULT_OUTPUT,
) -> None:
    """It needs at least two workloads, each run alone and beside a load that slowed it. To use the resulting file, set
    ELBOWROOM_DETECTOR to its path.

    Examples:
      elbowroom train my-recordings -o detector.json
      elbowroom train my-recordings --own-runs schedule.yaml
    """
    if not (folder or own_runs):
        raise InputError("there is nothing to train on; give a directory of recordings, --own-runs, or both")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output}: --output must name a file in a directory that exists")
    runs = label_runs((read_recordings(folder) if folder else []) + (read_schedule(own_runs) if own_runs else []))
    from elbowroom.analysis.interference import training  # scikit-learn takes seconds to import.

    detector = training.train(training.training_set(runs))
    with error_prefix(str(output)):
        write_atomically(output, msgspec.json.encode(detector) + b"\n")
    print(f"Wrote {printable(str(output))}, trained on {counted(len(runs), 'run')}.")


def read_recordings(folder: Path) -> list[Recording]:
    """Reads each `*.json.zst` file in a directory, in order of name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a directory")
    if not (paths := sorted(folder.glob("*.json.zst"))):
        raise InputError(f"{folder}: holds no recordings (*.json.zst); to train on event logs, use --own-runs")
    return [_read_recording(path) for path in paths]


def read_schedule(path: Path) -> list[Recording]:
    """Turns each event log that a schedule lists into a recording of one run."""
    try:
        entries = msgspec.yaml.decode(path.read_bytes(), type=list[_ScheduleEntry])
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a schedule: {error}") from None
    if not entries:
        raise InputError(f"{path}: lists no event logs")
    if unpaired := {entry.workload for entry in entries} - {entry.workload for entry in entries if not entry.load}:
        raise InputError(f"{path}: {min(unpaired)} has no run without a load, to compare the others with")
    return [_recording_of(path, entry) for entry in entries]


def _read_recording(path: Path) -> Recording:
    try:
        with zstandard.open(path) as file:
            return msgspec.json.decode(file.read(), type=Recording)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (zstandard.ZstdError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a recording of this version: {error}") from None


def _recording_of(schedule: Path, entry: _ScheduleEntry) -> Recording:
    run = read_run(entry.log if "://" in entry.log else str(schedule.parent / entry.log))
    injections, loaded = [], []
    if scheduled := entry.load:
        load = InjectedLoad(scheduled.resource, "own", (_LOADED_NODE,))
        injections = [Injection(load, scheduled.began.timestamp(), scheduled.ended.timestamp())]
        loaded = list(map(str, scheduled.executors)) or [executor.id for executor in run.executors]
    spec = RunSpec(entry.workload, SMALL, tuple(injection.load for injection in injections))
    return Recording(
        name=str(schedule),
        executors=len(run.executors),
        cpu_limit=cpu_limit(run.settings),
        run=run,
        episodes=[RecordedRun(spec, run.started, run.ended, injections)],
        placements={executor: ExecutorPod("", _LOADED_NODE) for executor in loaded},
    )
