"""A client for a running driver's REST API. It reads each finished task once, and does bounded work per poll."""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import AsyncIterator, Sequence

import aiohttp
from yarl import URL

from elbowroom.api.conf.properties import Resilience
from elbowroom.api.core import Pod
from elbowroom.errors import InputError
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import NotFoundError, UnavailableError, fetch
from elbowroom.spark import rest
from elbowroom.spark.driver_state import DriverState, decode_driver_state, decode_environment, decode_resilience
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
    except (ValueError, RecursionError):
        raise UnavailableError("its response is not from Spark's REST API") from None


class _Cursor:
    """How far one stage's list of tasks has been read."""

    def __init__(self) -> None:
        self.next_row = 0
        self.unfinished: deque[range] = deque(maxlen=MAX_RANGES)

    def revisit_later(self, rows: list[int]) -> None:
        if not rows:
            return
        if self.unfinished and self.unfinished[-1].start <= rows[0] <= rows[-1] < self.unfinished[-1].start + PAGE_ROWS:
            self.unfinished[-1] = range(self.unfinished[-1].start, max(self.unfinished[-1].stop, rows[-1] + 1))
        else:
            self.unfinished.append(range(rows[0], rows[-1] + 1))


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
        self._tasks: dict[int, Task] = {}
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
        tasks = [task for task in self._tasks.values() if task.finished >= since]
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
                await self._poll(url)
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

    def _trim(self, max_tasks: int) -> None:
        """Drops the tasks that finished first. Ordering by id would drop slow tasks too early."""
        slots = sum(executor.cores for executor in self._executors if executor.removed is None)
        limit = min(max(max_tasks, _MIN_WAVES * slots), MAX_TASKS)
        for task in sorted(self._tasks.values(), key=lambda task: task.finished)[:-limit]:
            del self._tasks[task.id]
        for surplus in sorted(self._running)[:-MAX_TASKS]:
            del self._running[surplus]

    async def _poll(self, url: URL) -> None:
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
        for key, stage in active.items():
            await self._read_stage(url, key, self._cursors[key], stage.num_complete_tasks + stage.num_active_tasks)
        for key, cursor in ended:
            with contextlib.suppress(NotFoundError):  # Spark retains a limited number of stages.
                await self._read_stage(url, key, cursor, 0)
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

    async def _read_stage(self, url: URL, stage: StageKey, cursor: _Cursor, started_tasks: int) -> None:
        # Slow tasks are the ones that were still running when last read. Skipping them would bias the sample.
        for _ in range(min(MAX_REVISITS, len(cursor.unfinished))):
            unfinished = (await self._read_rows(url, stage, cursor.unfinished[0]))[1]
            cursor.unfinished.popleft()
            cursor.revisit_later(unfinished)
        # If tasks start faster than they are read, skip ahead to the latest.
        first = max(cursor.next_row, started_tasks - PAGE_ROWS)
        cursor.next_row, unfinished = await self._read_rows(url, stage, range(first, first + PAGE_ROWS))
        cursor.revisit_later(unfinished)

    async def _read_rows(self, url: URL, stage: StageKey, wanted: range) -> tuple[int, list[int]]:
        """Reads a page of tasks. Returns the index after the last row, and the rows of tasks that are still running."""
        query = {"offset": wanted.start, "length": len(wanted)}
        reply = await fetch(self._session, url / f"stages/{stage[0]}/{stage[1]}/taskList" % query)
        rows = rest.decode_tasks(reply, stage)[: len(wanted)]
        for task in rows:
            if isinstance(task, Task):
                self._tasks[task.id] = task
                self._new_tasks.append(task)
                self._running.pop(task.id, None)
            else:
                self._running[task.id] = task
        unfinished = [row for row, task in enumerate(rows, wanted.start) if isinstance(task, RunningTask)]
        return wanted.start + len(rows), unfinished
