"""The functions that run in a worker process. The controller's main process must not import this module.

An error that a task logs and continues after is counted in the controller's metrics.
"""

import logging
import time
import traceback

from msgspec.structs import replace

from elbowroom.analysis.breakdown.time import stage_breakdowns, wall_time
from elbowroom.analysis.comparison.usual import JobBaseline
from elbowroom.analysis.cores import core_utilization
from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.failures import last_error
from elbowroom.analysis.failures.pods import AttemptOutcome, PodEvidence
from elbowroom.analysis.finding import INTERFERENCE, SLOWDOWNS, Diagnosis, Finding, Reason, is_disturbed
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.analysis.interference.findings import finding_key, interference_findings
from elbowroom.analysis.interference.slowdowns import SlowdownInterval, find_slowdowns
from elbowroom.analysis.interference.usage import RETENTION_SECONDS
from elbowroom.analysis.live_run import live_run
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.api.advice import ClusterAdvice
from elbowroom.api.applications.driver_pod import UNKNOWN_SETTINGS, submitted_conf
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.parameters import ManifestConf, to_spark_conf
from elbowroom.api.diagnosis import (
    MAX_STAGES,
    DiagnosisPhase,
    DiagnosisStatus,
    MovePhase,
    RunUsage,
    StageTime,
    TimeBreakdown,
)
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import JobHistory, ProfileStatus
from elbowroom.api.reasons import DiagnosisCondition, EventLogReason
from elbowroom.api.run_source import RunSource
from elbowroom.api.runtime_model import RuntimeModel
from elbowroom.api.tuning import Objective, TuningState
from elbowroom.controller import diagnosis_status
from elbowroom.controller.log_reader import LoadedLog
from elbowroom.controller.worker import AttemptAnalysis, EndedAttempt, ProfileUpdate
from elbowroom.errors import InputError
from elbowroom.kube.usage_records import UsageRecords
from elbowroom.prediction.baseline import job_baseline
from elbowroom.prediction.history import record_run
from elbowroom.prediction.summary import commonest_machine, measured_disk_rate
from elbowroom.scheduling.placement.regression import CohortScores, confirm_regression
from elbowroom.scheduling.right_sizing import has_suffered, record_cpu_use
from elbowroom.spark.identity import program_of_command
from elbowroom.spark.redaction.redact import redact_run, redact_text
from elbowroom.spark.redaction.secrets import secrets_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.tuning.cluster.advice import advice_for
from elbowroom.tuning.cluster.usage import usage_of
from elbowroom.tuning.job.observation import manifest_conf_from_log, observe
from elbowroom.tuning.job.trials import learn

MAX_LISTED_ADVICE = 10
_MAX_NOTE_LENGTH = 500
_NO_INTERFERENCE = Diagnosis([])
_OUTCOMES = {
    DiagnosisPhase.COMPLETED: AttemptOutcome.COMPLETED,
    DiagnosisPhase.FAILED: AttemptOutcome.FAILED,
    DiagnosisPhase.STOPPED: AttemptOutcome.STOPPED,
}

logger = logging.getLogger(__name__)


def analyze_attempt(
    log: LoadedLog, attempt: EndedAttempt, status: DiagnosisStatus, history: JobHistory
) -> AttemptAnalysis:
    """Diagnoses an ended attempt from its event log, its pods and what was found while it ran."""
    run, now = log.run(), attempt.now
    phase = attempt.outcome or _phase_from_log(run)
    run = replace(run, failed=phase is not DiagnosisPhase.COMPLETED)
    slowdowns = find_slowdowns(run, load_detector(), attempt.nodes, history.habits)
    slowdowns = [slowdown for slowdown in slowdowns if _adds_evidence(slowdown, status, now)]
    table = task_table_if_any(run)
    found = interference_findings(
        run,
        slowdowns,
        table=table,
        name_other_namespaces=attempt.policy.diagnoses.name_other_namespaces,
        application_kind=attempt.pods.application_kind,
    )
    status = diagnosis_status.update(
        diagnosis_status.with_live_findings(status, found.findings, final=True), phase=phase
    )
    status = diagnosis_status.with_interference_condition(status, found.inconclusive, now, final=True)
    left = attempt.pods.driver and attempt.pods.driver.left
    if run.complete or left:
        ended = run.ended if run.complete else max(run.ended, left or 0)
        status = diagnosis_status.update(status, actual_seconds=round(ended - run.started, 3))

    status = with_diagnosis(status, attempt.pods, run, found, history, attempt.diagnosis.spec.input_size, table)
    message = f"the event log was read{f', but {run.partial_reason}' if run.partial_reason else ''}"
    status = diagnosis_status.set_condition(
        status, DiagnosisCondition.EVENT_LOG, True, EventLogReason.READ, message, now
    )
    return _analysis(status, run, attempt, found.findings)


