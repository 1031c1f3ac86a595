"""Goes back to completed runs that could not be learned, in case their store or their profile has been mended."""

import asyncio
import logging
import time

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisDigest, DiagnosisPhase, SparkDiagnosis, diagnosis_name
from elbowroom.api.policy import DEFAULT_POLICY
from elbowroom.controller import diagnosis_status
from elbowroom.controller.context import Context
from elbowroom.controller.ending import NOT_LEARNED, Known, conclude
from elbowroom.controller.events import DiagnosisPublisher
from elbowroom.controller.own_log import MENDABLE
from elbowroom.errors import InputError
from elbowroom.kube import store
from elbowroom.kube.client import TRANSIENT_ERRORS

PATIENCE_SECONDS = 86400
ROUND_POLLS = 12
_MENDABLE = (*MENDABLE, NOT_LEARNED)

logger = logging.getLogger(__name__)


def is_due(diagnosis: DiagnosisDigest, last_try: float, now: float) -> bool:
    """Each time that it has become half as old again."""
    status = diagnosis.status
    if not (status.ended and status.phase is DiagnosisPhase.COMPLETED and status.event_log in _MENDABLE):
        return False
    age = now - status.ended.timestamp()
    return age < PATIENCE_SECONDS and now - last_try > age / 3


async def keep_catching_up(context: Context) -> None:
    tries: dict[str | None, float] = {}  # By uid.
    while True:
        await asyncio.sleep(ROUND_POLLS * context.poll_seconds)
        now = time.time()
        tries = {uid: tried for uid, tried in tries.items() if now - tried < PATIENCE_SECONDS}
        for digest in [one for one in context.diagnoses.values() if is_due(one, tries.get(one.metadata.uid, 0), now)]:
            tries[digest.metadata.uid], namespace = time.time(), digest.metadata.namespace or ""
            try:
                if context.covers(namespace):
                    await _catch_up(context, namespace, digest.metadata.name)
            except (*TRANSIENT_ERRORS, InputError) as error:
                logger.warning("catching up on %s/%s: %r", namespace, digest.metadata.name, error)
            except Exception:
                logger.exception("catching up on %s/%s", namespace, digest.metadata.name)


async def _catch_up(context: Context, namespace: str, name: str) -> None:
    if not (diagnosis := await store.load(context.cluster, SparkDiagnosis, namespace, name)):
        return
    application, now = context.state.applications.get(diagnosis.spec.application, namespace), time.time()
    if application and diagnosis_name(application.name, application.uid, application.submission) != name:
        application = None
    policy = context.state.policies.get(diagnosis.status.policy or "") or DEFAULT_POLICY
    profile = context.state.profiles.get(names.profile_name(diagnosis.spec.job), namespace)
    ended, updated = diagnosis.status.ended, profile.updated if profile else None
    is_outdated = ended and updated and updated > ended  # A later run's manifest is what tuning goes by.
    known = Known({}, PodEvidence(), None if is_outdated else application)
    status = await conclude(context, diagnosis, DiagnosisPhase.COMPLETED, policy.spec, known, now)
    if any((one.type, one.reason) == (diagnosis_status.EVENT_LOG, "Read") for one in status.conditions):
        status = diagnosis_status.merge_retried(diagnosis.status, diagnosis_status.close_findings(status))
        diagnosis = await store.save(context.cluster, diagnosis.model_copy(update={"status": status}))
        if application:
            await DiagnosisPublisher(context.state, context.poll_seconds).announce(
                application, diagnosis, now, is_current=True
            )
