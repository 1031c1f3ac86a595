# Generated from elbowroom.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkdiagnoses.elbowroom.io
spec:
  group: elbowroom.io
  scope: Namespaced
  names:
    kind: SparkDiagnosis
    plural: sparkdiagnoses
    categories:
    - elbowroom
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Application
      type: string
      jsonPath: .spec.application
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Predicted
      type: string
      jsonPath: .status.summary.predicted
    - name: Actual
      type: string
      jsonPath: .status.summary.actual
    - name: Risk
      type: string
      jsonPath: .status.risk.level
    - name: Cause
      type: string
      jsonPath: .status.summary.cause
    - name: Lost
      type: string
      jsonPath: .status.summary.lost
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What Elbowroom predicted, found and did in one attempt of one Spark application. It outlives the application.
        properties:
          metadata:
            type: object
          spec:
            properties:
              application:
                description: The SparkApplication's name.
                type: string
              applicationUid:
                description: The SparkApplication's uid.
                type: string
              submission:
                description: The Spark operator's id for this attempt.
                type: string
              job:
                description: The recurring job that this is a run of.
                type: string
              inputSize:
                type: number
                description: From the elbowroom.io/input-size annotation.
              eventLogDirectory:
                type: string
                description: Its spark.eventLog.dir.
            required:
            - application
            - applicationUid
            - submission
            - job
            type: object
            description: Which attempt this is.
          status:
            properties:
              phase:
                enum:
                - Pending
                - Running
                - Completed
                - Failed
                - Stopped
                type: string
                description: Stopped means that the application was deleted, suspended or changed before the attempt ended.
              summary:
                properties:
                  predicted:
                    type: string
                    description: The predicted runtime.
                  actual:
                    type: string
                    description: The runtime, from the event log.
                  cause:
                    type: string
                    description: Why it failed, or else the costliest finding.
                  lost:
                    type: string
                    description: The time that all findings cost.
                type: object
                description: The columns of `kubectl get`.
              policy:
                type: string
                description: The SparkPolicy that covers the application, if any does.
              cohort:
                enum:
                - Steered
                - Control
                type: string
                description: Its side in the comparison of steered jobs with controls, if it stayed on one throughout.
              policyGeneration:
                type: integer
                description: Of the policy that chose its cohort.
              sparkApplicationId:
                type: string
                description: Spark's own id for the run.
              prediction:
                properties:
                  message:
                    description: 'For people: the runtime, or why it is not known.'
                    type: string
                  estimate:
                    description: The runtime, if it is known.
                    properties:
                      seconds:
                        description: The median.
                        type: number
                      low:
                        description: The lower end of a 90% interval, in seconds.
                        type: number
                      high:
                        description: The upper end of a 90% interval, in seconds.
                        type: number
                    required:
                    - seconds
                    - low
                    - high
                    type: object
                required:
                - message
                type: object
                description: The runtime that was predicted before the run.
              risk:
                properties:
                  level:
                    enum:
                    - Low
                    - Medium
                    - High
                    - Unknown
                    type: string
                    description: How likely neighbours were to slow the run.
                  message:
                    description: Why.
                    type: string
                  slowdown:
                    type: number
                    description: How many times longer they were expected to make it take. Absent if that was too little to
                      mention.
                  causedSlowdown:
                    type: number
                    description: How many times longer it was expected to make the worst hit of them take. Absent likewise.
                required:
                - level
                - message
                type: object
                description: The interference risk at admission.
              actualSeconds:
                type: number
                description: From application start to end, in the event log.
              ended:
                format: date-time
                type: string
                description: When Elbowroom finished with the attempt.
              findings:
                description: Why the run failed, if it did, and then what slowed it, costliest first.
                items:
                  description: One thing that slowed the run, or ended it.
                  properties:
                    reason:
                      description: What it was, such as CPUContention.
                      type: string
                    message:
                      description: The evidence.
                      type: string
                    advice:
                      description: What to change.
                      type: string
                    lostSeconds:
                      description: How much later the run ended for it. For a failure's cause, the whole run.
                      type: number
                    fatal:
                      type: boolean
                      description: True if it is why the run failed, or was given up.
                    executors:
                      description: The executors that it slowed, or the first of them.
                      items:
                        type: string
                      maxItems: 16
                      type: array
                    stages:
                      description: The stages that it slowed, or the first of them.
                      items:
                        type: integer
                      maxItems: 16
                      type: array
                    node:
                      type: string
                      description: The contended node.
                    neighbour:
                      type: string
                      description: The likely neighbour, as namespace/name, where the policy lets it be named.
                    subject:
                      type: string
                      description: The table or path at fault.
                    confidence:
                      type: number
                      description: The chance that a neighbour slowed those tasks.
                    slowdown:
                      type: number
                      description: How many times longer they took.
                    measured:
                      description: Whether node statistics bore it out.
                      type: boolean
                    state:
                      enum:
                      - Ongoing
                      - Over
                      - Withdrawn
                      type: string
                      description: Withdrawn means that later evidence did not bear it out.
                    onsets:
                      description: How many times it has begun.
                      type: integer
                    clearings:
                      description: How many times it has stopped while the application ran on.
                      type: integer
                  required:
                  - reason
                  - message
                  - advice
                  - lostSeconds
                  type: object
                maxItems: 8
                type: array
              notes:
                description: What cost no time but is worth knowing, such as memory that was nearly full.
                items:
                  type: string
                maxItems: 1
                type: array
              time:
                properties:
                  tasks:
                    description: Seconds in which tasks ran.
                    type: number
                  waitingForExecutors:
                    description: Seconds in which there was no executor, the ordinary start included.
                    type: number
                  scheduling:
                    description: Seconds in which a stage was open and there were executors, yet no task ran.
                    type: number
                  driverOnly:
                    description: Seconds in which only the driver worked.
                    type: number
                  stages:
                    description: The longest stages, longest first.
                    items:
                      description: One of the longest stages.
                      properties:
                        id:
                          description: Spark's id for it.
                          type: integer
                        name:
                          description: Spark's name for it.
                          type: string
                        seconds:
                          description: From its submission to its end.
                          type: number
                        bottleneck:
                          type: string
                          description: 'What bound it: cpu, disk or network. Absent where Spark''s timers explain too little
                            of its time.'
                      required:
                      - id
                      - name
                      - seconds
                      type: object
                    maxItems: 3
                    type: array
                required:
                - tasks
                - waitingForExecutors
                - scheduling
                - driverOnly
                type: object
                description: Where the run's time went, from the event log. The parts add up to actualSeconds.
              usage:
                description: What the run requested, and how much of it lay idle.
                properties:
                  started:
                    description: Seconds since the epoch.
                    type: number
                  seconds:
                    description: How long the driver ran.
                    minimum: 0
                    type: number
                  pods:
                    description: The most at once.
                    minimum: 0
                    type: integer
                  cores:
                    description: The most at once.
                    minimum: 0
                    type: number
                  memory:
                    description: The most at once.
                    minimum: 0
                    type: number
                  coreSeconds:
                    description: Cores times the seconds for which they were held.
                    minimum: 0
                    type: number
                  memorySeconds:
                    description: Likewise.
                    minimum: 0
                    type: number
                  idleCoreSeconds:
                    description: Of executors' cores that had no task.
                    minimum: 0
                    type: number
                  unusedMemorySeconds:
                    description: Of heap beyond 1.2 times its peak, where that was sampled often enough.
                    minimum: 0
                    type: number
                  peakHeap:
                    minimum: 0
                    type: integer
                    description: Of the fullest executor, in MiB, where it was sampled often enough.
                  peakOverhead:
                    minimum: 0
                    type: integer
                    description: What its processes held beyond that.
                  sizing:
                    description: Its executors' cores and heap, for people.
                    type: string
                  paces:
                    additionalProperties:
                      type: number
                    description: For some of its nodes, how many times longer tasks took there than elsewhere, or than with
                      no neighbour.
                    maxProperties: 12
                    type: object
                required:
                - started
                - seconds
                - pods
                - cores
                - memory
                - coreSeconds
                - memorySeconds
                type: object
              recommendation:
                description: For the job's next run, as of this one's end. The SparkProfile has the latest.
                properties:
                  step:
                    enum:
                    - First
                    - Explore
                    - Repair
                    - Trim
                    - Revert
                    - Settled
                    - None
                    type: string
                    description: First comes from one run, and Explore from several. Repair follows a lack of memory, and
                      Trim takes back what it did not need. Revert follows a failure or a regression. Settled has little left
                      to gain. None changes nothing.
                  evidence:
                    enum:
                    - Estimated
                    - Verified
                    type: string
                    description: Verified if the job has succeeded with exactly this.
                  goal:
                    enum:
                    - Fastest
                    - Cheapest
                    - CheapestWithinDeadline
                    type: string
                    description: What it is for.
                  message:
                    description: For people.
                    type: string
                  changes:
                    additionalProperties:
                      type: string
                    description: The Spark settings that differ from the manifest's.
                    type: object
                  setting:
                    additionalProperties:
                      type: integer
                    description: All that is tuned, with sizes in MiB.
                    type: object
                  seconds:
                    type: number
                    description: The runtime, on the latest input.
                  runtimeChangePercent:
                    type: integer
                    description: Against the job's own setting.
                  costChangePercent:
                    type: integer
                    description: Likewise, of core-hours, counting 8 GiB as a core.
                  limits:
                    description: Where tuning cannot help.
                    items:
                      description: Something that no setting mends.
                      properties:
                        reason:
                          enum:
                          - SmallFiles
                          - Query
                          - BadNode
                          - Quota
                          - Streaming
                          type: string
                          description: Which.
                        message:
                          description: What it cost, and what would help.
                          type: string
                      required:
                      - reason
                      - message
                      type: object
                    maxItems: 3
                    type: array
                required:
                - step
                - evidence
                - goal
                - message
                - setting
                type: object
              moves:
                description: Evictions, each recorded before it was made.
                items:
                  description: One eviction of an executor.
                  properties:
                    phase:
                      enum:
                      - Requested
                      - Evicted
                      - Moved
                      - Failed
                      - Refused
                      type: string
                      description: Requested, then Evicted or Refused, then Moved or Failed.
                    time:
                      description: When it was decided.
                      format: date-time
                      type: string
                    executor:
                      description: The executor that was to leave.
                      type: string
                    node:
                      description: The node that it was to leave.
                      type: string
                    newestExecutor:
                      description: The highest executor id at that time. The replacement has a higher one.
                      type: integer
                    message:
                      description: Why it was decided, or how it went.
                      type: string
                    replacement:
                      type: string
                      description: The executor that took its place.
                    replacementNode:
                      type: string
                      description: Where the replacement runs.
                    helped:
                      type: boolean
                      description: Whether the replacement was free of the slowdown. Absent until it has run for long enough
                        to tell.
                    speedup:
                      type: number
                      description: How many times faster its tasks ran than the last of the executor that left, in the same
                        stage.
                  required:
                  - phase
                  - time
                  - executor
                  - node
                  - newestExecutor
                  - message
                  type: object
                maxItems: 10
                type: array
              stays:
                description: The latest decisions not to move an executor, each told once.
                items:
                  description: A decision not to move a slowed executor.
                  properties:
                    time:
                      description: When it was first made.
                      format: date-time
                      type: string
                    executor:
                      description: The executor.
                      type: string
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                  required:
                  - time
                  - executor
                  - reason
                  - message
                  type: object
                maxItems: 6
                type: array
              conditions:
                description: LiveMetrics, NodeStatistics, EventLog and DriverLog say what evidence there was. Interference
                  says whether a neighbour is slowing the run, or did. Placement says whether its executors are steered, and
                  why not. Move says why the last move was or was not made.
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
              trace:
                properties:
                  version:
                    description: Of the format of the data.
                    type: integer
                  data:
                    description: Compressed. `elbowroom export` writes it out as JSON.
                    type: string
                required:
                - version
                - data
                type: object
                description: 'For `elbowroom simulate`: how the run was placed, each executor''s node, and the load on those
                  nodes and on some others.'
            type: object
            description: The diagnosis.
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - metadata
        - spec
        type: object
