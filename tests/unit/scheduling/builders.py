"""Builders that several scheduling tests share."""

from elbowroom.api.profile import ProfileDigest
from elbowroom.scheduling.contention import resource_profile_of
from tests.builders import application


def profile(slowed_by=(), cpu=1.0, disk=0, network=0):
    demand = {"cpuCores": cpu, "diskBytesPerSecond": disk, "networkBytesPerSecond": network}
    status = {"demand": demand, "slowedBy": dict.fromkeys(slowed_by, 1)}
    return resource_profile_of(
        application(), ProfileDigest.model_validate({"metadata": {"name": "etl"}, "status": status})
    )
