import random
import subprocess
import sys
from statistics import fmean, median

import msgspec
import pytest

from elbowroom.api.profile import JobHistory
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.prediction import history as history_module
from elbowroom.prediction.history import MAX_MARKS, MAX_RUNS, record_run
from elbowroom.prediction.model import estimate, is_comparable_size
from tests.unit.prediction.builders import MIB, Work, etl, learned, reduce, run_of, scan


def next_seconds(history, size=None, cores=2):
    return estimate(history.model, size, cores).seconds


def test_a_job_never_seen_has_no_model():
    assert JobHistory().model is None


def test_a_run_counts_once_across_a_restart():
    history = learned(etl(8), etl(9, day=1))
    stored = JobHistory.model_validate_json(history.model_dump_json(exclude_none=True))
    assert record_run(stored, etl(8), input_size=5, contended=True) == history
    assert history.run_count == 2


def test_a_run_counts_once_when_sources_disagree_a_little_on_its_start():
    run = etl(8)
    assert learned(run, msgspec.structs.replace(run, started=run.started + 1.5)) == learned(run)


def test_an_id_that_is_used_again_is_another_run():
    assert learned(etl(8, id="etl-0"), etl(8, day=1, id="etl-0")).run_count == 2


def test_a_run_counts_once_after_it_is_no_longer_kept(monkeypatch):
    monkeypatch.setattr(history_module, "MAX_MARKS", 30)
    runs = [etl(8, day=day) for day in range(40)]
    history = learned(*runs)
    assert (history.run_count, len(history.runs), len(history.marks)) == (40, MAX_RUNS, 30)
    assert learned(*runs, history=history) == history


def test_the_order_of_arrival_does_not_matter():
    runs = [etl(8 + day, day=day, pace=1 + day % 3 / 50) for day in range(8)]
    assert learned(*random.Random(0).sample(runs, 8)) == learned(*runs)


def test_the_whole_log_replaces_a_partial_one():
    history = record_run(JobHistory(), etl(4, complete=False), input_size=8, contended=False)
    assert learned(etl(8), history=history) == learned(etl(8), sizes=[8])


@pytest.mark.parametrize(
    ("fields", "contended", "outcome"),
    [
        ({"failed": True}, False, "Failed"),
        ({"complete": False}, False, "Incomplete"),
        ({"compacted": True}, False, "Incomplete"),
        ({}, True, "Contended"),
    ],
)
def test_only_clean_runs_teach(fields, contended, outcome):
    history = before = learned(etl(8))
    for day in range(1, 30):
        history = record_run(history, etl(8, day=day, pace=3, **fields), input_size=None, contended=contended)
    assert (history.run_count, history.model.runs, history.runs[-1].outcome) == (30, 1, outcome)
    assert next_seconds(history) == next_seconds(before)
    assert record_run(JobHistory(), etl(8, **fields), input_size=None, contended=contended).model is None


def test_predicted_is_recorded_against_actual():
    history = JobHistory()
    for day, (seconds, contended) in enumerate([(110, False), (70, False), (10, True)]):
        predicted = RuntimeEstimate(seconds=seconds, low=seconds - 15, high=seconds + 15)
        run = run_of(start_up=100, day=day)
        history = record_run(history, run, input_size=None, contended=contended, predicted=predicted)
    assert [(run.predicted.seconds, run.seconds) for run in history.runs] == [(110, 100), (70, 100), (10, 100)]
    assert history.accuracy.model_dump() == {"runs": 2, "inside": 1, "meanErrorPercent": 20}


@pytest.mark.parametrize("pace", [0.5, 1.25, 3])
@pytest.mark.parametrize("runs_before", [2, 30])
def test_a_code_change_is_picked_up_within_three_runs(pace, runs_before):
    draw = random.Random(2)
    days = range(runs_before + 3)
    runs = [
        etl(draw.randint(80, 120), day=d, pace=draw.gauss(1, 0.02) * (pace if d >= runs_before else 1)) for d in days
    ]
    history = learned(*runs)
    assert next_seconds(history, 100 * 128 * MIB) == pytest.approx(etl(100, pace=pace).seconds, rel=0.05)


def test_a_shift_is_dated_and_noise_is_not_one():
    draw = random.Random(3)
    history = JobHistory()
    for day in range(40):
        history = learned(etl(40, day=day, pace=draw.gauss(1, 0.08)), history=history)
        assert history.model.shifted_at is None
    changed = [etl(40, day=day, pace=2) for day in range(40, 45)]
    model = learned(*changed, history=history).model
    assert (model.shifted_at, model.runs) == (changed[0].started, 5)


