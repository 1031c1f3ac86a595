"""How findings name a job's settings and format their figures.

The same setting has a different name under each Spark operator, and a job that was submitted without an operator has
no manifest at all. Advice takes its names from `ManifestFields`, and never spells a manifest field itself.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications import apache, kubeflow
from elbowroom.spark.run import Run, Stage
from elbowroom.spark.stage_names import call_site, stage_description
from elbowroom.text import printable
from elbowroom.units import MIB, format_duration, format_size

_MAX_STAGE_LENGTH = 110


class RoleFields(Struct, frozen=True, kw_only=True):
    """Where the driver's or the executors' settings are made."""

    memory: str
    memory_overhead: str
    cores: str
    core_request: str
    core_limit: str
    java_options: str
    node_selector: str
    priority_class: str
    annotations: str
    volumes: str
    template: str


class ManifestFields(Struct, frozen=True, kw_only=True):
    """Where a job's settings are made."""

    driver: RoleFields
    executor: RoleFields
    instances: str = "spark.executor.instances"
    image: str = "spark.kubernetes.container.image"
    image_pull_secrets: str = "spark.kubernetes.container.image.pullSecrets"
    service_account: str = "spark.kubernetes.authenticate.driver.serviceAccountName"
    dynamic_allocation: str = "spark.dynamicAllocation.enabled"
    delete_executor_pods: str = "spark.kubernetes.executor.deleteOnTermination"
    spark_conf: str = "the job's Spark configuration"
    retry: str = "Have whatever submits the job retry it."  # A whole sentence.

    def of(self, role: str) -> RoleFields:
        return self.driver if role == "driver" else self.executor


def _spark_properties(role: str, template: str) -> RoleFields:
    return RoleFields(
        memory=f"spark.{role}.memory",
        memory_overhead=f"spark.{role}.memoryOverhead",
        cores=f"spark.{role}.cores",
        core_request=f"spark.kubernetes.{role}.request.cores",
        core_limit=f"spark.kubernetes.{role}.limit.cores",
        java_options=f"spark.{role}.extraJavaOptions",
        node_selector=f"nodeSelector in {template}",
        priority_class=f"priorityClassName in {template}",
        annotations=f"the annotations in {template}",
        volumes=f"volumes in {template}",
        template=template,
    )


def _kubeflow_fields(role: str) -> RoleFields:
    return RoleFields(
        memory=f"spec.{role}.memory",
        memory_overhead=f"spec.{role}.memoryOverhead",
        cores=f"spec.{role}.cores",
        core_request=f"spec.{role}.coreRequest",
        core_limit=f"spec.{role}.coreLimit",
        java_options=f"spec.{role}.javaOptions",
        node_selector=f"spec.{role}.nodeSelector",
        priority_class=f"spec.{role}.priorityClassName",
        annotations=f"spec.{role}.annotations",
        volumes=f"spec.volumes and spec.{role}.volumeMounts",
        template=f"spec.{role}.template",
    )


NO_MANIFEST = ManifestFields(
    driver=_spark_properties("driver", "the driver's pod template"),
    executor=_spark_properties("executor", "the executors' pod template"),
)
APACHE_FIELDS = replace(
    NO_MANIFEST,
    driver=_spark_properties("driver", "spec.driverSpec.podTemplateSpec"),
    executor=_spark_properties("executor", "spec.executorSpec.podTemplateSpec"),
    spark_conf="spec.sparkConf",
    retry="To have the operator retry it, set spec.applicationTolerations.restartConfig.restartPolicy to OnFailure.",
)
KUBEFLOW_FIELDS = ManifestFields(
    driver=_kubeflow_fields("driver"),
    executor=_kubeflow_fields("executor"),
    instances="spec.executor.instances",
    image="spec.image",
    image_pull_secrets="spec.imagePullSecrets",
    service_account="spec.driver.serviceAccount",
    dynamic_allocation="spec.dynamicAllocation.enabled",
    delete_executor_pods="spec.executor.deleteOnTermination",
    spark_conf="spec.sparkConf",
    retry="To have the operator retry it, set spec.restartPolicy to {type: OnFailure, onFailureRetries: 2}.",
)


def manifest_fields(run: Run | None, application_kind: names.ResourceKind | None = None) -> ManifestFields:
    """Returns the names for a job's operator. Without the application's kind, the pod labels in the log tell which."""
    if application_kind:
        return {names.APACHE_APPLICATION: APACHE_FIELDS, names.POD: NO_MANIFEST}.get(application_kind, KUBEFLOW_FIELDS)
    settings = run.settings if run else {}
    for label, fields in (kubeflow.APPLICATION_LABEL, KUBEFLOW_FIELDS), (apache.APPLICATION_LABEL, APACHE_FIELDS):
        if any(f"spark.kubernetes.{role}.label.{label}" in settings for role in ("driver", "executor")):
            return fields
    return NO_MANIFEST


def format_bytes(count: float) -> str:
    """Formats a size with two or three significant digits: `1.5GiB`, `120MiB`."""
    unit = 1024 ** int(math.log2(max(count, 1)) // 10)
    return f"{format_size(round(count / unit, 1 if count < 10 * unit else 0) * unit)}B"


def format_seconds(seconds: float) -> str:
    """Formats a duration, with more precision than `format_duration` below ten seconds."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 9.95 else format_duration(seconds)


def format_stage(stage: Stage) -> str:
    """Names a stage with its call site and its work: `stage 3 (collect at job.py:12; query 1: aggregation)`."""
    is_known = call_site(stage.name) or stage.work
    return (
        f"stage {stage.id} ({printable(stage_description(stage), _MAX_STAGE_LENGTH)})"
        if is_known
        else f"stage {stage.id}"
    )


def memory_value(count: float) -> str:
    """Formats bytes as the value of a memory setting, rounded up to a step of 256 MiB, or of 1 GiB from 2 GiB."""
    mib = max(math.ceil(count / MIB / 256), 2) * 256
    return f"{mib}m" if mib < 2048 and mib != 1024 else f"{math.ceil(mib / 1024)}g"


def size_value(count: float) -> str:
    """Formats bytes as the value of a Spark SQL size setting."""
    return f"{round(count / MIB)}m" if count >= MIB else f"{max(round(count / 1024), 1)}k"
