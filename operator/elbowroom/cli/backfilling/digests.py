"""Reads logs in parallel processes, for advice with no cluster."""

from collections.abc import Iterator, Sequence

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.backfilling.readers import reader_pool
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.tuning.cluster.from_logs import LogDigest, digest_of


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
