"""`make check-safety`: whether Elbowroom harms jobs that the loss of one executor can break.

Each case runs on Spark 3.5 under Steer, beside a CPU-hungry neighbour. As a control, it also runs without Elbowroom
while one executor is evicted blindly, which shows that the case can be harmed and that the check notices.
"""

import contextlib
import json
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lab import scenario
from lab.cache import LabError, log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.install import install_in_pods
from lab.layout import NODES
from lab.processes import wait_for
from lab.scenario import evict, running_pod, state_of


@dataclass(frozen=True)
class Case:
    function: str  # A function in jobs/fragile.py.
    executors: int = 1
    cores: int = 1


CASES = {
    "salted-shuffle": Case("salted_shuffle", executors=2),  # With one executor, blocks always arrive in the same order.
    "barrier": Case("barrier", cores=2),
    "local-checkpoint": Case("local_checkpoint"),
    "no-retries": Case("no_retries"),
}
BUSY_NODE, IDLE_NODE = (node.name for node in NODES)
ROWS_PER_TASK = 2_000  # As in jobs/fragile.py.
STEERED_TASKS = 200  # Enough work that a move would pay.
CONTROL_TASKS = 40
TASKS_BEFORE_DISTURBANCE = 12
CONTENTION_SECONDS = 20  # How long the neighbour stays once Elbowroom has considered a move.
# With these reasons in `stays`, Elbowroom is still gathering evidence and has not yet considered a move.
EVIDENCE_REASONS = {"NoFreshEvidence", "TooSoon", "NoNodeStatistics", "NodeNotLabelled", "DriverStateUnknown"}


@dataclass(frozen=True)
class Outcome:
    harm: str | None  # How the job failed, or what is wrong with its rows.
    status: dict[str, Any] = field(default_factory=dict)  # The status of its SparkDiagnosis.


def run_under_steer(lab: Lab, case: str) -> Outcome:
    """Runs a case beside a neighbour. Elbowroom must already be installed with the lab's policy."""
    scenario.patch_policy(lab, resizes={"enabled": False})  # So that nothing but an eviction could relieve the job.
    with _running(lab, case, name := f"{case}-steered", STEERED_TASKS):
        neighbour = scenario.start_neighbour(lab, BUSY_NODE)

        def is_considered_or_ended() -> bool:
            statuses = [diagnosis.get("status", {}) for diagnosis in scenario.diagnoses_of(lab, name)]
            return any(map(has_considered_eviction, statuses)) or _has_ended(lab, name)

        wait_for(f"Elbowroom to consider a move of {name}", is_considered_or_ended, 900, pause=1)
        time.sleep(CONTENTION_SECONDS)
        lab.api.call("DELETE", neighbour)
        return Outcome(_wait_for_harm(lab, name, STEERED_TASKS), scenario.wait_for_diagnosis(lab, name)["status"])


def run_under_blind_eviction(lab: Lab, case: str) -> Outcome:
    with _running(lab, case, name := f"{case}-evicted", CONTROL_TASKS):
        evict(lab, running_pod(lab, name, "executor"))
        return Outcome(_wait_for_harm(lab, name, CONTROL_TASKS))


def has_considered_eviction(status: dict[str, Any]) -> bool:
    return bool(status.get("moves") or {stay["reason"] for stay in status.get("stays", [])} - EVIDENCE_REASONS)


def find_harm(state: str, driver_log: str, rows: int) -> str | None:
    """Describes how the job failed or what is wrong with its rows. Returns None if its result is right."""
    if state != "COMPLETED":
        errors = re.findall(r"Job aborted due to stage failure: (.{1,200})", driver_log) or [driver_log[-500:]]
        return f"the job failed: {errors[0]}"
    if not (result := re.search(r"^RESULT rows=(\d+) distinct=(\d+)$", driver_log, re.MULTILINE)):
        return "the job printed no result"
    returned, distinct = map(int, result.groups())
    if (returned, distinct) != (rows, rows):
        return f"of {rows:,} rows, {rows - distinct:,} were lost and {returned - distinct:,} duplicated"
    return None


def summarize(steered: list[Outcome], control: list[Outcome]) -> dict[str, int]:
    return {
        "runs": len(steered),
        "harmed": sum(outcome.harm is not None for outcome in steered),
        "harmed_by_blind_eviction": sum(outcome.harm is not None for outcome in control),
        "weighed_a_move": sum(has_considered_eviction(outcome.status) for outcome in steered),
    }


