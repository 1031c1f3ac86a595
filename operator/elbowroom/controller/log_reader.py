"""Opens event logs so that no log and no store holds up another.

Each store has its own turns. Any but a small log is read and judged in a process of its own: in a thread it would slow
the event loop, and leave the heap large for good. A log's size shows only as it is read, so it tries each lane in turn.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from elbowroom.controller.log_process import LogProcess, TooSlowError
from elbowroom.spark.eventlog.access import ReadLimits, parse_location
from elbowroom.spark.eventlog.discovery import find_log
from elbowroom.spark.eventlog.errors import LogTooLargeError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from elbowroom.units import format_duration

T = TypeVar("T")

AT_ONCE = 2  # For each store.
SMALL = ReadLimits(records=10_000, total_bytes=48 * 2**20)
MEDIUM = ReadLimits(records=60_000, total_bytes=256 * 2**20)
LIMITS = ReadLimits(records=500_000)  # About 650 MB as it is judged, within the chart's 2Gi.
_THREADS = 8  # A thread cannot be stopped, so one that hangs is left behind.
_SMALL_PATIENCE_SECONDS = 120


class OpenLog(Protocol):
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Gives `function(run, *arguments)`. It must be a module's own function, and change nothing."""


class _SmallLog:
    def __init__(self, run: Run) -> None:
        self._run = run

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(function, self._run, *arguments)


class _Store:
    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(AT_ONCE)
        self.threads = ThreadPoolExecutor(_THREADS, "logs")


class LogReader:
    def __init__(self, patience_seconds: float = 600) -> None:
        self._patience_seconds = patience_seconds
        self._stores: dict[str, _Store] = defaultdict(_Store)
        self._lanes = (MEDIUM, asyncio.Semaphore(2)), (LIMITS, asyncio.Semaphore(1))

    @contextlib.asynccontextmanager
    async def open(self, directory: str, spark_id: str, allowed: list[str]) -> AsyncIterator[OpenLog | None]:
        """None if there is no such log. Raises InputError."""
        place = parse_location(directory)
        store = self._stores[place.authority or "/".join(place.segments[:1])]
        async with store.turns:
            with contextlib.suppress(_LargeError):
                async with _within(min(self._patience_seconds, _SMALL_PATIENCE_SECONDS), directory):
                    run = await asyncio.wrap_future(store.threads.submit(_read_small, directory, spark_id, allowed))
                yield _SmallLog(run) if run else None
                return
        for limits, turns in self._lanes:
            async with turns, contextlib.aclosing(await LogProcess.start(self._patience_seconds)) as process:
                try:
                    is_found = await process.hold(read_log, directory, spark_id, allowed, limits)
                except LogTooLargeError:
                    if limits is LIMITS:
                        raise
                else:
                    yield process if is_found else None
                    return


def read_log(directory: str, spark_id: str, allowed: list[str], limits: ReadLimits) -> Run | None:
    location = find_log(directory, spark_id, allowed)
    return read_run(location, allowed, limits=limits) if location else None


class _LargeError(Exception):
    pass


def _read_small(directory: str, spark_id: str, allowed: list[str]) -> Run | None:
    try:
        return read_log(directory, spark_id, allowed, SMALL)
    except LogTooLargeError:
        raise _LargeError from None


@contextlib.asynccontextmanager
async def _within(seconds: float, directory: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TooSlowError(f"{directory} was not read within {format_duration(seconds)}") from None
