import asyncio
import os
import shutil
import signal
import threading

import pytest

from elbowroom.controller import log_reader
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import ReadLimits


async def ask(reader, directory, name, question):
    async with reader.open(str(directory), name, [str(directory)]) as log:
        return await log.call(*question)


def test_a_store_that_hangs_is_given_up_and_holds_back_no_other(logs, monkeypatch):
    released, find_log = threading.Event(), log_reader.find_log

    def find_or_hang(directory, spark_id, allowed):
        return released.wait() and None if spark_id == "stuck" else find_log(directory, spark_id, allowed)

    async def read_all():
        reader, question = log_reader.LogReader(patience_seconds=600), (getattr, "complete")
        stuck = [asyncio.create_task(ask(reader, "s3://hung", "stuck", question)) for _ in range(3)]
        await asyncio.sleep(0)
        assert await ask(reader, logs, "clean", question)
        assert not any(one.done() for one in stuck)
        with pytest.raises(InputError, match="s3://hung was not read within 1s"):
            await ask(log_reader.LogReader(patience_seconds=1), "s3://hung", "stuck", question)

    monkeypatch.setattr(log_reader, "find_log", find_or_hang)
    try:
        asyncio.run(read_all())
    finally:
        released.set()


def test_a_large_log_gives_the_same_answers_and_errors_from_its_own_process(logs, tmp_path, monkeypatch):
    shutil.copy(logs / "clean.zstd", tmp_path)
    tasks = asyncio.run(ask(log_reader.LogReader(), tmp_path, "clean", (getattr, "tasks")))
    monkeypatch.setattr(log_reader, "SMALL", ReadLimits(records=5))
    assert asyncio.run(ask(log_reader.LogReader(), tmp_path, "clean", (getattr, "tasks"))) == tasks
    monkeypatch.setattr(log_reader, "MEDIUM", ReadLimits(records=7))
    assert asyncio.run(ask(log_reader.LogReader(), tmp_path, "clean", (getattr, "tasks"))) == tasks
    monkeypatch.setattr(log_reader, "LIMITS", ReadLimits(records=10))
    with pytest.raises(InputError, match="limit of 10 tasks"):
        asyncio.run(ask(log_reader.LogReader(), tmp_path, "clean", (getattr, "tasks")))


def test_a_reading_process_that_is_killed_is_said_to_be(logs, monkeypatch):
    async def killed():
        async with log_reader.LogReader().open(str(logs), "clean", [str(logs)]) as log:
            os.kill(log._process.pid, signal.SIGKILL)
            await log.call(getattr, "id")

    monkeypatch.setattr(log_reader, "SMALL", ReadLimits(records=5))
    with pytest.raises(InputError, match="was killed"):
        asyncio.run(killed())
