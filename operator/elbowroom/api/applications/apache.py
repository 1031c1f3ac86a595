"""The adapter for Apache's SparkApplication, `spark.apache.org/v1`.

Its spec says nothing that Kubeflow's cannot, so it is read as one of those. Its status is its own.
"""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import field
from msgspec.structs import replace
from numpy import base_repr

from elbowroom.api import names
from elbowroom.api.applications import decoding, kubeflow, kubeflow_types
from elbowroom.api.applications.application import Application, ApplicationState, Suspension
from elbowroom.api.applications.identity import DRIVER_LABEL
from elbowroom.api.applications.kubeflow_types import ApplicationMetadata, PodTemplate, SparkPodSpec
from elbowroom.api.conf.parameters import Parameter
from elbowroom.api.conf.secrets import select_secret_settings
from elbowroom.api.core import View

APPLICATION_LABEL = "spark.operator/spark-app-name"

_EXECUTORS = "spark.executor.instances"
_DEFAULT_EXECUTORS = 2
_MAX_PLAIN_ID_LENGTH = 46
_WAITING = ("", "Submitted", "ScheduledToRestart")
_WITHOUT_EXECUTORS = ("DriverReady", "InitializedBelowThresholdExecutors")
_RUNNING = ("RunningHealthy", "RunningWithPartialCapacity", "RunningWithBelowThresholdExecutors")
_FAILURES = (
    *("Failed", "DriverEvicted", "SchedulingFailure"),
    *("DriverStartTimedOut", "DriverReadyTimedOut", "ExecutorsStartTimedOut"),
)
_TERMINATED = ("ResourceReleased", "TerminatedWithoutReleaseResources")


class _ConfigMap(View):
    data: dict[str, str] = {}


class _Role(View):
    pod_template_spec: PodTemplate = field(default_factory=PodTemplate)


class _RestartConfig(View):
    restart_policy: str = ""


class _InstanceConfig(View):
    init_executors: int = 0
    min_executors: int = 0


class _Tolerations(View):
    instance_config: _InstanceConfig = field(default_factory=_InstanceConfig)
    restart_config: _RestartConfig = field(default_factory=_RestartConfig)


class _RuntimeVersions(View):
    spark_version: str = ""


class _Spec(View):
    runtime_versions: _RuntimeVersions = field(default_factory=_RuntimeVersions)
    spark_conf: dict[str, str] = {}
    main_class: str = ""
    driver_args: list[str] = []
    jars: str = ""
    files: str = ""
    config_map_specs: list[_ConfigMap] = []
    py_files: str = ""
    r_files: str = field(default="", name="sparkRFiles")
    driver_spec: _Role = field(default_factory=_Role)
    executor_spec: _Role = field(default_factory=_Role)
    application_tolerations: _Tolerations = field(default_factory=_Tolerations)


class _StateTransition(View):
    summary: str = field(default="", name="currentStateSummary")
    last_transition_time: datetime | None = None
    message: str = ""

    @property
    def time(self) -> float | None:
        return self.last_transition_time.timestamp() if self.last_transition_time else None


class _AttemptInfo(View):
    id: int = 0


class _AttemptSummary(View):
    attempt_info: _AttemptInfo = field(default_factory=_AttemptInfo)


class _Status(View):
    current_state: _StateTransition = field(default_factory=_StateTransition)
    current_attempt_summary: _AttemptSummary = field(default_factory=_AttemptSummary)
    state_transition_history: dict[int, _StateTransition] = {}


class _SparkApplication(View):
    metadata: ApplicationMetadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode_application(body: bytes) -> Application:
    """Raises ValueError for what is not a SparkApplication."""
    return _adapt(decoding.decode(body, _SparkApplication))


def read_application(body: Mapping[str, Any]) -> Application:
    return _adapt(decoding.convert(body, _SparkApplication))


def triggers_rerun(_old_spec: Mapping[str, Any], _new_spec: Mapping[str, Any]) -> bool:
    """A change waits for the next attempt, if there is one."""
    return False


def with_settings(spec: Mapping[str, Any], values: Mapping[str, str | None]) -> dict[str, Any]:
    """None removes one."""
    merged = (spec.get("sparkConf") or {}) | dict(values)
    settings = {name: value for name, value in merged.items() if value is not None}
    return {**spec, "sparkConf": settings} if values else dict(spec)


