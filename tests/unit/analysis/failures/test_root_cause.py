"""What the lab cannot cause, in the words of the systems that do."""

import pytest
from msgspec.structs import replace

from elbowroom.analysis.failures.live import stuck_pods
from elbowroom.analysis.failures.pods import AttemptOutcome, ContainerExit, NodeSignals, PodEvidence, StatusReason
from elbowroom.analysis.failures.root_cause import root_cause
from elbowroom.spark.run import Executor, TaskFailure
from tests.builders import START
from tests.unit.analysis.breakdown.builders import run_of, step
from tests.unit.analysis.failures.builders import CLUSTER, failed_driver, failing, losing_an_executor, pod, recovered

NO_PODS = PodEvidence()
DELETED = "The executor with id 1 was deleted by a user or the framework."
EVICTION = StatusReason("EvictionByEvictionAPI", "Eviction API: evicting")
SHUTDOWN = StatusReason("Terminated", "Pod was terminated in response to imminent node shutdown.")


def exited(code, reason="N/A", message="N/A", termination="Error"):
    return (
        f"The executor with id 1 exited with exit code {code}. The API gave the following brief reason: {reason} "
        f"The API gave the following message: {message} The API gave the following container statuses: container name: "
        f"spark-kubernetes-executor container image: idle-spot-instances:1 termination reason: {termination}"
    )


@pytest.mark.parametrize(
    ("removal", "reason", "advice"),
    [
        (exited("137(SIGKILL, possible container OOM)", termination="OOMKilled"), "OutOfMemory", "memoryOverhead"),
        (exited("137(SIGKILL, possible container OOM)"), "ExecutorLost", "If nobody stopped it"),
        (exited("52(JVM OOM)"), "OutOfMemory", "memory from 1g to 2g"),
        (exited(137, "Evicted", "The node was low on resource: memory."), "Evicted", "priorityClassName"),
        (exited(137, "Evicted", "The node was low on resource: ephemeral-storage."), "DiskFull", "spark-local-dir"),
        (exited(143, "Terminated", SHUTDOWN.message), "NodeLost", "node"),
        (exited("1(generic, look at logs to clarify)"), "ExecutorLost", "deleteOnTermination"),
        (DELETED, "Evicted", "decommission"),
        ("Container killed by YARN for exceeding physical memory limits. 5.5 GB of 5.5 GB", "OutOfMemory", "Overhead"),
        ("Container container_1_01_000002 on host: h was preempted.", "Evicted", "priority"),
        ("Container marked as failed. Exit status: -100. Container released on a *lost* node", "NodeLost", "node"),
        ("Command exited with code 52", "OutOfMemory", "memory from"),
        ("worker lost: Not receiving heartbeat for 60 seconds", "NodeLost", "node"),
        ("Executor heartbeat timed out after 153401 ms", "ExecutorLost", "garbage collection"),
        ("Executor decommission: spot instance preemption", "SpotInterruption", "on-demand"),
    ],
)
def test_a_loss_has_a_cost_in_a_run_that_survives_it_and_blamed_for_a_fetch_failure(removal, reason, advice):
    (finding,) = recovered(losing_an_executor(removal), NO_PODS)
    assert (finding.reason, finding.executors, finding.lost_seconds) == (reason, ["1"], 15)
    assert advice in finding.advice
    run = failing(losing_an_executor(removal), TaskFailure("FetchFailed", "Failed to connect", source_executor="1"))
    cause = root_cause(run, NO_PODS)
    assert (cause.reason, cause.executors) == (reason, ["1"])
    assert recovered(run, NO_PODS) == []


@pytest.mark.parametrize(
    "removal",
    ["Executor killed by driver.", "Executor decommission: spark scale down", "Command exited with code 0", exited(0)],
)
def test_an_executor_that_spark_let_go_is_no_loss(removal):
    assert recovered(losing_an_executor(removal), NO_PODS) == []


def test_our_own_move_is_no_loss_but_the_same_eviction_by_another_is():
    pods = PodEvidence(executors=(pod("1", left=START + 49, was_deleted=True, disruption=EVICTION),))
    assert [one.reason for one in recovered(losing_an_executor(DELETED), pods)] == ["Evicted"]
    assert recovered(losing_an_executor(DELETED), replace(pods, moved=frozenset("1"))) == []


def test_data_that_our_own_move_took_along_is_no_fetch_failure():
    run = losing_an_executor(DELETED)
    run.tasks[5].succeeded, run.tasks[5].failure = False, TaskFailure("FetchFailed", "Missing an output location")
    assert recovered(run, PodEvidence(moved=frozenset("1"))) == []


