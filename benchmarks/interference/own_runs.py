"""Turns event logs from another cluster, and a schedule of the loads that ran beside them, into recordings."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from elbowroom.analysis.interference.recordings import (
    SMALL,
    ExecutorPod,
    InjectedLoad,
    Injection,
    RecordedRun,
    Recording,
    RunSpec,
)
from elbowroom.api.conf.properties import cpu_limit
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run

_Moment = Annotated[datetime, msgspec.Meta(tz=True)]
_LOADED = "loaded"


class _Load(Struct, forbid_unknown_fields=True):
    resource: Literal["cpu", "memory", "disk", "network"]
    began: _Moment
    ended: _Moment
    executors: list[int] = []  # Those that shared a node with it, if not all.


class _Entry(Struct, forbid_unknown_fields=True):
    log: str
    workload: str
    load: _Load | None = None


def read_schedule(path: Path) -> list[Recording]:
    try:
        entries = msgspec.yaml.decode(path.read_bytes(), type=list[_Entry])
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    if lonely := {entry.workload for entry in entries} - {entry.workload for entry in entries if not entry.load}:
        raise InputError(f"{path}: {min(lonely)} has no run without a load, to compare the others with")
    return [_recording(path, entry) for entry in entries]


def _recording(schedule: Path, entry: _Entry) -> Recording:
    run = read_run(entry.log if "://" in entry.log else str(schedule.parent / entry.log))
    injections, loaded = [], []
    if stated := entry.load:
        load = InjectedLoad(stated.resource, "own", (_LOADED,))
        injections = [Injection(load, stated.began.timestamp(), stated.ended.timestamp())]
        loaded = list(map(str, stated.executors)) or [executor.id for executor in run.executors]
    trial = RunSpec(entry.workload, SMALL, tuple(injection.load for injection in injections))
    return Recording(
        name=str(schedule),
        executors=len(run.executors),
        cpu_limit=cpu_limit(run.settings),
        run=run,
        episodes=[RecordedRun(trial, run.started, run.ended, injections)],
        placements={executor: ExecutorPod("", _LOADED) for executor in loaded},
    )
