"""A recorded run in the form that Elbowroom's decisions take, under the scenario's policy."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.finding import CONTENDED_RESOURCE, Reason
from elbowroom.api import names
from elbowroom.api.applications.application import Application, ApplicationState, Suspension, UserAnnotations
from elbowroom.api.core import SchedulingConstraints
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.admission.mutation import settings_to_add
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.json_patch import Patch
from elbowroom.scheduling.placement.rollout import RolloutDecision, decide_rollout
from elbowroom.scheduling.placement.snapshot import Workload
from elbowroom.simulation.engine.cluster import pool_label
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.trace import Trace


class ReplayedApplication(Struct, kw_only=True):
    application: Application
    policy: SparkPolicy
    rollout: RolloutDecision
    tenant: Workload
    estimate: RuntimeEstimate | None

    def submit(self, now: float) -> None:
        self.application = replace(
            self.application, submitted=now, suspension=Suspension(), state=ApplicationState.RUNNING
        )

    def note_contention(self, reason: Reason) -> None:
        """As the controller does in the application's annotation, from which a replacement is steered."""
        lack, appetite = frozenset([CONTENDED_RESOURCE[reason]]), self.tenant.profile
        self.application = replace(
            self.application, annotations={names.CONTENDED_RESOURCES: CONTENDED_RESOURCE[reason]}
        )
        appetite = replace(appetite, needs=appetite.needs | lack, slowed_by=appetite.slowed_by | lack)
        self.tenant = replace(self.tenant, profile=appetite)


def replayed_application(trace: Trace, scenario: SimulationScenario) -> ReplayedApplication:
    seen = trace.environment
    policy = DEFAULT_POLICY if seen.is_ignored else scenario.policy_for(trace)
    decommissions = {"migrates_shuffle": True, "migrates_cache": True} if settings_to_add({}, policy.spec) else {}
    application = Application(
        kind=names.KUBEFLOW_APPLICATION,
        namespace=trace.namespace,
        name=trace.application,
        uid=trace.uid,
        resource_version="",
        labels=seen.labels,
        annotations={},
        job=trace.job,
        user_annotations=UserAnnotations(
            input_size=trace.input_size, deadline_seconds=seen.deadline_seconds, ignore=seen.is_ignored
        ),
        sizing=seen.sizing,
        constraints=SchedulingConstraints(node_selector={pool_label(seen.pool): ""}),
        event_log_directory=None,
        ui_port=None,
        resilience=replace(seen.resilience, **decommissions),
        scheduler="" if scenario.scheduler else seen.scheduler,
        suspension=Suspension(hold_blocker=seen.hold_obstacle),
        state=ApplicationState.WAITING,
        submission="",
        spark_id="",
        driver_pod="",
        created=seen.submitted - seen.held_seconds,
        submitted=None,
        ended=None,
        is_resuming=False,
        has_executors=False,
    )
    standing = decide_rollout(application, policy, is_paused=False)
    low, seconds, high = trace.predicted or (0, 0, 0)
    return ReplayedApplication(
        application=application,
        policy=policy,
        rollout=standing,
        tenant=Workload(
            sizing=seen.sizing,
            constraints=application.constraints,
            profile=seen.profile or ResourceProfile(),
            is_steered=standing.is_steered,
        ),
        estimate=RuntimeEstimate(seconds=seconds, low=low, high=high) if trace.predicted else None,
    )


def executor_pod(number: int) -> dict[str, Any]:
    return {"metadata": {"labels": {names.SPARK_EXECUTOR_ID: str(number)}}, "spec": {}}


def apply_patch(pod: dict[str, Any], patch: Patch) -> None:
    """Of additions, which are all that an executor pod gets."""
    for operation in patch:
        *parents, last = (step.replace("~1", "/").replace("~0", "~") for step in operation["path"].split("/")[1:])
        target = pod
        for parent in parents:
            target = target[parent]
        target[last] = operation["value"]
