"""What Kubernetes reported about an attempt's pods, and the failures that this shows.

Timestamps are seconds since the epoch.
"""

from enum import Enum, auto

from msgspec import Struct

from elbowroom.analysis.failures.catalogue import (
    FailureCause,
    FailureKind,
    kind_of_exit,
    kind_of_status,
    match_removal_reason,
)
from elbowroom.api.names import ResourceKind


class AttemptOutcome(Enum):
    COMPLETED = auto()
    FAILED = auto()
    STOPPED = auto()  # Deleted or suspended.


class StatusReason(Struct, frozen=True, gc=False):
    """A reason and message from a pod's status."""

    reason: str
    message: str = ""


class ContainerExit(Struct, frozen=True, gc=False):
    code: int
    reason: str = ""
    message: str = ""  # The container's termination message.


class NodeSignals(Struct, frozen=True, kw_only=True, gc=False):
    """The state of a pod's node when the pod left."""

    is_spot: bool = False
    taints: frozenset[str] = frozenset()
    is_gone: bool = False
    # Karpenter taints a node and then deletes it when it chooses to, but deletes it first when it is forced to.
    was_chosen: bool = False


class PodLifecycle(Struct, frozen=True, kw_only=True, gc=False):
    """One pod, from its creation to its end."""

    name: str
    container: str = ""
    executor: str | None = None  # None for the driver.
    node: str = ""
    memory_limit: float = 0
    cpu_request: float = 0
    cores: int = 1  # An executor's task cores.
    created: float
    scheduled: float | None = None
    started: float | None = None
    left: float | None = None  # When it ended or its deletion began, whichever came first.
    was_deleted: bool = False  # It was deleted before it ended.
    unschedulable: StatusReason | None = None  # The scheduler's last refusal, even if it was scheduled later.
    waiting: StatusReason | None = None  # Why its container last could not be created.
    disruption: StatusReason | None = None
    exit: ContainerExit | None = None
    node_signals: NodeSignals = NodeSignals()


class PodEvidence(Struct, frozen=True, kw_only=True):
    """What the controller observed of one attempt. It is empty for an event log alone."""

    outcome: AttemptOutcome | None = None
    until: float = 0  # When this evidence was gathered.
    driver: PodLifecycle | None = None
    executors: tuple[PodLifecycle, ...] = ()
    moved: frozenset[str] = frozenset()  # Executors that Elbowroom itself evicted.
    wanted_executors: int = 0  # 0 if it is not known, as with dynamic allocation.
    driver_log: str = ""  # The last lines of the driver's log.
    operator_error: str = ""
    application_kind: ResourceKind | None = None  # It decides which manifest fields advice names.
    settings: dict[str, str] = {}  # From the manifest: memory sizes, and the secrets to mask.

    @property
    def ended(self) -> float:
        return (self.driver and self.driver.left) or self.until


KARPENTER_TAINTS = frozenset({"karpenter.sh/disrupted", "karpenter.sh/disruption"})

_SCALE_DOWN_TAINTS = KARPENTER_TAINTS | {"ToBeDeletedByClusterAutoscaler"}
_SPOT_TAINTS = frozenset(f"aws-node-termination-handler/{name}" for name in ("spot-itn", "rebalance-recommendation"))
_NODE_LOSS_TAINTS = frozenset(
    {
        *(f"node.kubernetes.io/{state}" for state in ("unreachable", "not-ready", "out-of-service")),
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
    }
)
_START_TIMEOUT_SECONDS = 300
_CORDON = "node.kubernetes.io/unschedulable"


