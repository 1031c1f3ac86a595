"""A job with hundreds of slots cannot run on two cores, so its driver is played here."""

import asyncio

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from elbowroom.kube.driver import MAX_REVISITS, PAGE_ROWS, DriverClient

SLOTS = 400


class WideDriver:
    """Each poll sees one more wave. Executor 1's tasks take three waves, and the first task never ends."""

    def __init__(self):
        self.wave = 0
        self.rows_served = 0

    def rows(self):
        def row(number):
            is_slow = number % 100 == 0
            has_ended = number > 0 and number // SLOTS + (3 if is_slow else 1) <= self.wave
            return {
                "taskId": number,
                "index": number,
                "executorId": "1" if is_slow else "2",
                "launchTime": "2027-01-01T00:00:00.000GMT",
                "status": "SUCCESS" if has_ended else "RUNNING",
            }

        return [row(number) for number in range((self.wave + 1) * SLOTS)]

    async def answer(self, request):
        rows = self.rows()
        if request.path.endswith("taskList"):
            page = rows[int(request.query["offset"]) :][: int(request.query["length"])]
            self.rows_served += len(page)
            return web.json_response(page)
        ended = sum(row["status"] == "SUCCESS" for row in rows)
        counts = {"numTasks": 10**6, "numCompleteTasks": ended, "numActiveTasks": len(rows) - ended}
        stage = {"stageId": 0, "attemptId": 0, "status": "ACTIVE"} | counts
        return web.json_response([stage] if request.path.endswith("stages") else [])


def test_slow_tasks_in_a_wide_job_are_read_when_they_end_with_bounded_work():
    driver = WideDriver()

    async def follow():
        application = web.Application()
        application.router.add_get("/{route:.*}", driver.answer)
        async with TestServer(application) as server, aiohttp.ClientSession() as session:
            reader = DriverClient(session)
            for driver.wave in range(7):
                driver.rows_served = 0
                await reader.poll(server.make_url("/app"))
                assert driver.rows_served <= (MAX_REVISITS + 1) * PAGE_ROWS
            return reader.run_so_far()

    slow = {task.id for task in asyncio.run(follow()).tasks if task.executor == "1"}
    assert slow >= set(range(100, 2 * SLOTS, 100))


def test_stages_that_end_between_two_polls_are_read_once():
    active, asked = [0], []

    async def answer(request):
        if request.path.endswith("taskList"):
            stage = int(request.path.split("/")[-3])
            asked.append(stage)
            if stage == 2:
                raise web.HTTPNotFound
            row = {"taskId": stage, "index": 0, "executorId": "1", "launchTime": "2027-01-01T00:00:00.000GMT"}
            rows = [row | {"status": "RUNNING" if stage in active else "SUCCESS"}]
            return web.json_response(rows[int(request.query["offset"]) :])
        stage = {"stageId": active[0], "attemptId": 0, "status": "ACTIVE", "numTasks": 1, "numCompleteTasks": 0}
        return web.json_response([stage] if request.path.endswith("stages") else [])

    async def follow():
        application = web.Application()
        application.router.add_get("/{route:.*}", answer)
        async with TestServer(application) as server, aiohttp.ClientSession() as session:
            reader = DriverClient(session)
            for active[0] in (0, 3, 3):
                asked.clear()
                await reader.poll(server.make_url("/app"))
            return reader

    reader = asyncio.run(follow())
    assert sorted(task.stage for task in reader.run_so_far().tasks) == [0, 1]
    assert [task.stage for task in reader.running_tasks] == [3]
    assert set(asked) == {3}
