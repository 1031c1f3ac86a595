"""From a location to the file or folder there."""

from collections.abc import Sequence

from elbowroom.spark.eventlog.bucket import BucketNode
from elbowroom.spark.eventlog.disk import LocalPath
from elbowroom.spark.eventlog.failures import errors_at
from elbowroom.spark.eventlog.location import Location
from elbowroom.spark.eventlog.node import StorePath


def node_at(place: Location, allowed: Sequence[str] | None) -> StorePath:
    with errors_at(str(place)):
        if place.scheme == "file":
            return LocalPath.at(place.path, allowed)
        return BucketNode.at(place)


def children_of(folder: StorePath, prefix: str = "") -> Sequence[StorePath]:
    with errors_at(folder.location):
        return folder.children(prefix)
