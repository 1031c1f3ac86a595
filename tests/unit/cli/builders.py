"""Manifests and helpers for the tests of commands."""

import json

import zstandard

from elbowroom.api.meta import kubernetes_time
from tests.builders import START


def diagnosis(name, phase, age=0, **status):
    return {
        "metadata": {"name": name, "namespace": "spark", "creationTimestamp": kubernetes_time(START - age).isoformat()},
        "spec": {"application": name, "applicationUid": name, "submission": "first", "job": name},
        "status": {"phase": phase} | status,
    }


def finding(reason, lost, **fields):
    return {"reason": reason, "lostSeconds": lost, "message": f"{reason} was seen.", "advice": "Mend it."} | fields


def answer(elbowroom, *arguments):
    result = elbowroom(*arguments, "-o", "json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def lines_of(log):
    with zstandard.open(log, "rt") as text:
        return text.readlines()
