# Every failure that Elbowroom recognises. `catalogue.py` describes the fields.
#
# The first entry that matches wins, so a cause stands before its symptoms, and a narrow pattern before a wide one.
# Class names are often shaded, so patterns use the simple name.

# Disks and nodes

storage-limit:
  reason: DiskFull
  cause: exceeded the pod's storage limit, and the kubelet evicted it
  fix: >-
    Double that limit (the emptyDir's sizeLimit, or ephemeral-storage in {pod.template}), or mount a persistent volume
    named spark-local-dir-1.
  isShared: true
  removals:
    - '(Usage of EmptyDir volume \S+ exceeds the limit \S+)'
    - '((?:Pod ephemeral|Container \S+ exceeded its) local (?:ephemeral )?storage [^.]{0,80})'
  examples: ['Usage of EmptyDir volume "spark-local-dir-1" exceeds the limit "5Gi".']

neighbours-filled-disk:
  reason: Evicted
  owner: Platform
  cause: "{was} evicted from a node whose disk other pods filled"
  fix: >-
    Request ephemeral-storage in {pod.template}, because the kubelet first evicts pods that use more than they request.
    Give the other pods a limit.
  removals: # It used under 1 GiB. The figure leaves out volumes, so it would not clear an executor.
    - '(low on resource: ephemeral-storage\..{0,200}?Container spark\S*driver was using (?:\d{1,6}Ki|\d{1,3}Mi|\d{1,9})\b)'
  examples: ["The node was low on resource: ephemeral-storage. Container spark-kubernetes-driver was using 310Mi, request is 0."]

disk-full:
  reason: DiskFull
  cause: ran out of disk
  fix: >-
    Mount a larger volume named spark-local-dir-1 ({pod.volumes}), or spread shuffles and spills over more executors
    ({job.instances}). Request ephemeral-storage, in case other pods filled the node.
  driverFix: Free or enlarge the volume that the driver writes to ({pod.volumes}), or write to an object store.
  isShared: true
  errors: ['(No space left on device|Disk quota exceeded|not enough space on the disk)']
  removals:
    - '(The node was low on resource: (?:ephemeral-storage|inodes)|node had condition: \[DiskPressure])'
    - '(No space left on device|local-dirs (?:are bad|usable space is below))'
  examples: ["java.io.IOException: No space left on device"]

upload-buffer:
  reason: DiskFull
  cause: had no local directory with room to buffer an upload
  fix: Point spark.hadoop.fs.s3a.buffer.dir at a writable volume with more room ({pod.volumes}).
  errors: ['Could not find any valid (?:local )?directory for']
  examples: ["org.apache.hadoop.util.DiskChecker$DiskErrorException: Could not find any valid local directory for s3ablock-0001-"]

scratch-directory:
  reason: StartFailure
  owner: Platform
  cause: could not create its scratch directory
  fix: >-
    Most often the volume is not writable by Spark's user. Check its owner and mode ({pod.volumes}), or set fsGroup in
    the pod's securityContext.
  errors: ['Failed to create (?:a temp directory|local dir)']
  removals: ['((?:exit|exited with) code 53\b|Failed to create local directory)']
  exitCodes: [53]
  examples: ["java.io.IOException: Failed to create a temp directory (under /scratch) after 10 attempts!"]

node-pressure:
  reason: Evicted
  owner: Platform
  cause: "{was} evicted from a node under pressure"
  fix: Give it a higher priority than its neighbours ({pod.priority_class}), and have them request what they use.
  removals: ['(The node was low on resource: \w+|node had condition: \[\w+])']
  examples: ["The node was low on resource: memory. Threshold quantity: 100Mi."]

spot:
  reason: SpotInterruption
  owner: Platform
  cause: "{was} lost when a spot node was reclaimed"
  fix: To let executors migrate their data first, {decommission}. Or use on-demand nodes ({job.executor.node_selector}).
  driverFix: >-
    Keep the driver on on-demand nodes: add karpenter.sh/capacity-type: on-demand, or your provider's label, to
    {pod.node_selector}.
  removals: ['(?i)(spot[ _-]?(?:instance|interruption|termination|kill|preemption)[ \w]{0,30})']
  examples: [Executor decommission due to spot instance preemption]

consolidated:
  reason: NodeConsolidation
  owner: Platform
  cause: "{was} evicted when an autoscaler removed a node"
  fix: >-
    Add karpenter.sh/do-not-disrupt: "true", or cluster-autoscaler.kubernetes.io/safe-to-evict: "false", to
    {pod.annotations}.

node-lost:
  reason: NodeLost
  owner: Platform
  cause: "{was} lost when a node failed"
  fix: >-
    Check the node. To lose less work, checkpoint long chains of shuffles, or keep shuffle data off the nodes (a remote
    shuffle service).
  driverFix: Check the node. {job.retry}
  removals:
    - '(imminent node shutdown|node is shutting down|Node \S+ which was running pod \S+ is \w+)'
    - '(?i)(released on a \*lost\* node|(?:worker|slave|agent) lost|worker shutting down)'
  statuses: [DeletionByPodGC, NodeLost, NodeShutdown, Shutdown, ContainerStatusUnknown]
  examples: [Pod was terminated in response to imminent node shutdown.]

preempted:
  reason: Evicted
  owner: Platform
  cause: "{was} preempted by higher-priority work"
  fix: Give it a higher priority ({pod.priority_class}), or run it where it has a guaranteed share.
  removals: ['(was preempted|preempted by scheduler|Preempted in order to admit critical pod)']
  statuses: [PreemptionByScheduler, Preempting]
  examples: [Container container_7 was preempted.]

evicted:
  reason: Evicted
  owner: Platform
  cause: "{was} evicted"
  fix: To let executors migrate their data first, {decommission}. A PodDisruptionBudget makes drains wait.
  driverFix: "Protect it with a PodDisruptionBudget on spark-role: driver, with maxUnavailable: 0. {job.retry}"
  removals: ['brief reason: Evicted.{0,30}following message: (.{0,300}?)(?: The API gave|$)']
  examples: ["The API gave the following brief reason: Evicted The API gave the following message: Draining."]

deadline:
  reason: Evicted
  cause: exceeded the pod's deadline
  fix: Raise or remove activeDeadlineSeconds in {pod.template}.
  statuses: [DeadlineExceeded]

# Memory

oom-kill:
  reason: OutOfMemory
  cause: outgrew the container's memory limit of {limit}, and the kernel killed it
  fix: "{raise_overhead} Python, native libraries and buffers live outside the heap, so more heap will not help."
  isShared: true
  removals:
    - '(OOMKilled|killed by YARN for exceeding (?:\w+ )?memory limits(?:\. .{1,50}? memory used)?)'
    - '(running beyond \w+ memory limits|Exit status: 137\b)'
  statuses: [OOMKilled]
  examples: ["The executor with id 3 exited with exit code 137. termination reason: OOMKilled"]

result-size:
  reason: OutOfMemory
  cause: received more results than spark.driver.maxResultSize allows
  fix: >-
    Write the results out instead of collecting them, or raise spark.driver.maxResultSize to {more_results}, with
    {job.driver.memory} well above that.
  isDrivers: true
  errors: ['(Total size of serialized results of .{1,60} is bigger than \S+ \(.{1,20}?\))']
  examples: ["org.apache.spark.SparkException: Total size of serialized results of 9 tasks (1100.2 MiB) is bigger than spark.driver.maxResultSize (1024.0 MiB)"]

result-lost:
  reason: OutOfMemory
  cause: could not receive large task results, most likely for lack of memory
  fix: Write the results out instead of collecting them, or raise {job.driver.memory} from {heap} to {more_heap}.

broadcast:
  reason: OutOfMemory
  cause: could not build a broadcast in its heap of {heap}
  fix: >-
    Remove the broadcast hint and set spark.sql.autoBroadcastJoinThreshold to -1, or raise {job.driver.memory} to
    {more_heap}.
  isDrivers: true
  errors:
    - '(Not enough memory to build and broadcast)'
    - '(Size of broadcasted table far exceeds estimates)'
  examples:
    - "org.apache.spark.SparkException: Not enough memory to build and broadcast the table to all worker nodes."
    - "org.apache.spark.sql.execution.OutOfMemorySparkException: Size of broadcasted table far exceeds estimates and exceeds limit"

gpu-memory:
  reason: OutOfMemory
  cause: ran out of GPU memory
  fix: "Give each task less data: halve spark.sql.files.maxPartitionBytes, or double spark.sql.shuffle.partitions."
  errors: ['(GPU OutOfMemory|CUDA out of memory|std::bad_alloc: out_of_memory: RMM)']
  examples: ["com.nvidia.spark.rapids.jni.GpuSplitAndRetryOOM: GPU OutOfMemory: could not split inputs and retry"]

off-heap:
  reason: OutOfMemory
  cause: ran out of Spark's off-heap memory ({off_heap})
  fix: >-
    Raise spark.memory.offHeap.size from {off_heap} to {more_off_heap}, or give each task more of it: lower
    {job.executor.cores}, or use more partitions. More heap will not help.
  errors:
    - '(Not enough spark off-heap execution memory)'
    - 'CometNativeException: .{0,100}?(?:Additional allocation failed|Resources exhausted|[Ff]ailed to (?:acquire|allocate))'
    - '(Exceeded memory (?:pool|allocator) (?:cap|limit)|MEM_CAP_EXCEEDED)'
  examples:
    - "org.apache.gluten.exception.GlutenException: ThrowOnOomMemoryTarget$OutOfMemoryException: Not enough spark off-heap execution memory. Acquired: 8.0 MiB, granted: 0.0 B."
    - "org.apache.comet.CometNativeException: Additional allocation failed with top memory consumers as: ExternalSorter[2]"

metaspace:
  reason: OutOfMemory
  cause: ran out of room for classes
  fix: Raise or remove -XX:MaxMetaspaceSize in {pod.java_options}. More heap will not help.
  errors: ['(OutOfMemoryError: (?:Metaspace|Compressed class space))']
  examples: ["java.lang.OutOfMemoryError: Metaspace"]

threads:
  reason: OutOfMemory
  cause: could not start another thread
  fix: >-
    Close the clients and thread pools that the job creates, or raise the kubelet's podPidsLimit. More heap will not help.
  errors: ['(OutOfMemoryError: [Uu]nable to create (?:new )?native thread|can.t start new thread)']
  examples: ["java.lang.OutOfMemoryError: unable to create native thread: possibly out of memory or process/resource limits reached"]

direct-memory:
  reason: OutOfMemory
  cause: ran out of memory outside the heap
  fix: >-
    {raise_overhead} Direct buffers are also capped by -XX:MaxDirectMemorySize, which defaults to the heap's size: raise
    it in {pod.java_options}.
  errors:
    - '(OutOfDirectMemoryError|OutOfMemoryError: (?:Direct buffer|Cannot reserve)[ \w]*)'
    - 'arrow\.memory\.OutOfMemoryException|Failure allocating buffer'
    - '(CPU OutOfMemory|std::bad_alloc|Native memory allocation \(\w+\) failed)'
  examples:
    - "java.lang.OutOfMemoryError: Cannot reserve 4194304 bytes of direct buffer memory"
    - "org.apache.arrow.memory.OutOfMemoryException: Unable to allocate buffer of size 8192 due to memory limit."

array-limit:
  reason: LimitExceeded
  cause: built a row, value or batch over the JVM's limit of 2 GB
  fix: >-
    No memory setting lifts this. Split the largest groups, such as those of collect_list, or files that are read whole.
    For batches, lower spark.sql.execution.arrow.maxRecordsPerBatch or spark.sql.parquet.columnarReaderBatchSize.
  errors:
    - 'Cannot grow BufferHolder by size|Cannot grow internal buffer|OversizedAllocationException'
    - 'Requested array size exceeds VM limit|Required array (?:length|size) .{0,40}too large'
    - 'Cannot reserve additional contiguous bytes.{0,40}integer overflow|COLLECTION_SIZE_LIMIT_EXCEEDED|UTF16 String size is'
  examples:
    - "java.lang.IllegalArgumentException: Cannot grow BufferHolder by size 96 because the size after growing exceeds size limitation 2147483632"
    - "java.lang.OutOfMemoryError: Requested array size exceeds VM limit"

heap-under-minimum:
  reason: OutOfMemory
  cause: was given less heap than Spark's minimum of 450m
  fix: Raise {job.driver.memory} and {job.executor.memory} to at least 512m.
  errors: ['(?:System|Executor) memory \d+ must be at least \d+']
  examples: ["java.lang.IllegalArgumentException: System memory 268435456 must be at least 471859200."]

heap:
  reason: OutOfMemory
  cause: ran out of JVM heap ({heap})
  fix: >-
    Raise {pod.memory} from {heap} to {more_heap}. Or give each task less data: more partitions, no huge groups, or
    lower {job.executor.cores}.
  driverFix: >-
    Raise {job.driver.memory} from {heap} to {more_heap}, or bring less to the driver: write results out instead of
    collect() or toPandas(), and broadcast only small tables.
  isShared: true
  errors:
    - '(OutOfMemoryError: (?:Java heap space|GC overhead limit exceeded))'
    - '(Unable to acquire \d+ bytes of memory|\b(?:Spark)?OutOfMemoryError)'
  removals: ['((?:exit code|exited with code|[Ee]xit status):? 52\b|(?<!On)OutOfMemoryError|^OutOfMemory$)']
  exitCodes: [52]
  examples: ["java.lang.OutOfMemoryError: Java heap space"]

python-memory:
  reason: OutOfMemory
  cause: ran out of memory in Python
  fix: "{raise_overhead} Raise spark.executor.pyspark.memory too if it is set, or hold fewer rows at once."
  driverFix: "{raise_overhead} Or bring fewer rows to the driver."
  errors: ['(\b_?(?:Array|Arrow)?MemoryError\b)']
  examples: ["numpy._core._exceptions._ArrayMemoryError: Unable to allocate 9.31 GiB for an array"]

# Native crashes

illegal-instruction:
  reason: NativeCrash
  owner: Platform
  cause: ran a CPU instruction that its node lacks
  fix: Build the native library for an older CPU, or keep the job on newer nodes ({pod.node_selector}).
  errors: ['(SIGILL \(0x4\)|Illegal instruction)']
  removals: ['((?:exit code|exited with code|[Ee]xit status):? 132\b)']
  exitCodes: [132]
  examples: ["#  SIGILL (0x4) at pc=0x00007f11, pid=14, tid=88"]

native-crash:
  reason: NativeCrash
  cause: crashed in native code
  fix: >-
    The pod's log names the library under "Problematic frame". To keep that log, set {job.delete_executor_pods} to
    false. Then upgrade or turn off that library.
  driverFix: The driver's log names the library under "Problematic frame". Upgrade it or turn it off.
  errors:
    - 'Problematic frame:\s+# (.{1,200})'
    - '(SIG(?:SEGV|BUS) \(0x\w+\)|Fatal Python error: (?:Segmentation fault|Aborted)|Segmentation fault)'
  removals: ['((?:exit code|exited with code|[Ee]xit status):? 13[459]\b)']
  exitCodes: [134, 135, 139]
  examples: ["#  SIGSEGV (0xb) at pc=0x00007f11, pid=14, tid=88"]

# Spark's own limits

broadcast-limit:
  reason: LargeBroadcast
  cause: tried to broadcast more than Spark's fixed limit
  fix: >-
    No heap lifts that limit. Remove the broadcast hint, or set spark.sql.autoBroadcastJoinThreshold and
    spark.sql.adaptive.autoBroadcastJoinThreshold to -1.
  isDrivers: true
  errors: ['(Cannot broadcast the table (?:that is larger|over)[\w .:]{0,60})']
  examples: ["org.apache.spark.SparkException: Cannot broadcast the table that is larger than 8.0 GiB: 11.2 GiB."]

broadcast-timeout:
  reason: LargeBroadcast
  cause: timed out waiting for a broadcast
  fix: Raise spark.sql.broadcastTimeout to 1200, or remove the hint and set spark.sql.autoBroadcastJoinThreshold to -1.
  isDrivers: true
  errors: ['(Could not execute broadcast in \d+ secs)']
  examples: ["org.apache.spark.SparkException: Could not execute broadcast in 300 secs."]

rpc-limit:
  reason: LimitExceeded
  cause: built a message over spark.rpc.message.maxSize
  fix: >-
    Broadcast the large value that the tasks capture, or read it from storage. Or raise spark.rpc.message.maxSize, which
    is in MiB and at most 2047.
  isDrivers: true
  errors: ['((?:Serialized task \S+ was|Map output statuses were) \d+ bytes,? which exceeds)']
  examples: ["org.apache.spark.SparkException: Serialized task 3:0 was 150000000 bytes, which exceeds max allowed: spark.rpc.message.maxSize (134217728 bytes)."]

kryo-buffer:
  reason: UserException
  cause: could not serialise a large object
  fix: Raise spark.kryoserializer.buffer.max to 1g, or keep single rows and results smaller.
  errors: ['(Kryo serialization failed: Buffer overflow|KryoException: Buffer overflow)']
  examples: ["org.apache.spark.SparkException: Kryo serialization failed: Buffer overflow. Available: 0, required: 77."]

block-limit:
  reason: LimitExceeded
  cause: handled a block over Spark's limit of 2 GB
  fix: Raise spark.sql.shuffle.partitions. If one key has most of the rows, spread that key over several partitions.
  errors: ['(Too large frame: \d{10,12}\b|Adjusted frame length exceeds \d+|Size exceeds Integer\.MAX_VALUE)']
  examples: ["org.apache.spark.shuffle.FetchFailedException: Too large frame: 3011223344"]

generated-code-limit:
  reason: LimitExceeded
  cause: generated code over the JVM's size limit
  fix: Split the widest expression into several steps, or set spark.sql.codegen.wholeStage to false.
  errors: ['(grows beyond 64 KB|has grown past JVM limit of 0xFFFF)']
  examples: ['org.codehaus.commons.compiler.InternalCompilerException: Code of method "processNext()V" grows beyond 64 KB']

stack-overflow:
  reason: LimitExceeded
  cause: overflowed its stack{at}
  fix: >-
    The usual cause is a plan or lineage that a loop made very deep: checkpoint inside the loop, or use one select for
    many withColumn calls. Or add -Xss16m to {pod.java_options}.
  errors: ['StackOverflowError']
  examples: [java.lang.StackOverflowError]

dynamic-partitions:
  reason: LimitExceeded
  cause: wrote more partitions than Hive allows in one insert
  fix: Partition by fewer values, or raise spark.hadoop.hive.exec.max.dynamic.partitions in {job.spark_conf}.
  errors: ['Number of dynamic partitions created is']
  examples: ["org.apache.spark.SparkException: Number of dynamic partitions created is 1460, which is more than 1000."]

barrier-slots:
  reason: LimitExceeded
  cause: had fewer task slots than a barrier stage has tasks
  fix: Use fewer partitions or workers, or raise {job.instances}.
  isDrivers: true
  errors: ['(barrier stage that requires more slots than the total number of slots)']
  examples: ["org.apache.spark.scheduler.BarrierJobSlotsNumberCheckFailed: Barrier execution mode does not allow run a barrier stage that requires more slots than the total number of slots in the cluster currently."]

barrier-dynamic:
  reason: UserException
  cause: ran a barrier stage with dynamic allocation, which Spark does not support
  fix: Set {job.dynamic_allocation} to false.
  isDrivers: true
  errors: ['(Barrier execution mode does not support dynamic resource allocation)']
  examples: ["org.apache.spark.SparkException: Barrier execution mode does not support dynamic resource allocation for now."]

open-files:
  reason: LimitExceeded
  cause: had too many files open
  fix: Close the files and connections that the job opens, or write fewer partitions at once. Or raise the nodes' limit.
  errors: ['Too many open files']
  examples: ["java.io.FileNotFoundException: /scratch/temp_shuffle_1 (Too many open files)"]

# The API server's refusals. Old clients blame the service account for every 403, so RBAC comes last.

quota-needs-limit:
  reason: Unschedulable
  cause: could not create a pod, because a ResourceQuota requires a value that it lacks
  fix: For limits.cpu, set {job.executor.core_limit} and {job.driver.core_limit}. A LimitRange can supply a default.
  refusesPods: true
  fitsSubmission: true
  errors: ['(failed quota: \S+ must specify [\w.,/-]+)']
  examples: ['KubernetesClientException: pods "etl-exec-1" is forbidden: failed quota: team: must specify limits.cpu for: spark-kubernetes-executor']

quota:
  reason: Unschedulable
  owner: Platform
  cause: could not create its executors
  fix: Raise the namespace's ResourceQuota, or lower {job.instances} or the executors' size to fit it.
  refusesPods: true
  fitsSubmission: true
  errors: ['((?:exceeded|failed) quota: .{1,200}?)(?=\. Received status|$)']
  examples: ['KubernetesClientException: pods "etl-exec-1" is forbidden: exceeded quota: team, requested: cpu=2, used: cpu=7, limited: cpu=8']

limit-range:
  reason: Unschedulable
  cause: could not create a pod of this size
  fix: >-
    Keep {job.executor.core_request} at or under {job.executor.core_limit}, and cores and memory with its overhead within
    the namespace's LimitRange. The same holds for the driver.
  refusesPods: true
  fitsSubmission: true
  errors:
    - '((?:maximum|minimum) \w+ usage per (?:Container|Pod) is [^\]]{1,60}?)(?=[,.] |]|$)'
    - '(must be less than or equal to \w+ limit|max limit to request ratio per \w+)'
  examples: ['KubernetesClientException: pods "etl-exec-1" is forbidden: maximum memory usage per Container is 4Gi, but limit is 9Gi']

pod-security:
  reason: StartFailure
  cause: could not create a pod that meets the namespace's security rules
  fix: Set the securityContext fields that the message lists, in {job.driver.template} and {job.executor.template}.
  refusesPods: true
  fitsSubmission: true
  errors: ['(violates PodSecurity .{1,200}|unable to validate against any security context constraint)']
  examples: ['KubernetesClientException: pods "etl-exec-1" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true']

webhook-down:
  reason: StartFailure
  owner: Platform
  cause: could not create a pod, because an admission webhook did not answer
  fix: Check that webhook's pods and certificate, and that the API server can reach its port.
  refusesPods: true
  fitsSubmission: true
  errors: ['(failed calling webhook.{1,200})']
  examples: ['KubernetesClientException: Internal error occurred: failed calling webhook "policy.example.com": context deadline exceeded']

webhook-denial:
  reason: StartFailure
  cause: had a pod denied by an admission policy
  fix: Meet the rule that the message names, or ask the policy's owner for an exception.
  refusesPods: true
  fitsSubmission: true
  errors: ['((?:admission webhook \S+|ValidatingAdmissionPolicy \S+ with binding \S+) denied (?:the )?request.{1,200})']
  examples: ['KubernetesClientException: admission webhook "policy.example.com" denied the request: the label team is required']

service-account-missing:
  reason: StartFailure
  cause: names a service account that does not exist
  fix: Create it in this namespace, or correct {job.service_account}.
  refusesPods: true
  fitsSubmission: true
  errors: ['(serviceaccount "[^"]{1,200}" not found)']
  examples: ['KubernetesClientException: error looking up service account etl/spark: serviceaccount "spark" not found']

invalid-name:
  reason: StartFailure
  cause: generated a name or label that Kubernetes does not allow
  fix: Shorten the application's name and keep it to lower-case letters, digits and dashes. Check its labels and node selectors too.
  refusesPods: true
  fitsSubmission: true
  errors: ['(Invalid value: .{1,200}?(?:must be no more than 63|(?:DNS|RFC)[- ](?:1123|1035) \w+|a valid label must))']
  examples: ['KubernetesClientException: Pod "x" is invalid: metadata.labels: Invalid value: "a-long-name": must be no more than 63 characters']

forbidden:
  reason: StartFailure
  owner: Platform
  cause: lacks an RBAC permission
  fix: >-
    Set {job.service_account} to an account that may manage pods, services, configmaps and persistentvolumeclaims in this
    namespace.
  refusesPods: true
  errors: ['(User "system:serviceaccount:[^"]{1,200}" cannot (?!deletecollection)\w+ resource "\w+")']
  examples: ['KubernetesClientException: pods "etl-driver" is forbidden: User "system:serviceaccount:etl:default" cannot get resource "pods"']

# Images and classpaths

wrong-architecture:
  reason: StartFailure
  cause: has an image for another CPU architecture than its node's
  fix: Publish {image} for both amd64 and arm64, or add kubernetes.io/arch to {pod.node_selector}.
  errors: ['((?:exec \S+: )?exec format error)']
  examples: ["exec /opt/entrypoint.sh: exec format error"]

entry-point:
  reason: StartFailure
  cause: failed in the image's entry point
  fix: >-
    Build {image} on Apache Spark's and keep its entry point, which must accept the commands driver and executor. Give it
    a writable /tmp and working directory.
  errors:
    - '(\[FATAL tini \(\d+\)] .{1,200}|\S{0,100}entrypoint\S{0,20}: line \d+: .{1,200})'
    - '(exec: "?(?:driver|executor)\S{0,4}: (?:executable file )?not found|Unknown command: (?:driver|executor)\S*)'
  removals: ['((?:exit code|exited with code):? 12[67]\b)']
  exitCodes: [126, 127]
  examples: ["/opt/entrypoint.sh: line 12: exec: driver: not found"]

nameless-user:
  reason: StartFailure
  owner: Platform
  cause: runs as a user that has no entry in the image's passwd file
  fix: Add the user to /etc/passwd in {image}, or run as the image's own user (185 in Spark's). Kerberos is not involved.
  errors: ['invalid null input(?:\(s\)|: name)|getpwuid\(\): uid not found']
  examples: ["org.apache.hadoop.security.KerberosAuthException: failure to login: LoginException: NullPointerException: invalid null input: name"]

