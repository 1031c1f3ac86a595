"""Records the setups that are missing, about three minutes each. Stop it at any time: each is saved as it ends."""

import argparse
import json
import subprocess
from pathlib import Path

from benchmarks.interference.dataset import Batch
from benchmarks.interference.testbed import Testbed, running_testbed
from benchmarks.recording import compact, core_times, record_missing, steal_since
from benchmarks.whatif.dataset import BATCHES, RECORDS, Recording, Setup, WorkloadRun
from elbowroom.spark.eventlog.reader import read_run
from lab.cache import LabError, log_progress
from lab.confinement import DISK_BYTES_PER_SECOND, LINK_BITS_PER_SECOND
from lab.debian import debian
from lab.layout import NODES
from lab.processes import wait_for


def record(testbed: Testbed, name: str) -> Recording:
    series, setup = BATCHES[name]
    batch = Batch(name=name, trials=(), executors=setup.executors, core_limit=f"{setup.cpu}" * (setup.cpu < 1))
    set_link_speed(testbed, setup)
    testbed.submit(batch)
    episodes = [run(testbed, batch, number, workload) for number, workload in enumerate(series.workloads)]
    log = testbed.finish(batch, len(episodes))
    return Recording(series.name, setup, compact(read_run(str(log))), episodes)


def run(testbed: Testbed, batch: Batch, number: int, workload: str) -> WorkloadRun:
    series, setup = BATCHES[batch.name]
    testbed.drop_page_cache()
    before = core_times()
    done_file = testbed.request_workload(batch, number, {"workload": workload, "scale": series.scale, "twist": ""})
    wait_for(f"{workload} to end", done_file.exists, 300, pause=0.1)
    began, ended, failure = json.loads(done_file.read_text())
    if failure:
        raise LabError(f"{workload} failed: {failure}")
    episode = WorkloadRun(workload, began, ended, steal_since(before))
    log_progress(f"  {workload}: {ended - began:.1f}s, {episode.stolen:.0%} steal")
    if not number:  # Only now are there executors to throttle.
        set_disk_speed(testbed, setup)
    return episode


def set_link_speed(testbed: Testbed, setup: Setup) -> None:
    for node in NODES:
        rate = round(LINK_BITS_PER_SECOND * setup.network)
        shape = f"qdisc replace dev {node.name} root tbf rate {rate} burst 256kb latency 50ms"
        subprocess.run(testbed.lab.in_network_namespace([debian() / "bin/tc", *shape.split()]), check=True)


def set_disk_speed(testbed: Testbed, setup: Setup) -> None:
    """Throttles the executors' reads, on cgroup v1.

    Shuffle writes stay in the page cache, whatever the disk's speed.
    """
    rate = round(DISK_BYTES_PER_SECOND * setup.disk) if setup.disk < 1 else 0
    groups = "/node-cgroup/blkio/kubepods/burstable/*/*/blkio.throttle.read_bps_device"
    testbed.on_every_node(f"for group in {groups}; do echo $(stat -c %Hd:%Ld /node-disk) {rate} > $group || exit; done")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("--batches", type=int, help="stop after this many")
    options = parser.parse_args()
    record_missing(options.folder, {name: name for name in BATCHES}, running_testbed, record, options.batches)


if __name__ == "__main__":
    main()
