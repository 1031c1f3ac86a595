from elbowroom.analysis.failures.live import losing_executors, stuck_pods
from elbowroom.analysis.failures.pods import ContainerExit, PodEvidence, StatusReason
from tests.builders import START
from tests.unit.analysis.failures.builders import pod


def crashing(count):
    executors = tuple(
        pod(str(number), left=START + 9 * number, exit=ContainerExit(1, "Error")) for number in range(1, count + 1)
    )
    return PodEvidence(until=START + 60, driver=pod(), executors=executors)


def test_executors_that_keep_crashing_are_reported_while_the_run_goes_on():
    assert losing_executors(crashing(2)) is None
    finding = losing_executors(crashing(3))
    assert (finding.reason, finding.executors) == ("ExecutorLost", ["1", "2", "3"])


def test_a_wait_for_a_node_may_be_an_autoscalers():
    waiting = pod(scheduled=None, started=None, unschedulable=StatusReason("Unschedulable", "0/2 nodes are available"))
    assert "If an autoscaler is adding a node" in stuck_pods(PodEvidence(until=START + 60, driver=waiting), 30).message
