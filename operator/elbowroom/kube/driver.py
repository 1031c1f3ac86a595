"""A client for a running driver's REST API. It reads each finished task once, and does bounded work per poll."""

import asyncio
import contextlib
import math
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import aiohttp
from msgspec import msgpack
from msgspec.structs import astuple
from yarl import URL

from elbowroom.api.conf.properties import Resilience
from elbowroom.api.core import Pod
from elbowroom.errors import InputError
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import NotFoundError, UnavailableError, fetch
from elbowroom.spark import rest
from elbowroom.spark.driver_state import (
    DriverState,
    MiscountedError,
    decode_driver_state,
    decode_environment,
    decode_resilience,
)
from elbowroom.spark.live_record import LiveRecord
from elbowroom.spark.rest import StageKey
from elbowroom.spark.run import Executor, Run, RunningTask, Task

# These bound the work of one poll, and what is kept in memory per driver.
MAX_STAGES = 4
PAGE_ROWS = 500
MAX_REVISITS = 2  # Per stage: pages that are read again for tasks that were still running.
MAX_RANGES = 20  # Per stage: pages that wait to be read again.
MAX_TASKS = 3000
POLL_TIMEOUT_SECONDS = 20
IDLE_START_SECONDS = 60
_MIN_WAVES = 10
_LISTED_STAGES_PER_SECOND = 20  # A driver with many ended stages is asked for them less often.
_RELIST_SECONDS = 60
_SPARK_ID = re.compile(r"\w[\w.-]{0,199}", re.ASCII)


def driver_url(pod: Pod, port: int | None, spark_id: str) -> URL:
    """The REST API's URL, always on the driver pod's own IP. A pod on the host network is refused, because a tenant's
    choice of port could then reach any service on the node."""
    if pod.spec.host_network:
        raise UnavailableError("the driver pod uses the host network")
    if port is None:
        raise UnavailableError("the Spark UI is off, or its port is not fixed")
    if not pod.status.ip or not _SPARK_ID.fullmatch(spark_id):
        raise UnavailableError("the driver has not started")
    return URL.build(scheme="http", host=pod.status.ip, port=port) / "api/v1/applications" / spark_id


