import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.scale.memory import WorkerMemory, descendants, is_read_by_worker, peak_mb

WORKER = """
import sys
import pandas
log, held = open(sys.argv[1]), b"x" * 200_000_000
del held
print(flush=True)
sys.stdin.read()
"""


def test_a_worker_that_any_thread_started_is_measured_apart_from_its_parent(tmp_path):
    (log := tmp_path / "log").touch()
    command, memory = [sys.executable, "-c", WORKER, log], WorkerMemory()
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE).result()
        with worker:
            worker.stdout.readline()
            memory.sample(os.getpid())
            assert worker.pid in descendants(os.getpid())
            assert is_read_by_worker(os.getpid(), log)
            assert memory.peak_mb >= peak_mb(worker.pid) > 200
    assert "pandas" in memory.libraries
    assert (peak_mb(worker.pid), is_read_by_worker(os.getpid(), log)) == (0, False)
