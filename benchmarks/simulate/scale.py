"""Times `elbowroom simulate` on a synthetic cluster with a million tasks and a thousand nodes."""

import hashlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from msgspec import Struct

from benchmarks.simulate.synthetic import place_executors, synthetic_nodes, synthetic_trace
from elbowroom.cli.traces import write_trace

NODES, RUNS, EXECUTORS, JOBS = 1000, 1000, 10, 50
TASKS = RUNS * EXECUTORS * 100
_POLICY = "{kind: SparkPolicy, metadata: {name: steer}, spec: {mode: Steer}}"
_SECONDS_BETWEEN_RUNS = 5  # About 60 run at once.


class Timing(Struct, frozen=True):
    seconds: float
    megabytes: float
    is_repeatable: bool


def write_traces(folder: Path) -> None:
    random = Random(0)
    cluster = synthetic_nodes(NODES, random)
    for number in range(RUNS):
        policy = "random" if number % 20 == 0 else "default"
        hosts = place_executors(random.sample(cluster, 2 * EXECUTORS), EXECUTORS, policy, random)
        write_trace(
            folder, synthetic_trace(number, number % JOBS, number * _SECONDS_BETWEEN_RUNS, hosts, cluster, policy)
        )


def time_command() -> Timing:
    """Runs the command twice with one seed, and reports the slower time."""
    with tempfile.TemporaryDirectory() as name:
        write_traces(folder := Path(name))
        (policy := folder / "policy.yaml").write_text(_POLICY)
        seconds, digests = [], set()
        for _ in range(2):
            began = time.monotonic()
            command = [sys.executable, "-m", "elbowroom", "simulate", name, f"--policy={policy}", "--output=json"]
            digests.add(hashlib.sha256(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout).digest())
            seconds.append(time.monotonic() - began)
    return Timing(max(seconds), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, len(digests) == 1)
