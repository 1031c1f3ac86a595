"""The placement benchmark's scoring and its baseline policy."""

import pytest
from msgspec.structs import replace

from benchmarks.placement import dataset, score
from benchmarks.placement.baseline import pod_to_evict
from benchmarks.placement.dataset import Arm, batches
from elbowroom.scheduling.placement.pressure import NodeReading

OWN = "spark/exec-1"


@pytest.fixture(scope="module")
def batch():
    return next(batch for batch in dataset.load_recordings() if batch.name == "before")


def with_runtimes(batch, seconds):
    def retimed(trial):
        return replace(trial, jobs=[replace(job, applied=job.run.ended - seconds[trial.arm]) for job in trial.jobs])

    return replace(batch, trials=list(map(retimed, batch.trials)))


def test_a_slow_machines_batch_weighs_no_more_than_a_fast_ones(batch):
    fast = with_runtimes(batch, {Arm.UNDISTURBED: 100, Arm.DEFAULT: 200, Arm.EVICT_BUSIEST: 250, Arm.ELBOWROOM: 100})
    slow = with_runtimes(batch, {Arm.UNDISTURBED: 300, Arm.DEFAULT: 600, Arm.EVICT_BUSIEST: 750, Arm.ELBOWROOM: 450})
    assert [score.recovered_share([fast, slow], arm) for arm in (Arm.ELBOWROOM, Arm.EVICT_BUSIEST)] == [0.75, -0.5]


def test_start_up_runs_from_apply_to_the_first_task(batch):
    trial = batch.trials[0]
    first_task = sorted(task.launched for task in trial.jobs[0].run.tasks)[0]
    jobs = [replace(trial.jobs[0], applied=first_task - wait) for wait in (20, 40)]
    assert score.start_up([replace(batch, trials=[replace(trial, jobs=jobs)])], trial.arm) == pytest.approx(30)


@pytest.mark.parametrize(("change", "failed"), [({}, 0), ({"state": "FAILED"}, 1), ({"result": "RESULT 1 0"}, 1)])
def test_a_wrong_result_counts_as_a_failure(batch, change, failed):
    trial = batch.trials[0]
    assert score.failures(replace(trial, jobs=[replace(trial.jobs[0], **change)])) == failed


def test_a_resumed_recording_continues_the_same_plan():
    planned = {(batch.name, batch.repeat): list(batch.trials) for batch in batches()}
    for recording in dataset.load_recordings():
        assert [(trial.experiment, trial.arm) for trial in recording.trials] == planned[
            recording.name, recording.repeat
        ]


@pytest.mark.parametrize(
    ("pods", "earlier", "chosen"),
    [
        ({OWN: 0.4, "spark/hog": 0.6}, [], OWN),
        ({OWN: 1}, [], None),
        ({OWN: 0.4, "spark/etl-driver": 0.6}, [], None),
        ({OWN: 0.4, "spark/hog": 0.6}, [990], None),
        ({OWN: 0.4, "spark/hog": 0.6}, [0, 500], None),
    ],
)
def test_the_baseline_evicts_beside_a_neighbour_within_the_same_limits(pods, earlier, chosen):
    readings = {"a": [NodeReading(second, 1, pods=pods) for second in (980, 990)]}
    assert pod_to_evict(readings, {OWN: "a"}, earlier, 1000) == chosen
