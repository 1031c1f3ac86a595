"""The fields of a SparkDiagnosis that the controller caches. As a model, they would take six times the memory."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from elbowroom.api.diagnosis import Cohort, DiagnosisPhase, Move, Resize
from elbowroom.api.reasons import DiagnosisCondition


class _Fields(Struct, rename="camel", gc=False):
    pass


class _Metadata(_Fields):
    name: str
    namespace: str | None = None


class _Spec(_Fields):
    application: str
    job: str = ""


class _Estimate(_Fields):
    seconds: float


class _Prediction(_Fields):
    estimate: _Estimate | None = None


class _Condition(_Fields):
    type: str = ""
    reason: str = ""


class _Summary(_Fields):
    cause: str | None = None


class _Status(_Fields):
    phase: DiagnosisPhase = DiagnosisPhase.PENDING
    policy: str | None = None
    cohort: Cohort | None = None
    policy_generation: int | None = None
    prediction: _Prediction | None = None
    actual_seconds: float | None = None
    ended: datetime | None = None
    resizes: tuple[Resize, ...] = ()
    moves: tuple[Move, ...] = ()
    conditions: tuple[_Condition, ...] = ()  # Only EventLog is kept.
    summary: _Summary | None = None

    def __post_init__(self) -> None:
        self.conditions = tuple(each for each in self.conditions if each.type == DiagnosisCondition.EVENT_LOG)

    @property
    def event_log(self) -> str:
        return self.conditions[0].reason if self.conditions else ""

    @property
    def cause(self) -> str | None:
        return self.summary.cause if self.summary else None


class DiagnosisDigest(_Fields):
    metadata: _Metadata
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


def _validate(model: Any, fields: object) -> object:
    return model.model_validate(fields)


decode_digest = msgspec.json.Decoder(DiagnosisDigest, dec_hook=_validate).decode