def test_map_tasks_that_ran_again_before_a_fatal_fetch_failure_are_no_second_finding():
    run = run_of([step(10), step(10, stage_attempt=1, shuffle_write_bytes=9)], [step(10)])
    run = failing(run, TaskFailure("FetchFailed", "Failed to connect", source_executor="1"))
    assert (root_cause(run, NO_PODS).reason, recovered(run, NO_PODS)) == ("FetchFailure", [])


@pytest.mark.parametrize("taint", ["karpenter.sh/disrupted", "aws-node-termination-handler/rebalance-recommendation"])
def test_a_pod_that_spark_deleted_is_no_loss_though_its_node_is_then_removed(taint):
    deleted = pod("1", left=START + 49, was_deleted=True, exit=ContainerExit(143), node_signals=tainted(taint))
    assert recovered(None, PodEvidence(until=START + 600, executors=(deleted,))) == []


@pytest.mark.parametrize(
    ("lifecycle", "reason"),
    [
        ({"disruption": StatusReason("OutOfcpu", "Pod was rejected")}, "StartFailure"),
        ({"exit": ContainerExit(137, "ContainerStatusUnknown")}, "NodeLost"),
    ],
)
def test_what_a_kubelet_refused_or_lost_is_no_eviction(lifecycle, reason):
    assert root_cause(None, failed_driver(**lifecycle)).reason == reason


def tainted(taint, **node_signals):
    return NodeSignals(taints=frozenset({taint}), **node_signals)


@pytest.mark.parametrize(
    ("disruption", "node_signals", "reason"),
    [
        (EVICTION, tainted("aws-node-termination-handler/spot-itn"), "SpotInterruption"),
        (EVICTION, tainted("karpenter.sh/disrupted", is_spot=True), "SpotInterruption"),
        (EVICTION, tainted("karpenter.sh/disrupted", is_spot=True, was_chosen=True), "NodeConsolidation"),
        (EVICTION, tainted("ToBeDeletedByClusterAutoscaler", is_spot=True), "NodeConsolidation"),
        (EVICTION, tainted("remediator.kubernetes.azure.com/unschedulable", is_spot=True), "SpotInterruption"),
        (EVICTION, tainted("node.kubernetes.io/unschedulable", is_spot=True), "Evicted"),
        (SHUTDOWN, NodeSignals(is_spot=True), "SpotInterruption"),
        (SHUTDOWN, NodeSignals(), "NodeLost"),
        (StatusReason("DeletionByTaintManager"), tainted("node.kubernetes.io/unreachable"), "NodeLost"),
        (StatusReason("DeletionByPodGC", "PodGC: node no longer exists"), NodeSignals(is_gone=True), "NodeLost"),
        (None, tainted("node.kubernetes.io/unreachable"), "NodeLost"),
    ],
)
def test_the_node_tells_why_a_pod_was_disrupted(disruption, node_signals, reason):
    lifecycle = {
        "was_deleted": True,
        "disruption": disruption,
        "node_signals": node_signals,
        "exit": ContainerExit(137),
    }
    assert root_cause(None, failed_driver(**lifecycle)).reason == reason
    pods = PodEvidence(executors=(pod("1", left=START + 49, **lifecycle),))
    assert [one.reason for one in recovered(losing_an_executor(DELETED), pods)] == [reason]


