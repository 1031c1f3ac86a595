"""Reconciles SparkDiagnoses: resumes unfinished ones, retries event logs that failed, and deletes expired ones."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto

from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisPhase, SparkDiagnosis, diagnosis_name
from elbowroom.api.diagnosis_digest import DiagnosisDigest
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.api.reasons import DiagnosisCondition, EventLogReason
from elbowroom.controller import diagnosis_status
from elbowroom.controller.application_controller import ApplicationReconciler
from elbowroom.controller.completion import RECOVERABLE_REASONS, complete
from elbowroom.controller.context import Context
from elbowroom.controller.events import DiagnosisPublisher
from elbowroom.controller.worker import EndedAttempt
from elbowroom.controller.workqueue import RESYNC_POLLS, WorkQueue, run_periodically
from elbowroom.kube import store
from elbowroom.kube.client import resource_path
from elbowroom.kube.informer import Key
from elbowroom.kube.retry import Backoff, suppress_errors
from elbowroom.kube.serving import run_until_first_exits
from elbowroom.scheduling.remediation.outcomes import failures_after_moves
from elbowroom.units import parse_duration

MAX_DIAGNOSES = 20_000
LOG_RETRY_WINDOW_SECONDS = 24 * 3600


class DiagnosisLifecycle(Enum):
    UNFINISHED = auto()  # It needs an AttemptReconciler.
    AWAITING_LOG = auto()  # The run completed, but its log store or its profile failed, and may since have been fixed.
    RETAINED = auto()
    EXPIRED = auto()


def diagnosis_lifecycle(diagnosis: DiagnosisDigest, now: float, *, is_expired: bool) -> DiagnosisLifecycle:
    status = diagnosis.status
    if not status.phase.is_final:
        return DiagnosisLifecycle.UNFINISHED
    if is_expired:
        return DiagnosisLifecycle.EXPIRED
    is_recoverable = status.event_log in (*RECOVERABLE_REASONS, EventLogReason.NOT_LEARNED)
    is_recent = status.ended and now - status.ended.timestamp() < LOG_RETRY_WINDOW_SECONDS
    if status.phase is DiagnosisPhase.COMPLETED and is_recoverable and is_recent:
        return DiagnosisLifecycle.AWAITING_LOG
    return DiagnosisLifecycle.RETAINED


def expired_diagnoses(
    diagnoses: Iterable[DiagnosisDigest], policies: Mapping[str, SparkPolicy], now: float, limit: int = MAX_DIAGNOSES
) -> list[DiagnosisDigest]:
    """The diagnoses past their policy's retention, and the oldest of any beyond `limit`.

    One that has not ended never expires. Nor does the record of a failure that keeps a job from being moved again.
    """
    diagnoses = list(diagnoses)
    protected = {(namespace, name) for (namespace, _), name in failures_after_moves(diagnoses).items()}
    ended = [
        (diagnosis.status.ended.timestamp(), diagnosis)
        for diagnosis in diagnoses
        if diagnosis.status.ended and (diagnosis.metadata.namespace, diagnosis.metadata.name) not in protected
    ]
    ended.sort(key=lambda pair: pair[0])

    def retention(diagnosis: DiagnosisDigest) -> float:
        return parse_duration(policies.get(diagnosis.status.policy or "", DEFAULT_POLICY).spec.diagnoses.retention)

    surplus = len(diagnoses) - limit
    return [
        diagnosis for rank, (time, diagnosis) in enumerate(ended) if rank < surplus or now - time > retention(diagnosis)
    ]


class DiagnosisReconciler:
    def __init__(self, context: Context, applications: ApplicationReconciler) -> None:
        self._context = context
        self._applications = applications
        self._queue = WorkQueue("diagnosis", self.reconcile, context.clock)
        # Reading a log can take minutes, so retries have a queue of their own.
        self._log_queue = WorkQueue("event_log", self.retry_log, context.clock, workers=1)
        self._log_backoffs: dict[Key, Backoff] = {}
        self._expired: set[Key] = set()

    async def run(self) -> None:
        context = self._context
        context.diagnoses.add_listener(lambda diagnosis, _: self._queue.add(_key(diagnosis)))
        resync = run_periodically("diagnosis", self.resync, context.clock, lambda: RESYNC_POLLS * context.poll_seconds)
        await run_until_first_exits(self._queue.run(), self._log_queue.run(), resync)

    async def resync(self) -> None:
        """Works out which diagnoses have expired, and enqueues every one that needs work."""
        context, now = self._context, self._context.clock.now()
        covered = {_key(digest): digest for digest in context.diagnoses.values() if context.covers(_key(digest)[0])}
        policies = {policy.metadata.name: policy for policy in context.state.policies.values()}
        self._expired = set(map(_key, expired_diagnoses(covered.values(), policies, now)))
        previous, self._log_backoffs = self._log_backoffs, {}
        for key, diagnosis in covered.items():
            lifecycle = diagnosis_lifecycle(diagnosis, now, is_expired=key in self._expired)
            if lifecycle is DiagnosisLifecycle.AWAITING_LOG:
                backoff = self._log_backoffs[key] = previous.get(key) or self._new_log_backoff()
                if backoff.is_due(now):
                    backoff.postpone(now)
                    self._log_queue.add(key)
            elif lifecycle is not DiagnosisLifecycle.RETAINED:
                self._queue.add(key)

    async def reconcile(self, key: Key) -> None:
        context, (namespace, name) = self._context, key
        if not (context.covers(namespace) and (diagnosis := context.diagnoses.get(name, namespace))):
            self._expired.discard(key)
            return
        lifecycle = diagnosis_lifecycle(diagnosis, context.clock.now(), is_expired=key in self._expired)
        if lifecycle is DiagnosisLifecycle.UNFINISHED:
            await self._applications.resume(key, diagnosis)
        elif lifecycle is DiagnosisLifecycle.EXPIRED:
            await store.delete(context.cluster, resource_path(names.SPARK_DIAGNOSIS, namespace, name))

    async def retry_log(self, key: Key) -> None:
        """Completes an attempt again, and amends its diagnosis if the event log can be read and recorded this time."""
        with suppress_errors(
            "event_log", f"retry the event log of {'/'.join(key)}"
        ):  # `resync` schedules the next try.
            if diagnosis := await store.load(self._context.cluster, SparkDiagnosis, *key):
                await self._complete_again(diagnosis, key[0])

    async def _complete_again(self, diagnosis: SparkDiagnosis, namespace: str) -> None:
        context, state, now = self._context, self._context.state, self._context.clock.now()
        application = state.applications.get(diagnosis.spec.application, namespace)
        if application and diagnosis.metadata.name != diagnosis_name(
            application.name, application.uid, application.submission
        ):
            application = None
        profile = state.profiles.get(names.profile_name(diagnosis.spec.job), namespace)
        ended, updated = diagnosis.status.ended, profile.updated if profile else None
        has_later_run = ended and updated and updated > ended  # Then tuning must keep to that run's manifest.
        attempt = EndedAttempt(
            diagnosis=diagnosis,
            outcome=DiagnosisPhase.COMPLETED,
            policy=(state.policies.get(diagnosis.status.policy or "") or DEFAULT_POLICY).spec,
            application=None if has_later_run else application,
            pods=PodEvidence(),
            nodes={},
            now=now,
        )
        status = await complete(context, attempt)
        event_log = diagnosis_status.find_condition(status, DiagnosisCondition.EVENT_LOG)
        if event_log and event_log.reason == EventLogReason.READ:
            status = diagnosis_status.merge_retried(diagnosis.status, diagnosis_status.close_findings(status))
            diagnosis = await store.save(context.cluster, diagnosis.model_copy(update={"status": status}))
            if application:
                publisher = DiagnosisPublisher(state, context.poll_seconds, context.disabled)
                await publisher.publish(application, diagnosis, now, is_current=True)

    def _new_log_backoff(self) -> Backoff:
        interval = RESYNC_POLLS * self._context.poll_seconds
        return Backoff(initial=interval / 2, maximum=LOG_RETRY_WINDOW_SECONDS / 3, factor=1.5)


def _key(diagnosis: DiagnosisDigest) -> Key:
    return diagnosis.metadata.namespace or "", diagnosis.metadata.name