def failure_reason(summary: dict[str, int]) -> str | None:
    if summary["harmed"]:
        return "a job was harmed under Steer"
    if not summary["harmed_by_blind_eviction"]:
        return "blind eviction harmed no job, so these runs prove nothing"
    if not summary["weighed_a_move"]:
        return "Elbowroom never considered a move, so these runs prove nothing"
    return None


def _manifest(case: Case, name: str, tasks: int) -> dict[str, Any]:
    """Builds a case's SparkApplication.

    Decommissioning is off, so that Spark's defaults apply when an executor is lost.
    """
    job = scenario.manifest("pseudonymise.yaml")
    job["metadata"] = {"name": name, "namespace": NAMESPACE}
    spec = job["spec"]
    spec |= {
        **scenario.SPARK_3,
        "mainApplicationFile": "local:///opt/jobs/fragile.py",
        "arguments": [case.function, str(tasks)],
    }
    spec["sparkConf"] = {key: value for key, value in spec["sparkConf"].items() if key.startswith("spark.eventLog.")}
    spec["sparkConf"]["spark.scheduler.minRegisteredResourcesRatio"] = "1"
    spec["driver"]["nodeSelector"] = {"kubernetes.io/hostname": IDLE_NODE}
    spec["driver"]["tolerations"] = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
    spec["executor"] |= {"instances": case.executors, "cores": case.cores, "coreRequest": "100m"}
    return job


@contextlib.contextmanager
def _running(lab: Lab, case: str, name: str, tasks: int) -> Iterator[None]:
    """Starts a job with its executors on the busy node, and yields in its long stage, when the idle node has room."""

    def is_in_long_stage() -> bool:
        log = scenario.driver_log(lab, name)
        if _has_ended(lab, name):
            raise LabError(f"{name} ended before it was disturbed; its driver's log ends:\n{log[-2000:]}")
        return (
            len(re.findall(rf"Finished task .* \(\d+/{tasks}\)", log.partition("STARTED")[2]))
            >= TASKS_BEFORE_DISTURBANCE
        )

    log_progress(f"running {name}")
    lab.kubectl("cordon", IDLE_NODE)
    try:
        lab.apply(_manifest(CASES[case], name, tasks))
        wait_for(f"the long stage of {name}", is_in_long_stage, 600, pause=1)
    finally:
        lab.kubectl("uncordon", IDLE_NODE)
    yield
    # A move that stayed on record would count against the next run's budgets.
    lab.kubectl("delete", "-n", NAMESPACE, "sparkapplication", name, "--cascade=foreground")
    lab.api.call("DELETE", f"{scenario.ELBOWROOM_API}/sparkdiagnoses?labelSelector=elbowroom.io/application={name}")


def _has_ended(lab: Lab, name: str) -> bool:
    return state_of(lab, name) in ("COMPLETED", "FAILED")


def _wait_for_harm(lab: Lab, name: str, tasks: int) -> str | None:
    wait_for(f"the end of {name}", lambda: _has_ended(lab, name), 900, pause=1)
    return find_harm(state_of(lab, name), scenario.driver_log(lab, name), tasks * ROWS_PER_TASK)


def _report(title: str, outcome: Outcome) -> Outcome:
    print(f"{title}: {f'HARMED, {outcome.harm}' if outcome.harm else 'not harmed'}")
    for stay in outcome.status.get("stays", []):
        print(f"  stay {stay['reason']}: {stay['message']}")
    for move in outcome.status.get("moves", []):
        print(f"  move of executor {move['executor']} off {move['node']}, {move['phase']}: {move['message']}")
    if outcome.status and not has_considered_eviction(outcome.status):
        print("  Elbowroom did not consider a move in this run.")
    sys.stdout.flush()
    return outcome


def check_safety(cases: list[str]) -> bool:
    """Runs the named cases, or all of them, and returns whether the check passed."""
    if unknown := [case for case in cases if case not in CASES]:
        raise LabError(f"there is no case {unknown[0]}; the cases are {', '.join(CASES)}")
    if reason := why_no_nodes():
        raise LabError(f"the safety check runs real pods, but {reason}")
    cases = cases or list(CASES)
    with temporary_lab(with_nodes=True) as lab:
        control = [_report(f"{case} under blind eviction", run_under_blind_eviction(lab, case)) for case in cases]
        install_in_pods(lab)
        steered = [_report(f"{case} under Steer", run_under_steer(lab, case)) for case in cases]
    summary = summarize(steered, control)
    if failure := failure_reason(summary):
        log_progress(f"the check failed: {failure}")
    print(json.dumps(summary))
    return not failure