ivy-home:
  reason: DependencyFailure
  cause: has no writable home directory for downloaded packages
  fix: Set spark.jars.ivy to /tmp/.ivy2 in {job.spark_conf}, or build the jars into the job's image.
  fitsSubmission: true
  errors: ['(?:FileNotFoundException: |basedir must be absolute: )\S{0,200}\.ivy2']
  examples: ["java.io.FileNotFoundException: /nonexistent/.ivy2.5.2/cache/resolved-1.0.xml (No such file or directory)"]

unresolved-package:
  reason: DependencyFailure
  cause: could not download a package
  fix: Check its coordinates, and that pods can reach the repository (spark.jars.repositories). Or build it into the image.
  fitsSubmission: true
  errors: ['\[(?:unresolved dependency|download failed): ']
  examples: ["java.lang.RuntimeException: [unresolved dependency: com.example#tools_2.13;9.9: not found]"]

read-only-file-system:
  reason: StartFailure
  owner: Platform
  cause: wrote to a read-only file system
  fix: Mount an emptyDir on that directory ({pod.volumes}). Spark needs to write to /tmp and its working directory.
  errors: ['Read-only file system']
  examples: ["java.nio.file.FileSystemException: /tmp/spark-1f: Read-only file system"]

upload-path:
  reason: DependencyFailure
  cause: took a path for a file to upload
  fix: Write local:// before a path in the image. For other files, set spark.kubernetes.file.upload.path to shared storage.
  fitsSubmission: true
  errors: ['Please specify spark\.kubernetes\.file\.upload\.path|Uploading file \S+ failed']
  examples: ["org.apache.spark.SparkException: Please specify spark.kubernetes.file.upload.path property."]

