"""Imputes what no trace recorded: the gaps in a node's load, the unseen nodes, and the nodes of a resized cluster.

Each replication imputes anew, so the spread of the results includes this uncertainty.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from msgspec.structs import replace

from elbowroom.errors import InputError
from elbowroom.simulation.node_model import BackgroundLoad
from elbowroom.simulation.timelines import LoadInterval, NodeTimeline

_MEAN_PERSISTENCE_SECONDS = 900  # The mean time for which a load outlasts its recording.
_TRANSIENT_NODE_SECONDS = 300  # A node that comes and goes is assumed to exist for this long around a recording.
_EMPTY_AFTER_SECONDS = 3600  # Nodes empty this long after the last trace, so that no pod stays pending for ever.
_NEARBY_INTERVALS = 32

LoadChange = tuple[float, BackgroundLoad]


class LoadImputer:
    """Fills gaps by hot-deck imputation: a node is given the load that one of its size had at about that time."""

    def __init__(self, timelines: Sequence[NodeTimeline]) -> None:
        self._donors: dict[float, list[LoadInterval]] = defaultdict(list)  # By the node's number of cores.
        for node in timelines:
            self._donors[node.capacity.cpu] += node.intervals
        for intervals in self._donors.values():
            intervals.sort(key=lambda interval: interval.start)
        self._end = max((interval.end for node in timelines for interval in node.intervals), default=0)

    def changes(self, node: NodeTimeline, random: Random) -> Iterator[LoadChange]:
        """Yields a node's load over all time. A recorded load persists for a while on either side of its recording."""
        first, last = node.intervals[0].start if node.intervals else self._end, None
        is_autoscaled = node.capacity.is_elastic
        is_new = node.is_new or is_autoscaled
        yield -math.inf, self._donor_load(node, first, random, is_absent=is_new)
        for interval in node.intervals:
            if last is None:
                yield first - _persistence(random, is_transient=is_new), replace(interval.load, is_imputed=True)
            else:
                yield from self._fill_gap(node, last, interval.start, random, is_absent=is_autoscaled)
            yield interval.start, interval.load
            last = interval
        end = self._end + _EMPTY_AFTER_SECONDS
        if last:
            yield from self._fill_gap(node, last, end, random, is_absent=node.is_retired or is_autoscaled)
        if not last or last.end < end:
            yield end, BackgroundLoad(is_imputed=True)

    def _fill_gap(
        self, node: NodeTimeline, last: LoadInterval, end: float, random: Random, *, is_absent: bool
    ) -> Iterator[LoadChange]:
        if last.end < end:
            yield last.end, replace(last.load, is_imputed=True)
            if (expiry := last.end + _persistence(random, is_transient=is_absent)) < end:
                yield expiry, self._donor_load(node, expiry, random, is_absent=is_absent)

    def _donor_load(self, node: NodeTimeline, time: float, random: Random, *, is_absent: bool) -> BackgroundLoad:
        donors = self._donors[node.capacity.cpu]
        index = bisect_left(donors, time, key=lambda interval: interval.start)
        nearby = donors[max(index - _NEARBY_INTERVALS, 0) : index + _NEARBY_INTERVALS]
        durations = [interval.end - interval.start for interval in nearby]
        load = random.choices(nearby, durations)[0].load if nearby else BackgroundLoad()
        return replace(load, is_imputed=True, is_absent=is_absent)


def forward_filled_changes(node: NodeTimeline) -> Iterator[LoadChange]:
    """Yields a node's load without randomness: each recorded load lasts until the next."""
    yield -math.inf, replace(node.intervals[0].load if node.intervals else BackgroundLoad(), is_imputed=True)
    for interval in node.intervals:
        yield interval.start, interval.load
        yield interval.end, replace(interval.load, is_imputed=True)


def mark_turnover(nodes: Sequence[NodeTimeline], pool_sizes: Mapping[str, int]) -> list[NodeTimeline]:
    """Marks nodes as new or retired in each pool where more were recorded than it ever had at once."""
    new, retired = set[str](), set[str]()
    for pool, size in pool_sizes.items():
        members = [node for node in nodes if pool in node.pools and node.intervals]
        new.update(node.name for node in sorted(members, key=lambda node: node.intervals[0].start)[size:])
        retired.update(node.name for node in sorted(members, key=lambda node: -node.intervals[-1].end)[size:])
    return [replace(node, is_new=node.name in new, is_retired=node.name in retired) for node in nodes]


def impute_unseen_nodes(
    nodes: Sequence[NodeTimeline], pool_sizes: Mapping[str, int], random: Random
) -> list[NodeTimeline]:
    """Fills each pool up to its known size, with copies of its recorded nodes."""
    cluster, counts = list(nodes), Counter(pool for node in nodes for pool in node.pools)
    for pool in sorted(pool_sizes, key=lambda pool: (pool_sizes[pool], pool)):
        members = [node for node in nodes if pool in node.pools]
        while members and counts[pool] < pool_sizes[pool]:
            donor = random.choice(members)
            intervals = [span._replace(load=replace(span.load, is_imputed=True)) for span in donor.intervals]
            cluster.append(replace(donor, name=f"unseen/{len(cluster)}", intervals=intervals))
            counts.update(donor.pools)
    return cluster


def cluster_size(nodes: Sequence[NodeTimeline]) -> int:
    """How many nodes executors could use at once."""
    return sum(bool(node.pools) and not node.is_new for node in nodes)


def resize_cluster(nodes: Sequence[NodeTimeline], change: int, random: Random) -> list[NodeTimeline]:
    """Adds or removes nodes, keeping the pools' proportions.

    An added node has the lowest background load that was recorded, which stands for DaemonSets.
    """
    usable = [node for node in nodes if node.pools]
    if change < 0:
        return [*_shrink(usable, 1 + change / cluster_size(nodes)), *(node for node in nodes if not node.pools)]
    loads = (interval.load for node in usable for interval in node.intervals)
    lowest = min(loads, key=lambda load: (load.cpu_requests, load.consumption.cpu), default=BackgroundLoad())
    always = [LoadInterval(-math.inf, math.inf, replace(lowest, is_imputed=False, deviation=0))]
    added = (
        NodeTimeline(name=f"added/{number}", capacity=donor.capacity, pools=donor.pools, intervals=always)
        for number, donor in enumerate(random.choice(usable) for _ in range(change))
    )
    return [*nodes, *added]


def _shrink(nodes: Sequence[NodeTimeline], share: float) -> list[NodeTimeline]:
    """Keeps this share of the nodes. Those with the least background load go first, but each pool keeps one."""
    if any(node.capacity.is_elastic for node in nodes):
        raise InputError(
            "--nodes cannot shrink a cluster whose nodes are autoscaled: the autoscaler would add them again"
        )
    pools = defaultdict(list)
    for node in sorted(nodes, key=_mean_cpu_requests, reverse=True):
        pools[node.pools].append(node)
    ranks = {node.name: rank / len(members) for members in pools.values() for rank, node in enumerate(members)}
    return sorted(nodes, key=lambda node: ranks[node.name])[: max(round(share * len(nodes)), len(pools))]


def _mean_cpu_requests(node: NodeTimeline) -> float:
    seconds = sum(end - start for start, end, _ in node.intervals)
    return sum((end - start) * load.cpu_requests for start, end, load in node.intervals) / max(seconds, 1)


def _persistence(random: Random, *, is_transient: bool) -> float:
    return _TRANSIENT_NODE_SECONDS if is_transient else random.expovariate(1 / _MEAN_PERSISTENCE_SECONDS)