def analyze_without_log(attempt: EndedAttempt, status: DiagnosisStatus, history: JobHistory) -> AttemptAnalysis:
    """Diagnoses an ended attempt from its pods and from what its driver reported while it ran."""
    if not (run := _live_run(attempt, status)):
        return AttemptAnalysis(with_diagnosis(status, attempt.pods))
    status = diagnosis_status.update(status, actual_seconds=round(run.seconds, 3))
    status = with_diagnosis(status, attempt.pods, run, _NO_INTERFERENCE, history, attempt.diagnosis.spec.input_size)
    return _analysis(status, run, attempt, [])


def _live_run(attempt: EndedAttempt, status: DiagnosisStatus) -> Run | None:
    run = live_run(
        status.spark_application_id or attempt.diagnosis.spec.submission,
        attempt.live,
        attempt.pods,
        has_failed=status.phase is not DiagnosisPhase.COMPLETED,
        is_client_mode=bool(attempt.application and attempt.application.is_client_mode),
    )
    if run:
        redact_run(run, attempt.pods.settings)
    return run


def _analysis(status: DiagnosisStatus, run: Run, attempt: EndedAttempt, from_log: list[Finding]) -> AttemptAnalysis:
    # The status holds only the costliest findings, and the log may lack what node statistics showed, so check both.
    findings = status.current_findings
    is_contended = is_disturbed(from_log, run.seconds) or is_disturbed(findings, run.seconds)
    was_moved = any(move.phase is not MovePhase.REFUSED for move in status.moves)
    return AttemptAnalysis(
        status,
        slowed_by=[record.reason for record in findings if record.measured and record.reason in INTERFERENCE],
        is_disturbed=is_contended or was_moved or bool(status.resizes),
        disk_rate=measured_disk_rate(run, attempt.nodes),
        machine=commonest_machine(attempt.nodes),
    )


def with_diagnosis(
    status: DiagnosisStatus,
    pods: PodEvidence,
    run: Run | None = None,
    interference: Diagnosis = _NO_INTERFERENCE,
    history: JobHistory | None = None,
    input_size: float | None = None,
    table: TaskTable | None = None,
) -> DiagnosisStatus:
    """Adds all findings and the time breakdown to a status that has its final phase.

    If analysing the run raises, it falls back to the pods alone, because the attempt must still end.
    """
    try:
        from_log = {(finding.reason, finding.node) for finding in interference.findings}
        live_only = (
            finding
            for finding in _findings_of(status)
            if finding.reason in SLOWDOWNS and (finding.reason, finding.node) not in from_log
        )
        table = table or task_table_if_any(run)
        evidence = Evidence(
            pods=replace(pods, outcome=_OUTCOMES[status.phase]),
            baseline=job_baseline(run, history, input_size, table) if run and history else JobBaseline(),
            interference=Diagnosis([*interference.findings, *live_only], task_losses=interference.task_losses),
            table=table,
        )
        # Only an event log has failed tasks and their errors.
        found = diagnose(run if run and run.source is RunSource.EVENT_LOG else None, evidence)
        return diagnosis_status.update(
            diagnosis_status.with_final_findings(status, found.findings, has_cause=found.root_cause),
            notes=[
                printable(f"{note.reason}: {note.message} {note.advice}", _MAX_NOTE_LENGTH) for note in found.notes[:1]
            ],
            time=_time_breakdown(evidence.table) if evidence.table else run and _time_with_executors(run),
        )
    except Exception as error:  # Its message may repeat the job's own text, so it is redacted.
        message = redact_text(f"{type(error).__name__}: {error}", secrets_of_run(run, pods.settings))
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Failed to diagnose the run %s: %s\n%s", status.spark_application_id, message, frames)
        status = with_diagnosis(status, pods) if run else status
        return diagnosis_status.update(status, notes=[diagnosis_status.ANALYSIS_FAILED_NOTE])


