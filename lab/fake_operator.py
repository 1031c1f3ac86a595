"""A fake of Kubeflow's Spark operator: turns a SparkApplication into spark-submit, and mirrors its states.

It follows the real one in states, pods, `suspend`, `onFailureRetries`, and re-running on a spec change.
Run inside the lab as `python -m lab.fake_operator DIRECTORY`.
"""

import contextlib
import hashlib
import json
import subprocess
import sys
import tempfile
import time
import traceback
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lab import fake_operator_webhook, programs
from lab.api import APPLICATIONS, KubeApi
from lab.layout import Layout
from lab.spark_submit import driver_pod_name, submit_arguments, submit_environment

STATE_OF_DRIVER = {"Pending": "SUBMITTED", "Running": "RUNNING", "Succeeded": "SUCCEEDING", "Failed": "FAILING"}
STATE_OF_EXECUTOR = {"Pending": "PENDING", "Running": "RUNNING", "Succeeded": "COMPLETED", "Failed": "FAILED"}
FINAL_STATE = {"SUCCEEDING": "COMPLETED", "FAILING": "FAILED"}
AWAITING_SUBMISSION = ("", "PENDING_RERUN", "RESUMING")
ENDED = ("COMPLETED", "FAILED")
_ATTEMPT_FIELDS = ("sparkApplicationId", "terminationTime", "executorState")


class FakeOperator:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._api = KubeApi(layout, layout.inside_url)
        self._submitted_specs: dict[str, str] = {}

    def run(self) -> None:
        """Submits in the background, so that a short job is seen running while others are being submitted."""
        fake_operator_webhook.serve(self._layout, self._api)
        submitter = ThreadPoolExecutor(1)
        queued: dict[str, Future[None]] = {}  # By the application's path.
        while True:
            queued = {path: future for path, future in queued.items() if not future.done()}
            with _printing_errors():
                for application in self._api.items(f"{APPLICATIONS}/sparkapplications"):
                    if (path := _application_path(application)) in queued:
                        continue
                    if _state_of(application) in AWAITING_SUBMISSION and not application["spec"].get("suspend"):
                        queued[path] = submitter.submit(self._reconcile_latest, path)
                    else:
                        self._reconcile(application)
            time.sleep(1)

    def _reconcile_latest(self, path: str) -> None:
        with _printing_errors():
            if application := self._api.get(path):
                self._reconcile(application)

    def _reconcile(self, application: dict[str, Any]) -> None:
        if changes := self._advance(application, _state_of(application)):
            self._api.call(
                "PATCH", f"{_application_path(application)}/status", {"status": {"driverInfo": {}} | changes}
            )

    def _advance(self, application: dict[str, Any], state: str) -> dict[str, Any] | None:
        """Takes the state machine's next step, and returns the change to the status."""
        suspended = application["spec"].get("suspend", False)
        spec = _fingerprint(application)
        if state in ("INVALIDATING", "SUSPENDING"):
            if self._api.call("DELETE", _driver_path(application)):
                return None
            return _state("PENDING_RERUN" if state == "INVALIDATING" else "SUSPENDED")
        if self._submitted_specs.pop(application["metadata"]["uid"], spec) != spec:
            return _state("INVALIDATING")
        self._submitted_specs[application["metadata"]["uid"]] = spec
        if state == "SUSPENDED":
            return None if suspended else _state("RESUMING")
        if suspended and state not in ENDED:
            return _state("SUSPENDING")
        if state in AWAITING_SUBMISSION:
            return self._submit(application)
        if state == "SUBMISSION_FAILED":
            return {"applicationState": {"state": "FAILED"}, "terminationTime": _now()}
        if state == "FAILING" and _attempts(application) <= _retries(application):
            return None if self._api.call("DELETE", _driver_path(application)) else _state("PENDING_RERUN")
        if state in FINAL_STATE:
            return _state(FINAL_STATE[state]) | {"terminationTime": _now()}
        return self._follow_driver(application, state) if state in ("SUBMITTED", "RUNNING") else None

    def _follow_driver(self, application: dict[str, Any], state: str) -> dict[str, Any] | None:
        driver = self._api.get(_driver_path(application))
        if not driver:
            return _state("FAILING", "driver pod not found")
        next_state = STATE_OF_DRIVER[driver["status"]["phase"]]
        status, spark_id = application["status"], driver["metadata"]["labels"]["spark-app-selector"]
        pods = self._api.items(
            f"{_pods_path(application)}?labelSelector=spark-role=executor,spark-app-selector={spark_id}"
        )
        executors = dict.fromkeys(status.get("executorState", {}), "UNKNOWN")
        executors |= {pod["metadata"]["name"]: STATE_OF_EXECUTOR[pod["status"]["phase"]] for pod in pods}
        if (next_state, spark_id, executors) == (
            state,
            status.get("sparkApplicationId"),
            status.get("executorState", {}),
        ):
            return None
        return _state(next_state) | {"sparkApplicationId": spark_id, "executorState": executors}

    def _submit(self, application: dict[str, Any]) -> dict[str, Any]:
        submission_id = str(uuid.uuid4())
        with tempfile.TemporaryDirectory(dir=self._layout.directory) as scratch:
            environment = submit_environment(self._layout, Path(scratch))
            arguments = submit_arguments(application, submission_id, self._layout.inside_url, Path(scratch))
            command: list[str | Path] = [programs.spark_home() / "bin/spark-submit", *arguments]
            result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        attempt = {"submissionID": submission_id, "lastSubmissionAttemptTime": _now(), "submissionAttempts": 1}
        if result.returncode:
            return attempt | _state("SUBMISSION_FAILED", f"failed to run spark-submit: {result.stderr}")
        after = self._api.get(_application_path(application)) or application
        if after["metadata"]["resourceVersion"] != application["metadata"]["resourceVersion"]:
            # The real one cannot save its status then, and submits again.
            return attempt | _state("FAILED", "driver pod already exist") | {"terminationTime": _now()}
        started = {
            "driverInfo": {"podName": driver_pod_name(application)},
            "executionAttempts": _attempts(application) + 1,
        }
        return attempt | started | _state("SUBMITTED") | dict.fromkeys(_ATTEMPT_FIELDS)


