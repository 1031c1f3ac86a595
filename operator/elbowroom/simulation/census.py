"""Which nodes the cluster had, and which it would have at another size."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from msgspec.structs import replace

from elbowroom.errors import InputError
from elbowroom.simulation.host import Load
from elbowroom.simulation.timelines import Site, Spell


def with_turnover(sites: Sequence[Site], usable: Mapping[str, int]) -> list[Site]:
    """`usable` has the most nodes that each pool had at once. If more were seen, some replaced others."""
    new, retired = set[str](), set[str]()
    for pool, most in usable.items():
        seen = [site for site in sites if pool in site.pools and site.spells]
        new.update(site.name for site in sorted(seen, key=lambda site: site.spells[0].start)[most:])
        retired.update(site.name for site in sorted(seen, key=lambda site: -site.spells[-1].end)[most:])
    return [replace(site, is_new=site.name in new, is_retired=site.name in retired) for site in sites]


def with_stand_ins(sites: Sequence[Site], usable: Mapping[str, int], random: Random) -> list[Site]:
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


def size_of(sites: Sequence[Site]) -> int:
    """How many nodes executors could use at once."""
    return sum(bool(site.pools) and not site.is_new for site in sites)


def resized(sites: Sequence[Site], change: int, random: Random) -> list[Site]:
    """Pools keep their proportions. New nodes carry only what the emptiest always does, such as daemons."""
    usable = [site for site in sites if site.pools]
    if change < 0:
        return [*_shrunk(usable, 1 + change / size_of(sites)), *(site for site in sites if not site.pools)]
    loads = (one.load for site in usable for one in site.spells)
    least = min(loads, key=lambda load: (load.cpu_requests, load.use.cpu), default=Load())
    always = [Spell(-math.inf, math.inf, replace(least, is_guess=False, blur=0))]
    twins = (random.choice(usable) for _ in range(change))
    added = (
        Site(name=f"added/{at}", machine=one.machine, pools=one.pools, spells=always) for at, one in enumerate(twins)
    )
    return [*sites, *added]


def _shrunk(usable: Sequence[Site], share: float) -> list[Site]:
    """The nodes with the fewest other pods go, but each pool keeps one."""
    if any(site.machine.is_elastic for site in usable):
        raise InputError("--nodes cannot shrink a cluster whose nodes are autoscaled, since they would be made again")
    pools = defaultdict(list)
    for site in sorted(usable, key=_requested, reverse=True):
        pools[site.pools].append(site)
    ranks = {site.name: at / len(its) for its in pools.values() for at, site in enumerate(its)}
    return sorted(usable, key=lambda site: ranks[site.name])[: max(round(share * len(usable)), len(pools))]


def _requested(site: Site) -> float:
    seconds = sum(one.end - one.start for one in site.spells)
    return sum((one.end - one.start) * one.load.cpu_requests for one in site.spells) / max(seconds, 1)
