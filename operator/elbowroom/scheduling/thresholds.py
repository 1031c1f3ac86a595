"""The thresholds that decide an action, each with its reason. A value is a judgement unless a measurement is given.

Limits that an administrator sets are in the SparkPolicy: the resize and move budgets, `admission.maxHold` and
`admission.releaseInterval`. Holds have no threshold of their own, because a rule's `risk` test uses the levels below.
"""

# Node pressure, which sets the node labels that executors are steered by.

PRESSURE_ON_UTILIZATION = 0.85
"""A node comes under pressure at this utilization of a resource, unless the rest is enough for another executor."""
AMPLE_CPU_CORES = 4
AMPLE_MEMORY_BYTES = 16 * 2**30
"""This much headroom is enough for a typical executor, however small a share of a large node it is."""
PRESSURE_HYSTERESIS = 2
"""Pressure ends at this many times the headroom, or this fraction of the stall, so that the label does not flap."""
CPU_PRESSURE_STALL = 0.25
"""Pods without a CPU limit that are stalled for this share of the time lack CPU. A lone pod in the lab shows 0.13."""
DISK_PRESSURE_STALL = 0.4
"""A node whose tasks wait for I/O for this share of the time has a saturated disk, if that disk is moving data."""
MIN_BANDWIDTH_BYTES_PER_SECOND = 10e6
"""No node's disk or link is slower than this, so a lower rate is never taken for a capacity."""
REPORTED_PRESSURE_SECONDS = 120
"""A node stays under pressure this long after it last slowed an executor, which covers a grace period and a restart."""
REPORTED_STALL = 0.5
"""If a node's usage does not explain why it slowed an executor, new tasks are assumed to be stalled this much."""
SUSTAINED_READINGS = 2
"""This many readings in a row must cross a threshold, so that one spike does not change a label."""
MAX_READING_AGE_SECONDS = 90
"""Older readings are ignored. A reading is normally up to 20 seconds old, so this allows for a few missed polls."""
DRIVER_STARTUP_SECONDS = 120
"""A younger driver does not count as load. Its JVM is busy just as its executors are placed, and then mostly waits."""
MIN_PUBLISHED_CHANGE = 0.1
"""Load is republished when it changes by this share of a node's capacity, so that noise causes no API writes."""

# The resources that a job depends on, and so the pressure labels that its executors avoid.

MIN_CPU_NEED_CORES = 0.2
"""A task that uses less CPU than this mostly waits, so CPU pressure hardly slows it."""
CPU_BOUND_CORES = 0.6
"""A task that uses this much CPU spends most of its time on it, so CPU is its bottleneck."""
MIN_IO_NEED_BYTES_PER_SECOND = 2e6
"""A task that moves less data than this gets enough even from a busy disk or link."""

# Risk levels, which admission rules test to warn, hold or deny.

SIGNIFICANT_SLOWDOWN = 1.2
"""The risk is High from this expected slowdown, and a slowdown of other pods is reported from it."""
NOTICEABLE_SLOWDOWN = 1.1
"""The risk is Medium from this expected slowdown, which is halfway to High. A smaller one is not reported."""
MIN_EXPOSED_SHARE = 0.1
"""The risk is also Medium if this share of the executors would land on nodes under pressure."""
SLOWDOWN_CALIBRATION = 0.85
"""A run is delayed by this share of what the contention model predicts for its tasks.

It is fitted to the development batches of `make bench-risk`, which prints the best fit.
"""

# The automatic pause of steering, when steered jobs do worse than the control group.

MIN_JOBS_PER_COHORT = 8
"""Each cohort needs this many jobs, so that a few unusual ones cannot stop steering."""
FALSE_STOP_RATE = 0.01
"""The highest chance that a harmless rollout is ever stopped, however often it is tested."""
MIN_REGRESSION_RATIO = 1.05
"""The steered median must be this much worse, because enough jobs make even a trivial difference significant."""

# Resizes. They need the same evidence as evictions, below.

NEW_NEIGHBOUR_SECONDS = 30
"""A kubelet has measured a new load after this long. Until then, no competing pod is no reason to evict instead."""
UNMEASURED_POD_SECONDS = 60
"""The same, if a pod on the node is younger than this. It must start and be sampled twice, up to 20 s apart."""
MIN_COMPETING_CORES = 0.03
IN_USE_SHARE = 0.8
"""A pod that uses this share of its request or its limit would take more. Below that many cores, use is noise."""
MIN_RESIZE_FACTOR = 1.25
"""A request or limit must change by this factor, because a smaller step cannot speed tasks up noticeably."""
QUOTA_HEADROOM = 0.1
"""A resize leaves this share of a ResourceQuota free, and at least one executor's worth."""
LENDER_MARGIN = 1.25
MIN_CPU_REQUEST = 0.01
"""A pod that lends idle request keeps this many times its peak use, and at least this many cores."""
MIN_LENDER_SECONDS = 60
"""A lender must have been measured for this long, so that it is not merely starting or between two stages."""
RESIZE_TIMEOUT_SECONDS = 30
"""A resize is withdrawn if the kubelet has not applied it by then. In the lab it takes a second."""
LOAN_TIMEOUT_SECONDS = 100
"""One that waits for a lender gets longer. Before Kubernetes 1.34, a kubelet retries it only every 60 to 90 s."""
RESIZE_EVALUATION_SECONDS = 120
"""If too few tasks end in this time to compare, a resize helped if the executor is no longer slowed."""
MIN_RESIZE_SECONDS = 120
IDLE_RESIZE_SECONDS = 60
"""A resize lasts at least the first time, and is restored once it has been unneeded for the second."""
CONTESTED_UTILIZATION = 0.7
"""A node whose mean CPU use is this high may well be full in bursts, so a raised request still matters there."""