def _adapt(resource: _SparkApplication) -> Application:
    metadata, spec, status = resource.metadata, resource.spec, resource.status
    read = kubeflow.adapt(kubeflow_types.SparkApplication(metadata, _as_kubeflow_spec(spec)))
    read = _with_executors(read, spec)
    number, stages = status.current_attempt_summary.attempt_info.id, _current_transitions(status)
    spark_id = spec.spark_conf.get("spark.app.id") or _spark_id(metadata, number)
    failure = next((one for one in stages if one.summary in _FAILURES), None)
    state = _state(stages, has_failed=failure is not None)
    return replace(
        read,
        kind=names.APACHE_APPLICATION,
        suspension=Suspension(hold_blocker="Apache's SparkApplication has no spec.suspend"),
        state=state,
        submission=f"{number}/{spark_id}" if stages else "",
        spark_id=spark_id if stages else "",
        driver_pod=spec.spark_conf.get("spark.kubernetes.driver.pod.name") or f"{spark_id}-driver",
        submitted=stages[0].time if stages else None,
        ended=stages[-1].time if state.is_final else None,
        is_resuming=status.current_state.summary == "ScheduledToRestart",
        has_executors=any(one.summary in _RUNNING for one in stages),
        is_submission_failed=bool(failure and failure.summary == "SchedulingFailure"),
        is_first_attempt=number == 0,
        failure=failure.message if failure else "",
        diagnostic_settings=read.diagnostic_settings | _config_map_secrets(spec),
    )


def _config_map_secrets(spec: _Spec) -> dict[str, str]:
    maps = enumerate(spec.config_map_specs)
    return select_secret_settings(
        {f"spec.configMaps.{index}.{key}": text for index, one in maps for key, text in one.data.items()}
    )


def _as_kubeflow_spec(spec: _Spec) -> kubeflow_types.SparkApplicationSpec:
    driver, executor = spec.driver_spec.pod_template_spec, spec.executor_spec.pod_template_spec
    settings = spec.spark_conf
    labels = {name.removeprefix(DRIVER_LABEL): settings[name] for name in settings if name.startswith(DRIVER_LABEL)}
    return kubeflow_types.SparkApplicationSpec(
        type="Python" if (spec.py_files or spec.r_files) and not spec.jars else "Scala",
        spark_version=spec.runtime_versions.spark_version,
        main_class=spec.main_class,
        main_application_file=spec.jars or spec.py_files or spec.r_files,
        arguments=spec.driver_args,
        deps={"files": ",".join([spec.jars, spec.py_files, spec.r_files, spec.files]).split(",")},
        restart_policy=kubeflow_types.RestartPolicy(spec.application_tolerations.restart_config.restart_policy),
        spark_conf=settings,
        driver=SparkPodSpec(labels=driver.metadata.labels | labels, template=driver),
        executor=SparkPodSpec(template=executor),
    )


def _with_executors(read: Application, spec: _Spec) -> Application:
    """Kubeflow's webhook fills in one executor. Left to itself, Spark starts two."""
    if read.resilience.is_dynamic:
        return read
    asked, sizing = replace(read.manifest_conf, implied={_EXECUTORS: str(_DEFAULT_EXECUTORS)}), read.sizing
    if (
        spec.application_tolerations.instance_config != _InstanceConfig()
    ):  # With fewer, the operator would fail the job.
        asked = replace(asked, pinned=asked.pinned | {Parameter.EXECUTORS})
    if _EXECUTORS not in spec.spark_conf and not isinstance(sizing, str):
        sizing = replace(sizing, executors=_DEFAULT_EXECUTORS)
    return replace(read, sizing=sizing, manifest_conf=asked)


def _current_transitions(status: _Status) -> list[_StateTransition]:
    """Since it last waited to be submitted. The history may hold earlier attempts too."""
    stages: list[_StateTransition] = []
    for one in (*(stage for _, stage in sorted(status.state_transition_history.items())), status.current_state):
        stages = [] if one.summary in _WAITING else [*stages, one]
    return stages


def _state(stages: list[_StateTransition], *, has_failed: bool) -> ApplicationState:
    if not stages:
        return ApplicationState.WAITING
    if (summary := stages[-1].summary) in _TERMINATED:
        has_succeeded = any(one.summary == "Succeeded" for one in stages)  # Deleting it releases its resources too.
        return (
            ApplicationState.FAILED
            if has_failed
            else ApplicationState.COMPLETED
            if has_succeeded
            else ApplicationState.WAITING
        )
    if has_failed or summary == "Succeeded":
        return ApplicationState.FAILING if has_failed else ApplicationState.SUCCEEDING
    return ApplicationState.RUNNING if summary in (*_WITHOUT_EXECUTORS, *_RUNNING) else ApplicationState.STARTING


def _spark_id(metadata: ApplicationMetadata, attempt: int) -> str:
    """The status does not give it, so it is worked out as the operator does."""
    if len(plain := f"{metadata.name}-{attempt}") <= _MAX_PLAIN_ID_LENGTH:
        return plain
    number = int.from_bytes(hashlib.sha256(f"{metadata.namespace}/{metadata.name}/{attempt}".encode()).digest())
    return f"{plain[:9]}-{base_repr(number, 36).lower()[:36]}"
