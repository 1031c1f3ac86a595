"""Decides how to relieve a slowed executor by changing CPU requests and limits in place.

The kernel shares a busy node's CPU in proportion to requests, so a larger request takes effect at once and loses no
work. The API server refuses a resize that would change a pod's QoS class, or that removes a limit.
"""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.finding import Reason
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Container, Pod, ResizeState, ResourceQuota, quantity, spark_container
from elbowroom.api.diagnosis import Resize, ResizeAction, ResizePhase
from elbowroom.api.policy import ResizePolicy
from elbowroom.api.reasons import ResizeReason
from elbowroom.api.resizes import ContainerResize, CpuResources
from elbowroom.scheduling import thresholds
from elbowroom.scheduling.placement.rollout import RolloutDecision, is_in_rollout
from elbowroom.scheduling.remediation.budgets import spent_budget
from elbowroom.scheduling.remediation.outcomes import is_fresh
from elbowroom.units import format_cores

LACK_OF_CPU = (Reason.CPU_CONTENTION, Reason.CPU_LIMIT_THROTTLING)
QUOTA_REQUESTS = ("cpu", "requests.cpu")
_MILLICORE = 0.001
_MAX_LENDERS = 3
_Refusal = tuple[ResizeReason, str]


class PodUse(Struct, frozen=True, kw_only=True):
    """Another pod on the executor's node."""

    pod: Pod
    cores: float  # Its latest CPU use.
    peak_cores: float | None = None  # Its highest recent use, if it may lend its idle request.
    min_request: float = 0  # What its namespace's LimitRanges demand.
    executor_cores: int = 0
    quotas: Sequence[ResourceQuota] = ()  # Its namespace's, in which another pod could take what it gives up.
    may_be_capped: bool = False
    is_starved_peer: bool = False  # An executor of the same attempt that would be resized alike.

    @property
    def competes(self) -> bool:
        """Whether it uses its share of a busy node, and so would yield CPU to a pod with a larger request."""
        return self.cores >= max(thresholds.IN_USE_SHARE * self.pod.cpu_request, thresholds.MIN_COMPETING_CORES)

    def is_under_quota(self, *resources: str) -> bool:
        return any(resource in quota.status.hard for quota in self.quotas for resource in resources)


class ResizeContext(Struct, frozen=True, kw_only=True):
    """Everything that is known about one slowed executor when a resize is considered."""

    now: float
    application: Application
    policy: ResizePolicy
    rollout: RolloutDecision
    slowed: SlowdownInterval
    pod: Pod
    cores: float  # The executor's.
    free_cpu: float  # The node's allocatable CPU that no pod requests.
    others: Sequence[PodUse]
    quotas: Sequence[ResourceQuota] = ()
    helps_another: bool = False  # Its own pod has lent request, or is capped, for another executor.
    starved_on_node: int = 1  # The attempt's slowed executors on this node, which share its room.
    starved_in_attempt: int = 1  # All of them, which share the quota.
    slower_peers: int = 0  # Those of them that are slower than this one.
    resizes: Sequence[Resize] = ()  # This attempt's earlier resizes.
    cluster_resizes: Sequence[Resize] = ()  # The recent resizes of all attempts, oldest first.

    @property
    def container(self) -> Container:
        return spark_container(self.pod.spec.containers)

    @property
    def cpu(self) -> CpuResources:
        return CpuResources.of(self.container)

    @property
    def own_request(self) -> float:
        """The request that the user asked for, which is above the pod's if that was lowered at admission."""
        sizing, request = self.application.sizing, self.cpu.request
        if isinstance(sizing, str) or names.RIGHT_SIZED not in self.pod.metadata.labels:
            return request
        return max(sizing.cpu_request, request)


class ResizePlan(Struct, frozen=True, kw_only=True):
    action: ResizeAction
    changes: list[ContainerResize]  # In the order in which they must be made.
    description: str  # It completes a sentence such as "Elbowroom would have".
    request: float  # The executor's CPU request afterwards.


class ResizeDecision(Struct, frozen=True):
    reason: ResizeReason
    message: str
    plan: ResizePlan | None = None


def decide_resize(context: ResizeContext) -> ResizeDecision:
    """Whether to resize for the slowed executor now. The first check that refuses gives the reason."""
    refusal = _check_applies(context) or _check_earlier_resizes(context) or _check_evidence(context)
    plan = refusal or _plan_within_budgets(context)
    if not isinstance(plan, ResizePlan):
        reason, cause = plan
        return ResizeDecision(reason, f"executor {context.slowed.executor} was not resized, because {cause}")
    if not context.rollout.is_steered:
        message = f"Elbowroom would have {plan.description}, but {context.rollout.message}"
        return ResizeDecision(ResizeReason.WOULD_RESIZE, message)
    return ResizeDecision(ResizeReason.HELPS, f"Elbowroom {plan.description}", plan)


