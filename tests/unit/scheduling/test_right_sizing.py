from collections import Counter

import msgspec
import pytest

from elbowroom.api.core import LimitRange, PodSpec
from elbowroom.api.diagnosis import DiagnosisStatus
from elbowroom.api.profile import CpuUseHistory
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.placement.rollout import decide_rollout
from elbowroom.scheduling.right_sizing import (
    MeasuredRun,
    decide_right_sizing,
    has_suffered,
    lowered_request,
    record_cpu_use,
    request_patch,
    use_percentile,
)
from tests.builders import application, policy

JOB = {"executor": {"cores": 4}, "image": "etl:1", "arguments": ["--day", "2026-03-01"]}
CODE = application(**JOB).code
ESTIMATE = RuntimeEstimate(seconds=600, low=500, high=700)


def decide(job=None, use=(0.3, 0.2), rules=None, estimate=ESTIMATE, back_off=0, **facts):
    submitted, covering = application(**JOB | (job or {})), policy(**{"rightSizing": {"enabled": True}} | (rules or {}))
    history = CpuUseHistory(code=CODE, use=list(use), back_off_runs=back_off)
    rollout, facts = decide_rollout(submitted, covering, False), {"is_starved": False, "has_reserve": True} | facts
    return decide_right_sizing(submitted, covering.spec, rollout, history, estimate, **facts)


def deadline(text):
    return {"annotations": {"elbowroom.io/deadline": text}}


@pytest.mark.parametrize(
    ("changes", "reason", "cores"),
    [
        ({}, "Lowered", 1.38),
        ({"use": (0.01, 0.01)}, "Lowered", 1),
        ({"job": {"arguments": ["--day", "2026-03-02"]}}, "Lowered", 1.38),
        ({"job": deadline("1h")}, "Lowered", 1.38),
        ({"rules": {"rightSizing": {}}}, "WouldLower", 1.38),
        ({"rules": {"mode": "Observe"}}, "WouldLower", 1.38),
        ({"rules": {"resizes": {"enabled": False}}}, "WouldLower", 1.38),
        ({"has_reserve": False}, "NoReserve", 1.38),
        ({"use": (0.3, 0.85)}, "NoSaving", None),
        ({"use": (0.3,)}, "TooFewRuns", None),
        ({"job": {"image": "etl:2"}}, "CodeChanged", None),
        ({"job": {"deps": {"jars": ["local:///new.jar"]}}}, "CodeChanged", None),
        ({"job": {"sparkConf": {"spark.kubernetes.container.image": "etl:2"}}}, "CodeChanged", None),
        ({"job": {"sparkConf": {"spark.ui.enabled": "false"}}}, "NotMonitored", None),
        ({"back_off": 1}, "Suffered", None),
        ({"is_starved": True}, "Suffered", None),
        ({"job": deadline("13m")}, "TightDeadline", None),
        ({"job": deadline("1h"), "estimate": None}, "TightDeadline", None),
    ],
)
def test_a_request_is_lowered_to_the_measured_need_unless_that_is_risky(changes, reason, cores):
    decision = decide(**changes)
    assert (decision.reason, decision.request) == (reason, cores)


@pytest.mark.parametrize(
    ("resources", "limit_range", "labels", "cores"),
    [
        ({}, {}, {}, 1),
        ({"limits": {"cpu": "8", "memory": "1Gi"}}, {}, {}, 1),
        ({"limits": {"cpu": "4", "memory": "1Gi"}}, {}, {}, None),
        ({"requests": {"cpu": "2"}}, {}, {}, None),
        ({}, {"min": {"cpu": "1500m"}}, {}, 1.5),
        ({}, {"maxLimitRequestRatio": {"cpu": "2"}}, {}, None),
        ({}, {}, {"kueue.x-k8s.io/managed": "true"}, None),
    ],
)
def test_a_pod_is_never_made_invalid_or_of_another_qos_class(resources, limit_range, labels, cores):
    container = {"resources": {"requests": {"cpu": "4", "memory": "1Gi"}} | resources}
    ranges = [msgspec.convert({"metadata": {}, "spec": {"limits": [limit_range]}}, LimitRange)]
    assert (
        lowered_request(msgspec.convert({"containers": [container]}, PodSpec), labels, application(**JOB), 1, ranges)
        == cores
    )


def test_the_use_is_the_90th_percentile():
    assert [use_percentile(Counter(samples)) for samples in ({10: 95, 90: 5}, {10: 85, 90: 15}, {})] == [0.1, 0.9, None]


@pytest.mark.parametrize(
    ("reason", "lost", "task_seconds", "expected"),
    [
        ("CPUContention", 6, 106, False),
        ("CPUContention", 11, 111, True),
        ("CPUContention", 1, None, True),
        ("DataSkew", 50, 150, False),
    ],
)
def test_a_run_has_suffered_if_cpu_contention_slowed_it_by_a_tenth(reason, lost, task_seconds, expected):
    findings = [{"reason": reason, "message": "", "advice": "", "lostSeconds": lost}]
    time = task_seconds and {"tasks": task_seconds, "waitingForExecutors": 300, "scheduling": 0, "driverOnly": 0}
    assert has_suffered(DiagnosisStatus.model_validate({"findings": findings, "time": time})) is expected


def test_a_starved_run_starts_a_back_off_and_new_code_starts_afresh():
    def after(*runs):
        history = None
        for name, code, use in runs:
            history = record_cpu_use(history, MeasuredRun(code=code, use=use, was_starved=use == 0), name)
        return history.use, history.back_off_runs

    two = [("a", "v1", 0.2), ("b", "v1", 0.3)]
    assert after(*two, two[1], ("failed", "v1", None)) == ([0.2, 0.3], 0)
    assert after(*two, ("c", "v2", 0.5)) == ([0.5], 0)
    assert after(*two, ("starved", "v1", 0), ("d", "v1", 0.6)) == ([0.6], 4)


def test_a_run_whose_driver_could_not_be_read_ends_right_sizing():
    history, run = CpuUseHistory(code="v1", use=[0.2, 0.3]), MeasuredRun(code="v1", use=None, was_unmonitored=True)
    assert record_cpu_use(history, run, "c").use == []


@pytest.mark.parametrize(("request_cores", "admitted"), [(0.25, "500m"), (1.38, "1380m")])
def test_an_executor_is_admitted_with_enough_cpu_to_start(request_cores, admitted):
    pod = {"metadata": {"labels": {}}, "spec": {"containers": [{"resources": {"requests": {"cpu": "4"}}}]}}
    patch = request_patch(pod, msgspec.convert(pod["spec"], PodSpec), request_cores)
    assert [operation["value"] for operation in patch] == [admitted, "4"]