# Right-sizing.

CPU_USE_QUANTILE = 0.9
CPU_USE_MARGIN = 1.15
"""An executor needs this margin over this quantile of its CPU use. Both are the Vertical Pod Autoscaler's defaults."""
EXECUTOR_STARTUP_SECONDS = 60
"""A younger executor is not sampled. Its JVM is busy starting for up to half of this, and a kubelet's figure is a mean
over up to 15 s that may be 15 s old."""
STARTUP_CPU_CORES = 0.5
"""An executor requests this much until it has started. Starting takes a JVM about ten seconds of CPU time, and the
scheduler would otherwise start many at once on one node."""
MIN_RESERVE_COVERAGE = 0.9
"""This share of a job's eligible nodes must have a reserve. The others may be new, and still starting theirs."""
MIN_MEASURED_RUNS = 2
"""The highest use of the latest runs counts, and one run alone may have had little input."""
MIN_REQUEST_SHARE = 0.25
"""An executor keeps this share of its cores. A request is also a CPU weight: with a tenth, mostly idle executors ran a
quarter slower beside busy ones."""
MAX_LOWERED_SHARE = 0.9
"""A request is lowered only to this share of the user's or less. A smaller saving is not worth any risk."""
BACK_OFF_RUNS = 5
"""After a run that was noticeably slowed, this many keep the user's request, and measure the job's use afresh."""
DEADLINE_SLACK = 1.2
"""A deadline is tight unless the run would meet it with a significant slowdown."""

# Evictions: evidence and timing. `make check-safety` checks that they harm no job.

MIN_SLOWDOWN_SECONDS = 10.0
"""A slowdown must have lasted this long, so that a neighbour's short burst evicts nothing."""
MAX_EVIDENCE_AGE_SECONDS = 30.0
"""The last slow task must have ended this recently. Otherwise the neighbour may have gone."""
NODE_SETTLING_SECONDS = 60
"""After a move off a node, the executors that remain get this long to show whether they are still slowed."""
LOSS_DETECTION_SECONDS = 15
"""The time to make an eviction and for the driver to notice the loss, on top of the pod's grace period."""
PEER_SPEEDUP_MARGIN = 2
"""A stage is assumed to end this many times sooner, for shorter tasks and executors that dynamic allocation adds."""
SPARE_FAILURES = 2
"""Each of Spark's failure limits must survive this many more failures: one for the eviction, and one for bad luck."""

# Evictions: cost.

RESTART_SECONDS = 30.0
"""The time for the old pod to terminate, and for the new one to start and warm up."""
MIGRATION_BYTES_PER_SECOND = 50e6
"""The rate at which a decommissioning executor migrates blocks. It is cautious, because the node is contended."""

# Budgets and outcomes of evictions and resizes.

BUDGET_WINDOW_SECONDS = 600
"""The window of `maxPerNode` and `maxPerCluster`, which the SparkPolicy's schema promises."""
EVICTION_TIMEOUT_SECONDS = 60.0
"""If the pod is not terminating this long after a move was recorded, the eviction request never arrived."""
REPLACEMENT_TIMEOUT_SECONDS = 300.0
"""A move fails if no replacement runs by then, so that it stops reserving room on other nodes."""
REPLACEMENT_WARM_UP_SECONDS = 10
"""A replacement's first tasks run on a cold JVM, so those that start within this time are not compared."""
MIN_COMPARED_TASKS = 3
MIN_COMPARED_SECONDS = 15
"""A replacement is evaluated once it has run this many warm tasks for this long, so that one task cannot decide."""
MIN_HELPFUL_SPEEDUP = 1.1
"""A move helped if tasks became this much faster, which is the smallest slowdown that the risk reports."""
RECENT_OUTCOMES = 5
MAX_INEFFECTIVE_OUTCOMES = 3
"""All moves, or all resizes, stop while more than this many of the cluster's most recent ones were ineffective."""
OUTCOME_RETENTION_SECONDS = 6 * 3600
"""An outcome counts for this long. Without a limit, moves that have stopped could never resume."""
