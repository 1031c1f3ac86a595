"""Reads logs in parallel processes, for advice with no cluster."""

import multiprocessing
import signal
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.eventlog.stores import EventLogInfo
from elbowroom.tuning.cluster.from_logs import LogDigest, digest_of

# MERGED: The processes that read logs side by side.


def reader_pool(workers: int) -> ProcessPoolExecutor:
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)  # The parent hears it, and they end with it.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), signal.signal, ignore_ctrl_c)


def digests_of(locations: Sequence[str], workers: int) -> Iterator[LogDigest | str]:
    """For each, its digest or why it has none."""
    if workers == 1 or len(locations) < 2:
        yield from map(_digest, locations)
        return
    with reader_pool(workers) as readers:
        yield from readers.map(_digest, locations)


def _digest(location: str) -> LogDigest | str:
    try:
        run = read_run(location)
    except InputError as error:
        return str(error)
    try:
        return digest_of(run, load_detector())
    except InputError as error:
        return f"{location}: {error}"


def select_logs(entries: Iterable[EventLogInfo], since: float, shard: int, shards: int) -> list[EventLogInfo]:
    """Oldest first. A log's shard follows from its location, so shards agree though they list at different times."""
    recent = (entry for entry in entries if entry.modified >= since or not entry.modified)
    ours = (entry for entry in recent if zlib.crc32(entry.location.encode(errors="replace")) % shards == shard)
    return sorted(ours, key=lambda entry: (entry.modified, entry.location))
