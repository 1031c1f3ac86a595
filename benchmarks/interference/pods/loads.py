"""Loads that no stock program makes: `download STREAMS`, `copy`, `hold CONTROL_FILE`, or `spark` under spark-submit."""

import importlib
import mmap
import socket
import sys
import threading
import time
from pathlib import Path

CHUNK = 16 * 2**20


def download(streams: str) -> None:
    def drain() -> None:
        with socket.create_connection(("10.200.0.1", 9870)) as server:
            server.sendall(b"GET /endless HTTP/1.0\r\n\r\n")
            scratch = bytearray(2**18)
            while server.recv_into(scratch, len(scratch), socket.MSG_WAITALL):
                pass

    for _ in range(int(streams)):
        threading.Thread(target=drain).start()


def copy() -> None:
    """Evicts other cores' data from the last-level cache."""
    memory = memoryview(bytearray(240 * 2**20))
    while True:
        for start in range(0, len(memory) - 2**17, 2**17):
            memory[start : start + 2**16] = memory[start + 2**16 : start + 2**17]


def hold(control_file: str) -> None:
    """Holds memory so that the page cache gets only as many MiB as the control file says.

    It releases memory as other pods grow, so that none is OOM-killed.
    """
    chunks = []
    while True:
        wanted = Path(control_file).read_text()
        surplus = _room_for_cache() - int(wanted) * 2**20
        if surplus > CHUNK:
            chunks.append(mmap.mmap(-1, CHUNK, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        elif surplus < -CHUNK and chunks:
            chunks.pop().close()
        else:
            Path(f"{control_file}-{wanted}").touch()
            time.sleep(0.1)


def _room_for_cache() -> int:
    node = Path("/node-cgroup")
    v1 = ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat")
    files, prefix = (v1, "total_") if (node / v1[0]).exists() else (("memory.max", "memory.current", "memory.stat"), "")
    limit, used, listing = ((node / name).read_text() for name in files)
    kinds = dict(map(str.split, listing.splitlines()))
    return int(limit) - int(used) + int(kinds[f"{prefix}active_file"]) + int(kinds[f"{prefix}inactive_file"])


def spark() -> None:
    workloads = importlib.import_module("workloads")
    session = importlib.import_module("pyspark.sql").SparkSession.builder.getOrCreate()
    while True:
        workloads.pricing(workloads.Job(session, 1))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
