from elbowroom.controller.judging import judged
from msgspec.structs import replace

from elbowroom.analysis.diagnose import Evidence
from elbowroom.analysis.failures.pods import ContainerExit, PodEvidence
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, SparkDiagnosis
from elbowroom.controller import diagnosis_status, judging
from elbowroom.controller.events import annotation_text, events_for
from elbowroom.spark.run import TaskFailure
from tests.unit.analysis.failures.builders import failed_driver, failing, losing_an_executor

CONTENTION = Finding(
    reason=Reason.CPU_CONTENTION, executors=["2"], stages=[0], lost_seconds=500, message="m.", advice="a.", node="a"
)
STUCK = replace(CONTENTION, reason=Reason.UNSCHEDULABLE, node=None, lost_seconds=30)


def test_the_cause_comes_first_and_every_finding_is_told_with_its_advice():
    run = failing(losing_an_executor("worker lost"), TaskFailure("ExceptionFailure", "ValueError: bad row"))
    status = diagnosis_status.with_live_findings(DiagnosisStatus(phase=DiagnosisPhase.FAILED), [CONTENTION], final=True)
    status = judged(status, Evidence(pods=PodEvidence(), run=run))
    assert [(one.reason, one.fatal) for one in status.findings] == [
        ("UserException", True),
        ("CPUContention", None),
        ("NodeLost", None),
    ]
    assert (status.summary.cause, status.summary.lost) == ("UserException", "1m35s")
    assert judged(status, Evidence(pods=PodEvidence(), run=run)) == status
    spec = {"application": "a", "applicationUid": "u", "submission": "s", "job": "j"}
    text = " ".join(annotation_text(SparkDiagnosis(metadata={"name": "d"}, spec=spec, status=status)).split())
    told = [f"{one.message} {one.advice}" for one in status.findings]
    assert text.startswith(" ".join(f"{one.reason}: {said}" for one, said in zip(status.findings, told, strict=True)))
    assert "Time: 1m30s in tasks, 5s waiting for executors. Longest stage: 0 (1m35s, bound by CPU)." in text
    assert [notice.message for notice in events_for(status)] == told


def test_a_log_that_trips_a_check_leaves_what_the_pods_say(monkeypatch):
    monkeypatch.setattr(judging, "account_of", lambda _: 1 / 0)
    evidence = Evidence(pods=failed_driver(exit=ContainerExit(137, "OOMKilled")), run=losing_an_executor("worker lost"))
    status = judged(DiagnosisStatus(phase=DiagnosisPhase.FAILED), evidence)
    assert ([one.reason for one in status.findings], status.notes) == (
        ["OutOfMemory"],
        [diagnosis_status.ANALYSIS_FAILED_NOTE],
    )


def test_being_stuck_is_rewritten_seldom_told_again_within_the_hour_and_goes_when_it_ends():
    statuses = [DiagnosisStatus()]
    for seconds in range(30, 6 * 3600, 5):
        statuses.append(diagnosis_status.with_pod_problem(statuses[-1], replace(STUCK, lost_seconds=seconds)))
    assert len({status.findings[0].lost_seconds for status in statuses[1:]}) < 40
    assert len({notice.key for status in statuses for notice in events_for(status)}) == 12
    assert diagnosis_status.with_pod_problem(statuses[-1], None).findings == []
