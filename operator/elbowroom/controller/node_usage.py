"""Collects each pod's recent resource usage from cAdvisor, on the nodes where executors run.

A node's response runs to megabytes, so it is read rarely until an executor on that node looks slow.
"""

import asyncio
import math
from collections import UserDict, defaultdict, deque
from typing import Any

from msgspec import Raw, Struct, msgpack

from elbowroom.analysis.interference.usage import RETENTION_SECONDS, NodeUsage, UsageSeries
from elbowroom.controller.polling import PollBudget, PollQueue
from elbowroom.kube.clock import Clock
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.pods import PodInformer
from elbowroom.kube.retry import report_error
from elbowroom.kube.state import ClusterState

MAX_CONCURRENT_READS = 16
ROUTINE_POLLS = 3  # How often a node is read while none of its executors looks slow.
LINGER_POLLS = 6  # Reading continues for this long after the last request, to catch a finished pod's last usage.
_MAX_WAITING_BATCHES = 6  # Two start in each poll, so routine reads slow down once the queue is three polls long.
_MAX_BANDWIDTH_AGE_SECONDS = 45  # An older bandwidth reading would expire, and the node would lose its label.


class _PackedUsage(Struct):
    cores: float
    memory_bytes: float
    users: dict[str, Raw]


class _LazyUsers(UserDict[str, Any]):
    """Unpacks a pod's series on first use. A healthy attempt needs only its own executors'."""

    def __getitem__(self, user: str) -> Any:
        if isinstance(series := self.data[user], Raw):
            series = self.data[user] = _unpack_series(series)
        return series


_unpack_series = msgpack.Decoder(UsageSeries).decode


def _unpack(packed: bytes) -> NodeUsage:
    usage, users = msgpack.decode(packed, type=_PackedUsage), _LazyUsers()
    users.data = usage.users
    return NodeUsage(usage.cores, usage.memory_bytes, users)


class UsageCollector:
    def __init__(
        self,
        state: ClusterState,
        pods: PodInformer,
        kubelets: KubeletClient,
        poll_seconds: float,
        budget: PollBudget,
        queue: PollQueue,
        clock: Clock,
    ) -> None:
        self._packed: dict[str, bytes] = {}  # Each node's NodeUsage, in a sixth of the memory.
        self.errors: dict[str, str] = {}  # By node: why its kubelet returned no statistics.
        self._state = state
        self._pods = pods
        self._kubelets = kubelets
        self._poll_seconds = poll_seconds
        self._budget = budget
        self._queue = queue
        self._clock = clock
        self._requested_at: dict[str, float] = {}  # These three hold each node's latest such time.
        self._urgent_at: dict[str, float] = defaultdict(float)
        self._read_at: dict[str, float] = defaultdict(float)
        self._reading: set[str] = set()
        self._bandwidth_nodes: set[str] = set()  # Nodes whose disk or network pressure comes from these counters.
        self._limiter = asyncio.Semaphore(MAX_CONCURRENT_READS)

    def has_read(self, node: str) -> bool:
        return node in self._packed

    def of_node(self, node: str) -> NodeUsage | None:
        return _unpack(self._packed[node]) if node in self._packed else None

    def record(self, node: str, usage: NodeUsage) -> None:
        self._packed[node] = msgpack.encode(usage)

    def request(self, node: str, *, urgent: bool = False, for_bandwidth: bool = False) -> None:
        """Asks for the node to be read for the next few polls. Callers repeat it for as long as they need the node."""
        if for_bandwidth:
            self._bandwidth_nodes.add(node)
        self._requested_at[node] = self._clock.now()
        if urgent:
            self._urgent_at[node] = self._clock.now()

    async def run(self) -> None:
        """Each batch of routine reads waits for a turn among the routine polls, so both slow down together."""
        turns = deque[asyncio.Task[None]]()
        async with asyncio.TaskGroup() as readers:
            while True:
                self._forget(self._clock.now() - RETENTION_SECONDS)
                if len(turns) < _MAX_WAITING_BATCHES:
                    turns.append(readers.create_task(self._queue.wait_for_turn()))
                if has_turn := turns[0].done():
                    turns.popleft()
                for node in self._due_nodes():
                    has_room = len(self._reading) < 2 * MAX_CONCURRENT_READS
                    if self._is_urgent(node) or (has_room and (has_turn or node in self._bandwidth_nodes)):
                        self._reading.add(node)
                        readers.create_task(self._read_node(node))
                await self._clock.sleep(self._poll_seconds / 2)

    def _is_urgent(self, node: str) -> bool:
        return self._urgent_at[node] > self._clock.now() - LINGER_POLLS * self._poll_seconds

    def _due_at(self, node: str) -> float:
        longest = _MAX_BANDWIDTH_AGE_SECONDS / self._poll_seconds if node in self._bandwidth_nodes else math.inf
        routine_polls = min(self._budget.polls_per_cadvisor_read(len(self._requested_at)), longest)
        polls = 0.5 if self._is_urgent(node) else max(ROUTINE_POLLS - 0.5, routine_polls)
        return self._read_at[node] + polls * self._poll_seconds

    def _due_nodes(self) -> list[str]:
        """Longest overdue first. Unread ones go in no order, so after a restart every attempt soon has some read."""
        now, polls = self._clock.now(), LINGER_POLLS + self._budget.polls_per_attempt(is_running=True) - 1
        wanted = (node for node, since in self._requested_at.items() if since > now - polls * self._poll_seconds)
        times = ((self._due_at(node), hash(node), node) for node in wanted if node not in self._reading)
        return [node for *_, node in sorted(entry for entry in times if entry[0] < now)]

    def _forget(self, before: float) -> None:
        for node in [
            node for node, requested in self._requested_at.items() if requested < before and node not in self._reading
        ]:
            for kept in (self._packed, self.errors, self._requested_at, self._urgent_at, self._read_at):
                kept.pop(node, None)
            self._bandwidth_nodes.discard(node)

    async def _read_node(self, name: str) -> None:
        try:
            if not (node := self._state.nodes.get(name)):
                raise UnavailableError("the node is gone")
            async with self._limiter:
                reading = await self._kubelets.read_usage(node, self._pods.by_node.get(name, ()))
        except UnavailableError as error:
            self.errors[name] = str(error)
        except Exception as error:
            report_error("node", f"read the usage of node {name}", error)
        else:
            self.errors.pop(name, None)
            usage = (self.of_node(name) or reading).between(self._clock.now() - RETENTION_SECONDS, math.inf)
            usage.extend(reading)
            self.record(name, usage)
        finally:
            self._reading.discard(name)
            self._read_at[name] = self._clock.now()
