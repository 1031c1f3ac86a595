"""What the controller keeps of a run, and `elbowroom export`. The end-to-end test does the same with real Spark."""

import pytest

from elbowroom.cli.traces import read_traces
from lab import scenario
from lab.processes import wait_for
from tests.cluster.commands import command, kubeconfig_of, leave_own_log
from tests.cluster.stand_ins import ContendedRun
from tests.cluster.world import condition, executor_pod


@pytest.fixture
def ended(world, logs):
    world.set_policy(mode="Observe")
    run = ContendedRun(world)
    submission = {"metadata": {"labels": {"sparkoperator.k8s.io/submission-id": world.name}}}
    world.api.call("PATCH", f"{scenario.PODS}/{run.executor}", submission)
    run.start()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "WouldMove")
    leave_own_log(world, logs / "orders-small.zstd", "spark-1")
    world.cleanups.append(lambda: (world.lab.layout.event_logs / "spark-1").unlink(missing_ok=True))
    world.finish("spark-1", None)
    return run


def labels_of(world, node):
    return world.api.get(f"/api/v1/nodes/{node}")["metadata"].get("labels", {})


def why_skipped(world, printed):
    return [one["reason"] for one in printed.json["skipped"] if world.name in one["run"]]


def test_an_ended_run_is_exported_once_with_its_nodes_and_their_load(world, ended, tmp_path):
    admin = world.lab.layout.kubeconfig
    assert why_skipped(world, first := command(admin, "export", tmp_path, "-o", "json")) == []
    (trace,) = (one for one in read_traces([tmp_path]) if one.application == world.name)
    seen = trace.environment
    assert (trace.policy, trace.treatment, seen.labels) == (world.name, "not steered", {"test": world.name})
    assert trace.namespace_labels["kubernetes.io/metadata.name"] == "spark"
    assert ([seen.nodes[one.node].name for one in seen.executors], seen.driver_node) == ([ended.hot], ended.calm)
    loads = {node.name: node.background[-1].cpu for node in seen.nodes}
    assert (loads[ended.hot], loads[ended.calm]) == (100, 0)
    again = command(admin, "export", tmp_path).out
    assert again.startswith(f"Wrote 0 traces to {tmp_path}.")
    assert f", {first.json['written']} already exported" in again
    assert command(admin, "export", tmp_path / "later", "--since", "2999-01-01", "-ojson").json["runs"] == 0


def test_a_log_is_read_only_where_a_policy_allows_or_the_user_says(world, ended, tmp_path):
    admin, viewer = world.lab.layout.kubeconfig, kubeconfig_of(world.lab, "elbowroom-view")
    world.set_policy(eventLogs={"allowedLocations": ["/elsewhere"]})
    for user in (admin, viewer):
        (reason,) = why_skipped(world, command(user, "export", tmp_path, "-n", "spark", "-ojson"))
        assert reason == "no SparkPolicy that you can read allows its log's location; use --logs"
    (reason,) = why_skipped(world, command(viewer, "export", tmp_path, "-nspark", "--logs", tmp_path, "-ojson"))
    assert reason.startswith("its event log was not found")
    options = "-nspark", "--logs", world.lab.layout.event_logs, "-ojson"
    assert why_skipped(world, command(viewer, "export", tmp_path, *options)) == []
    assert "not allowed" in command(viewer, "export", tmp_path).refusal


def test_runs_that_cannot_be_replayed_are_listed_with_the_reason(world, tmp_path):
    world.add_diagnosis("unseen")
    world.submit()
    world.start()
    printed = command(world.lab.layout.kubeconfig, "export", tmp_path, "-ojson")
    reasons = sorted(reason.partition(":")[0] for reason in why_skipped(world, printed))
    assert reasons == ["it has not finished", "its diagnosis has no trace"]


def test_the_scheduler_puts_a_drawn_executor_on_the_node_with_its_lot(world):
    world.set_policy(mode="Steer", placement={"randomPercent": 100})
    run = ContendedRun(world)
    wait_for("the lots", lambda: all("elbowroom.io/lot" in labels_of(world, node) for node in (run.hot, run.calm)))
    lots = {labels_of(world, node)["elbowroom.io/lot"]: node for node in (run.hot, run.calm)}
    pod = executor_pod(world, name="drawn")
    pod["metadata"]["labels"]["spark-exec-id"] = "1"
    wait_for("the draw", lambda: "elbowroom.io/placed-at-random" in world.dry_run(pod)["metadata"]["labels"])
    affinity = world.create(scenario.PODS, pod)["spec"]["affinity"]["nodeAffinity"]
    ((lot,),) = (term["preference"]["matchExpressions"][0]["values"] for term in next(iter(affinity.values())))
    path = f"{scenario.PODS}/{pod['metadata']['name']}"
    assert wait_for("the scheduler", lambda: world.api.get(path)["spec"].get("nodeName")) == lots[lot]
    world.set_policy(mode="Steer")
    wait_for("the lots to go", lambda: "elbowroom.io/lot" not in labels_of(world, run.hot))
