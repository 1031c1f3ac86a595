import asyncio
import shutil
import threading

import pytest

from elbowroom.controller import log_reader
from elbowroom.controller.log_reader import LogReader, LogRequest
from elbowroom.controller.worker import Worker
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import ReadLimits
from tests.unit.controller.harness import in_event_loop


async def read(reader, directory, name, **fields):
    async with reader.open(LogRequest(str(directory), name, [str(directory)], **fields)) as (log, worker):
        return log.run() if log.pickled else await worker.call(f"{log_reader.__name__}:LoadedLog.run", log)


@in_event_loop
async def test_a_store_that_hangs_times_out_and_delays_no_other(logs, monkeypatch):
    released, find_log = threading.Event(), log_reader.find_log

    def find_or_hang(directory, spark_id, allowed):
        return released.wait() and None if spark_id == "stuck" else find_log(directory, spark_id, allowed)

    monkeypatch.setattr(log_reader, "find_log", find_or_hang)
    try:
        reader = LogReader(Worker())
        stuck = [asyncio.create_task(read(reader, "s3://hung", "stuck")) for _ in range(3)]
        await asyncio.sleep(0)
        assert (await read(reader, logs, "clean")).complete
        assert not any(task.done() for task in stuck)
        with pytest.raises(InputError, match="s3://hung was not read within 1s"):
            await read(LogReader(Worker(), timeout_seconds=1), "s3://hung", "stuck")
    finally:
        released.set()


@in_event_loop
async def test_a_large_log_gives_the_same_run_and_errors_from_its_own_process(logs, tmp_path, monkeypatch):
    shutil.copy(logs / "clean.zstd", tmp_path)
    tasks = (await read(LogReader(Worker()), tmp_path, "clean")).tasks
    for lane, records in (("SMALL", 5), ("MEDIUM", 7)):
        monkeypatch.setattr(log_reader, lane, ReadLimits(records=records))
        assert (await read(LogReader(Worker()), tmp_path, "clean")).tasks == tasks
    monkeypatch.setattr(log_reader, "LARGE", ReadLimits(records=10))
    with pytest.raises(InputError, match="limit of 10 tasks"):
        await read(LogReader(Worker()), tmp_path, "clean")


@in_event_loop
async def test_the_manifests_secrets_are_redacted_before_any_task_sees_the_run(logs):
    name = (await read(LogReader(Worker()), logs, "clean")).name
    assert name not in (await read(LogReader(Worker()), logs, "clean", spark_conf={"spark.db.password": name})).name
