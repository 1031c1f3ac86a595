"""Puts every finding about an ended attempt, and the account of its time, into its status."""

import logging
import traceback

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.breakdown.time import break_down
from elbowroom.analysis.comparison.usual import JobBaseline
from elbowroom.analysis.diagnose import Evidence as RunEvidence
from elbowroom.analysis.diagnose import diagnose
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.finding import Diagnosis, Finding
from elbowroom.analysis.tasks import task_table_if_any
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus
from elbowroom.api.profile import JobHistory
from elbowroom.controller import diagnosis_status
from elbowroom.prediction.baseline import job_baseline
from elbowroom.spark.redaction.redact import redact_text
from elbowroom.spark.redaction.secrets import secrets_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable

OUTCOMES = {
    DiagnosisPhase.COMPLETED: AttemptOutcome.COMPLETED,
    DiagnosisPhase.FAILED: AttemptOutcome.FAILED,
    DiagnosisPhase.STOPPED: AttemptOutcome.STOPPED,
}
_LONGEST_NOTE = 500

logger = logging.getLogger(__name__)


class Evidence(Struct, frozen=True, kw_only=True):
    pods: PodEvidence
    run: Run | None = None
    interference: list[Finding] = []
    history: JobHistory | None = None
    input_size: float | None = None


def judged(status: DiagnosisStatus, evidence: Evidence) -> DiagnosisStatus:
    """`status` has its final phase. A log that trips a check must not keep the attempt from ending."""
    try:
        return _judged(status, evidence)
    except Exception as error:  # Its message may repeat the job's text, so it is quoted.
        message = redact_text(f"{type(error).__name__}: {error}", secrets_of_run(evidence.run, evidence.pods.settings))
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("judging the run %s failed: %s\n%s", status.spark_application_id, message, frames)
        status = judged(status, Evidence(pods=evidence.pods)) if evidence.run else status
        return diagnosis_status.update(status, notes=[diagnosis_status.ANALYSIS_FAILED_NOTE])


def _judged(status: DiagnosisStatus, evidence: Evidence) -> DiagnosisStatus:
    run, pods = evidence.run, replace(evidence.pods, outcome=OUTCOMES[status.phase])
    interference = Diagnosis(diagnosis_status.interference_in(status, evidence.interference))
    table = task_table_if_any(run)
    baseline = job_baseline(run, evidence.history, evidence.input_size) if run and evidence.history else JobBaseline()
    found = diagnose(run, RunEvidence(pods=pods, baseline=baseline, interference=interference, table=table))
    status = diagnosis_status.with_final_findings(status, found.findings, has_cause=found.root_cause)
    notes = [printable(f"{one.reason}: {one.message} {one.advice}", _LONGEST_NOTE) for one in found.notes[:1]]
    time = diagnosis_status.time_breakdown(break_down(table)) if table else None
    return diagnosis_status.update(status, notes=notes, time=time)
