"""Simulates the Spark operator in a lab with no nodes, with a recorded event log in place of each run."""

import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lab import scenario
from lab.cache import CHECKOUT, log_progress
from lab.cluster import Lab
from lab.processes import wait_for

RECORDINGS = CHECKOUT / "tests/data/logs"


def replay_main_path(lab: Lab) -> None:
    policy = scenario.manifest("policy.yaml")
    policy["spec"]["eventLogs"]["allowedLocations"] = [str(lab.layout.event_logs)]
    lab.apply(policy)
    for name, orders in (scenario.SMALL_SIZES | {scenario.LARGE_NAME: scenario.LARGE_SIZE}).items():
        log_progress(f"replaying {name}, on {orders:,} orders")
        lab.apply(with_host_event_logs(lab, scenario.orders_job(name, orders)))
        spark_id = start_attempt(lab, name)
        write_event_log(lab, RECORDINGS / f"{name}.zstd", spark_id)
        set_state(lab, name, "COMPLETED")
        scenario.wait_for_diagnosis(lab, name, 60)


def with_host_event_logs(lab: Lab, job: dict[str, Any]) -> dict[str, Any]:
    job["spec"]["sparkConf"]["spark.eventLog.dir"] = lab.layout.event_logs.as_uri()
    return job


def start_attempt(lab: Lab, name: str, submission: str = "") -> str:
    """Marks the application as running, waits for the controller to see that, and returns Spark's application id."""
    submission = submission or str(uuid.uuid4())
    spark_id = f"spark-{uuid.uuid4().hex}"
    set_state(lab, name, "RUNNING", submissionID=submission, sparkApplicationId=spark_id)

    def is_seen() -> bool:
        return any(
            diagnosis["status"].get("sparkApplicationId") == spark_id for diagnosis in scenario.diagnoses_of(lab, name)
        )

    wait_for(f"the controller to see {name}", is_seen)
    return spark_id


def write_event_log(lab: Lab, recording: Path, spark_id: str) -> None:
    shutil.copyfile(recording, lab.layout.event_logs / f"{spark_id}{recording.suffix}")


def set_state(lab: Lab, name: str, state: str, **fields: object) -> None:
    ended = datetime.now(UTC).isoformat() if state in ("COMPLETED", "FAILED") else None
    status = {
        "applicationState": {"state": state},
        "driverInfo": {"podName": f"{name}-driver"},
        "terminationTime": ended,
    }
    lab.api.call("PATCH", f"{scenario.application_path(name)}/status", {"status": status | fields})
