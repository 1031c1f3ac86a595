"""What the cluster said of an attempt's pods. Moments are seconds since the epoch."""

from enum import Enum, auto

from msgspec import Struct

from elbowroom.analysis.failures.patterns import UNEXPLAINED_KINDS, FailureCause, FailureKind, match_removal_reason
from elbowroom.api.names import ResourceKind


class AttemptOutcome(Enum):
    COMPLETED = auto()
    FAILED = auto()
    STOPPED = auto()  # Deleted or suspended.


class StatusReason(Struct, frozen=True, gc=False):
    """Kubernetes' own words."""

    reason: str
    message: str = ""


class ContainerExit(Struct, frozen=True, gc=False):
    code: int
    reason: str = ""
    message: str = ""  # The container's termination message.


class NodeSignals(Struct, frozen=True, kw_only=True, gc=False):
    """A pod's node, as it was while the pod left."""

    is_spot: bool = False
    taints: frozenset[str] = frozenset()
    is_gone: bool = False
    was_chosen: bool = False  # Karpenter taints a node and then deletes it by choice, but deletes first when forced to.


class PodLifecycle(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    container: str = ""
    executor: str | None = None  # None for the driver.
    node: str = ""
    memory_limit: float = 0
    created: float
    scheduled: float | None = None
    started: float | None = None
    left: float | None = None  # When it ended or was told to, whichever came first.
    was_deleted: bool = False  # Before it ended.
    unschedulable: StatusReason | None = None  # The last refusal, even if it was scheduled later.
    obstacle: StatusReason | None = None  # Likewise, why its container could not be made.
    disruption: StatusReason | None = None
    exit: ContainerExit | None = None
    signs: NodeSignals = NodeSignals()


class PodEvidence(Struct, frozen=True, kw_only=True):
    """Empty for an event log alone."""

    outcome: AttemptOutcome | None = None
    until: float = 0  # When it was gathered.
    driver: PodLifecycle | None = None
    executors: tuple[PodLifecycle, ...] = ()
    moved: frozenset[str] = frozenset()  # Executors that Elbowroom itself evicted.
    driver_log: str = ""  # Its last lines.
    operator_error: str = ""
    application_kind: ResourceKind | None = None  # It decides which manifest fields advice names.
    settings: dict[str, str] = {}  # From the manifest: memory sizes, and the secrets to mask.

    @property
    def ended(self) -> float:
        return (self.driver and self.driver.left) or self.until


# MERGED: What a pod's status, and its node's taints, say befell it.

KARPENTER_TAINTS = frozenset({"karpenter.sh/disrupted", "karpenter.sh/disruption"})

_SCALE_DOWN_TAINTS = KARPENTER_TAINTS | {"ToBeDeletedByClusterAutoscaler"}
_SPOT_TAINTS = frozenset(f"aws-node-termination-handler/{name}" for name in ("spot-itn", "rebalance-recommendation"))
_ENDING_TAINTS = frozenset(
    {
        *(f"node.kubernetes.io/{state}" for state in ("unreachable", "not-ready", "out-of-service")),
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
    }
)
_SILENT_WAIT_SECONDS = 300
_CORDON = "node.kubernetes.io/unschedulable"
_IMAGE_TROUBLES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_DISRUPTIONS = {
    "PreemptionByScheduler": FailureKind.PREEMPTED,
    "Preempting": FailureKind.PREEMPTED,
    "DeletionByPodGC": FailureKind.NODE_LOST,
    "NodeLost": FailureKind.NODE_LOST,
    "NodeShutdown": FailureKind.NODE_LOST,
    "Shutdown": FailureKind.NODE_LOST,
    "DeadlineExceeded": FailureKind.DEADLINE,
    **dict.fromkeys(
        ("OutOfcpu", "OutOfmemory", "OutOfpods", "UnexpectedAdmissionError", "NodeAffinity"), FailureKind.REFUSED
    ),
}
_EXITS = {
    52: FailureKind.HEAP,
    53: FailureKind.DISK_FULL,
    56: FailureKind.SILENT,
    137: FailureKind.KILLED,
    143: FailureKind.KILLED,
}


def start_failure(pod: PodLifecycle, now: float) -> FailureCause | None:
    if pod.started is not None:
        return None
    if pod.obstacle:
        kind = FailureKind.IMAGE if pod.obstacle.reason in _IMAGE_TROUBLES else FailureKind.CANNOT_START
        return FailureCause(kind, f"{pod.obstacle.reason}: {pod.obstacle.message}")
    if pod.unschedulable and pod.scheduled is None:
        return FailureCause(FailureKind.UNSCHEDULABLE, scheduler_message(pod))
    if (pod.left or now) - (pod.scheduled or pod.created) < _SILENT_WAIT_SECONDS:
        return None
    if pod.scheduled is None:
        return FailureCause(FailureKind.UNSCHEDULABLE, "no scheduler has placed it, or said why not")
    return FailureCause(
        FailureKind.CANNOT_START, f"the Events of pod {pod.name} say why, most often a volume that is missing"
    )


def scheduler_message(pod: PodLifecycle) -> str:
    """The scheduler's reasons, without its account of trying to preempt."""
    message = pod.unschedulable.message if pod.unschedulable else ""
    return message.partition("preemption:")[0].partition("no new claims")[0].rstrip("., ")


def termination_cause(pod: PodLifecycle) -> FailureCause | None:
    """None if it has not, if it succeeded, or if it was just deleted, as Spark deletes those that it is done with."""
    if pod.left is None or (pod.exit and not pod.exit.code and not pod.disruption):
        return None
    disruption = _disruption(pod)
    if disruption and disruption.kind not in (FailureKind.EVICTED, FailureKind.NODE_LOST):
        return disruption
    if (disruption or pod.was_deleted) and (with_its_node := _with_its_node(pod, disruption)):
        return with_its_node
    return disruption or _exit(pod)


def _disruption(pod: PodLifecycle) -> FailureCause | None:
    if not (said := pod.disruption):
        return None
    worded = match_removal_reason(said.message)
    if worded and worded.kind not in UNEXPLAINED_KINDS:
        return worded
    is_drained = said.reason == "EvictionByEvictionAPI" and _CORDON in pod.signs.taints
    evidence = "the node was cordoned and drained" if is_drained else said.message or said.reason
    return FailureCause(_DISRUPTIONS.get(said.reason, FailureKind.EVICTED), evidence)


def _with_its_node(pod: PodLifecycle, disruption: FailureCause | None) -> FailureCause | None:
    """A node that Spark has emptied gets the same taints as one that is drained, so those count only with a drain."""
    signs = pod.signs
    if disruption and (taints := signs.taints & _SPOT_TAINTS):
        return FailureCause(FailureKind.SPOT, _tainted(taints))
    if disruption and (taints := signs.taints & _SCALE_DOWN_TAINTS):
        is_forced = signs.is_spot and taints <= KARPENTER_TAINTS and not signs.was_chosen
        return FailureCause(FailureKind.SPOT if is_forced else FailureKind.CONSOLIDATED, _tainted(taints))
    if disruption and disruption.kind is FailureKind.NODE_LOST:
        evidence = disruption.evidence
    elif taints := signs.taints & _ENDING_TAINTS:
        evidence = _tainted(taints)
    elif signs.is_gone:
        evidence = "the node was deleted"
    else:
        return None
    return FailureCause(FailureKind.SPOT if signs.is_spot else FailureKind.NODE_LOST, evidence)


def _tainted(taints: frozenset[str]) -> str:
    return f"the node was tainted {min(taints)}"


def _exit(pod: PodLifecycle) -> FailureCause | None:
    if not (end := pod.exit) or not end.code:
        return None
    if end.reason == "OOMKilled":
        return FailureCause(FailureKind.OOM_KILL, f"OOMKilled, exit code {end.code}")
    if end.reason == "ContainerStatusUnknown":
        return FailureCause(FailureKind.NODE_LOST, end.message or end.reason)
    if end.reason in ("StartError", "ContainerCannotRun"):
        return FailureCause(FailureKind.CANNOT_START, end.message or end.reason)
    kind = _EXITS.get(end.code, FailureKind.CRASHED)
    # Spark may delete a pod for its broken connection before the kubelet has told why.
    return None if pod.was_deleted and kind in UNEXPLAINED_KINDS else FailureCause(kind, f"exit code {end.code}")