spark-jars-hidden:
  reason: DependencyFailure
  cause: cannot find Spark's own classes
  fix: Check SPARK_HOME in {image}, and that no volume is mounted over Spark's jars directory ({pod.volumes}).
  errors: ['(Could not find or load main class org\.apache\.spark\.(?:launcher|deploy|executor)\S+)']
  examples: ["Error: Could not find or load main class org.apache.spark.launcher.Main"]

main-file:
  reason: DependencyFailure
  cause: cannot find the job's main file or class
  fix: Check the file's path and the class's name. A local:// path must exist inside {image} or on a mounted volume.
  fitsSubmission: true
  errors: ['((?:Failed to load|Could not find or load) (?:main )?class \S+|can.t open file .{1,200})']
  examples: ["Error: Failed to load class com.example.Etl."]

s3a-missing:
  reason: DependencyFailure
  cause: has no connector for S3
  fix: >-
    Add hadoop-aws, in exactly the version of Spark's Hadoop jars, and the AWS SDK bundle that it was built with to
    {image}. Use the scheme s3a.
  fitsSubmission: true
  errors:
    - '(?:Class ?NotFound|NoClassDefFound)\w+: (?:Class )?(?:org.apache.hadoop.fs.s3a|(?:com.amazonaws|software.amazon.awssdk)(?!\S*glue))'
    - 'No FileSystem for scheme:? "?s3'
  examples: ["java.lang.ClassNotFoundException: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found"]

