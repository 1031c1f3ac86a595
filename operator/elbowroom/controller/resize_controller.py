"""Reconciles the resizes that are in effect: applies new ones, and restores those that are no longer wanted."""

import asyncio
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from elbowroom.analysis.interference.usage import WHOLE_NODE
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Pod, ResizeState, ResourceQuota, quantity
from elbowroom.api.resizes import MAX_ACTIVE_RESIZES, ActiveResize, ContainerResize
from elbowroom.controller.node_usage import UsageCollector
from elbowroom.controller.workqueue import WorkQueue, run_periodically
from elbowroom.kube import resizer
from elbowroom.kube.client import ApiError
from elbowroom.kube.clock import Clock
from elbowroom.kube.informer import Informer
from elbowroom.kube.pods import PodInformer
from elbowroom.kube.retry import suppress_errors
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.remediation.resize import QUOTA_REQUESTS, PodUse, quota_room
from elbowroom.scheduling.remediation.restoration import RecentUse, lender_resources, rebased, why_restore, with_changes

_STATES_BY_SEVERITY = (ResizeState.DONE, ResizeState.IN_PROGRESS, ResizeState.DEFERRED, ResizeState.INFEASIBLE)

logger = logging.getLogger(__name__)


class ResizeReconciler:
    """Executors are identified by their pod's uid."""

    def __init__(
        self,
        state: ClusterState,
        pods: PodInformer,
        quotas: Informer[ResourceQuota],
        usage: UsageCollector,
        clock: Clock,
    ) -> None:
        self.active: dict[str, ActiveResize] = {}
        self._state = state
        self._pods = pods
        self._quotas = quotas
        self._usage = usage
        self._clock = clock
        self._unwanted: set[str] = set()  # Their restoration has begun, or was asked for.
        self._unwanted_caps: set[str] = set()
        self._lock = asyncio.Lock()
        self._queue = WorkQueue[str]("resize", self._reconcile, clock)
        pods.add_listener(self._on_pod)

    async def load(self, retry_seconds: float) -> None:
        """Takes over what an earlier leader left, waiting for the API server if need be. It must be called first."""
        while True:
            with suppress_errors("resize", "read the resizes that are in effect"):
                self.active = await resizer.load_active(self._state.cluster, self._state.own_namespace)
                return
            await self._clock.sleep(retry_seconds)

    async def run(self, poll_seconds: float) -> None:
        async def resync() -> None:
            for executor in self.active:
                self._queue.add(executor)

        await asyncio.gather(self._queue.run(), run_periodically("resize", resync, self._clock, lambda: poll_seconds))

    async def apply(self, executor: Pod, changes: Sequence[ContainerResize]) -> str | None:
        """Records the changes and then makes them. Returns the reason if that is refused."""
        metadata, node = executor.metadata, self._state.nodes.get(executor.spec.node_name)
        async with self._lock:
            if len(self.active) >= MAX_ACTIVE_RESIZES:
                return f"the cluster already has {MAX_ACTIVE_RESIZES} resized executors"
            changes = [await self._rebased(change) for change in changes]
            entry = ActiveResize(
                namespace=metadata.namespace,
                pod=metadata.name,
                node=executor.spec.node_name,
                node_cores=quantity(node.status.capacity, "cpu") if node else 0,
                time=self._clock.now(),
                changes=changes,
            )
            earlier = self.active
            await self._save(with_changes(earlier, metadata.uid, entry))
            for change in changes:
                try:
                    wanted = lender_resources(self.active, change) if change.borrowed else change.after
                    await resizer.resize(self._state.cluster, change, wanted)
                except ApiError as error:
                    if error.status >= 500:
                        raise  # The change may still have been made. The pod's state will show it.
                    if change is changes[0]:  # Without a lender's part, the kubelet defers the executor's.
                        await self._save(earlier)
                        return error.message if change.namespace == metadata.namespace else f"HTTP {error.status}"
        return None

    def withdraw(self, executor: str, *, caps_only: bool = False) -> None:
        """Has the executor's changes restored."""
        if executor in self.active:
            (self._unwanted_caps if caps_only else self._unwanted).add(executor)
            self._queue.add(executor)

    def repay(self, lender: Pod) -> None:
        """Withdraws every resize that borrows from this pod."""
        for executor, entry in self.active.items():
            if any(change.borrowed and change.uid == lender.metadata.uid for change in entry.changes):
                self.withdraw(executor)

    def has_lenders(self, executor: str) -> bool:
        return executor in self.active and any(change.borrowed for change in self.active[executor].changes)

    def progress(self, executor: str) -> ResizeState:
        """How far the kubelet has come with an executor's changes, apart from those to lenders."""
        states = [] if executor in self.active else [ResizeState.IN_PROGRESS]
        for change in self.active[executor].changes if executor in self.active else ():
            pod = self._pods.get(change.pod, change.namespace)
            if pod and not change.borrowed and (current := change.current(pod)):
                is_seen = current == change.after and pod.status.resize_state in _STATES_BY_SEVERITY
                states.append(pod.status.resize_state if is_seen else ResizeState.IN_PROGRESS)
        return max(states, key=_STATES_BY_SEVERITY.index, default=ResizeState.DONE)

    def changes_to(self, pod_uid: str) -> list[ContainerResize]:
        changes = (change for entry in self.active.values() for change in entry.changes)
        return [change for change in changes if change.uid == pod_uid]

    def quotas_of(self, namespace: str) -> list[ResourceQuota]:
        return [quota for quota in self._quotas.values() if quota.metadata.namespace == namespace]

    def application_of(self, pod: Pod) -> Application | None:
        return self._state.applications.of_pod(pod.metadata.namespace, pod.metadata.labels)

    async def _rebased(self, change: ContainerResize) -> ContainerResize:
        """A pod's first change records what it gets back, and the plan may have seen it before a restoration."""
        if self.changes_to(change.uid):
            return change
        current = await resizer.read_resources(self._state.cluster, change)
        return rebased(change, current) if current else change

    def _on_pod(self, pod: Pod, is_deleted: bool) -> None:
        """Repays lenders as their borrower ends, before the scheduler can give its room to a pending pod."""
        if (is_deleted or pod.metadata.deletion_timestamp) and self.has_lenders(pod.metadata.uid):
            self.withdraw(pod.metadata.uid)

    async def _reconcile(self, executor: str) -> None:
        async with self._lock:  # An `apply` that is refused takes its entry back.
            if not (entry := self.active.get(executor)):
                return
            with suppress_errors("resize", f"restore the resizes for pod {entry.namespace}/{entry.pod}"):
                if reason := self._why_restore(executor, entry):
                    await self._restore(executor)
                    logger.info("Restored the resizes for pod %s/%s: %s", entry.namespace, entry.pod, reason)
                elif executor in self._unwanted_caps:
                    await self._lift_caps(executor)

    def _why_restore(self, executor: str, entry: ActiveResize) -> str | None:
        pod = self._pods.get(entry.pod, entry.namespace)
        if not (pod and pod.metadata.uid == executor and (application := self.application_of(pod))):
            return "the executor has ended"
        if executor in self._unwanted or (pod.metadata.deletion_timestamp and self.has_lenders(executor)):
            return "they are no longer wanted"
        policy = self._state.policy(application)
        rollout = decide_rollout(application, policy, self._state.is_paused, pod.spec.scheduler_name)
        if not (rollout.is_steered and policy.spec.resizes.enabled):
            return "the policy no longer allows them"
        if any(change.is_cap for change in entry.changes) and not policy.spec.resizes.cap_neighbours:
            return "the policy no longer allows a cap"
        if any(self._exhausts_quota(change) for change in entry.changes if change.uid == executor):
            return "the namespace's quota is needed for new pods"
        return why_restore(executor, entry, self._recent_use(pod, entry), self._clock.now())

    def _exhausts_quota(self, change: ContainerResize) -> bool:
        quotas, before, after = self.quotas_of(change.namespace), change.before, change.after
        if after.request > before.request and quota_room(quotas, QUOTA_REQUESTS, before.request, 0) < 0:
            return True
        return after.ceiling > before.ceiling and quota_room(quotas, ["limits.cpu"], before.ceiling, 0) < 0

    def _recent_use(self, executor: Pod, entry: ActiveResize) -> RecentUse | None:
        self._usage.request(entry.node)
        if not (usage := self._usage.of_node(entry.node)):
            return None
        since = max(self._clock.now() - thresholds.IDLE_RESIZE_SECONDS, entry.time)
        pods = {pod.metadata.uid: pod for pod in self._pods.by_node.get(entry.node, ())}
        peaks = {uid: peak for uid, pod in pods.items() if (peak := usage.peak_cores(pod.full_name, since)) is not None}
        others = (PodUse(pod=pods[uid], cores=peak) for uid, peak in peaks.items() if uid != executor.metadata.uid)
        is_busy = (usage.peak_cores(WHOLE_NODE, since) or 0) >= thresholds.CONTESTED_UTILIZATION * usage.cores
        return RecentUse(
            peaks=peaks,
            requests={uid: pod.cpu_request for uid, pod in pods.items()},
            is_contested=is_busy and any(other.competes for other in others),
        )

    async def _restore(self, executor: str) -> None:
        self._unwanted.add(executor)  # If only a part succeeds, the rest must follow.
        remaining = {uid: entry for uid, entry in self.active.items() if uid != executor}
        await resizer.restore(self._state.cluster, self.active[executor], remaining)
        await self._save(remaining)

    async def _lift_caps(self, executor: str) -> None:
        entry = self.active[executor]
        caps = [change for change in entry.changes if change.is_cap]
        await resizer.restore(self._state.cluster, replace(entry, changes=caps), {})
        kept = replace(entry, changes=[change for change in entry.changes if not change.is_cap])
        await self._save(self.active | {executor: kept})
        self._unwanted_caps.discard(executor)

    async def _save(self, active: dict[str, ActiveResize]) -> None:
        await resizer.save_active(self._state.cluster, self._state.own_namespace, active)
        self.active = active
        self._unwanted &= active.keys()
        self._unwanted_caps &= active.keys()
