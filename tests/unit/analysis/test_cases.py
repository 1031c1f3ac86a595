"""Logs and pods that are modelled on public bug reports."""

import json
import re
from pathlib import Path

import pytest

from elbowroom.analysis.breakdown.time import wall_time
from elbowroom.analysis.diagnose import diagnose
from elbowroom.analysis.failures.live import losing_executors, stuck_pods
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.tasks import task_table
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.analysis.failures.builders import pod_evidence

CASES = Path(__file__).parents[2] / "data" / "cases"
LOGS = {
    "broadcast-over-8gb": "LargeBroadcast: .* fixed limit.* No heap lifts",
    "celeborn-no-slots": "ServiceFailure: .* remote shuffle service.* platform team",
    "driver-hangs-after-last-job": r"IdleCores: .* 1h .* Call spark\.stop\(\)",
    "heap-killed-by-jvm-option": "OutOfMemory: .* JVM heap .* OnOutOfMemoryError .* spark.executor.memory from 8g",
    "off-heap-exhausted": "OutOfMemory: .* Raise spark.memory.offHeap.size from 3g",
    "off-heap-oom-kill": "OutOfMemory: .* limit of 24985m.* spark.executor.memoryOverhead from 409m",
    "s3-throttling": "StorageFailure: .* throttled .* fewer writers .* more retries",
    "single-task-writes": r"IdleCores: .* 12 stages cost about 33m.* ran 1 task .* coalesce\(1\)",
    "task-over-rpc-limit": "LimitExceeded: .* Broadcast .* raise spark.rpc.message.maxSize",
    "yarn-abort-taken-for-heap": "NativeCrash: .* 134",
}
PODS = {
    "api-server-dns": "NetworkFailure: .* cannot resolve the API server",
    "entrypoint-not-found": "StartFailure: .* entry point: .*exec driver-py failed",
    "entrypoint-permission": "StartFailure: .* entry point: .*Permission denied",
    "event-log-dir-missing": "StartFailure: .* Create or mount spark.eventLog.dir",
    "evicted-for-neighbours-disk": "Evicted: .* other pods filled.* Request ephemeral-storage",
    "heap-under-minimum": "OutOfMemory: .* Raise spec.driver.memory",
    "missing-s3a-jar": "DependencyFailure: .* hadoop-aws.* the job's image",
    "quota-needs-limit": "Unschedulable: .* spec.executor.coreLimit",
    "quota-needs-limit-running": "Unschedulable: .* Nothing has run since .* spec.executor.coreLimit",
    "s3-forbidden": "StorageFailure: .* credentials, or the role of the service account",
    "scratch-dir-live": "StartFailure: .* scratch directory.* not writable",
    "submit-missing-s3a-jar": "SubmissionFailed: .* S3AFileSystem not found.* hadoop-aws.* operator's image",
    "succeeded-then-pod-not-found": "UnknownFailure: .* succeeded, but its pod was deleted",
    "uid-without-name": "StartFailure: .* no entry in the image's passwd file",
}


def run_of(name):
    return read_run(str(CASES / "logs" / f"{name}.zstd"))


def text_of(finding):
    return f"{finding.reason}: {finding.message} {finding.advice}".replace("org.apache.hadoop.fs.s3a.", "")


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gets_its_cause_first(name):
    assert re.match(LOGS[name], text_of(diagnose(run_of(name)).findings[0]))


@pytest.mark.parametrize("name", PODS)
def test_pods_get_their_cause(name):
    pods = pod_evidence(json.loads((CASES / "pods" / f"{name}.json").read_text()))
    assert re.match(PODS[name], text_of(root_cause(None, pods) or stuck_pods(pods, 30) or losing_executors(pods)))


def test_dropped_events_are_named_and_cost_neither_time_nor_input():
    run = run_of("dropped-events")
    assert "the events of 74 tasks are missing" in run.partial_reason
    assert sum(task.input_bytes for task in run.tasks) == 3 * 4 * 2**30
    assert wall_time(task_table(run)).scheduling < 0.02 * run.seconds
    assert diagnose(run).findings == []


def test_a_task_that_is_dated_before_its_application_is_moved_into_it():
    run = run_of("task-before-app-start")
    assert run.started < run.tasks[0].launched < run.tasks[0].finished < run.ended
    assert all(finding.lost_seconds < 3 for finding in diagnose(run).findings)