file-system-missing:
  reason: DependencyFailure
  cause: has no connector for a file system
  fix: "Add it to {image}: gcs-connector for gs, or hadoop-azure for abfss and wasbs."
  fitsSubmission: true
  errors: ['No FileSystem for scheme|ClassNotFoundException: Class \S{1,100}FileSystem not found']
  examples: ['org.apache.hadoop.fs.UnsupportedFileSystemException: No FileSystem for scheme "gs"']

hadoop-mismatch:
  reason: DependencyFailure
  cause: has a hadoop-aws or AWS SDK that does not match its Hadoop
  fix: In {image}, use exactly the version of Spark's Hadoop jars for hadoop-aws, with the SDK bundle that it was built with.
  fitsSubmission: true
  errors:
    - 'NumberFormatException: For input string: "(?:60s|30s|200s|24h)"'
    - 'NoSuchMethodError: .{0,80}?(?:com\.amazonaws|software\.amazon|org\.apache\.hadoop\.(?:fs|util))'
    - '(?:ClassNotFoundException|NoClassDefFoundError): org.apache.hadoop.fs.(?:impl|statistics|StreamCapabilities|BulkDelete)'
  examples: ['java.lang.NumberFormatException: For input string: "60s"']

committer-missing:
  reason: DependencyFailure
  cause: lacks the classes of its cloud committer
  fix: Add spark-hadoop-cloud, in the version of Spark, to {image}.
  errors: ['ClassNotFoundException: \S{0,100}(?:PathOutputCommitProtocol|BindingParquetOutputCommitter)']
  examples: ["java.lang.ClassNotFoundException: org.apache.spark.internal.io.cloud.PathOutputCommitProtocol"]

connector-missing:
  reason: DependencyFailure
  cause: lacks a data source, catalog or JDBC driver
  fix: >-
    Add its jar to {image} or to spark.jars.packages. A fat jar must merge the files in META-INF/services. For JDBC, also
    set the option driver.
  errors: ['DATA_SOURCE_NOT_FOUND|Failed to find (?:the )?data source|No suitable driver|Cannot find catalog plugin class']
  examples: ["org.apache.spark.SparkClassNotFoundException: [DATA_SOURCE_NOT_FOUND] Failed to find the data source: kafka."]

scala-mismatch:
  reason: DependencyFailure
  cause: loaded a jar that was built for another version of Scala
  fix: Build the job and choose its libraries for the Scala of {image}. Spark 4 has 2.13, and Spark 3 usually 2.12.
  errors: ['NoSuchMethodError: (?:.\S{1,100} )?scala\.|(?:NoClassDefFoundError|ClassNotFoundException): scala[./]']
  examples: ["java.lang.NoSuchMethodError: 'scala.collection.mutable.WrappedArray scala.Predef$.wrapRefArray(java.lang.Object[])'"]

java-too-old:
  reason: DependencyFailure
  cause: loaded a class that needs a newer Java
  fix: Use a newer Java in {image}, or compile for its version. Class file version 55 is Java 11, 61 is 17, and 65 is 21.
  errors: ['UnsupportedClassVersionError']
  examples: ["java.lang.UnsupportedClassVersionError: com/example/Etl has been compiled by a more recent version of the Java Runtime (class file version 65.0)"]

java-too-new:
  reason: DependencyFailure
  cause: used a part of the JDK that this Java has closed or removed
  fix: >-
    Use a Java that this Spark supports in {image}, such as 17 for Spark 3.5. If the message names a package, open it
    with --add-opens in {pod.java_options}.
  errors:
    - 'InaccessibleObjectException|IllegalAccessError: .{1,300}? module java\.|cannot access class sun\.'
    - 'DirectByteBuffer\.<init>\(long, int\) not available|getSubject is (?:not )?supported|Unsupported class file major version'
  examples: ["java.lang.UnsupportedOperationException: sun.misc.Unsafe or java.nio.DirectByteBuffer.<init>(long, int) not available"]

builds-differ:
  reason: DependencyFailure
  cause: does not have the same classes on the driver and the executors
  fix: Give both one image, pinned by digest, with the job's jars in Spark's jars directory. Remove duplicate jars.
  errors: ['local class incompatible|cannot assign instance of (?:java\.lang\.invoke\.SerializedLambda|scala\.collection)']
  examples: ["java.io.InvalidClassException: org.apache.spark.rdd.RDD; local class incompatible: stream classdesc serialVersionUID = 1"]

jar-conflict:
  reason: DependencyFailure
  cause: loaded another version of a library than its caller was built for
  fix: Use the version that Spark ships, and libraries that were built for this version of Spark. Or shade your own copy.
  errors:
    - '\b(?:NoSuchMethod|NoSuchField|AbstractMethod|IncompatibleClassChange|Verify)Error'
    - 'Scala module \S+ requires Jackson|Incompatible Jackson version'
  examples: ["java.lang.NoSuchMethodError: 'void com.google.common.base.Preconditions.checkArgument(boolean, java.lang.String, long)'"]

native-library:
  reason: DependencyFailure
  cause: could not load a native library
  fix: Check that {image} has it, for this CPU and C library, and that /tmp is not mounted noexec.
  errors: ['UnsatisfiedLinkError|cannot open shared object file|version .GLIBC(?:XX)?_[\d.]+. not found']
  examples: ["java.lang.UnsatisfiedLinkError: /tmp/libsnappyjava.so: failed to map segment from shared object"]

