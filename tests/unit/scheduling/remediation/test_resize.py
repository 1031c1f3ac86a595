import msgspec
import pytest
from msgspec.structs import replace

from elbowroom.analysis.finding import Reason
from elbowroom.api.core import ResizeState, ResourceQuota
from elbowroom.api.diagnosis import Resize
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.resizes import CpuResources
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.remediation.outcomes import advance_resize, evaluate_resize, slowdown_since
from elbowroom.scheduling.remediation.planner import plan_remedy
from elbowroom.scheduling.remediation.resize import PodUse, ResizeContext, decide_resize, quota_room
from tests.builders import START, application, pod, policy, tasks
from tests.unit.scheduling.remediation.builders import NOW, SLOWED

THROTTLED = replace(SLOWED, reason=Reason.CPU_LIMIT_THROTTLING)
RIGHT_SIZED, KUEUE = {"elbowroom.io/right-sized": "2"}, {"kueue.x-k8s.io/queue-name": "batch"}


def sized(name, request, limit=None, state=ResizeState.DONE, container=None, **metadata):
    """Its memory request equals its limit, as Spark's does."""
    resources = {"requests": {"cpu": request, "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    resources["limits"] |= {"cpu": limit} if limit else {}
    containers = [{"name": "main", "resources": resources} | (container or {})]
    built = pod(name, spec={"containers": containers}, uid=name, **metadata)
    built.status.resize_state = state
    return built


HOG = PodUse(pod=sized("hog", "1"), cores=6)


def context_for(rules=None, labels=None, mode="Steer", **changes):
    job, covering = (
        application(labels=labels, executor={"cores": 4, "coreRequest": "2"}),
        policy(mode, resizes=rules or {}),
    )
    usual = ResizeContext(
        now=NOW,
        application=job,
        policy=covering.spec.resizes,
        rollout=decide_rollout(job, covering, is_paused=False),
        slowed=SLOWED,
        pod=sized("exec", "2"),
        cores=4,
        free_cpu=5,
        others=[HOG],
    )
    return replace(usual, **changes)


def planned(*arguments, **options):
    decision = decide_resize(context_for(*arguments, **options))
    assert decision.plan, decision
    return {change.pod: (change.after.request, change.after.limit) for change in decision.plan.changes}


def quota(resource, hard, used):
    return [
        msgspec.convert({"metadata": {}, "status": {"hard": {resource: hard}, "used": {resource: used}}}, ResourceQuota)
    ]


def resize(phase="Resized", ago=60, **fields):
    usual = {"action": "RaiseRequest", "executor": "1", "node": "a", "cpu_request": 1, "message": ""}
    return Resize(phase=phase, time=kubernetes_time(NOW - ago), **usual | fields)


@pytest.mark.parametrize(
    ("changes", "after"),
    [
        ({}, (4, None)),
        ({"free_cpu": 0.85}, (2.85, None)),
        ({"free_cpu": 2, "starved_on_node": 2}, (3, None)),
        ({"pod": sized("exec", "2", "6")}, (4, 6)),
        ({"pod": sized("exec", "2", "3")}, (2.999, 3)),  # At 3 it would become Guaranteed.
        ({"quotas": quota("requests.cpu", "100", "89")}, (3, None)),
        ({"quotas": quota("cpu", "10", "7")}, (3, None)),  # One more executor must still fit.
        ({"quotas": quota("cpu", "100", "88"), "starved_in_attempt": 2}, (3, None)),
        ({"quotas": quota("cpu", "100", "89"), "starved_in_attempt": 9, "slower_peers": 1}, (2.5, None)),
        ({"quotas": quota("cpu", "10", "7"), "pod": sized("exec", "500m", labels=RIGHT_SIZED)}, (1.5, None)),
        ({"quotas": quota("cpu", "0", "0")}, (4, None)),  # It has another scope.
        ({"quotas": quota("cpu", "100", "91"), "pod": sized("exec", "500m", labels=RIGHT_SIZED)}, (2, None)),
        ({"resizes": [resize(restored=kubernetes_time(NOW))]}, (4, None)),
        ({"rules": {"maxPerAttempt": 1}, "resizes": [resize(ago=700, helped=True)]}, (4, None)),
        ({"cluster_resizes": [resize(ago=900, helped=False)] * 8}, (4, None)),  # They were made together.
        ({"cores": 1, "pod": sized("exec", "1200m", labels=RIGHT_SIZED)}, (2, None)),  # As for Python workers.
        ({"labels": KUEUE, "pod": sized("exec", "500m", labels=RIGHT_SIZED)}, (2, None)),
    ],
)
def test_the_request_rises_as_far_as_its_cores_its_limit_the_node_and_the_quota_allow(changes, after):
    assert planned(**changes) == {"exec": after}


@pytest.mark.parametrize(
    ("changes", "reason", "may_evict"),
    [
        ({"mode": "Observe"}, "WouldResize", False),
        ({"slowed": replace(SLOWED, began=SLOWED.ended - 5)}, "TooSoon", False),
        ({"slowed": replace(SLOWED, began=SLOWED.ended - 20), "others": []}, "TooSoon", False),
        ({"now": NOW + 60}, "NoFreshEvidence", False),
        ({"resizes": [resize()]}, "ResizeUnderWay", False),
        ({"helps_another": True}, "ResizeUnderWay", False),
        ({"resizes": [resize(ago=20, helped=True)]}, "CoolingDown", False),
        ({"slowed": THROTTLED}, "Disabled", False),
        ({"slowed": replace(SLOWED, reason=Reason.SLOW_NODE)}, "CannotHelp", True),
        ({"slowed": replace(SLOWED, reason=Reason.DISK_CONTENTION)}, "CannotHelp", True),
        ({"slowed": replace(SLOWED, began=START, is_outside=True)}, "CannotHelp", True),
        ({"slowed": replace(SLOWED, began=START), "others": [replace(HOG, is_starved_peer=True)]}, "CannotHelp", True),
        ({"rules": {"enabled": False}}, "Disabled", True),
        ({"rules": {"percent": 0}}, "Disabled", True),
        ({"pod": sized("exec", "2", state=ResizeState.UNSUPPORTED)}, "NotSupported", True),
        ({"pod": sized("exec", "2", "2")}, "GuaranteedPod", True),
        ({"pod": sized("exec", "4")}, "AtMaximum", True),
        ({"labels": KUEUE}, "KueueQuota", True),
        ({"quotas": quota("requests.cpu", "100", "95")}, "QuotaExhausted", True),
        ({"quotas": quota("cpu", "100", "89"), "starved_in_attempt": 9, "slower_peers": 2}, "QuotaExhausted", True),
        ({"free_cpu": 0.4}, "NoRoom", True),
        ({"resizes": [resize("Deferred")]}, "EarlierResizeFailed", True),
        ({"resizes": [resize(helped=False)]}, "EarlierResizeFailed", True),
        ({"rules": {"maxPerAttempt": 1}, "resizes": [resize(executor="2")]}, "BudgetSpent", True),
        ({"rules": {"maxPerNode": 1}, "cluster_resizes": [resize()]}, "NodeBudgetSpent", True),
        ({"rules": {"maxPerCluster": 1}, "cluster_resizes": [resize(node="b")]}, "ClusterBudgetSpent", True),
        ({"cluster_resizes": [resize(ago=900 - poll, helped=False) for poll in range(4)]}, "ResizesDoNotHelp", True),
    ],
)
def test_an_eviction_is_considered_only_once_no_resize_can_help(changes, reason, may_evict):
    remedy = plan_remedy(context_for(**changes))
    assert (remedy.resize.reason, remedy.resize.plan, remedy.may_evict) == (reason, None, may_evict)


def test_a_full_node_lends_from_its_reserve_first_and_leaves_an_executor_more_than_its_peak():
    others = [
        HOG,
        PodUse(pod=sized("idle", "2"), cores=0.1, peak_cores=0.4),
        PodUse(pod=sized("reserve", "1", labels={"elbowroom.io/cpu-reserve": "true"}), cores=0, peak_cores=0),
        PodUse(pod=sized("guaranteed", "2", "2"), cores=0, peak_cores=0),
        PodUse(pod=sized("uncovered", "2"), cores=0),
        PodUse(pod=sized("under-quota", "4"), cores=0, peak_cores=0, quotas=quota("cpu", "9", "4")),
    ]
    changes = planned(free_cpu=0.1, others=others)
    assert list(changes.items()) == [("exec", (4, None)), ("reserve", (0.01, None)), ("idle", (1.09, None))]
    assert planned(free_cpu=0, others=others[:2]) == {"exec": (3.5, None), "idle": (0.5, None)}
    assert planned(free_cpu=0, others=[HOG, replace(others[1], executor_cores=4)])["idle"] == (1, None)


def test_a_right_sized_executor_gets_its_own_request_back_whatever_the_budget_and_keeps_it():
    context = context_for({"maxPerCluster": 0}, pod=sized("exec", "500m", labels=RIGHT_SIZED))
    (change,) = decide_resize(context).plan.changes
    assert (change.before, change.after) == (CpuResources(2), CpuResources(2))


def test_what_a_right_sized_executor_borrows_can_be_given_back_and_respects_a_limit_range():
    lender = PodUse(pod=sized("idle", "2"), cores=0, peak_cores=0, min_request=1)
    context = context_for(pod=sized("exec", "500m", labels=RIGHT_SIZED), free_cpu=0.25, others=[HOG, lender])
    own, loan = decide_resize(context).plan.changes
    assert (own.before.request, own.after.request, loan.after.request) == (0.75, 1.75, 1)


@pytest.mark.parametrize(
    ("own", "after"),
    [(("500m", "1"), (0.5, 4)), (("2", "4"), (2, 8)), (("1", "1"), (4, 4))],
    ids=["low", "cores", "QoS"],
)
def test_a_limit_that_throttles_is_raised_where_the_policy_allows(own, after):
    assert planned({"raiseLimits": True}, slowed=THROTTLED, pod=sized("exec", *own)) == {"exec": after}


def test_only_a_neighbour_that_allows_it_is_capped_and_another_tenants_is_not_named():
    def decide(neighbour, rules=(("capNeighbours", True),)):
        return decide_resize(context_for(dict(rules), free_cpu=0, others=[neighbour]))

    allowing = replace(HOG, may_be_capped=True)
    assert decide(allowing).plan.changes[0].after == CpuResources(1, 1.001)
    assert "spark/hog" in decide(allowing).message
    assert "payroll" not in decide(replace(allowing, pod=sized("hog", "1", namespace="payroll"))).message
    restarting = {"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]}
    refused = decide(HOG), decide(allowing, ()), decide(replace(allowing, pod=sized("hog", "1", container=restarting)))
    refused += (decide(replace(allowing, quotas=quota("limits.cpu", "9", "4"))),)
    assert [decision.reason for decision in refused] == ["NoRoom"] * 4


@pytest.mark.parametrize(
    ("state", "ago", "phase"),
    [
        ("Done", 1, "Resized"),
        ("Deferred", 5, "Requested"),
        ("Deferred", 40, "Deferred"),
        ("Infeasible", 1, "Infeasible"),
    ],
)
def test_the_kubelets_answer_becomes_the_phase(state, ago, phase):
    assert advance_resize(resize("Requested", ago), ResizeState(state), NOW).phase == phase


def test_a_resize_that_borrows_outlasts_an_old_kubelets_retry_period():
    assert advance_resize(resize("Requested", 90), ResizeState.DEFERRED, NOW, has_lenders=True).phase == "Requested"


@pytest.mark.parametrize(
    ("shares", "outcome"), [([0.9] * 5, (None, None)), ([0.9] * 20, (True, 3)), ([0.3] * 9, (False, 1))]
)
def test_a_resize_is_judged_by_the_tasks_around_it(shares, outcome):
    ran = tasks([0.3] * 14) + tasks(shares, start=NOW)
    judged = evaluate_resize(resize(ago=0), ran, is_still_slowed=True, now=NOW + 30)
    assert (judged.helped, judged.speedup) == outcome


@pytest.mark.parametrize(("share", "remaining"), [(0.45, 2), (0.8, None)])
def test_only_the_slowdown_that_remains_counts_towards_the_next_remedy(share, remaining):
    ran = tasks([0.2] * 9) + tasks([share] * 20, start=NOW)
    slowed = replace(SLOWED, task_losses={task.id: task.run_seconds - 1 for task in ran})
    since = slowdown_since(slowed, [resize(ago=0, helped=True)], ran)
    assert (since and since.slowdown) == (remaining and pytest.approx(remaining))


def test_a_quota_that_a_resize_filled_to_its_headroom_is_not_over_it():
    assert quota_room(quota("cpu", "800m", "700m"), ["cpu"], 0.1, 0) == 0


@pytest.mark.parametrize(
    ("age", "slowed_for", "reason"), [(35, 31, "TooSoon"), (600, 31, "CannotHelp"), (35, 61, "CannotHelp")]
)
def test_a_new_pod_that_shows_no_use_yet_delays_an_eviction_for_up_to_a_minute(age, slowed_for, reason):
    neighbour = sized("new", "1")
    neighbour.metadata.creation_timestamp = kubernetes_time(NOW - age)
    slowed = replace(SLOWED, began=SLOWED.ended - slowed_for)
    remedy = plan_remedy(context_for(slowed=slowed, others=[PodUse(pod=neighbour, cores=0)]))
    assert (remedy.resize.reason, remedy.may_evict) == (reason, reason == "CannotHelp")
