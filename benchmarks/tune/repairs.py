"""Records jobs that run out of memory on the lab's Kubernetes, and what the webhook gives their next runs."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from benchmarks.recording import record_missing
from benchmarks.tune.dataset import RECORDS
from lab import repairs
from lab.cluster import Lab, temporary_lab
from lab.install import install_in_pods

NAME = "repairs"
_AT_ONCE = 2  # Nothing here is timed.


class Repairs(Struct):
    recorded: float
    attempts: dict[str, list[repairs.Attempt]]


@contextlib.contextmanager
def _running_lab() -> Iterator[Lab]:
    with temporary_lab(with_nodes=True) as lab:
        install_in_pods(lab, "--set", "controller.pollSeconds=2", "--set", "webhook.replicas=1")
        repairs.allow_tuning(lab)
        yield lab


def _record(lab: Lab, scenes: list[str]) -> Repairs:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        attempts = pool.map(lambda name: repairs.run_until_repaired(lab, name, runs_after_success=1), scenes)
        return Repairs(time.time(), dict(zip(scenes, attempts, strict=True)))


if __name__ == "__main__":
    record_missing(RECORDS, {NAME: list(repairs.OUT_OF_MEMORY_JOBS)}, _running_lab, _record)
