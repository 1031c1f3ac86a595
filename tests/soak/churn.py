"""Plays the users, the Spark operator, the drivers and the kubelets."""

import contextlib
import re
import threading
import time
import uuid
from urllib.error import HTTPError

import zstandard

from elbowroom.api import names
from lab import replay, scenario
from lab.cache import LabError
from lab.processes import wait_for
from tests.cluster.stand_ins import add_node, add_pod, requesting, serve, stamp, starved_driver
from tests.cluster.test_resizes import add_reserve, kubelet_applies
from tests.cluster.world import World
from tests.soak.history import Attempt
from tests.soak.schedule import Log

DIAGNOSIS_TIMEOUT = 120
SUBMISSION_SECONDS = 1.5  # Longer than a poll, so that the controller has the chance to write too early.
_RECORDING = zstandard.open(replay.RECORDINGS / "clean.zstd", "rt").read()
_TIMESTAMP = re.compile(r"(?<=:)1[78]\d{11}\b")


class LiveNode:
    def __init__(self, world):
        self.name = world.name
        self.use = {}
        self.executors = set()
        self.is_overloaded = self.is_silent = False

    def measure(self):
        executors = dict.fromkeys(self.executors, 0.3 / max(len(self.executors), 1) if self.is_overloaded else 0.05)
        self.use.update(executors | {f"{self.name}-hog": 1 - sum(executors.values()) if self.is_overloaded else 0})
        for gone in self.use.keys() - executors.keys() - {f"{self.name}-hog"}:
            del self.use[gone]


