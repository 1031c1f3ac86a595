import json

from msgspec.structs import replace

from elbowroom.analysis.finding import Finding, Reason
from elbowroom.api.diagnosis import DiagnosisStatus, Move, MovePhase, Resize, RuntimePrediction
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import DiagnosisCondition
from elbowroom.controller import diagnosis_status
from elbowroom.controller.events import events_for
from elbowroom.scheduling.admission.risk import risk_from_annotations
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.remediation.outcomes import mark_refused
from tests.builders import START, application, policy

FINDING = Finding(
    reason=Reason.CPU_CONTENTION, executors=["1"], stages=[0], lost_seconds=100, message="m", advice="a", node="a"
)


def having(*findings):
    return diagnosis_status.with_live_findings(DiagnosisStatus(), findings, final=False)


def test_a_running_finding_is_rewritten_only_when_it_has_really_grown():
    status, grown = having(FINDING), [replace(FINDING, lost_seconds=110)]
    assert diagnosis_status.with_live_findings(status, grown, final=False) == status
    assert diagnosis_status.with_live_findings(status, grown, final=True).summary.lost == "1m50s"
    assert (
        diagnosis_status.with_live_findings(status, [replace(FINDING, lost_seconds=50)], final=True).summary.lost
        == "50s"
    )


NAMED = replace(FINDING, message="Cost 100s. Likely pod spark/hog (1 core).", neighbour="spark/hog", measured=True)


def after(old, new, **options):
    (finding,) = diagnosis_status.with_live_findings(having(old), [new], **{"final": False} | options).findings
    return finding.message, finding.lost_seconds, finding.neighbour


def test_a_finding_outlives_its_evidence_and_keeps_its_neighbour_as_its_loss_grows():
    assert diagnosis_status.with_live_findings(having(NAMED), [], final=True) == having(NAMED)
    unmeasured = replace(FINDING, lost_seconds=500, message="Cost 500s. No statistics.")
    assert after(NAMED, unmeasured, final=True) == (
        "Executor 1 on a ran slower than expected, which cost about 8m20s. Likely neighbour: pod spark/hog.",
        500,
        "spark/hog",
    )


def test_a_neighbour_that_may_not_be_named_replaces_one_that_was():
    unnamed = replace(NAMED, lost_seconds=20, message="Cost 20s. Likely another namespace (1 core).", neighbour=None)
    assert after(NAMED, unnamed) == (
        "Executor 1 on a ran slower than expected, which cost about 1m40s.",
        100,
        None,
    )


def test_a_finding_that_is_ongoing_displaces_costlier_ones_that_are_over():
    status, new = having(*(replace(FINDING, node=node) for node in "abcd")), replace(FINDING, node="e", lost_seconds=5)
    status = diagnosis_status.with_live_findings(status, [new], final=False, ongoing={("CPUContention", "e")})
    assert [finding.node for finding in status.findings] == ["a", "b", "c", "e"]


def test_doubt_is_not_taken_back_at_once():
    doubting = diagnosis_status.with_interference_condition(DiagnosisStatus(), "it ran 2x slower", START, final=False)
    assert diagnosis_status.with_interference_condition(doubting, None, START + 5, final=False) == doubting
    assert (
        diagnosis_status.with_interference_condition(doubting, None, START + 90, final=False).conditions[0].status
        == "False"
    )


def test_a_growing_finding_is_one_event():
    keys = [[event.key for event in events_for(having(replace(FINDING, lost_seconds=lost)))] for lost in (10, 99)]
    assert keys[0] == keys[1] == ["CPUContention/a/1"]


