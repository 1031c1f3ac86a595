"""What the controller gathers about executors' CPU: their use for right-sizing, and who may lend to whom."""

import asyncio

import pytest
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import ResizeState
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.meta import kubernetes_time
from elbowroom.api.node_load import NodeLoad
from elbowroom.api.reasons import RightSizingReason
from elbowroom.api.resizes import ActiveResize, ContainerResize, CpuResources
from elbowroom.controller.attempt_resizes import AttemptResizes
from elbowroom.controller.monitor import AttemptMonitor
from elbowroom.controller.right_sizer import RightSizer
from elbowroom.kube.client import ApiError
from elbowroom.scheduling.placement.pressure import NodeReading
from elbowroom.scheduling.right_sizing import RightSizingDecision
from tests.builders import START, node_evidence
from tests.unit.controller.harness import Harness, in_event_loop
from tests.unit.kube.fakes import suppressed_errors
from tests.unit.scheduling.remediation.builders import SLOWED


def add_executor(harness, name, application, cpu="1", labels=None, namespace="spark"):
    labels = {"spark-role": "executor", "sparkoperator.k8s.io/app-name": application} | (labels or {})
    spec = {"nodeName": "a", "containers": [{"name": "spark", "resources": {"requests": {"cpu": cpu}}}]}
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    harness.cluster.add(names.POD, {"metadata": metadata, "spec": spec, "status": {"phase": "Running"}})


async def with_node(harness):
    resources = {key: {"cpu": "8", "memory": "32Gi"} for key in ("allocatable", "capacity")}
    harness.cluster.add(names.NODE, {"metadata": {"name": "a"}, "status": resources})
    await harness.sync()


@pytest.mark.parametrize(
    ("pod", "savings"), [({}, (0, 75)), ({"cpu": "230m", "labels": {names.RIGHT_SIZED: "1"}}, (77, 0))]
)
@in_event_loop
async def test_use_is_measured_after_start_up_and_the_saving_is_counted_whether_or_not_it_is_made(pod, savings):
    harness = Harness()
    application = await harness.set_application("RUNNING")
    status = {"cpuUse": {"code": application.code, "use": [0.2, 0.2]}}
    metadata = {"name": names.profile_name("etl"), "namespace": "spark"}
    harness.cluster.add(names.SPARK_PROFILE, {"metadata": metadata, "spec": {"job": "etl"}, "status": status})
    add_executor(harness, "exec-1", "etl", **pod)
    await with_node(harness)
    recorder, status = RightSizer(harness.context), DiagnosisStatus()
    executors = {1: harness.context.pods.get("exec-1", "spark")}
    for second in range(0, 101, 5):
        harness.clock.time = START + second
        use = {"spark/exec-1": 1 if second < 55 else 0.25}
        harness.kubelets.summaries = {"a": NodeReading(harness.clock.time, 1, pods=use)}
        await harness.context.nodes.reconcile()
        status = recorder.observe(application, executors, status, harness.clock.time)
    runs = [recorder.measured_run(application, has_completed=True, was_read=was_read) for was_read in (True, False)]
    assert [(run.use, run.was_unmonitored) for run in runs] == [(0.25, False), (None, True)]
    assert recorder.measured_run(application, has_completed=False, was_read=True).use is None
    assert (recorder.savings.saved_core_seconds, recorder.savings.savable_core_seconds) == savings

    restarted = RightSizer(harness.context)
    for second in (100, 200):
        restarted.observe(application, executors, status, START + second)
    assert restarted.measured_run(application, has_completed=True, was_read=True).use is None


@pytest.mark.parametrize(
    ("cpu", "labels", "has_reserve", "is_lowered"),
    [
        ("500m", {names.RIGHT_SIZED: "1"}, True, True),
        ("500m", {names.RIGHT_SIZED: "1"}, False, False),
        ("800m", {names.RIGHT_SIZED: "1"}, True, False),
        ("500m", {}, True, False),
    ],
)
@in_event_loop
async def test_a_starting_request_ends_once_with_the_executors_first_task(cpu, labels, has_reserve, is_lowered):
    harness = Harness()
    harness.context.nodes.loads = {"a": NodeLoad(free_cpu=0, free_memory=0, has_reserve=has_reserve)}
    add_executor(harness, "exec-1", "etl", cpu, labels)
    application = await harness.set_application("RUNNING")
    harness.context.assessor.right_sizing = lambda *_: RightSizingDecision(RightSizingReason.LOWERED, "", 0.1)
    sizer, executors = RightSizer(harness.context), {1: harness.context.pods.get("exec-1", "spark")}
    executors[1].status.resize_state = ResizeState.DONE
    resizes = []
    for second, working in ((0, ()), (5, {"1"}), (10, {"1"})):
        sizer.observe(application, executors, DiagnosisStatus(), START + second)
        await sizer.lower_started(application, executors, working, START + second)
        resizes.append(len(harness.cluster.writes))
    assert resizes == [0, is_lowered, is_lowered]


