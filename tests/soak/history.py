"""Records every version of the objects that the checks need, by watches that no fault touches."""

import json
import ssl
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http.client import HTTPSConnection

from lab import scenario
from tests.soak.schedule import Run

COLLECTIONS = {
    "applications": f"{scenario.APPLICATION_LIST}?",
    "pods": "/api/v1/pods?fieldSelector=spec.nodeName!=&",
    "diagnoses": f"{scenario.ELBOWROOM_API}/sparkdiagnoses?",
    "profiles": f"{scenario.ELBOWROOM_API}/sparkprofiles?",
}
_STATUS_FIELDS = {
    "diagnoses": ("phase", "ended", "sparkApplicationId", "moves", "resizes", "conditions", "notes"),
    "profiles": ("runCount", "runs"),
}


@dataclass
class Attempt:
    """What really happened in one attempt."""

    application: str
    job: str
    submission: str
    spark_id: str
    run: Run
    outcome: str
    ended: float = 0
    was_starved: bool = False


@dataclass
class History:
    """Each collection maps a uid to the object's versions, which gain the keys `seen` and `deleted`."""

    applications: dict = field(default_factory=lambda: defaultdict(list))
    pods: dict = field(default_factory=lambda: defaultdict(list))
    diagnoses: dict = field(default_factory=lambda: defaultdict(list))
    profiles: dict = field(default_factory=lambda: defaultdict(list))
    specs: dict = field(default_factory=dict)  # As each application's author wrote it, by uid.
    attempts: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    gaps: list = field(default_factory=list)  # The intervals in which the controller was dead or without watches.

    def record(self, lab, collection):
        """Never returns. It raises if it may have missed a version."""
        context = ssl.create_default_context(cafile=lab.layout.keys / "ca.crt")
        context.load_cert_chain(lab.layout.keys / "admin.crt", lab.layout.keys / "admin.key")
        version = "0"
        while True:
            connection = HTTPSConnection("127.0.0.1", lab.layout.api_port, context=context)
            connection.request("GET", f"{COLLECTIONS[collection]}watch=true&resourceVersion={version}")
            for event in map(json.loads, connection.getresponse()):
                assert event.get("type") in ("ADDED", "MODIFIED", "DELETED"), event
                body = _slim(collection, event["object"]) | {"seen": time.time(), "deleted": event["type"] == "DELETED"}
                getattr(self, collection)[body["metadata"]["uid"]].append(body)
                version = body["metadata"]["resourceVersion"]

    def present(self, collection):
        latest = (versions[-1] for versions in list(getattr(self, collection).values()) if versions)
        return [body for body in latest if not body["deleted"]]

    def diagnoses_of(self, attempt):
        """The versions of each diagnosis that the attempt has had."""
        found = list(self.diagnoses.values())
        return [versions for versions in found if versions and versions[0]["spec"]["submission"] == attempt.submission]

    def has_diagnosis_with(self, attempt, status_field):
        return any(status_field in versions[-1]["status"] for versions in self.diagnoses_of(attempt))


def _slim(collection, body):
    body["metadata"].pop("managedFields", None)
    if kept := _STATUS_FIELDS.get(collection):
        body["status"] = {name: value for name, value in body["status"].items() if name in kept}
    if collection == "profiles":
        body["status"]["runs"] = [run["id"] for run in body["status"]["runs"]]
    return body
