"""Gathers from the caches what the decisions about an application's start need."""

from msgspec.structs import replace

from elbowroom.api.applications.application import Application, ApplicationState
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.decision import Assessment
from elbowroom.scheduling.admission.forecast import forecast_executors, forecast_runtime
from elbowroom.scheduling.admission.risk import NO_LOAD, assess_risk, unknown_risk
from elbowroom.scheduling.placement.node_fit import may_run_on
from elbowroom.scheduling.placement.snapshot import (
    MAX_ARRIVALS,
    MAX_SIMULATED_EXECUTORS,
    ClusterSnapshot,
    ProjectedLoad,
    Workload,
    project_arrivals,
)
from elbowroom.units import parse_duration

MOST_AWAITED = 10  # This bounds the time that an admission takes.


def outlook_of(application: Application, state: ClusterState, now: float) -> Assessment:
    profile = state.profile(application)
    prediction = forecast_runtime(application, profile, state.policy(application.namespace, application.labels).spec)
    if tenant := _tenant(application, state):
        seconds = prediction.estimate.seconds if prediction.estimate else None
        pool = state.pool(now)
        risk = assess_risk(_prospect(application, pool, state, now), tenant, seconds) if pool else NO_LOAD
    else:
        risk = unknown_risk(str(application.sizing))
    return Assessment(prediction=prediction, risk=risk, model=profile.status.model if profile else None)


def expected_wait(application: Application, state: ClusterState, now: float) -> float | None:
    """Until the first application that fills one of its nodes should end, and those held before it have gone."""
    loads = state.loads(now) or {}
    usable = (node.metadata.name for node in state.nodes.values() if may_run_on(node, application.constraints))
    awaited = sorted({name for node in usable if node in loads for name in loads[node].applications})
    ends = []
    for namespace, _, name in (one.partition("/") for one in awaited[:MOST_AWAITED]):
        if (
            (other := state.applications.get(name, namespace))
            and other.state is ApplicationState.RUNNING
            and other.submitted
        ):
            policy = state.policy(namespace, other.labels).spec
            if estimate := forecast_runtime(other, state.profile(other), policy).estimate:
                ends.append(other.submitted + estimate.seconds - now)
    if (soonest := min((end for end in ends if end > 0), default=None)) is None:
        return None
    interval = state.policy(application.namespace, application.labels).spec.admission.release_interval
    ahead = sum(other.suspension.held_until is not None for other in state.applications.values())
    return soonest + ahead * parse_duration(interval)


def _tenant(application: Application, state: ClusterState) -> Workload | None:
    if isinstance(application.sizing, str):
        return None
    profile = state.profile(application)
    executors = forecast_executors(application, profile.status.model if profile else None).usual
    return Workload(
        sizing=replace(application.sizing, executors=executors),
        constraints=application.constraints,
        profile=state.appetite(application),
        is_steered=state.standing(application).is_steered,
    )


def _prospect(application: Application, pool: ClusterSnapshot, state: ClusterState, now: float) -> ProjectedLoad:
    """In a burst, one admission after another meets the same arrivals."""
    own, arriving = (application.namespace, application.name), state.applications.arriving(MAX_ARRIVALS + 1, now)
    others = [one for one in arriving if (one.namespace, one.name) != own][:MAX_ARRIVALS]
    grounds = pool, others, state.policies.changes, state.profiles.changes, state.namespaces.changes, state.is_paused
    return state.prospect.of(grounds, lambda: project_arrivals(_tenants(others, state), pool))


def _tenants(arriving: list[Application], state: ClusterState) -> list[Workload]:
    tenants, executors = [], 0
    for other in arriving:
        if (tenant := _tenant(other, state)) and executors < MAX_SIMULATED_EXECUTORS:
            tenants.append(tenant)
            executors += tenant.sizing.executors
    return tenants
