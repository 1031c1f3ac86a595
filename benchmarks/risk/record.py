"""Records the batches that are missing from a folder. Stop it at any time: each batch is saved as it ends."""

import argparse
import json
import time
from pathlib import Path

import msgspec

from benchmarks.interference.dataset import Batch
from benchmarks.interference.record import BatchRecorder
from benchmarks.interference.testbed import Testbed, running_testbed
from benchmarks.recording import record_missing
from benchmarks.risk.dataset import LOADS, NODE, RECORDS, RiskRecording, Snapshot, batches
from elbowroom.analysis.interference.recordings import InjectedLoad
from elbowroom.api.core import Node, Pod
from elbowroom.kube.kubelet import decode_cadvisor, decode_summary
from lab import scenario

_LEAD_SECONDS, _APART_SECONDS = 7, 5


def snapshot(testbed: Testbed, loads: tuple[InjectedLoad, ...]) -> Snapshot:
    api, node = testbed.lab.api, f"/api/v1/nodes/{NODE}"
    for load in loads:
        testbed.switch(load, on=True)
    usage, readings = decode_cadvisor(api.get(f"{node}/proxy/metrics/cadvisor")), []
    for seconds in (_LEAD_SECONDS, _APART_SECONDS):
        time.sleep(seconds)
        summary = api.get(f"{node}/proxy/stats/summary?only_cpu_and_memory=true")
        readings.append(decode_summary(json.dumps(summary).encode()))
        usage.extend(decode_cadvisor(api.get(f"{node}/proxy/metrics/cadvisor")))
    for load in loads:
        testbed.switch(load, on=False)
    return Snapshot(
        loads=loads,
        time=time.time(),
        node=msgspec.convert(api.get(node), Node),
        pods=msgspec.convert(api.items(f"{scenario.PODS}?fieldSelector=spec.nodeName={NODE}"), list[Pod]),
        readings=readings,
        usage=usage,
    )


def record(testbed: Testbed, batch: Batch) -> RiskRecording:
    snapshots = [snapshot(testbed, loads) for loads in (*((load,) for load in LOADS), ())]
    runs = BatchRecorder(testbed, batch).record()
    runs.usage.clear()  # Admission never sees it.
    return RiskRecording(snapshots=snapshots, runs=runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    record_missing(parser.parse_args().folder, {batch.name: batch for batch in batches()}, running_testbed, record)


if __name__ == "__main__":
    main()
