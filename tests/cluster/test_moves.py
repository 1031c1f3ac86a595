import time

from elbowroom.api.names import DIAGNOSIS
from lab import replay, scenario
from lab.processes import wait_for
from tests.cluster.stand_ins import ContendedRun, add_busy_node, add_node, add_pod, serve, stamp, starved_driver
from tests.cluster.world import POLICIES, condition, executor_pod, is_steered

SHORT_NODES = "/api/v1/nodes?labelSelector=elbowroom.io/cpu-pressure"


def move_reaches(world, phase):
    return world.status_when(lambda status: [move["phase"] for move in status["moves"]] == [phase])


def reasons_become(world, *reasons):
    return wait_for("the Events", lambda: tuple(reason for reason, _ in world.events()) == reasons)


def test_observe_only_says_what_it_would_do_until_the_policy_changes(world):
    world.set_policy(mode="Observe")
    run = ContendedRun(world).start()
    reasons_become(world, "CPUContention", "WouldMove")
    wait_for("the neighbour", lambda: "pod spark/hog" in " ".join(world.annotations()[DIAGNOSIS].split()))
    assert not run.is_evicted()
    world.set_policy(mode="Steer")
    move_reaches(world, "Evicted")
    assert run.is_evicted()


def test_a_move_survives_a_restart_and_is_told_once(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world).start()
    move_reaches(world, "Evicted")
    world.controller.stop()
    run.add_executor(2, run.calm)
    world.controller.start()
    assert move_reaches(world, "Moved")["moves"][0]["replacementNode"] == run.calm
    reasons_become(world, "CPUContention", "ExecutorMoved", "FindingCleared")


def test_a_limit_that_is_set_in_code_keeps_the_executor(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world, starved_driver(settings=[("spark.task.maxFailures", "1")])).start()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "NearFailureLimit")
    assert not run.is_evicted()


def test_nothing_is_evicted_until_the_drivers_settings_are_known(world):
    driver, hidden = starved_driver(), ["/environment"]
    world.set_policy(mode="Steer")
    run = ContendedRun(world, lambda url: (403, {}) if url.path.endswith(tuple(hidden)) else driver(url)).start()
    world.status_when(lambda status: condition(status, "Move").get("message", "").endswith("it returned HTTP 403"))
    assert not run.is_evicted()
    hidden.clear()
    move_reaches(world, "Evicted")


def test_nothing_is_evicted_while_the_webhook_is_down(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world)
    world.webhook.stop()
    try:
        run.start()
        world.status_when(lambda status: condition(status, "Move").get("reason") == "WebhookUnavailable")
        assert not run.is_evicted()
    finally:
        world.webhook.start()
    move_reaches(world, "Evicted")


def test_a_failure_after_a_move_is_reported(world):
    world.set_policy(mode="Steer")
    ContendedRun(world).start()
    move_reaches(world, "Evicted")
    replay.set_state(world.lab, world.name, "FAILED")
    wait_for("the Event", lambda: "evicted executor 1" in dict(world.events()).get("FailedAfterMove", ""))
    wait_for("the annotation", lambda: "not be moved again" in " ".join(world.annotations()[DIAGNOSIS].split()))


def test_a_job_that_failed_after_a_move_stays_until_that_diagnosis_is_deleted(world):
    world.set_policy(mode="Steer")
    long_ago = stamp(time.time() - 30 * 86400)
    move = {"phase": "Moved", "time": long_ago, "executor": "1", "newestExecutor": 1, "node": "a", "message": ""}
    world.add_diagnosis(world.name, phase="Failed", ended=long_ago, moves=[move])
    run = ContendedRun(world).start()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "EarlierRunFailed")
    assert not run.is_evicted()
    world.api.call("DELETE", f"{scenario.ELBOWROOM_API}/sparkdiagnoses/{world.name}-{world.name}")
    move_reaches(world, "Evicted")


def test_a_node_whose_kubelet_is_silent_is_no_destination(world):
    world.set_policy(mode="Observe")
    run = ContendedRun(world).start()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "WouldMove")
    run.calm_use.clear()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "NoBetterNode")


def test_a_node_whose_kubelet_falls_silent_keeps_its_label(world):
    hot, other = add_busy_node(world), {"other": 0}
    add_node(world, "other", other)
    add_pod(world, "other", "other", {})
    hot.clear()
    other["other"] = 1  # Its label shows that the nodes have been read twice since.
    wait_for("both labels", lambda: len(world.api.items(SHORT_NODES)) == 2)


def test_a_replacement_on_the_same_node_is_a_failed_move(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world).start()
    move_reaches(world, "Evicted")
    run.add_executor(2, run.hot)
    move_reaches(world, "Failed")
    reasons_become(world, "CPUContention", "FindingCleared", "MoveFailed")


def test_a_node_keeps_its_label_until_the_replacement_has_started(world):
    def labelled():
        return [one["metadata"]["name"] for one in world.api.items(SHORT_NODES)]

    world.set_policy(mode="Steer")
    run = ContendedRun(world).start()
    move_reaches(world, "Evicted")
    run.hot_use |= {run.executor: 0, "hog": 0.6}
    run.calm_use["other"] = 1  # Its label shows that the nodes have been read twice since.
    wait_for("the other node's label", lambda: run.calm in labelled())
    assert run.hot in labelled()
    run.add_executor(2, run.calm)
    wait_for("the label to go", lambda: run.hot not in labelled())