@pytest.mark.parametrize("mode", ["Steer", "Observe"])
@in_event_loop
async def test_only_another_jobs_executor_under_the_same_policy_lends_and_no_sibling_is_capped(mode):
    harness = Harness()
    harness.add_policy(mode=mode)
    harness.add_policy("other", mode="Steer", priority=1, selector={"matchLabels": {"team": "other"}})
    cappable = {names.ALLOW_CPU_CAP: "true"}
    await harness.set_application("RUNNING", "covered")
    await harness.set_application("RUNNING", "foreign", labels={"team": "other"})
    application = await harness.set_application("RUNNING")
    for name, owner in {"exec-1": "etl", "sibling": "etl", "covered": "covered", "foreign": "foreign"}.items():
        add_executor(harness, name, owner, labels=cappable)
    add_executor(harness, "system", "none", labels=cappable, namespace="excluded")
    await with_node(harness)
    await harness.context.nodes.reconcile()
    harness.clock.time = START + 100
    idle = dict.fromkeys(("spark/sibling", "spark/covered", "spark/foreign"), 0.25)
    harness.context.usage.record("a", node_evidence(0.3, idle, seconds=100).usage)

    resizes = AttemptResizes(harness.context, AttemptMonitor(harness.context), "etl", None)
    starved = [harness.context.pods.get(name, "spark") for name in ("exec-1", "sibling")]
    context = resizes.context_for(SLOWED, starved[0], application, starved)
    assert (context.free_cpu, context.starved_on_node) == (3, 2)
    assert {other.pod.metadata.name: (other.peak_cores, other.may_be_capped) for other in context.others} == {
        "sibling": (None, False),
        "covered": (0.25, True),
        "foreign": (None, True),
        "system": (None, False),
    }


@in_event_loop
async def test_a_slowed_lender_is_repaid():
    harness = Harness()
    harness.add_policy(mode="Steer")
    await harness.set_application("RUNNING")
    for name in ("borrower", "lender"):
        add_executor(harness, name, "etl")
    await with_node(harness)
    resizes, pods = (
        harness.context.resizes,
        [harness.context.pods.get(name, "spark") for name in ("borrower", "lender")],
    )
    changes = [
        ContainerResize.of(pod, pod.spec.containers[0], CpuResources(request))
        for pod, request in zip(pods, (1.5, 0.5), strict=True)
    ]
    entry = ActiveResize(namespace="spark", pod="borrower", node="a", node_cores=8, time=START, changes=changes)
    resizes.active = {pods[0].metadata.uid: entry}
    reasons = []
    for slowed in pods:
        resizes.repay(slowed)
        reasons.append(resizes._why_restore(pods[0].metadata.uid, entry))
    assert reasons == [None, "they are no longer wanted"]

    resizes._unwanted.clear()
    pods[0].metadata.deletion_timestamp = kubernetes_time(START)  # As if this was seen before the loan was recorded.
    assert resizes._why_restore(pods[0].metadata.uid, entry) == "they are no longer wanted"


@in_event_loop
async def test_a_resize_that_is_withdrawn_while_it_is_being_refused_leaves_nothing_behind():
    harness, errors = Harness(), suppressed_errors("resize")
    harness.add_policy(mode="Steer")
    await harness.set_application("RUNNING")
    add_executor(harness, "exec-1", "etl")
    await with_node(harness)
    resizes, pod = harness.context.resizes, harness.context.pods.get("exec-1", "spark")
    changes = [ContainerResize.of(pod, pod.spec.containers[0], CpuResources(1.5))]

    async def refuse(path, body):
        resizes.withdraw(pod.metadata.uid)
        await asyncio.sleep(0.01)
        raise ApiError(403, "no quota")

    harness.cluster.strategic_merge = refuse
    running = asyncio.create_task(resizes.run(0))
    assert await resizes.apply(pod, changes) == "no quota"
    await asyncio.sleep(0.01)
    running.cancel()
    assert (resizes.active, suppressed_errors("resize")) == ({}, errors)

    entry = ActiveResize(namespace="spark", pod="exec-1", node="a", node_cores=8, time=START, changes=changes)
    assert resizes._why_restore(pod.metadata.uid, entry) is None


@pytest.mark.parametrize(
    ("name", "planned", "recorded"),
    [
        ("lender", (3, 2), (4, 3)),  # An earlier loan of one core has been repaid.
        ("lender", (4, 3), (4, 3)),
        ("borrower", (2, 3), (1, 3)),  # An earlier raise has been restored.
        ("borrower", (1, 3), (1, 3)),
    ],
)
@in_event_loop
async def test_a_plan_from_before_a_restoration_records_the_pods_own_request(name, planned, recorded):
    harness = Harness()
    add_executor(harness, "borrower", "etl", "1")
    add_executor(harness, "lender", "other", "4")
    await with_node(harness)
    resizes, pod = harness.context.resizes, harness.context.pods.get(name, "spark")
    path = f"/api/v1/namespaces/spark/pods/{name}"
    harness.cluster.objects[f"{path}/resize"] = harness.cluster.objects[path]
    before, after = map(CpuResources, planned)
    change = replace(ContainerResize.of(pod, pod.spec.containers[0], after), before=before)
    assert await resizes.apply(harness.context.pods.get("borrower", "spark"), [change]) is None
    ((saved,),) = (entry.changes for entry in resizes.active.values())
    assert (saved.before.request, saved.after.request) == recorded
