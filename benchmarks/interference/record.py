"""Records the batches that are missing from a folder. Stop it at any time: each batch is saved as it ends."""

import argparse
import json
import time
from functools import partial
from pathlib import Path

from benchmarks.interference.dataset import (
    FRESH,
    HELD_OUT_RECORDS,
    RECORDS,
    WARM_UP,
    Batch,
    held_out_batches,
    training_batches,
)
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
from elbowroom.kube.cadvisor import decode_cadvisor
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.units import parse_quantity
from lab import scenario
from lab.cache import LabError, log_progress
from lab.layout import NODES

READING_SECONDS = 2.0
TARGET_SMALL_SECONDS = 3.5
MAX_LOAD_DURATION = 1.8  # In clean runtimes. A longer load would add recording time and no information.
_LEAD_SECONDS = {"memory": 1.5}  # How long a load needs to take effect, where that is over half a second.


class BatchRecorder:
    """Runs a batch's workloads in turn, each with its loads, while reading the kubelets' statistics."""

    def __init__(self, testbed: Testbed, batch: Batch) -> None:
        self._testbed = testbed
        self._batch = batch
        self._slots = batch.executors * batch.cores
        self._episodes: list[RecordedRun] = []
        self._placements: dict[str, ExecutorPod] = {}
        self._usage: dict[str, NodeUsage] = {}
        self._scales: dict[str, float] = {}
        self._next_reading = 0.0

    def record(self) -> Recording:
        testbed, batch = self._testbed, self._batch
        testbed.limit_page_cache("all", [node.name for node in NODES])
        testbed.submit(batch)
        for number, trial in enumerate(batch.trials):
            self._episodes.append(episode := self._run(number, trial))
            log_progress(f"  {_describe(episode)}")
            self._calibrate_scale(episode)
        self._idle(2 * READING_SECONDS)
        log = testbed.finish(batch, len(batch.trials))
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
            self._testbed.limit_page_cache("ample", load.nodes)
        if trial.workload.startswith("cold"):
            self._testbed.drop_page_cache()
        if trial.workload.startswith("reread"):
            self._testbed.cache_files(trial.workload)
        active = {load: self._begin(load) for load in trial.loads if not load.starts}
        self._idle(max((_LEAD_SECONDS.get(load.resource, 0.5) for load in active), default=0))
        scale = trial.size * self._scale(trial.workload)
        wanted = {"workload": trial.workload, "scale": scale, "twist": trial.twist}
        done_file = self._testbed.request_workload(self._batch, number, wanted)
        requested, clean_seconds, before = time.time(), self._clean_seconds(trial), core_times()
        waiting, injections = [load for load in trial.loads if load.starts], []
        must_evict = trial.twist == "decommission"
        while not done_file.exists():
            progress = (time.time() - requested) / clean_seconds
            for load in [load for load in waiting if progress >= load.starts]:
                waiting.remove(load)
                active[load] = self._begin(load)
            for load in [load for load in active if progress >= (load.stops or MAX_LOAD_DURATION)]:
                injections.append(self._end(load, active.pop(load)))
            if must_evict and progress >= 0.3:
                must_evict = False
                self._testbed.lab.api.call(
                    "DELETE", f"{scenario.PODS}/{self._testbed.executor_pods()[0]['metadata']['name']}"
                )
            self._idle(0.05)
        injections += [self._end(load, began) for load, began in active.items()]
        stolen = steal_since(before)
        self._record_placements()
        began, ended, failure = json.loads(done_file.read_text())
        return RecordedRun(trial, began, ended, injections, stolen, failure)

    def _scale(self, workload: str) -> float:
        return self._scales.get(workload, self._slots / 2)

    def _calibrate_scale(self, episode: RecordedRun) -> None:
        """Scales a workload during its warm-up, so that a small run takes `TARGET_SMALL_SECONDS` on any machine."""
        workload = episode.trial.workload
        if episode.trial.twist == WARM_UP and sum(earlier.trial.workload == workload for earlier in self._episodes) > 1:
            wanted = self._scale(workload) * TARGET_SMALL_SECONDS / (episode.ended - episode.began)
            self._scales[workload] = min(max(wanted, 0.2 * self._slots), 1.5 * self._slots)

    def _begin(self, load: InjectedLoad) -> float:
        self._testbed.switch(load, on=True)
        return time.time()

    def _end(self, load: InjectedLoad, began: float) -> Injection:
        self._testbed.switch(load, on=False)
        return Injection(load, began, time.time())

    def _clean_seconds(self, trial: RunSpec) -> float:
        twin = RunSpec(trial.workload, trial.size, twist=FRESH if trial.twist == FRESH else "")
        times = [earlier.ended - earlier.began for earlier in self._episodes if earlier.trial == twin]
        return times[-1] if times else trial.size * TARGET_SMALL_SECONDS

    def _idle(self, seconds: float) -> None:
        until = time.time() + seconds
        while time.time() < until:
            if time.time() >= self._next_reading:
                self._next_reading = time.time() + READING_SECONDS
                self._read_nodes()
            time.sleep(0.05)

    def _read_nodes(self) -> None:
        api = self._testbed.lab.api
        for node in NODES:
            reading = decode_cadvisor(self._testbed.kubelets.cadvisor(node.name), self._testbed.pods_on(node.name))
            self._usage.setdefault(node.name, NodeUsage(reading.cores, reading.memory_bytes)).extend(reading)
        status = api.get(scenario.application_path(self._batch.name)).get("status", {})
        if (state := status.get("applicationState", {})).get("state") == "FAILED":
            log = api.get(f"{scenario.PODS}/{self._batch.name}-driver/log") or b""
            raise LabError(f"{self._batch.name} failed: {state.get('errorMessage')}\n{log.decode()[-6000:]}")

    def _record_placements(self) -> None:
        for pod in self._testbed.executor_pods():
            metadata = pod["metadata"]
            if node := pod["spec"].get("nodeName"):
                self._placements[metadata["labels"]["spark-exec-id"]] = ExecutorPod(metadata["name"], node)


def _describe(episode: RecordedRun) -> str:
    trial = episode.trial
    beside = [f"{load.strength} {load.resource} {'+'.join(load.nodes)}".strip() for load in trial.loads]
    how = ", ".join(filter(None, [f"{trial.workload} x{trial.size}", trial.twist, *beside]))
    return f"{how}: {episode.ended - episode.began:.1f}s, {episode.stolen:.0%} steal {episode.failure}"


def record(testbed: Testbed, batch: Batch) -> Recording:
    return BatchRecorder(testbed, batch).record()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--held-out", action="store_true", help="record the test batches instead of the training ones")
    parser.add_argument("--batches", type=int, help="stop after this many on each size of node")
    options = parser.parse_args()
    folder = options.folder or (HELD_OUT_RECORDS if options.held_out else RECORDS)
    for cores in (2, 1):
        planned = held_out_batches() if options.held_out else training_batches()
        by_name = {batch.name: batch for batch in planned if batch.node_cores == cores}
        record_missing(folder, by_name, partial(running_testbed, cores), record, options.batches)


if __name__ == "__main__":
    main()
