"""Reads event logs, so that no large log and no unresponsive log store delays another.

A log's size shows only as it is read, so each log tries three lanes in turn. A small log is read in a thread, and
analysed by the shared worker process. A medium or large log is read and analysed by a worker process of its own,
which returns its memory when it exits.
"""

import asyncio
import contextlib
import pickle
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

from msgspec import Struct

from elbowroom.controller.worker import TIMEOUT_SECONDS, TooSlowError, Worker
from elbowroom.spark.eventlog.access import ReadLimits, parse_location
from elbowroom.spark.eventlog.discovery import find_log
from elbowroom.spark.eventlog.errors import LogTooLargeError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.identity import namespace_of_run
from elbowroom.spark.redaction.redact import redact_run
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

SMALL = ReadLimits(records=10_000, total_bytes=48 * 2**20)
MEDIUM = ReadLimits(records=60_000, total_bytes=256 * 2**20)
LARGE = ReadLimits(records=500_000)  # About 750 MB while it is analysed, within the chart's 2Gi.
MAX_READS_PER_STORE = 2
_THREADS_PER_STORE = 8  # A thread cannot be stopped, so one that hangs is abandoned.
_SMALL_TIMEOUT_SECONDS = 120


class LogRequest(Struct, frozen=True):
    directory: str
    spark_id: str
    allowed_locations: list[str]
    spark_conf: Mapping[str, str] = {}  # The manifest's properties, whose secrets are redacted from the run.
    namespace: str | None = None  # If set, a log from any other namespace counts as absent.


class LoadedLog(Struct, frozen=True):
    """A handle on a parsed and redacted event log, to be passed to a worker's task."""

    is_complete: bool
    ended: float
    pickled: bytes | None  # None if the run stays in the worker process that read it.

    resident: ClassVar[list[Run]] = []

    def run(self) -> Run:
        run: Run = pickle.loads(self.pickled) if self.pickled else self.resident[-1]
        return run


def load_log(request: LogRequest, limits: ReadLimits, keep_resident: bool) -> LoadedLog | None:
    """Returns None if there is no such log. Raises InputError."""
    if not (location := find_log(request.directory, request.spark_id, request.allowed_locations)):
        return None
    run = read_run(location, request.allowed_locations, limits=limits)
    if request.namespace not in (None, namespace_of_run(run)):
        return None
    redact_run(run, request.spark_conf)
    if keep_resident:
        LoadedLog.resident.append(run)
    return LoadedLog(run.complete, run.ended, None if keep_resident else pickle.dumps(run))


class _Store:
    def __init__(self) -> None:
        self.limiter = asyncio.Semaphore(MAX_READS_PER_STORE)
        self.threads = ThreadPoolExecutor(_THREADS_PER_STORE, "logs")


class LogReader:
    def __init__(self, shared_worker: Worker, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self._shared_worker = shared_worker
        self._timeout_seconds = timeout_seconds
        self._stores: dict[str, _Store] = defaultdict(_Store)
        self._lanes = (MEDIUM, asyncio.Semaphore(2)), (LARGE, asyncio.Semaphore(1))

    @contextlib.asynccontextmanager
    async def open(self, request: LogRequest) -> AsyncIterator[tuple[LoadedLog | None, Worker]]:
        """Yields the log, or None if there is none, and the worker that must analyse it. Raises InputError."""
        location = parse_location(request.directory)
        store = self._stores[location.authority or "/".join(location.segments[:1])]
        async with store.limiter:
            try:
                log = await self._read_small(store, request)
            except LogTooLargeError:
                pass
            else:
                yield log, self._shared_worker
                return
        for limits, limiter in self._lanes:
            async with limiter, contextlib.aclosing(Worker(self._timeout_seconds, background=True)) as worker:
                try:
                    log = await worker.call(f"{__name__}:load_log", request, limits, True)
                except LogTooLargeError:
                    if limits is LARGE:
                        raise
                else:
                    yield log, worker
                    return

    @contextlib.asynccontextmanager
    async def worker_for(self, tasks: int) -> AsyncIterator[Worker]:
        """Yields the worker that must analyse a run with this many tasks and no log."""
        if tasks <= SMALL.records:
            yield self._shared_worker
            return
        limiter = self._lanes[tasks > MEDIUM.records][1]
        async with limiter, contextlib.aclosing(Worker(self._timeout_seconds, background=True)) as worker:
            yield worker

    async def _read_small(self, store: _Store, request: LogRequest) -> LoadedLog | None:
        seconds = min(self._timeout_seconds, _SMALL_TIMEOUT_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(store.threads.submit(load_log, request, SMALL, False))
        except TimeoutError:
            raise TooSlowError(f"{request.directory} was not read within {format_duration(seconds)}") from None
