"""Reads every node's statistics, labels those that are short of CPU, and publishes the summary for the webhook."""

import asyncio
import logging
import time
from collections import deque
from datetime import UTC, datetime

import msgspec

from elbowroom.api import names
from elbowroom.api.load import HEARTBEAT_SECONDS, LOAD_KEY, ClusterLoad, NodeLoad
from elbowroom.api.objects import Node, Pod
from elbowroom.api.resource import moment
from elbowroom.kube.cache import Cache
from elbowroom.kube.client import TROUBLE, path_of
from elbowroom.kube.fetch import UnavailableError
from elbowroom.kube.kubelets import Kubelets
from elbowroom.kube.state import ClusterState
from elbowroom.place.pressure import READINGS_TO_FLIP, NodeReading, is_short_of_cpu, node_loads

AT_ONCE = 50

logger = logging.getLogger(__name__)


class NodeWatcher:
    def __init__(self, state: ClusterState, pods: Cache[Pod], kubelets: Kubelets) -> None:
        self.loads: dict[str, NodeLoad] = {}
        self._troubles: dict[str, str] = {}  # By node: why its kubelet gave no statistics.
        self._state = state
        self._pods = pods
        self._kubelets = kubelets
        self._readings: dict[str, deque[NodeReading]] = {}
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._last_heartbeat = 0.0

    async def run(self, interval: float) -> None:
        while True:
            try:
                await self._survey()
            except (*TROUBLE, ValueError) as error:
                logger.warning("publishing node load: %r", error)
            await asyncio.sleep(interval)

    async def _survey(self) -> None:
        nodes = {node.metadata.name: node for node in self._state.nodes.values()}
        self._readings = {name: self._readings.get(name, deque(maxlen=READINGS_TO_FLIP)) for name in nodes}
        self._troubles = {name: why for name, why in self._troubles.items() if name in nodes}
        short = dict(zip(nodes, await asyncio.gather(*map(self._survey_node, nodes.values())), strict=True))
        self.loads = node_loads(nodes.values(), self._pods.values(), short)
        await self._publish(time.time())

    async def _survey_node(self, node: Node) -> bool | None:
        async with self._turns:
            await self._read(node)
            name, was_short = node.metadata.name, names.CPU_PRESSURE in node.metadata.labels
            short = is_short_of_cpu(self._readings[name], was_short, time.time())
            if bool(short) != was_short:
                labels = {names.CPU_PRESSURE: "true" if short else None}
                try:
                    await self._state.cluster.merge(path_of(names.NODE, name=name), {"metadata": {"labels": labels}})
                    logger.info("%s is %s short of CPU", name, "now" if short else "no longer")
                except TROUBLE as error:
                    logger.warning("labelling %s: %r", name, error)
            return short

    async def _read(self, node: Node) -> None:
        name = node.metadata.name
        try:
            reading = await self._kubelets.read(node)
        except UnavailableError as error:
            if self._troubles.get(name) != str(error):
                logger.warning("no statistics from the kubelet on %s: %s", name, error)
            self._troubles[name] = str(error)
            return
        self._troubles.pop(name, None)
        if not self._readings[name] or self._readings[name][-1].time != reading.time:
            self._readings[name].append(reading)

    async def _publish(self, now: float) -> None:
        if self._state.stale():
            return  # We cannot vouch for what we know.
        if self.loads != self._state.published_loads():
            summary = msgspec.json.encode(ClusterLoad(changed=moment(now), nodes=self.loads)).decode()
            await self._apply(names.CONFIG_MAP, data={LOAD_KEY: summary})
        if now - self._last_heartbeat >= HEARTBEAT_SECONDS:
            renewed = datetime.fromtimestamp(now, UTC).isoformat(timespec="microseconds")
            await self._apply(names.LEASE, spec={"renewTime": renewed})
            self._last_heartbeat = now

    async def _apply(self, kind: names.Kind, **fields: object) -> None:
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": names.NODE_LOAD}, **fields}
        await self._state.cluster.apply(path_of(kind, self._state.own_namespace, names.NODE_LOAD), body)
