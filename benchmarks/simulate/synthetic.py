"""Synthetic clusters and traces. Their task times come from a formula that is independent of the simulator."""

import heapq
import math
from collections.abc import Sequence
from random import Random

from msgspec import Struct

from elbowroom.api.conf.properties import ExecutorSizing
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.simulation.trace import (
    BackgroundSample,
    DriverPlacement,
    ExecutorPlacement,
    NodeCapacity,
    RecordedNode,
    RunEnvironment,
    Trace,
    TracedExecutor,
    TracedStage,
)

MACHINE = NodeCapacity(cpu=16, allocatable_cpu=16, allocatable_memory=64 * 2**30)
EPOCH = 1_800_000_000
_CORES = 4
_RESOURCE_PROFILE = ResourceProfile(cpu=0.9)
_CPU_REQUEST = 2
_SAMPLED_NODES = 8
_START, _FIRST_STAGE = 10, 20


class SyntheticNode(Struct, frozen=True):
    name: str
    bursting_requests: int  # Percent of the node. 0 on an idle one.
    requests: int

    @property
    def slowdown(self) -> float:
        """The slowdown of tasks here.

        It is steeper than admission's model, and has a step that no feature describes.
        """
        share = _CPU_REQUEST / (_CPU_REQUEST + self.bursting_requests * MACHINE.cpu / 100)
        return math.pow(max(_CORES / (share * MACHINE.cpu), 1), 1.3) * (1.15 if self.bursting_requests else 1)

    def seen(self) -> RecordedNode:
        cpu = 100 if self.bursting_requests else 10
        row = BackgroundSample(
            -30, cpu, 100 * bool(self.bursting_requests), self.bursting_requests, self.requests, 10, 20
        )
        return RecordedNode(name=self.name, machine=MACHINE, background=[row])


def synthetic_nodes(number: int, random: Random) -> list[SyntheticNode]:
    """Returns nodes of which a quarter have a bursting neighbour, yet look to the scheduler like the emptier ones."""
    bursting_requests = [random.randint(50, 70) if index % 4 == 0 else 0 for index in range(number)]
    return [
        SyntheticNode(f"node-{index}", bursting, bursting or random.randint(55, 72))
        for index, bursting in enumerate(bursting_requests)
    ]


def synthetic_trace(
    number: int, job: int, arrival: float, hosts: Sequence[SyntheticNode], cluster: Sequence[SyntheticNode], policy: str
) -> Trace:
    """Returns a run with one executor on each of `hosts`, and 100 tasks for each.

    Its work depends only on its number and job.
    """
    work, usual = Random(number), Random(job).choices(range(4, 16), k=4)
    stages, now = [], float(_FIRST_STAGE)
    for stage, seconds in enumerate(usual):
        slots, tasks = [(now, index) for _ in range(_CORES) for index in range(len(hosts))], []
        heapq.heapify(slots)
        for _ in range(25 * len(hosts)):
            free, index = slots[0]
            tasks.append((index, free, round(seconds * work.lognormvariate(0, 0.25) * hosts[index].slowdown, 3)))
            heapq.heapreplace(slots, (round(free + tasks[-1][2], 3), index))
        executors, launched, times = map(list, zip(*tasks, strict=True))
        stages.append(
            TracedStage(
                id=stage,
                kind=str(stage),
                task_count=len(tasks),
                submitted=now,
                completed=max(slots)[0],
                parents=(stage - 1,) * bool(stage),
                shuffle_write_bytes=10**6 * len(tasks),
                executors=executors,
                indices=list(range(len(tasks))),
                launched=launched,
                seconds=times,
                succeeded=[True] * len(tasks),
            )
        )
        now = max(slots)[0] + 1
    nodes = list(dict.fromkeys([*hosts, *work.sample(cluster, _SAMPLED_NODES)]))
    ids = [str(index + 1) for index in range(len(hosts))]
    seen = RunEnvironment(
        submitted=EPOCH + arrival,
        until=int(now) + 5,
        is_steered=policy != "default",
        deadline_seconds=11 * sum(usual),
        sizing=ExecutorSizing(executors=len(hosts), cores=_CORES, cpu_request=_CPU_REQUEST, memory_request=8 * 2**30),
        profile=_RESOURCE_PROFILE,
        usable_nodes=len(cluster),
        driver=DriverPlacement(node=0),
        executors=[
            ExecutorPlacement(name, nodes.index(node), 5, 5, policy == "random")
            for name, node in zip(ids, hosts, strict=True)
        ],
        nodes=[node.seen() for node in nodes],
    )
    return Trace(
        version=1,
        namespace=f"team-{job % 5}",
        name=f"run-{number}-{policy}",
        application=f"run-{number}",
        uid=str(number),
        job=f"job-{job}",
        predicted=(7 * sum(usual), 8 * sum(usual), 10 * sum(usual)),
        profile=_RESOURCE_PROFILE,
        ended=now,
        environment=seen,
        executors=[TracedExecutor(id=name, added=_START, slots=_CORES) for name in ids],
        stages=stages,
    )


def place_executors(
    cluster: Sequence[SyntheticNode], executors: int, policy: str, random: Random
) -> list[SyntheticNode]:
    """Picks nodes: at random, or the least requested of all nodes (default) or of those with no bursting neighbour."""
    if policy == "random":
        return random.sample(cluster, executors)
    allowed = (node for node in cluster if policy == "default" or not node.bursting_requests)
    return sorted(allowed, key=lambda node: node.requests)[:executors]
