"""What the custom resources share: the base model, object metadata, conditions and label selectors."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from elbowroom.api.core import matches_requirement
from elbowroom.api.names import ResourceKind
from elbowroom.text import printable

MAX_MESSAGE_LENGTH = 400

LabelKey = Annotated[str, Field(max_length=317, pattern=r"^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$")]
LabelValue = Annotated[str, Field(max_length=63, pattern=r"^([A-Za-z0-9][-A-Za-z0-9_.]*)?$")]


class Schema(BaseModel):
    """The base of every type that is stored in a custom resource.

    Fields are camelCase in JSON, and their docstrings become the descriptions that `kubectl explain` shows.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        frozen=True,
    )


class ObjectMeta(Schema):
    model_config = ConfigDict(extra="allow")  # A write must keep other tools' annotations and finalizers.

    name: str
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _without_managed_fields(self) -> "ObjectMeta":
        """Drops managedFields, which would be most of a cached object. The API server keeps them if they are
        omitted."""
        (self.model_extra or {}).pop("managedFields", None)
        return self


class CustomResource(Schema):
    KIND: ClassVar[ResourceKind]

    metadata: ObjectMeta

    def manifest(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", exclude_none=True)
        return {"apiVersion": self.KIND.api_version, "kind": self.KIND.kind} | fields


class Condition(Schema):
    """One aspect of the object's current state."""

    type: str
    """Name of the condition."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """Machine-readable reason for the status, in CamelCase."""
    message: str
    """Human-readable explanation of the status."""
    last_transition_time: datetime
    """When the status last changed."""
    observed_generation: int | None = None
    """The metadata.generation that the condition was computed for."""


def kubernetes_time(seconds: float) -> datetime:
    """Converts seconds since the epoch to a time as Kubernetes stores it: in UTC and in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)


def with_condition(
    conditions: Sequence[Condition],
    type_: str,
    is_true: bool | None,
    reason: str,
    message: str,
    now: float,
    generation: int | None = None,
) -> list[Condition]:
    """Returns the conditions with one of them set. Its transition time changes only when its status does."""
    status: Literal["True", "False", "Unknown"] = "Unknown" if is_true is None else "True" if is_true else "False"
    by_type = {condition.type: condition for condition in conditions}
    previous = by_type.get(type_)
    since = previous.last_transition_time if previous and previous.status == status else kubernetes_time(now)
    by_type[type_] = Condition(
        type=type_,
        status=status,
        reason=reason,
        message=printable(message, MAX_MESSAGE_LENGTH),
        last_transition_time=since,
        observed_generation=generation,
    )
    return list(by_type.values())


class LabelSelectorRequirement(Schema):
    """A requirement on one label."""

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
    """Key of the label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label's value is compared with values."""
    values: list[LabelValue] = Field(default_factory=list, max_length=256)
    """Values to compare with. Required for In and NotIn, and not allowed otherwise."""


class LabelSelector(Schema):
    """A standard label selector. An object must meet all of its requirements, so an empty one matches everything."""

    match_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=64)
    """Labels that the object must have, with these values."""
    match_expressions: list[LabelSelectorRequirement] = Field(default_factory=list, max_length=64)
    """Requirements that the object's labels must meet."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            matches_requirement(labels, expression.key, expression.operator, expression.values)
            for expression in self.match_expressions
        )