def quota_room(
    quotas: Sequence[ResourceQuota],
    resources: Sequence[str],
    own: float,
    share: float = thresholds.QUOTA_HEADROOM,
    next_pod: float = 0,
) -> float:
    """The cores that the quotas leave beyond a headroom: a share of the quota, and at least the next executor's amount.

    The headroom matters because Spark counts a pod that a quota refuses as a failed executor. A quota whose use is less
    than the pod's `own` amount does not count the pod, as it has another scope.
    """
    rooms = (
        round(hard - quantity(quota.status.used, resource) - max(share * hard, own, next_pod), 3)
        for quota in quotas
        for resource in resources
        if resource in quota.status.hard and quantity(quota.status.used, resource) >= own
        for hard in [quantity(quota.status.hard, resource)]
    )
    return min(rooms, default=math.inf)


def _check_applies(context: ResizeContext) -> _Refusal | None:
    policy, reason = context.policy, context.slowed.reason
    if reason not in LACK_OF_CPU:
        return ResizeReason.CANNOT_HELP, f"more CPU does not help against {reason}"
    if not policy.enabled:
        return ResizeReason.DISABLED, "the policy sets resizes.enabled to false"
    if not is_in_rollout(context.application, policy.percent):
        return ResizeReason.DISABLED, f"the job is outside the policy's resizes.percent ({policy.percent}%)"
    if reason is Reason.CPU_LIMIT_THROTTLING and not policy.raise_limits:
        return ResizeReason.DISABLED, "it is throttled by its own limit, and resizes.raiseLimits is not set"
    if context.pod.status.resize_state is ResizeState.UNSUPPORTED:
        message = "its pod cannot be resized in place, which needs Kubernetes 1.33 and container-level requests"
        return ResizeReason.NOT_SUPPORTED, message
    return None


def _check_earlier_resizes(context: ResizeContext) -> _Refusal | None:
    if not (own := [resize for resize in context.resizes if resize.executor == context.slowed.executor]):
        return None
    last, age = own[-1], context.now - own[-1].time.timestamp()
    if last.is_pending:
        return ResizeReason.RESIZE_UNDER_WAY, "the effect of its last resize is not known yet"
    if (last.phase is not ResizePhase.RESIZED or last.was_ineffective) and age < thresholds.BUDGET_WINDOW_SECONDS:
        outcome = "did not help" if last.was_ineffective else f"was {last.phase.lower()}"
        return ResizeReason.EARLIER_RESIZE_FAILED, f"its last resize {outcome}"
    if age < context.policy.cooldown_seconds:
        return ResizeReason.COOLING_DOWN, f"it was resized within resizes.cooldown ({context.policy.cooldown})"
    return None


def _check_evidence(context: ResizeContext) -> _Refusal | None:
    slowed = context.slowed
    if not is_fresh(slowed, context.now):
        return ResizeReason.NO_FRESH_EVIDENCE, "its latest tasks do not show the slowdown"
    if slowed.ended - slowed.began < thresholds.MIN_SLOWDOWN_SECONDS:
        return ResizeReason.TOO_SOON, "the slowdown has only just begun"
    if not slowed.is_measured:
        return ResizeReason.NO_NODE_STATISTICS, "node statistics do not cover the slowdown yet"
    rivals = [other for other in context.others if not other.is_starved_peer]
    has_competition = not slowed.is_outside and any(other.competes for other in rivals)
    if slowed.reason is Reason.CPU_CONTENTION and not has_competition:
        has_new_pod = any(other.pod.is_younger_than(thresholds.UNMEASURED_POD_SECONDS, context.now) for other in rivals)
        wait = thresholds.UNMEASURED_POD_SECONDS if has_new_pod else thresholds.NEW_NEIGHBOUR_SECONDS
        if slowed.ended - slowed.began < wait:
            return ResizeReason.TOO_SOON, "the kubelet may not have measured a new neighbour yet"
        return ResizeReason.CANNOT_HELP, "no other job took its CPU, and requests only share CPU between pods"
    return None


def _check_budgets(context: ResizeContext) -> _Refusal | None:
    limits = context.policy
    ages = (context.now - resize.time.timestamp() for resize in context.resizes)
    if sum(age < thresholds.BUDGET_WINDOW_SECONDS for age in ages) >= limits.max_per_attempt:
        return ResizeReason.BUDGET_SPENT, f"the attempt has reached resizes.maxPerAttempt ({limits.max_per_attempt})"
    spent = spent_budget(context.cluster_resizes, limits, context.pod.spec.node_name, context.now)
    return spent and (ResizeReason(spent[0]), spent[1])