def test_a_rare_large_run_outlives_many_usual_ones():
    history = learned(etl(400, cores=16), *(etl(8, day=day) for day in range(1, 40)))
    assert history.runs[0].cores == 16


def generated(size, day, records):
    return run_of(Work("range", [size / 2] * 4, records=records * size), day=day)


@pytest.mark.parametrize(
    "job",
    [
        lambda size, day: etl(size, day=day),
        lambda size, day: generated(size, day, records=1000),
        lambda size, day: generated(size, day, records=0),
    ],
    ids=["bytes", "records", "nothing"],
)
class TestWhateverTheJobReads:
    def test_stated_and_unstated_sizes_mix(self, job):
        history = learned(job(10, 0), job(20, 1), job(40, 2), sizes=[None, 0.2, None])
        assert next_seconds(history, 0.8) == pytest.approx(job(80, 3).seconds, rel=0.06)

    def test_a_first_stated_size_in_another_unit_is_not_taken_for_bytes(self, job):
        history = learned(job(20, 0), job(20, 1))
        assert not is_comparable_size(history.model, 90)
        assert estimate(history.model, 90, 2) == estimate(history.model, None, 2)

    def test_a_growing_job_is_followed_better_than_by_a_median(self, job):
        runs = [job(2 * round(20 * 1.08**day), day) for day in range(14)]
        history, ours, medians = learned(*runs[:5]), [], []
        for day, run in list(enumerate(runs))[5:]:
            ours.append(abs(next_seconds(history) / run.seconds - 1))
            medians.append(abs(median(known.seconds for known in runs[day - 5 : day]) / run.seconds - 1))
            history = learned(run, history=history)
        assert fmean(ours) < fmean(medians) / 4


def test_a_weekly_peak_is_expected():
    history = learned(*(etl(80 if day % 7 == 0 else 20, day=day) for day in range(21)))
    assert next_seconds(history) == pytest.approx(etl(80).seconds, rel=0.03)


def test_an_unsteady_input_widens_the_interval_until_it_is_stated():
    draw = random.Random(4)
    model = learned(*(etl(draw.randint(20, 80), day=day) for day in range(12))).model
    guessed, stated = estimate(model, None, 2), estimate(model, model.usual_size, 2)
    assert guessed.high - guessed.low > 3 * (stated.high - stated.low)


def test_a_day_with_no_input_does_no_harm():
    runs = [etl(20, day=0), run_of(day=1), etl(20, day=2), etl(20, day=3)]
    for sizes, asked in (([None] * 4, None), ([20, 0, 20, 20], 20)):
        assert next_seconds(learned(*runs, sizes=sizes), asked) == pytest.approx(runs[0].seconds, rel=0.03)


def test_demand_is_per_running_task():
    run = run_of(scan(4, seconds=4), reduce(4, partitions=4, seconds_per_unit=4))
    run.executors[0].peak_heap_bytes = 900 * MIB
    demand = learned(run).demand
    assert (demand.cpu_cores, demand.memory_bytes) == (0.5, 900 * MIB)
    assert demand.disk_bytes_per_second == pytest.approx(4 * 64 * MIB / 32, rel=1e-4)
    assert demand.network_bytes_per_second == pytest.approx(4 * 128 * MIB / 32, rel=1e-4)


def test_python_workers_count_as_cpu():
    assert learned(run_of(scan(4, operators=("PythonRDD",)))).demand.cpu_cores == 1


def test_a_history_stays_small_and_keeps_no_settings_or_names():
    draw = random.Random(5)
    kinds = [{"input_bytes": 1e11}, {"shuffle_bytes": 1e11}, {"records": 10**9}, {"input_bytes": 1e9, "cached": (1,)}]
    history = JobHistory(marks=[f"{mark:014x}" for mark in range(MAX_MARKS)])
    for day in range(30):
        works = [
            Work(f"hunter{'x' * (number % 30)}", [draw.uniform(1, 999) for _ in range(3)], **kinds[number % 4])
            for number in range(200)
        ]
        run = run_of(*works, day=day, id=f"{day}" + "\N{SNOWMAN}" * 5000, settings={"spark.password": "hunter2"})
        predicted = RuntimeEstimate(seconds=draw.random(), low=draw.random(), high=draw.random())
        history = record_run(history, run, input_size=draw.random(), contended=False, predicted=predicted)
        assert len(history.model_dump_json().encode()) < 52 * 1024
    assert history.model.runs > 8
    assert "hunter" not in history.model_dump_json()


def test_the_history_loads_no_heavy_library():
    heavy = "{'scipy', 'pandas', 'sklearn'}"
    check = f"import sys, elbowroom.prediction.history; sys.exit(len({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
