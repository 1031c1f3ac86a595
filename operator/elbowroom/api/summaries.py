"""As much of a SparkDiagnosis or a SparkProfile as a list of thousands needs."""

from datetime import datetime

from msgspec import field

from elbowroom.api.core import Labels, View
from elbowroom.api.diagnosis import DiagnosisPhase, FindingState


class _Meta(View):
    name: str
    namespace: str
    creation_timestamp: datetime
    labels: Labels = {}


class _Spec(View):
    application: str
    job: str
    input_size: float | None = None
    event_log_directory: str | None = None


class _Estimate(View):
    seconds: float


class _Prediction(View):
    estimate: _Estimate | None = None


class _Risk(View):
    level: str


class FindingSummary(View):
    reason: str
    lost_seconds: float
    fatal: bool = False
    state: str = FindingState.OVER


class ConditionSummary(View):
    """A condition."""

    type: str
    status: str
    reason: str
    message: str


class _Status(View):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    spark_application_id: str | None = None
    prediction: _Prediction = field(default_factory=_Prediction)
    risk: _Risk | None = None
    actual_seconds: float | None = None
    ended: datetime | None = None
    findings: list[FindingSummary] = []
    conditions: list[ConditionSummary] = []


class DiagnosisSummary(View):
    metadata: _Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)

    @property
    def began(self) -> float:
        return self.metadata.creation_timestamp.timestamp()

    @property
    def recency(self) -> tuple[float, float]:
        """Times are in whole seconds. Of two that began together, one that has not ended is the later."""
        return self.began, self.status.ended.timestamp() if self.status.ended else float("inf")

    @property
    def losses(self) -> list[FindingSummary]:
        """A failure cost the whole run, which includes what anything else cost."""
        standing = [one for one in self.status.findings if one.state != FindingState.WITHDRAWN]
        return standing[:1] if standing and standing[0].fatal else standing

    @property
    def lost_seconds(self) -> float:
        return sum(one.lost_seconds for one in self.losses)

    @property
    def cause(self) -> str | None:
        return next((one.reason for one in self.losses), None)

    @property
    def predicted_seconds(self) -> float | None:
        estimate = self.status.prediction.estimate
        return estimate.seconds if estimate else None

    def condition(self, type_: str) -> ConditionSummary | None:
        return next((one for one in self.status.conditions if one.type == type_), None)


class _ProfileSpec(View):
    job: str


class ProfileSummary(View):
    metadata: _Meta
    spec: _ProfileSpec
