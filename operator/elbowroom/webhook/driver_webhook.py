"""Admission of driver pods: applies a run's preset, and predicts for a plain pod. It never denies a pod.

spark-submit prefers `--conf` to its properties file, so the application's spec needs no change.
"""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.applications.application import Application, with_preset
from elbowroom.api.applications.driver_pod import (
    cluster_mode_application,
    driver_command,
    with_spark_conf,
)
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.core import quantity
from elbowroom.api.spark_pod import SparkPod, read_pod
from elbowroom.api.tuning import TuningDigest
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.admission.mutation import annotation_patch
from elbowroom.scheduling.admission.presets import driver_memory
from elbowroom.scheduling.admission.risk import risk_annotations
from elbowroom.scheduling.json_patch import Patch, json_pointer
from elbowroom.units import MIB
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse


def review_driver(request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float) -> AdmissionResponse:
    pod = read_pod(request.object)
    pod.metadata.namespace, command = request.namespace, driver_command(pod)
    # Spark itself passes no `--conf`, so a pod that has one has been reviewed before, or was written by hand.
    if not command or command.settings or state.is_paused or state.unsynced():
        return AdmissionResponse()
    if not (application := _application(pod, state)) or application.user_annotations.ignore:
        return AdmissionResponse()
    preset = assessor.preset(application)
    edited, annotations = with_preset(application, preset), preset.annotations
    if application.is_plain_pod:
        assessment = assessor.assess(edited, now)
        annotations |= {names.PREDICTED_RUNTIME: assessment.prediction.message, **risk_annotations(assessment.risk)}
    patch = annotation_patch(request.object, annotations)
    if application.preset or not preset.settings:  # A trial copy has its preset in its spec.
        return AdmissionResponse(patch)
    patch += _conf_patch(pod, preset.settings) + _memory_patch(pod, application, edited)
    changes = (preset.annotations[name] for name in (names.DEFAULTED, names.TUNED, names.ADDED_SETTINGS))
    return AdmissionResponse(patch, audit={"set": "; ".join("\n".join(filter(None, changes)).splitlines())})


def _application(pod: SparkPod, state: ClusterState) -> Application | None:
    """The application, without any earlier attempt's preset. A plain pod is taken to be submitted like its last run."""
    if owner := application_of_pod(pod.metadata.labels):
        submitted = state.applications.as_submitted(owner[0], pod.metadata.namespace, owner[1])
        # The Spark operator may have a default batch scheduler.
        return replace(submitted, scheduler=submitted.scheduler or pod.spec.scheduler_name) if submitted else None
    if not pod.is_cluster_mode_driver:
        return None
    application = replace(cluster_mode_application(pod), preset=None)
    if not ((profile := state.profile(application)) and profile.status.submitted_conf):
        return application
    assumed = with_spark_conf(application, profile.status.submitted_conf, {})
    return assumed if _matches_pod(assumed, pod, profile.status.tuning) else application


def _matches_pod(assumed: Application, pod: SparkPod, tuning: TuningDigest | None) -> bool:
    """Whether what the pod shows, its program and its memory, is as in the job's last run."""
    conf, memory = assumed.manifest_conf, quantity(pod.container.resources.requests, "memory") / MIB
    if isinstance(assumed.sizing, str) or (tuning and not is_same_program(tuning.program, conf.program)):
        return False
    return math.isclose(memory, driver_memory(conf), abs_tol=2)


def _conf_patch(pod: SparkPod, settings: Mapping[str, str]) -> Patch:
    args = pod.container.args
    options = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    start = args.index("driver") + 1
    return [_replacement(pod, ("args",), [*args[:start], *options, *args[start:]])]


def _memory_patch(pod: SparkPod, application: Application, edited: Application) -> Patch:
    """Follows a change in the driver's own memory, for which spark-submit has already sized the pod."""
    if not any(name.startswith("spark.driver.") for name in (edited.preset.settings if edited.preset else ())):
        return []
    needed = driver_memory(edited.manifest_conf)
    growth, resources = needed - driver_memory(application.manifest_conf), {}
    for kind, amounts in (("requests", pod.container.resources.requests), ("limits", pod.container.resources.limits)):
        if "memory" in amounts:
            size = max(round(quantity(amounts, "memory") / MIB) + growth, needed)
            resources[kind] = f"{size}Mi"
    return [_replacement(pod, ("resources", kind, "memory"), size) for kind, size in resources.items()]


def _replacement(pod: SparkPod, path: tuple[str, ...], value: object) -> dict[str, Any]:
    index = pod.spec.containers.index(pod.container)
    return {"op": "replace", "path": json_pointer("spec", "containers", str(index), *path), "value": value}
