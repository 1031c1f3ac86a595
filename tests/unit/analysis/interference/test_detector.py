"""The model itself, on recordings of real Spark beside real neighbours."""

import pytest

from benchmarks.interference import verdicts
from benchmarks.interference.dataset import load_recordings
from benchmarks.interference.verdicts import Evidence
from elbowroom.analysis.interference.recordings import label_runs
from elbowroom.analysis.interference.training import train, training_set

UNSEEN = ("pricing", "python_udf", "store_scan")


@pytest.fixture(scope="module")
def cases():
    return label_runs(load_recordings())


@pytest.fixture(scope="module")
def detector(cases):
    return train(training_set([case for case in cases if case.is_small and case.workload not in UNSEEN]))


def test_a_neighbour_of_a_workload_that_was_not_trained_on_is_found_with_its_resource(cases, detector):
    slowed = [case for case in cases if case.workload in UNSEEN and case.label and case.slowdown > 1.5]
    large = [case for case in slowed if not case.is_small]
    assert len({case.label for case in large}) > 1
    assert [verdicts.on_whole_run(case, detector, Evidence.NODES).cause for case in large] == [c.label for c in large]


def test_its_clean_runs_and_look_alikes_raise_no_alarm(cases, detector):
    alone = [case for case in cases if case.workload in UNSEEN and not case.injection]
    assert len(alone) > 30
    assert [case.episode for case in alone if verdicts.on_whole_run(case, detector, Evidence.NODES).alarm] == []


@pytest.mark.parametrize("evidence", [Evidence.LOG, Evidence.NODES])
def test_a_real_cpu_limit_is_reported_as_one(cases, detector, evidence):
    (limited,) = [
        case for case in cases if case.recording.cpu_limit and case.workload == "hashing" and not case.is_small
    ]
    verdict = verdicts.on_whole_run(limited, detector, evidence)
    assert (verdict.throttled, verdict.alarm) == (True, None)
