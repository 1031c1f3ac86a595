"""Where the scheduler would probably put an application's executors: on the least requested nodes, in turn."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from elbowroom.api.load import NodeLoad
from elbowroom.api.objects import Constraints, Node
from elbowroom.place.appetite import Appetite
from elbowroom.place.fit import Room, rooms
from elbowroom.place.sharing import Guest, with_guest
from elbowroom.spark.settings import Sizing
from elbowroom.units import parse_quantity

MOST_EXECUTORS = 2000  # More add time to an admission, and no news.


class Tenant(Struct, frozen=True, kw_only=True):
    sizing: Sizing
    constraints: Constraints
    appetite: Appetite
    is_steered: bool = False

    def rooms(self, nodes: Sequence[Node], loads: Mapping[str, NodeLoad]) -> list[Room]:
        return rooms(nodes, loads, self.constraints, self.sizing.cpu_request, self.sizing.memory_request)

    def guest(self, executors: int) -> Guest:
        return Guest(
            appetite=self.appetite,
            tasks=executors * self.sizing.cores,
            cpu_request=executors * self.sizing.cpu_request,
            memory_request=executors * self.sizing.memory_request,
        )


def land(tenant: Tenant, fitting: Sequence[Room], nodes: Sequence[Node], loads: Mapping[str, NodeLoad]) -> Counter[str]:
    """Executors by node. Those that find no room are left out."""
    placed: Counter[str] = Counter()
    allocatable = {node.metadata.name: node.status.allocatable for node in nodes}

    def rank(room: Room) -> tuple[bool, float, str]:
        load, whole, guest = loads[room.node], allocatable[room.node], tenant.guest(placed[room.node] + 1)
        free = (load.free_cpu - guest.cpu_request) / max(parse_quantity(whole.cpu), 0.001)
        free += (load.free_memory - guest.memory_request) / max(parse_quantity(whole.memory), 1)
        return tenant.is_steered and bool(load.short_of & tenant.appetite.needs), -free, room.node

    by_node, queue = {room.node: room for room in fitting}, sorted(map(rank, fitting))
    for _ in range(min(tenant.sizing.executors, MOST_EXECUTORS, sum(room.executors for room in fitting))):
        room = by_node[heapq.heappop(queue)[-1]]
        placed[room.node] += 1
        if placed[room.node] < room.executors:
            heapq.heappush(queue, rank(room))
    return placed


def after_arrivals(
    arriving: Sequence[Tenant], nodes: Sequence[Node], loads: Mapping[str, NodeLoad]
) -> tuple[dict[str, NodeLoad], list[set[str]]]:
    """The loads once these have started, and the nodes that each will use."""
    later, used = dict(loads), []
    for tenant in arriving:
        placed = land(tenant, tenant.rooms(nodes, later), nodes, later)
        later |= {node: with_guest(later[node], tenant.guest(executors)) for node, executors in placed.items()}
        used.append(set(placed))
    return later, used
