"""Measures the delay from a neighbour's start to its Event, live in the lab, with the chart's default settings."""

import json
import time
from random import Random
from statistics import median

from benchmarks.interference.dataset import NODES
from benchmarks.interference.testbed import Testbed, add_neighbours
from elbowroom.analysis.interference.recordings import InjectedLoad
from lab import scenario
from lab.cache import log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab
from lab.install import install_in_pods
from lab.processes import wait_for

NAME = "onset"
STRENGTHS = ("even", "heavy", "even", "heavy", "even")  # The controller reports at most five onsets of one finding.
EVENTS = f"/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=source=elbowroom"


def main() -> None:
    random, delays = Random(0), []
    with temporary_lab(with_nodes=True) as lab:
        install_in_pods(lab)
        lab.kubectl("delete", "sparkpolicies", "--all")  # So that the executor stays.
        testbed = Testbed(lab)
        add_neighbours(testbed)
        job = scenario.orders_job(NAME, 10**7)
        job["spec"]["executor"] |= {"coreRequest": "100m", "nodeSelector": {"kubernetes.io/hostname": NODES[0]}}
        job["spec"]["driver"] |= {"nodeSelector": {"kubernetes.io/hostname": NODES[1]}}
        lab.apply(job)
        scenario.wait_for_tasks(lab, NAME)
        for number, strength in enumerate(STRENGTHS, 1):
            time.sleep(random.uniform(10, 20))  # Out of step with the polls and the kubelet.
            if len(_events(lab, "CPUContention")) >= number:
                raise SystemExit("there was an Event with no neighbour")
            testbed.switch(InjectedLoad("cpu", strength, NODES[:1]), on=True)
            delays.append(_seconds_until(lab, "CPUContention", number))
            testbed.switch(InjectedLoad("cpu", strength, NODES[:1]), on=False)
            cleared = _seconds_until(lab, "FindingCleared", number)
            log_progress(
                f"beside the {strength} neighbour: an Event after {delays[-1]}s, and cleared {cleared}s after it left"
            )
    print(json.dumps({"median_seconds": median(delays), "seconds": delays}))


def _events(lab: Lab, reason: str) -> list[dict[str, object]]:
    return [event for event in lab.api.items(EVENTS) if event["reason"] == reason]


def _seconds_until(lab: Lab, reason: str, count: int) -> float:
    began = time.monotonic()
    wait_for(f"a {reason} Event", lambda: len(_events(lab, reason)) >= count, 180, pause=0.5)
    return round(time.monotonic() - began, 1)


if __name__ == "__main__":
    main()
