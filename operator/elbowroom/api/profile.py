"""SparkProfile: the history of one recurring job."""

from datetime import datetime

from pydantic import Field

from elbowroom.api import names
from elbowroom.api.resource import Resource
from elbowroom.predict.demand import Demand
from elbowroom.predict.history import JobHistory
from elbowroom.predict.model import RuntimeModel
from elbowroom.schema import Schema


class ProfileSpec(Schema):
    job: str = Field(max_length=names.LONGEST_JOB_NAME)
    """The job: its elbowroom.io/job annotation, or its applications' name without what varies from run to run."""


class ProfileStatus(JobHistory):
    updated: datetime | None = None
    """When a run was last added. A profile expires 400 days after that."""


class SparkProfile(Resource):
    """What Elbowroom has learned of one recurring job. Delete it to make Elbowroom forget the job."""

    KIND = names.PROFILE

    spec: ProfileSpec
    """Which job this is."""
    status: ProfileStatus = Field(default_factory=ProfileStatus)
    """A bounded summary of its runs, and the model fitted to them."""


class _ModelOnly(Schema):
    model: RuntimeModel | None = None
    demand: Demand | None = None
    slowed_by: dict[str, int] = Field(default_factory=dict)
    run_count: int = 0
    updated: datetime | None = None


class ProfileDigest(Resource):
    """As much of a SparkProfile as is worth caching."""

    KIND = names.PROFILE

    status: _ModelOnly = _ModelOnly()