def start_failure(pod: PodLifecycle, now: float) -> FailureCause | None:
    """Returns why a pod has not started, or None if it has or may still do so."""
    if pod.started is not None:
        return None
    if pod.waiting:
        kind = kind_of_status(pod.waiting.reason) or FailureKind.CANNOT_START
        return FailureCause(kind, f"{pod.waiting.reason}: {pod.waiting.message}")
    if pod.unschedulable and pod.scheduled is None:
        return FailureCause(FailureKind.UNSCHEDULABLE, scheduler_message(pod))
    if (pod.left or now) - (pod.scheduled or pod.created) < _START_TIMEOUT_SECONDS:
        return None
    if pod.scheduled is None:
        return FailureCause(FailureKind.UNSCHEDULABLE, "no scheduler has placed it or given a reason")
    return FailureCause(
        FailureKind.CANNOT_START, f"the Events of pod {pod.name} give the reason, which is most often a missing volume"
    )


def scheduler_message(pod: PodLifecycle) -> str:
    """Returns the scheduler's reasons, without its account of trying to preempt."""
    message = pod.unschedulable.message if pod.unschedulable else ""
    return message.partition("preemption:")[0].partition("no new claims")[0].rstrip("., ")


def termination_cause(pod: PodLifecycle) -> FailureCause | None:
    """Returns what ended a pod.

    Returns None if it still runs, succeeded or was merely deleted, because Spark deletes the pods that it is done with.
    """
    if pod.left is None or (pod.exit and not pod.exit.code and not pod.disruption):
        return None
    disruption = _disruption_cause(pod)
    if disruption and disruption.kind not in (FailureKind.EVICTED, FailureKind.NODE_LOST):
        return disruption
    if (disruption or pod.was_deleted) and (node_cause := _node_cause(pod, disruption)):
        return node_cause
    return disruption or _exit_cause(pod)


def _disruption_cause(pod: PodLifecycle) -> FailureCause | None:
    if not (status := pod.disruption):
        return None
    matched = match_removal_reason(status.message)
    if matched and not matched.entry.is_symptom:
        return matched
    is_drained = status.reason == "EvictionByEvictionAPI" and _CORDON in pod.node_signals.taints
    evidence = "the node was cordoned and drained" if is_drained else status.message or status.reason
    return FailureCause(kind_of_status(status.reason) or FailureKind.EVICTED, evidence)


def _node_cause(pod: PodLifecycle, disruption: FailureCause | None) -> FailureCause | None:
    """Returns the failure of a pod's node, if any.

    A node that Spark has emptied gets the same taints as one that is drained, so those count only with a disruption.
    """
    node_signals = pod.node_signals
    if disruption and (taints := node_signals.taints & _SPOT_TAINTS):
        return FailureCause(FailureKind.SPOT, _tainted(taints))
    if disruption and (taints := node_signals.taints & _SCALE_DOWN_TAINTS):
        is_forced = node_signals.is_spot and taints <= KARPENTER_TAINTS and not node_signals.was_chosen
        return FailureCause(FailureKind.SPOT if is_forced else FailureKind.CONSOLIDATED, _tainted(taints))
    if disruption and disruption.kind == FailureKind.NODE_LOST:
        evidence = disruption.evidence
    elif taints := node_signals.taints & _NODE_LOSS_TAINTS:
        evidence = _tainted(taints)
    elif node_signals.is_gone:
        evidence = "the node was deleted"
    else:
        return None
    return FailureCause(FailureKind.SPOT if node_signals.is_spot else FailureKind.NODE_LOST, evidence)


def _tainted(taints: frozenset[str]) -> str:
    return f"the node was tainted {min(taints)}"


def _exit_cause(pod: PodLifecycle) -> FailureCause | None:
    if not (ended := pod.exit) or not ended.code:
        return None
    if ended.reason == "OOMKilled":
        return FailureCause(FailureKind.OOM_KILL, f"OOMKilled, exit code {ended.code}")
    if kind := kind_of_status(ended.reason):
        return FailureCause(kind, ended.message or ended.reason)
    cause = FailureCause(kind_of_exit(ended.code), f"exit code {ended.code}")
    # Spark may delete a pod for its broken connection before the kubelet has reported why.
    return None if pod.was_deleted and cause.entry.is_symptom else cause
