"""What `make demo` does: real kubelets, real Spark and a real neighbour, with Elbowroom in pods from its chart."""

import re
from types import SimpleNamespace

import pytest

from elbowroom.cli.traces import read_traces
from lab import plain_pods, safety, scenario
from lab.cluster import temporary_lab
from lab.install import install_in_pods
from lab.processes import wait_for
from tests.cluster.commands import command
from tests.cluster.world import condition

MOVED = "orders-moved"


def outcome_of(lab, name, node):
    status = scenario.wait_for_diagnosis(lab, name)["status"]
    described = " ".join(lab.kubectl("describe", "-n", "spark", "sparkapplication", name).split())
    return SimpleNamespace(lab=lab, node=node, status=status, described=described)


@pytest.fixture(scope="module")
def outcome():
    with temporary_lab(with_nodes=True) as lab:
        try:
            install_in_pods(lab)
            scenario.learn_from_small_runs(lab)
            node = scenario.run_beside_a_neighbour(lab)  # Like the line above, checks the job's result.
            yield outcome_of(lab, scenario.LARGE_NAME, node)
        finally:
            print(lab.kubectl("get", "-A", "sparkdiagnoses", "-o", "yaml"))
            print(lab.run("kubectl", "logs", "-n", "elbowroom", "deployment/elbowroom-controller").stdout)


@pytest.fixture(scope="module")
def moved(outcome):
    """The same job where no resize is allowed."""
    scenario.patch_policy(outcome.lab, resizes={"enabled": False})
    return outcome_of(outcome.lab, MOVED, scenario.run_beside_a_neighbour(outcome.lab, MOVED, "250m", "500m"))


def test_the_runtime_was_predicted_from_the_small_runs_and_the_risk_rated(outcome):
    assert re.search(r"predicted-runtime: \w+ \(90% between \w+ and \w+\), from 2 earlier runs", outcome.described)
    assert re.search(r"interference-risk: (Low|Medium|High): .* of its 2 eligible nodes", outcome.described)


def test_the_diagnosis_names_the_node_and_the_neighbour(outcome):
    assert f"elbowroom.io/diagnosis: CPUContention: Executor 1 on {outcome.node} ran " in outcome.described
    assert "Likely neighbour: pod spark/encoder" in outcome.described, outcome.status["findings"][0]["message"]
    assert [(finding["node"], finding["neighbour"]) for finding in outcome.status["findings"]] == [
        (outcome.node, "spark/encoder")
    ]


def test_the_executor_was_resized_in_place_and_lost_no_task(outcome):
    assert outcome.status["resizes"], outcome.status["conditions"]
    resize = outcome.status["resizes"][0]
    assert (resize["phase"], resize["action"], resize["node"]) == ("Resized", "RaiseRequest", outcome.node)
    assert (resize["helped"], outcome.status["moves"]) == (True, [])
    assert re.search(r"Normal ExecutorResized \w+ elbowroom Elbowroom raised the CPU request of ", outcome.described)
    tasks = scenario.run_of(outcome.lab, scenario.LARGE_NAME).tasks
    assert {(task.executor, task.succeeded) for task in tasks} == {("1", True)}


def test_all_three_kinds_of_evidence_were_read(outcome):
    conditions = {condition["type"]: condition["status"] for condition in outcome.status["conditions"]}
    assert [conditions[kind] for kind in ("LiveMetrics", "NodeStatistics", "EventLog")] == ["True"] * 3
    assert outcome.status["phase"] == "Completed"


def test_the_undisturbed_runs_raised_no_alarm_and_weigh_most_in_the_model(outcome):
    for name in scenario.SMALL_SIZES:
        status = scenario.wait_for_diagnosis(outcome.lab, name)["status"]
        assert (status["findings"], status["moves"]) == ([], [])
    (profile,) = outcome.lab.api.items(f"{scenario.ELBOWROOM_API}/sparkprofiles")
    *undisturbed, contended = profile["status"]["model"]["trust"]
    assert (len(undisturbed), contended < min(undisturbed)) == (2, True)


def test_elbowroom_ran_under_its_own_accounts_and_never_restarted(outcome):
    pods = outcome.lab.api.items("/api/v1/namespaces/elbowroom/pods")
    accounts = sorted(pod["spec"]["serviceAccountName"] for pod in pods)
    assert accounts == ["elbowroom-controller", "elbowroom-webhook", "elbowroom-webhook"]
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0, 0]


