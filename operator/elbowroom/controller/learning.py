"""Adds an ended attempt to its job's history and tuning, in one write."""

import asyncio
import logging
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.analysis.tasks import TaskTable, task_table_if_any
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.conf.parameters import ManifestConf, to_spark_conf
from elbowroom.api.diagnosis import DiagnosisPhase, DiagnosisStatus, RunUsage, SparkDiagnosis
from elbowroom.api.policy import PolicySpec
from elbowroom.api.profile import JobHistory, ProfileStatus
from elbowroom.api.tuning import Objective, TuningState
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.judging import OUTCOMES
from elbowroom.controller.log_reader import OpenLog
from elbowroom.controller.metrics import score_prediction
from elbowroom.errors import InputError
from elbowroom.kube.store import update_profile
from elbowroom.prediction.history import record_run
from elbowroom.scheduling.admission.presets import tuning_objective
from elbowroom.spark.identity import program_of_command
from elbowroom.spark.run import Run
from elbowroom.tuning.cluster.usage import usage_of
from elbowroom.tuning.job.observation import manifest_conf_from_log, observe
from elbowroom.tuning.job.trials import learn

logger = logging.getLogger(__name__)


class Lesson(Struct, frozen=True, kw_only=True):
    diagnosis: SparkDiagnosis
    status: DiagnosisStatus  # With its final phase and findings.
    pods: PodEvidence
    application: Application | None  # As the attempt began.
    slowed_by: list[str] = []
    is_disturbed: bool = False
    is_postponed: bool = False  # Its log will be tried again, and a trial is remembered only once.


class _Learned(NamedTuple):
    profile: ProfileStatus
    status: DiagnosisStatus
    is_new: bool


async def learn_from(
    context: Context, lesson: Lesson, log: OpenLog | None, policy: PolicySpec, now: float
) -> DiagnosisStatus:
    """The status, with the run's usage and the recommendation. Raises InputError."""
    status, namespace, is_new = lesson.status, lesson.diagnosis.metadata.namespace or "", False
    aim = tuning_objective(lesson.application, policy, context.state.nodes.values()) if lesson.application else None

    async def add_run(profile: ProfileStatus) -> ProfileStatus:
        nonlocal status, is_new
        arguments = profile, lesson, aim
        later, status, is_new = await (
            log.call(_learned, *arguments) if log else asyncio.to_thread(_learned, None, *arguments)
        )
        return later

    await update_profile(context.cluster, namespace, lesson.diagnosis.spec.job, add_run, now)
    predicted = status.prediction.estimate if status.prediction else None
    if is_new and predicted and status.actual_seconds is not None and status.phase is DiagnosisPhase.COMPLETED:
        score_prediction(namespace, predicted, status.actual_seconds, disturbed=lesson.is_disturbed)
    return status


def _learned(run: Run | None, profile: ProfileStatus, lesson: Lesson, aim: Objective | None) -> _Learned:
    status = lesson.status
    history: JobHistory = profile
    if run:
        run = replace(run, failed=status.phase is not DiagnosisPhase.COMPLETED)
        history = record_run(
            profile,
            run,
            input_size=lesson.diagnosis.spec.input_size,
            contended=lesson.is_disturbed,
            predicted=status.prediction.estimate if status.prediction else None,
            slowed_by=lesson.slowed_by,
        )
    tuning, usage = _tuned(run, profile.tuning, lesson, aim)
    is_own = tuning and is_same_program(tuning.program, _program_of(run, lesson))
    status = diagnosis_status.update(
        status, usage=usage, recommendation=tuning.recommendation if tuning and is_own else None
    )
    return _Learned(profile.with_history(history).model_copy(update={"tuning": tuning}), status, history is not profile)


def _tuned(
    run: Run | None, tuning: TuningState | None, lesson: Lesson, aim: Objective | None
) -> tuple[TuningState | None, RunUsage | None]:
    """A fault here must not keep the attempt from ending, or the run from being counted."""
    name = lesson.diagnosis.metadata.name
    try:
        work = task_table_if_any(run)
        if not (asked := _asked(run, work, lesson, tuning)):
            return tuning, None
        findings, pods = (
            diagnosis_status.current_findings(lesson.status),
            replace(lesson.pods, outcome=OUTCOMES[lesson.status.phase]),
        )
        seen = observe(
            run,
            findings,
            table=work,
            pods=pods,
            manifest_conf=asked,
            input_size=lesson.diagnosis.spec.input_size,
            identity=name,
        )
        is_own = tuning and is_same_program(tuning.program, asked.program)
        # Only a manifest shows for certain that the program has changed: spark-submit may rewrite a log's file name.
        starts_anew = (run or seen.trial.shortage) and (lesson.application or not tuning)
        if (is_own or starts_anew) and not lesson.is_postponed:
            tuning = learn(tuning, seen, aim or (tuning.aim if tuning else Objective()))
        return tuning, usage_of(run, work, seen, findings, pods)
    except InputError as error:
        logger.info("not tuning by %s: %s", name, error)
    except Exception:
        logger.exception("tuning by %s", name)
    return tuning, None


def _program_of(run: Run | None, lesson: Lesson) -> str | None:
    return (
        lesson.application.manifest_conf.program
        if lesson.application
        else program_of_command(run.command if run else "")
    )


def _asked(run: Run | None, work: TaskTable | None, lesson: Lesson, tuning: TuningState | None) -> ManifestConf | None:
    """Where the application went unseen, its manifest is taken to have been as before."""
    if lesson.application:
        return lesson.application.manifest_conf
    if not run:
        return None
    asked = manifest_conf_from_log(run, work)
    if not tuning:
        return asked
    written, unset, pinned = to_spark_conf(tuning.written), frozenset(tuning.unset), frozenset(tuning.pinned)
    amounts = {name: f"{cores:f}" for name, cores in tuning.cpu_amounts.items()}
    return replace(asked, untuned=written | amounts, unset=unset, pinned=pinned)
