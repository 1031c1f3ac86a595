"""The model itself, on recordings of real Spark beside real neighbours."""

import msgspec
import pytest

from benchmarks.interference import verdicts
from benchmarks.interference.dataset import batches, load_recordings
from benchmarks.interference.verdicts import Evidence
from elbowroom.analysis.interference.recordings import label_runs
from elbowroom.analysis.interference.training import train, training_set
from elbowroom.cli.training_data import read_schedule
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run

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
def test_a_real_cpu_limit_is_told_as_one(cases, detector, evidence):
    (limited,) = [
        case for case in cases if case.recording.cpu_limit and case.workload == "hashing" and not case.is_small
    ]
    verdict = verdicts.on_whole_run(limited, detector, evidence)
    assert (verdict.throttled, verdict.alarm) == (True, None)


def test_training_twice_gives_the_same_file(cases):
    examples = training_set([case for case in cases if case.workload in ("hashing", "pricing") and case.is_small])
    assert msgspec.json.encode(train(examples)) == msgspec.json.encode(train(examples))


def test_a_resumed_recording_goes_on_with_the_same_plan():
    planned = {batch.name: batch.trials for batch in batches()}
    for recording in load_recordings():
        assert {episode.trial for episode in recording.episodes} <= set(planned[recording.name])


def test_ones_own_logs_become_labelled_runs(logs, tmp_path):
    schedule, loaded = (
        tmp_path / "schedule.yaml",
        "{resource: cpu, began: 2000-01-01T00:00:00Z, ended: 2100-01-01T00:00:00Z}",
    )
    beside = f"- {{log: {logs}/noisy.zstd, workload: etl, load: {loaded}}}\n"
    schedule.write_text(f"- {{log: {logs}/clean.zstd, workload: etl}}\n{beside}")
    own = label_runs(read_schedule(schedule))
    assert [case.label for case in own] == [None, "CPUContention"]
    assert len(own[1].run.tasks) == len(read_run(str(logs / "noisy.zstd")).tasks)
    assert set(training_set(own[1:]).labels) >= {0}
    schedule.write_text(beside)
    with pytest.raises(InputError, match="etl has no run without a load"):
        read_schedule(schedule)
