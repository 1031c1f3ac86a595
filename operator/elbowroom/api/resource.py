"""What our three kinds share: metadata and conditions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, model_validator

from elbowroom.api.names import Kind
from elbowroom.api.schema import Schema
from elbowroom.text import printable

LONGEST_MESSAGE = 400


class Metadata(Schema):
    model_config = ConfigDict(extra="allow")  # So that a write keeps others' annotations and finalizers.

    name: str
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _without_managed_fields(self) -> "Metadata":
        """They would be most of a cached object, and the API server keeps them where a write leaves them out."""
        (self.model_extra or {}).pop("managedFields", None)
        return self


class Resource(Schema):
    KIND: ClassVar[Kind]

    metadata: Metadata

    def manifest(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", exclude_none=True)
        return {"apiVersion": self.KIND.api_version, "kind": self.KIND.kind} | fields


class Condition(Schema):
    """One aspect of the object's state."""

    type: str
    """Which aspect."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word for programs."""
    message: str
    """Why, for people."""
    last_transition_time: datetime
    """When the status last flipped."""
    observed_generation: int | None = None
    """The generation of the object that this is about."""


def moment(seconds: float) -> datetime:
    """As Kubernetes keeps times: UTC, in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)


def with_condition(
    conditions: Sequence[Condition],
    type_: str,
    holds: bool | None,
    reason: str,
    message: str,
    now: float,
    generation: int | None = None,
) -> list[Condition]:
    """The transition time moves only on a flip, so setting a condition again changes nothing."""
    status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
    by_type = {condition.type: condition for condition in conditions}
    before = by_type.get(type_)
    by_type[type_] = Condition(
        type=type_,
        status=status,
        reason=reason,
        message=printable(message, LONGEST_MESSAGE),
        last_transition_time=before.last_transition_time if before and before.status == status else moment(now),
        observed_generation=generation,
    )
    return list(by_type.values())