def _plan_within_budgets(context: ResizeContext) -> ResizePlan | _Refusal:
    """Returning to the user's own request only undoes right-sizing, so no budget prevents that much."""
    plan = _plan(context)
    if not isinstance(plan, ResizePlan) or not (refusal := _check_budgets(context)):
        return plan
    if plan.action is ResizeAction.RAISE_REQUEST and context.cpu.request < context.own_request:
        return _raise_request(replace(context, cores=min(context.cores, context.own_request)))
    return refusal


def _plan(context: ResizeContext) -> ResizePlan | _Refusal:
    if context.helps_another:
        return ResizeReason.RESIZE_UNDER_WAY, "its pod is resized for another executor, and must be restored first"
    if context.slowed.reason is Reason.CPU_LIMIT_THROTTLING:
        return _raise_limit(context)
    plan = _raise_request(context)
    if isinstance(plan, ResizePlan) or not context.policy.cap_neighbours:
        return plan
    return _cap_neighbour(context) or plan


def _raise_request(context: ResizeContext) -> ResizePlan | _Refusal:
    cpu = context.cpu
    if context.pod.spec.is_guaranteed:
        return ResizeReason.GUARANTEED_POD, "its pod is Guaranteed, so its request cannot rise without its limit"
    most = min(max(context.cores, context.own_request), cpu.ceiling - _qos_gap(context.pod, context.container))
    bounds = {
        (ResizeReason.AT_MAXIMUM, "it already requests all its cores or its whole limit, or nearly"): most,
        **_request_bounds(context),
    }
    request = _floored(min(bounds.values()))
    # A small step is not worth a resize, unless it undoes right-sizing.
    least = thresholds.MIN_RESIZE_FACTOR * cpu.request
    least = min(least, context.own_request) if context.own_request > cpu.request else least
    if request < _floored(least):
        return next(refusal for refusal, bound in bounds.items() if _floored(bound) < _floored(least))
    change = f"the CPU request of {_executor(context)} from {format_cores(cpu.request)} to {format_cores(request)}"
    return _with_lenders(context, ResizeAction.RAISE_REQUEST, replace(cpu, request=request), f"raised {change}")


def _raise_limit(context: ResizeContext) -> ResizePlan | _Refusal:
    """Raises the limit to the executor's cores, or to twice that if other threads or Python workers use it up."""
    cpu, is_guaranteed = context.cpu, context.pod.spec.is_guaranteed
    least = thresholds.MIN_RESIZE_FACTOR * cpu.ceiling
    quota = _share_of_quota(context, quota_room(context.quotas, ["limits.cpu"], cpu.ceiling), cpu.ceiling)
    bounds = {
        (ResizeReason.AT_MAXIMUM, "its limit is already about twice its cores"): (
            context.cores * (1 if context.cores >= least else 2)
        ),
        (ResizeReason.QUOTA_EXHAUSTED, "the namespace's quota for limits has too little room"): cpu.ceiling + quota,
        **(_request_bounds(context) if is_guaranteed else {}),
    }
    if refusal := next((refusal for refusal, bound in bounds.items() if not cpu.limit or bound < least), None):
        return refusal
    limit = _floored(min(bounds.values()))
    change = f"the CPU limit of {_executor(context)} from {format_cores(cpu.ceiling)} to {format_cores(limit)}"
    after = CpuResources(limit if is_guaranteed else cpu.request, limit)
    return _with_lenders(context, ResizeAction.RAISE_LIMIT, after, f"raised {change}")


def _cap_neighbour(context: ResizeContext) -> ResizePlan | None:
    """Limits the neighbour that exceeds its request most. Of several containers, the largest is taken to be busy."""
    bursting = (
        other
        for other in context.others
        if other.may_be_capped
        and not other.is_under_quota("limits.cpu")
        and other.pod.status.resize_state is ResizeState.DONE
        and other.cores >= max(thresholds.MIN_RESIZE_FACTOR * other.pod.cpu_request, thresholds.MIN_COMPETING_CORES)
    )
    for other in sorted(bursting, key=lambda other: other.pod.cpu_request - other.cores):
        container = max(other.pod.spec.containers, key=lambda container: CpuResources.of(container).request)
        cpu = CpuResources.of(container)
        limit = round(cpu.request + _qos_gap(other.pod, container), 3)
        if cpu.request and limit < cpu.ceiling and not container.restarts_on_cpu_resize:
            is_same_tenant = other.pod.metadata.namespace == context.application.namespace
            who = f"pod {other.pod.full_name}" if is_same_tenant else "a pod in another namespace"
            return ResizePlan(
                action=ResizeAction.CAP_NEIGHBOUR,
                changes=[ContainerResize.of(other.pod, container, replace(cpu, limit=limit))],
                description=f"capped {who} at its CPU request of {format_cores(cpu.request)}, for {_executor(context)}",
                request=context.cpu.request,
            )
    return None


