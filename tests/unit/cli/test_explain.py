import pytest

from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.meta import kubernetes_time
from elbowroom.cli.explain import explanation
from elbowroom.cli.lookup import DiagnosisMatch
from tests.builders import START
from tests.unit.cli.builders import diagnosis, finding


def explained(phase, **status):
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
    assert "The run failed after the move." in explained("Failed", moves=[move], conditions=[failure])


@pytest.mark.parametrize(
    ("phase", "status", "verdict"),
    [
        ("Failed", {"findings": [finding("DiskFull", 9, fatal=True)]}, "Failed. The cause is DiskFull."),
        ("Failed", {"actualSeconds": 70}, "Failed after 1m10s. The cause is not known."),
        ("Failed", {"findings": [finding("Spill", 9)]}, "Failed. The cause is not known. Spill cost about 9s."),
        ("Running", {"findings": [finding("Spill", 9)]}, "Running. Spill cost about 9s so far."),
        ("Completed", {"conditions": [evidence("EventLog", "True")]}, "Completed. No significant problems found."),
        ("Running", {"findings": [finding("Evicted", 0)]}, "Running. Evicted occurred, and its cost is not known yet."),
        ("Completed", {}, "Completed. No task metrics are available to diagnose it."),
        (
            "Completed",
            {"conditions": [evidence("LiveMetrics", "True"), evidence("EventLog", "False")]},
            "Completed. No significant problems found, but some evidence is missing.",
        ),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(phase, status, verdict):
    assert explained(phase, **status).splitlines()[0] == f"spark/etl: {verdict}"


def test_moves_and_skipped_moves_are_listed_in_order_with_their_effect():
    move = {"phase": "Moved", "time": kubernetes_time(START + 60), "executor": "1", "node": "a", "newestExecutor": 1}
    move |= {"message": "executor 1 left a; executor 2 started on b", "helped": True, "speedup": 2.04}
    stay = {
        "time": kubernetes_time(START),
        "executor": "1",
        "reason": "TooSoon",
        "message": "executor 1 was not moved, because it is early",
    }
    assert (
        "  08:00:00 UTC  executor 1 was not moved, because it is early\n"
        "  08:01:00 UTC  Moved: executor 1 left a; executor 2 started on b. Tasks ran 2.0x faster there\n"
    ) in explained("Running", moves=[move], stays=[stay])
