"""SparkProfile: the history of one recurring job."""

from datetime import datetime
from functools import lru_cache

import msgspec
from pydantic import Field

from elbowroom.api import names
from elbowroom.api.resource import Resource
from elbowroom.api.schema import Schema
from elbowroom.prediction.demand import Demand
from elbowroom.prediction.history import JobHistory
from elbowroom.prediction.model import RuntimeModel
from elbowroom.tuning.job.offer import Offer
from elbowroom.tuning.job.state import Tuning


class ProfileSpec(Schema):
    job: str = Field(max_length=names.LONGEST_JOB_NAME)
    """The job: its elbowroom.io/job annotation, or its applications' name without what varies from run to run."""


class ProfileStatus(JobHistory):
    updated: datetime | None = None
    """When a run was last added. A profile expires 400 days after that."""
    tuning: Tuning | None = None
    """The settings that it has run with, and the recommendation for its next run."""

    def with_history(self, history: JobHistory) -> "ProfileStatus":
        return self.model_copy(update={name: getattr(history, name) for name in JobHistory.model_fields})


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
    tuning: Offer | None = None


class ProfileDigest(Resource):
    """As much of a SparkProfile as is worth caching."""

    KIND = names.PROFILE

    status: _ModelOnly = _ModelOnly()


class PackedProfile(msgspec.Struct, frozen=True, gc=False):
    """A digest as JSON, which takes a tenth of the memory. Few jobs are running at any one time."""

    namespace: str
    name: str
    updated: datetime | None
    packed: bytes

    @property
    def digest(self) -> ProfileDigest:
        return _unpacked(self.packed)


def pack_profile(body: bytes) -> PackedProfile:
    """Raises ValueError."""
    digest = ProfileDigest.model_validate_json(body)
    metadata, packed = digest.metadata, digest.model_dump_json(include={"metadata": {"name"}, "status": True})
    return PackedProfile(metadata.namespace or "", metadata.name, digest.status.updated, packed.encode())


_unpacked = lru_cache(256)(ProfileDigest.model_validate_json)
