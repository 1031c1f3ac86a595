"""The model itself, on recordings of real Spark beside real neighbours."""

import pytest

from benchmarks.interference.dataset import load_held_out, load_recordings
from benchmarks.interference.verdicts import LOG_ALONE, Evidence, by_detector
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.recordings import label_runs
from elbowroom.analysis.interference.training import train, training_set

UNSEEN = ("pricing", "python_udf", "store_scan", "jvm_service")


@pytest.fixture(scope="module")
def cases():
    return label_runs(load_recordings())


@pytest.fixture(scope="module")
def detector(cases):
    return train(training_set([case for case in cases if case.workload not in UNSEEN]))


@pytest.mark.parametrize("evidence", [Evidence(), Evidence(psi=False), Evidence(node_cores=96)])
def test_a_neighbour_of_a_workload_that_was_not_trained_on_is_found_with_its_resource(cases, detector, evidence):
    slowed = [case for case in cases if case.workload in UNSEEN and case.label and case.slowdown > 1.5]
    large = [case for case in slowed if not case.is_small]
    assert len({case.label for case in large}) > 1
    assert [by_detector(case, detector, evidence).cause for case in large] == [case.label for case in large]


def test_its_clean_runs_and_look_alikes_raise_no_alarm(cases, detector):
    unseen = (case for case in cases if case.workload in UNSEEN and case.recording.name != "slow-node")
    alone = [case for case in unseen if not (case.injection or case.is_small)]
    assert len(alone) > 10
    assert [case.episode for case in alone if by_detector(case, detector, Evidence()).alarm] == []


def test_a_job_that_waits_on_a_service_is_not_slowed_by_a_busy_node(cases, detector):
    beside = [case for case in cases if case.workload == "jvm_service" and case.injection]
    assert [by_detector(case, detector, Evidence(history=False)).alarm for case in beside] == [None, None]


@pytest.mark.parametrize(
    ("workload", "strength", "reason", "neighbour", "text"),
    [
        ("percentiles", "outside", "CPUContention", None, "outside the cluster"),
        ("java_library", "even", "CPUContention", "spark/even-node-1", "waited for a CPU"),
        ("dictionary", "copy", "SlowNode", "spark/light-node-1", "Likely neighbour"),
    ],
)
def test_the_shipped_detector_names_the_cause_of_a_held_out_run(workload, strength, reason, neighbour, text):
    loaded = (case for case in label_runs(load_held_out()) if case.workload == workload and case.injection)
    (case,) = [case for case in loaded if case.injection.load.strength == strength]
    alarm = by_detector(case, load_detector(), Evidence()).alarm
    assert (alarm.reason, alarm.neighbour) == (reason, neighbour)
    assert text in alarm.message


@pytest.mark.parametrize("evidence", [LOG_ALONE, Evidence()])
def test_a_real_cpu_limit_is_reported_as_one(cases, detector, evidence):
    (limited,) = [
        case for case in cases if case.recording.cpu_limit and case.workload == "hashing" and not case.is_small
    ]
    verdict = by_detector(limited, detector, evidence)
    assert (verdict.throttled, verdict.alarm) == (True, None)