class-missing:
  reason: DependencyFailure
  cause: could not find a class
  fix: Add the jar that has it to {image} or to spark.jars, and check the name's spelling.
  fitsSubmission: true
  errors:
    - 'ClassNotFoundException|NoClassDefFoundError: (?!Could not initialize)|.JavaPackage. object is not callable'
    - '(Failed to load [\w.$]+: [a-z]\w*/[\w/$]+)'
  examples:
    - "java.lang.NoClassDefFoundError: com/example/Tools"
    - "Error: Failed to load com.example.Ledger: org/example/money/Currency"

python-mismatch:
  reason: DependencyFailure
  cause: does not have the same Python on the driver and the executors
  fix: Give both one image, and set spark.pyspark.python to the same interpreter.
  errors: ['Python in worker has different version|Cannot run program "\S{0,100}python']
  examples: ["PySparkRuntimeError: [PYTHON_VERSION_MISMATCH] Python in worker has different version: 3.10 than that in driver: 3.12"]

python-module:
  reason: DependencyFailure
  cause: could not import a Python module{at}
  fix: Install it in {image}, or ship it with spark.submit.pyFiles or spark.archives. The executors need it too.
  errors: ['\b(?:ModuleNotFound|(?:PySpark)?Import)Error\b|numpy\.dtype size changed']
  examples: ["ModuleNotFoundError: No module named 'pyarrow'"]

python-crash:
  reason: OutOfMemory
  cause: lost a Python worker without an exception, most likely to the kernel's OOM killer
  fix: "{raise_overhead} If that does not help, set spark.python.worker.faulthandler.enabled to true."
  errors: ['(Python worker exited unexpectedly)']
  examples: ["org.apache.spark.SparkException: Python worker exited unexpectedly (crashed)"]

# Object stores

store-token-expired:
  reason: StorageFailure
  owner: Platform
  cause: used credentials that have expired
  fix: Use credentials that renew themselves, such as a role for the service account, in place of a session token.
  errors: ['ExpiredToken|(?:provided|security) token (?:has|included in the request is) expired|Lifetime validation failed']
  examples: ["software.amazon.awssdk.services.s3.model.S3Exception: The provided token has expired. (Service: S3, Status Code: 400)"]

store-role-refused:
  reason: StorageFailure
  owner: Platform
  cause: may not assume its cloud role
  fix: Make the role's trust policy name this namespace and the service account in {job.service_account}.
  errors: ['[Nn]ot authorized to perform:? sts:AssumeRole|No OpenIDConnect provider found|AADSTS7002(?:1\d?|2)\b']
  examples: ["StsException: Not authorized to perform sts:AssumeRoleWithWebIdentity (Service: Sts, Status Code: 403)"]

store-no-credentials:
  reason: StorageFailure
  cause: found no credentials for the object store
  fix: >-
    Give the driver and the executors the Secret or the service account's role, and name the provider that reads it, as
    in spark.hadoop.fs.s3a.aws.credentials.provider.
  errors:
    - 'trying to get security access token'
    - 'NoAuthWithAWSException|NoAwsCredentialsException|NoCredentialsError|Unable to load (?:AWS )?credentials from'
    - 'Invalid configuration value detected for fs\.azure\.account\.key|Configuration property \S+\.core\.windows\.net not found'
    - 'Error getting access token from metadata server|Application Default Credentials are not available|default credentials were not found'
  examples:
    - "org.apache.hadoop.fs.s3a.auth.NoAuthWithAWSException: No AWS Credentials provided by SimpleAWSCredentialsProvider"
    - "com.google.cloud.storage.StorageException: Error code 404 trying to get security access token from Compute Engine metadata"

store-region:
  reason: StorageFailure
  cause: has no region, or the wrong region or endpoint, for its bucket
  fix: >-
    Set spark.hadoop.fs.s3a.endpoint.region, and AWS_REGION on the driver and the executors. An Iceberg catalog has its
    own client.region and s3.endpoint.
  errors:
    - 'Unable to (?:load|find a) region|AWSRedirectException|PermanentRedirect|must be addressed using the specified endpoint'
    - 'AuthorizationHeaderMalformed|authorization header is malformed|IllegalLocationConstraint'
  examples: ["SdkClientException: Unable to load region from any of the providers in the chain"]

store-throttled:
  reason: StorageFailure
  owner: Service
  cause: "{was} throttled by the object store"
  fix: >-
    Use fewer writers or readers at once, and fewer, larger files. Or allow more retries, as with
    spark.hadoop.fs.s3a.retry.throttle.limit.
  errors:
    - '\bSlow ?Down\b|Please reduce your request rate|AWSServiceThrottledException'
    - '\bServerBusy\b|is over the account limit|\brateLimitExceeded|exceeded the rate limit for object'
  examples: ["AmazonS3Exception: Slow Down (Service: Amazon S3; Status Code: 503; Error Code: 503 Slow Down)"]

store-denied:
  reason: StorageFailure
  owner: Platform
  cause: "{was} denied access by the object store"
  fix: >-
    Check the credentials, or the role of the service account in {job.service_account}. It must be allowed to list, read
    and write that path, and to use its encryption key.
  errors:
    - 'AccessDeniedException: (?:s3|gs|abfs|wasb|Operation failed)|Service: (?:Amazon )?S3[;,] Status Code: 403'
    - 'InvalidAccessKeyId|SignatureDoesNotMatch|AuthorizationPermissionMismatch|AuthorizationFailure'
    - 'does not have storage\.\w+\.\w+ access|GoogleJsonResponseException: 40[13]|request is not authorized to perform this operation'
    - 'Server failed to authenticate the request'
  examples: ["java.nio.file.AccessDeniedException: s3a://lake/in: getFileStatus on s3a://lake/in: S3Exception: null (Service: S3, Status Code: 403)"]

store-no-bucket:
  reason: StorageFailure
  cause: named a bucket or container that does not exist
  fix: Check its name. For a store other than AWS, set spark.hadoop.fs.s3a.endpoint and fs.s3a.path.style.access.
  errors: ['NoSuchBucket|UnknownStoreException|Bucket \S+ does not exist|specified (?:bucket|filesystem|container) does not exist']
  examples: ["org.apache.hadoop.fs.s3a.UnknownStoreException: s3a://lake/in: Bucket does not exist"]

store-pool:
  reason: StorageFailure
  cause: ran out of HTTP connections
  fix: Raise spark.hadoop.fs.s3a.connection.maximum. If that only delays the failure, something leaves its streams open.
  errors: ['(Timeout waiting for connection from pool)']
  examples: ["SdkClientException: Unable to execute HTTP request: Timeout waiting for connection from pool"]

storage-quota:
  reason: StorageFailure
  owner: Platform
  cause: exceeded a quota in HDFS
  fix: Free space or files under that directory, or raise its quota.
  errors: ['[DN]SQuotaExceededException']
  examples: ["org.apache.hadoop.hdfs.protocol.DSQuotaExceededException: The DiskSpace quota of /user/etl is exceeded"]

download-cut:
  reason: StorageFailure
  owner: Unknown
  cause: had a download cut off
  fix: A store closes a connection that stays idle, as while a task is slow. Upgrade its connector, or read smaller splits.
  errors: ['(Premature end of Content-Length delimited message body)']
  examples: ["org.apache.http.ConnectionClosedException: Premature end of Content-Length delimited message body"]

store-unavailable:
  reason: StorageFailure
  owner: Service
  cause: got a server error from its storage
  fix: Check the store's health. To ride out short outages, raise spark.task.maxFailures. {job.retry}
  errors:
    - 'Service: (?:Amazon )?S3[;,] Status Code: 5\d\d|AWSStatus500Exception|GoogleJsonResponseException: 5\d\d'
    - 'BlockMissingException|could only be (?:replicated|written) to \d+|Name node is in safe mode'
  examples: ["S3Exception: We encountered an internal error. (Service: S3, Status Code: 500, Request ID: 1)"]

file-permission:
  reason: StorageFailure
  owner: Platform
  cause: may not read or write a path
  fix: Grant the pod's user access to that path. For a volume, set fsGroup in the pod's securityContext.
  errors: ['AccessControlException: Permission denied|\(Permission denied\)|\[Errno 13]|Mkdirs failed to create|AccessDeniedException: /']
  examples: ["java.io.IOException: Mkdirs failed to create file:/data/out/_temporary/0"]

event-log-directory:
  reason: StartFailure
  cause: could not find the directory for its event log
  fix: Create or mount spark.eventLog.dir, because Spark does not create it. In a bucket, put any object under that prefix.
  frames: [requireLogBaseDirAsDirectory]
  errors: ['Log directory \S+ (?:does not exist|is not a directory)']
  examples: ["java.lang.IllegalArgumentException: Log directory file:/logs is not a directory."]