def add_to_profile(
    log: LoadedLog | None,
    attempt: EndedAttempt,
    analysis: AttemptAnalysis,
    profile: ProfileStatus,
    objective: Objective | None,
) -> ProfileUpdate:
    """Adds the run to its job's history and to its tuning trials."""
    status = analysis.status
    run = replace(log.run(), failed=status.phase is not DiagnosisPhase.COMPLETED) if log else None
    timed, application = run or _live_run(attempt, status), attempt.application
    if not run and timed and not timed.executors:  # They may have come and gone while no controller ran.
        timed = None
    history: JobHistory = profile
    table = task_table_if_any(timed)
    if timed and not (application and application.is_server):
        history = record_run(
            profile,
            timed,
            input_size=attempt.diagnosis.spec.input_size,
            contended=analysis.is_disturbed,
            findings=status.current_findings,
            predicted=status.prediction.estimate if status.prediction else None,
            slowed_by=analysis.slowed_by,
            disk_rate=analysis.disk_rate,
            machine=analysis.machine,
            peers=attempt.peers,
            table=table,
        )
    tuning, usage = profile.tuning, None
    try:  # A failure to tune must not keep the attempt from ending, or the run from being counted.
        tuning, usage = _tune(run, timed, table, attempt, analysis, tuning, objective, history.model)
    except InputError as error:
        logger.info("Attempt %s is not used for tuning: %s", attempt.diagnosis.metadata.name, error)
    except Exception:
        logger.exception("Failed to tune from attempt %s", attempt.diagnosis.metadata.name)
    program = application.manifest_conf.program if application else program_of_command(run.command if run else "")
    recommendation = tuning.recommendation if tuning and is_same_program(tuning.program, program) else None
    status = diagnosis_status.update(status, usage=usage, recommendation=recommendation)
    cpu_use = profile.cpu_use
    if measured := attempt.cpu_use:
        measured = replace(measured, was_starved=has_suffered(status))
        cpu_use = record_cpu_use(cpu_use, measured, attempt.diagnosis.metadata.name)
    learned: dict[str, object] = {"tuning": tuning, "cpu_use": cpu_use}
    if application and application.entry_point and history.model:
        learned["entry_point"] = application.entry_point
    if application and application.is_plain_pod and (environment := attempt.live.environment):
        learned["submitted_conf"] = submitted_conf(application, environment.settings)
    updated = profile.with_history(history).model_copy(update=learned)
    return ProfileUpdate(updated, status, is_new_run=history.run_count > profile.run_count)


def compute_advice(records: UsageRecords, name: str, policy: PolicySpec) -> tuple[ClusterAdvice, float]:
    """Returns a policy's advice and the seconds that it took, which leave out any wait for the worker."""
    started = time.monotonic()
    advice = advice_for(records.workload(name), policy.advice)
    return advice.truncated(MAX_LISTED_ADVICE), time.monotonic() - started


def check_steering(scores: CohortScores) -> str | None:
    return confirm_regression(scores)


def _phase_from_log(run: Run) -> DiagnosisPhase:
    if last_error.has_failed(run, PodEvidence()):
        return DiagnosisPhase.FAILED
    return DiagnosisPhase.COMPLETED if run.complete else DiagnosisPhase.STOPPED


def _adds_evidence(slowdown: SlowdownInterval, status: DiagnosisStatus, now: float) -> bool:
    """Whether a slowdown found in the event log should be reported, given what was found while the attempt ran."""
    if not slowdown.node_evidence:  # A restarted controller has lost the executors' nodes, and would report it twice.
        return all(finding.reason != slowdown.reason for finding in status.findings)
    if slowdown.is_measured or slowdown.ended > now - RETENTION_SECONDS:
        return True
    # Its node statistics have expired. If they were there at the time, the verdict from then stands.
    true_conditions = {condition.type for condition in status.conditions if condition.status == "True"}
    was_monitored = true_conditions >= {DiagnosisCondition.LIVE_METRICS, DiagnosisCondition.NODE_STATISTICS}
    was_found = any((finding.reason, finding.node) == finding_key(slowdown) for finding in status.current_findings)
    return was_found or not was_monitored


