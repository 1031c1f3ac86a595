"""What a pod's status, and its node's taints, say befell it."""

from elbowroom.analysis.failures.mishaps import VAGUE, Kind, Mishap
from elbowroom.analysis.failures.pods import PodFate
from elbowroom.analysis.failures.wording import in_loss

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
    "PreemptionByScheduler": Kind.PREEMPTED,
    "Preempting": Kind.PREEMPTED,
    "DeletionByPodGC": Kind.NODE_LOST,
    "NodeLost": Kind.NODE_LOST,
    "NodeShutdown": Kind.NODE_LOST,
    "Shutdown": Kind.NODE_LOST,
    "DeadlineExceeded": Kind.DEADLINE,
    **dict.fromkeys(("OutOfcpu", "OutOfmemory", "OutOfpods", "UnexpectedAdmissionError", "NodeAffinity"), Kind.REFUSED),
}
_EXITS = {52: Kind.HEAP, 53: Kind.DISK_FULL, 56: Kind.SILENT, 137: Kind.KILLED, 143: Kind.KILLED}


def why_not_started(pod: PodFate, now: float) -> Mishap | None:
    if pod.started is not None:
        return None
    if pod.obstacle:
        kind = Kind.IMAGE if pod.obstacle.reason in _IMAGE_TROUBLES else Kind.CANNOT_START
        return Mishap(kind, f"{pod.obstacle.reason}: {pod.obstacle.message}")
    if pod.unschedulable and pod.scheduled is None:
        return Mishap(Kind.UNSCHEDULABLE, refusal_of(pod))
    if (pod.left or now) - (pod.scheduled or pod.created) < _SILENT_WAIT_SECONDS:
        return None
    if pod.scheduled is None:
        return Mishap(Kind.UNSCHEDULABLE, "no scheduler has placed it, or said why not")
    return Mishap(Kind.CANNOT_START, f"the Events of pod {pod.name} say why, most often a volume that is missing")


def refusal_of(pod: PodFate) -> str:
    """The scheduler's reasons, without its account of trying to preempt."""
    message = pod.unschedulable.message if pod.unschedulable else ""
    return message.partition("preemption:")[0].partition("no new claims")[0].rstrip("., ")


def why_it_left(pod: PodFate) -> Mishap | None:
    """None if it has not, if it succeeded, or if it was just deleted, as Spark deletes those that it is done with."""
    if pod.left is None or (pod.exit and not pod.exit.code and not pod.disruption):
        return None
    disruption = _disruption(pod)
    if disruption and disruption.kind not in (Kind.EVICTED, Kind.NODE_LOST):
        return disruption
    if (disruption or pod.was_deleted) and (with_its_node := _with_its_node(pod, disruption)):
        return with_its_node
    return disruption or _exit(pod)


def _disruption(pod: PodFate) -> Mishap | None:
    if not (said := pod.disruption):
        return None
    worded = in_loss(said.message)
    if worded and worded.kind not in VAGUE:
        return worded
    is_drained = said.reason == "EvictionByEvictionAPI" and _CORDON in pod.signs.taints
    evidence = "the node was cordoned and drained" if is_drained else said.message or said.reason
    return Mishap(_DISRUPTIONS.get(said.reason, Kind.EVICTED), evidence)


def _with_its_node(pod: PodFate, disruption: Mishap | None) -> Mishap | None:
    """A node that Spark has emptied gets the same taints as one that is drained, so those count only with a drain."""
    signs = pod.signs
    if disruption and (taints := signs.taints & _SPOT_TAINTS):
        return Mishap(Kind.SPOT, _tainted(taints))
    if disruption and (taints := signs.taints & _SCALE_DOWN_TAINTS):
        is_forced = signs.is_spot and taints <= KARPENTER_TAINTS and not signs.was_chosen
        return Mishap(Kind.SPOT if is_forced else Kind.CONSOLIDATED, _tainted(taints))
    if disruption and disruption.kind is Kind.NODE_LOST:
        evidence = disruption.evidence
    elif taints := signs.taints & _ENDING_TAINTS:
        evidence = _tainted(taints)
    elif signs.is_gone:
        evidence = "the node was deleted"
    else:
        return None
    return Mishap(Kind.SPOT if signs.is_spot else Kind.NODE_LOST, evidence)


def _tainted(taints: frozenset[str]) -> str:
    return f"the node was tainted {min(taints)}"


def _exit(pod: PodFate) -> Mishap | None:
    if not (end := pod.exit) or not end.code:
        return None
    if end.reason == "OOMKilled":
        return Mishap(Kind.OOM_KILL, f"OOMKilled, exit code {end.code}")
    if end.reason == "ContainerStatusUnknown":
        return Mishap(Kind.NODE_LOST, end.message or end.reason)
    if end.reason in ("StartError", "ContainerCannotRun"):
        return Mishap(Kind.CANNOT_START, end.message or end.reason)
    kind = _EXITS.get(end.code, Kind.CRASHED)
    # Spark may delete a pod for its broken connection before the kubelet has told why.
    return None if pod.was_deleted and kind in VAGUE else Mishap(kind, f"exit code {end.code}")
