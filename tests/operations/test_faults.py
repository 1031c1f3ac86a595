"""Each fault ends with the job as its author wrote it, every run counted once, and no move beyond its budget."""

import random
import signal
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import zstandard

from benchmarks.large_log import repeat_jobs
from elbowroom.api import names
from lab import replay, scenario
from lab.install import LocalProcess
from lab.processes import free_port, wait_for
from tests.cluster.stand_ins import ContendedRun, starved_driver
from tests.cluster.test_enforcement import apply, enforce, is_suspended
from tests.cluster.world import condition, executor_pod
from tests.unit.spark.builders import zipped

CLEAN = replay.RECORDINGS / "clean.zstd"


def started(world, **policy):
    world.set_policy(**policy)
    world.submit()
    return world.start()


def assert_whole(world, runs=1):
    wait_for("the annotation", lambda: "Took " in world.annotations().get(names.DIAGNOSIS, ""))
    wait_for("the ends", lambda: all("ended" in one["status"] for one in scenario.diagnoses_of(world.lab, world.name)))
    assert world.api.get(world.path)["metadata"]["generation"] == 1
    assert (world.profile()["runCount"], len(scenario.diagnoses_of(world.lab, world.name))) == (runs, runs)


def moves(world):
    return [move["phase"] for one in scenario.diagnoses_of(world.lab, world.name) for move in one["status"]["moves"]]


def contended_pair(world):
    """Two executors deserve a move, and the budget allows one."""
    world.set_policy(mode="Steer", moves={"maxPerNode": 1})
    run = ContendedRun(world, starved_driver(executors=2))
    run.hot_use |= {run.executor: 0.3, f"{world.name}-exec-2": 0.3, "hog": 0.4}
    run.add_executor(2, run.hot)
    return run.start()


def evicted_once_the_other_stays(world):
    def other_stays(status):
        return status["moves"] and any(one["executor"] != status["moves"][0]["executor"] for one in status["stays"])

    world.status_when(other_stays)
    assert len(moves(world)) == 1
    return sum("deletionTimestamp" in pod["metadata"] for pod in world.api.items(scenario.PODS))


def kill_at(world, proxy, when, is_it):
    """Gives a function that waits for the kill, and starts the controller again."""
    killed = threading.Event()

    def hook(*request):
        if killed.is_set() or not is_it(*request):
            return None
        world.controller.stop()
        killed.set()
        return 500

    def revive():
        assert killed.wait(60)
        world.controller.start()

    setattr(proxy, when, hook)
    return revive


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["hung", "dead"])
def test_a_run_that_the_webhook_missed_is_admitted_and_learned(world, fault):
    world.set_policy(mode="Enforce", defaults={"cores": 3})
    world.webhook.process.send_signal(fault)
    try:
        assert "cores" not in world.submit()["spec"]["executor"]
        world.create(scenario.PODS, executor_pod(world))
    finally:
        world.webhook.stop()
        world.webhook.start()
    world.finish(world.start(), CLEAN)
    assert_whole(world)


def test_a_webhook_that_throws_admits_unchanged_and_counts_it(world):
    world.set_policy(mode="Enforce", defaults={"cores": 3})
    before = world.webhook.metric("elbowroom_review_seconds_count", outcome="error")
    incomplete = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": "a text"}}}
    review = {"request": {"uid": "1", "object": world.manifest(executor=incomplete)}}
    reply = world.post_review(review)
    assert reply["response"] == {"uid": "1", "allowed": True, "warnings": []}
    assert world.webhook.metric("elbowroom_review_seconds_count", outcome="error") == before + 1


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_controller_killed_at_its_eviction_does_not_evict_again(world, proxy, when):
    def is_eviction(method, path, body):
        return path.endswith("/eviction")

    revive = kill_at(world, proxy, when, is_eviction)
    contended_pair(world)
    revive()
    assert evicted_once_the_other_stays(world) == (when == "after")
    world.finish("spark-1", CLEAN)
    assert_whole(world)


@pytest.mark.parametrize(
    ("when", "collection"), [("before", "sparkprofiles"), ("after", "sparkprofiles"), ("after", "sparkapplications")]
)
def test_a_controller_killed_amid_its_last_writes_counts_the_run_once(world, proxy, when, collection):
    spark_id = started(world)
    replay.write_event_log(world.lab, CLEAN, spark_id)
    revive = kill_at(
        world,
        proxy,
        when,
        lambda method, path, body: method != "GET" and collection in path and (b"Took" in body or b"runCount" in body),
    )
    replay.set_state(world.lab, world.name, "COMPLETED")
    revive()
    assert_whole(world)
    assert len(world.profile()["tuning"]["trials"]) == 1


def test_of_two_controllers_one_acts_and_one_that_wakes_from_a_freeze_gives_way(world):
    first, second = world.controller, LocalProcess(world.lab, "controller", "--poll-seconds=0.3")
    first.stop()
    first.start("--lease-seconds=4")
    second.start()
    world.cleanups += [first.start, first.stop, lambda: second.process.wait(30), second.process.terminate]
    run = contended_pair(world)
    assert evicted_once_the_other_stays(world) == 1
    assert [one.metric("elbowroom_leader") for one in (first, second)] == [1, 0]
    assert second.metric("elbowroom_api_requests_total") == second.metric("elbowroom_api_requests_total", method="GET")

    first.process.send_signal(signal.SIGSTOP)
    wait_for("the other to lead", lambda: second.metric("elbowroom_leader"))
    first.process.send_signal(signal.SIGCONT)
    run.add_executor(3, run.calm)
    first.process.wait(30)
    wait_for("the move to be followed up", lambda: moves(world) == ["Moved"])
    world.finish("spark-1", CLEAN)
    assert_whole(world)