@contextlib.asynccontextmanager
async def _bounded_read() -> AsyncIterator[None]:
    """Turns a slow or unreadable answer into UnavailableError."""
    try:
        async with asyncio.timeout(POLL_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError(f"it took over {POLL_TIMEOUT_SECONDS}s to respond") from None
    except InputError:
        raise UnavailableError("a Spark property that governs executor loss is redacted or malformed") from None
    except MiscountedError:
        raise UnavailableError("its task counters are negative, as they are after Spark has dropped events") from None
    except (ValueError, RecursionError):
        raise UnavailableError("its response is not from Spark's REST API") from None


def _pack(tasks: Iterable[Task]) -> bytes:
    return msgpack.encode(list(map(astuple, tasks)))


def _unpack(packed: bytes) -> Iterator[Task]:
    return starmap(Task, msgpack.decode(packed))


class _Page(NamedTuple):
    """The rows from one running task to another, and those two tasks' ids."""

    rows: range
    first_id: int
    last_id: int


class _Cursor:
    """How far one stage's list of tasks has been read.

    The list is in order of id. Beyond `spark.ui.retainedTasks` Spark drops ended tasks from it, which moves the later
    rows up, so each position is kept with the id that was there.
    """

    def __init__(self) -> None:
        self.next_row = 0
        self.last_id = -1  # Of the row before `next_row`.
        self.unlisted = 0  # By how many tasks the stage's counters last exceeded its list.
        self.unfinished: deque[_Page] = deque(maxlen=MAX_RANGES)

    def revisit_later(self, first_row: int, tasks: Sequence[Task | RunningTask]) -> None:
        running = [(row, task.id) for row, task in enumerate(tasks, first_row) if isinstance(task, RunningTask)]
        if not running:
            return
        (start, first_id), (end, last_id) = running[0], running[-1]
        previous = self.unfinished[-1] if self.unfinished else None
        if (
            previous
            and previous.last_id < first_id
            and previous.rows.stop <= start <= end < previous.rows.start + PAGE_ROWS
        ):
            start, first_id = self.unfinished.pop().rows.start, previous.first_id
        self.unfinished.append(_Page(range(start, end + 1), first_id, last_id))


class DriverClient:
    """Polls one driver, and keeps its executors, its most recent tasks and a record of the whole run."""

    def __init__(self, session: aiohttp.ClientSession, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self.last_read = 0.0
        self.resilience: Resilience | None = None  # Set once the driver's Spark properties have been read.
        self.record = LiveRecord()
        self._session = session
        self._new_tasks: list[Task] = []
        self._listed: tuple[float, object] = 0, None  # When ended stages may next be listed, and the last progress.
        self._url: URL | None = None
        self._tasks = _pack([])  # Packed, they take a sixth of the memory.
        self.last_finished = 0.0  # When the latest task that was read ended.
        self._running: dict[int, RunningTask] = {}
        self._cursors: dict[StageKey, _Cursor] = {}
        self._stages: Sequence[rest.LiveStage] = []
        self._newest_stage = -1
        self._executors: list[Executor] = []

    @property
    def stages(self) -> list[rest.LiveStage]:
        """The largest active stages."""
        return list(self._stages)

    @property
    def executors(self) -> list[Executor]:
        return self._executors

    @property
    def running_tasks(self) -> list[RunningTask]:
        return list(self._running.values())

    def run_so_far(self, since: float = 0) -> Run:
        """The tasks that finished after `since`, as an incomplete Run."""
        tasks = [task for task in _unpack(self._tasks) if task.finished >= since]
        # An executor that was added long before these tasks may have run others, so it does not count as new.
        started = min((task.launched for task in tasks), default=0) - IDLE_START_SECONDS
        return Run(id="", name="", started=started, ended=0, complete=False, executors=self._executors, tasks=tasks)

    async def poll(self, url: URL, max_tasks: int = MAX_TASKS, *, keeps_record: bool = False) -> None:
        """Reads what has changed since the last poll. Raises UnavailableError.

        Without `keeps_record`, the record has only the executors and the environment.
        """
        if not keeps_record:
            self.record.truncate()
        try:
            async with _bounded_read():
                began = self._clock.now()
                await self._poll(url, max_tasks)
                self.last_read = self.record.read_at = began
        finally:
            self._trim(max_tasks)
            self.record.add_tasks(self._new_tasks, max_tasks)
            self._new_tasks = []
        self._url = url
        if not self.record.environment:
            with contextlib.suppress(UnavailableError):  # The next poll and `read_state` try again.
                async with _bounded_read():
                    self.resilience = await self._read_settings(url)

    async def read_state(self) -> DriverState:
        """Reads what an eviction decision needs. It lists every stage and job, which costs the driver more than a poll.
        Raises UnavailableError."""
        if not (url := self._url):
            raise UnavailableError("it has not responded yet")
        async with _bounded_read():
            resilience = self.resilience = self.resilience or await self._read_settings(url)
            began = self._clock.now()
            stages, jobs, executors = [
                await fetch(self._session, url / path) for path in ("stages", "jobs", "allexecutors")
            ]
            arguments = stages, jobs, rest.decode_executors(executors), resilience, began
            return await asyncio.to_thread(decode_driver_state, *arguments)

    async def _read_settings(self, url: URL) -> Resilience:
        replies = await fetch(self._session, url / "environment"), await fetch(self._session, url)
        self.record.environment = decode_environment(*replies)
        return decode_resilience(*replies)

    def _kept_tasks(self, max_tasks: int) -> int:
        slots = sum(executor.cores for executor in self._executors if executor.removed is None)
        return min(max(max_tasks, _MIN_WAVES * slots), MAX_TASKS)

    def _trim(self, max_tasks: int) -> None:
        """Adds the new tasks, and drops those that finished first. Ordering by id would drop slow tasks too early."""
        tasks = {task.id: task for task in (*_unpack(self._tasks), *self._new_tasks)}
        for task in sorted(tasks.values(), key=lambda task: task.finished)[: -self._kept_tasks(max_tasks)]:
            del tasks[task.id]
        self._tasks = _pack(tasks.values())
        self.last_finished = max((task.finished for task in tasks.values()), default=0)
        for surplus in sorted(self._running)[:-MAX_TASKS]:
            del self._running[surplus]

    async def _poll(self, url: URL, max_tasks: int) -> None:
        self._executors = self.record.executors = rest.decode_executors(
            await fetch(self._session, url / "allexecutors")
        )
        stages = rest.decode_stages(await fetch(self._session, url / "stages" % {"status": "active"}))
        if not self.record.is_truncated:
            await self._record_stages(url, stages)
        self._stages = sorted(stages, key=lambda stage: -stage.num_tasks)[:MAX_STAGES]
        active = {(stage.stage_id, stage.attempt_id): stage for stage in self._stages}
        ended = self._ended_stages(stages)
        self._cursors = {key: self._cursors.get(key) or _Cursor() for key in active}
        # The record picks its slowest tasks from all that are read.
        page_rows = min(self._kept_tasks(max_tasks), PAGE_ROWS) if self.record.is_truncated else PAGE_ROWS
        for key, stage in active.items():
            started_tasks = stage.num_complete_tasks + stage.num_active_tasks
            await self._read_stage(url, key, self._cursors[key], started_tasks, page_rows)
        for key, cursor in ended:
            with contextlib.suppress(NotFoundError):  # Spark retains a limited number of stages.
                await self._read_stage(url, key, cursor, 0, page_rows)
        stage_ids = {stage.stage_id for stage in self._stages}
        self._running = {number: task for number, task in self._running.items() if task.stage in stage_ids}

    async def _record_stages(self, url: URL, active: list[rest.StageProgress]) -> None:
        """Records the active stages, and lists the ended ones if there may be new ones."""
        now, (due, listed_at) = self._clock.now(), self._listed
        self.record.add_stages(active, now)
        progress = [stage.stage_id for stage in active] or sum(executor.task_seconds for executor in self._executors)
        if progress != listed_at and now >= due:
            try:
                reply = await fetch(self._session, url / "stages" % {"status": ["complete", "failed"]})
            except UnavailableError:  # The list may be too long, which must not stop the reading of tasks.
                self._listed = now + _RELIST_SECONDS, listed_at
                return
            self.record.add_stages(ended := rest.decode_stages(reply), now)
            self._listed = now + len(ended) / _LISTED_STAGES_PER_SECOND, progress

    def _ended_stages(self, active: Sequence[rest.LiveStage]) -> list[tuple[StageKey, _Cursor]]:
        """The latest stages that ended since the last poll, including any never seen active. They are inferred from the
        ids, because listing them costs the driver far more."""
        ids = {stage.stage_id for stage in active}
        newest = max([self._newest_stage, *ids])
        unseen = range(max(self._newest_stage + 1, newest - MAX_STAGES), newest)
        self._newest_stage = newest
        cursors = {(stage, 0): _Cursor() for stage in unseen} | self._cursors
        return [(key, cursors[key]) for key in sorted(cursors) if key[0] not in ids][-MAX_STAGES:]

    async def _read_stage(self, url: URL, stage: StageKey, cursor: _Cursor, started_tasks: int, page_rows: int) -> None:
        # Slow tasks are the ones that were still running when last read. Skipping them would bias the sample.
        for _ in range(min(MAX_REVISITS, len(cursor.unfinished))):
            await self._revisit(url, stage, cursor)
        # The page starts at the last row that was read, unless tasks start faster than they are read.
        last_row = cursor.next_row - 1
        first = max(last_row, started_tasks - cursor.unlisted - page_rows, 0)
        tasks = await self._read_rows(url, stage, first, page_rows)
        has_moved = (first > 0 and not tasks) or (first == last_row and tasks and tasks[0].id != cursor.last_id)
        if has_moved:
            first = max(await self._find_row(url, stage, math.inf, first + len(tasks)) - page_rows, 0)
            tasks = await self._read_rows(url, stage, first, page_rows)
        cursor.next_row = first + len(tasks)
        if has_moved or len(tasks) < page_rows:
            cursor.unlisted = started_tasks - cursor.next_row
        if new := [task for task in tasks if task.id > cursor.last_id]:
            self._keep(new)
            cursor.revisit_later(cursor.next_row - len(new), new)
        cursor.last_id = tasks[-1].id if tasks else cursor.last_id

    async def _revisit(self, url: URL, stage: StageKey, cursor: _Cursor) -> None:
        rows, first_id, last_id = cursor.unfinished[0]
        tasks = await self._read_rows(url, stage, first := rows.start, len(rows))
        if not tasks or tasks[0].id != first_id:
            # One row earlier, which shows whether more were dropped during the search.
            first = max(await self._find_row(url, stage, first_id, first) - 1, 0)
            tasks = await self._read_rows(url, stage, first, len(rows) + 1)
            if first and not (tasks and tasks[0].id <= first_id):
                return
        first += sum(task.id < first_id for task in tasks)
        tasks = [task for task in tasks if first_id <= task.id <= last_id]
        # A task that Spark has dropped is no longer running.
        self._running = {
            number: task
            for number, task in self._running.items()
            if task.stage != stage[0] or not first_id <= number <= last_id
        }
        self._keep(tasks)
        cursor.unfinished.popleft()
        cursor.revisit_later(first, tasks)

    async def _find_row(self, url: URL, stage: StageKey, task_id: float, limit: int) -> int:
        """Counts the rows before the first task with at least this id, up to `limit`, by binary search."""
        low, high = 0, limit
        while low < high:
            tasks = await self._read_rows(url, stage, middle := (low + high) // 2, 1)
            low, high = (middle + 1, high) if tasks and tasks[0].id < task_id else (low, middle)
        return low

    async def _read_rows(self, url: URL, stage: StageKey, first: int, count: int) -> list[Task | RunningTask]:
        query = {"offset": first, "length": count}
        reply = await fetch(self._session, url / f"stages/{stage[0]}/{stage[1]}/taskList" % query)
        return rest.decode_tasks(reply, stage)[:count]

    def _keep(self, tasks: Sequence[Task | RunningTask]) -> None:
        for task in tasks:
            if isinstance(task, Task):
                self._new_tasks.append(task)
                self._running.pop(task.id, None)
            else:
                self._running[task.id] = task
