"""Reads logs in parallel processes, for advice with no cluster."""

import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from elbowroom.advise.from_logs import Digest, digest_of
from elbowroom.errors import InputError
from elbowroom.logs.read import read_run
from elbowroom.trained import load_detector


def digests_of(locations: Sequence[str], workers: int) -> Iterator[Digest | str]:
    """For each, its digest or why it has none."""
    if workers == 1 or len(locations) < 2:
        yield from map(_digest, locations)
        return
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), signal.signal, ignore_ctrl_c) as readers:
        yield from readers.map(_digest, locations)


def _digest(location: str) -> Digest | str:
    try:
        run = read_run(location)
    except InputError as error:
        return str(error)
    try:
        return digest_of(run, load_detector())
    except InputError as error:
        return f"{location}: {error}"