def _request_bounds(context: ResizeContext) -> dict[_Refusal, float]:
    """The highest request that each outside limit allows, by the refusal that it causes."""
    request, resources = context.cpu.request, QUOTA_REQUESTS
    is_queued = context.application.is_queued or names.KUEUE_MANAGED in context.pod.metadata.labels
    own, quotas = context.own_request, context.quotas
    quota = _share_of_quota(context, quota_room(quotas, resources, request, next_pod=own), request)
    # The user's own request would have been admitted without any headroom but the next executor's.
    for_undo = _share_of_quota(context, quota_room(quotas, resources, request, share=0, next_pod=own), request)
    quota = max(quota, min(for_undo, own - request))
    room = context.free_cpu + sum(spare for _, spare in _lenders(context))
    return {
        (ResizeReason.KUEUE_QUOTA, "a larger request would exceed what Kueue admitted"): (
            context.own_request if is_queued else math.inf
        ),
        (ResizeReason.QUOTA_EXHAUSTED, "the namespace's quota has too little room"): request + quota,
        (ResizeReason.NO_ROOM, "its node has too little unrequested CPU"): request + room / context.starved_on_node,
    }


def _share_of_quota(context: ResizeContext, room: float, current: float) -> float:
    """An equal share. If that is too little for a worthwhile step, only the slowest executors get one."""
    step = max((thresholds.MIN_RESIZE_FACTOR - 1) * current, _MILLICORE)
    takers = context.starved_in_attempt
    if room < takers * step:
        takers = max(int(room // step), 1)
    return room / takers if context.slower_peers < takers else 0


def _lenders(context: ResizeContext) -> list[tuple[Pod, float]]:
    """The pods with the most idle request, and how much each can spare."""
    spares = []
    for other in context.others:
        may_lend = other.pod.status.resize_state is ResizeState.DONE and not other.is_under_quota(*QUOTA_REQUESTS)
        # A reserve that waits to get its request back can still lend what it has, because the node's room counts that.
        is_reserve = names.CPU_RESERVE in other.pod.metadata.labels
        if other.peak_cores is not None and (may_lend or is_reserve) and not other.pod.spec.is_guaranteed:
            floor = max(thresholds.MIN_REQUEST_SHARE * other.executor_cores, thresholds.MIN_CPU_REQUEST)
            kept = max(thresholds.LENDER_MARGIN * other.peak_cores, floor, other.min_request)
            request = CpuResources.of(spark_container(other.pod.spec.containers)).request
            spares.append((other.pod, _floored(request - kept)))
    useful = (pair for pair in spares if pair[1] >= thresholds.MIN_CPU_REQUEST)
    return sorted(useful, key=lambda pair: (names.CPU_RESERVE not in pair[0].metadata.labels, -pair[1]))[:_MAX_LENDERS]


def _with_lenders(context: ResizeContext, action: ResizeAction, after: CpuResources, description: str) -> ResizePlan:
    """Borrows what the node lacks. The executor goes first, so that the scheduler never sees the freed room."""
    loans = []
    raised = after.request - context.cpu.request
    lacking = round(raised - context.free_cpu / context.starved_on_node, 3) if raised else 0
    for pod, spare in _lenders(context):
        if (borrowed := min(lacking, round(spare / context.starved_on_node, 3))) > 0:
            container, lacking = spark_container(pod.spec.containers), round(lacking - borrowed, 3)
            cpu = CpuResources.of(container)
            loans.append(ContainerResize.of(pod, container, replace(cpu, request=round(cpu.request - borrowed, 3))))
    if total := sum(loan.borrowed for loan in loans):
        description += f", with {format_cores(total)} that other pods were not using"
    # A right-sized executor keeps what it gains of the user's own request, except what must go back to a lender.
    kept = max(context.cpu.request, min(context.own_request, round(after.request - total, 3)))
    own = replace(ContainerResize.of(context.pod, context.container, after), before=replace(context.cpu, request=kept))
    return ResizePlan(action=action, changes=[own, *loans], description=description, request=after.request)


def _qos_gap(pod: Pod, container: Container) -> float:
    """How far the container's CPU request must stay below its limit, so that the pod does not become Guaranteed."""
    others = (other for other in (*pod.spec.init_containers, *pod.spec.containers) if other is not container)
    return _MILLICORE * (container.is_fixed("memory") and all(other.is_guaranteed for other in others))


def _executor(context: ResizeContext) -> str:
    return f"executor {context.slowed.executor} on {context.pod.spec.node_name}"


def _floored(cores: float) -> float:
    return math.floor(cores / _MILLICORE + 1e-6) / 1000 if math.isfinite(cores) else cores