def test_a_controller_that_is_stopped_gives_up_its_lease(world):
    lease = f"/apis/coordination.k8s.io/v1/namespaces/elbowroom/leases/{names.LEADER_LEASE}"
    world.set_policy()
    world.cleanups.append(world.controller.start)
    world.controller.process.terminate()
    assert world.controller.process.wait(30) == 0
    assert not world.api.get(lease)["spec"].get("holderIdentity")


def test_a_restart_of_the_api_server_is_ridden_out(world):
    use = enforce(world, "Hold")
    apply(world)
    assert is_suspended(world)
    world.lab.restart("api-server")
    use["hog"] = 0
    wait_for("the release", lambda: not is_suspended(world), 120)
    assert world.finish(world.start(), CLEAN)["phase"] == "Completed"
    assert world.profile()["runCount"] == 1
    assert [part.process.poll() for part in (world.webhook, world.controller)] == [None, None]
    wait_for(
        "the webhook's caches",
        lambda: (
            "1 earlier run"
            in str(
                world.dry_run(world.manifest() | {"metadata": {"name": f"{world.name}-20270102", "namespace": "spark"}})
            )
        ),
    )


def test_refusals_and_lost_answers_lose_nothing(world, proxy):
    chance, seen, evictions = random.Random(9), Counter(), []

    def refusal(method, path, body):
        seen[key := (method, path.partition("?")[0])] += 1
        planted = [410, 429] if method == "GET" else [409, 429]
        if "/leases/" in path or path.endswith("/eviction"):
            return evictions.append(path) if path.endswith("/eviction") else None
        return planted[seen[key] - 1] if seen[key] <= 2 else chance.choice(planted) if chance.random() < 0.2 else None

    world.controller.stop()
    proxy.before = refusal
    proxy.after = lambda method, path, body: method != "GET" and "/leases/" not in path and chance.random() < 0.2
    world.controller.start()
    contended_pair(world)
    assert evicted_once_the_other_stays(world) == len(evictions) <= 1
    world.finish("spark-1", CLEAN)
    assert_whole(world)
    assert all(world.controller.metric("elbowroom_api_requests_total", code=code) for code in ("409", "410", "429"))


def test_a_dead_kubelet_is_said_to_be_and_nothing_is_moved_on_its_account(world):
    world.set_policy(mode="Steer")
    run = ContendedRun(world)
    dead = {"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": unanswering_port(world)}}}}
    world.api.call("PATCH", f"/api/v1/nodes/{run.hot}/status", dead)
    run.start()
    world.status_when(lambda status: condition(status, "NodeStatistics").get("reason") == "KubeletUnavailable")
    world.status_when(lambda status: status["stays"] or condition(status, "Interference").get("status") == "Unknown")
    world.finish("spark-1", CLEAN)
    assert (run.is_evicted(), moves(world)) == (False, [])
    assert_whole(world)


def unanswering_port(world):
    listener = socket.create_server(("127.0.0.1", 0))
    world.cleanups.append(listener.close)
    return listener.getsockname()[1]


def test_a_run_is_learned_once_its_log_store_is_back(world):
    """The store is a History Server, whose port is ours but closed at first."""

    class Store(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            listed = b'{"id": "x", "name": "x", "attempts": [{"completed": true}]}'
            self.wfile.write(zipped({"log.zstd": CLEAN.read_bytes()}) if self.path.endswith("/logs") else listed)

    server = HTTPServer(("127.0.0.1", free_port()), Store, bind_and_activate=False)
    server.server_bind()
    world.cleanups.append(server.server_close)
    world.set_policy(eventLogs={"allowedLocations": [url := f"http://127.0.0.1:{server.server_port}"]})
    world.submit(sparkConf={"spark.eventLog.dir": url})
    status = world.finish(world.start(), None)
    assert (status["phase"], condition(status, "EventLog")["reason"], world.profile()) == (
        "Completed",
        "Unreadable",
        None,
    )
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.cleanups.append(server.shutdown)
    assert_whole(world)


def test_a_corrupt_profile_is_left_alone_and_the_run_is_learned_once_it_is_deleted(world):
    world.finish(started(world), replay.RECORDINGS / "orders-small.zstd")
    path = f"{scenario.ELBOWROOM_API}/sparkprofiles/{names.profile_name(world.name)}"
    corrupt = world.api.call("PATCH", path, {"status": {"tuning": {"own": {"cores": -1}}}})
    status = world.finish(world.start(), CLEAN)
    assert (status["phase"], condition(status, "EventLog")["reason"]) == ("Completed", "NotLearned")
    assert "fix or delete it" in condition(status, "EventLog")["message"]
    assert world.api.get(path) == corrupt
    world.api.call("DELETE", path)
    assert wait_for("the run to be learned", world.profile)["runCount"] == 1


@pytest.mark.parametrize("is_watching", [True, False])
def test_an_application_made_again_under_its_name_is_another(world, is_watching):
    first = started(world)
    replay.write_event_log(world.lab, replay.RECORDINGS / "orders-small.zstd", first)
    if not is_watching:
        world.controller.stop()
    world.api.call("DELETE", world.path)
    world.submit()
    if not is_watching:
        world.controller.start()
    world.ended(first)
    assert names.DIAGNOSIS not in world.annotations()
    world.finish(world.start(), CLEAN)
    assert_whole(world, runs=2)


def test_a_log_past_the_small_lanes_limit_is_learned(world):
    spark_id = started(world)
    with zstandard.open(CLEAN) as small, (world.lab.layout.event_logs / spark_id).open("wb") as large:
        large.writelines(repeat_jobs(small.read(), 300))
    assert condition(world.finish(spark_id, None), "EventLog")["reason"] == "Read"
    assert_whole(world)
