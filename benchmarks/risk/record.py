"""Records the batches that are missing from a folder. Stop it at any time: each batch is saved as it ends."""

import argparse
import time
from pathlib import Path

import msgspec

from benchmarks.interference.dataset import Batch
from benchmarks.interference.record import BatchRecorder
from benchmarks.interference.testbed import Testbed, running_testbed
from benchmarks.recording import record_missing
from benchmarks.risk.dataset import LOADS, NODE, RECORDS, RiskRecording, Snapshot, batches
from elbowroom.analysis.interference.recordings import InjectedLoad
from elbowroom.analysis.interference.usage import UsageMetric
from elbowroom.api.core import Node
from elbowroom.kube.cadvisor import decode_cadvisor
from elbowroom.kube.kubelet import decode_summary

_LEAD_SECONDS, _APART_SECONDS = 7, 5
_DISK_LEAD_SECONDS = 12  # The kubelet's stall is an average over 10 seconds.


def snapshot(testbed: Testbed, loads: tuple[InjectedLoad, ...]) -> Snapshot:
    kubelets, pods = testbed.kubelets, testbed.pods_on(NODE)
    for load in loads:
        testbed.switch(load, on=True)
    usage, readings = decode_cadvisor(kubelets.cadvisor(NODE), pods), []
    lead = _DISK_LEAD_SECONDS if any(load.resource == "disk" for load in loads) else _LEAD_SECONDS
    for seconds in (lead, _APART_SECONDS):
        time.sleep(seconds)
        readings.append(decode_summary(kubelets.summary(NODE)))
        usage.extend(decode_cadvisor(kubelets.cadvisor(NODE), pods))
    for load in loads:
        testbed.switch(load, on=False)
    node = msgspec.convert(testbed.lab.api.get(f"/api/v1/nodes/{NODE}"), Node)
    return Snapshot(loads=loads, time=time.time(), node=node, pods=pods, readings=readings, usage=usage)


def record(testbed: Testbed, batch: Batch) -> RiskRecording:
    snapshots = [snapshot(testbed, loads) for loads in ((), *((load,) for load in LOADS))]
    runs = BatchRecorder(testbed, batch).record()
    # Of the usage during the runs, admission sees only the executor's disk traffic, through the job's profile.
    executors = {placement.pod for placement in runs.placements.values()}
    for usage in runs.usage.values():
        usage.users = {
            user: {UsageMetric.DISK: metrics[UsageMetric.DISK]}
            for user, metrics in usage.users.items()
            if user.partition("/")[2] in executors and UsageMetric.DISK in metrics
        }
    return RiskRecording(snapshots=snapshots, runs=runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    record_missing(parser.parse_args().folder, {batch.name: batch for batch in batches()}, running_testbed, record)


if __name__ == "__main__":
    main()
