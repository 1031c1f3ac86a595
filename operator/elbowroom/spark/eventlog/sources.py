"""From a location to the file or folder there."""

from collections.abc import Sequence

from elbowroom.spark.eventlog.bucket import BucketNode
from elbowroom.spark.eventlog.disk import DiskNode
from elbowroom.spark.eventlog.failures import blaming
from elbowroom.spark.eventlog.location import Location
from elbowroom.spark.eventlog.node import Node


def node_at(place: Location, allowed: Sequence[str] | None) -> Node:
    with blaming(str(place)):
        if place.scheme == "file":
            return DiskNode.at(place.path, allowed)
        return BucketNode.at(place)


def children_of(folder: Node, prefix: str = "") -> Sequence[Node]:
    with blaming(folder.location):
        return folder.children(prefix)
