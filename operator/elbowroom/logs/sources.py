"""From a location to the file or folder there. Each kind of store is imported only when it is named."""

from collections.abc import Sequence

from elbowroom.logs.disk import DiskNode
from elbowroom.logs.failures import LogError, blaming
from elbowroom.logs.location import Location
from elbowroom.logs.node import Node


def node_at(place: Location, allowed: Sequence[str] | None) -> Node:
    with blaming(str(place)):
        if place.scheme == "file":
            return DiskNode.at(place.path, allowed)
        raise LogError(str(place), "this kind of location is not supported")


def children_of(folder: Node, prefix: str = "") -> Sequence[Node]:
    with blaming(folder.location):
        return folder.children(prefix)
