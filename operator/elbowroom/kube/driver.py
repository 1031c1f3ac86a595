"""Follows one live driver through its REST API, reading each ended task once and doing bounded work in a poll."""

import re
from collections import deque

import aiohttp
from yarl import URL

from elbowroom.api.objects import Pod
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.spark import rest
from elbowroom.spark.records import Executor, Run, Task

MOST_STAGES = 4
PAGE_ROWS = 500
REVISITS = 2
KEPT_RANGES = 20
KEPT_TASKS = 3000
_SPARK_ID = re.compile(r"\w[\w.-]{0,199}", re.ASCII)

StageKey = tuple[int, int]


def driver_url(pod: Pod, port: int | None, spark_id: str) -> URL:
    """Only the pod's own address: on the host's network, a tenant's choice of port could be any service there."""
    if pod.spec.host_network:
        raise UnavailableError("the driver is on the host's network")
    if port is None:
        raise UnavailableError("the Spark UI is off, or its port is not fixed")
    if not pod.status.ip or not _SPARK_ID.fullmatch(spark_id):
        raise UnavailableError("the driver has not started")
    return URL.build(scheme="http", host=pod.status.ip, port=port) / "api/v1/applications" / spark_id


class _Cursor:
    """How far one stage's list of tasks has been read."""

    def __init__(self) -> None:
        self.next_row = 0
        self.unended: deque[range] = deque(maxlen=KEPT_RANGES)

    def remember(self, rows: list[int]) -> None:
        if not rows:
            return
        if self.unended and self.unended[-1].start <= rows[0] <= rows[-1] < self.unended[-1].start + PAGE_ROWS:
            self.unended[-1] = range(self.unended[-1].start, max(self.unended[-1].stop, rows[-1] + 1))
        else:
            self.unended.append(range(rows[0], rows[-1] + 1))


class DriverReader:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._tasks: dict[int, Task] = {}
        self._cursors: dict[StageKey, _Cursor] = {}
        self._stages: list[rest.LiveStage] = []
        self._executors: list[Executor] = []

    @property
    def remaining_tasks(self) -> dict[int, int]:
        return {stage.stage_id: max(stage.num_tasks - stage.num_complete_tasks, 0) for stage in self._stages}

    def run_so_far(self) -> Run:
        tasks = list(self._tasks.values())
        return Run(id="", name="", started=0, ended=0, complete=False, executors=self._executors, tasks=tasks)

    async def poll(self, url: URL) -> None:
        """Raises UnavailableError."""
        try:
            self._executors = rest.decode_executors(await fetch(self._session, url / "allexecutors"))
            stages = rest.decode_stages(await fetch(self._session, url / "stages" % {"status": "active"}))
            self._stages = sorted(stages, key=lambda stage: -stage.num_tasks)[:MOST_STAGES]
            keys = [(stage.stage_id, stage.attempt_id) for stage in self._stages]
            self._cursors = {key: self._cursors.get(key) or _Cursor() for key in keys}
            for stage, cursor in zip(self._stages, self._cursors.values(), strict=True):
                await self._read_stage(url, stage, cursor)
        except ValueError:
            raise UnavailableError("its reply is not Spark's") from None
        finally:
            for surplus in sorted(self._tasks)[:-KEPT_TASKS]:
                del self._tasks[surplus]

    async def _read_stage(self, url: URL, stage: rest.LiveStage, cursor: _Cursor) -> None:
        # Slow tasks are the ones that had not ended when last read, so going back for them keeps the sample fair.
        for _ in range(min(REVISITS, len(cursor.unended))):
            unended = (await self._read_rows(url, stage, cursor.unended[0]))[1]
            cursor.unended.popleft()
            cursor.remember(unended)
        # Where tasks start faster than we read, skip ahead: the latest say most.
        first = max(cursor.next_row, stage.num_complete_tasks + stage.num_active_tasks - PAGE_ROWS)
        cursor.next_row, unended = await self._read_rows(url, stage, range(first, first + PAGE_ROWS))
        cursor.remember(unended)

    async def _read_rows(self, url: URL, stage: rest.LiveStage, wanted: range) -> tuple[int, list[int]]:
        """Gives the row after the last that there was, and the rows that have not ended."""
        query = {"offset": wanted.start, "length": len(wanted)}
        reply = await fetch(self._session, url / f"stages/{stage.stage_id}/{stage.attempt_id}/taskList" % query)
        rows = rest.decode_tasks(reply, stage)[: len(wanted)]
        self._tasks |= {task.id: task for task in rows if task}
        return wanted.start + len(rows), [row for row, task in enumerate(rows, wanted.start) if task is None]