event-log-exists:
  reason: StartFailure
  cause: found an event log with its own application id
  fix: Set spark.eventLog.overwrite to true, or give each run its own name.
  errors: ['Target log (?:file|directory) already exists']
  examples: ["java.io.IOException: Target log directory already exists (file:/logs/eventlog_v2_etl-0)"]

# Commits

commit-unknown:
  reason: CommitFailure
  owner: Service
  cause: does not know whether its commit succeeded
  fix: Read the table's history before you run it again, or rows may be written twice. Then check the catalog's health.
  errors: ['CommitStateUnknownException']
  examples: ["org.apache.iceberg.exceptions.CommitStateUnknownException: Service failed: 504"]

commit-lock:
  reason: CommitFailure
  owner: Platform
  cause: could not get the table's lock
  fix: Find the lock's holder. If that writer is gone, remove its lock.
  errors: ['[Ww]aiting for lock on|HoodieLockException|Unable to acquire lock']
  examples: ["org.apache.iceberg.exceptions.CommitFailedException: Timed out after 180000 ms waiting for lock on sales.orders"]

commit-conflict:
  reason: CommitFailure
  cause: conflicted with another writer of the same table
  fix: >-
    Run the writers in turn, or name separate partitions in their conditions. Otherwise repeat the whole operation: a
    retry of the commit alone does not help.
  errors:
    - 'Found (?:new )?conflicting (?:\w+ )?files|Cannot commit, (?:missing data files|found new)|Missing required files to delete'
    - 'Concurrent(?:Append|DeleteRead|DeleteDelete|Transaction|Write)Exception|(?:Metadata|Protocol)ChangedException|DELTA_CONCURRENT_'
    - 'HoodieWriteConflictException|Cannot resolve conflicts for overlapping writes'
  examples:
    - "org.apache.iceberg.exceptions.ValidationException: Found conflicting files that can contain records matching true"
    - "io.delta.exceptions.ConcurrentAppendException: Files were added to the root of the table by a concurrent update."

commit-race:
  reason: CommitFailure
  cause: kept losing its commit to other writers
  fix: Raise the Iceberg table's commit.retry.num-retries, or run fewer writers at once.
  errors: ['CommitFailedException: .{0,300}?(?:has changed|[Cc]oncurrent|stale table metadata|is not (?:the )?same as|already exists)']
  examples: ["org.apache.iceberg.exceptions.CommitFailedException: Requirement failed: branch main has changed"]

committer-overwrite:
  reason: CommitFailure
  cause: uses a committer that cannot overwrite partitions dynamically
  fix: Use the partitioned committer with fs.s3a.committer.staging.conflict-mode set to replace, or a table format.
  errors: ['does not support dynamicPartitionOverwrite']
  examples: ["java.io.IOException: PathOutputCommitter does not support dynamicPartitionOverwrite"]

unclustered-write:
  reason: UserException
  cause: wrote rows that are not grouped by partition
  fix: Sort within partitions by the table's partition columns, or set the write option fanout-enabled to true.
  errors: ['Incoming records violate the writer assumption|Already closed files for partition']
  examples: ["java.lang.IllegalStateException: Incoming records violate the writer assumption that records are clustered by spec"]

ambiguous-merge:
  reason: UserException
  cause: merged several source rows into one target row{at}
  fix: Keep one source row for each key before the MERGE.
  errors: ['multiple source rows matched|MERGE_CARDINALITY_VIOLATION|matched a single row from the target table with multiple']
  examples: ["DeltaUnsupportedOperationException: Cannot perform Merge as multiple source rows matched and attempted to modify the same target row"]

retry-found-file:
  reason: CommitFailure
  owner: Unknown
  cause: found the file that an earlier attempt of its task had left
  fix: This hides the real error. Look at why the first attempt of that task failed.
  errors: ['FileAlreadyExistsException: (?:File already exists: ?)?\S*/part-']
  examples: ["org.apache.hadoop.fs.FileAlreadyExistsException: s3a://lake/out/part-00007.parquet already exists"]

overwrites-input:
  reason: UserException
  cause: tried to overwrite what it was reading{at}
  fix: Write to another path or table, and swap them afterwards.
  errors: ['Cannot overwrite (?:a path|table \S+) that is also being read|UNSUPPORTED_OVERWRITE']
  examples: ["org.apache.spark.sql.AnalysisException: Cannot overwrite a path that is also being read from."]

committer-lost:
  reason: CommitFailure
  owner: Unknown
  cause: lost a task while it was committing its output
  fix: Spark gives up, because a retry could write rows twice. Find why that task or its executor was lost. {job.retry}
  isDrivers: true
  errors: ['(Authorized committer \S+ \S+ \S+ failed)']
  examples: ["org.apache.spark.SparkException: Authorized committer (attemptNumber=0, stage=1, partition=3) failed; but task commit success"]

output-exists:
  reason: UserException
  cause: wrote to a path or table that already exists{at}
  fix: Write somewhere else, or set the write's mode to append, or to overwrite if that data may be lost.
  errors: ['(?:PATH|TABLE_OR_VIEW|LOCATION)_ALREADY_EXISTS|FileAlreadyExistsException|AnalysisException: path \S+ already exists']
  examples: ["org.apache.spark.sql.AnalysisException: [PATH_ALREADY_EXISTS] Path s3a://lake/out already exists."]

# Streaming

kafka-data-loss:
  reason: BadInput
  cause: asked Kafka for offsets that are gone
  fix: Lengthen the topic's retention. To accept the gap and go on, set the option failOnDataLoss to false.
  errors: ['KAFKA_DATA_LOSS|[Ss]ome data may have been (?:lost|missed)|OffsetOutOfRangeException']
  examples: ["java.lang.IllegalStateException: Cannot fetch offset 12. Some data may have been lost because they are not available in Kafka any more"]

checkpoint-shared:
  reason: CommitFailure
  cause: shares its checkpoint with another streaming query
  fix: Give each query its own checkpointLocation, and stop the old driver before the new one starts.
  errors: ['Multiple streaming (?:queries are concurrently using|jobs detected)|CONCURRENT_STREAM_LOG_UPDATE']
  examples: ["org.apache.spark.SparkException: [CONCURRENT_STREAM_LOG_UPDATE] Concurrent update to the log."]

checkpoint-unusable:
  reason: BadInput
  cause: could not load its streaming state
  fix: >-
    Keep the checkpoint on durable storage that all pods share, and keep the query's keys and aggregates unchanged. If it
    is damaged, start a new one.
  errors: ['CANNOT_LOAD_STATE_STORE\.CANNOT_READ|Error reading (?:delta|snapshot|streaming state) file|StateSchemaNotCompatible|STATE_STORE_\w+_SCHEMA_NOT_COMPATIBLE']
  examples: ["java.lang.IllegalStateException: Error reading delta file file:/tmp/ckpt/state/0/3/1.delta"]

# Other services

remote-shuffle:
  reason: ServiceFailure
  owner: Platform
  cause: "{was} failed by the remote shuffle service"
  fix: Check that the service has enough healthy workers with free disk, and that it replicates shuffle data.
  errors: ['Celeborn\w*Exception|\bRss\w*Exception']
  examples:
    - "org.apache.celeborn.common.exception.CelebornIOException: Shuffle data lost for shuffle 4 partitionId 2!"
    - "org.apache.uniffle.common.exception.RssException: Blocks read inconsistent: expected 90 blocks, actual 71 blocks"

fetch:
  reason: FetchFailure
  owner: Platform
  cause: could not fetch shuffle data, though no executor is known to have been lost
  fix: >-
    Check the network and disks of the executors that hold the data. To ride out pauses, set spark.shuffle.io.maxRetries
    to 10 and spark.network.timeout to 300s.
  errors: ['FetchFailed|Missing an output location for shuffle']
  examples: ["org.apache.spark.shuffle.FetchFailedException: Connection reset by peer"]

certificate-name:
  reason: NetworkFailure
  cause: reached a server by a name that its TLS certificate does not cover
  fix: Use a name that is in the certificate. For an S3-compatible store, set spark.hadoop.fs.s3a.path.style.access to true.
  errors: ['(No subject alternative \w+ name matching \S+|doesn.t match any of the subject alternative names)']
  examples: ["javax.net.ssl.SSLHandshakeException: No subject alternative DNS name matching lake.store.example.com found."]

untrusted-certificate:
  reason: NetworkFailure
  owner: Platform
  cause: does not trust a server's TLS certificate
  fix: Mount a trust store with that server's CA in the driver and the executors, and check the name in its certificate.
  errors: ['(PKIX path \w+ failed|CERTIFICATE_VERIFY_FAILED|SSLPeerUnverifiedException.{0,150}|No subject alternative \w+.{0,100})']
  examples: ["javax.net.ssl.SSLHandshakeException: PKIX path building failed: unable to find valid certification path to requested target"]

