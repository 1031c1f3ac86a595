from lab.processes import wait_for
from tests.cluster.stand_ins import ContendedRun, serve, starved_driver
from tests.cluster.world import condition


def move_reaches(world, phase):
    return world.status_when(lambda status: [move["phase"] for move in status["moves"]] == [phase])


def reasons_become(world, *reasons):
    return wait_for("the Events", lambda: tuple(reason for reason, _ in world.events()) == reasons)


def test_observe_only_says_what_it_would_do_until_the_policy_changes(world):
    world.set_policy(mode="Observe")
    run = ContendedRun(world).start()
    reasons_become(world, "CPUContention", "WouldMove")
    assert "Likely neighbour: pod spark/hog" in world.events()[0][1]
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
    reasons_become(world, "CPUContention", "ExecutorMoved")


def test_a_replacement_on_the_same_node_is_a_failed_move(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world).start()
    move_reaches(world, "Evicted")
    run.add_executor(2, run.hot)
    move_reaches(world, "Failed")
    reasons_become(world, "CPUContention", "MoveFailed")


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
    run = ContendedRun(world)
    manifest = world.manifest(executor={"coreRequest": "500m"}) | {"metadata": {"name": "next", "namespace": "spark"}}

    def risk():
        return world.dry_run(manifest)["metadata"]["annotations"]["elbowroom.io/interference-risk"]

    wait_for("the risk", lambda: risk() == "Medium: 1 of the 2 nodes that fit is short of CPU")
    labelled = world.api.items("/api/v1/nodes?labelSelector=elbowroom.io/cpu-pressure")
    assert [node["metadata"]["name"] for node in labelled] == [run.hot]


def test_a_driver_that_redirects_is_not_followed(world):
    followed = []
    elsewhere = serve(world, followed.append)
    ContendedRun(world, lambda _: (302, {"Location": f"http://127.0.0.1:{elsewhere}/"})).start()
    status = world.status_when(lambda status: condition(status, "LiveMetrics").get("status") == "False")
    assert condition(status, "LiveMetrics")["message"].endswith("it answered 302")
    assert followed == []


def test_a_driver_on_the_hosts_network_is_not_called(world):
    calls = []
    ContendedRun(world, calls.append, hostNetwork=True).start()
    status = world.status_when(lambda status: condition(status, "LiveMetrics").get("status") == "False")
    assert condition(status, "LiveMetrics")["message"].endswith("on the host's network")
    assert calls == []


def test_a_driver_that_talks_rubbish_is_said_to_and_is_read_once_it_stops(world):
    answers = [lambda _: {"not": "Spark"}]
    ContendedRun(world, lambda url: answers[-1](url)).start()  # noqa: PLW0108 (looks up the last answer each time)
    world.status_when(lambda status: condition(status, "LiveMetrics").get("message", "").endswith("is not Spark's"))
    answers.append(starved_driver())
    assert world.status_when(lambda status: status["findings"])["findings"][0]["neighbour"] == "spark/hog"
