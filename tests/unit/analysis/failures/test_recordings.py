"""Real failures: jobs from tests/planted, and the lab's scenes as a watch on pods and nodes saw them."""

import pytest
from msgspec.structs import replace

from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.failures.live import stuck_pods
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.analysis.finding import Diagnosis
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run
from tests.unit.analysis.failures.builders import lab_run, planted, pod_evidence, recording, recovered


def reported(finding):
    return f"{finding.reason}: {finding.message} {finding.advice}"


def first(run, pods=None):
    return reported(diagnose(run, Evidence(pods=pods or PodEvidence(), interference=Diagnosis([]))).findings[0])


@pytest.mark.parametrize(
    ("job", "beginning", "detail"),
    [
        ("failed_python_exception", "UserException", "failed_python_exception.py:7 in amount_of: ValueError: invalid"),
        ("failed_cast", "UserException", "SparkNumberFormatException: [CAST_INVALID_INPUT] The value '***' of the"),
        ("failed_executor_heap", "OutOfMemory: Executor", "spark.executor.memory from 512m to 1g"),
        ("failed_fetch_after_heap", "OutOfMemory: Executor", "spark.executor.memory from 512m to 1g"),
        ("failed_local_heap", "OutOfMemory: The driver", "spark.driver.memory from 512m to 1g"),
        ("failed_driver_heap", "OutOfMemory: The driver", "spark.driver.memory from 512m to 1g"),
        ("failed_driver_results", "OutOfMemory: The driver", "spark.driver.memory from 512m to 1g"),
        ("failed_result_size", "OutOfMemory: The driver", "spark.driver.maxResultSize to 32m"),
        ("failed_disk_full", "DiskFull", "No space left on device"),
        ("failed_fetch", "FetchFailure", "spark.shuffle.io.maxRetries"),
        ("flaky_tasks", "TaskFailures", "8 of 24 task attempts failed"),
        ("lost_executor", "ExecutorLost", "code 137"),
    ],
)
def test_a_planted_problem_comes_first_from_its_log_alone(job, beginning, detail):
    text = reported(diagnose_logs(planted(job), load_detector()).findings[0])
    assert text.startswith(beginning)
    assert detail in text


@pytest.mark.parametrize("job", ["caught_failure", "scaled_down"])
def test_a_caught_failure_and_a_scale_down_are_not_findings(job):
    run = planted(job)
    assert any(task.failure for task in run.tasks) or any(executor.removed for executor in run.executors)
    assert root_cause(run, PodEvidence()) is None
    assert [one.reason for one in recovered(run, PodEvidence()) if one.lost_seconds >= 1] == []


@pytest.mark.parametrize(
    ("scene", "beginning", "detail"),
    [
        ("driver-exception", "UserException: The driver", "in raise_in_driver: KeyError: '***'."),
        ("driver-oom-kill", "OutOfMemory: The driver", "spec.driver.memoryOverhead from 384m to 1g"),
        ("driver-heap", "OutOfMemory: The driver", "spec.driver.memory from 512m to 1g"),
        ("driver-disk-full", "DiskFull: The driver", "No space left on device"),
        ("driver-over-storage", "DiskFull: The driver", 'volume "scratch" exceeds the limit "5Mi"'),
        ("driver-evicted", "Evicted: The driver", "PodDisruptionBudget"),
        ("driver-preempted", "Evicted: The driver", "spec.driver.priorityClassName"),
        ("bad-submission", "SubmissionFailed", 'serviceaccount "nobody" not found'),
        ("executor-heap", "OutOfMemory: Executor", "spec.executor.memory from 512m to 1g"),
        ("executor-oom-kill", "OutOfMemory: Executor 1", "spec.executor.memoryOverhead from 1m to 1g"),
        ("python-oom-kill", "OutOfMemory: Executor 1", "spec.executor.memoryOverhead from 384m to 1g"),
        ("executor-late", "WaitingForCapacity: Waiting for pods", "didn't match Pod's node affinity/selector"),
        ("executor-consolidated", "NodeConsolidation: Executor 1", "karpenter.sh/do-not-disrupt"),
    ],
)
def test_the_cause_is_known_with_no_event_log(scene, beginning, detail):
    text = first(None, pod_evidence(recording(scene)))
    assert text.startswith(beginning)
    assert detail in text


@pytest.mark.parametrize(
    ("scene", "from_log", "from_both", "advice"),
    [
        ("executor-heap", "OutOfMemory", "OutOfMemory", "spec.executor.memory from"),
        ("executor-oom-kill", "OutOfMemory", "OutOfMemory", "spec.executor.memoryOverhead from"),
        ("python-oom-kill", "OutOfMemory", "OutOfMemory", "spec.executor.memoryOverhead from"),
        ("executor-late", "WaitingForCapacity", "WaitingForCapacity", "spec.executor.coreRequest"),
        ("executor-consolidated", "Evicted", "NodeConsolidation", "autoscaler"),
    ],
)
def test_the_log_and_the_pods_agree_and_the_pods_know_more(scene, from_log, from_both, advice):
    alone, both = first(lab_run(scene)), first(lab_run(scene), pod_evidence(recording(scene)))
    assert (alone.partition(":")[0], both.partition(":")[0]) == (from_log, from_both)
    assert advice in alone
    assert advice in both


@pytest.mark.parametrize("scene", ["executor-heap", "executor-oom-kill"])
def test_executors_pods_tell_the_cause_without_the_drivers_log_too(scene):
    assert first(None, replace(pod_evidence(recording(scene)), driver_log="")).startswith("OutOfMemory: Executor")


@pytest.mark.parametrize(
    ("scene", "beginning"),
    [
        (
            "driver-too-large",
            "Unschedulable: The driver could not be scheduled on any node: 0/2 nodes are available: 2 I",
        ),
        (
            "executor-nowhere",
            "Unschedulable: Executor 1 could not be scheduled on any node: 0/2 nodes are available: 2 n",
        ),
        ("missing-image", "ImagePullFailure: The driver on node-"),
    ],
)
def test_a_stuck_attempt_is_reported_after_a_while_and_when_it_is_given_up(scene, beginning):
    pods = pod_evidence(recording(scene))
    assert reported(stuck_pods(pods, 10)).startswith(beginning)
    assert stuck_pods(pods, 1000) is None
    (finding,) = diagnose(None, Evidence(pods=replace(pods, outcome=AttemptOutcome.STOPPED))).findings
    assert reported(finding).startswith(beginning)


def test_a_run_that_was_moved_from_a_neighbour_lost_no_executor(shared):
    moved = read_run(str(shared / "data/lab-runs/moved.zstd"))
    assert [one.reason for one in diagnose_logs(moved, load_detector()).findings] == ["CPUContention"]
