"""Stands in for the stretches of a node's time that no trace saw. Each draw guesses anew."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from elbowroom.simulation.host import Load
from elbowroom.simulation.timelines import Site, Spell

_MEAN_PERSISTENCE_SECONDS = 900
_BRIEF_SECONDS = 300  # For which a node that comes and goes is taken to exist around a sighting.
_EMPTY_AFTER_SECONDS = 3600  # Past the last trace, so that no guess keeps a pod waiting for ever.
_NEARBY = 32

Change = tuple[float, Load]


class Guesser:
    def __init__(self, sites: Sequence[Site]) -> None:
        self._known: dict[float, list[Spell]] = defaultdict(list)  # By the size of the node.
        for site in sites:
            self._known[site.machine.cpu] += site.spells
        for spells in self._known.values():
            spells.sort(key=lambda one: one.start)
        self._end = max((one.end for site in sites for one in site.spells), default=0)

    def changes(self, site: Site, random: Random) -> Iterator[Change]:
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
            yield end, Load(is_guess=True)

    def _gap(self, site: Site, last: Spell, end: float, random: Random, *, is_absent: bool) -> Iterator[Change]:
        if last.end < end:
            yield last.end, replace(last.load, is_guess=True)
            if (fades := last.end + self._persistence(random, is_brief=is_absent)) < end:
                yield fades, self._another(site, fades, random, is_absent=is_absent)

    def _persistence(self, random: Random, *, is_brief: bool) -> float:
        return _BRIEF_SECONDS if is_brief else random.expovariate(1 / _MEAN_PERSISTENCE_SECONDS)

    def _another(self, site: Site, moment: float, random: Random, *, is_absent: bool) -> Load:
        known = self._known[site.machine.cpu]
        at = bisect_left(known, moment, key=lambda one: one.start)
        nearby = known[max(at - _NEARBY, 0) : at + _NEARBY]
        load = random.choices(nearby, [one.end - one.start for one in nearby])[0].load if nearby else Load()
        return replace(load, is_guess=True, is_absent=is_absent)


def held_changes(site: Site) -> Iterator[Change]:
    """With no chance in it: each load lasts until the next that was seen."""
    yield -math.inf, replace(site.spells[0].load if site.spells else Load(), is_guess=True)
    for spell in site.spells:
        yield spell.start, spell.load
        yield spell.end, replace(spell.load, is_guess=True)