def test_the_fullest_status_leaves_room_for_the_rest_of_16_kib():
    huge = "x" * 5000
    many = [str(number) for number in range(100_000, 101_000)]
    fields = {"executors": many, "stages": list(map(int, many)), "message": huge, "advice": "a" * 160}
    status = having(*(replace(FINDING, node=f"{n:063}", neighbour="n" * 127, **fields) for n in range(50)))
    move = Move(
        phase=MovePhase.REQUESTED,
        time=kubernetes_time(START),
        executor="1",
        node="n" * 63,
        newest_executor=1,
        message="",
    )
    status = diagnosis_status.update(
        status,
        moves=[mark_refused(move, huge)] * 10,
        risk=risk_from_annotations({"elbowroom.io/interference-risk": f"Low: {huge}"}),
        prediction=RuntimePrediction(message="p" * 200),
    )
    status = diagnosis_status.with_skipped_moves(
        status, [(executor, "ClusterBudgetSpent", huge) for executor in many], START
    )
    status = diagnosis_status.with_placement(
        status, decide_rollout(application(), policy(placement={"percent": 0}), False), 1, START
    )
    usual = {"action": "RaiseRequest", "time": move.time, "executor": "1", "node": move.node, "cpu_request": 1}
    for _ in range(20):
        status = diagnosis_status.with_resize(status, Resize(phase="Resized", message="r" * 200, **usual))
    status = diagnosis_status.set_condition(status, DiagnosisCondition.RESIZE, False, "Reason", "m" * 150, START)
    for type_ in (
        DiagnosisCondition.LIVE_METRICS,
        DiagnosisCondition.NODE_STATISTICS,
        DiagnosisCondition.EVENT_LOG,
        DiagnosisCondition.INTERFERENCE,
        DiagnosisCondition.MOVE,
    ):
        status = diagnosis_status.set_condition(status, type_, False, "Reason", huge, START)
    assert len(json.dumps(status.model_dump(mode="json", exclude_none=True), separators=(",", ":"))) < 14.5 * 1024

    wide = replace(FINDING, reason=Reason.USER_EXCEPTION, **fields | {"message": "誤<" * 900, "advice": huge})
    status = diagnosis_status.set_condition(status, DiagnosisCondition.DRIVER_LOG, False, "Reason", "m" * 100, START)
    status = diagnosis_status.with_final_findings(
        diagnosis_status.update(status, notes=["n" * 500]), [wide] * 8, has_cause=True
    )
    status = diagnosis_status.fit_to_size(status)
    sent = json.dumps(status.model_dump(mode="json", exclude_none=True), separators=(",", ":"), ensure_ascii=False)
    assert len(sent.replace("<", "\\u003c").encode()) < 14.5 * 1024
    assert status.findings[0].fatal


def test_a_reason_not_to_move_is_recorded_once_and_outlives_those_that_no_longer_hold():
    status = DiagnosisStatus()
    for second in range(20):
        stays = [("1", "NotWorthIt", f"after {second}s"), (str(second + 2), "TooSoon", "")]
        status = diagnosis_status.with_skipped_moves(status, stays, START + second)
    assert [one.executor for one in status.stays] == ["1", "17", "18", "19", "20", "21"]
    assert status.stays[0].message == "after 0s"


def test_a_run_that_changes_sides_is_in_no_cohort():
    steered, paused = (decide_rollout(application(), policy(), is_paused) for is_paused in (False, True))
    status = diagnosis_status.with_placement(DiagnosisStatus(), steered, 3, START)
    assert (status.cohort, status.policy_generation) == ("Steered", 3)
    for rollout in (paused, steered):
        status = diagnosis_status.with_placement(status, rollout, 3, START)
    assert status.cohort is None


STUCK = replace(FINDING, reason=Reason.UNSCHEDULABLE, node=None, lost_seconds=30)


def test_being_stuck_is_rewritten_rarely_reported_again_within_the_hour_and_goes_when_it_ends():
    statuses = [DiagnosisStatus()]
    for seconds in range(30, 6 * 3600, 5):
        statuses.append(diagnosis_status.with_pod_problem(statuses[-1], replace(STUCK, lost_seconds=seconds)))
    assert len({status.findings[0].lost_seconds for status in statuses[1:]}) < 40
    assert len({event.key for status in statuses for event in events_for(status)}) == 12
    assert diagnosis_status.with_pod_problem(statuses[-1], None).findings == []


def test_a_newly_named_neighbour_brings_its_whole_message_unless_evidence_has_aged_out():
    assert after(FINDING, replace(NAMED, lost_seconds=95)) == (NAMED.message, 95, "spark/hog")
    assert after(FINDING, replace(NAMED, lost_seconds=20))[1:] == (100, "spark/hog")
