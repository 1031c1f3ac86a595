"""Jobs that really run out of memory in the lab, resubmitted unchanged under a policy that tunes them."""

from dataclasses import dataclass
from typing import Any

from lab import failures, scenario
from lab.cluster import Lab
from lab.processes import wait_for

MAX_FAILURES = 4
_LABELS = {"lab": "repairs"}
_ONE_TRY = {"spark.task.maxFailures": "1"}
_FEW_PARTITIONS = {"spark.sql.shuffle.partitions": "2", "spark.sql.adaptive.enabled": "false"}

OUT_OF_MEMORY_JOBS = {
    "short-of-heap": failures.Failure("collect_list", {"sparkConf": _ONE_TRY}),
    "short-of-overhead": failures.Failure("hold_in_python_worker", {"sparkConf": _ONE_TRY}),
    "short-of-partitions": failures.Failure("hash_join", {"sparkConf": _ONE_TRY | _FEW_PARTITIONS}),
    "short-of-driver-heap": failures.Failure("fill_driver_heap"),
}


@dataclass(frozen=True)
class Attempt:
    """The outcome of one run. The tuning benchmark stores these fields."""

    phase: str
    tuned: str  # The annotation elbowroom.io/tuned.
    tuning: str  # The annotation elbowroom.io/tuning.
    step: str  # The step of the recommendation that followed the run.
    recommended: dict[str, str]


def allow_tuning(lab: Lab) -> None:
    policy = scenario.manifest("policy.yaml")
    own = {"mode": "Enforce", "priority": 1, "selector": {"matchLabels": _LABELS}, "tuning": {"apply": True}}
    lab.apply(policy | {"metadata": {"name": "repairs"}, "spec": own | {"eventLogs": policy["spec"]["eventLogs"]}})


def run_until_repaired(lab: Lab, name: str, *, runs_after_success: int = 0) -> list[Attempt]:
    """Resubmits the job until it has succeeded, and then `runs_after_success` more times.

    It gives up after `MAX_FAILURES`.
    """
    attempts: list[Attempt] = []
    while (done := [attempt.phase for attempt in attempts].count("Completed")) <= runs_after_success:
        if len(attempts) - done >= MAX_FAILURES:
            break
        attempts.append(_run(lab, name, len(attempts) + 1, attempts[-1].recommended if attempts else {}))
    return attempts


def run_with_retry(lab: Lab, job: str) -> list[dict[str, Any]]:
    """Runs the job once, with one retry by the Spark operator. Returns the status of each attempt's diagnosis."""
    manifest = failures.manifest_of(job, OUT_OF_MEMORY_JOBS[job], event_log=False)
    manifest["metadata"] |= {"labels": _LABELS, "annotations": {"elbowroom.io/tune": "true"}}
    manifest["spec"]["restartPolicy"] = {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1}
    wait_for("the webhook to know of the policy", lambda: _would_apply(lab, manifest, {}))
    lab.apply(manifest)

    def ended() -> list[dict[str, Any]]:
        statuses = [each["status"] for each in scenario.diagnoses_of(lab, job) if "ended" in each["status"]]
        return sorted(statuses, key=lambda status: status["ended"]) if len(statuses) == 2 else []

    return wait_for(f"both attempts of {job}", ended, 600, pause=1)


def _run(lab: Lab, job: str, number: int, recommended: dict[str, str]) -> Attempt:
    manifest = failures.manifest_of(name := f"{job}-{number}", OUT_OF_MEMORY_JOBS[job], event_log=True)
    manifest["metadata"] |= {"labels": _LABELS, "annotations": {"elbowroom.io/job": job, "elbowroom.io/tune": "true"}}
    wait_for("the webhook to know of the last run", lambda: _would_apply(lab, manifest, recommended))
    lab.apply(manifest)
    status = scenario.wait_for_diagnosis(lab, name)["status"]
    annotations = lab.api.get(scenario.application_path(name))["metadata"]["annotations"]
    advised = status.get("recommendation", {})
    return Attempt(
        phase=status["phase"],
        tuned=annotations["elbowroom.io/tuned"],
        tuning=annotations["elbowroom.io/tuning"],
        step=advised.get("step", ""),
        recommended=advised.get("changes", {}),
    )


def _would_apply(lab: Lab, manifest: dict[str, Any], settings: dict[str, str]) -> bool:
    """Whether the webhook would apply these settings to the manifest, by a dry run."""
    admitted = lab.api.call("POST", f"{scenario.APPLICATION_LIST}?dryRun=All", manifest)
    tuned = admitted["metadata"]["annotations"].get("elbowroom.io/tuned", "")
    return bool(tuned) and all(f"-> {value}" in tuned for value in settings.values())
