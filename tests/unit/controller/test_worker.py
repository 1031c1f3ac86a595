import asyncio
import contextlib

import pytest

from elbowroom.controller.worker import TooSlowError, Worker, WorkerKilledError
from tests.unit.controller.harness import in_event_loop
from tests.unit.kube.fakes import suppressed_errors


@in_event_loop
async def test_a_worker_passes_on_errors_and_is_replaced_when_it_is_killed_or_too_slow(caplog):
    async with contextlib.aclosing(Worker()) as worker:
        before = suppressed_errors("worker")
        await worker.call("logger.error", "a %s error", "logged")
        assert (caplog.messages, suppressed_errors("worker") - before) == (["a logged error"], 1)
        with pytest.raises(RuntimeError, match="TypeError"):
            await worker.call("compute_advice")

        process = await worker.start()
        hanging = asyncio.create_task(worker.call("time:sleep", 600))
        asyncio.get_running_loop().call_later(0.5, process.kill)
        with pytest.raises(WorkerKilledError, match="was killed"):
            await hanging
        assert await worker.call("os:getpid") != process.pid

    with pytest.raises(TooSlowError):
        await Worker(timeout_seconds=0.01, background=True).call("time:sleep", 600)
