"""Pieces together, from every trace that saw a node, the load of the pods that are not replayed."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.scheduling.thresholds import PRESSURE_ON_UTILIZATION
from elbowroom.simulation.node_model import BackgroundLoad, Consumption
from elbowroom.simulation.replay_plan import ReplayPlan
from elbowroom.simulation.trace import UNMEASURED, BackgroundSample, NodeCapacity, RecordedNode

KUBELET_LAG_SECONDS = 15  # By which its figures for a pod trail what the pod does.
_ROUNDING = 0.02  # Of the node.


class LoadInterval(NamedTuple):
    start: float
    end: float
    load: BackgroundLoad


class NodeTimeline(Struct, frozen=True, kw_only=True):
    name: str
    machine: NodeCapacity
    pools: frozenset[str]
    spells: list[LoadInterval]  # In order, with gaps.
    is_new: bool = False  # It came, or went, while the traces were made.
    is_retired: bool = False


def node_timelines(scripts: Sequence[ReplayPlan]) -> list[NodeTimeline]:
    sightings: dict[str, list[tuple[ReplayPlan, RecordedNode]]] = defaultdict(list)
    replayed: dict[str | None, list[tuple[float, float, float, float]]] = defaultdict(list)
    for script in scripts:
        seen, origin = script.trace.environment, script.origin
        for node in (one for one in seen.nodes if one.machine.cpu and one.machine.allocatable_memory):
            sightings[node.name].append((script, node))
        for stay in script.stays:
            requests = seen.sizing.cpu_request, seen.sizing.memory_request
            replayed[stay.node].append((origin + stay.scheduled, origin + stay.left + seen.grace_seconds, *requests))
        requests = seen.driver.cpu_request, seen.driver.memory_request
        replayed[seen.driver_node].append((origin + seen.driver.waited, origin + seen.until, *requests))
    sites = []
    for name, its in sorted(sightings.items()):
        machines, pods = [node.machine for _, node in its], np.array(replayed[name]).reshape(-1, 4)
        rates = {"disk": max(one.disk for one in machines), "network": max(one.network for one in machines)}
        site = NodeTimeline(
            name=name,
            machine=replace(machines[-1], **rates),
            pools=frozenset(script.trace.environment.pool for script, node in its if node.is_usable),
            spells=_finest([spell for script, node in its for spell in _spells(script, node, pods)]),
        )
        sites.append(site)
    return sites


def _spells(script: ReplayPlan, node: RecordedNode, pods: np.ndarray) -> Iterator[LoadInterval]:
    """`pods` has the start, end and requests of each replayed pod that was on this node."""
    rows, until = node.background, script.trace.environment.until
    starts = [row.since for row in rows[:1]]
    for earlier, row in pairwise(rows):  # A pod's coming and going is seen at once, but its use is not.
        is_late = row.cpu_requests == earlier.cpu_requests and UNMEASURED not in (row.cpu, earlier.cpu)
        starts.append(max(row.since - KUBELET_LAG_SECONDS * is_late, starts[-1]))
    for row, start, end in zip(rows, starts, [*starts[1:], until], strict=False):
        if row.cpu != UNMEASURED and end > start:
            first, last = script.origin + start, script.origin + end
            near = (pods[:, 0] < last + 2 * KUBELET_LAG_SECONDS) & (pods[:, 1] > first - KUBELET_LAG_SECONDS)
            yield LoadInterval(first, last, _load(row, node.machine, *pods[near, 2:].sum(axis=0).tolist()))


def _load(row: BackgroundSample, machine: NodeCapacity, replayed_cpu: float, replayed_memory: float) -> BackgroundLoad:
    """Spark pods that no trace has, such as those with no event log, stay where they were."""
    core, memory = machine.cpu / 100, machine.allocatable_memory / 100
    requests = row.spark_cpu_requests * core - replayed_cpu
    if requests < _ROUNDING * machine.cpu:
        requests = 0
    cpu = row.spark_cpu * requests / max(row.spark_cpu_requests, 1)
    if (
        cpu > requests and row.cpu + row.spark_cpu >= 100 * PRESSURE_ON_UTILIZATION
    ):  # They would take what the replayed pods did.
        cpu = row.spark_cpu * core
    hungry = (cpu, requests) if cpu > requests else (0, 0)
    return BackgroundLoad(
        use=Consumption(
            cpu=row.cpu * core + cpu,
            bursting_cpu=row.bursting_cpu * core + hungry[0],
            bursting_requests=row.bursting_requests * core + hungry[1],
            disk=max(row.disk, 0) * machine.disk / 100,
            network=max(row.network, 0) * machine.network / 100,
        ),
        cpu_requests=row.cpu_requests * core + requests,
        memory_requests=row.memory_requests * memory
        + (max(row.spark_memory_requests * memory - replayed_memory, 0) if requests else 0),
        memory_share=row.memory / 100,
        deviation=max(row.deviation, 0) / 100,
    )


def _finest(spells: list[LoadInterval]) -> list[LoadInterval]:
    """Where traces overlap, the shorter spell has lost less to thinning."""
    waiting = sorted(spells, key=lambda one: -one.start)
    covering: list[tuple[float, float, int, BackgroundLoad]] = []
    merged: list[LoadInterval] = []
    for start, end in pairwise(sorted({moment for one in spells for moment in one[:2]})):
        while waiting and waiting[-1].start <= start:
            one = waiting.pop()
            heapq.heappush(covering, (one.end - one.start, one.end, len(waiting), one.load))
        while covering and covering[0][1] <= start:
            heapq.heappop(covering)
        if covering and merged and merged[-1][1:] == (start, covering[0][-1]):
            merged[-1] = merged[-1]._replace(end=end)
        elif covering:
            merged.append(LoadInterval(start, end, covering[0][-1]))
    return merged
