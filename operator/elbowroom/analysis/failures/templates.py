"""For each kind of failure: its reason, what happened, and what to change.

`incident.to_finding` fills in the braces. `job` is the job's `ManifestFields`, and `pod` the `RoleFields` of the pod
that failed.
"""

from msgspec import Struct

from elbowroom.analysis.failures.patterns import FailureKind
from elbowroom.analysis.finding import Reason

_DECOMMISSION = "set spark.decommission.enabled and spark.storage.decommission.enabled to true"
_MORE_OVERHEAD = "Raise {pod.memory_overhead} from {overhead} to {more_overhead}."
_SMALLER_TASKS = "Or give each task less data: more partitions, no huge groups, or lower {job.executor.cores}."


class FailureTemplate(Struct, frozen=True):
    reason: Reason
    happened: str  # It follows a subject such as "The driver" or "Executors 3 and 4".
    advice: str
    for_driver: str = ""


TEMPLATES = {
    FailureKind.HEAP: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "ran out of JVM heap ({heap})",
        f"Raise {{pod.memory}} from {{heap}} to {{more_heap}}. {_SMALLER_TASKS}",
        "Raise {job.driver.memory} from {heap} to {more_heap}, or bring less to the driver: write results out instead "
        "of collect() or toPandas(), and broadcast only small tables.",
    ),
    FailureKind.OOM_KILL: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "outgrew the container's memory limit of {limit}, and the kernel killed it",
        f"{_MORE_OVERHEAD} Python, native libraries and buffers live outside the heap, so more heap will not help.",
    ),
    FailureKind.DIRECT_MEMORY: FailureTemplate(
        Reason.OUT_OF_MEMORY, "ran out of memory outside the heap", _MORE_OVERHEAD
    ),
    FailureKind.GPU_MEMORY: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "ran out of GPU memory",
        "Give each task less data: halve spark.sql.files.maxPartitionBytes, or double spark.sql.shuffle.partitions.",
    ),
    FailureKind.PYTHON_MEMORY: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "ran out of memory in Python",
        f"{_MORE_OVERHEAD} Raise spark.executor.pyspark.memory too if it is set, or hold fewer rows at once.",
        f"{_MORE_OVERHEAD} Or bring fewer rows to the driver.",
    ),
    FailureKind.PYTHON_CRASH: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "lost a Python worker without an exception, most likely to the kernel's OOM killer",
        f"{_MORE_OVERHEAD} If that does not help, set spark.python.worker.faulthandler.enabled to true.",
    ),
    FailureKind.RESULT_SIZE: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "received more results than spark.driver.maxResultSize allows",
        "Write the results out instead of collecting them, or raise spark.driver.maxResultSize to {more_results}, "
        "with {job.driver.memory} well above that.",
    ),
    FailureKind.RESULT_LOST: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "could not receive large task results, most likely for lack of memory",
        "Write the results out instead of collecting them, or raise {job.driver.memory} from {heap} to {more_heap}.",
    ),
    FailureKind.BROADCAST: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "could not build a broadcast in its heap of {heap}",
        "Remove the broadcast hint and set spark.sql.autoBroadcastJoinThreshold to -1, or raise {job.driver.memory} to "
        "{more_heap}.",
    ),
    FailureKind.DISK_FULL: FailureTemplate(
        Reason.DISK_FULL,
        "ran out of disk",
        "Mount a larger volume named spark-local-dir-1 ({pod.volumes}), or spread shuffles "
        "and spills over more executors ({job.instances}). If the job writes its own files, check that disk.",
        "Free or enlarge the volume that the driver writes to ({pod.volumes}), or write to an object store.",
    ),
    FailureKind.STORAGE_LIMIT: FailureTemplate(
        Reason.DISK_FULL,
        "exceeded the pod's storage limit, and the kubelet evicted it",
        "Double that limit (the emptyDir's sizeLimit, or ephemeral-storage in {pod.template}), "
        "or mount a persistent volume named spark-local-dir-1.",
    ),
    FailureKind.NODE_PRESSURE: FailureTemplate(
        Reason.EVICTED,
        "{was} evicted from a node under pressure",
        "Give it a higher priority than its neighbours ({pod.priority_class}), and have them request what they use.",
    ),
    FailureKind.PREEMPTED: FailureTemplate(
        Reason.EVICTED,
        "{was} preempted by higher-priority work",
        "Give it a higher priority ({pod.priority_class}), or run it where it has a guaranteed share.",
    ),
    FailureKind.EVICTED: FailureTemplate(
        Reason.EVICTED,
        "{was} evicted",
        f"To let executors migrate their data first, {_DECOMMISSION}. A PodDisruptionBudget makes drains wait.",
        "Protect it with a PodDisruptionBudget on spark-role: driver, with maxUnavailable: 0. {job.retry}",
    ),
    FailureKind.SPOT: FailureTemplate(
        Reason.SPOT_INTERRUPTION,
        "{was} lost when a spot node was reclaimed",
        f"To let executors migrate their data first, {_DECOMMISSION}. Or use on-demand nodes "
        "({job.executor.node_selector}).",
        "Keep the driver on on-demand nodes: add karpenter.sh/capacity-type: on-demand, or your provider's label, to "
        "{pod.node_selector}.",
    ),
    FailureKind.CONSOLIDATED: FailureTemplate(
        Reason.NODE_CONSOLIDATION,
        "{was} evicted when an autoscaler removed a node",
        'Add karpenter.sh/do-not-disrupt: "true", or cluster-autoscaler.kubernetes.io/safe-to-evict: "false", to '
        "{pod.annotations}.",
    ),
    FailureKind.NODE_LOST: FailureTemplate(
        Reason.NODE_LOST,
        "{was} lost when a node failed",
        "Check the node. To lose less work, checkpoint long chains of shuffles, or keep shuffle data off the "
        "nodes (a remote shuffle service).",
        "Check the node. {job.retry}",
    ),
    FailureKind.DELETED: FailureTemplate(
        Reason.EVICTED,
        "{was} deleted or evicted, and nothing records by whom",
        f"Look for a drain, an autoscaler or a spot interruption at that time. To lose less work, {_DECOMMISSION}.",
        "The API server's audit log says who deleted it. {job.retry}",
    ),
    FailureKind.SILENT: FailureTemplate(
        Reason.EXECUTOR_LOST,
        "stopped sending heartbeats",
        "Either the node failed, or garbage collection stalled the JVM: check the node, and otherwise raise "
        "{pod.memory} from {heap} to {more_heap}.",
    ),
    FailureKind.KILLED: FailureTemplate(
        Reason.EXECUTOR_LOST,
        "{was} killed by a signal",
        "If nobody stopped it, it probably ran out of memory: raise {pod.memory_overhead} to {more_overhead}.",
    ),
    FailureKind.CRASHED: FailureTemplate(
        Reason.EXECUTOR_LOST,
        "crashed",
        "Its log gives the reason. To keep that, set {job.delete_executor_pods} to false.",
    ),
    FailureKind.FETCH: FailureTemplate(
        Reason.FETCH_FAILURE,
        "could not fetch shuffle data, though no executor is known to have been lost",
        "Check the network and disks of the executors that hold the data. To ride out pauses, set "
        "spark.shuffle.io.maxRetries to 10 and spark.network.timeout to 300s.",
    ),
    FailureKind.UNSCHEDULABLE: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "could not be scheduled on any node",
        "Request no more than a node offers ({pod.memory}, {pod.core_request}), check its node selector and "
        "tolerations, or add nodes that fit.",
    ),
    FailureKind.NO_EXECUTORS: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "had tasks to run, but never got an executor",
        "Check that a node or queue has room for an executor ({job.executor.memory}, {job.executor.cores}), and that "
        "nodes can pull the image.",
    ),
    FailureKind.IMAGE: FailureTemplate(
        Reason.IMAGE_PULL_FAILURE,
        "could not pull the image",
        "Check the name and tag in {job.image}, and that {job.image_pull_secrets} lets the nodes read it.",
    ),
    FailureKind.CANNOT_START: FailureTemplate(
        Reason.START_FAILURE,
        "could not start",
        "Create what the message names, or correct the pod's environment, secrets, volumes or init containers.",
    ),
    FailureKind.REFUSED: FailureTemplate(
        Reason.START_FAILURE,
        "{was} rejected by the kubelet",
        "The scheduler and the node disagreed, which seldom happens twice. Run it again.",
        "{job.retry}",
    ),
    FailureKind.FORBIDDEN: FailureTemplate(
        Reason.START_FAILURE,
        "lacks an RBAC permission",
        "Set {job.service_account} to an account that may manage pods, services, configmaps and "
        "persistentvolumeclaims in this namespace.",
    ),
    FailureKind.QUOTA: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "could not create its executors",
        "Raise the namespace's ResourceQuota, or lower {job.instances} or the executors' size to fit it.",
    ),
    FailureKind.DEADLINE: FailureTemplate(
        Reason.EVICTED, "exceeded the pod's deadline", "Raise or remove activeDeadlineSeconds in {pod.template}."
    ),
    FailureKind.BROADCAST_TIMEOUT: FailureTemplate(
        Reason.LARGE_BROADCAST,
        "timed out waiting for a broadcast",
        "Raise spark.sql.broadcastTimeout to 1200, or remove the hint and set spark.sql.autoBroadcastJoinThreshold "
        "to -1.",
    ),
    FailureKind.KRYO_BUFFER: FailureTemplate(
        Reason.USER_EXCEPTION,
        "could not serialise a large object",
        "Raise spark.kryoserializer.buffer.max to 1g, or keep single rows and results smaller.",
    ),
    FailureKind.SHUT_DOWN: FailureTemplate(
        Reason.UNKNOWN_FAILURE,
        "stopped while a job was running",
        "It ran out of memory, was killed, or called stop() early. Its log and the status of its pod show which.",
    ),
    FailureKind.REJECTED: FailureTemplate(
        Reason.SUBMISSION_FAILED,
        "was never created, because spark-submit failed",
        "Correct what the message names, in the manifest or the namespace, and apply it again.",
    ),
    FailureKind.EXCEPTION: FailureTemplate(
        Reason.USER_EXCEPTION,
        "raised an exception{at}",
        "Correct the code{at}, or the data that it fails on. More memory or executors will not help.",
    ),
    FailureKind.RETRIED: FailureTemplate(
        Reason.TASK_FAILURES,
        "had tasks fail{at}",
        "Correct the cause{at}. If a service fails now and then, retry that one call in the code, so that Spark need "
        "not run the whole task again.",
    ),
    FailureKind.UNKNOWN: FailureTemplate(
        Reason.UNKNOWN_FAILURE, "failed for an unknown reason", "Read the driver's whole log (kubectl logs)."
    ),
}
