# Generated from elbowroom.api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sparkprofiles.elbowroom.io
spec:
  group: elbowroom.io
  scope: Namespaced
  names:
    kind: SparkProfile
    plural: sparkprofiles
    categories:
    - elbowroom
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Job
      type: string
      jsonPath: .spec.job
    - name: Runs
      type: integer
      jsonPath: .status.runCount
    - name: Clean
      type: integer
      jsonPath: .status.model.runs
    - name: Tuning
      type: string
      jsonPath: .status.tuning.recommendation.step
    - name: Updated
      type: date
      jsonPath: .status.updated
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What Elbowroom has learned of one recurring job. Delete it to make Elbowroom forget the job.
        properties:
          metadata:
            type: object
          spec:
            properties:
              job:
                description: 'The job: its elbowroom.io/job annotation, or its applications'' name without what varies from
                  run to run.'
                maxLength: 253
                type: string
            required:
            - job
            type: object
            description: Which job this is.
          status:
            properties:
              runCount:
                description: Every run counted so far, whatever its outcome.
                type: integer
              model:
                description: Absent until a run has succeeded undisturbed.
                properties:
                  runs:
                    description: The clean runs behind it.
                    type: integer
                  sizeUnit:
                    description: The user's own unit once any run has stated a size, and until then what the logs offer.
                    enum:
                    - Declared
                    - Bytes
                    - Records
                    - TaskSeconds
                    type: string
                  usualSize:
                    description: The input size that the trend of recent runs points to. It is assumed when a run states none.
                    type: number
                  sizeDoubt:
                    description: The standard deviation of the logarithm of that size.
                    type: number
                  growthDoubt:
                    description: The standard deviation of the power by which work grows with input, while only one size has
                      been seen.
                    type: number
                  taskCores:
                    description: Cores that one task takes.
                    type: integer
                  shiftedAt:
                    type: number
                    description: When the runtime last changed for good, in seconds since the epoch. Earlier runs are not
                      used.
                  sizes:
                    description: Each run's input, as a multiple of the usual size.
                    items:
                      type: number
                    type: array
                  slots:
                    description: How many tasks each run could run at once.
                    items:
                      type: integer
                    type: array
                  trust:
                    description: 'Each run''s weight: 1, or less for an outlier.'
                    items:
                      type: number
                    type: array
                  scatter:
                    description: How much runs differ from the curves.
                    properties:
                      noise:
                        description: Between like runs.
                        type: number
                      unseenNoise:
                        description: What a job of few runs may yet prove to have on top of that. It only widens the interval.
                        type: number
                      drift:
                        description: Gained with each doubling of the input, the cores or the input per core.
                        type: number
                      aging:
                        description: Gained with each run that passes.
                        type: number
                    required:
                    - noise
                    - drift
                    - aging
                    type: object
                  slowTail:
                    description: The factor by which one run in ten has overrun.
                    type: number
                  steps:
                    description: The parts whose sum is the runtime.
                    items:
                      description: One step of the job, or the time outside its stages.
                      properties:
                        curve:
                          description: Its time for any input and cores.
                          properties:
                            shape:
                              description: How its work is laid out.
                              properties:
                                tasks:
                                  description: Its task count.
                                  properties:
                                    least:
                                      description: The count that it never goes below.
                                      type: number
                                    base:
                                      description: Tasks that come on top of those that follow the input.
                                      type: number
                                    perSize:
                                      description: Tasks for an input of the usual size.
                                      type: number
                                    perSlot:
                                      description: Tasks for each slot.
                                      type: number
                                    most:
                                      type: number
                                      description: The count that it never exceeds.
                                  type: object
                                growth:
                                  description: Its data grows as the input size to this power.
                                  type: number
                                spread:
                                  description: The spread of its task times, as a share of their median.
                                  type: number
                                skew:
                                  description: Its longest task over the mean.
                                  type: number
                                memoryLimit:
                                  type: number
                                  description: The data that fits in memory, for each slot if the step reads the cache and
                                    else for each task.
                                cached:
                                  description: Whether it reads the cache.
                                  type: boolean
                              required:
                              - tasks
                              type: object
                            costs:
                              description: 'Seconds for each term: fixed, per wave, per slot, data, tail, serial and overflow.'
                              items:
                                type: number
                              maxItems: 7
                              minItems: 7
                              type: array
                            doubt:
                              description: The lower triangle, row by row, of the Cholesky factor of the covariance of the
                                costs' logarithms.
                              items:
                                type: number
                              maxItems: 28
                              minItems: 28
                              type: array
                          required:
                          - shape
                          - costs
                          - doubt
                          type: object
                        ratios:
                          description: Its real time over the curve's, in each run. They count its repeats too.
                          items:
                            type: number
                          type: array
                      required:
                      - curve
                      - ratios
                      type: object
                    type: array
                  allocationLimit:
                    description: What limited the latest run's executors, if it used dynamic allocation.
                    enum: &id001
                    - MaxExecutors
                    - Cluster
                    - Tasks
                    type: string
                required:
                - runs
                - sizeUnit
                - usualSize
                - sizeDoubt
                - growthDoubt
                - taskCores
                - sizes
                - slots
                - trust
                - scatter
                - slowTail
                - steps
                type: object
              demand:
                description: What recent runs asked of their machines.
                properties:
                  cpuCores:
                    type: number
                    description: Cores kept busy. Absent before Spark 2.1, which did not record CPU time.
                  memoryBytes:
                    type: integer
                    description: The peak of the largest executor, not of one task. Absent where Spark did not sample it.
                  diskBytesPerSecond:
                    description: Shuffle files and spills, written and read.
                    type: number
                  networkBytesPerSecond:
                    description: Remote shuffle blocks, input and output. Input and output are taken to be remote.
                    type: number
                required: &id002
                - diskBytesPerSecond
                - networkBytesPerSecond
                type: object
              slowedBy:
                additionalProperties:
                  type: integer
                description: Each kind of contention that has slowed one of the last 24 runs, with the run count at that time.
                type: object
              habits:
                additionalProperties:
                  items:
                    items:
                      type: number
                    type: array
                  type: array
                description: 'By kind of stage, for each of the latest clean runs: the seconds of running, of waiting for
                  shuffle blocks, and of writing them, that went with one second of CPU.'
                type: object
              settings:
                additionalProperties:
                  type: string
                description: The Spark version of the latest clean run, and those of its settings that most often change a
                  runtime.
                type: object
              accuracy:
                description: How good the predictions have been.
                properties:
                  runs:
                    description: Runs that had a prediction.
                    type: integer
                  inside:
                    description: Those that ended inside the 90% interval.
                    type: integer
                  meanErrorPercent:
                    description: The mean of the absolute error, as a percentage of the real runtime.
                    type: number
                type: object
              runs:
                description: The latest runs and the most instructive earlier ones, oldest first.
                items:
                  description: One run of the job.
                  properties:
                    id:
                      description: The Spark application id.
                      type: string
                    started:
                      description: Seconds since the epoch.
                      type: number
                    seconds:
                      description: From application start to end.
                      type: number
                    predicted:
                      description: What was predicted before it started.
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
                    outcome:
                      description: Only clean runs teach the runtime.
                      enum:
                      - Clean
                      - Contended
                      - Failed
                      - Incomplete
                      type: string
                    cores:
                      description: The most executor cores that it held at once.
                      type: integer
                    allocationLimit:
                      description: What kept it from holding more, if it used dynamic allocation.
                      enum: *id001
                      type: string
                    taskCores:
                      description: Cores that one task takes.
                      type: integer
                    declaredSize:
                      type: number
                      description: The input size that the user stated, in the user's unit.
                    inputBytes:
                      description: Bytes read, not counting the cache.
                      type: integer
                    inputRecords:
                      description: Records read or generated, not counting the cache.
                      type: integer
                    taskSeconds:
                      description: The time of all tasks together.
                      type: number
                    cacheBytesPerCore:
                      description: The memory that could hold cached data.
                      type: number
                    shufflePartitions:
                      description: The most partitions that adaptive execution could leave.
                      type: integer
                    demand:
                      description: What it asked of its machines.
                      properties:
                        cpuCores:
                          type: number
                          description: Cores kept busy. Absent before Spark 2.1, which did not record CPU time.
                        memoryBytes:
                          type: integer
                          description: The peak of the largest executor, not of one task. Absent where Spark did not sample
                            it.
                        diskBytesPerSecond:
                          description: Shuffle files and spills, written and read.
                          type: number
                        networkBytesPerSecond:
                          description: Remote shuffle blocks, input and output. Input and output are taken to be remote.
                          type: number
                      required: *id002
                      type: object
                    steps:
                      description: Where its time went. Kept for clean runs only.
                      items:
                        description: The groups of overlapping stages that did the same thing in one run.
                        properties:
                          key:
                            description: A digest of what they did. Empty for a pool of lesser steps.
                            type: string
                          source:
                            description: Where their data came from.
                            enum:
                            - Input
                            - Cache
                            - Shuffle
                            - Generated
                            type: string
                          split:
                            description: What their task count seems to follow.
                            enum:
                            - Input
                            - Cores
                            - Adaptive
                            - Fixed
                            type: string
                          cachedTable:
                            description: Whether they read a cached table, as opposed to a cached RDD.
                            type: boolean
                          repeats:
                            description: How many groups there were, as in a loop.
                            type: integer
                          seconds:
                            description: Their time in all, less any wait for executors.
                            type: number
                          tasks:
                            description: Tasks in one group.
                            type: number
                          read:
                            description: Bytes that one group read; for generated data, records.
                            type: number
                          warmUp:
                            type: number
                            description: Seconds by which an executor's first tasks outlasted its later ones. Absent if there
                              were no later ones.
                          overhead:
                            description: Seconds that it took to schedule and start one task.
                            type: number
                          spread:
                            description: The spread of task times, as a share of their median.
                            type: number
                          skew:
                            description: The longest task over the mean.
                            type: number
                        required:
                        - key
                        - source
                        - split
                        - repeats
                        - seconds
                        - tasks
                        - read
                        - overhead
                        - spread
                        - skew
                        type: object
                      type: array
                  required:
                  - id
                  - started
                  - seconds
                  - outcome
                  - cores
                  - cacheBytesPerCore
                  - shufflePartitions
                  type: object
                type: array
              marks:
                description: A mark for each of the latest runs, so that none is counted twice. Once full, older runs are
                  ignored.
                items:
                  type: string
                type: array
              updated:
                format: date-time
                type: string
                description: When a run was last added. A profile expires 400 days after that.
              tuning:
                description: The settings that it has run with, and the recommendation for its next run.
                properties:
                  aim:
                    description: What it is after.
                    properties:
                      goal:
                        enum: &id004
                        - Fastest
                        - Cheapest
                        - CheapestWithinDeadline
                        type: string
                        description: What to optimise.
                      deadlineSeconds:
                        exclusiveMinimum: true
                        type: number
                        description: Without one, CheapestWithinDeadline allows 10% over the job's own runtime.
                        minimum: 0
                      bounds:
                        description: From the policy.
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
                      maxTrials:
                        description: From the policy.
                        maximum: 10
                        minimum: 1
                        type: integer
                      nodeCores:
                        type: number
                        description: The most that an executor could request on any of its nodes.
                      nodeMemory:
                        type: number
                        description: Likewise, in MiB.
                    type: object
                  written:
                    additionalProperties:
                      type: integer
                    description: What the latest manifest asked for.
                    type: object
                  own:
                    additionalProperties:
                      type: integer
                    description: The last such setting that was not a recommendation taken up. Gains and growth are measured
                      from it.
                    type: object
                  ownSince:
                    description: When the first run with that setting started. Earlier runs do not show that less memory is
                      enough.
                    type: number
                  program:
                    maxLength: 64
                    type: string
                    description: A digest of the runs' main class, file and arguments, without dates. A run with another starts
                      a new search.
                  pinned:
                    description: What cannot be tuned, such as a setting that the job's code overrides.
                    items:
                      description: A tunable Spark property.
                      enum: &id003
                      - executors
                      - cores
                      - memory
                      - memoryOverhead
                      - shufflePartitions
                      - splitSize
                      - broadcastThreshold
                      - driverMemory
                      - driverMemoryOverhead
                      type: string
                    type: array
                  unset:
                    description: What its author left to a default.
                    items:
                      description: A tunable Spark property.
                      enum: *id003
                      type: string
                    type: array
                  cpuAmounts:
                    additionalProperties:
                      type: number
                    description: An executor's CPU request and limit, where the manifest states them.
                    maxProperties: 2
                    type: object
                  overheadFactor:
                    minimum: 0
                    type: number
                    description: The share of the heap that the overhead is, unless the manifest states it.
                  runsOnJvm:
                    description: False for Python and R, whose workers live in the overhead.
                    type: boolean
                  minOverhead:
                    description: spark.executor.minMemoryOverhead, in MiB.
                    minimum: 0
                    type: integer
                  initialHeap:
                    description: The -Xms among an executor's Java options, in MiB.
                    minimum: 0
                    type: integer
                  extraMemory:
                    description: An executor's off-heap and PySpark memory, in MiB.
                    minimum: 0
                    type: integer
                  trials:
                    description: Oldest first.
                    items:
                      description: One run, and the setting that it had.
                      properties:
                        id:
                          description: Tells it from other runs.
                          type: string
                        started:
                          description: Seconds since the epoch.
                          type: number
                        setting:
                          additionalProperties:
                            type: integer
                          description: Sizes are in MiB.
                          type: object
                        result:
                          enum:
                          - Succeeded
                          - Failed
                          - Excused
                          type: string
                          description: Excused means that it failed, and its setting was not why.
                        shortage:
                          description: What it ran short of, even if it survived.
                          enum:
                          - Heap
                          - Overhead
                          - Partitions
                          - Broadcast
                          - DriverHeap
                          - DriverOverhead
                          type: string
                        seconds:
                          exclusiveMinimum: true
                          type: number
                          description: Its runtime, less what neighbours and lost nodes are known to have cost.
                          minimum: 0
                        doubt:
                          description: How much less that runtime is trusted for them, as a share of it.
                          minimum: 0
                          type: number
                        volume:
                          description: Its input.
                          properties:
                            declared:
                              exclusiveMinimum: true
                              type: number
                              description: From the elbowroom.io/input-size annotation.
                              minimum: 0
                            records:
                              exclusiveMinimum: true
                              type: integer
                              description: From the event log of a run that succeeded.
                              minimum: 0
                          type: object
                        peakHeap:
                          minimum: 0
                          type: integer
                          description: Of the fullest executor, in MiB, where it was sampled often enough.
                        peakOverhead:
                          minimum: 0
                          type: integer
                          description: What its processes held beyond that.
                        barrierCores:
                          minimum: 0
                          type: integer
                          description: The cores that its largest barrier stage needs at once. 0 if it has none, and absent
                            if that is not known.
                      required:
                      - id
                      - started
                      - setting
                      - result
                      type: object
                    maxItems: 13
                    minItems: 1
                    type: array
                  sketch:
                    description: Of the latest run with the best setting.
                    properties:
                      setting:
                        additionalProperties:
                          type: integer
                        description: What it ran with.
                        type: object
                      seconds:
                        description: From application start to end.
                        exclusiveMinimum: true
                        type: number
                        minimum: 0
                      slots:
                        description: The most tasks that it could run at once.
                        minimum: 1
                        type: integer
                      isRationed:
                        description: It never got all the executors that it asked for.
                        type: boolean
                      caches:
                        description: It caches data, so fewer executors each hold more.
                        type: boolean
                      hasWorkers:
                        description: It runs Python or R worker processes beside its executors.
                        type: boolean
                      stages:
                        description: The longest.
                        items:
                          description: A stage, which also stands for lesser ones like it. Sizes are in MiB, and shares are
                            of its work.
                          properties:
                            feed:
                              description: What sets its number of tasks.
                              enum:
                              - Files
                              - Shuffle
                              - Coalesced
                              - Code
                              type: string
                            seconds:
                              description: Its part of the run's time.
                              minimum: 0
                              type: number
                            tasks:
                              description: How many it had.
                              minimum: 1
                              type: integer
                            work:
                              description: Its tasks' seconds on their data.
                              exclusiveMinimum: true
                              type: number
                              minimum: 0
                            start:
                              description: The seconds that each task takes whatever its size.
                              minimum: 0
                              type: number
                            cold:
                              description: What the first task on each core takes on top.
                              minimum: 0
                              type: number
                            skew:
                              description: The seconds by which its longest task exceeded the mean.
                              minimum: 0
                              type: number
                            company:
                              description: The time of all tasks that ran during it, over that of its own.
                              minimum: 0
                              type: number
                            read:
                              description: The size of its files, or of its shuffle.
                              minimum: 0
                              type: number
                            files:
                              description: How many files.
                              minimum: 1
                              type: integer
                            pieces:
                              minimum: 1
                              type: integer
                              description: The most tasks that its files' format can keep busy.
                            held:
                              description: The execution memory that its tasks wanted, together.
                              minimum: 0
                              type: number
                            spill:
                              description: The share that went to spilling.
                              exclusiveMaximum: true
                              minimum: 0
                              type: number
                              maximum: 1
                            gc:
                              description: The share that went to garbage collection.
                              exclusiveMaximum: true
                              minimum: 0
                              type: number
                              maximum: 1
                            blocks:
                              description: The share that went to having so many shuffle blocks.
                              exclusiveMaximum: true
                              minimum: 0
                              type: number
                              maximum: 1
                          required:
                          - feed
                          - seconds
                          - tasks
                          - work
                          type: object
                        maxItems: 6
                        type: array
                      joins:
                        description: Those that matter most.
                        items:
                          description: A join that another threshold would plan the other way.
                          properties:
                            size:
                              description: Its smaller side as the planner sees it, in MiB.
                              minimum: 0
                              type: number
                            memory:
                              description: That side in memory.
                              minimum: 0
                              type: number
                            change:
                              description: The seconds that the other plan would add.
                              type: number
                          required:
                          - size
                          - memory
                          - change
                          type: object
                        maxItems: 3
                        type: array
                      byCores:
                        description: 'From the runtime model: the logarithm of its change on 1/8, 1/4, 1/2, 1, 2 and 4 times
                          the cores.'
                        items:
                          type: number
                        maxItems: 6
                        minItems: 6
                        type: array
                      growth:
                        description: 'From the runtime model: the power by which it grows with the input.'
                        type: number
                    required:
                    - setting
                    - seconds
                    - slots
                    - stages
                    - byCores
                    - growth
                    type: object
                  sketchVolume:
                    description: That run's input.
                    properties:
                      declared:
                        exclusiveMinimum: true
                        type: number
                        description: From the elbowroom.io/input-size annotation.
                        minimum: 0
                      records:
                        exclusiveMinimum: true
                        type: integer
                        description: From the event log of a run that succeeded.
                        minimum: 0
                    type: object
                  limits:
                    description: From the latest run.
                    items:
                      description: Something that no setting mends.
                      properties:
                        reason:
                          enum: &id005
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
                      required: &id006
                      - reason
                      - message
                      type: object
                    maxItems: 3
                    type: array
                  best:
                    additionalProperties:
                      type: integer
                    type: object
                    description: The best setting with which the job has succeeded.
                  fallback:
                    additionalProperties:
                      type: integer
                    type: object
                    description: 'For a run that is unlike those so far: the manifest''s setting, unless that has run out
                      of memory.'
                  volume:
                    description: The input of the latest run that had a known one.
                    properties:
                      declared:
                        exclusiveMinimum: true
                        type: number
                        description: From the elbowroom.io/input-size annotation.
                        minimum: 0
                      records:
                        exclusiveMinimum: true
                        type: integer
                        description: From the event log of a run that succeeded.
                        minimum: 0
                    type: object
                  requirements:
                    description: What the job needs. Without them, admission applies only a repair that takes nothing from
                      the manifest.
                    properties:
                      heap:
                        description: An executor's heap, with the cores that its manifest last had.
                        minimum: 0
                        type: integer
                      heapPerCore:
                        description: How much more heap it needs for each further core.
                        minimum: 0
                        type: integer
                      overhead:
                        description: An executor's overhead, with the cores that its manifest last had.
                        minimum: 0
                        type: integer
                      overheadPerCore:
                        description: How much more overhead it needs for each further core.
                        minimum: 0
                        type: integer
                      barrierCores:
                        description: The cores that its largest barrier stage needs at once.
                        minimum: 0
                        type: integer
                    type: object
                  recommendation:
                    description: For the next run.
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
                        description: First comes from one run, and Explore from several. Repair follows a lack of memory,
                          and Trim takes back what it did not need. Revert follows a failure or a regression. Settled has
                          little left to gain. None changes nothing.
                      evidence:
                        enum:
                        - Estimated
                        - Verified
                        type: string
                        description: Verified if the job has succeeded with exactly this.
                      goal:
                        enum: *id004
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
                              enum: *id005
                              type: string
                              description: Which.
                            message:
                              description: What it cost, and what would help.
                              type: string
                          required: *id006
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
                required:
                - aim
                - written
                - own
                - trials
                type: object
            type: object
            description: A bounded summary of its runs, and the model fitted to them.
          apiVersion:
            type: string
          kind:
            type: string
        required:
        - metadata
        - spec
        type: object