def test_without_resizes_the_executor_was_moved_to_the_other_node(moved):
    assert moved.status["moves"], moved.status["stays"]
    (move,) = moved.status["moves"]
    assert (move["phase"], move["node"]) == ("Moved", moved.node)
    assert move["replacementNode"] != moved.node
    assert re.search(
        r"Warning CPUContention .* Normal ExecutorMoved \w+ elbowroom executor 1 was evicted from ", moved.described
    )


def test_the_runs_are_exported_and_replayed_without_the_remedies(moved, tmp_path):
    kubeconfig, logs = moved.lab.layout.kubeconfig, moved.lab.layout.event_logs
    exported = command(kubeconfig, "export", tmp_path, "--logs", logs, "-o", "json").json
    assert (exported["written"], exported["skipped"]) == (4, [])
    large = next(trace for trace in read_traces([tmp_path]) if trace.application == MOVED)
    environment, (move,) = large.environment, moved.status["moves"]
    assert [environment.nodes[executor.node].name for executor in environment.executors] == [
        moved.node,
        move["replacementNode"],
    ]
    neighbours = {node.name: max(row.bursting_requests for row in node.background) for node in environment.nodes}
    assert neighbours[moved.node] >= 50 > neighbours[move["replacementNode"]]

    (policy := tmp_path / "policy.yaml").write_text(
        "{kind: SparkPolicy, spec: {mode: Steer, placement: {enabled: false}}}"
    )
    found = command(kubeconfig, "simulate", tmp_path, "--policy", policy, "-o", "json").json
    assert (found["overall"]["moves"]["recorded"], found["overall"]["moves"]["simulated"]) == (1, 0)
    assert (found["overall"]["resizes"]["recorded"], found["overall"]["resizes"]["simulated"]) == (1, 0)
    assert found["traces"]["unrecordedShare"] < 0.05


def test_a_spark_submit_job_without_an_event_log_is_learned_and_once_included_is_resized(outcome):
    lab = outcome.lab
    scenario.patch_policy(lab, resizes={"enabled": True})
    first = scenario.wait_for_diagnosis(lab, plain_pods.submit(lab, "plain-small", 200_000))["status"]
    assert (first["phase"], first["time"]["source"], first["findings"]) == ("Completed", "RestApi", [])
    assert condition(first, "Placement")["reason"] == "NotIncluded"

    scenario.patch_policy(lab, includePlainPods=True)
    orders = scenario.large_size(scenario.driver_log(lab, "plain-small"))
    pod = plain_pods.submit(lab, "plain-large", orders)
    scenario.wait_for_tasks(lab, "plain-large")
    (executor,) = lab.api.items(f"{scenario.PODS}?labelSelector=spark-role=executor,spark-app-name={plain_pods.JOB}")
    neighbour = scenario.start_neighbour(lab, executor["spec"]["nodeName"], "150m")
    second = scenario.wait_for_diagnosis(lab, pod)["status"]
    lab.api.call("DELETE", neighbour)
    wait_for("the neighbour to go", lambda: not lab.api.get(neighbour))
    scenario.check_result(lab, "plain-large", orders)
    prediction = second["prediction"]["estimate"]
    assert prediction["low"] < second["actualSeconds"] - second["findings"][0]["lostSeconds"] < prediction["high"]
    described = " ".join(lab.kubectl("describe", "-n", "spark", "pod", pod).split())
    assert re.search(r"diagnosis: CPUContention: .* from 1 earlier run .* Normal ExecutorResized ", described)


def test_a_job_that_an_eviction_would_corrupt_is_left_where_it_is(outcome):
    steered = safety.run_under_steer(outcome.lab, "salted-shuffle")
    assert (steered.harm, steered.status["moves"]) == (None, [])
    assert "ShuffleOutputInUse" in {stay["reason"] for stay in steered.status["stays"]}


def test_uninstalling_takes_our_labels_off_the_nodes_and_keeps_the_diagnoses(outcome):
    def labels():
        return [label for node in outcome.lab.api.items("/api/v1/nodes") for label in node["metadata"]["labels"]]

    assert "elbowroom.io/disk-room" in labels()
    outcome.lab.helm("uninstall", "elbowroom", "-n", "elbowroom")
    assert not [label for label in labels() if label.startswith("elbowroom.io/")]
    assert len(outcome.lab.api.items(f"{scenario.ELBOWROOM_API}/sparkdiagnoses")) == 6
