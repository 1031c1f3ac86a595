import msgspec
import pytest

from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.cli.explain import explanation
from elbowroom.cli.lookup import DiagnosisMatch
from elbowroom.cli.top import job_losses, running_applications
from tests.builders import START


def diagnosis(name, phase, age=0, **status):
    return {
        "metadata": {"name": name, "namespace": "spark", "creationTimestamp": kubernetes_time(START - age).isoformat()},
        "spec": {"application": name, "applicationUid": name, "submission": "first", "job": name},
        "status": {"phase": phase} | status,
    }


def finding(reason, lost, **fields):
    return {"reason": reason, "lostSeconds": lost, "message": f"{reason} was seen.", "advice": "Mend it."} | fields


def told(phase, **status):
    return explanation(DiagnosisMatch(SparkDiagnosis.model_validate(diagnosis("etl", phase, **status))))


def evidence(type_, status):
    since = kubernetes_time(START)
    return {"type": type_, "status": status, "reason": "R", "message": "why", "lastTransitionTime": since}


def test_a_failure_after_a_move_is_explained_beside_the_move():
    move = {
        "phase": "Moved",
        "time": kubernetes_time(START),
        "executor": "1",
        "newestExecutor": 1,
        "node": "a",
        "message": "m",
    }
    failure = evidence("Move", "False") | {"reason": "FailedAfterMove", "message": "The run failed after the move."}
    assert "The run failed after the move." in told("Failed", moves=[move], conditions=[failure])


def test_running_applications_come_by_loss_then_by_lateness_then_by_age():
    running = [
        diagnosis("young", "Pending", 5),
        diagnosis("old", "Running", 9000),
        diagnosis("late", "Running", 200, prediction={"estimate": {"seconds": 100}}),
        diagnosis("slowed", "Running", 50, findings=[finding("CPUContention", 20)]),
        diagnosis("ended", "Completed", 50, findings=[finding("CPUContention", 40)]),
    ]
    rows = running_applications(msgspec.convert(running, list[DiagnosisSummary]), START)
    assert [row.application for row in rows] == ["slowed", "late", "old", "young"]


def test_a_failed_run_loses_its_whole_time_only_once():
    failed = diagnosis("etl", "Failed", findings=[finding("OutOfMemory", 60, fatal=True), finding("Spill", 50)])
    (row,) = job_losses([msgspec.convert(failed, DiagnosisSummary)], 0)
    assert (row.lost_seconds, row.cause) == (60, "OutOfMemory")


@pytest.mark.parametrize(
    ("phase", "status", "verdict"),
    [
        ("Failed", {"findings": [finding("DiskFull", 9, fatal=True)]}, "Failed. The cause is DiskFull."),
        ("Failed", {"actualSeconds": 70}, "Failed after 1m10s. The cause is not known."),
        ("Failed", {"findings": [finding("Spill", 9)]}, "Failed. The cause is not known. Spill cost about 9s."),
        ("Running", {"findings": [finding("Spill", 9)]}, "Running. Spill cost about 9s so far."),
        ("Completed", {"conditions": [evidence("EventLog", "True")]}, "Completed. No findings."),
        ("Running", {"findings": [finding("Evicted", 0)]}, "Running. Evicted has happened, at a cost not known yet."),
        ("Completed", {}, "Completed. There is no evidence to judge it by."),
        (
            "Completed",
            {"conditions": [evidence("LiveMetrics", "True"), evidence("EventLog", "False")]},
            "Completed. No findings, but some evidence is missing.",
        ),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(phase, status, verdict):
    assert told(phase, **status).splitlines()[0] == f"spark/etl: {verdict}"


def test_moves_and_stays_are_told_in_their_order_with_their_effect():
    move = {"phase": "Moved", "time": kubernetes_time(START + 60), "executor": "1", "node": "a", "newestExecutor": 1}
    move |= {"message": "executor 1 left a; executor 2 started on b", "helped": True, "speedup": 2.04}
    stay = {
        "time": kubernetes_time(START),
        "executor": "1",
        "reason": "TooSoon",
        "message": "executor 1 stays: it is early",
    }
    assert (
        "  08:00:00 UTC  Not moved: executor 1 stays: it is early\n"
        "  08:01:00 UTC  Moved: executor 1 left a; executor 2 started on b. Tasks ran 2.0x faster there\n"
    ) in told("Running", moves=[move], stays=[stay])
