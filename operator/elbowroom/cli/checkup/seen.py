"""What was seen of an installation, and the result of a check on it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from elbowroom.api.core import MetadataView, View
from elbowroom.api.node_load import Heartbeat, PublishedLoad
from elbowroom.api.policy import SparkPolicy
from elbowroom.api.summaries import DiagnosisSummary
from elbowroom.kube.webhook_config import WebhookConfiguration


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Result(Struct, frozen=True):
    status: Status
    message: str
    advice: str | None = None


class Unseen(Struct, frozen=True):
    """In place of what the API server would not show."""

    why: str

    @property
    def result(self) -> Result:
        return Result(Status.UNKNOWN, self.why)


class _Container(View):
    image: str = ""
    args: tuple[str, ...] = ()


class _PodSpec(View):
    containers: list[_Container]


class _Template(View):
    spec: _PodSpec


class _DeploymentSpec(View):
    template: _Template
    replicas: int = 1


class _DeploymentStatus(View):
    ready_replicas: int = 0


class Deployment(View):
    metadata: MetadataView
    spec: _DeploymentSpec
    status: _DeploymentStatus = field(default_factory=_DeploymentStatus)

    @property
    def container(self) -> _Container:
        return self.spec.template.spec.containers[0]

    @property
    def readiness(self) -> str:
        return f"{self.status.ready_replicas} of {self.spec.replicas} pods ready"


class Probe(Struct, frozen=True):
    """A dry run of an application's creation."""

    namespace: str
    is_answered: bool


class Seen(Struct, frozen=True, kw_only=True):
    """None is for what does not exist."""

    now: float
    namespace: str  # Elbowroom's own.
    served: dict[str, list[str] | Unseen]  # By API version: its resources.
    definitions: dict[str, dict[str, Any] | Unseen | None]  # CRDs, by name.
    controller: Deployment | Unseen | None
    webhook: Deployment | Unseen | None
    spark_operators: list[Deployment] | Unseen
    hooks: dict[str, WebhookConfiguration | Unseen | None]
    probe: Probe | Unseen
    is_paused: bool | Unseen
    heartbeat: Heartbeat | Unseen | None
    load: PublishedLoad | Unseen | None
    policies: list[SparkPolicy] | Unseen
    diagnoses: list[DiagnosisSummary] | Unseen

    def logs_command(self, component: str) -> str:
        return f"`kubectl -n {self.namespace} logs deployment/elbowroom-{component}`"
