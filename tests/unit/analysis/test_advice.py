"""Advice names the settings that the job's own operator has."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from elbowroom import analysis
from elbowroom.analysis.diagnose import Evidence, diagnose
from elbowroom.analysis.failures.catalogue import FailureCause, catalogue
from elbowroom.analysis.failures.incident import Incident, to_finding
from elbowroom.analysis.failures.pods import PodEvidence
from elbowroom.api import names
from tests.builders import START
from tests.unit.analysis.breakdown.builders import run_of, step
from tests.unit.analysis.failures.builders import pod

FIELD = re.compile(r"\bspec\.(\w+)")
APACHE_SPEC = {"sparkConf", "driverSpec", "executorSpec", "applicationTolerations"}
KUBEFLOW_SPEC = {"sparkConf", "driver", "executor", "image", "imagePullSecrets", "restartPolicy", "volumes"}
KUBEFLOW_SPEC |= {"dynamicAllocation"}
LABEL = "spark.kubernetes.driver.label."


@pytest.mark.parametrize(
    ("kind", "fields"),
    [(None, set()), (names.APACHE_APPLICATION, APACHE_SPEC), (names.KUBEFLOW_APPLICATION, KUBEFLOW_SPEC)],
)
def test_every_failure_names_only_fields_that_the_manifest_has(kind, fields):
    pods = PodEvidence(application_kind=kind)
    findings = [
        to_finding(Incident(cause=FailureCause(failure), executors=executors), "", 1, None, pods)
        for failure in catalogue()
        for executors in ([], ["1"], ["driver"])
    ]
    text = " ".join(f"{finding.message} {finding.advice}" for finding in findings)
    assert set(FIELD.findall(text)) <= fields
    assert bool(FIELD.search(text)) == bool(fields)
    assert not re.search(r"\{[\w.]+}", text)


@pytest.mark.parametrize(
    ("settings", "kind", "setting"),
    [
        ({}, None, "spark.executor.memory"),
        ({LABEL + "sparkoperator.k8s.io/app-name": "etl"}, None, "spec.executor.memory"),
        ({LABEL + "spark.operator/spark-app-name": "etl"}, None, "spark.executor.memory"),
        ({}, names.KUBEFLOW_APPLICATION, "spec.executor.memory"),
        ({}, names.APACHE_APPLICATION, "spark.executor.memory"),
    ],
)
def test_the_application_or_else_the_log_says_which_operator_ran_the_job(settings, kind, setting):
    run = run_of([step(10, gc_seconds=4)], settings=settings | {"spark.executor.memory": "1g"})
    (finding,) = diagnose(run, Evidence(pods=PodEvidence(application_kind=kind))).findings
    assert finding.advice.startswith(f"Raise {setting} from 1GiB")


def test_a_wait_for_capacity_names_spark_properties_under_apaches_operator():
    late = replace(pod(), scheduled=START + 100, started=START + 101)
    pods = PodEvidence(until=START + 200, driver=late, application_kind=names.APACHE_APPLICATION)
    (finding,) = diagnose(None, Evidence(pods=pods)).findings
    assert "(spark.kubernetes.driver.request.cores, spark.driver.memory)" in finding.advice


def test_no_other_module_spells_a_manifest_field():
    sources = Path(analysis.__file__).parent.rglob("*.py")
    assert [source.name for source in sources if FIELD.search(source.read_text())] == ["advice.py"]