def test_moves_that_an_earlier_controller_made_use_up_the_budget(world):
    world.set_policy(mode="Steer", moves={"maxPerNode": 1})
    run = ContendedRun(world)
    earlier = {"phase": "Moved", "time": stamp(time.time() - 100), "executor": "1", "newestExecutor": 1, "message": ""}
    world.add_diagnosis("other", moves=[earlier | {"node": run.hot}])
    run.start()
    world.status_when(lambda status: condition(status, "Move").get("reason") == "NodeBudgetSpent")
    assert not run.is_evicted()


def test_steering_stops_when_it_does_harm_and_resumes_on_a_change_of_policy(world):
    world.set_policy(mode="Steer")
    world.submit()
    wait_for("steering", lambda: is_steered(world, executor_pod(world)))
    prediction = {"message": "", "estimate": {"seconds": 100, "low": 90, "high": 110}}
    for number in range(8):
        for cohort, seconds in (("Steered", 150), ("Control", 100)):
            compared = {"policy": world.name, "policyGeneration": 1, "cohort": cohort, "actualSeconds": seconds}
            world.add_diagnosis(f"{cohort.lower()}-{number}", prediction=prediction, **compared)
    wait_for("steering to stop", lambda: not is_steered(world, executor_pod(world)))
    assert condition(world.api.get(f"{POLICIES}/{world.name}")["status"], "Steering")["reason"] == "WorseThanControls"
    world.set_policy(mode="Steer", priority=1)
    wait_for("steering", lambda: is_steered(world, executor_pod(world)))


def test_a_disruption_budget_is_obeyed(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world)
    budget = {
        "metadata": {"name": world.name},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"test": world.name}}},
    }
    world.create("/apis/policy/v1/namespaces/spark/poddisruptionbudgets", budget)
    run.start()
    assert "disruption budget" in move_reaches(world, "Refused")["moves"][0]["message"]
    world.status_when(lambda status: condition(status, "Move").get("reason") == "CoolingDown")
    assert not run.is_evicted()


def test_nodes_are_labelled_and_the_risk_follows(world):
    world.set_policy(mode="Steer", moves={"enabled": False})
    run = ContendedRun(world).start()
    manifest = world.manifest(executor={"coreRequest": "500m"}) | {"metadata": {"name": "next", "namespace": "spark"}}

    def risk():
        return world.dry_run(manifest)["metadata"]["annotations"]["elbowroom.io/interference-risk"]

    wait_for(
        "the risk",
        lambda: " ".join(risk().split()).startswith(
            "Low: no slowdown is expected, but 1 of its 2 eligible nodes has CPU pressure"
        ),
    )
    labelled = wait_for("the label", lambda: world.api.items(SHORT_NODES))
    assert [node["metadata"]["name"] for node in labelled] == [run.hot]


def test_a_driver_that_redirects_is_not_followed(world):
    followed = []
    elsewhere = serve(world, followed.append)
    ContendedRun(world, lambda _: (302, {"Location": f"http://127.0.0.1:{elsewhere}/"})).start()
    status = world.status_when(lambda status: condition(status, "LiveMetrics").get("status") == "False")
    assert condition(status, "LiveMetrics")["message"].endswith("it returned HTTP 302")
    assert followed == []


def test_a_driver_on_the_hosts_network_is_not_called(world):
    calls = []
    ContendedRun(world, calls.append, hostNetwork=True).start()
    status = world.status_when(lambda status: condition(status, "LiveMetrics").get("status") == "False")
    assert condition(status, "LiveMetrics")["message"].endswith("uses the host network")
    assert calls == []


def test_a_driver_that_talks_rubbish_is_said_to_and_is_read_once_it_stops(world):
    answers = [lambda _: {"not": "Spark"}]
    ContendedRun(world, lambda url: answers[-1](url)).start()  # noqa: PLW0108 (looks up the last answer each time)
    world.status_when(lambda status: "not from Spark's REST API" in condition(status, "LiveMetrics").get("message", ""))
    answers.append(starved_driver())
    world.status_when(lambda status: [one.get("neighbour") for one in status["findings"]] == ["spark/hog"])


def test_a_slow_driver_is_said_to_be_and_is_still_read(world):
    driver = starved_driver()
    ContendedRun(world, lambda url: time.sleep(0.8) or driver(url)).start()
    world.status_when(lambda status: condition(status, "LiveMetrics").get("reason") == "DriverSlow")
    assert world.status_when(lambda status: status["findings"])["summary"]["cause"] == "CPUContention"


def test_a_finding_clears_when_the_neighbour_leaves(world):
    neighbours = ["hog"]
    ContendedRun(world, starved_driver(lambda: neighbours)).start()
    status = world.status_when(lambda status: condition(status, "Interference").get("status") == "True")
    assert status["findings"][0]["state"] == "Ongoing"
    neighbours.clear()
    status = world.status_when(lambda status: condition(status, "Interference")["status"] == "False")
    assert status["findings"][0]["state"] == "Over"
    wait_for("the Event", lambda: "FindingCleared" in dict(world.events()))
    assert [reason for reason, _ in world.events()].count("CPUContention") == 1
