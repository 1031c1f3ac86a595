"""For each kind of failure: its reason, what happened, and what to change. `incident.to_finding` fills them in."""

from msgspec import Struct

from elbowroom.analysis.failures.patterns import FailureKind
from elbowroom.analysis.finding import Reason

_DECOMMISSION = "set spark.decommission.enabled and spark.storage.decommission.enabled to true"
_ON_DEMAND = (
    "Keep the driver on on-demand nodes (spec.driver.nodeSelector, such as karpenter.sh/capacity-type: on-demand)."
)
_RETRY = "Let the operator run it again: spec.restartPolicy {{type: OnFailure, onFailureRetries: 2}}."
_KEEP_PODS = "To read such a pod's log, set spec.executor.deleteOnTermination to false."
_MORE_OVERHEAD = "Raise spec.{role}.memoryOverhead from {overhead} to {more_overhead}."
_SMALLER_TASKS = "Or give each task less data: more partitions, no huge groups, or fewer spec.executor.cores."


class FailureTemplate(Struct, frozen=True):
    reason: Reason
    happened: str  # After "the driver" or "executor 3".
    advice: str
    for_driver: str = ""


TEMPLATES = {
    FailureKind.HEAP: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "ran out of JVM heap, which is {heap}",
        f"Raise spec.executor.memory from {{heap}} to {{more_heap}}. {_SMALLER_TASKS}",
        "Raise spec.driver.memory from {heap} to {more_heap}, or bring less to the driver: write results out instead "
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
        "lost a Python worker without an exception, which most often is the kernel killing it for memory",
        f"{_MORE_OVERHEAD} If that does not help, set spark.python.worker.faulthandler.enabled to true.",
    ),
    FailureKind.RESULT_SIZE: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "was sent more results than it may hold",
        "Write the results out instead of collecting them, or raise spark.driver.maxResultSize to {more_results}, "
        "with spec.driver.memory well above that.",
    ),
    FailureKind.RESULT_LOST: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "could not take in large task results, which most often is for lack of memory",
        "Write the results out instead of collecting them, or raise spec.driver.memory from {heap} to {more_heap}.",
    ),
    FailureKind.BROADCAST: FailureTemplate(
        Reason.OUT_OF_MEMORY,
        "could not build a broadcast in its heap of {heap}",
        "Remove the broadcast hint and set spark.sql.autoBroadcastJoinThreshold to -1, or raise spec.driver.memory to "
        "{more_heap}.",
    ),
    FailureKind.DISK_FULL: FailureTemplate(
        Reason.DISK_FULL,
        "ran out of disk",
        "Mount a larger volume named spark-local-dir-1 (spec.volumes, spec.{role}.volumeMounts), or spread shuffles "
        "and spills over more spec.executor.instances. If the job writes its own files, check that disk.",
        "Free or enlarge the volume that the driver writes to (spec.volumes), or write to an object store.",
    ),
    FailureKind.STORAGE_LIMIT: FailureTemplate(
        Reason.DISK_FULL,
        "used more disk than a pod may, and the kubelet evicted it",
        "Double that limit (the emptyDir's sizeLimit in spec.volumes, or ephemeral-storage in spec.{role}.template), "
        "or mount a persistent volume named spark-local-dir-1.",
    ),
    FailureKind.NODE_PRESSURE: FailureTemplate(
        Reason.EVICTED,
        "had to leave a node under pressure",
        "Give it a spec.{role}.priorityClassName above its neighbours', and have them request what they use.",
    ),
    FailureKind.PREEMPTED: FailureTemplate(
        Reason.EVICTED,
        "had to make room for more important work",
        "Give it a higher spec.{role}.priorityClassName, or run it where it has a guaranteed share.",
    ),
    FailureKind.EVICTED: FailureTemplate(
        Reason.EVICTED,
        "got evicted",
        f"So that executors hand over their data, {_DECOMMISSION}. A PodDisruptionBudget makes drains wait.",
        f"Protect it with a PodDisruptionBudget on spark-role: driver, with maxUnavailable: 0. {_RETRY}",
    ),
    FailureKind.SPOT: FailureTemplate(
        Reason.SPOT_INTERRUPTION,
        "went when a spot node was taken back",
        f"So that executors hand over their data in time, {_DECOMMISSION}. Or use on-demand nodes "
        "(spec.executor.nodeSelector).",
        _ON_DEMAND,
    ),
    FailureKind.CONSOLIDATED: FailureTemplate(
        Reason.NODE_CONSOLIDATION,
        "got evicted when an autoscaler removed a node",
        'Add karpenter.sh/do-not-disrupt: "true", or cluster-autoscaler.kubernetes.io/safe-to-evict: "false", to '
        "spec.{role}.annotations.",
    ),
    FailureKind.NODE_LOST: FailureTemplate(
        Reason.NODE_LOST,
        "went down with a node",
        "Have the node looked at. To lose less work, checkpoint long chains of shuffles, or keep shuffle data off the "
        "nodes (a remote shuffle service).",
        f"Have the node looked at. {_RETRY}",
    ),
    FailureKind.DELETED: FailureTemplate(
        Reason.EVICTED,
        "got deleted or evicted, and nothing says by whom",
        f"Look for a drain, an autoscaler or a spot interruption at that time. To lose less work, {_DECOMMISSION}.",
        f"The API server's audit log says who deleted it. {_RETRY}",
    ),
    FailureKind.SILENT: FailureTemplate(
        Reason.EXECUTOR_LOST,
        "stopped answering",
        "Either the node failed, or garbage collection stalled the JVM: check the node, and otherwise raise "
        "spec.{role}.memory from {heap} to {more_heap}.",
    ),
    FailureKind.KILLED: FailureTemplate(
        Reason.EXECUTOR_LOST,
        "got killed by a signal",
        "If nobody stopped it, it was probably for memory: raise spec.{role}.memoryOverhead to {more_overhead}.",
    ),
    FailureKind.CRASHED: FailureTemplate(Reason.EXECUTOR_LOST, "died", f"Its own log says why. {_KEEP_PODS}"),
    FailureKind.FETCH: FailureTemplate(
        Reason.FETCH_FAILURE,
        "could not fetch shuffle data, though no executor is known to have been lost",
        "Check the network and disks of the executors that hold the data. To ride out pauses, set "
        "spark.shuffle.io.maxRetries to 10 and spark.network.timeout to 300s.",
    ),
    FailureKind.UNSCHEDULABLE: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "found no node to run on",
        "Ask for what a node offers (spec.{role}.memory, coreRequest, nodeSelector, tolerations), or add such nodes.",
    ),
    FailureKind.NO_EXECUTORS: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "had work to hand out, but never got an executor",
        "Check that a node or queue has room for spec.executor.memory and cores, and that nodes can pull the image.",
    ),
    FailureKind.IMAGE: FailureTemplate(
        Reason.IMAGE_PULL_FAILURE,
        "could not pull the image",
        "Check the name and tag in spec.image, and that spec.imagePullSecrets lets the nodes read it.",
    ),
    FailureKind.CANNOT_START: FailureTemplate(
        Reason.START_FAILURE,
        "could not start",
        "Create what the message names, or correct the env, secrets, volumes or init containers under spec.{role}.",
    ),
    FailureKind.REFUSED: FailureTemplate(
        Reason.START_FAILURE,
        "got turned away by the kubelet",
        "The scheduler and the node disagreed, which seldom happens twice. Run it again.",
        _RETRY,
    ),
    FailureKind.FORBIDDEN: FailureTemplate(
        Reason.START_FAILURE,
        "lacks a right in the cluster",
        "Set spec.driver.serviceAccount to an account that may manage pods, services, configmaps and "
        "persistentvolumeclaims in this namespace.",
    ),
    FailureKind.QUOTA: FailureTemplate(
        Reason.UNSCHEDULABLE,
        "could not create its executors",
        "Raise the namespace's ResourceQuota, or lower spec.executor.instances, cores or memory to fit it.",
    ),
    FailureKind.DEADLINE: FailureTemplate(
        Reason.EVICTED, "ran past the pod's deadline", "Raise or remove activeDeadlineSeconds in spec.{role}.template."
    ),
    FailureKind.BROADCAST_TIMEOUT: FailureTemplate(
        Reason.LARGE_BROADCAST,
        "gave up waiting for a broadcast",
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
        "It ran out of memory, was killed, or called stop() early. Its own log (kubectl logs) and its pod say which.",
    ),
    FailureKind.REJECTED: FailureTemplate(
        Reason.SUBMISSION_FAILED,
        "was never created, since spark-submit failed",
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
        Reason.UNKNOWN_FAILURE,
        "failed for no known cause",
        "Read the driver's whole log (kubectl logs).",
    ),
}
