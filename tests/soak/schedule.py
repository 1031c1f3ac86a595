"""What happens in a soak, and when, as a pure function of the seed and the length. Times are in seconds."""

import random
from dataclasses import dataclass
from enum import StrEnum, auto

JOBS = 30
SECONDS_BETWEEN_SERIES = 4
NODE_SLOTS = 5  # Slot 0 has the drivers and stays idle. Slot 1 stays too. The nodes in the others come and go.


class Log(StrEnum):
    TIMELY = auto()
    LATE = auto()
    OFF = auto()


class FaultKind(StrEnum):
    KILL = auto()
    KILL_CHILDREN = auto()
    PAUSE = auto()
    OUTAGE = auto()
    THROTTLING = auto()
    CONFLICTS = auto()
    EXPIRED_WATCHES = auto()
    DROPPED_WATCHES = auto()
    LOST_ANSWERS = auto()


KILLS = (FaultKind.KILL, FaultKind.KILL_CHILDREN)


@dataclass(frozen=True)
class Run:
    """One SparkApplication."""

    outcomes: tuple[str, ...]  # Of its attempts.
    seconds: float  # Of each attempt.
    slot: int  # Of its executor's node.
    log: Log = Log.TIMELY
    log_delay: float = 0
    kept: float = 0  # How long it stays after its diagnosis. With 0, it is deleted the moment that it ends.
    is_resizable: bool = True
    is_fragile: bool = False  # It would fail if it lost its executor.
    is_silent: bool = False  # Its driver never answers.


@dataclass(frozen=True)
class Series:
    """Runs of one job under one name. Each is created as soon as the last is deleted."""

    start: float
    job: str
    runs: tuple[Run, ...]


@dataclass(frozen=True)
class Node:
    slot: int
    start: float
    end: float
    overloads: tuple[tuple[float, float], ...] = ()
    silences: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Fault:
    start: float
    seconds: float
    kind: FaultKind
    seed: int  # Chooses the requests that fail.


@dataclass(frozen=True)
class Schedule:
    seconds: float
    steady_from: float  # No process is killed after this, because a restart would hide a leak.
    series: tuple[Series, ...]
    nodes: tuple[Node, ...]
    faults: dict[str, tuple[Fault, ...]]  # By component. One component's never overlap.


def draw_schedule(seed, seconds):
    chance, steady_from = random.Random(seed), seconds / 3
    series = [_series(chance, start) for start, _ in _intervals(chance, 0, seconds, (0, 2 * SECONDS_BETWEEN_SERIES))]
    lives = [(1, (0, seconds))]
    lives += [
        (slot, life) for slot in range(2, NODE_SLOTS) for life in _intervals(chance, 0, seconds, (0, 30), (60, 240))
    ]
    nodes = [
        Node(slot, *life, _intervals(chance, *life, (10, 90), (30, 90)), _intervals(chance, *life, (40, 200), (5, 40)))
        for slot, life in lives
    ]
    webhook_kinds = [kind for kind in FaultKind if kind not in (FaultKind.KILL_CHILDREN, FaultKind.CONFLICTS)]
    kinds = {"controller": [*FaultKind, *KILLS], "webhook": [*webhook_kinds, FaultKind.KILL]}
    faults = {component: tuple(_faults(chance, kinds[component], steady_from, seconds)) for component in kinds}
    return Schedule(seconds, steady_from, tuple(series), (Node(0, 0, seconds), *nodes), faults)


def _intervals(chance, start, end, gap, length=(0, 0)):
    """Disjoint intervals, whose gaps and lengths are drawn from these ranges."""
    drawn = []
    while (start := start + chance.uniform(*gap)) < end:
        drawn.append((start, start := min(start + chance.uniform(*length), end)))
    return tuple(drawn)


def _series(chance, start):
    count = chance.choice([1, 1, 1, 2, 3])
    runs = tuple(_run(chance, is_last=number == count - 1) for number in range(count))
    return Series(start, f"job{chance.randrange(JOBS)}", runs)


def _run(chance, is_last):
    outcomes = [("COMPLETED",), ("FAILED",), ("FAILED", "COMPLETED"), ("FAILED", "FAILED")]
    log = chance.choices(list(Log), [6, 1, 3])[0]
    return Run(
        outcomes=chance.choices(outcomes, [14, 2, 3, 1])[0],
        seconds=chance.uniform(3, 12) if chance.random() < 0.8 else chance.uniform(20, 45),
        slot=chance.randrange(1, NODE_SLOTS),
        log=log,
        log_delay=chance.uniform(0.5, 20) if log is Log.LATE else 0,
        kept=chance.choice([0, 0, 2, 2, 150 if is_last else 0]),  # The longest outlives its diagnosis.
        is_resizable=chance.random() < 0.5,
        is_fragile=chance.random() < 0.2,
        is_silent=chance.random() < 0.1,
    )


def _faults(chance, kinds, steady_from, end):
    """Deals the kinds from a shuffled deck, so that even a short soak has most of them."""
    steady_kinds = [kind for kind in kinds if kind not in KILLS]
    for stretch, allowed, gap in ((0, steady_from), kinds, (5, 15)), ((steady_from, end), steady_kinds, (10, 40)):
        deck = []
        for start, stop in _intervals(chance, *stretch, gap, (1, 14)):
            deck = deck or chance.sample(allowed, len(allowed))
            yield Fault(start, stop - start, deck.pop(), chance.getrandbits(32))