api-server-dns:
  reason: NetworkFailure
  owner: Platform
  cause: cannot resolve the API server's name
  fix: Check the cluster's DNS (CoreDNS), and that network policies let this namespace reach it on port 53.
  errors: ['UnknownHostException: kubernetes\.default']
  examples: ["java.net.UnknownHostException: kubernetes.default.svc: Temporary failure in name resolution"]

driver-unreachable:
  reason: NetworkFailure
  owner: Platform
  cause: could not reach the driver's service
  fix: >-
    Check the cluster's DNS, that the driver pod is ready, and that no network policy or service mesh blocks ports 7078
    and 7079.
  errors: ['(?:UnknownHostException: |Failed to connect to )\S{1,200}-driver-svc']
  examples: ["java.io.IOException: Failed to connect to etl-1f-driver-svc.etl.svc:7078"]

unknown-host:
  reason: NetworkFailure
  owner: Unknown
  cause: could not resolve a host name
  fix: Check the name's spelling, and then the cluster's DNS. For a store other than AWS, set fs.s3a.path.style.access to true.
  errors: ['UnknownHostException|Name or service not known|Temporary failure in name resolution|No resolvable bootstrap urls']
  examples: ["java.net.UnknownHostException: warehouse.example.com"]

api-server-unreachable:
  reason: NetworkFailure
  owner: Platform
  cause: could not reach the API server
  fix: Check that network policies allow it, that a mesh's sidecar starts first, and that admission webhooks answer in time.
  errors: ['KubernetesClientException: .{0,400}?Caused by: .{0,200}?((?:SocketTimeout|Connect|Timeout)Exception.{0,100})']
  examples: ["io.fabric8.kubernetes.client.KubernetesClientException: Operation: [get] for kind: [Pod] failed. Caused by: java.net.ConnectException: Connection refused"]

login-refused:
  reason: ServiceFailure
  cause: had its login refused by a database or service
  fix: Check the user name, and the password, token or keytab in the job's Secret.
  errors:
    - 'password authentication failed for user|Access denied for user|Login failed for user|ORA-01017|SaslAuthenticationException'
    - 'No valid credentials provided|Client cannot authenticate via|(?:Topic|Group)AuthorizationException'
    - 'iceberg\.exceptions\.(?:NotAuthorized|Forbidden)Exception'
  examples: ['org.postgresql.util.PSQLException: FATAL: password authentication failed for user "etl"']

too-many-connections:
  reason: ServiceFailure
  cause: opened more connections than the database allows
  fix: Each running task opens one, so lower the JDBC option numPartitions.
  errors: ['too many clients already|Too many connections|remaining connection slots are reserved']
  examples: ["org.postgresql.util.PSQLException: FATAL: sorry, too many clients already"]

catalog-denied:
  reason: ServiceFailure
  owner: Platform
  cause: "{was} denied access by the Glue catalog"
  fix: Grant the job's role that permission on the database and the table, in IAM and in Lake Formation.
  errors: ['(Insufficient Lake Formation permission|not authorized to perform: glue:\w+)']
  examples: ["MetaException(message:Insufficient Lake Formation permission(s) on sales)"]

catalog-throttled:
  reason: ServiceFailure
  owner: Service
  cause: "{was} throttled by the Glue catalog"
  fix: Run fewer jobs against it at once, or ask for a higher request quota. {job.retry}
  errors: ['(Rate exceeded \(Service: (?:AWS)?Glue)']
  examples: ["software.amazon.awssdk.services.glue.model.GlueException: Rate exceeded (Service: Glue, Status Code: 400)"]

kafka-record-size:
  reason: LimitExceeded
  cause: sent Kafka a record that is too large
  fix: Make the records smaller, or raise the option kafka.max.request.size and the topic's max.message.bytes.
  errors: ['RecordTooLargeException']
  examples: ["org.apache.kafka.common.errors.RecordTooLargeException: The message is 2000000 bytes when serialized"]

driver-bind:
  reason: NetworkFailure
  cause: could not listen on its address
  fix: Set spark.driver.bindAddress to 0.0.0.0, and spark.driver.host to an address at which the executors reach the pod.
  errors: ['(Service .sparkDriver. failed after \d+ retries)']
  examples: ["java.net.BindException: Cannot assign requested address: Service 'sparkDriver' failed after 16 retries"]

python-start:
  reason: StartFailure
  cause: could not start a Python worker
  fix: Check that spark.pyspark.python names an interpreter in {image}, and that the executor has CPU and memory to spare.
  errors: ['(Python worker failed to connect back)']
  examples: ["org.apache.spark.SparkException: Python worker failed to connect back."]

rpc-timeout:
  reason: NetworkFailure
  owner: Unknown
  cause: got no answer from the driver or an executor in time
  fix: Look for long garbage collections or a lack of CPU there. To wait longer, set spark.network.timeout to 600s.
  errors: ['RpcTimeoutException']
  examples: ["org.apache.spark.rpc.RpcTimeoutException: Futures timed out after [120 seconds]."]

metastore-mismatch:
  reason: ServiceFailure
  owner: Platform
  cause: has a Hive client that does not match the metastore
  fix: Set spark.sql.hive.metastore.version and spark.sql.hive.metastore.jars for the metastore's version.
  errors: ['TApplicationException: Invalid method name']
  examples: ["org.apache.thrift.TApplicationException: Invalid method name: 'get_table'"]

metastore-unreachable:
  reason: ServiceFailure
  owner: Service
  cause: could not connect to the Hive metastore
  fix: Check that it is up, and that hive.metastore.uris and the TLS and SASL settings match it.
  errors: ['Could not connect to meta store|Failed to connect to Hive Metastore|Unable to instantiate \S+MetaStoreClient']
  examples: ["MetaException(message:Could not connect to meta store using any of the URIs provided.)"]

kafka-unreachable:
  reason: ServiceFailure
  owner: Service
  cause: got no answer from Kafka
  fix: Check the brokers' addresses, the options that start with kafka.security and kafka.sasl, and that the topic exists.
  errors: ['kafka\.common\.errors\.TimeoutException']
  examples: ["org.apache.kafka.common.errors.TimeoutException: Timed out waiting for a node assignment. Call: describeTopics"]

service-unreachable:
  reason: NetworkFailure
  owner: Unknown
  cause: could not connect to a service{at}
  fix: Check its address, that it is up, and that firewalls and network policies let both the driver and the executors reach it.
  errors:
    - 'Communications link failure|The connection attempt failed|TCP/IP connection to the host|Connection to \S+ refused'
    - 'java\.net\.(?:Connect|NoRouteToHost)Exception|ConnectTimeout(?:Exception|Error)|[Cc]onnect timed out|HttpHostConnectException'
  examples: ["com.mysql.cj.jdbc.exceptions.CommunicationsException: Communications link failure"]

# Input and queries. Spark's wrappers, such as FAILED_READ_FILE.NO_HINT, also cover storage errors and prove nothing.

read-timeout:
  reason: NetworkFailure
  owner: Unknown
  cause: got no answer from a service in time{at}
  fix: The trace names the client. Check that service's load, or raise the client's timeout.
  errors: ['SocketTimeoutException: Read timed out|ReadTimeout(?:Error)?: ']
  examples: ["java.net.SocketTimeoutException: Read timed out"]

input-changed:
  reason: BadInput
  cause: read a file that was deleted or replaced after it was listed
  fix: >-
    Do not overwrite a path while a job reads it, and have VACUUM or expiry keep files for longer than a run takes. Then
    run it again.
  errors: ['FAILED_READ_FILE\.FILE_NOT_EXIST|It is possible the underlying files have been updated|RemoteFileChangedException']
  examples: ["org.apache.spark.SparkException: [FAILED_READ_FILE.FILE_NOT_EXIST] Encountered error while reading file s3a://lake/in/0.parquet."]

input-missing:
  reason: BadInput
  cause: found no input at a path or table{at}
  fix: Check the name and the catalog, and that the job that writes it has finished.
  errors:
    - 'PATH_NOT_FOUND|(?:Path|Input path) does not exist|UNABLE_TO_INFER_SCHEMA|Unable to infer schema for|is not a Delta table'
    - 'FileNotFoundException: No such file or directory:? .?(?:s3|gs|abfs)|iceberg\.exceptions\.NotFoundException'
    - '(?:TABLE_OR_VIEW|SCHEMA)_NOT_FOUND|Table or view not found|NoSuch(?:Table|Database|Namespace)Exception'
  examples: ["org.apache.spark.sql.AnalysisException: [PATH_NOT_FOUND] Path does not exist: s3a://lake/in/day=3."]

