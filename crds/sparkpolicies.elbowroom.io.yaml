# Generated from elbowroom.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkpolicies.elbowroom.io
spec:
  group: elbowroom.io
  scope: Cluster
  names:
    kind: SparkPolicy
    plural: sparkpolicies
    categories:
    - elbowroom
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Priority
      type: integer
      jsonPath: .spec.priority
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Says what Elbowroom may do to the Spark applications that it covers. Those that none covers are observed.
        properties:
          metadata:
            type: object
          spec:
            properties:
              mode:
                enum:
                - Observe
                - Steer
                - Enforce
                type: string
                description: Observe predicts, warns and diagnoses. Steer also steers new executor pods and moves running
                  ones. Enforce also holds and denies applications and adds Spark settings, where the policy asks for that.
                default: Observe
              priority:
                description: Of the policies that cover an application, the highest wins whole. A tie goes to the first by
                  name.
                maximum: 1000000
                minimum: -1000000
                type: integer
                default: 0
              namespaceSelector:
                description: Covers applications in namespaces with these labels. Empty covers every namespace.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        operator:
                          description: How it is tested.
                          enum: &id001
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                            type: string
                          maxItems: 256
                          type: array
                      required: &id002
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations: &id003
                      - fieldPath: .values
                        message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                type: object
                default: {}
              selector:
                description: Covers applications with these labels. Empty covers every application.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        operator:
                          description: How it is tested.
                          enum: *id001
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?$
                            type: string
                          maxItems: 256
                          type: array
                      required: *id002
                      type: object
                      x-kubernetes-validations: *id003
                    maxItems: 64
                    type: array
                type: object
                default: {}
              admission:
                properties:
                  rules:
                    description: The first that applies decides. With none, the application is admitted.
                    items:
                      description: Applies when all of its tests hold. What is not known, such as a new job's runtime, passes
                        no test.
                      properties:
                        action:
                          enum:
                          - Admit
                          - Warn
                          - Hold
                          - Deny
                          type: string
                          description: Below Enforce, Hold and Deny only warn of what they would have done.
                        risk:
                          enum:
                          - Medium
                          - High
                          type: string
                          description: The interference risk is this or higher.
                        runtimeOver:
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                          type: string
                          description: The predicted runtime, with the predicted slowdown, is over this.
                        coreHoursOver:
                          minimum: 0
                          type: number
                          description: That runtime times the executors' cores is over this.
                        missesDeadline:
                          description: That runtime is over the application's elbowroom.io/deadline.
                          type: boolean
                          default: false
                      required:
                      - action
                      type: object
                      x-kubernetes-validations:
                      - message: a rule needs risk, runtimeOver, coreHoursOver or missesDeadline
                        rule: has(self.risk) || has(self.runtimeOver) || has(self.coreHoursOver) || self.missesDeadline
                    maxItems: 16
                    type: array
                  maxHold:
                    description: The longest that an application is held, such as 90s or 1h30m.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 15m
                  releaseInterval:
                    description: The least time between two releases, unless a hold has reached its limit.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 15s
                type: object
                description: Which applications are warned of, held or denied.
                default: {}
              placement:
                properties:
                  enabled:
                    description: In Steer and Enforce, give new executor pods a preference for nodes that are not short of
                      what they need.
                    type: boolean
                    default: true
                  percent:
                    description: The share of recurring jobs that are steered. The rest are controls.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 100
                  spread:
                    description: Where executors with the same bottleneck are spread. On an autoscaled pool, spreading can
                      buy or keep nodes.
                    enum:
                    - Never
                    - FixedPools
                    - Always
                    type: string
                    default: FixedPools
                  otherSchedulers:
                    description: Steer under YuniKorn and Volcano too, which may ignore preferences, and may treat an eviction
                      as a gang's end.
                    type: boolean
                    default: false
                  randomPercent:
                    description: The share of steered jobs' executors that prefer a node drawn at random instead, even a busy
                      one. A few percent let `elbowroom simulate` tell what a node's load costs from what a job's own work
                      does.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 0
                type: object
                description: Steering of new executor pods.
                default: {}
              moves:
                properties:
                  enabled:
                    description: In Steer and Enforce, evict an executor that a neighbour slows, where that is expected to
                      pay.
                    type: boolean
                    default: true
                  percent:
                    description: The share of recurring jobs whose executors may be moved. Only those that are steered can
                      be.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 100
                  maxPerAttempt:
                    description: The most evictions in one attempt of an application.
                    maximum: 10
                    minimum: 0
                    type: integer
                    default: 2
                  cooldown:
                    description: The least time between two evictions in one attempt, such as 90s or 2m.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 2m
                  maxPerNode:
                    description: The most evictions from one node in ten minutes, counting every policy's.
                    maximum: 1000
                    minimum: 0
                    type: integer
                    default: 2
                  maxPerCluster:
                    description: The most evictions in the whole cluster in ten minutes, counting every policy's.
                    maximum: 1000
                    minimum: 0
                    type: integer
                    default: 10
                  streaming:
                    description: Move the executors of streaming jobs too.
                    type: boolean
                    default: false
                  despiteDoNotDisrupt:
                    description: Move pods that are annotated karpenter.sh/do-not-disrupt, or not safe to evict, too.
                    type: boolean
                    default: false
                  despiteCachedBlocks:
                    description: 'Move executors that hold cached blocks, too. Spark computes lost blocks again, unless they
                      are a localCheckpoint''s: then the job fails.'
                    type: boolean
                    default: false
                  decommission:
                    description: In Enforce, turn on Spark's graceful decommissioning at admission, where the application
                      does not set it. The image must have /opt/decom.sh.
                    type: boolean
                    default: false
                type: object
                description: Eviction of slowed executors.
                default: {}
              eventLogs:
                properties:
                  allowedLocations:
                    description: Prefixes under which event logs may be read, such as s3a://logs/{namespace}. `{namespace}`
                      stands for the application's namespace. With none, no log is read and no runtime is learned.
                    items:
                      maxLength: 500
                      pattern: ^(/|[A-Za-z][A-Za-z0-9]*:/)
                      type: string
                    maxItems: 64
                    type: array
                type: object
                description: Where the controller may read event logs.
                default: {}
              diagnoses:
                properties:
                  nameOtherNamespaces:
                    description: Let a diagnosis name a neighbour that is in another namespace than the application.
                    type: boolean
                    default: false
                  retention:
                    description: How long a SparkDiagnosis is kept after its attempt ends, such as 36h or 7d.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,3})? ?[smhdSMHD] ?)+$
                    type: string
                    default: 7d
                type: object
                description: What a SparkDiagnosis may say, and how long it is kept.
                default: {}
              tuning:
                properties:
                  apply:
                    description: 'In Enforce, set the recommended settings at admission, on applications annotated elbowroom.io/tune:
                      "true".'
                    type: boolean
                    default: false
                  gitOps:
                    description: On those that Argo CD or Flux manages too, where a changed field shows as drift.
                    type: boolean
                    default: false
                  goal:
                    enum:
                    - Fastest
                    - Cheapest
                    - CheapestWithinDeadline
                    type: string
                    description: For applications with no elbowroom.io/goal. Without an elbowroom.io/deadline, CheapestWithinDeadline
                      allows 10% over the job's own runtime.
                    default: CheapestWithinDeadline
                  bounds:
                    description: The values that may be recommended.
                    properties:
                      executors:
                        properties:
                          min:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The least.
                          max:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The most.
                        type: object
                        description: Without a max, all cores together may grow to four times the job's own.
                      cores:
                        properties:
                          min:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The least.
                          max:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The most.
                        type: object
                        description: Of one executor. Without a max, 8.
                      maxTotalCores:
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        description: Executors times cores.
                      memory:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: An executor's heap. Without a max, eight times the job's own, as for the other memories.
                      memoryOverhead:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: An executor's memory outside the heap.
                      shufflePartitions:
                        properties:
                          min:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The least.
                          max:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: The most.
                        type: object
                        description: spark.sql.shuffle.partitions. Without a max, 20,000.
                      splitSize:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: spark.sql.files.maxPartitionBytes. Without them, 16m to 1g.
                      broadcastThreshold:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: spark.sql.autoBroadcastJoinThreshold, where 0m is off. Without a max, 256m.
                      driverMemory:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: It is changed only after the driver has run out of it.
                      driverMemoryOverhead:
                        properties:
                          min:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The least, such as 512m or 4Gi.
                          max:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The most.
                        type: object
                        description: Likewise.
                    type: object
                    default: {}
                  maxTrials:
                    description: The most settings that a job is run with, on input of like size, before it keeps the best.
                    maximum: 10
                    minimum: 1
                    type: integer
                    default: 10
                type: object
                description: What is recommended for each recurring job, and whether it is applied.
                default: {}
              defaults:
                description: For what applications leave unset.
                properties:
                  executors:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: Not under dynamic allocation.
                  cores:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: Of one executor.
                  memory:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: An executor's heap, such as 2g or 2Gi.
                  memoryOverhead:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: An executor's memory outside the heap.
                  shufflePartitions:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: spark.sql.shuffle.partitions.
                  splitSize:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: spark.sql.files.maxPartitionBytes.
                  broadcastThreshold:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: spark.sql.autoBroadcastJoinThreshold, where 0m is off.
                  driverMemory:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: The driver's heap.
                  driverMemoryOverhead:
                    maxLength: 16
                    pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                    type: string
                    description: The driver's memory outside the heap.
                type: object
                default: {}
              advice:
                properties:
                  maxLossPercent:
                    description: The most by which advised defaults may slow any one job.
                    maximum: 1000
                    minimum: 0
                    type: number
                    default: 10
                  prices:
                    description: With them, each namespace's use has a cost.
                    properties:
                      coreHour:
                        description: Of one core for an hour.
                        maximum: 1000000000.0
                        minimum: 0
                        type: number
                        default: 0
                      gibHour:
                        description: Of one GiB of memory for an hour.
                        maximum: 1000000000.0
                        minimum: 0
                        type: number
                        default: 0
                    type: object
                type: object
                description: How status.advice is reckoned.
                default: {}
            type: object
            description: What is covered, and what is allowed.
            default: {}
          status:
            properties:
              conditions:
                description: Ready is true once the controller has read this generation. Steering is false once steered jobs
                  have fared worse than the controls; any change to the spec resumes it. LogVolumes says whether the controller
                  can read the allowed locations that are folders. Tuning is false while the bounds or the defaults cannot
                  be met.
                items:
                  description: One aspect of the object's state.
                  properties:
                    type:
                      description: Which aspect.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the object that this is about.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              advice:
                description: For the runs that it covered, with each list cut to ten. `elbowroom advise` prints it whole.
                properties:
                  message:
                    description: What it rests on, or why there is none.
                    type: string
                  runs:
                    description: How many.
                    type: integer
                  since:
                    format: date-time
                    type: string
                    description: When the first began.
                  until:
                    format: date-time
                    type: string
                    description: When the last ended.
                  losses:
                    description: Jobs by the core-hours that they lost.
                    items:
                      properties:
                        job:
                          description: As namespace/name.
                          type: string
                        runs:
                          description: How many it had.
                          type: integer
                        coreHours:
                          description: What they requested.
                          type: number
                        lostCoreHours:
                          description: How much of that was lost.
                          type: number
                        causes:
                          additionalProperties:
                            type: number
                          description: The core-hours that each reason lost. UnusedCores had no task, for none of the other
                            reasons.
                          type: object
                      required:
                      - job
                      - runs
                      - coreHours
                      - lostCoreHours
                      - causes
                      type: object
                    type: array
                  defaults:
                    properties:
                      message:
                        description: For people.
                        type: string
                      defaults:
                        description: For a SparkPolicy's spec.defaults. Absent if nothing should change.
                        properties:
                          executors:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: Not under dynamic allocation.
                          cores:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: Of one executor.
                          memory:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: An executor's heap, such as 2g or 2Gi.
                          memoryOverhead:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: An executor's memory outside the heap.
                          shufflePartitions:
                            maximum: 1000000
                            minimum: 1
                            type: integer
                            description: spark.sql.shuffle.partitions.
                          splitSize:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: spark.sql.files.maxPartitionBytes.
                          broadcastThreshold:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: spark.sql.autoBroadcastJoinThreshold, where 0m is off.
                          driverMemory:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The driver's heap.
                          driverMemoryOverhead:
                            maxLength: 16
                            pattern: ^[0-9]{1,7}(\.[0-9]{1,3})? ?[kKmMgGtT][iI]?[bB]?$
                            type: string
                            description: The driver's memory outside the heap.
                        type: object
                      coreHoursSavedPercent:
                        type: number
                        description: Estimated, of all the recorded runs'.
                      memoryHoursSavedPercent:
                        type: number
                        description: Likewise.
                      gainers:
                        description: Jobs that would be no slower and no dearer, by what they save.
                        items:
                          properties:
                            job:
                              description: As namespace/name.
                              type: string
                            runtimeChangePercent:
                              description: Estimated.
                              type: number
                            coreHoursChangePercent:
                              description: Estimated.
                              type: number
                            coreHoursSaved:
                              description: Over its recorded runs.
                              type: number
                            stated:
                              description: What it states itself, with the value that most jobs have. Change these in its
                                template or manifest.
                              items:
                                type: string
                              type: array
                          required: &id004
                          - job
                          - runtimeChangePercent
                          - coreHoursChangePercent
                          - coreHoursSaved
                          type: object
                        type: array
                      losers:
                        description: Jobs that would be slower or dearer, the most slowed first.
                        items:
                          properties:
                            job:
                              description: As namespace/name.
                              type: string
                            runtimeChangePercent:
                              description: Estimated.
                              type: number
                            coreHoursChangePercent:
                              description: Estimated.
                              type: number
                            coreHoursSaved:
                              description: Over its recorded runs.
                              type: number
                            stated:
                              description: What it states itself, with the value that most jobs have. Change these in its
                                template or manifest.
                              items:
                                type: string
                              type: array
                          required: *id004
                          type: object
                        type: array
                      heldBackBy:
                        description: Jobs that rule out smaller defaults. Giving them settings of their own would let the
                          rest shrink.
                        items:
                          type: string
                        type: array
                      unjudged:
                        description: Jobs that the defaults may reach, and that have no successful run with an event log to
                          judge by.
                        items:
                          type: string
                        type: array
                    required:
                    - message
                    type: object
                    description: The defaults that are best for all jobs together.
                  namespaces:
                    description: By their core-hours.
                    items:
                      properties:
                        namespace:
                          description: Empty for logs that name none.
                          type: string
                        runs:
                          description: How many it had.
                          type: integer
                        coreHours:
                          description: Requested.
                          type: number
                        memoryGibHours:
                          description: Requested.
                          type: number
                        cost:
                          type: number
                          description: Of both, where there are prices.
                        quota:
                          properties:
                            cores:
                              description: Requested.
                              type: integer
                            memoryGib:
                              description: Requested.
                              type: integer
                            pods:
                              description: Drivers and executors.
                              type: integer
                          required: &id005
                          - cores
                          - memoryGib
                          - pods
                          type: object
                          description: 'For its ResourceQuota: the peak of these runs'' demand, and a fifth more. Add what
                            never ends, such as streams. Absent with fewer than five runs.'
                        queue:
                          properties:
                            cores:
                              description: Requested.
                              type: integer
                            memoryGib:
                              description: Requested.
                              type: integer
                            pods:
                              description: Drivers and executors.
                              type: integer
                          required: *id005
                          type: object
                          description: 'For a queue''s guaranteed share: enough for 90% of the time in which it ran anything,
                            and for its largest run.'
                      required:
                      - namespace
                      - runs
                      - coreHours
                      - memoryGibHours
                      type: object
                    type: array
                  slowNodes:
                    description: Those that slowed three jobs or more, and most of those that ran there.
                    items:
                      properties:
                        node:
                          description: Its name.
                          type: string
                        slowedJobs:
                          description: How many jobs' tasks took at least 1.2 times as long on it.
                          type: integer
                        jobs:
                          description: How many could be compared.
                          type: integer
                        slowdown:
                          description: The median of those.
                          type: number
                      required:
                      - node
                      - slowedJobs
                      - jobs
                      - slowdown
                      type: object
                    type: array
                  problems:
                    description: By how many jobs each reaches.
                    items:
                      properties:
                        reason:
                          description: SmallFiles, MissingStatistics, UnusedCores or UnusedMemory.
                          type: string
                        subject:
                          description: The table or path, or the sizing that the jobs share.
                          type: string
                        jobs:
                          description: How many it touched.
                          type: integer
                        runs:
                          description: How many of their runs.
                          type: integer
                        coreHours:
                          description: What it cost, counting 8 GiB as a core.
                          type: number
                        example:
                          description: One of the jobs.
                          type: string
                      required:
                      - reason
                      - subject
                      - jobs
                      - runs
                      - coreHours
                      - example
                      type: object
                    type: array
                required:
                - message
                type: object
            type: object
            description: Written by the controller.
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - metadata
        type: object
    subresources:
      status: {}
