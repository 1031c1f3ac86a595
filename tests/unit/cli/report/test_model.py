"""What a SparkDiagnosis adds to a log, and what a log alone says of a move."""

import pytest
from msgspec.structs import replace

from elbowroom.analysis.finding import Diagnosis, Reason, SlowdownPeriod
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.diagnosis import DiagnosisStatus, FindingRecord
from elbowroom.api.meta import with_condition
from elbowroom.cli.report.model import build_report, departures_of, merge_diagnoses, verdict_of
from elbowroom.spark.eventlog.reader import read_run
from tests.builders import START, threshold_detector
from tests.unit.analysis.breakdown.builders import with_a_replacement
from tests.unit.cli.report.builders import STEERED_DIAGNOSIS, STEERED_LOG, Page, finding, large_run


def record(reason, lost=10, **fields):
    usual = {"executors": ["1"], "message": f"cluster's {reason}", "advice": "Change it."}
    return FindingRecord(reason=reason, lost_seconds=lost, **usual | fields)


def report(from_log, recorded, failed=False, **status):
    run = large_run(8)
    run.failed = failed
    return merge_diagnoses(run, Diagnosis(from_log), status=DiagnosisStatus(findings=recorded, **status))


def test_a_real_diagnosis_adds_the_nodes_the_neighbour_and_who_moved_the_executor(elbowroom):
    alone = Page(elbowroom("report", STEERED_LOG, "-o", "-").stdout)
    joined = Page(elbowroom("report", STEERED_LOG, "--diagnosis", STEERED_DIAGNOSIS, "-o", "-").stdout)
    assert "Replaced: executor 1. Executor 2 arrived" in alone.sections["timeline"]
    assert "spark/encoder" not in alone.sections["verdict"]
    assert "Moved: executor 1. By Elbowroom." in joined.sections["timeline"]
    assert "Likely neighbour: pod spark/encoder" in joined.sections["verdict"]
    assert sorted(lane["place"] for lane in joined.data["lanes"]) == ["node-1", "node-2"]
    assert {interval["cause"] for interval in alone.data["intervals"]} == {"CPU contention"}
    assert [(interval["lane"], interval["neighbour"]) for interval in joined.data["intervals"]] == [
        (0, "spark/encoder")
    ]


@pytest.mark.parametrize(
    ("reason", "wait", "expected"),
    [
        ("Executor decommission: Executor 1 is decommissioned.", 5, [("Replaced", "2")]),
        ("The executor with id 1 was deleted by a user or the framework.", 5, [("Replaced", "2")]),
        ("The executor with id 1 was deleted by a user or the framework.", 900, [("Removed", None)]),
        ("The executor with id 1 exited with exit code 137", 5, [("Removed", None)]),
        ("Executor killed by driver.", 5, []),
    ],
)
def test_a_log_alone_pairs_only_an_executor_that_was_asked_to_leave(reason, wait, expected):
    run = with_a_replacement(wait).run
    run.executors[0].removal_reason = reason
    assert [
        (departure.kind, departure.replacement) for departure in departures_of(merge_diagnoses(run, Diagnosis([])))
    ] == expected


def test_the_recorded_move_is_found_in_its_log(logs):
    (departure,) = departures_of(merge_diagnoses(read_run(str(logs / "moved.zstd")), Diagnosis([])))
    assert departure.text.startswith("Executor 2 arrived 7.7s later.")


def test_the_cluster_renames_a_slowdown_and_the_logs_other_findings_stay_in_rank():
    period = SlowdownPeriod(executor="1", began=START, ended=START + 1, confidence=1, slowdown=2, lost_seconds=1)
    from_log = [finding(Reason.SPILL, 30), finding(Reason.CPU_CONTENTION, 20, periods=[period])]
    merged = report(
        from_log, [record("DiskContention", 15), record("FromALaterVersion", 40), record("Spill", state="Withdrawn")]
    )
    assert [entry.message for entry in merged.findings] == [
        "cluster's FromALaterVersion",
        "log's Spill",
        "cluster's DiskContention",
    ]
    assert [interval.cause.reason for interval in merged.intervals] == ["DiskContention"]


def test_contention_that_node_statistics_did_not_bear_out_is_dropped():
    period = SlowdownPeriod(executor="1", began=START, ended=START + 1, confidence=1, slowdown=2, lost_seconds=1)
    from_log = [finding(Reason.CPU_CONTENTION, periods=[period])]
    for had_statistics, left in ((True, 0), (False, 1)):
        conditions = with_condition([], "Interference", False, "NoSign", "", START)
        conditions = with_condition(conditions, "NodeStatistics", had_statistics, "Read", "", START)
        merged = report(from_log, [], conditions=conditions)
        assert (len(merged.findings), len(merged.intervals)) == (left, left)


def test_where_only_the_cluster_knows_the_cause_the_costliest_slowdown_gets_it():
    run = read_run(str(STEERED_LOG))
    slow = next(slow for slow in find_slowdowns(run, load_detector(), {}, {}) if slow.reason)
    earlier = replace(slow, began=slow.began - 9, ended=slow.began, lost_task_seconds=1)
    slowed = [replace(interval, reason=None) for interval in (earlier, slow)]
    status = DiagnosisStatus(findings=[record("CPUContention")])
    warm_up, contended = sorted(
        merge_diagnoses(run, Diagnosis([], "?"), slowed, status).intervals, key=lambda interval: interval.period.began
    )
    assert (warm_up.cause, contended.cause.reason) == (None, "CPUContention")


def test_a_pods_cause_replaces_the_logs_and_stays_first():
    from_log = [finding(Reason.UNKNOWN_FAILURE, 1), finding(Reason.SPILL, 30)]
    merged = report(from_log, [record("Evicted", 1, fatal=True)], failed=True, phase="Failed")
    assert [entry.reason for entry in merged.findings] == ["Evicted", "Spill"]


def test_a_driver_that_was_killed_shows_as_failed_though_its_log_just_stops():
    run = large_run(8)
    run.complete = False
    status = DiagnosisStatus(phase="Failed", findings=[record("OutOfMemory", fatal=True)])
    verdict = verdict_of(build_report(run, threshold_detector(), status=status))
    assert (verdict.tone, verdict.cause) == ("failed", "Cluster's OutOfMemory")


def test_a_query_that_failed_on_the_driver_is_a_failure_unless_the_cluster_saw_the_run_complete(logs):
    run = read_run(str(logs.parent / "planted/failed_driver_heap.zstd"))
    assert verdict_of(build_report(run, load_detector())).headline.endswith(". Out of memory.")
    survived = verdict_of(build_report(run, load_detector(), status=DiagnosisStatus(phase="Completed")))
    assert survived.headline.startswith("Finished in")
    assert "memory" not in survived.headline


def test_a_slowdown_is_not_blamed_for_a_failure_of_unknown_cause():
    status = DiagnosisStatus(phase="Failed", findings=[record("Spill")])
    merged = build_report(large_run(8), threshold_detector(), status=status)
    assert [entry.reason for entry in merged.findings] == ["UnknownFailure", "Spill"]
