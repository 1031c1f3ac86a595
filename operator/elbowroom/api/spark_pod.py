"""The view of a driver or executor pod. It has more fields than the one in `core`, which every pod is cached as."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import field

from elbowroom.api import names
from elbowroom.api.core import Container, MetadataView, SchedulingConstraints, View, spark_container


class _EnvVar(View):
    name: str
    value: str = ""


class _SparkContainer(Container):
    image: str = ""
    env: list[_EnvVar] = []

    @property
    def environment(self) -> dict[str, str]:
        return {variable.name: variable.value for variable in self.env}


class _Owner(View):
    uid: str
    kind: str = ""
    name: str = ""


class SparkPodMetadata(MetadataView):
    annotations: dict[str, str] = {}
    creation_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    owner_references: list[_Owner] = []

    @property
    def deletion_requested(self) -> float | None:
        """When the pod was deleted. Its deletion timestamp is the end of the grace period."""
        deadline = self.deletion_timestamp
        return deadline.timestamp() - self.deletion_grace_period_seconds if deadline else None


class _Spec(SchedulingConstraints):
    containers: list[_SparkContainer] = []
    node_name: str = ""
    scheduler_name: str = ""


class Explained(View):
    """A status that has a reason and a message."""

    reason: str = ""
    message: str = ""


class _Condition(Explained):
    type: str = ""
    status: str = ""
    last_transition_time: datetime | None = None


class _StateDetail(Explained):
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _ContainerState(View):
    waiting: _StateDetail | None = None
    running: _StateDetail | None = None
    terminated: _StateDetail | None = None


class _ContainerStatus(View):
    name: str
    state: _ContainerState = field(default_factory=_ContainerState)


class SparkPodStatus(Explained):
    phase: str = ""
    conditions: list[_Condition] = []
    init_container_statuses: list[_ContainerStatus] = []
    container_statuses: list[_ContainerStatus] = []

    @property
    def is_terminated(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class SparkPod(View):
    """A driver or an executor."""

    metadata: SparkPodMetadata
    spec: _Spec
    status: SparkPodStatus = field(default_factory=SparkPodStatus)

    @property
    def container(self) -> _SparkContainer:
        return spark_container(self.spec.containers)

    @property
    def container_state(self) -> _ContainerState:
        name = self.container.name
        return next((each.state for each in self.status.container_statuses if each.name == name), _ContainerState())

    @property
    def spark_id(self) -> str:
        return self.metadata.labels.get(names.SPARK_APPLICATION_ID, "")

    @property
    def owner(self) -> _Owner | None:
        return next((owner for owner in self.metadata.owner_references if owner.kind == "Pod"), None)

    @property
    def is_cluster_mode_driver(self) -> bool:
        """Whether spark-submit created it. Anyone who may label pods can forge the label, but not the environment."""
        is_labelled = self.metadata.labels.get(names.SPARK_ROLE) == "driver" and self.spark_id
        return bool(is_labelled) and self.container.environment.get("SPARK_APPLICATION_ID") == self.spark_id


def read_pod(body: Mapping[str, Any]) -> SparkPod:
    return msgspec.convert(body, SparkPod)
