"""Records the batches that a folder lacks. Stop it at any time: each batch is saved as it ends."""

import argparse
import json
import time
from pathlib import Path

from benchmarks.interference.dataset import FRESH, RECORDS, WARM_UP, Batch, batches
from benchmarks.interference.testbed import Testbed, running_testbed
from benchmarks.recording import compact, core_times, record_missing, steal_since
from elbowroom.analysis.interference.recordings import (
    ExecutorPod,
    InjectedLoad,
    Injection,
    RecordedRun,
    Recording,
    RunSpec,
)
from elbowroom.analysis.interference.usage import NodeUsage
from elbowroom.kube.kubelet import decode_cadvisor
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.units import parse_quantity
from lab import scenario
from lab.cache import LabError, log_progress
from lab.layout import NODES

READING_SECONDS = 2.0
TARGET_SMALL_SECONDS = 3.5
MAX_LOAD_DURATION = 1.8  # Times the undisturbed run. A load that lasted longer would add time and no news.
_LEAD_SECONDS = {"memory": 1.5}  # For a load to take hold, where that is over half a second.


class BatchRecorder:
    def __init__(self, rig: Testbed, batch: Batch) -> None:
        self._rig = rig
        self._batch = batch
        self._episodes: list[RecordedRun] = []
        self._placements: dict[str, ExecutorPod] = {}
        self._usage: dict[str, NodeUsage] = {}
        self._scales: dict[str, float] = {}
        self._next_reading = 0.0

    def record(self) -> Recording:
        rig, batch = self._rig, self._batch
        rig.leave_cache_room("all", [node.name for node in NODES])
        rig.submit(batch)
        for number, trial in enumerate(batch.trials):
            self._episodes.append(episode := self._run(number, trial))
            log_progress(f"  {_describe(episode)}")
            self._size_up(episode)
        self._idle(2 * READING_SECONDS)
        log = rig.finish(batch, len(batch.trials))
        return Recording(
            name=batch.name,
            executors=batch.executors,
            look_alike=batch.look_alike,
            cpu_limit=parse_quantity(batch.core_limit) if batch.core_limit else None,
            run=compact(read_run(str(log))),
            episodes=self._episodes,
            placements=self._placements,
            usage=self._usage,
        )

    def _run(self, number: int, trial: RunSpec) -> RecordedRun:
        for load in (load for load in trial.loads if load.resource == "memory"):
            self._rig.leave_cache_room("ample", load.nodes)
        if trial.workload.startswith("cold"):
            self._rig.forget_cached_files()
        if trial.workload.startswith("reread"):
            self._rig.cache_files("orders" if trial.workload == "reread_join" else "lineitem")
        active = {load: self._begin(load) for load in trial.loads if not load.starts}
        self._idle(max((_LEAD_SECONDS.get(load.resource, 0.5) for load in active), default=0))
        scale = trial.size * self._scale(trial.workload)
        wanted = {"workload": trial.workload, "scale": scale, "twist": trial.twist}
        receipt = self._rig.order(self._batch, number, wanted)
        ordered, usual, before = time.time(), self._usual_seconds(trial), core_times()
        waiting, injections = [load for load in trial.loads if load.starts], []
        must_evict = trial.twist == "decommission"
        while not receipt.exists():
            progress = (time.time() - ordered) / usual
            for load in [load for load in waiting if progress >= load.starts]:
                waiting.remove(load)
                active[load] = self._begin(load)
            for load in [load for load in active if progress >= (load.stops or MAX_LOAD_DURATION)]:
                injections.append(self._end(load, active.pop(load)))
            if must_evict and progress >= 0.3:
                must_evict = False
                self._rig.lab.api.call("DELETE", f"{scenario.PODS}/{self._rig.executor_pods()[0]['metadata']['name']}")
            self._idle(0.05)
        injections += [self._end(load, began) for load, began in active.items()]
        stolen = steal_since(before)
        self._note_placements()
        began, ended, failure = json.loads(receipt.read_text())
        return RecordedRun(trial, began, ended, injections, stolen, failure)

    def _scale(self, workload: str) -> float:
        return self._scales.get(workload, self._batch.executors / 2)

    def _size_up(self, episode: RecordedRun) -> None:
        """While a workload warms up, its size is brought towards the usual time, whatever the machine's speed."""
        workload = episode.trial.workload
        if episode.trial.twist == WARM_UP and sum(one.trial.workload == workload for one in self._episodes) > 1:
            wanted = self._scale(workload) * TARGET_SMALL_SECONDS / (episode.ended - episode.began)
            self._scales[workload] = min(max(wanted, 0.35 * self._batch.executors), 1.5 * self._batch.executors)

    def _begin(self, load: InjectedLoad) -> float:
        self._rig.switch(load, on=True)
        return time.time()

    def _end(self, load: InjectedLoad, began: float) -> Injection:
        self._rig.switch(load, on=False)
        return Injection(load, began, time.time())

    def _usual_seconds(self, trial: RunSpec) -> float:
        twin = RunSpec(trial.workload, trial.size, twist=FRESH if trial.twist == FRESH else "")
        times = [one.ended - one.began for one in self._episodes if one.trial == twin]
        return times[-1] if times else trial.size * TARGET_SMALL_SECONDS

    def _idle(self, seconds: float) -> None:
        until = time.time() + seconds
        while time.time() < until:
            if time.time() >= self._next_reading:
                self._next_reading = time.time() + READING_SECONDS
                self._read_nodes()
            time.sleep(0.05)

    def _read_nodes(self) -> None:
        api = self._rig.lab.api
        for node in NODES:
            reading = decode_cadvisor(api.get(f"/api/v1/nodes/{node.name}/proxy/metrics/cadvisor"))
            self._usage.setdefault(node.name, NodeUsage(reading.cores, reading.memory_bytes)).extend(reading)
        status = api.get(scenario.application_path(self._batch.name)).get("status", {})
        if (state := status.get("applicationState", {})).get("state") == "FAILED":
            log = api.get(f"{scenario.PODS}/{self._batch.name}-driver/log") or b""
            raise LabError(f"{self._batch.name} failed: {state.get('errorMessage')}\n{log.decode()[-6000:]}")

    def _note_placements(self) -> None:
        for pod in self._rig.executor_pods():
            metadata = pod["metadata"]
            if node := pod["spec"].get("nodeName"):
                self._placements[metadata["labels"]["spark-exec-id"]] = ExecutorPod(metadata["name"], node)


def _describe(episode: RecordedRun) -> str:
    trial = episode.trial
    beside = [f"{load.strength} {load.resource} {'+'.join(load.nodes)}".strip() for load in trial.loads]
    how = ", ".join(filter(None, [f"{trial.workload} x{trial.size}", trial.twist, *beside]))
    return f"{how}: {episode.ended - episode.began:.1f}s, {episode.stolen:.0%} stolen {episode.failure}"


def record(rig: Testbed, batch: Batch) -> Recording:
    return BatchRecorder(rig, batch).record()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=RECORDS)
    parser.add_argument("--batches", type=int, help="stop after this many")
    options = parser.parse_args()
    planned = {batch.name: batch for batch in batches()}
    record_missing(options.folder, planned, running_testbed, record, options.batches)


if __name__ == "__main__":
    main()