def _findings_of(status: DiagnosisStatus) -> list[Finding]:
    """The status's current findings, converted back from their stored form."""
    fields, reasons = set(Finding.__struct_fields__) - {"reason"}, {str(reason): reason for reason in Reason}
    return [
        Finding(reason=reasons[record.reason], **record.model_dump(include=fields, by_alias=False, exclude_none=True))
        for record in status.current_findings
        if record.reason in reasons
    ]


def _time_breakdown(table: TaskTable) -> TimeBreakdown:
    wall, longest = wall_time(table), sorted(stage_breakdowns(table), key=lambda stage: -stage.seconds)[:MAX_STAGES]
    return TimeBreakdown(
        source=None if table.run.source is RunSource.EVENT_LOG else table.run.source,
        tasks=wall.tasks,
        waiting_for_executors=wall.waiting_for_executors,
        scheduling=wall.scheduling,
        driver_only=wall.driver_only,
        core_utilization=core_utilization(table.run),
        stages=[
            StageTime(
                id=stage.id, name=printable(stage.description, 100), seconds=stage.seconds, bottleneck=stage.bottleneck
            )
            for stage in longest
        ],
    )


def _time_with_executors(run: Run) -> TimeBreakdown | None:
    """The breakdown of a run that is known only from its pods."""
    if run.source is not RunSource.PODS:
        return None
    busy = sum((stage.completed or 0) - (stage.submitted or 0) for stage in run.stages)
    waiting = sum((stage.submitted or 0) - run.started for stage in run.stages)
    return TimeBreakdown(
        source=run.source,
        tasks=round(busy, 3),
        waiting_for_executors=round(waiting, 3),
        scheduling=0,
        driver_only=round(max(run.seconds - busy - waiting, 0), 3),
    )


def _tune(
    run: Run | None,
    timed: Run | None,
    timed_table: TaskTable | None,
    attempt: EndedAttempt,
    analysis: AttemptAnalysis,
    tuning: TuningState | None,
    objective: Objective | None,
    model: RuntimeModel | None,
) -> tuple[TuningState | None, RunUsage | None]:
    """Adds the run to the job's tuning trials, and measures the resources that it used.

    `timed` stands in for a missing log only in the usage. It shows no barrier stage, query plan or memory peak, so the
    tuner could not tell what is safe to take away.
    """
    table, application = timed_table if run else None, attempt.application
    has_settings = not (application and application.sizing == UNKNOWN_SETTINGS)
    conf = (
        _manifest_conf(run, table, attempt, tuning) if has_settings else timed and manifest_conf_from_log(timed, None)
    )
    if not conf:
        return tuning, None
    findings, pods = _findings_of(analysis.status), replace(attempt.pods, outcome=_OUTCOMES[analysis.status.phase])
    observation = observe(
        run,
        findings,
        table=table,
        pods=pods,
        manifest_conf=conf,
        input_size=attempt.diagnosis.spec.input_size,
        identity=attempt.diagnosis.metadata.name,
    )
    is_same = tuning and is_same_program(tuning.program, conf.program)
    # Only a manifest shows for certain that the program has changed: spark-submit may rewrite a log's file name.
    may_start_over = (run or observation.trial.shortage) and (attempt.application or not tuning)
    if (is_same or may_start_over) and has_settings and not analysis.defers_tuning:
        tuning = learn(tuning, observation, objective or (tuning.aim if tuning else Objective()), model)
    return tuning, usage_of(timed, timed_table, observation, findings, pods)


def _manifest_conf(
    run: Run | None, table: TaskTable | None, attempt: EndedAttempt, tuning: TuningState | None
) -> ManifestConf | None:
    """What the manifest asked for. If the controller never saw it, it is assumed unchanged since the last run."""
    if attempt.application:
        return attempt.application.manifest_conf
    if not run:
        return None
    conf = manifest_conf_from_log(run, table)
    if not tuning:
        return conf
    cpu = {name: f"{cores:f}" for name, cores in tuning.cpu_amounts.items()}
    untuned = to_spark_conf(tuning.written) | cpu
    return replace(conf, untuned=untuned, unset=frozenset(tuning.unset), pinned=frozenset(tuning.pinned))
