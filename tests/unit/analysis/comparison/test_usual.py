import pytest

from elbowroom.analysis.advice import NO_MANIFEST
from elbowroom.analysis.comparison.usual import slower_than_usual
from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.finding import Diagnosis, Finding, Reason
from elbowroom.prediction.baseline import job_baseline
from tests.unit.prediction.builders import etl, history_of, reduce, run_of, scan

BROADCASTS = "spark.sql.autoBroadcastJoinThreshold"


@pytest.fixture(scope="module")
def history():
    """Three runs of about 73 s, of which 10 are start-up."""
    return history_of(*(etl(20, day=day, pace=pace) for day, pace in enumerate((1, 1.03, 0.98))))


def compared(run, history, others, input_size=None):
    return slower_than_usual(run, job_baseline(run, history, input_size), others, NO_MANIFEST)


def other(reason, seconds):
    return Finding(reason=reason, executors=[], stages=[], lost_seconds=seconds, message="", advice=f"Fix {reason}.")


def test_an_ordinary_or_somewhat_slower_run_is_not_reported(history):
    assert compared(etl(20, day=9), history, []) is None
    assert compared(etl(20, day=9, pace=1.4), history, []) is None


def test_a_first_run_has_no_usual_and_a_failed_one_no_runtime(history):
    assert compared(etl(60, day=9), history_of(), []) is None
    assert compared(etl(60, day=9, failed=True), history, []) is None


@pytest.mark.parametrize(
    ("run", "expected", "advised"),
    [
        (etl(60, day=9), "it read 3.0x as much input as usual (7.5GiB)", "about 6 cores"),
        (etl(20, cores=1, day=9), "it had 1 core instead of 2", "2 cores again"),
        (etl(20, day=9, start_up=90), "it spent 1m20s more than usual on the driver alone", "on the driver"),
        (etl(20, day=9, pace=2), "its tasks took 2.0x as long as usual, on the same amount of input", "code or data"),
        (etl(20, day=9, pace=2, settings={BROADCASTS: "-1"}), f"{BROADCASTS} went from unset to -1", "unset again"),
        (etl(20, day=9, pace=2, spark_version="4.3.0"), "Spark version went from unknown to 4.3.0", "Spark version"),
        (run_of(scan(20), reduce(20), reduce(60, name="join"), day=9), "ran 3 stages instead of 2", "plan changed"),
    ],
)
def test_what_changed_is_named_and_the_excess_is_its_cost(history, run, expected, advised):
    finding = compared(run, history, [])
    assert expected in finding.message
    assert advised in finding.advice
    assert finding.lost_seconds == pytest.approx(run.seconds - 73, abs=0.1)


def test_time_that_another_finding_explains_is_not_reported_again(history):
    slow = etl(20, day=9, pace=2)
    assert compared(slow, history, [other(Reason.DATA_SKEW, 40)]) is None
    assert compared(slow, history, [other(Reason.CPU_CONTENTION, 12)]) is None
    assert compared(slow, history, [other(Reason.SPILL, 5)]).lost_seconds == 55


def test_tasks_that_ran_again_after_a_move_are_attributed_to_the_neighbour(history):
    moved, contention = etl(20, day=9, pace=2), [other(Reason.CPU_CONTENTION, 5)]
    assert compared(moved, history, contention)
    for task in moved.tasks[:4]:
        task.output_lost = True
    assert compared(moved, history, contention) is None


def test_a_lasting_flaw_does_not_hide_a_larger_input(history):
    finding = compared(etl(60, day=9), history, [other(Reason.DATA_SKEW, 80)])
    assert "3.0x as much input" in finding.message
    assert finding.lost_seconds == 120 - 80


def test_with_no_change_to_blame_the_costliest_finding_is_the_lead(history):
    finding = compared(etl(20, day=9, pace=3), history, [other(Reason.SPILL, 5)])
    assert "It also has Spill" in finding.message
    assert finding.advice == "Fix Spill."


def test_a_stated_size_is_no_surprise_but_a_slow_run_of_it_is():
    history = history_of(etl(10), etl(20, day=1), etl(30, day=2), sizes=[10, 20, 30])
    assert compared(etl(90, day=9), history, [], 90) is None
    assert "expected for its input" in compared(etl(90, day=9, pace=3), history, [], 90).message


def test_a_weekly_long_run_is_no_news():
    history = history_of(*(etl(60 if day % 4 == 0 else 20, day=day) for day in range(8)))
    assert compared(etl(60, day=8), history, []) is None


def test_a_run_is_not_its_own_usual():
    slow = etl(60, day=1)
    assert "(1 earlier run)" in compared(slow, history_of(etl(20), slow), []).message


def test_the_history_keeps_the_latest_clean_runs_tuning_and_no_other_setting():
    runs = [
        etl(20, day=1, settings={BROADCASTS: "10m", "spark.hadoop.fs.s3a.secret.key": "hunter2"}),
        etl(20, day=0, settings={BROADCASTS: "older"}),
        etl(20, day=2, settings={BROADCASTS: "failed"}, failed=True),
    ]
    assert history_of(*runs).settings == {BROADCASTS: "10m", "Spark version": "unknown"}


def test_a_stream_that_ran_for_longer_is_not_slow(history):
    def reasons(*operators):
        run = run_of(scan(90, operators=operators), day=9)
        evidence = Evidence(baseline=job_baseline(run, history), interference=Diagnosis([]))
        return [finding.reason for finding in diagnose(run, evidence).findings]

    assert reasons() == ["SlowerThanUsual"]
    assert reasons("MicroBatchScan") == []
