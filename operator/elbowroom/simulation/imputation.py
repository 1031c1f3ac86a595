"""Stands in for the stretches of a node's time that no trace saw. Each draw guesses anew."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from msgspec.structs import replace

from elbowroom.errors import InputError
from elbowroom.simulation.node_model import BackgroundLoad
from elbowroom.simulation.timelines import LoadInterval, NodeTimeline

_MEAN_PERSISTENCE_SECONDS = 900
_BRIEF_SECONDS = 300  # For which a node that comes and goes is taken to exist around a sighting.
_EMPTY_AFTER_SECONDS = 3600  # Past the last trace, so that no guess keeps a pod waiting for ever.
_NEARBY = 32

LoadChange = tuple[float, BackgroundLoad]


class LoadImputer:
    def __init__(self, sites: Sequence[NodeTimeline]) -> None:
        self._known: dict[float, list[LoadInterval]] = defaultdict(list)  # By the size of the node.
        for site in sites:
            self._known[site.machine.cpu] += site.spells
        for spells in self._known.values():
            spells.sort(key=lambda one: one.start)
        self._end = max((one.end for site in sites for one in site.spells), default=0)

    def changes(self, site: NodeTimeline, random: Random) -> Iterator[LoadChange]:
        """A load lasts a while beyond what was seen of it. Then the node fares as others did at about that time."""
        first, last = site.spells[0].start if site.spells else self._end, None
        is_new = site.is_new or site.machine.is_elastic
        yield -math.inf, self._another(site, first, random, is_absent=is_new)
        for spell in site.spells:
            if last is None:
                yield first - self._persistence(random, is_brief=is_new), replace(spell.load, is_guess=True)
            else:
                yield from self._gap(site, last, spell.start, random, is_absent=site.machine.is_elastic)
            yield spell.start, spell.load
            last = spell
        end = self._end + _EMPTY_AFTER_SECONDS
        if last:
            yield from self._gap(site, last, end, random, is_absent=site.is_retired or site.machine.is_elastic)
        if not last or last.end < end:
            yield end, BackgroundLoad(is_guess=True)

    def _gap(
        self, site: NodeTimeline, last: LoadInterval, end: float, random: Random, *, is_absent: bool
    ) -> Iterator[LoadChange]:
        if last.end < end:
            yield last.end, replace(last.load, is_guess=True)
            if (fades := last.end + self._persistence(random, is_brief=is_absent)) < end:
                yield fades, self._another(site, fades, random, is_absent=is_absent)

    def _persistence(self, random: Random, *, is_brief: bool) -> float:
        return _BRIEF_SECONDS if is_brief else random.expovariate(1 / _MEAN_PERSISTENCE_SECONDS)

    def _another(self, site: NodeTimeline, moment: float, random: Random, *, is_absent: bool) -> BackgroundLoad:
        known = self._known[site.machine.cpu]
        at = bisect_left(known, moment, key=lambda one: one.start)
        nearby = known[max(at - _NEARBY, 0) : at + _NEARBY]
        load = random.choices(nearby, [one.end - one.start for one in nearby])[0].load if nearby else BackgroundLoad()
        return replace(load, is_guess=True, is_absent=is_absent)


def forward_filled_changes(site: NodeTimeline) -> Iterator[LoadChange]:
    """With no chance in it: each load lasts until the next that was seen."""
    yield -math.inf, replace(site.spells[0].load if site.spells else BackgroundLoad(), is_guess=True)
    for spell in site.spells:
        yield spell.start, spell.load
        yield spell.end, replace(spell.load, is_guess=True)


# MERGED: Which nodes the cluster had, and which it would have at another size.


def mark_turnover(sites: Sequence[NodeTimeline], usable: Mapping[str, int]) -> list[NodeTimeline]:
    """`usable` has the most nodes that each pool had at once. If more were seen, some replaced others."""
    new, retired = set[str](), set[str]()
    for pool, most in usable.items():
        seen = [site for site in sites if pool in site.pools and site.spells]
        new.update(site.name for site in sorted(seen, key=lambda site: site.spells[0].start)[most:])
        retired.update(site.name for site in sorted(seen, key=lambda site: -site.spells[-1].end)[most:])
    return [replace(site, is_new=site.name in new, is_retired=site.name in retired) for site in sites]


def impute_unseen_nodes(sites: Sequence[NodeTimeline], usable: Mapping[str, int], random: Random) -> list[NodeTimeline]:
    """A node that no trace saw is a twin of one that some trace did."""
    whole, counts = list(sites), Counter(pool for site in sites for pool in site.pools)
    for pool in sorted(usable, key=lambda pool: (usable[pool], pool)):
        seen = [site for site in sites if pool in site.pools]
        while seen and counts[pool] < usable[pool]:
            twin = random.choice(seen)
            spells = [one._replace(load=replace(one.load, is_guess=True)) for one in twin.spells]
            whole.append(replace(twin, name=f"unseen/{len(whole)}", spells=spells))
            counts.update(twin.pools)
    return whole


def cluster_size(sites: Sequence[NodeTimeline]) -> int:
    """How many nodes executors could use at once."""
    return sum(bool(site.pools) and not site.is_new for site in sites)


def resize_cluster(sites: Sequence[NodeTimeline], change: int, random: Random) -> list[NodeTimeline]:
    """Pools keep their proportions. New nodes carry only what the emptiest always does, such as daemons."""
    usable = [site for site in sites if site.pools]
    if change < 0:
        return [*_shrunk(usable, 1 + change / cluster_size(sites)), *(site for site in sites if not site.pools)]
    loads = (one.load for site in usable for one in site.spells)
    least = min(loads, key=lambda load: (load.cpu_requests, load.use.cpu), default=BackgroundLoad())
    always = [LoadInterval(-math.inf, math.inf, replace(least, is_guess=False, deviation=0))]
    twins = (random.choice(usable) for _ in range(change))
    added = (
        NodeTimeline(name=f"added/{at}", machine=one.machine, pools=one.pools, spells=always)
        for at, one in enumerate(twins)
    )
    return [*sites, *added]


def _shrunk(usable: Sequence[NodeTimeline], share: float) -> list[NodeTimeline]:
    """The nodes with the fewest other pods go, but each pool keeps one."""
    if any(site.machine.is_elastic for site in usable):
        raise InputError("--nodes cannot shrink a cluster whose nodes are autoscaled, since they would be made again")
    pools = defaultdict(list)
    for site in sorted(usable, key=_requested, reverse=True):
        pools[site.pools].append(site)
    ranks = {site.name: at / len(its) for its in pools.values() for at, site in enumerate(its)}
    return sorted(usable, key=lambda site: ranks[site.name])[: max(round(share * len(usable)), len(pools))]


def _requested(site: NodeTimeline) -> float:
    seconds = sum(one.end - one.start for one in site.spells)
    return sum((one.end - one.start) * one.load.cpu_requests for one in site.spells) / max(seconds, 1)
