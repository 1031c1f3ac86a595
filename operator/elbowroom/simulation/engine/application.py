"""Presents a recorded run as the application that Elbowroom's decisions expect, under the scenario's policy."""

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.applications.application import Application, ApplicationState, Suspension, UserAnnotations
from elbowroom.api.conf.parameters import ManifestConf
from elbowroom.api.core import SchedulingConstraints
from elbowroom.api.node_load import Bottleneck
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.api.runtime_model import RuntimeEstimate
from elbowroom.scheduling.admission.presets import adds_decommissioning
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.scheduling.placement.rollout import RolloutDecision, decide_rollout
from elbowroom.scheduling.placement.snapshot import Workload
from elbowroom.simulation.engine.cluster import pool_label
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.trace import Trace


class ReplayedApplication(Struct, kw_only=True):
    """The arguments that the `scheduling` package needs for one run."""

    application: Application
    policy: SparkPolicy
    rollout: RolloutDecision
    workload: Workload
    estimate: RuntimeEstimate | None

    def submit(self, now: float) -> None:
        running = ApplicationState.RUNNING
        self.application = replace(self.application, submitted=now, suspension=Suspension(), state=running)

    def record_contention(self, resource: Bottleneck) -> None:
        """Annotates the application as the controller does, so that a replacement is steered away from contention."""
        profile = self.workload.profile
        self.application = replace(self.application, annotations={names.CONTENDED_RESOURCES: resource})
        profile = replace(profile, needs=profile.needs | {resource}, slowed_by=profile.slowed_by | {resource})
        self.workload = replace(self.workload, profile=profile)


def replayed_application(trace: Trace, scenario: SimulationScenario) -> ReplayedApplication:
    environment = trace.environment
    policy = DEFAULT_POLICY if environment.is_ignored else scenario.policy_for(trace)
    policy = policy.for_plain_pods if environment.is_plain_pod else policy
    is_added = adds_decommissioning(policy.spec, ManifestConf()) and not environment.is_plain_pod
    decommissions = {"migrates_shuffle": True, "migrates_cache": True} if is_added else {}
    application = Application(
        kind=names.POD if environment.is_plain_pod else names.KUBEFLOW_APPLICATION,
        namespace=trace.namespace,
        name=trace.application,
        uid=trace.uid,
        resource_version="",
        labels=environment.labels,
        annotations={},
        job=trace.job,
        user_annotations=UserAnnotations(
            input_size=trace.input_size, deadline_seconds=environment.deadline_seconds, ignore=environment.is_ignored
        ),
        sizing=environment.sizing,
        constraints=SchedulingConstraints(node_selector={pool_label(environment.pool): ""}),
        event_log_directory=None,
        ui_port=None,
        resilience=replace(environment.resilience, **decommissions),
        scheduler="" if scenario.scheduler else environment.scheduler,
        suspension=Suspension(hold_blocker=environment.hold_obstacle),
        state=ApplicationState.WAITING,
        submission="",
        spark_id="",
        driver_pod="",
        created=environment.submitted - environment.held_seconds,
        submitted=None,
        ended=None,
        is_resuming=False,
        has_executors=False,
    )
    rollout = decide_rollout(application, policy, is_paused=False)
    low, seconds, high = trace.predicted or (0, 0, 0)
    return ReplayedApplication(
        application=application,
        policy=policy,
        rollout=rollout,
        workload=Workload(
            sizing=environment.sizing,
            constraints=application.constraints,
            profile=environment.profile or ResourceProfile(),
            is_steered=rollout.is_steered,
        ),
        estimate=RuntimeEstimate(seconds=seconds, low=low, high=high) if trace.predicted else None,
    )