input-corrupt:
  reason: BadInput
  cause: read a file that is damaged or in another format
  fix: Rewrite or remove that file. Setting spark.sql.files.ignoreCorruptFiles would silently drop its rows.
  errors:
    - 'is not a Parquet file|Malformed ORC file|Not an Avro data file|Not in GZIP format|incorrect header check'
    - 'EOFException: Unexpected end of input stream|ChecksumException'
  examples: ["java.lang.RuntimeException: s3a://lake/in/0.parquet is not a Parquet file. Expected magic number at tail"]

schema-mismatch:
  reason: BadInput
  cause: met data whose schema is not the expected one{at}
  fix: Make the reader's and the writer's types agree, with a cast or an explicit schema. For new columns, set mergeSchema.
  errors:
    - 'Parquet column cannot be converted|SchemaColumnConvertNotSupported|PARQUET_(?:COLUMN_DATA_TYPE_MISMATCH|TYPE_ILLEGAL)|Illegal Parquet type'
    - 'A schema mismatch detected|Failed (?:to merge (?:incompatible|fields)|merging schema)|CANNOT_MERGE_SCHEMAS|Cannot write incompatible data'
  examples: ["org.apache.spark.sql.AnalysisException: Illegal Parquet type: INT64 (TIMESTAMP(NANOS,true))"]

calendar-change:
  reason: BadInput
  cause: met a date that Spark 2 and later versions treat differently
  fix: Set the property that Spark's full message names to CORRECTED, or to LEGACY for Spark 2's behaviour.
  errors: ['SparkUpgradeException|INCONSISTENT_BEHAVIOR_CROSS_VERSION']
  examples: ["org.apache.spark.SparkUpgradeException: [INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME] You may get a different result"]

invalid-value:
  reason: UserException
  cause: met a value that ANSI mode rejects{at}
  fix: Correct the data, or get NULL for it with try_cast, try_divide and the like. Spark 4 turns spark.sql.ansi.enabled on.
  errors: ['\[(?:CAST_INVALID_INPUT|CAST_OVERFLOW|DIVIDE_BY_ZERO|ARITHMETIC_OVERFLOW|INVALID_ARRAY_INDEX|NUMERIC_VALUE_OUT_OF_RANGE|CANNOT_PARSE_TIMESTAMP)']
  examples: ["org.apache.spark.SparkArithmeticException: [DIVIDE_BY_ZERO] Division by zero."]

invalid-record:
  reason: BadInput
  cause: met a record that breaks a schema or constraint{at}
  fix: Correct or filter out such records. To keep those that cannot be parsed, read in PERMISSIVE mode.
  errors:
    - 'MALFORMED_(?:CSV_)?RECORD|Malformed records are detected|TextParsingException|InvariantViolationException|NOT_NULL_ASSERT_VIOLATION'
    - 'violates (?:unique|not-null|foreign key) constraint|IntegrityConstraintViolationException'
  examples: ["org.apache.spark.SparkException: [MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION] Malformed records are detected in record parsing"]

not-serialisable:
  reason: UserException
  cause: could not send a function to its executors{at}
  fix: The function captures an object such as a connection, a lock or the session. Create that inside the task.
  isDrivers: true
  errors: ['NotSerializableException|Task not serializable|PicklingError|CONTEXT_ONLY_VALID_ON_DRIVER']
  examples: ["java.io.NotSerializableException: com.example.Client"]

invalid-query:
  reason: UserException
  cause: ran a query that Spark rejected{at}
  fix: Correct the query{at}. If it has not changed, check whether its tables' columns have.
  errors:
    - '\[(?:UNRESOLVED_(?:COLUMN|FIELD|ROUTINE)|AMBIGUOUS_REFERENCE|DATATYPE_MISMATCH|PARSE_SYNTAX_ERROR|MISSING_AGGREGATION|COLUMN_ALREADY_EXISTS|NUM_COLUMNS_MISMATCH)'
    - 'AnalysisException: (?:[Cc]annot resolve|Column \S+ does not exist|Reference \S+ is ambiguous)|(?:parser|captured|utils)\.ParseException'
  examples: ["org.apache.spark.sql.AnalysisException: [UNRESOLVED_COLUMN.WITH_SUGGESTION] A column with name `cents` cannot be resolved."]

# Pods that never ran

unschedulable:
  reason: Unschedulable
  cause: could not be scheduled on any node
  fix: >-
    Request no more than a node offers ({pod.memory}, {pod.core_request}), check its node selector and tolerations, or add
    nodes that fit.

no-executors:
  reason: Unschedulable
  owner: Unknown
  cause: had tasks to run, but never got an executor
  fix: >-
    Check that a node or queue has room for an executor ({job.executor.memory}, {job.executor.cores}), and that nodes can
    pull the image.

image:
  reason: ImagePullFailure
  cause: could not pull the image
  fix: Check the name and tag in {job.image}, and that {job.image_pull_secrets} lets the nodes read it.
  statuses: [ErrImagePull, ImagePullBackOff, ErrImageNeverPull, InvalidImageName, ImageInspectError]

cannot-start:
  reason: StartFailure
  cause: could not start
  fix: Create what the message names, or correct the pod's environment, secrets, volumes or init containers.
  statuses: [StartError, ContainerCannotRun]

refused:
  reason: StartFailure
  owner: Platform
  cause: "{was} rejected by the kubelet"
  fix: The scheduler and the node disagreed, which seldom happens twice. Run it again.
  driverFix: "{job.retry}"
  statuses: [OutOfcpu, OutOfmemory, OutOfpods, UnexpectedAdmissionError, NodeAffinity]

rejected:
  reason: SubmissionFailed
  owner: Unknown
  cause: was never created, because spark-submit failed
  fix: Correct what the message names, in the manifest or the namespace, and apply it again.

end-missed:
  reason: UnknownFailure
  owner: Platform
  cause: succeeded, but its pod was deleted before the Spark operator saw it end
  fix: >-
    The job's work is done, so check before you run it again. Have whatever deletes finished pods wait, and check that
    the Spark operator keeps up.

# Symptoms, for which any other evidence is better

silent:
  reason: ExecutorLost
  owner: Unknown
  cause: stopped sending heartbeats
  fix: >-
    Either the node failed, or garbage collection stalled the JVM: check the node, and otherwise raise {pod.memory} from
    {heap} to {more_heap}.
  isSymptom: true
  removals: ['(heartbeat timed out after \d+ ms|Unable to send heartbeats|(?:exit|with) code 56\b)']
  exitCodes: [56]
  examples: [Executor heartbeat timed out after 131000 ms]

deleted:
  reason: Evicted
  owner: Unknown
  cause: "{was} deleted or evicted, and nothing records by whom"
  fix: Look for a drain, an autoscaler or a spot interruption at that time. To lose less work, {decommission}.
  driverFix: The API server's audit log says who deleted it. {job.retry}
  isSymptom: true
  removals: ['()(?:deleted by a user or the framework|was not found in the cluster|[Dd]ecommission)']
  examples: [The executor with id 2 was deleted by a user or the framework.]

killed:
  reason: ExecutorLost
  owner: Unknown
  cause: "{was} killed by a signal"
  fix: "If nobody stopped it, it probably ran out of memory: raise {pod.memory_overhead} to {more_overhead}."
  isSymptom: true
  removals: ['((?:exit code|exited with code|[Ee]xit status):? 1(?:37|43)\b)']
  exitCodes: [137, 143]
  examples: [The executor with id 2 exited with exit code 143.]

crashed:
  reason: ExecutorLost
  owner: Unknown
  cause: crashed
  fix: Its log gives the reason. To keep that, set {job.delete_executor_pods} to false.
  isSymptom: true
  removals: ['((?:exit code|exited with code|[Ee]xit status):? -?\d+|Remote RPC client disassociated)']
  examples: [The executor with id 2 exited with exit code 1.]

shut-down:
  reason: UnknownFailure
  owner: Unknown
  cause: stopped while a job was running
  fix: It ran out of memory, was killed, or called stop() early. Its log and the status of its pod show which.

# What is left is quoted, with no guess

exception:
  reason: UserException
  owner: Unknown
  cause: raised an exception{at}
  fix: Elbowroom does not know this exception's cause. Start from its whole trace{at}, in the driver's log.

retried:
  reason: TaskFailures
  owner: Unknown
  cause: had tasks fail{at}
  fix: >-
    Look for the cause{at}. If a service fails now and then, retry that one call in the code, so that Spark need not run
    the whole task again.

unknown:
  reason: UnknownFailure
  owner: Unknown
  cause: failed for an unknown reason
  fix: Read the driver's whole log (kubectl logs).
