"""Selects many event logs and reads them in parallel processes, for `advise`, `tune` and `backfill`."""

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


def select_logs(logs: Iterable[EventLogInfo], since: float, shard: int = 0, shards: int = 1) -> list[EventLogInfo]:
    """The logs of one shard that were modified since a given time, oldest first.

    A log's shard depends only on its location, so shards agree even if they list the logs at different times.
    """
    recent = (log for log in logs if log.modified >= since or not log.modified)
    selected = (log for log in recent if zlib.crc32(log.location.encode(errors="replace")) % shards == shard)
    return sorted(selected, key=lambda log: (log.modified, log.location))


def reader_pool(workers: int) -> ProcessPoolExecutor:
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)  # The parent handles it, and shuts the workers down.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), signal.signal, ignore_ctrl_c)


def read_digests(locations: Sequence[str], workers: int) -> Iterator[LogDigest | InputError]:
    """Yields each log's digest, or the error that prevented it."""
    if workers == 1 or len(locations) < 2:
        yield from map(_read_digest, locations)
        return
    with reader_pool(workers) as pool:
        yield from pool.map(_read_digest, locations)


def _read_digest(location: str) -> LogDigest | InputError:
    try:
        run = read_run(location)
    except InputError as error:
        return InputError(str(error))  # A fresh error holds no traceback, and so none of the log's data.
    try:
        return digest_of(run, load_detector())
    except InputError as error:
        return InputError(f"{location}: {error}")
