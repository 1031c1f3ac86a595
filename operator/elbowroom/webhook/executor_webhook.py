"""Admission of executor pods: steers them away from contended nodes, and right-sizes them. It never denies a pod."""

import msgspec

from elbowroom.api import names
from elbowroom.api.applications.adapters import application_of_pod
from elbowroom.api.core import Node, Pod, PodMetadata, PodSpec
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.assessor import Assessor
from elbowroom.scheduling.json_patch import add_patch
from elbowroom.scheduling.placement.node_fit import feasible_nodes
from elbowroom.scheduling.placement.steering import executor_patch
from elbowroom.scheduling.right_sizing import lowered_request, request_patch
from elbowroom.webhook.review import AdmissionRequest, AdmissionResponse


def review_executor(
    request: AdmissionRequest, state: ClusterState, assessor: Assessor, now: float
) -> AdmissionResponse:
    pod = request.object
    labels = pod["metadata"].get("labels") or {}
    owner = application_of_pod(labels)
    application = state.applications.get(owner[0], request.namespace, owner[1]) if owner else None
    is_executor = labels.get(names.SPARK_ROLE) == "executor"
    if not (is_executor and application) or application.user_annotations.ignore or state.unsynced():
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
            patch += request_patch(pod, spec(), cores)
    return AdmissionResponse(patch)
