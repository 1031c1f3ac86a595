"""The adapter for Kubeflow's SparkApplication, `sparkoperator.k8s.io/v1beta2`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import field

from elbowroom.api import names
from elbowroom.api.application import Application, State, wishes_of
from elbowroom.api.objects import Constraints, Labels, Meta, View
from elbowroom.errors import InputError
from elbowroom.spark import settings as spark
from elbowroom.spark.identity import job_name

APPLICATION_LABEL = "sparkoperator.k8s.io/app-name"
SUBMISSION_LABEL = "sparkoperator.k8s.io/submission-id"

_NODE_SELECTOR_SETTINGS = ("spark.kubernetes.node.selector.", "spark.kubernetes.executor.node.selector.")
_ROLE_DEFAULTS = {"cores": 1, "memory": "1g"}
_RETRY_DEFAULTS: dict[str, object] = {"onFailureRetryInterval": 5, "onSubmissionFailureRetryInterval": 5}
_STATES = {
    "SUBMITTED": State.STARTING,
    "UNKNOWN": State.STARTING,  # The driver's node is out of touch; the attempt goes on.
    "RUNNING": State.RUNNING,
    "SUCCEEDING": State.SUCCEEDING,
    "FAILING": State.FAILING,
    "COMPLETED": State.COMPLETED,
    "FAILED": State.FAILED,
}


class _Meta(Meta):
    annotations: dict[str, str] = {}


class _Template(View):
    spec: Constraints = field(default_factory=Constraints)


class _Role(Constraints):
    instances: int | None = None
    cores: int | None = None
    core_request: str | None = None
    memory: str | None = None
    memory_overhead: str | None = None
    labels: Labels = {}
    template: _Template = field(default_factory=_Template)


class _DynamicAllocation(View):
    enabled: bool = False
    max_executors: int | None = None


class _Spec(View):
    type: str = ""
    spark_conf: dict[str, str] = {}
    memory_overhead_factor: str | None = None
    node_selector: Labels = {}
    driver: _Role = field(default_factory=_Role)
    executor: _Role = field(default_factory=_Role)
    dynamic_allocation: _DynamicAllocation = field(default_factory=_DynamicAllocation)


class _State(View):
    state: str = ""


class _Driver(View):
    pod_name: str = ""


class _Status(View):
    application_state: _State = field(default_factory=_State)
    driver_info: _Driver = field(default_factory=_Driver)
    spark_application_id: str = ""
    submission_id: str = field(default="", name="submissionID")
    termination_time: datetime | None = None


class _SparkApplication(View):
    metadata: _Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)


def decode_application(body: bytes) -> Application:
    """Raises ValueError for what is not a SparkApplication."""
    return _adapt(msgspec.json.decode(body, type=_SparkApplication))


def read_application(body: Mapping[str, Any]) -> Application:
    return _adapt(msgspec.convert(body, _SparkApplication))


def reruns(old_spec: Mapping[str, Any], new_spec: Mapping[str, Any]) -> bool:
    """Whether this change makes the Spark operator run the job again. Its own webhook fills defaults after ours."""
    return _as_compared(old_spec) != _as_compared(new_spec)


def _as_compared(spec: Mapping[str, Any]) -> dict[str, Any]:
    settings, dynamic = spec.get("sparkConf") or {}, spec.get("dynamicAllocation") or {}
    defaults = {
        role: {name: value for name, value in _ROLE_DEFAULTS.items() if f"spark.{role}.{name}" not in settings}
        for role in ("driver", "executor")
    }
    if dynamic.get("enabled"):
        defaults["dynamicAllocation"] = {"shuffleTrackingEnabled": True}
    elif not settings.get("spark.executor.instances"):
        defaults["executor"]["instances"] = 1
    restarts = (spec.get("restartPolicy") or {}).get("type", "Never") != "Never"
    defaults["restartPolicy"] = _RETRY_DEFAULTS if restarts else {"type": "Never"}
    filled = {name: part | (spec.get(name) or {}) for name, part in defaults.items()}
    compared = {"type": "Scala", "mode": "cluster", **spec, **filled, "suspend": None, "timeToLiveSeconds": None}
    return {name: value for name, value in compared.items() if value}  # Go writes `deps: {}` where there was none.


def _adapt(resource: _SparkApplication) -> Application:
    metadata, spec, status = resource.metadata, resource.spec, resource.status
    settings = _effective_settings(spec)
    try:
        sizing: spark.Sizing | str = spark.sizing_of(settings, runs_on_jvm=spec.type in ("Java", "Scala"))
    except InputError as error:
        sizing = str(error)
    return Application(
        kind=names.KUBEFLOW_APPLICATION,
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        resource_version=metadata.resource_version,
        labels=metadata.labels,
        annotations={name: text for name, text in metadata.annotations.items() if name.startswith(f"{names.GROUP}/")},
        job=job_name(metadata.name, metadata.labels | spec.driver.labels, metadata.annotations.get(names.JOB)),
        wishes=wishes_of(metadata.annotations),
        sizing=sizing,
        constraints=_executor_constraints(spec),
        event_log_directory=spark.event_log_directory(settings),
        ui_port=spark.ui_port(settings),
        migrates_shuffle=spark.migrates_shuffle(settings),
        state=_STATES.get(status.application_state.state, State.WAITING),
        submission=status.submission_id,
        spark_id=status.spark_application_id,
        driver_pod=status.driver_info.pod_name,
        ended=status.termination_time.timestamp() if status.termination_time else None,
    )


def _effective_settings(spec: _Spec) -> dict[str, str]:
    """In the order of the operator's command line, where the later wins."""
    executor, dynamic = spec.executor, spec.dynamic_allocation
    before = {"spark.kubernetes.memoryOverheadFactor": spec.memory_overhead_factor}
    after = {
        "spark.executor.instances": executor.instances,
        "spark.executor.cores": executor.cores,
        "spark.executor.memory": executor.memory,
        "spark.executor.memoryOverhead": executor.memory_overhead,
        "spark.kubernetes.executor.request.cores": executor.core_request,
        "spark.dynamicAllocation.enabled": "true" if dynamic.enabled else None,
        "spark.dynamicAllocation.maxExecutors": dynamic.max_executors if dynamic.enabled else None,
    }
    layers = (before, spec.spark_conf, after)
    return {name: str(value) for layer in layers for name, value in layer.items() if value is not None}


def _executor_constraints(spec: _Spec) -> Constraints:
    executor, template = spec.executor, spec.executor.template.spec
    from_settings = {
        name.removeprefix(prefix): value
        for prefix in _NODE_SELECTOR_SETTINGS
        for name, value in spec.spark_conf.items()
        if name.startswith(prefix)
    }
    return Constraints(
        node_selector=template.node_selector | from_settings | spec.node_selector | executor.node_selector,
        affinity=executor.affinity if executor.affinity.node_affinity.required else template.affinity,
        tolerations=template.tolerations + executor.tolerations,
    )