JVM_LOG = """26/01/02 03:04:05 WARN Retrying: java.io.IOException: No space left on device
Exception in thread "main" java.lang.RuntimeException: the export failed
\tat com.shop.Orders$.main(Orders.scala:12)
Caused by: java.lang.IllegalStateException: no rate for {text}
\tat scala.sys.package$.error(package.scala:27)
\tat com.shop.Rates$.of(Rates.scala:40)
\t... 12 more
26/01/02 03:04:06 INFO ShutdownHookManager: Shutdown hook called
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_jvm_exception_is_reported_by_its_cause_and_place(newline):
    cause = root_cause(None, failed_driver(JVM_LOG.format(text="CHF").replace("\n", newline), exit=ContainerExit(1)))
    assert cause.message == (
        "The driver on node-7 raised an exception at Rates.scala:40: IllegalStateException: no rate for ***. "
        "The run failed after 1m."
    )


def test_a_trace_that_a_driver_survived_is_not_why_it_was_killed():
    assert root_cause(None, failed_driver(JVM_LOG, exit=ContainerExit(137, "Error"))).reason == "UnknownFailure"


def test_a_megabyte_of_blank_lines_does_not_hide_the_exception():
    blank = "\n" * 500_000
    log = blank + JVM_LOG.replace("\t... 12 more", blank)
    assert root_cause(None, failed_driver(log, exit=ContainerExit(1))).reason == "UserException"


def test_a_termination_message_stands_in_for_the_log():
    assert root_cause(None, failed_driver(exit=ContainerExit(1, "Error", JVM_LOG))).reason == "UserException"


def test_error_text_stays_text_and_repeats_no_secret():
    text = "{role} \x1bc hunter2-hunter2 jdbc://ann:opensesame@db?password=letmein " + "x" * 9000
    pods = replace(
        failed_driver(JVM_LOG.format(text=text), exit=ContainerExit(1)),
        settings={"a.secret.key": "hunter2-hunter2"},
    )
    message = root_cause(None, pods).message
    assert "IllegalStateException: no rate for {***} *** jdbc://db ... The run" in message
    assert len(message) <= 450


def test_the_drivers_own_exception_outranks_a_job_that_it_caught_and_an_executor_that_it_survived():
    run = failing(
        losing_an_executor("Command exited with code 52"), TaskFailure("ExceptionFailure", "ValueError: bad day")
    )
    assert (
        "no rate for ***" in root_cause(run, failed_driver(JVM_LOG.format(text="CHF"), exit=ContainerExit(1))).message
    )
    assert "ValueError: bad day" in root_cause(run, NO_PODS).message


def test_a_run_whose_last_job_failed_has_not_if_it_completed():
    run = failing(run_of([step(1)]), TaskFailure("ExceptionFailure", "ValueError: x"))
    assert root_cause(run, PodEvidence(outcome=AttemptOutcome.COMPLETED)) is None
    assert root_cause(replace(run, ended=run.ended + 120), NO_PODS) is None
    assert root_cause(replace(run, failure="Job 3 cancelled part of cancelled job group a"), NO_PODS) is None


def test_an_unknown_failure_says_what_is_known():
    cause = root_cause(
        None, failed_driver("26/01/02 03:04:05 ERROR Orders: the totals differ\n", exit=ContainerExit(3))
    )
    assert cause.reason == "UnknownFailure"
    assert "exit code 3; its last error was: Orders: the totals differ" in cause.message


@pytest.mark.parametrize(
    ("waiting", "reason"),
    [
        (StatusReason("ImagePullBackOff", 'Back-off pulling image "spark:typo"'), "ImagePullFailure"),
        (StatusReason("CreateContainerConfigError", 'secret "keys" not found'), "StartFailure"),
        (None, "StartFailure"),
    ],
)
def test_a_container_that_cannot_be_made_is_stuck(waiting, reason):
    assert stuck_pods(PodEvidence(until=START + 400, driver=pod(started=None, waiting=waiting)), 30).reason == reason


def test_pending_executors_beside_a_working_one_are_not_stuck():
    pending = pod(
        "2", scheduled=None, started=None, unschedulable=StatusReason("Unschedulable", "0/9 nodes are available")
    )
    pods = PodEvidence(outcome=None, until=START + 400, driver=pod(), executors=(pod("1"), pending))
    assert stuck_pods(pods, 30) is None
    (wait,) = recovered(None, pods)
    assert (wait.reason, wait.lost_seconds) == ("WaitingForCapacity", pytest.approx(200, abs=5))


def started_after(seconds, **settings):
    run = run_of([step(10)] * 8, gap=seconds, settings=CLUSTER | settings)
    run.executors[0].added, run.stages[0].submitted = START + seconds, START + min(seconds, 30)
    return run


def test_a_late_executor_costs_what_exceeds_an_ordinary_start():
    assert recovered(started_after(25), NO_PODS) == []
    assert [(one.reason, one.lost_seconds) for one in recovered(started_after(100), NO_PODS)] == [
        ("WaitingForCapacity", 88)
    ]


def test_an_executor_that_never_comes_costs_its_share_only_while_tasks_queue():
    (wait,) = recovered(started_after(12, **{"spark.executor.instances": "2"}), NO_PODS)
    assert wait.lost_seconds == 35
    one_task = run_of([step(100)], settings=CLUSTER | {"spark.executor.instances": "2"})
    one_task.executors.append(Executor(id="2", added=START + 90))
    assert recovered(one_task, NO_PODS) == []


@pytest.mark.parametrize(
    ("scheduled", "wait", "advice"),
    [(100, "for a node", "Request a smaller"), (1, "for the container", "smaller image")],
)
def test_a_wait_before_scheduling_is_not_blamed_on_the_image(scheduled, wait, advice):
    driver = pod(scheduled=START + scheduled, started=START + 101)
    (finding,) = recovered(None, PodEvidence(until=START + 200, driver=driver))
    assert wait in finding.message
    assert advice in finding.advice
