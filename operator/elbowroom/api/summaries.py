"""Slim views of SparkDiagnoses and SparkProfiles, for commands that list thousands of them."""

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
    type: str
    status: str
    reason: str
    message: str


class SavingsSummary(View):
    saved_core_seconds: float = 0
    savable_core_seconds: float = 0


class _Status(View):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    spark_application_id: str | None = None
    prediction: _Prediction = field(default_factory=_Prediction)
    risk: _Risk | None = None
    actual_seconds: float | None = None
    ended: datetime | None = None
    findings: list[FindingSummary] = []
    conditions: list[ConditionSummary] = []
    savings: SavingsSummary | None = None


class DiagnosisSummary(View):
    metadata: _Meta
    spec: _Spec
    status: _Status = field(default_factory=_Status)

    @property
    def began(self) -> float:
        return self.metadata.creation_timestamp.timestamp()

    @property
    def recency(self) -> tuple[float, float]:
        """A sort key by start and then by end. Of two that began in the same second, an unfinished one is later."""
        return self.began, self.status.ended.timestamp() if self.status.ended else float("inf")

    @property
    def losses(self) -> list[FindingSummary]:
        """The findings that count towards lost time. A fatal finding costs the whole run, so it is the only one."""
        findings = [finding for finding in self.status.findings if finding.state != FindingState.WITHDRAWN]
        return findings[:1] if findings and findings[0].fatal else findings

    @property
    def lost_seconds(self) -> float:
        return sum(finding.lost_seconds for finding in self.losses)

    @property
    def cause(self) -> str | None:
        return next((finding.reason for finding in self.losses), None)

    @property
    def predicted_seconds(self) -> float | None:
        estimate = self.status.prediction.estimate
        return estimate.seconds if estimate else None

    def condition(self, type_: str) -> ConditionSummary | None:
        return next((condition for condition in self.status.conditions if condition.type == type_), None)


class _ProfileSpec(View):
    job: str


class ProfileSummary(View):
    metadata: _Meta
    spec: _ProfileSpec
