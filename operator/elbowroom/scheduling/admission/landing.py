"""Where the scheduler would probably put an application's executors: on the least requested nodes, in turn."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.api.core import SchedulingConstraints
from elbowroom.scheduling.admission.appetite import Appetite
from elbowroom.scheduling.admission.sharing import Guest, with_guest
from elbowroom.scheduling.placement.pool import Pool

# More add time to an admission, and no news.
MOST_EXECUTORS = 2000
MOST_ARRIVALS = 20


class Tenant(Struct, frozen=True, kw_only=True):
    sizing: ExecutorSizing
    constraints: SchedulingConstraints
    appetite: Appetite
    is_steered: bool = False

    def room(self, pool: Pool) -> NDArray[np.float64]:
        """How many of its executors each node could take."""
        cpu, memory = max(self.sizing.cpu_request, 0.001), max(self.sizing.memory_request, 1)
        most = np.floor(np.minimum(pool.free_cpu / cpu, pool.free_memory / memory) + 1e-6)
        return np.where(pool.nodes.usable(self.constraints), np.maximum(most, 0), 0)

    def guest(self, executors: int) -> Guest:
        return Guest(
            appetite=self.appetite,
            tasks=executors * self.sizing.cores,
            cpu_request=executors * self.sizing.cpu_request,
            memory_request=executors * self.sizing.memory_request,
        )


class Prospect(Struct, frozen=True):
    """The pool once the applications that are arriving have started, and the places of the nodes that each will use."""

    pool: Pool
    taken: list[set[int]] = []


def land(tenant: Tenant, pool: Pool) -> Counter[int]:
    """Executors by their node's place. Those that find no room are left out."""
    sizing, nodes, room = tenant.sizing, pool.nodes, tenant.room(pool)
    wanted, fitting = int(min(sizing.executors, MOST_EXECUTORS, room.sum())), np.flatnonzero(room)
    is_avoided = pool.is_short_of(tenant.appetite.needs if tenant.is_steered else ())

    def requested(at: Any, executors: int) -> Any:
        """Less is better. Of one node, or of many."""
        free_cpu = (pool.free_cpu[at] - executors * sizing.cpu_request) / nodes.cpu[at]
        return -(free_cpu + (pool.free_memory[at] - executors * sizing.memory_request) / nodes.memory[at])

    scores = requested(fitting, 1)
    best = np.lexsort((scores, is_avoided[fitting]))[:wanted]  # No other node can get one.
    queue = list(zip(is_avoided[fitting[best]].tolist(), scores[best].tolist(), fitting[best].tolist(), strict=True))
    placed: Counter[int] = Counter()
    for _ in range(wanted):
        avoided, _, at = heapq.heappop(queue)
        placed[at] += 1
        if placed[at] < room[at]:
            heapq.heappush(queue, (avoided, float(requested(at, placed[at] + 1)), at))
    return placed


def after_arrivals(arriving: Sequence[Tenant], pool: Pool) -> Prospect:
    taken = []
    for tenant in arriving:
        placed = land(tenant, pool)
        pool = pool.with_loads({at: with_guest(pool.loads[at], tenant.guest(count)) for at, count in placed.items()})
        taken.append(set(placed))
    return Prospect(pool, taken)
