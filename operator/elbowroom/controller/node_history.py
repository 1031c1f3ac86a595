"""Each node's recent load, kept in memory for the traces of runs that end."""

from collections.abc import Set

from msgspec import Struct, msgpack

from elbowroom.simulation.recording import append_sample, samples_since
from elbowroom.simulation.trace import BackgroundSample, NodeCapacity, RecordedNode

DELETED_NODE_SECONDS = 6 * 3600  # A run may outlast a node that it used.
HISTORY_SECONDS = 24 * 3600


class _History(Struct, gc=False):
    machine: NodeCapacity
    background: bytes  # Packed samples take a tenth of the memory.
    last_recorded: int


class NodeLoadHistory:
    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def record(self, node: str, machine: NodeCapacity, background: BackgroundSample) -> None:
        earlier = _unpack(self._histories[node].background) if node in self._histories else []
        if len(earlier) > 1 and earlier[1].since < background.since - HISTORY_SECONDS:
            earlier = earlier[1:]
        self._histories[node] = _History(machine, msgpack.encode(append_sample(earlier, background)), background.since)

    def retain(self, nodes: Set[str], now: float) -> None:
        """Ends the history of every node that is not in `nodes`, and forgets it after a while."""
        for node in self._histories.keys() - nodes:
            history = self._histories[node]
            history.background = msgpack.encode(append_sample(_unpack(history.background), BackgroundSample(int(now))))
            if now - history.last_recorded > DELETED_NODE_SECONDS:
                del self._histories[node]

    def recorded_node(self, node: str, start: int, origin: int) -> RecordedNode | None:
        if not (history := self._histories.get(node)):
            return None
        background = samples_since(_unpack(history.background), start, origin)
        return RecordedNode(name=node, machine=history.machine, background=background)


def _unpack(background: bytes) -> list[BackgroundSample]:
    """Decoding by type would refuse the times, which are relative only in a trace."""
    return [BackgroundSample(*fields) for fields in msgpack.decode(background)]
