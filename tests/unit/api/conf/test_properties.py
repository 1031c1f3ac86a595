"""Executor pods are sized by Spark's own arithmetic."""

import json

import msgspec
import pytest

from elbowroom.api.applications import kubeflow
from elbowroom.api.applications.kubeflow_types import SparkApplication
from elbowroom.api.conf.properties import memory_overhead, sizing_of
from elbowroom.errors import InputError
from elbowroom.units import MIB
from tests.paths import DATA

MANIFESTS = DATA / "cases/manifests"


@pytest.mark.parametrize(("version", "expected"), [("4.0.0", 6144), ("3.5.6", 4505)])
def test_the_minimum_overhead_sizes_an_applications_executors_from_spark_4(version, expected):
    [manifest] = json.loads((MANIFESTS / "min-memory-overhead.json").read_text())
    manifest["spec"]["sparkVersion"] = version

    application = kubeflow.adapt(msgspec.convert(manifest, SparkApplication))

    assert application.sizing.memory_request == expected * MIB


@pytest.mark.parametrize(("role", "other"), [("executor", "driver"), ("driver", "executor")])
@pytest.mark.parametrize(
    ("stated", "runs_on_jvm", "expected"),
    [
        ({}, True, 409),
        ({}, False, 1638),
        ({"memory": "1g"}, True, 384),
        ({"minMemoryOverhead": "2g"}, True, 2048),
        ({"minMemoryOverhead": "1024"}, False, 1638),
        ({"minMemoryOverhead": "128m", "memory": "1g"}, True, 128),
        ({"minMemoryOverhead": "2g", "memoryOverheadFactor": "0.75"}, True, 3072),
        ({"minMemoryOverhead": "2g", "memoryOverhead": "200m"}, True, 200),
    ],
)
def test_each_role_has_its_own_overhead(role, other, stated, runs_on_jvm, expected):
    settings = {f"spark.{role}.{name}": value for name, value in ({"memory": "4g"} | stated).items()}

    assert memory_overhead(settings, role, runs_on_jvm=runs_on_jvm) == expected * MIB
    assert memory_overhead(settings, other, runs_on_jvm=True) == 384 * MIB


@pytest.mark.parametrize(("version", "expected"), [("3.5.6", 384), ("2.4", 384), ("4.0.0", 2048), ("", 2048)])
def test_spark_reads_the_minimum_from_version_4(version, expected):
    settings = {"spark.executor.minMemoryOverhead": "2g"}

    assert sizing_of(settings, runs_on_jvm=True, spark_version=version).memory_request == (1024 + expected) * MIB


@pytest.mark.parametrize(
    ("stated", "runs_on_jvm", "expected"),
    [
        ({"spark.executor.pyspark.memory": "1g"}, False, 4096 + 1638 + 1024),
        ({"spark.executor.pyspark.memory": "1g"}, True, 4096 + 409),
        ({"spark.executor.pyspark.memory": "1g", "spark.kubernetes.resource.type": "r"}, False, 4096 + 1638),
        ({"spark.memory.offHeap.size": "20g"}, True, 4096 + 409),
        ({"spark.memory.offHeap.size": "20g", "spark.memory.offHeap.enabled": "true"}, True, 24985),
        ({"spark.memory.offHeap.size": "1500000", "spark.memory.offHeap.enabled": "true"}, True, 4096 + 409 + 1),
    ],
)
def test_python_and_off_heap_memory_count_only_where_spark_adds_them(stated, runs_on_jvm, expected):
    sizing = sizing_of({"spark.executor.memory": "4g"} | stated, runs_on_jvm=runs_on_jvm)

    assert sizing.memory_request == expected * MIB


def test_a_minimum_that_spark_would_refuse_is_named():
    with pytest.raises(InputError, match=r"^spark\.executor\.minMemoryOverhead: "):
        sizing_of({"spark.executor.minMemoryOverhead": "lots"}, runs_on_jvm=True)
