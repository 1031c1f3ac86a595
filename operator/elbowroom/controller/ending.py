"""At an attempt's end: diagnoses the whole run from its event log, and adds it to the job's profile."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from elbowroom.analysis.failures import last_error
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.finding import INTERFERENCE, is_disturbed
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.findings import finding_key, interference_findings
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.analysis.interference.usage import RETENTION_SECONDS, NodeEvidence
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, MovePhase, SparkDiagnosis
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import JobHistory, SparkProfile
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.judging import Evidence, judged
from elbowroom.controller.learning import Lesson, learn_from
from elbowroom.controller.log_process import ProcessLostError, TooSlowError
from elbowroom.controller.own_log import MENDABLE, NoLogError, own_log
from elbowroom.errors import InputError
from elbowroom.kube.store import load
from elbowroom.spark.redaction.redact import redact_run
from elbowroom.spark.run import Run

NOT_LEARNED = "NotLearned"


class Known(msgspec.Struct, frozen=True):
    """What the event log does not say."""

    surroundings: Mapping[str, NodeEvidence]
    pods: PodEvidence
    application: Application | None = None  # As the attempt began.


async def conclude(
    context: Context,
    diagnosis: SparkDiagnosis,
    outcome: DiagnosisPhase | None,
    policy: PolicySpec,
    known: Known,
    now: float,
) -> DiagnosisStatus:
    """`outcome` is None where nobody saw the attempt end: the log then says. Safe to repeat."""
    status = diagnosis_status.with_pod_problem(diagnosis.status, None)
    lesson = Lesson(diagnosis=diagnosis, status=status, pods=known.pods, application=known.application)
    try:
        async with own_log(context, diagnosis, policy, known.pods, known.application) as log:
            history = await history_of(context, diagnosis)
            lesson = await log.call(_diagnosed, lesson, outcome, known.surroundings, history, policy, now)
            try:
                return await learn_from(context, lesson, log, policy, now)
            except (ProcessLostError, TooSlowError):
                raise
            except InputError as error:
                return diagnosis_status.set_condition(
                    lesson.status, diagnosis_status.EVENT_LOG, True, NOT_LEARNED, str(error), now
                )
    except NoLogError as error:
        status = diagnosis_status.set_condition(
            status, diagnosis_status.EVENT_LOG, False, error.reason, str(error), now
        )
        lesson = replace(lesson, is_postponed=error.reason in MENDABLE and outcome is DiagnosisPhase.COMPLETED)
    if status.current_findings:
        status = diagnosis_status.with_interference_condition(status, None, now, final=True)
    status = diagnosis_status.update(status, phase=outcome or DiagnosisPhase.STOPPED)
    status = await asyncio.to_thread(judged, status, Evidence(pods=known.pods))
    with suppress(InputError):  # Its profile cannot be read.
        return await learn_from(context, replace(lesson, status=status, is_disturbed=False), None, policy, now)
    return status


async def history_of(context: Context, diagnosis: SparkDiagnosis) -> JobHistory:
    """A profile that cannot be read must not keep a run from being diagnosed."""
    name = names.profile_name(diagnosis.spec.job)
    with suppress(InputError):
        if profile := await load(context.cluster, SparkProfile, diagnosis.metadata.namespace or "", name):
            return profile.status
    return JobHistory()


def _diagnosed(
    run: Run,
    lesson: Lesson,
    outcome: DiagnosisPhase | None,
    surroundings: Mapping[str, NodeEvidence],
    history: JobHistory,
    policy: PolicySpec,
    now: float,
) -> Lesson:
    redact_run(run, lesson.pods.settings)
    has_failed = last_error.has_failed(run, PodEvidence())
    phase = outcome or (
        DiagnosisPhase.FAILED if has_failed else DiagnosisPhase.COMPLETED if run.complete else DiagnosisPhase.STOPPED
    )
    run, status = replace(run, failed=phase is not DiagnosisPhase.COMPLETED), lesson.status
    slowed = find_slowdowns(run, load_detector(), surroundings, history.habits)
    slowed = [one for one in slowed if _adds_something(one, status, now)]
    found = interference_findings(run, slowed, name_other_namespaces=policy.diagnoses.name_other_namespaces)
    status = diagnosis_status.update(
        diagnosis_status.with_live_findings(status, found.findings, final=True), phase=phase
    )
    status = diagnosis_status.with_interference_condition(status, found.inconclusive, now, final=True)
    if run.complete:
        status = diagnosis_status.update(status, actual_seconds=round(run.seconds, 3))
    # The status holds only the costliest findings, and the log may lack what node statistics showed.
    contended = is_disturbed(found.findings, run.seconds) or is_disturbed(status.current_findings, run.seconds)
    disturbed = contended or any(move.phase is not MovePhase.REFUSED for move in status.moves)
    size = lesson.diagnosis.spec.input_size
    evidence = Evidence(pods=lesson.pods, run=run, interference=found.findings, history=history, input_size=size)
    causes = [one.reason for one in status.current_findings if one.measured and one.reason in INTERFERENCE]
    message = f"the event log was read{f', but {run.partial_reason}' if run.partial_reason else ''}"
    status = diagnosis_status.set_condition(
        judged(status, evidence), diagnosis_status.EVENT_LOG, True, "Read", message, now
    )
    return replace(lesson, status=status, slowed_by=causes, is_disturbed=disturbed)


def _adds_something(slowed: SlowdownInterval, status: DiagnosisStatus, now: float) -> bool:
    if not slowed.around:  # A restart forgets the nodes, and the same spells would be told twice.
        return all(one.reason != slowed.reason for one in status.findings)
    if slowed.is_measured or slowed.ended > now - RETENTION_SECONDS:
        return True
    # It was judged at the time with node statistics, which are gone now.
    held = {condition.type for condition in status.conditions if condition.status == "True"}
    was_found = any((one.reason, one.node) == finding_key(slowed) for one in status.current_findings)
    return was_found or not held >= {diagnosis_status.LIVE_METRICS, diagnosis_status.NODE_STATISTICS}
