from elbowroom.analysis.failures.pods import ContainerExit, PodEvidence
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, SparkDiagnosis
from elbowroom.controller import diagnosis_status, worker_tasks
from elbowroom.controller.events import annotation_text, events_for
from elbowroom.controller.worker_tasks import with_diagnosis
from elbowroom.spark.run import TaskFailure
from tests.unit.analysis.failures.builders import failed_driver, failing, losing_an_executor

CONTENTION = Finding(
    reason=Reason.CPU_CONTENTION, executors=["2"], stages=[0], lost_seconds=500, message="m.", advice="a.", node="a"
)


def test_the_cause_comes_first_and_every_finding_is_reported_with_its_advice():
    run = failing(losing_an_executor("worker lost"), TaskFailure("ExceptionFailure", "ValueError: bad row"))
    status = diagnosis_status.with_live_findings(DiagnosisStatus(phase=DiagnosisPhase.FAILED), [CONTENTION], final=True)
    status = with_diagnosis(status, PodEvidence(), run)
    assert [(one.reason, one.fatal) for one in status.findings] == [
        ("UserException", True),
        ("CPUContention", None),
        ("NodeLost", None),
    ]
    assert (status.summary.cause, status.summary.lost) == ("UserException", "1m35s")
    assert with_diagnosis(status, PodEvidence(), run) == status
    spec = {"application": "a", "applicationUid": "u", "submission": "s", "job": "j"}
    text = " ".join(annotation_text(SparkDiagnosis(metadata={"name": "d"}, spec=spec, status=status)).split())
    told = [f"{one.message} {one.advice}" for one in status.findings]
    assert text.startswith(" ".join(f"{one.reason}: {said}" for one, said in zip(status.findings, told, strict=True)))
    assert "Time: 1m30s in tasks, 5s waiting for executors. Core utilisation: 100%. Longest stage: 0 (1m35s" in text
    assert [event.message for event in events_for(status)] == told


def test_a_log_that_breaks_the_analysis_leaves_what_the_pods_say(monkeypatch):
    monkeypatch.setattr(worker_tasks, "wall_time", lambda _: 1 / 0)
    pods, run = failed_driver(exit=ContainerExit(137, "OOMKilled")), losing_an_executor("worker lost")
    status = with_diagnosis(DiagnosisStatus(phase=DiagnosisPhase.FAILED), pods, run)
    assert ([one.reason for one in status.findings], status.notes) == (
        ["OutOfMemory"],
        [diagnosis_status.ANALYSIS_FAILED_NOTE],
    )
