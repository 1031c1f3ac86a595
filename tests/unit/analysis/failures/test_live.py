from msgspec.structs import replace

from elbowroom.analysis.failures.live import losing_executors, refused_executors, stuck_pods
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


def test_a_quota_that_allows_only_some_executors_is_reported():
    log = 'Message: pods "etl-exec-2" is forbidden: exceeded quota: team, used: pods=2, limited: pods=2.'
    pods = PodEvidence(until=START + 60, driver=pod(), executors=(pod("1"),), wanted_executors=4, driver_log=log)
    finding = refused_executors(pods)
    assert (finding.reason, finding.lost_seconds) == ("Unschedulable", 45)
    assert "exceeded quota: team" in finding.message
    assert "only 1 of its 4 executors" in finding.message
    assert refused_executors(replace(pods, wanted_executors=1)) is None


def test_a_quota_that_has_since_let_executors_in_is_not_reported():
    log = "is forbidden: exceeded quota: team, used: pods=2.\n26/03/04 08:10:13 INFO Backend: Registered executor 1\n"
    released = pod("1", left=START + 300, was_deleted=True)
    assert stuck_pods(PodEvidence(until=START + 900, driver=pod(), executors=(released,), driver_log=log), 30) is None
