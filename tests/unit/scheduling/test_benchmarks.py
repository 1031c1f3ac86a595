"""The risk rating on real co-locations, and the placement benchmark's own arithmetic."""

import pytest
from msgspec.structs import replace

from benchmarks.placement import dataset, score
from benchmarks.placement.baseline import pod_to_evict
from benchmarks.placement.dataset import Arm, batches
from benchmarks.risk import dataset as risk_records
from benchmarks.risk.score import rate_runs
from elbowroom.scheduling.placement.pressure import NodeReading

OWN = "spark/exec-1"


@pytest.fixture(scope="module")
def batch():
    return next(one for one in dataset.load_recordings() if one.name == "before")


def lasting(batch, seconds):
    def retimed(trial):
        return replace(trial, jobs=[replace(job, applied=job.run.ended - seconds[trial.arm]) for job in trial.jobs])

    return replace(batch, trials=list(map(retimed, batch.trials)))


def test_a_full_cpu_is_the_riskier_the_more_the_neighbour_requests():
    cases = [one for recording in risk_records.load_recordings() for one in rate_runs(recording) if one.node_cpu > 0.9]
    found = {one.case.episode.trial.loads[0].strength: one.risk for one in cases if one.case.workload == "store_scan"}
    risks = [found[strength] for strength in ("meek", "light", "even", "heavy")]
    assert [risk.level for risk in risks] == ["Medium", "High", "High", "High"]
    assert risks[1].slowdown < risks[2].slowdown < risks[3].slowdown


def test_a_slow_machines_batch_weighs_no_more_than_a_fast_ones(batch):
    fast = lasting(batch, {Arm.UNDISTURBED: 100, Arm.DEFAULT: 200, Arm.EVICT_BUSIEST: 250, Arm.ELBOWROOM: 100})
    slow = lasting(batch, {Arm.UNDISTURBED: 300, Arm.DEFAULT: 600, Arm.EVICT_BUSIEST: 750, Arm.ELBOWROOM: 450})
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


def test_a_resumed_recording_goes_on_with_the_same_plan():
    planned = {(one.name, one.repeat): list(one.trials) for one in batches()}
    for recording in dataset.load_recordings():
        assert [(one.experiment, one.arm) for one in recording.trials] == planned[recording.name, recording.repeat]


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
