"""What our three kinds share: metadata and conditions."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from elbowroom.api.core import matches_requirement
from elbowroom.api.names import ResourceKind
from elbowroom.text import printable


class Schema(BaseModel):
    """Fields are camelCase on the wire, and their docstrings become `kubectl explain` text."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        frozen=True,
    )


MAX_MESSAGE_LENGTH = 400


class ObjectMeta(Schema):
    model_config = ConfigDict(extra="allow")  # So that a write keeps others' annotations and finalizers.

    name: str
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _without_managed_fields(self) -> "ObjectMeta":
        """They would be most of a cached object, and the API server keeps them where a write leaves them out."""
        (self.model_extra or {}).pop("managedFields", None)
        return self


class CustomResource(Schema):
    KIND: ClassVar[ResourceKind]

    metadata: ObjectMeta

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


def kubernetes_time(seconds: float) -> datetime:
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
        message=printable(message, MAX_MESSAGE_LENGTH),
        last_transition_time=before.last_transition_time
        if before and before.status == status
        else kubernetes_time(now),
        observed_generation=generation,
    )
    return list(by_type.values())


LabelKey = Annotated[str, Field(max_length=317, pattern=r"^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$")]
LabelValue = Annotated[str, Field(max_length=63, pattern=r"^([A-Za-z0-9][-A-Za-z0-9_.]*)?$")]


class LabelSelectorRequirement(Schema):
    """A test of one label."""

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                    "message": "In and NotIn need values; Exists and DoesNotExist take none",
                    "fieldPath": ".values",
                }
            ]
        }
    )

    key: LabelKey
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is tested."""
    values: list[LabelValue] = Field(default_factory=list, max_length=256)
    """For In and NotIn."""


class LabelSelector(Schema):
    """Matches what passes all of its tests. An empty selector matches everything."""

    match_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=64)
    """Labels that must have these values."""
    match_expressions: list[LabelSelectorRequirement] = Field(default_factory=list, max_length=64)
    """Further tests."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            matches_requirement(labels, test.key, test.operator, test.values) for test in self.match_expressions
        )
