"""Resizes for one running attempt's slowed executors: gathers the planner's inputs, applies a plan, and follows up."""

import logging
from collections.abc import Awaitable, Callable, Collection, Sequence

from msgspec.structs import replace

from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.analysis.interference.usage import RETENTION_SECONDS
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod, min_cpu_request, quantity
from elbowroom.api.diagnosis import DiagnosisStatus, Resize, ResizeAction, ResizePhase
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.reasons import PlacementReason
from elbowroom.controller import diagnosis_status, metrics
from elbowroom.controller.context import Context
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.kube.client import TRANSIENT_ERRORS
from elbowroom.scheduling.remediation.outcomes import advance_resize, evaluate_resize, mark_failed
from elbowroom.scheduling.remediation.resize import PodUse, ResizeContext, ResizeDecision
from elbowroom.scheduling.thresholds import MIN_LENDER_SECONDS
from elbowroom.spark.run import Task
from elbowroom.text import printable

logger = logging.getLogger(__name__)


class AttemptResizes:
    def __init__(
        self,
        context: Context,
        monitor: AttemptMonitor,
        diagnosis: str,
        save: Callable[[DiagnosisStatus], Awaitable[object]],
    ) -> None:
        self._context = context
        self._monitor = monitor
        self._diagnosis_name = diagnosis
        self._save = save

    def follow_up(
        self, status: DiagnosisStatus, tasks: Sequence[Task], slowed: Collection[str], now: float
    ) -> DiagnosisStatus:
        """Brings each resize up to date. One that failed or did not help is withdrawn, but an earlier one that
        helped is kept."""
        reconciler, resizes = self._context.resizes, list[Resize]()
        for old in status.resizes:
            pod, resize = self._monitor.executor_pod(old.executor), old
            pod = pod and self._context.pods.get(pod.metadata.name, pod.metadata.namespace)
            if pod and not (pod.metadata.deletion_timestamp or old.restored):
                uid = pod.metadata.uid
                resize = advance_resize(old, reconciler.progress(uid), now, has_lenders=reconciler.has_lenders(uid))
                resize = evaluate_resize(resize, tasks, is_still_slowed=old.executor in slowed, now=now)
                has_help = any(
                    other.executor == old.executor and other.helped and not other.restored for other in resizes
                )
                has_failed = old.is_pending and not (resize.is_pending or resize.helped)
                if has_failed and (not has_help or resize.action is ResizeAction.CAP_NEIGHBOUR):
                    reconciler.withdraw(uid, caps_only=has_help)
                if resize.phase is ResizePhase.RESIZED and uid not in reconciler.active:
                    resize = resize.model_copy(update={"restored": kubernetes_time(now)})
            if resize.phase is not old.phase:
                metrics.RESIZES.labels(resize.action, resize.phase).inc()
            resizes.append(resize)
        return diagnosis_status.update(status, resizes=resizes)

    def context_for(
        self, slowed: SlowdownInterval, pod: Pod, application: Application, starved: Sequence[Pod]
    ) -> ResizeContext:
        """`starved` has the attempt's executors that lack CPU, slowest first. `with_history` adds earlier resizes."""
        context, state, now = self._context, self._context.state, self._context.clock.now()
        node, policy = state.nodes.get(pod.spec.node_name), state.policy(application)
        on_node = context.pods.by_node.get(pod.spec.node_name, ())
        others = [other for other in on_node if other.metadata.uid != pod.metadata.uid]
        requested = sum(other.cpu_request for other in (pod, *others))
        peers = [peer.metadata.uid for peer in starved if peer.metadata.uid != pod.metadata.uid]
        uses = [
            replace(self._use_of(other, application, now), is_starved_peer=other.metadata.uid in peers)
            for other in others
        ]
        cores = (executor.cores for executor in self._monitor.driver.executors if executor.id == slowed.executor)
        return ResizeContext(
            now=now,
            application=application,
            policy=policy.spec.resizes,
            rollout=context.assessor.rollout(application, pod.spec.scheduler_name),
            slowed=slowed,
            pod=pod,
            cores=next(cores, 1),
            free_cpu=round((quantity(node.status.allocatable, "cpu") if node else 0) - requested, 3),
            others=uses,
            quotas=context.resizes.quotas_of(application.namespace),
            helps_another=any(
                change.borrowed or change.is_cap for change in context.resizes.changes_to(pod.metadata.uid)
            ),
            starved_on_node=1 + sum(other.is_starved_peer for other in uses),
            starved_in_attempt=1 + len(peers),
            slower_peers=starved.index(pod) if pod in starved else 0,
        )

    def with_history(self, candidate: ResizeContext, status: DiagnosisStatus) -> ResizeContext:
        """Adds the earlier resizes, including those just made in the same poll."""
        return replace(
            candidate, resizes=status.resizes, cluster_resizes=self._context.remedy_budget.resizes(candidate.now)
        )

    async def apply(
        self, candidate: ResizeContext, decision: ResizeDecision, status: DiagnosisStatus
    ) -> DiagnosisStatus:
        """Makes the decided resize. It is saved first, so that no restart or second controller can exceed a budget."""
        assert decision.plan
        context, namespace = self._context, candidate.application.namespace
        resize = Resize(
            phase=ResizePhase.REQUESTED,
            action=decision.plan.action,
            time=kubernetes_time(candidate.now),
            executor=candidate.slowed.executor,
            node=candidate.pod.spec.node_name,
            cpu_request=decision.plan.request,
            message=printable(decision.message, 200),
        )
        context.remedy_budget.claim(namespace, self._diagnosis_name, resize)
        try:
            await self._save(diagnosis_status.with_resize(status, resize))
        except TRANSIENT_ERRORS:  # Nothing was resized. If the write did succeed, the saved resize counts.
            context.remedy_budget.unclaim(namespace, self._diagnosis_name, resize)
            raise
        if refusal := await context.resizes.apply(candidate.pod, decision.plan.changes):
            resize = mark_failed(resize, ResizePhase.REFUSED, refusal)
            metrics.RESIZES.labels(resize.action, resize.phase).inc()
        logger.info("Resize in attempt %s/%s: %s", namespace, self._diagnosis_name, resize.message)
        return diagnosis_status.with_resize(status, resize)

    def _use_of(self, pod: Pod, slowed: Application, now: float) -> PodUse:
        """A pod takes one role at a time, because two kinds of change could not be restored one without the other."""
        context, metadata = self._context, pod.metadata
        owner, changes = context.resizes.application_of(pod), context.resizes.changes_to(metadata.uid)
        is_foreign = context.covers(metadata.namespace) and not (owner and owner.uid == slowed.uid)
        is_executor = metadata.labels.get(names.SPARK_ROLE) == "executor"
        is_only_lender = metadata.uid not in context.resizes.active and all(change.borrowed for change in changes)
        peak, usage = None, context.usage.of_node(pod.spec.node_name)
        if context.nodes.is_reserve(pod):
            peak = 0.0
        elif usage and owner and is_foreign and is_executor and is_only_lender and self._shares_policy(owner, slowed):
            peak = usage.peak_cores(pod.full_name, now - RETENTION_SECONDS, MIN_LENDER_SECONDS)
        may_be_capped = is_foreign and not changes and metadata.labels.get(names.ALLOW_CPU_CAP) == "true"
        return PodUse(
            pod=pod,
            cores=context.nodes.cores_used_by(pod) or 0,
            peak_cores=peak,
            min_request=0 if peak is None else min_cpu_request(context.state.limit_ranges_of(metadata.namespace)),
            executor_cores=owner.sizing.cores if owner and not isinstance(owner.sizing, str) else 0,
            quotas=context.resizes.quotas_of(metadata.namespace) if may_be_capped or peak is not None else (),
            may_be_capped=may_be_capped,
        )

    def _shares_policy(self, lender: Application, borrower: Application) -> bool:
        state = self._context.state
        is_same = state.policy(lender) is state.policy(borrower) and not lender.user_annotations.ignore
        # In Observe, the plan must still be the one that Steer would make.
        reason = self._context.assessor.rollout(lender).reason
        return is_same and reason in (PlacementReason.STEERED, PlacementReason.OBSERVE)
