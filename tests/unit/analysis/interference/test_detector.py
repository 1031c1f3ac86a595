"""The model itself, on recordings of real Spark beside real neighbours."""

import msgspec
import pytest

from benchmarks.interference import verdicts
from benchmarks.interference.cases import cases_of
from benchmarks.interference.examples import examples_of
from benchmarks.interference.own_runs import read_schedule
from benchmarks.interference.plan import batches
from benchmarks.interference.records import load_all
from benchmarks.interference.train import train
from benchmarks.interference.verdicts import Evidence
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.reader import read_run

UNSEEN = ("pricing", "python_udf", "store_scan")


@pytest.fixture(scope="module")
def cases():
    return cases_of(load_all())


@pytest.fixture(scope="module")
def detector(cases):
    return train(examples_of([case for case in cases if case.is_small and case.workload not in UNSEEN]))


def test_a_neighbour_of_a_workload_that_was_not_trained_on_is_found_with_its_resource(cases, detector):
    slowed = [case for case in cases if case.workload in UNSEEN and case.truth and case.slowdown > 1.5]
    large = [case for case in slowed if not case.is_small]
    assert len({case.truth for case in large}) > 1
    assert [verdicts.on_whole_run(case, detector, Evidence.NODES).cause for case in large] == [c.truth for c in large]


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
    examples = examples_of([case for case in cases if case.workload in ("hashing", "pricing") and case.is_small])
    assert msgspec.json.encode(train(examples)) == msgspec.json.encode(train(examples))


def test_a_resumed_recording_goes_on_with_the_same_plan():
    planned = {batch.name: batch.trials for batch in batches()}
    for recording in load_all():
        assert {episode.trial for episode in recording.episodes} <= set(planned[recording.name])


def test_ones_own_logs_become_labelled_runs(logs, tmp_path):
    schedule, loaded = (
        tmp_path / "schedule.yaml",
        "{resource: cpu, began: 2000-01-01T00:00:00Z, ended: 2100-01-01T00:00:00Z}",
    )
    beside = f"- {{log: {logs}/noisy.zstd, workload: etl, load: {loaded}}}\n"
    schedule.write_text(f"- {{log: {logs}/clean.zstd, workload: etl}}\n{beside}")
    own = cases_of(read_schedule(schedule))
    assert [case.truth for case in own] == [None, "CPUContention"]
    assert len(own[1].run.tasks) == len(read_run(str(logs / "noisy.zstd")).tasks)
    assert set(examples_of(own[1:]).labels) >= {0}
    schedule.write_text(beside)
    with pytest.raises(InputError, match="etl has no run without a load"):
        read_schedule(schedule)
