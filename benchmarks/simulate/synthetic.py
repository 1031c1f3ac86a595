"""Made-up worlds, whose tasks are timed by a law of their own and not by the simulator."""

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
    bursting_requests: int  # Percent of the node. 0 on a calm one.
    requests: int

    @property
    def slowdown(self) -> float:
        """A harsher law than admission's, with a step in it that no feature describes."""
        share = _CPU_REQUEST / (_CPU_REQUEST + self.bursting_requests * MACHINE.cpu / 100)
        return math.pow(max(_CORES / (share * MACHINE.cpu), 1), 1.3) * (1.15 if self.bursting_requests else 1)

    def seen(self) -> RecordedNode:
        cpu = 100 if self.bursting_requests else 10
        row = BackgroundSample(
            -30, cpu, 100 * bool(self.bursting_requests), self.bursting_requests, self.requests, 10, 20
        )
        return RecordedNode(name=self.name, machine=MACHINE, background=[row])


def synthetic_nodes(number: int, random: Random) -> list[SyntheticNode]:
    """A quarter have a hungry neighbour, and look emptier to the scheduler than most others."""
    hungry = [random.randint(50, 70) if at % 4 == 0 else 0 for at in range(number)]
    return [SyntheticNode(f"node-{at}", its, its or random.randint(55, 72)) for at, its in enumerate(hungry)]


def synthetic_trace(
    number: int, job: int, arrival: float, own: Sequence[SyntheticNode], cluster: Sequence[SyntheticNode], policy: str
) -> Trace:
    """With an executor on each of `own`, and 100 tasks for each. A run's work depends on its number alone."""
    work, usual = Random(number), Random(job).choices(range(4, 16), k=4)
    stages, now = [], float(_FIRST_STAGE)
    for stage, seconds in enumerate(usual):
        slots, tasks = [(now, at) for _ in range(_CORES) for at in range(len(own))], []
        heapq.heapify(slots)
        for _ in range(25 * len(own)):
            free, at = slots[0]
            tasks.append((at, free, round(seconds * work.lognormvariate(0, 0.25) * own[at].slowdown, 3)))
            heapq.heapreplace(slots, (round(free + tasks[-1][2], 3), at))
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
    nodes = list(dict.fromkeys([*own, *work.sample(cluster, _SAMPLED_NODES)]))
    ids = [str(at + 1) for at in range(len(own))]
    seen = RunEnvironment(
        submitted=EPOCH + arrival,
        until=int(now) + 5,
        is_steered=policy != "default",
        deadline_seconds=11 * sum(usual),
        sizing=ExecutorSizing(executors=len(own), cores=_CORES, cpu_request=_CPU_REQUEST, memory_request=8 * 2**30),
        profile=_RESOURCE_PROFILE,
        usable_nodes=len(cluster),
        driver=DriverPlacement(node=0),
        executors=[
            ExecutorPlacement(name, nodes.index(node), 5, 5, policy == "random")
            for name, node in zip(ids, own, strict=True)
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
    """On the least requested nodes: all of them, or the calm ones, or any."""
    if policy == "random":
        return random.sample(cluster, executors)
    allowed = (node for node in cluster if policy == "default" or not node.bursting_requests)
    return sorted(allowed, key=lambda node: node.requests)[:executors]
