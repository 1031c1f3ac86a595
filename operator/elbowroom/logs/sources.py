"""From a location to the file or folder there."""

from collections.abc import Sequence

from elbowroom.logs.bucket import BucketNode
from elbowroom.logs.disk import DiskNode
from elbowroom.logs.failures import blaming
from elbowroom.logs.location import Location
from elbowroom.logs.node import Node


def node_at(place: Location, allowed: Sequence[str] | None) -> Node:
    with blaming(str(place)):
        if place.scheme == "file":
            return DiskNode.at(place.path, allowed)
        return BucketNode.at(place)


def children_of(folder: Node, prefix: str = "") -> Sequence[Node]:
    with blaming(folder.location):
        return folder.children(prefix)
