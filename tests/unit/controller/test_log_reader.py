import asyncio
import shutil
import threading

from elbowroom.controller import log_reader


def test_reads_that_hang_are_given_up_and_hold_back_no_other(logs, tmp_path, monkeypatch):
    shutil.copy(logs / "clean.zstd", tmp_path)
    released, find_log = threading.Event(), log_reader.find_log

    def find_or_hang(directory, spark_id, allowed):
        return released.wait() and None if spark_id == "stuck" else find_log(directory, spark_id, allowed)

    async def read_all():
        reader = log_reader.LogReader(patience_seconds=1)
        reads = (reader.read(str(tmp_path), name, [str(tmp_path)]) for name in ("stuck", "stuck", "clean"))
        return await asyncio.gather(*reads, return_exceptions=True)

    monkeypatch.setattr(log_reader, "find_log", find_or_hang)
    try:
        *stuck, run = asyncio.run(read_all())
    finally:
        released.set()
    assert [str(error) for error in stuck] == [f"{tmp_path} was not read within 1s"] * 2
    assert run.complete
