"""Keeps what each pod has lately used, on the nodes where executors run.

A kubelet's counters are megabytes, so they are read seldom until an executor on that node looks slow.
"""

import asyncio
import math
import time
from collections import defaultdict

from elbowroom.analysis.interference.usage import RETENTION_SECONDS, NodeUsage
from elbowroom.controller.polling import PollBudget
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelet import KubeletClient
from elbowroom.kube.state import ClusterState

AT_ONCE = 16
CALM_POLLS = 3
WANTED_POLLS = 6  # For this long after the last call, since a pod's last use is measured after it is gone.
_RATE_SECONDS = 45  # An older rate would expire, and the node lose its label.


class UsageCollector:
    def __init__(self, state: ClusterState, kubelets: KubeletClient, poll_seconds: float, pace: PollBudget) -> None:
        self.by_node: dict[str, NodeUsage] = {}  # Each is replaced and never changed, since threads read them.
        self.troubles: dict[str, str] = {}  # By node: why its kubelet gave no statistics.
        self._state = state
        self._kubelets = kubelets
        self._poll_seconds = poll_seconds
        self._pace = pace
        self._wanted: dict[str, float] = {}  # When each node last was, like the next two.
        self._urgent: dict[str, float] = defaultdict(float)
        self._read: dict[str, float] = defaultdict(float)
        self._reading: set[str] = set()
        self._rated: set[str] = set()  # Whose disk or link is judged by its counters.
        self._turns = asyncio.Semaphore(AT_ONCE)

    def want(self, node: str, *, urgently: bool = False, for_rates: bool = False) -> None:
        if for_rates:
            self._rated.add(node)
        self._wanted[node] = time.time()
        if urgently:
            self._urgent[node] = time.time()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as readers:
            while True:
                self._forget(time.time() - RETENTION_SECONDS)
                for node in sorted(self._wanted, key=self._read.__getitem__):
                    if self._is_due(node, time.time()):
                        self._reading.add(node)
                        readers.create_task(self._read_node(node))
                await asyncio.sleep(self._poll_seconds / 2)

    def _is_due(self, node: str, now: float) -> bool:
        lately = now - WANTED_POLLS * self._poll_seconds
        longest = _RATE_SECONDS / self._poll_seconds if node in self._rated else math.inf
        calm_polls = max(CALM_POLLS - 0.5, min(self._pace.for_counters(len(self._wanted)), longest))
        pause = self._poll_seconds * (0.5 if self._urgent[node] > lately else calm_polls)
        is_wanted = self._wanted[node] > lately - self._poll_seconds * (self._pace.for_attempt(is_running=True) - 1)
        # Urgent nodes must not queue behind a thousand calm ones.
        has_room = self._urgent[node] > lately or len(self._reading) < 2 * AT_ONCE
        return node not in self._reading and is_wanted and has_room and now - self._read[node] > pause

    def _forget(self, before: float) -> None:
        for node in [node for node, wanted in self._wanted.items() if wanted < before and node not in self._reading]:
            for kept in (self.by_node, self.troubles, self._wanted, self._urgent, self._read):
                kept.pop(node, None)
            self._rated.discard(node)

    async def _read_node(self, name: str) -> None:
        try:
            if not (node := self._state.nodes.get(name)):
                raise UnavailableError("the node is gone")
            async with self._turns:
                reading = await self._kubelets.read_usage(node)
        except UnavailableError as error:
            self.troubles[name] = str(error)
        else:
            self.troubles.pop(name, None)
            usage = self.by_node.get(name, reading).between(time.time() - RETENTION_SECONDS, math.inf)
            usage.extend(reading)
            self.by_node[name] = usage
        finally:
            self._reading.discard(name)
            self._read[name] = time.time()
