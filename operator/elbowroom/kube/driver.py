"""Follows one live driver through its REST API, reading each ended task once and doing bounded work in a poll."""

import re

import aiohttp
from yarl import URL

from elbowroom.api.objects import Pod
from elbowroom.kube.fetch import UnavailableError, fetch
from elbowroom.spark import rest
from elbowroom.spark.records import Executor, Run, Task

MOST_STAGES = 4
PAGE_ROWS = 500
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


class DriverReader:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._tasks: dict[int, Task] = {}
        self._offsets: dict[StageKey, int] = {}  # The first row that had not ended.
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
            executors = rest.decode_executors(await fetch(self._session, url / "executors"))
            self._executors = [Executor(id=one.id, cores=max(one.total_cores, 1)) for one in executors]
            stages = rest.decode_stages(await fetch(self._session, url / "stages" % {"status": "active"}))
            self._stages = sorted(stages, key=lambda stage: -stage.num_tasks)[:MOST_STAGES]
            self._offsets = {
                (stage.stage_id, stage.attempt_id): await self._read_tasks(url, stage) for stage in self._stages
            }
        except ValueError:
            raise UnavailableError("its reply is not Spark's") from None
        finally:
            for surplus in sorted(self._tasks)[:-KEPT_TASKS]:
                del self._tasks[surplus]

    async def _read_tasks(self, url: URL, stage: rest.LiveStage) -> int:
        # Where tasks end faster than we read, or one straggles, skip ahead: the latest say most.
        known = self._offsets.get((stage.stage_id, stage.attempt_id), 0)
        offset = max(known, stage.num_complete_tasks - PAGE_ROWS // 2)
        route = url / f"stages/{stage.stage_id}/{stage.attempt_id}/taskList" % {"offset": offset, "length": PAGE_ROWS}
        rows = rest.decode_tasks(await fetch(self._session, route), stage)[:PAGE_ROWS]
        self._tasks |= {task.id: task for task in rows if task}
        return offset + next((number for number, task in enumerate(rows) if task is None), len(rows))