@contextlib.contextmanager
def _printing_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        traceback.print_exc()


def _state_of(application: dict[str, Any]) -> str:
    return str(application.get("status", {}).get("applicationState", {}).get("state", ""))


def _attempts(application: dict[str, Any]) -> int:
    return int(application.get("status", {}).get("executionAttempts", 0))


def _retries(application: dict[str, Any]) -> int:
    policy = application["spec"].get("restartPolicy", {})
    return int(policy.get("onFailureRetries", 0)) if policy.get("type") == "OnFailure" else -1


def _pods_path(application: dict[str, Any]) -> str:
    return f"/api/v1/namespaces/{application['metadata']['namespace']}/pods"


def _driver_path(application: dict[str, Any]) -> str:
    return f"{_pods_path(application)}/{driver_pod_name(application)}"


def _application_path(application: dict[str, Any]) -> str:
    metadata = application["metadata"]
    return f"{APPLICATIONS}/namespaces/{metadata['namespace']}/sparkapplications/{metadata['name']}"


def _fingerprint(application: dict[str, Any]) -> str:
    compared = application["spec"] | {"suspend": None, "timeToLiveSeconds": None}
    return hashlib.sha256(json.dumps(compared, sort_keys=True).encode()).hexdigest()


def _state(state: str, error: str | None = None) -> dict[str, Any]:
    return {"applicationState": {"state": state, "errorMessage": error}}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


if __name__ == "__main__":
    FakeOperator(Layout.load(Path(sys.argv[1]))).run()