class Churn:
    def __init__(self, lab, history):
        self.lab, self.history = lab, history
        self.began = time.time()
        self.over = threading.Event()  # Once it is set, no run is kept and no attempt waits for its time.
        self.nodes = {}  # By slot.
        self._placement = threading.Lock()

    def sleep_until(self, moment):
        time.sleep(max(self.began + moment - time.time(), 0))

    def play_node(self, plan, is_permanent):
        """A node that goes is drained first."""
        self.sleep_until(plan.start)
        world = self._world(f"node {plan.slot} {plan.start}")
        node = LiveNode(world)
        node.measure()
        add_node(world, node.name, node.use, lambda: node.is_silent)
        add_pod(world, f"{node.name}-hog", node.name, {}, **requesting("300m"))
        add_reserve(world, node.name, "400m")
        self.nodes[plan.slot] = node
        while True:
            now = time.time() - self.began
            node.is_overloaded = any(start <= now < end for start, end in plan.overloads)
            node.is_silent = any(start <= now < end for start, end in plan.silences)
            with self._placement:
                node.measure()
                if now > plan.end and not is_permanent:
                    if self.nodes.get(plan.slot) is node:
                        del self.nodes[plan.slot]
                    if not node.executors:
                        break
            time.sleep(0.5)
        self._exit(f"{node.name}-hog")
        self._exit(node.name, namespace="elbowroom")
        world.close()

    def play_series(self, series):
        for run in series.runs:
            with contextlib.closing(self._world(f"series {series.start}")) as world:
                try:
                    self._play_run(world, series.job, run)
                except HTTPError as error:
                    self.history.refusals.append(f"{world.name}: {error} {error.__notes__[0]}")

    def _play_run(self, world, job, run):
        drivers, ended = [starved_driver()], threading.Event()  # Each attempt adds its own.
        world.cleanups.append(ended.set)

        def answer(url):
            return drivers[-1](url)

        port = serve(world, answer, is_silent=lambda: run.is_silent and not ended.is_set())
        conf = {"spark.ui.port": str(port), "spark.eventLog.enabled": str(run.log is not Log.OFF).lower()}
        manifest = world.manifest({names.JOB: job}, image=job, sparkConf=conf)
        self.history.specs[world.create(scenario.APPLICATION_LIST, manifest)["metadata"]["uid"]] = manifest["spec"]
        for number, outcome in enumerate(run.outcomes, 1):
            attempt = Attempt(world.name, job, str(uuid.uuid4()), f"spark-{uuid.uuid4().hex}", run, outcome)
            is_last = number == len(run.outcomes)
            with contextlib.closing(self._world(attempt.submission)) as pods:
                self._play_attempt(pods, attempt, number, drivers, will_vanish=not (is_last and run.kept))
                replay.set_state(self.lab, world.name, outcome if is_last else "PENDING_RERUN")
                if is_last and run.kept:
                    self._wait_for_diagnosis(attempt, "ended")
                    self.over.wait(run.kept)

    def _play_attempt(self, pods, attempt, number, drivers, will_vanish):
        name, run = attempt.application, attempt.run
        labels = {
            "sparkoperator.k8s.io/app-name": name,
            "sparkoperator.k8s.io/submission-id": attempt.submission,
            names.SPARK_APPLICATION_ID: attempt.spark_id,
        }
        time.sleep(SUBMISSION_SECONDS)
        owner = add_pod(pods, f"{name}-driver", self.nodes[0].name, labels | {names.SPARK_ROLE: "driver"})
        status = {"submissionID": attempt.submission, "executionAttempts": number, "sparkApplicationId": None}
        replay.set_state(self.lab, name, "SUBMITTED", **status)
        self.history.attempts.append(attempt)
        time.sleep(SUBMISSION_SECONDS)

        def add_executor(executor_id, slot):
            executor = f"{pods.name}-exec-{executor_id}"
            with self._placement:
                (node := self.nodes.get(slot, self.nodes[1])).executors.add(executor)
            own = {names.SPARK_ROLE: "executor", names.SPARK_EXECUTOR_ID: str(executor_id)}
            return node, add_pod(
                pods, executor, node.name, labels | own, owner, **requesting(run.is_resizable and "100m")
            )

        def remove_executor():
            self._exit(executor["name"])
            self.lab.api.call("DELETE", f"{scenario.PODS}/{executor['name']}?gracePeriodSeconds=0")
            with self._placement:
                node.executors.remove(executor["name"])

        def is_starved():
            attempt.was_starved |= (is_overloaded := node.is_overloaded)
            return is_overloaded

        node, executor = add_executor(executor_id := 1, run.slot)
        drivers.append(starved_driver(is_starved, settings=self._settings(run), tasks=int(500 + min(run.seconds, 1e5))))
        status = {"sparkApplicationId": attempt.spark_id, "executorState": {executor["name"]: "RUNNING"}}
        replay.set_state(self.lab, name, "RUNNING", **status)
        end = time.time() + run.seconds
        while time.time() < end and not self.over.wait(0.5):
            pod = (self.history.pods.get(executor["uid"]) or [None])[-1]
            if pod and "deletionTimestamp" in pod["metadata"]:
                remove_executor()
                node, executor = add_executor(executor_id := executor_id + 1, 0)
            elif pod and _awaits_kubelet(pod):
                kubelet_applies(pods, executor["name"])
        if will_vanish:  # No controller could know of an attempt that came and went while it was down.
            self._wait_for_diagnosis(attempt, "sparkApplicationId")

        attempt.ended = time.time()
        if run.log is Log.TIMELY:
            self._write_log(attempt)
        elif run.log is Log.LATE:
            (timer := threading.Timer(run.log_delay, self._write_log, [attempt])).daemon = True
            timer.start()
        remove_executor()
        self._exit(owner["name"], code=int(attempt.outcome == "FAILED"))
        replay.set_state(self.lab, name, "FAILING" if attempt.outcome == "FAILED" else "SUCCEEDING")

    def _settings(self, run):
        settings = {"spark.eventLog.enabled": str(run.log is not Log.OFF).lower()}
        settings["spark.eventLog.dir"] = self.lab.layout.event_logs.as_uri()
        return list((settings | ({"spark.task.maxFailures": "1"} if run.is_fragile else {})).items())

    def _write_log(self, attempt):
        """Writes the recording under the attempt's id, and moved in time to end with it."""
        shift = int(1000 * attempt.ended) - int(_TIMESTAMP.findall(_RECORDING)[-1])
        text = _TIMESTAMP.sub(lambda found: str(int(found[0]) + shift), _RECORDING)
        lines = re.sub(r"spark-[0-9a-f]{32}", attempt.spark_id, text).splitlines(keepends=True)
        lines = lines[: len(lines) // 2] if attempt.outcome == "FAILED" else lines
        partial = self.lab.layout.directory / attempt.spark_id
        with contextlib.suppress(FileNotFoundError):  # A late log may outlast the lab.
            partial.write_bytes(zstandard.compress("".join(lines).encode()))
            partial.rename(self.lab.layout.event_logs / f"{attempt.spark_id}.zstd")

    def _exit(self, pod, code=0, namespace="spark"):
        """Ends the pod's container. The soak deletes no pod before this, so a running one was removed by Elbowroom."""
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}"
        if found := self.lab.api.get(path):
            (container,) = found["status"]["containerStatuses"]
            ended = container["state"]["running"] | {"finishedAt": stamp(time.time()), "exitCode": code}
            container |= {"ready": False, "state": {"terminated": ended}}
            status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
            self.lab.api.call("PATCH", f"{path}/status", {"status": status})

    def _wait_for_diagnosis(self, attempt, status_field):
        with contextlib.suppress(LabError):  # The checks report what is missing.
            wait_for("a diagnosis", lambda: self.history.has_diagnosis_with(attempt, status_field), DIAGNOSIS_TIMEOUT)

    def _world(self, key):
        return World(self.lab, None, None, key)


def _awaits_kubelet(pod):
    statuses = pod["status"].get("containerStatuses")
    return statuses and statuses[0].get("resources", {}) != pod["spec"]["containers"][0]["resources"]
