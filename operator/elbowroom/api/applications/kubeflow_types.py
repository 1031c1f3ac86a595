"""The fields of Kubeflow's SparkApplication that Elbowroom reads, and the Spark properties that they set."""

from datetime import datetime
from typing import Any

from msgspec import field

from elbowroom.api.applications.decoding import Schemaless, decode
from elbowroom.api.core import Labels, MetadataView, SchedulingConstraints, View
from elbowroom.api.names import HELD_UNTIL

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Kubeflow's own webhook fills these in where the manifest leaves them out.
WEBHOOK_DEFAULTS = {
    "spark.executor.instances": "1",
    "spark.executor.cores": "1",
    "spark.executor.memory": "1g",
    "spark.driver.cores": "1",
    "spark.driver.memory": "1g",
}
# The part and the field of the spec that set each of these properties.
TYPED_FIELDS = {
    "spark.driver.cores": ("driver", "cores"),
    "spark.kubernetes.driver.request.cores": ("driver", "coreRequest"),
    "spark.driver.memory": ("driver", "memory"),
    "spark.driver.memoryOverhead": ("driver", "memoryOverhead"),
    "spark.executor.instances": ("executor", "instances"),
    "spark.executor.cores": ("executor", "cores"),
    "spark.executor.memory": ("executor", "memory"),
    "spark.executor.memoryOverhead": ("executor", "memoryOverhead"),
    "spark.kubernetes.executor.request.cores": ("executor", "coreRequest"),
    "spark.kubernetes.executor.limit.cores": ("executor", "coreLimit"),
}


class _ManagedSpec(View):
    suspend: dict[str, Any] | None = field(default=None, name="f:suspend")
    driver: dict[str, Any] = field(default_factory=dict, name="f:driver")
    executor: dict[str, Any] = field(default_factory=dict, name="f:executor")


class _ManagedFields(View):
    spec: _ManagedSpec = field(default_factory=_ManagedSpec, name="f:spec")


class _ManagedFieldsEntry(View):
    manager: str = ""
    fields_v1: _ManagedFields = field(default_factory=_ManagedFields)


class ApplicationMetadata(MetadataView):
    generate_name: str = ""
    annotations: dict[str, str] = {}
    creation_timestamp: datetime | None = None
    managed_fields: list[_ManagedFieldsEntry] = []


class _EnvVar(View):
    name: str = ""
    value: str = ""


class TemplateContainer(View):
    resources: dict[str, Any] = {}
    command: list[str] = []
    args: list[str] = []
    env: list[_EnvVar] = []


class _PodFields(SchedulingConstraints):
    scheduler_name: str = ""
    init_containers: list[TemplateContainer] = []


class _TemplateSpec(_PodFields):
    containers: list[TemplateContainer] = []


class _TemplateMetadata(View):
    labels: Labels = {}
    annotations: dict[str, str] = {}


class PodTemplate(Schemaless):
    metadata: _TemplateMetadata = field(default_factory=_TemplateMetadata)
    spec: _TemplateSpec = field(default_factory=_TemplateSpec)


class SparkPodSpec(_PodFields):
    image: str = ""
    instances: int | None = None
    cores: int | None = None
    core_request: str | None = None
    core_limit: str | None = None
    memory: str | None = None
    memory_limit: str | None = None
    memory_overhead: str | None = None
    labels: Labels = {}
    env: list[_EnvVar] = []
    java_options: str = ""
    annotations: dict[str, str] = {}
    sidecars: list[TemplateContainer] = []
    env_vars: dict[str, str] = {}
    template: PodTemplate = field(default_factory=PodTemplate)


class _DynamicAllocation(View):
    enabled: bool = False
    initial_executors: int | None = None
    min_executors: int | None = None
    max_executors: int | None = None


class RestartPolicy(View):
    type: str = ""


class SparkApplicationSpec(View):
    type: str = ""
    spark_version: str = ""
    image: str = ""
    main_class: str = ""
    main_application_file: str = ""
    arguments: list[str] = []
    deps: dict[str, list[str]] = {}
    suspend: bool | None = None
    batch_scheduler: str = ""
    restart_policy: RestartPolicy = field(default_factory=RestartPolicy)
    spark_conf: dict[str, str] = {}
    spark_config_map: str = ""
    hadoop_conf: dict[str, str] = {}
    memory_overhead_factor: str | None = None
    node_selector: Labels = {}
    driver: SparkPodSpec = field(default_factory=SparkPodSpec)
    executor: SparkPodSpec = field(default_factory=SparkPodSpec)
    dynamic_allocation: _DynamicAllocation = field(default_factory=_DynamicAllocation)

    @property
    def runs_on_jvm(self) -> bool:
        return self.type in ("Java", "Scala")


class _State(View):
    state: str = ""
    error_message: str = ""


class _Driver(View):
    pod_name: str = ""


class _Status(View):
    application_state: _State = field(default_factory=_State)
    driver_info: _Driver = field(default_factory=_Driver)
    spark_application_id: str = ""
    submission_id: str = field(default="", name="submissionID")
    last_submission_attempt_time: datetime | None = None
    termination_time: datetime | None = None
    execution_attempts: int = 0
    executor_state: dict[str, str] = {}


class SparkApplication(View):
    metadata: ApplicationMetadata
    spec: SparkApplicationSpec
    status: _Status = field(default_factory=_Status)


def effective_settings(spec: SparkApplicationSpec) -> dict[str, str]:
    """The Spark properties that the spec sets. They are merged in the order of the operator's command line."""
    driver, executor, dynamic = spec.driver, spec.executor, spec.dynamic_allocation
    overridable = {"spark.kubernetes.memoryOverheadFactor": spec.memory_overhead_factor}
    typed: dict[str, object] = {
        "spark.driver.cores": driver.cores,
        "spark.kubernetes.driver.request.cores": driver.core_request,
        "spark.driver.memory": driver.memory,
        "spark.driver.memoryOverhead": driver.memory_overhead,
        "spark.executor.instances": executor.instances,
        "spark.executor.cores": executor.cores,
        "spark.executor.memory": executor.memory,
        "spark.executor.memoryOverhead": executor.memory_overhead,
        "spark.kubernetes.executor.request.cores": executor.core_request,
        "spark.kubernetes.executor.limit.cores": executor.core_limit,
    }
    if dynamic.enabled:
        typed |= {
            "spark.dynamicAllocation.enabled": "true",
            "spark.dynamicAllocation.initialExecutors": dynamic.initial_executors,
            "spark.dynamicAllocation.minExecutors": dynamic.min_executors,
            "spark.dynamicAllocation.maxExecutors": dynamic.max_executors,
        }
    layers = (overridable, spec.spark_conf, typed)
    return {name: str(value) for layer in layers for name, value in layer.items() if value is not None}


class _AppliedMetadata(View):
    annotations: dict[str, str] = {}


class _AppliedSpec(View):
    suspend: bool | None = None


class _AppliedManifest(View):
    metadata: _AppliedMetadata
    spec: _AppliedSpec


def was_applied_suspended(metadata: ApplicationMetadata) -> bool:
    """Whether the user's last client-side `kubectl apply` set `suspend`. A hold that was exported does not count."""
    try:
        manifest = decode(metadata.annotations.get(LAST_APPLIED, "").encode(), _AppliedManifest)
    except (ValueError, RecursionError):
        return False
    return bool(manifest.spec.suspend) and HELD_UNTIL not in manifest.metadata.annotations
