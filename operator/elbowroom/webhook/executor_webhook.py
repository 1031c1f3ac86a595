"""Admission of executor pods: steers them away from contended nodes, and right-sizes them. It never denies a pod."""

import msgspec

from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.driver_pod import client_mode_application, with_executor_size
from elbowroom.api.core import Labels, Node, Pod, PodMetadata, PodSpec
from elbowroom.api.spark_pod import read_pod
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.json_patch import add_patch
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.placement.steering import executor_patch
from elbowroom.scheduling.right_sizing import lowered_request, request_patch
from elbowroom.units import format_cores
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse


def review_executor(
    request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float
) -> AdmissionResponse:
    pod = request.object
    labels = pod["metadata"].get("labels") or {}
    application = _application(request, labels, state) if labels.get(names.SPARK_ROLE) == "executor" else None
    if not application or application.user_annotations.ignore or state.unsynced():
        return AdmissionResponse()
    loads = state.loads(now)  # None while the controller is down, when the nodes' pressure labels are stale.
    if loads is None or not assessor.rollout(application, pod["spec"].get("schedulerName", "")).is_steered:
        return AdmissionResponse()
    if pod.get("kind") == names.SPARK_DIAGNOSIS.kind:  # The evictor's dry run: see `would_steer_replacement`.
        return AdmissionResponse(add_patch(pod, ("metadata", "labels", names.WOULD_STEER), "true"))

    def spec() -> PodSpec:
        return msgspec.convert(pod["spec"], PodSpec)

    def nodes_that_fit() -> list[Node]:
        decoded = Pod(PodMetadata(), spec())
        fits = feasible_nodes(state.nodes.values(), loads, decoded.spec, decoded.cpu_request, decoded.memory_request)
        return [node for fit in fits if (node := state.nodes.get(fit.node))]

    patch = executor_patch(
        pod,
        application,
        assessor.resource_profile(application),
        state.policy(application).spec.placement,
        is_autoscaled=lambda: assessor.node_table().is_autoscaled(spec()),
        feasible_nodes=nodes_that_fit,
    )
    if state.policy(application).spec.right_sizing.enabled:
        decision, ranges = assessor.right_sizing(application, now), state.limit_ranges_of(request.namespace)
        if decision.is_applied and (
            cores := lowered_request(spec(), labels, application, decision.request or 0, ranges)
        ):
            audit = {"right-size": f"CPU request: {format_cores(cores)}"}
            return AdmissionResponse(patch + request_patch(pod, spec(), cores), audit=audit)
    return AdmissionResponse(patch)


def _application(request: AdmissionRequest, labels: Labels, state: ClusterState) -> Application | None:
    application = state.applications.of_pod(request.namespace, labels)
    if application_of_pod(labels) or request.object.get("kind") == names.SPARK_DIAGNOSIS.kind:
        return application
    executor = read_pod(request.object)
    executor.metadata.namespace = request.namespace
    application = application or client_mode_application(executor)
    return application and with_executor_size(application, executor)
