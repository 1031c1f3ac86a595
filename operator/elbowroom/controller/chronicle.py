"""Each node's load over time, in memory, for the traces of the runs that end."""

from collections.abc import Set

from msgspec import Struct

from elbowroom.simulation.background import between, remembered
from elbowroom.simulation.circumstances import Background, Machine, SeenNode

GONE_SECONDS = 6 * 3600  # A run may outlast a node that it used.
KEPT_SECONDS = 24 * 3600


class _History(Struct):
    machine: Machine
    background: list[Background]
    noted: int


class Chronicle:
    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def note(self, node: str, machine: Machine, background: Background) -> None:
        earlier = self._histories[node].background if node in self._histories else []
        if len(earlier) > 1 and earlier[1].since < background.since - KEPT_SECONDS:
            earlier = earlier[1:]
        self._histories[node] = _History(machine, remembered(earlier, background), background.since)

    def forget_all_but(self, nodes: Set[str], now: float) -> None:
        for node in self._histories.keys() - nodes:
            history = self._histories[node]
            history.background = remembered(history.background, Background(int(now)))
            if now - history.noted > GONE_SECONDS:
                del self._histories[node]

    def seen(self, node: str, start: int, origin: int) -> SeenNode | None:
        if not (history := self._histories.get(node)):
            return None
        return SeenNode(name=node, machine=history.machine, background=between(history.background, start, origin))
